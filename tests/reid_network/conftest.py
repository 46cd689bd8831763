import pytest

from crbtrack.simulation.pairs import simulate_pairs, write_pairs


@pytest.fixture(scope="session")
def pairs():
    return list(simulate_pairs(people=3, clips=2, seed=5))


@pytest.fixture(scope="session")
def clips_file(pairs, tmp_path_factory):
    return write_pairs(pairs, tmp_path_factory.mktemp("pairs"))


@pytest.fixture(scope="session")
def trained(clips_file, tmp_path_factory):
    """The folder of a small network that has had two steps of training."""
    from crbtrack.reid import network

    folder = tmp_path_factory.mktemp("model")
    network.train_on_clips(clips_file, folder, changes={"epochs": 2}, device="cpu")
    return folder
