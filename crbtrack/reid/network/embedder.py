"""A trained network behind the `Embedder` interface."""

import hashlib
import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from crbtrack.errors import InputError
from crbtrack.inference.devices import choose_device
from crbtrack.io.clips import Clip
from crbtrack.reid.embedding import Embedding, unit
from crbtrack.reid.network.inputs import Window, windows_of
from crbtrack.reid.network.model import ViFiReid
from crbtrack.reid.network.samples import collate
from crbtrack.reid.network.settings import Architecture
from crbtrack.reid.network.storage import CHECKPOINT_FILE, MODEL_FILE, read_header, read_tensors

BATCH_WIDTH = 2048  # windows in a batch times the network's width, which bounds the memory used


class NetworkEmbedder:
    def __init__(self, network: ViFiReid, name: str, spaces: Mapping[str, str], device: torch.device) -> None:
        self.network = network.to(device, memory_format=torch.channels_last).eval()
        self.name, self.spaces, self.device = name, spaces, device

    def embed(self, clips: Sequence[Clip]) -> list[Embedding]:
        """Unit vectors for each clip: the mean over its windows. Empty if it has no modality that we read."""
        shape = self.network.architecture
        numbered = (
            (number, window) for number, clip in enumerate(clips) for window in windows_of(clip, shape)
        )
        sums: list[Embedding] = [{} for _ in clips]
        while batch := list(itertools.islice(numbered, max(BATCH_WIDTH // shape.width, 1))):
            numbers, windows = zip(*batch, strict=True)
            for number, embedding in zip(numbers, self.embed_windows(windows), strict=True):
                for modality, vector in embedding.items():
                    sums[number][modality] = sums[number].get(modality, 0) + vector
        return [{modality: unit(total) for modality, total in embedding.items()} for embedding in sums]

    def embed_windows(self, windows: Sequence[Window]) -> list[Embedding]:
        with torch.inference_mode():
            outputs = self.network(collate(windows, self.device))
        embeddings: list[dict[str, np.ndarray]] = [{} for _ in windows]
        for modality in outputs.keys() & self.spaces.keys():
            vectors, rows = outputs[modality]
            for row, vector in zip(rows.tolist(), vectors.cpu().numpy(), strict=True):
                embeddings[row][modality] = vector
        return embeddings


def load(folder: str | Path, device: str = "auto") -> NetworkEmbedder:
    """The network that `crbtrack reid train` or `train` wrote to this folder."""
    path = Path(folder) if Path(folder).is_file() else Path(folder) / MODEL_FILE
    if not path.is_file():
        if (Path(folder) / CHECKPOINT_FILE).is_file():
            raise InputError(f"{folder}: its training has not finished. Run the same command again to go on.")
        raise InputError(f"{folder}: there is no {MODEL_FILE} in it. `crbtrack reid train` writes one.")
    with path.open("rb") as file:
        name = f"vifi-reid-{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
        header, tensors = read_header(path), read_tensors(path)
        if not os.path.samestat(os.fstat(file.fileno()), path.stat()):  # a training has just replaced it
            return load(folder, device)
    try:
        with torch.device("meta"):  # allocates nothing, whatever size the header claims
            network = ViFiReid(Architecture(**header["architecture"]))
        network.load_state_dict(tensors, assign=True)
        spaces = dict(header["spaces"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: not a finished model, or a damaged one ({reason}).") from None
    return NetworkEmbedder(network, name, spaces, choose_device(device))
