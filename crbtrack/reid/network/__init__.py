"""The ViFi-ReID network, which needs the `network` extra. Nothing else in crbtrack imports torch."""

from crbtrack.errors import import_extra

for _module in ("torch", "safetensors", "pytorch_metric_learning"):
    import_extra(_module, "network")

from crbtrack.reid.network.embedder import NetworkEmbedder, load  # noqa: E402
from crbtrack.reid.network.from_clips import train_on_clips  # noqa: E402
from crbtrack.reid.network.pretrained import PretrainedVit  # noqa: E402
from crbtrack.reid.network.samples import Samples  # noqa: E402
from crbtrack.reid.network.settings import PRESETS, Architecture, Recipe  # noqa: E402
from crbtrack.reid.network.training import Epoch, train  # noqa: E402

__all__ = [
    "PRESETS",
    "Architecture",
    "Epoch",
    "NetworkEmbedder",
    "PretrainedVit",
    "Recipe",
    "Samples",
    "load",
    "train",
    "train_on_clips",
]
