"""The errors that users can put right, and the import of optional packages."""

import difflib
import importlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from crbtrack.screening import screen_error, screened


class InputError(ValueError):
    """Bad input. The message names the file, the place and the cause; commands exit with status 2."""

    def __init__(self, message: str = "") -> None:
        super().__init__(screened(message))
        screen_error(sys.exception())  # what is being handled will be this one's context


class SetupError(ImportError):
    """A missing or broken dependency. The message gives the command that repairs it."""


def file_path(path: str | Path) -> Path:
    """Refuses an address with a secret in it: the system's own error, or a new file's name, would show it."""
    if re.search(r"\w\w:[/\\]", text := str(path)) and screened(text) != text and not os.path.exists(text):  # noqa: PTH110
        raise InputError(f"{text} is an address, where a file is needed.")
    return Path(path)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that one of crbtrack's extras provides."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SetupError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your crbtrack checkout, run: pip install ".[{extra}]"'
        ) from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else the choices."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(word.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    shown = list(by_lower_case.values())
    return f"Choose from: {', '.join(shown[:16]) or '(none)'}{', ...' if len(shown) > 16 else '.'}"
