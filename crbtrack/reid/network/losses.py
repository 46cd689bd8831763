"""ViFi-ReID's four losses."""

from collections.abc import Mapping

import torch
from pytorch_metric_learning.losses import CosFaceLoss, SoftTripleLoss, SupConLoss
from torch import Tensor, nn

from crbtrack.reid.embedding import CSI, VIDEO
from crbtrack.reid.network.model import Output
from crbtrack.reid.network.settings import Recipe

CENTRE_START = 1e-3  # so short that a person's first batches, not chance, set their centres' direction


def contrastive_loss(
    video: Tensor, video_people: Tensor, csi: Tensor, csi_people: Tensor, temperature: float
) -> Tensor:
    """Eq. 3 and 4 (VWC): from each modality, a softmax over the other should find the same person."""
    loss = SupConLoss(temperature)
    # Given the very same labels twice, the library would drop each clip's own pair: hence the copies.
    return loss(csi, csi_people, ref_emb=video, ref_labels=video_people.clone()) + loss(
        video, video_people, ref_emb=csi, ref_labels=csi_people.clone()
    )


def hard_negative_loss(
    video: Tensor, video_people: Tensor, csi: Tensor, csi_people: Tensor, margin: float
) -> Tensor:
    """Eq. 5 (VWD), for unit vectors: the mean distance of matching pairs, plus the mean shortfall from
    the margin of each embedding's nearest stranger in the other modality.
    """
    distance = (2 - 2 * video @ csi.T).clamp(min=1e-8).sqrt()
    same = video_people[:, None] == csi_people
    strangers = distance.masked_fill(same, torch.inf)
    nearest = torch.cat([strangers.amin(dim=0), strangers.amin(dim=1)])
    return (distance * same).sum() / same.sum().clamp(min=1) + (margin - nearest).clamp(min=0).mean()


class Objective(nn.Module):
    """Each output has class centres of its own, so only VWC and VWD tie video to CSI."""

    def __init__(self, widths: Mapping[str, int], people: int, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self.cosface, self.softtriple = recipe, nn.ModuleDict(), nn.ModuleDict()
        for name, width in widths.items():
            self.cosface[name] = CosFaceLoss(
                people, width, margin=recipe.cosface_margin, scale=recipe.cosface_scale
            )
            if not recipe.softtriple_weight:
                continue
            # The paper's Eq. 2 is misprinted; this is SoftTriple as Qian et al. define it.
            self.softtriple[name] = SoftTripleLoss(
                people, width, recipe.softtriple_centres, la=recipe.softtriple_scale
            )
        for centres in self.parameters():
            nn.init.normal_(centres, std=CENTRE_START)

    def forward(self, outputs: Mapping[str, Output], people: Tensor) -> dict[str, Tensor]:
        """The weighted terms, to be summed."""
        labelled = {name: (embeddings, people[rows]) for name, (embeddings, rows) in outputs.items()}
        terms = {
            kind: torch.stack([losses[name](*pair) for name, pair in labelled.items()]).mean()
            for kind, losses in (("cosface", self.cosface), ("softtriple", self.softtriple))
            if losses
        }
        if self.softtriple:
            terms["softtriple"] = self.recipe.softtriple_weight * terms["softtriple"]
        if VIDEO in outputs and CSI in outputs:
            recipe, both = self.recipe, (*labelled[VIDEO], *labelled[CSI])
            if weight := recipe.contrastive_weight:
                terms["contrastive"] = weight * contrastive_loss(*both, recipe.temperature)
            if weight := recipe.hard_negative_weight:
                terms["hard_negative"] = weight * hard_negative_loss(*both, recipe.hard_negative_margin)
        return terms
