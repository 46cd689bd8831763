"""Reading a model with transformers, which is never shown a pickle or the model's own code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from crbtrack.errors import InputError, SetupError
from crbtrack.inference.sources import WEIGHTS, first_line

EXTRA = "transformers"


def read_model(
    folder: Path,
    mapping: str,
    adapt: Callable[[Any], dict[str, str] | None] = lambda config: None,
    optional: tuple[str, ...] = (),
) -> Any:
    """`mapping` names transformers' table of classes for the task. `adapt` may change the configuration, and
    returns how the weights are then renamed. Weights whose names begin with `optional` may be absent.
    """
    import torch
    import transformers
    from safetensors.torch import load_file

    if not (folder / WEIGHTS).is_file():
        raise InputError(
            f"it has no {WEIGHTS}, and pickled weights are never read. If you trust them, load the model "
            "with transformers yourself and write it again with save_pretrained."
        )
    try:
        with _quietly():
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            renaming = adapt(config)
            # transformers is not shown the folder, whose settings could point it to a pickle. Nor may
            # they choose the attention, since that can name a kernel to download.
            model, report = getattr(transformers, mapping)[type(config)].from_pretrained(
                None,
                config=config,
                state_dict=load_file(folder / WEIGHTS),
                attn_implementation=None,
                key_mapping=renaming,
                dtype=torch.float32,
                output_loading_info=True,
            )
    except ImportError as error:
        raise SetupError(f"{folder} needs another package: {' '.join(str(error).split())}") from error
    except Exception as error:  # transformers, safetensors and torch each have their own
        raise InputError(f"transformers could not read it ({first_line(error)}).") from None
    # transformers fills in what is missing with random numbers.
    absent = {key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")}
    if missing := sorted(key for key in absent if not key.startswith(optional)):
        raise InputError(f"{len(missing)} of the model's weights are missing, such as {missing[0]}.")
    for name in {key.partition(".")[0] for key in absent}:
        setattr(model, name, None)
    return model


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the progress bar and the table of weights, which are checked here."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
