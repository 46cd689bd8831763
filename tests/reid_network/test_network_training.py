import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the network extra")

from crbtrack.errors import InputError  # noqa: E402
from crbtrack.io.clips import Clip, read_clips  # noqa: E402
from crbtrack.io.csi import Csi, write_npz  # noqa: E402
from crbtrack.io.writing import write_table  # noqa: E402
from crbtrack.reid import network  # noqa: E402
from crbtrack.reid.metrics import score_retrieval  # noqa: E402

ARCHITECTURE, RECIPE = network.PRESETS["small"]
HEADER = ["person", "sensor", "video", "csi"]


def weights(folder):
    return (folder / "model.safetensors").read_bytes()


def blinking(rng, rate_hz):
    """A toy pair that shares nothing but its rhythm."""
    time_s = np.arange(300) / 100
    video_beat, csi_beat = np.sin(2 * np.pi * (rate_hz * time_s + rng.random((2, 1))))
    frames = rng.uniform(60, 190, 3) + 50 * video_beat[::10, None, None, None] * rng.random((4, 4, 1))
    values = 1 + 0.02 * (1.2 + csi_beat[:, None, None]) * rng.normal(size=(300, 1, 8))
    return Clip(list(frames.astype(np.uint8)), Csi(values, time_s))


def test_it_learns_to_match_unseen_people_across_modalities_and_the_baseline_does_not(tmp_path):
    rng, shape = np.random.default_rng(0), replace(ARCHITECTURE, width=16, crop_px=(4, 4), patch_px=4)
    clips = [(f"{rate}", blinking(rng, rate)) for rate in np.linspace(0.8, 2.3, 24) for _ in range(2)]
    samples, rates = network.Samples(shape, clips), np.repeat([0.95, 1.25, 1.55, 1.85, 2.15], 3)
    unseen, recipe = [blinking(rng, rate) for rate in rates], replace(RECIPE, epochs=12, people_per_batch=6)

    def score(name, **changes):
        model = network.train(samples, replace(recipe, learning_rate=0.01, **changes), tmp_path / name)
        embeddings = model.embed(unseen)
        csi, video = (np.array([embedding[kind] for embedding in embeddings]) for kind in ("csi", "video"))
        return score_retrieval(csi @ video.T, rates, rates).map, model.spaces["video"] == model.spaces["csi"]

    full, is_shared = score("full")
    assert full > 0.8 and is_shared
    baseline, is_shared = score("baseline", contrastive_weight=0, hard_negative_weight=0)
    assert baseline < 0.6 and not is_shared


