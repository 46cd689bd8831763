"""The losses and the schedule against the paper's equations, written out."""

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the network extra")

from crbtrack.reid.embedding import unit  # noqa: E402
from crbtrack.reid.network import PRESETS, Recipe  # noqa: E402
from crbtrack.reid.network.losses import Objective, contrastive_loss, hard_negative_loss  # noqa: E402
from crbtrack.reid.network.model import Output  # noqa: E402

PEOPLE = np.array([0, 0, 1, 1, 2])
VIDEO, CSI = unit(np.random.default_rng(0).normal(size=(2, 5, 8)))


def cross_entropy(logits, wanted):
    log_softmax = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return -np.mean((log_softmax * wanted).sum(axis=1) / wanted.sum(axis=1))


def terms_of(objective):
    outputs = {name: Output(torch.tensor(x), torch.arange(5)) for name, x in (("video", VIDEO), ("csi", CSI))}
    return objective({name: outputs[name] for name in objective.cosface}, torch.tensor(PEOPLE))


def test_contrastive_loss_is_equations_3_and_4_with_each_clips_own_pair():
    same, people = PEOPLE[:, None] == PEOPLE, torch.tensor(PEOPLE)
    expected = cross_entropy(CSI @ VIDEO.T / 0.2, same) + cross_entropy(VIDEO @ CSI.T / 0.2, same)
    found = contrastive_loss(torch.tensor(VIDEO), people, torch.tensor(CSI), people, 0.2)
    assert found.item() == pytest.approx(expected, rel=1e-5)


def test_hard_negative_loss_on_a_circle():
    def at(*degrees):
        return torch.tensor([[np.cos(angle), np.sin(angle)] for angle in np.radians(degrees)])

    # Matches are 60 and 90 degrees apart (chords 1 and root 2); the strangers, 180 and 30.
    found = hard_negative_loss(at(0, 90), torch.tensor([0, 1]), at(60, 180), torch.tensor([0, 1]), margin=1.0)
    assert found.item() == pytest.approx((1 + 2**0.5) / 2 + (1 - 2 * np.sin(np.radians(15))) / 2)


def test_hard_negative_loss_has_finite_gradients_with_no_stranger_and_no_distance():
    vectors, people = torch.eye(2, requires_grad=True), torch.zeros(2)
    hard_negative_loss(vectors, people, vectors, people, margin=1.0).backward()
    assert vectors.grad.isfinite().all()


def test_identity_losses_are_cosface_and_the_original_softtriple():
    objective, own = Objective({"video": 8}, 3, Recipe(softtriple_centres=2)), np.eye(3)[PEOPLE]
    cosines = VIDEO @ unit(objective.cosface["video"].W.detach().numpy().T).T
    to_centres = (VIDEO @ unit(objective.softtriple["video"].fc.detach().numpy().T).T).reshape(5, 3, 2)
    relaxed = np.average(to_centres, axis=2, weights=np.exp(to_centres / 0.1))
    terms = terms_of(objective)
    assert terms["cosface"].item() == pytest.approx(cross_entropy(30 * (cosines - 0.35 * own), own), rel=1e-4)
    assert terms["softtriple"].item() == pytest.approx(
        cross_entropy(20 * (relaxed - 0.01 * own), own), rel=1e-4
    )


def test_the_baseline_has_no_cross_modal_term():
    full, baseline = Recipe(), Recipe(contrastive_weight=0, hard_negative_weight=0)
    assert len(terms_of(Objective({"video": 8, "csi": 8}, 3, full))) == 4
    assert set(terms_of(Objective({"video": 8, "csi": 8}, 3, baseline))) == {"cosface", "softtriple"}


@pytest.mark.parametrize(
    ("epoch", "rate"),
    [(0, 3.5e-6), (5, 5.175e-5), (10, 1e-4), (39, 1e-4), (40, 1e-5), (89, 1e-5), (90, 1e-6)],
)
def test_the_papers_schedule(epoch, rate):
    recipe = PRESETS["paper"].recipe
    assert recipe.epochs == 120
    assert recipe.learning_rate * recipe.rate_share(epoch / 120) == pytest.approx(rate)
