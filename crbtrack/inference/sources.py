"""From what the user names to an ONNX file, a folder or a model on the Hugging Face hub."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from crbtrack.errors import InputError, file_path, import_extra

CONFIG, PROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"
PICKLES = {".pt", ".pth", ".bin", ".ckpt", ".pkl", ".pickle"}
OTHER_FORMATS = {".engine", ".trt", ".tflite", ".pb", ".xml", ".weights", ".torchscript", ".mlpackage"}
PARTS_OF_A_FOLDER = {".safetensors", ".json"}
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@contextmanager
def errors_naming(choice: str | Path) -> Iterator[None]:
    """Begin each refusal with what the user named."""
    file_path(choice)
    try:
        yield
    except InputError as error:
        raise InputError(f"{choice}: {error}") from None
    except OSError as error:
        raise InputError(f"{choice}: {error.strerror or error}.") from None


def local_path(choice: str | Path) -> Path:
    return Path(os.path.expanduser(choice))  # noqa: PTH111  (Path's own raises for an unknown user)


def find_model(choice: str | Path, how_to_export: str) -> str | Path:
    """An ONNX file, a folder, or the text of a name on the hub."""
    if isinstance(choice, str) and choice.startswith("hf:") and HUB_NAME.fullmatch(choice[3:]):
        return choice[3:]
    path = local_path(choice)
    suffix = path.suffix.lower()
    if PICKLES & {suffix, *path.suffixes[-2:-1]} and not path.is_dir() and suffix != ".onnx":  # or .pth.tar
        raise InputError(
            "such a file is a pickle, which can run code, so it is never read. Export it to ONNX with its "
            f"maker's tools; {how_to_export}"
        )
    if path.is_dir() or (path.is_file() and suffix == ".onnx"):
        return path
    if path.exists():
        if suffix in PARTS_OF_A_FOLDER:
            raise InputError("give the folder that it is in.")
        raise InputError("not an .onnx file. Export the model to ONNX, or run it in a function of your own.")
    if isinstance(choice, Path) or suffix in {".onnx"} | OTHER_FORMATS | PARTS_OF_A_FOLDER:
        raise InputError("no such file or folder.")
    if not HUB_NAME.fullmatch(choice):
        raise InputError("no such file or folder, and not a Hugging Face model's OWNER/NAME.")
    if path.parent.is_dir():
        raise InputError(
            f"no such file in the folder {path.parent}. For a model on the hub, write hf:{choice}"
        )
    return choice


def download(name: str, extra: str, files: Sequence[str] = (CONFIG, PROCESSOR, WEIGHTS)) -> Path:
    """The folder that holds those of these files that the model has. Offline, an earlier download is used."""
    hub = import_extra("huggingface_hub", extra)
    try:
        folder = Path(hub.hf_hub_download(name, files[0])).parent
        for file in files[1:]:  # they land beside it
            with suppress(hub.errors.RemoteEntryNotFoundError):
                hub.hf_hub_download(name, file)
        return folder
    except Exception as error:  # the client's errors share no base class
        raise InputError(f"no such folder, and the hub did not give it ({first_line(error)}).") from None


def first_line(error: Exception) -> str:
    """The gist of another library's error."""
    return str(error).strip().partition("\n")[0][:300].rstrip(".")


def digest(*files: Path) -> str:
    """Sixteen characters that change with these files' contents, and not with their names."""
    total = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]
