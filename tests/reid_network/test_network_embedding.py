import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the network extra")

from safetensors.torch import load_file, save_file  # noqa: E402

from crbtrack.errors import InputError  # noqa: E402
from crbtrack.io.clips import Clip  # noqa: E402
from crbtrack.io.csi import Csi  # noqa: E402
from crbtrack.reid import network  # noqa: E402
from crbtrack.reid.network.inputs import windows_of  # noqa: E402
from crbtrack.reid.network.model import ViFiReid  # noqa: E402
from crbtrack.reid.network.storage import read_header  # noqa: E402

SMALL, PAPER = (network.PRESETS[name].architecture for name in ("small", "paper"))


@pytest.fixture(scope="module")
def model(trained):
    return network.load(trained, "cpu")


def test_an_embedding_does_not_depend_on_its_batch_mates(model, pairs):
    whole = [pair.clip for pair in pairs]
    clips = [
        whole[0],
        Clip(whole[1].frames[:17], whole[1].csi.between(0, 1.7)),
        Clip(csi=whole[2].csi.between(0, 3)),
        Clip(whole[3].frames[:1]),
        Clip(csi=whole[3].csi.between(0, whole[3].csi.time_s[1])),
        Clip(),
        whole[4],
    ]
    together = model.embed(clips)
    assert [len(embedding) for embedding in together] == [3, 3, 1, 1, 1, 0, 3]
    for clip, embedding in zip(clips, together, strict=True):
        for modality, vector in model.embed([clip])[0].items():
            np.testing.assert_allclose(vector, embedding[modality], atol=1e-5)
            assert np.linalg.norm(vector) == pytest.approx(1)
    for modality in together[0]:
        assert np.abs(together[0][modality] - together[-1][modality]).max() > 1e-3


def test_only_the_fused_embedding_depends_on_the_other_modality(model, pairs):
    clip = pairs[0].clip
    own, new_csi, new_video = model.embed(
        [clip, replace(clip, csi=pairs[2].clip.csi), replace(clip, frames=pairs[2].clip.frames)]
    )
    np.testing.assert_allclose(own["video"], new_csi["video"], atol=1e-5)
    np.testing.assert_allclose(own["csi"], new_video["csi"], atol=1e-5)
    assert min(np.abs(own["fused"] - other["fused"]).max() for other in (new_csi, new_video)) > 1e-3


def test_frame_rate_clock_and_receiver_gain_change_nothing(model, pairs):
    clip = pairs[0].clip
    gains = np.random.default_rng(0).uniform(1, 50, (len(clip.csi), 1, 1)) * 1j
    tripled = [frame for frame in clip.frames for _ in range(3)][1:-1]
    other = Clip(
        tripled, Csi(clip.csi.values * gains, clip.csi.time_s + 1e4), frame_times_s=7 + np.arange(148) / 30
    )
    first, second = model.embed([clip, other])
    np.testing.assert_allclose(first["fused"], second["fused"], atol=1e-3)


def test_a_long_clip_is_cut_into_windows():
    frames = [np.full((9, 5, 3), number, np.uint8) for number in range(150)]
    windows = windows_of(Clip(frames, frame_times_s=np.arange(150) / 10), SMALL)
    assert [window["video"][[0, -1], 0, 0, 0].tolist() for window in windows] == [
        [0, 49],
        [50, 99],
        [100, 149],
    ]


def test_doppler_tokens_peak_at_the_beat():
    time_s = np.arange(500) / 100
    values = 1 + 0.05 * np.sin(2 * np.pi * 25 * time_s[:, None, None] + np.linspace(0, 6, 8))
    tokens = windows_of(Clip(csi=Csi(values, time_s)), SMALL)[0]["csi"]
    assert len(tokens) == 50 and (tokens[2:-2].argmax(axis=1) == 25 * 0.32).all()


def test_the_papers_size():
    with torch.device("meta"):
        built = ViFiReid(PAPER)
    csi = Csi(np.random.default_rng(0).uniform(1, 2, (500, 4, 234)), np.arange(500) / 100)
    window = windows_of(Clip([np.zeros((20, 10, 3), np.uint8)] * 25, csi), PAPER)[0]
    assert window["csi"].shape == (500, 4 * 234) and window["video"].shape == (25, 256, 128, 3)
    assert built.streams["csi"].project.weight.shape == (768, 4 * 234)
    # ViT-Base without its classifier, less the positions that a 256 x 128 crop does not have.
    assert sum(p.numel() for p in built.streams["video"].spatial.parameters()) == 85_798_656 - 69 * 768


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "needs a newer crbtrack"),
        ({"architecture": {"width": 4096, "heads": 1}}, "damaged"),
        ({"architecture": {"width": -1}}, "damaged"),
    ],
)
def test_a_wrong_header_is_refused(trained, tmp_path, change, message):
    path = trained / "model.safetensors"
    save_file(load_file(path), tmp_path / path.name, {"crbtrack": json.dumps(read_header(path) | change)})
    with pytest.raises(InputError, match=message):
        network.load(tmp_path)


def test_what_is_not_a_model_is_refused(trained, tmp_path):
    path = tmp_path / "model.safetensors"
    with pytest.raises(InputError, match="there is no model"):
        network.load(tmp_path)
    path.write_bytes((trained / path.name).read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        network.load(tmp_path)
    save_file({"weight": torch.zeros(1)}, path)
    with pytest.raises(InputError, match="not written by"):
        network.load(tmp_path)
    shutil.copy(trained / path.name, path)
    assert network.load(tmp_path).name == network.load(trained).name
