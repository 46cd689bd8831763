import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crbtrack.io.csi import Csi
from crbtrack.reid.appearance import describe, same_person_log_ratio
from crbtrack.reid.channel import describe_csi
from crbtrack.reid.models import BuiltIn
from reid.made_up import backdrop, channel, draw, heard, seen

BOX = (100, 60, 40, 100)


def test_looks_survive_a_dim_hazy_blue_camera():
    images = [draw(backdrop(), person, BOX) for person in range(4)]
    plain = np.array([describe(image, BOX) for image in images])
    cast = np.array(
        [describe((image * [0.9, 0.65, 0.45] + [30, 12, 4]).astype(np.uint8), BOX) for image in images]
    )
    ratios = same_person_log_ratio(plain @ cast.T, same_camera=False)
    assert (np.diag(ratios) > 3).all()
    assert (ratios[~np.eye(4, dtype=bool)] < 0).all()


def test_a_mask_leaves_out_somebody_in_front():
    image = draw(backdrop(), 0, BOX)
    clear = describe(image, BOX)
    draw(image, 1, (116, 60, 20, 100))
    assert describe(image, BOX, np.repeat([[1, 0]], 8, axis=1)) @ clear > describe(image, BOX) @ clear + 0.05


@given(st.tuples(st.floats(-600, 600), st.floats(-600, 600), st.floats(0, 900), st.floats(0, 900)))
def test_any_box_gives_a_unit_vector(box):
    assert np.linalg.norm(describe(backdrop(), box)) == pytest.approx(1, abs=1e-4)


def test_csi_ignores_gain_phase_timing_and_packet_spacing():
    csi, rng = channel(0), np.random.default_rng(1)
    receiver = rng.uniform(1, 9, (40, 1, 1)) * np.exp(
        1j * rng.normal(size=(40, 1, 1)) * (3 + 0.1 * np.arange(52))
    )
    np.testing.assert_allclose(
        describe_csi(Csi(csi.values * receiver, np.arange(40))), describe_csi(csi), atol=1e-5
    )
    assert describe_csi(channel(1)) @ describe_csi(csi) < 0.99


def test_an_embedding_does_not_depend_on_its_batch_mates():
    clip = seen(0, channel(0))
    alone, among = BuiltIn().embed([clip])[0], BuiltIn().embed([seen(1), clip, heard(2)])[1]
    assert alone.keys() == among.keys() == {"video", "csi"}
    assert all(np.array_equal(alone[modality], among[modality]) for modality in alone)
