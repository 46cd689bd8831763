"""Other tools' YAML, JSON, XML and ROS ost.txt files, each read into one tree of text."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from ruamel.yaml import YAML, YAMLError

from crbtrack.errors import InputError

MAX_FILE_BYTES = 2_000_000
MOST_NUMBERS = 16  # a 4 x 4 transform
OST_NAMES = {
    "width": "image_width",
    "height": "image_height",
    "camera matrix": "camera_matrix",
    "distortion": "distortion_coefficients",
    "projection": "projection_matrix",
}


class Tree:
    """Keys found whatever their case. Messages name the key; the caller adds the file."""

    def __init__(self, nodes: object) -> None:
        items = nodes.items() if isinstance(nodes, dict) else ()
        self.nodes: dict[str, Any] = {str(key).lower(): node for key, node in items}

    def find(self, *keys: str) -> str | None:
        """The first of these keys that is present."""
        return next((key for key in keys if key.lower() in self.nodes), None)

    def branch(self, key: str) -> "Tree":
        return Tree(self._node(key))

    def word(self, key: str) -> str:
        node = self.nodes.get(key.lower())
        return node.strip().lower() if isinstance(node, str) else ""

    def number(self, key: str) -> float:
        return float(self.numbers(key, 1)[0])

    def numbers(self, key: str, *counts: int) -> np.ndarray:
        """A matrix, a list of rows, a list or spaced text, flat; with one of these lengths."""
        node = self._node(key)
        words = list(islice(_words(node.get("data") if isinstance(node, dict) else node), MOST_NUMBERS + 1))
        try:
            values = np.array([float(word) for word in words])
        except ValueError as error:
            raise InputError(f"{key} holds something that is not a number ({error}).") from None
        if len(values) not in counts or not np.isfinite(values).all():
            wanted = " or ".join(map(str, counts))
            raise InputError(f"{key} must have {wanted} finite numbers, not {' '.join(words) or 'none'}.")
        return values

    def _node(self, key: str) -> Any:
        if key.lower() not in self.nodes:
            raise InputError(f"{key} is missing.")
        return self.nodes[key.lower()]


def _words(node: object, depth: int = 2) -> Iterator[str]:
    if isinstance(node, str):
        yield from node.split()
    elif isinstance(node, list) and node and depth:
        for item in node:
            yield from _words(item, depth - 1)
    elif node:
        yield "{...}"


def read_tree(path: Path) -> Tree:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"over {MAX_FILE_BYTES // 10**6} MB, too large for a camera's calibration.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if text.lstrip().startswith("<"):
            return Tree(_from_xml(ElementTree.fromstring(text.lstrip())))
        if re.search(r"^\[image\]", text, re.MULTILINE):
            return Tree(_from_ost(text))
        # OpenCV's first line is not YAML. The base loader ignores its tags, and builds nothing but text.
        return Tree(YAML(typ="base", pure=True).load(re.sub(r"(?m)^%YAML.*", "", text)))
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text. Save it as UTF-8.") from None
    except (ElementTree.ParseError, YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:300]
        raise InputError(f"not valid XML, YAML or JSON: {cause}") from None


def _from_xml(element: ElementTree.Element) -> object:
    children = {child.tag: _from_xml(child) for child in element}
    return children or (element.text or "").strip() or element.attrib


def _from_ost(text: str) -> dict[str, object]:
    """A title, then lines of numbers. A stereo pair's file has an [image] section for each camera."""
    cameras = []
    for section in re.split(r"(?m)^\[image\]", re.sub("#.*", "", text))[1:]:
        entries = re.findall(r"(?m)^([a-z][a-z ]*?)[ \t]*\n((?:[ \t]*(?:[-+.\d].*)?(?:\n|\Z))+)", section)
        cameras.append({OST_NAMES.get(title, title): numbers for title, numbers in entries})
    return dict(cameras[0]) if len(cameras) == 1 else {f"cam{n}": keys for n, keys in enumerate(cameras)}