def test_a_stopped_training_resumes_to_the_very_same_file(clips_file, trained, tmp_path):
    def stop(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        network.train_on_clips(clips_file, tmp_path, changes={"epochs": 2}, device="cpu", report=stop)
    with pytest.raises(InputError, match="has not finished"):
        network.load(tmp_path)
    with pytest.raises(InputError, match="other clips or settings"):
        network.train_on_clips(clips_file, tmp_path, changes={"epochs": 3})
    (tmp_path / ".checkpoint.0a1b2c3d.safetensors").write_bytes(b"half written")
    epochs = []
    network.train_on_clips(clips_file, tmp_path, changes={"epochs": 2}, device="cpu", report=epochs.append)
    assert [epoch.number for epoch in epochs] == [2]
    assert weights(tmp_path) == weights(trained)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


def test_a_second_training_in_the_same_folder_is_refused(clips_file, trained, tmp_path):
    def rival(_):
        options = {"changes": {"epochs": 1}, "overwrite": True}
        with ThreadPoolExecutor() as pool, pytest.raises(InputError, match="another program is changing it"):
            pool.submit(network.train_on_clips, clips_file, tmp_path, **options).result()

    (tmp_path / ".model.0a1b2c3d.safetensors").write_bytes(b"half written")
    network.train_on_clips(clips_file, tmp_path, changes={"epochs": 2}, device="cpu", report=rival)
    assert weights(tmp_path) == weights(trained)
    assert [path.name for path in tmp_path.iterdir()] == ["model.safetensors"]


def test_a_model_is_replaced_only_on_request(cli, clips_file, trained, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(weights(trained))
    command = ("reid", "train", clips_file, "--out", tmp_path, "--epochs", 2)
    again = cli(*command)
    assert again.status == 0 and "epoch" not in again.err
    refused = cli(*command, "--seed", 1)
    assert refused.status == 2 and "--overwrite" in refused.err and weights(tmp_path) == weights(trained)
    replaced = cli(*command, "--seed", 1, "--overwrite")
    assert "epoch 2/2: cosface" in replaced.err
    first, second = (network.load(folder) for folder in (trained, tmp_path))
    assert first.name != second.name
    assert not torch.allclose(first.network.fusion.kinds, second.network.fusion.kinds, atol=0.01)


def test_evaluate_scores_it_within_and_across_modalities(cli, clips_file, trained):
    result = cli(
        "reid", "evaluate", "--gallery", clips_file, "--query", clips_file, "--model", trained, "--json"
    )
    expected = {"video->video", "csi->csi", "fused->fused", "csi->video", "video->csi"}
    assert set(json.loads(result.out)["modalities"]) == expected


@pytest.mark.parametrize(
    ("kept", "spaces"),
    [
        (["video"] * 6, {"video": "video"}),
        (["csi"] * 6, {"csi": "csi"}),
        (["video", "csi"] * 3, {"video": "shared", "csi": "shared"}),
        (
            ["both", "csi", "both", "video", "csi", "csi"],
            {"video": "shared", "csi": "shared", "fused": "fused"},
        ),
        (["both", "csi", "video", "video", "csi", "csi"], {"video": "video", "csi": "csi"}),
    ],
)
def test_it_offers_only_what_the_clips_could_teach(cli, clips_file, pairs, tmp_path, kept, spaces):
    rows = [
        [row.person, row.sensor, None if kind == "csi" else row.video, None if kind == "video" else row.csi]
        for row, kind in zip(read_clips(clips_file), kept, strict=True)
    ]
    write_table(tmp_path / "clips.csv", HEADER, rows)
    options = ("--out", tmp_path, "--epochs", 1, "--preset", "small")
    assert cli("reid", "train", tmp_path / "clips.csv", *options).status == 0
    model = network.load(tmp_path)
    assert model.spaces == spaces and model.embed([pairs[0].clip])[0].keys() == spaces.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "learning_rat=1"], "Did you mean 'learning_rate'?"),
        (["--set", "width=wide"], "The setting width"),
        (["--set", "width=63"], "multiple of its number of heads"),
        (["--set", "crop_px=24,30"], "multiples of patch_px"),
        (["--set", "width"], "NAME=VALUE"),
        (["--device", "abacus"], "no device abacus"),
        (["--modalities", "csi", "--pretrained", "."], "this training has none"),
    ],
)
def test_bad_options_are_refused(cli, clips_file, tmp_path, options, message):
    result = cli("reid", "train", clips_file, "--out", tmp_path, *options)
    assert result.status == 2 and message in result.err and not any(tmp_path.iterdir())


def test_bad_clips_are_refused_by_their_place(cli, clips_file, tmp_path):
    table, first = tmp_path / "clips.csv", read_clips(clips_file)[0]
    write_npz(tmp_path / "other.npz", Csi(np.ones((50, 1, 52)), np.arange(50) / 100))
    write_table(table, HEADER, [["ann", "a", None, first.csi], ["ann", "b", None, first.csi]])
    assert "two people or more" in cli("reid", "train", table, "--out", tmp_path).err
    write_table(table, HEADER, [["ann", "a", None, first.csi], ["bo", "b", None, "other.npz"]])
    result = cli("reid", "train", table, "--out", tmp_path)
    assert result.status == 2 and "line 3" in result.err and "1 x 52" in result.err
