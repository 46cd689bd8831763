"""Other tools' YAML, JSON, XML and ROS ost.txt files, each read into one tree of text."""

import base64
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import numpy as np
from ruamel.yaml import YAML, YAMLError

from crbtrack.errors import InputError

MAX_FILE_BYTES = 2_000_000
MOST_NUMBERS = 16  # a 4 x 4 transform
JSON_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|(?<!:)//.*|/\*(?s:.*?)\*/')
# OpenCV's Base64 begins with 24 bytes: the numbers' type, such as "1d", padded with spaces.
BASE64_MATRIX = re.compile(r"(?:\$base64\$)?([\w+/]{4}(?:ICAg){7}[\w+/=]*)")
OPENCV_TYPES = {b"d": "<f8", b"f": "<f4", b"i": "<i4", b"s": "<i2", b"w": "<u2", b"c": "i1", b"u": "u1"}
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
        try:
            words = list(
                islice(_words(node.get("data") if isinstance(node, dict) else node), MOST_NUMBERS + 1)
            )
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
        packed = BASE64_MATRIX.fullmatch(re.sub(r"#.*|\s", "", node))  # a comment may land inside its block
        yield from _unpacked(base64.b64decode(packed[1])) if packed else node.split()
    elif isinstance(node, list) and node and depth:
        for item in node:
            yield from _words(item, depth - 1)
    elif node:
        yield "{...}"


def _unpacked(data: bytes) -> Iterator[str]:
    if (kind := data[:24].strip().lstrip(b"0123456789")) not in OPENCV_TYPES:
        raise ValueError(f"Base64 of the type {kind!r}")
    return map(repr, np.frombuffer(data[24:], OPENCV_TYPES[kind]).tolist())


def parse_tree(text: str) -> Tree:
    try:
        if text.lstrip().startswith("<"):
            return Tree(_from_xml(ElementTree.fromstring(text.lstrip())))
        if re.search(r"^\[image\]", text, re.MULTILINE):
            return Tree(_from_ost(text))
        if text.lstrip().startswith(("{", "//", "/*")):  # JSON is YAML, but for OpenCV's comments
            text = JSON_STRING_OR_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
        return Tree(_from_yaml(text))
    except (ElementTree.ParseError, YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())[:300]
        raise InputError(f"not valid XML, YAML or JSON: {cause}") from None


def _from_yaml(text: str) -> dict[str, object]:
    """The keys of all its documents: OpenCV adds one with each append, and ROS with each message."""
    if re.search(r"(?m)^binning_x:", text):
        *whole, last = re.split(r"(?m)^---.*\n?", re.sub(r"(?m)^header:.*\n(?:[ \t].*\n)*", "", text))
        messages = [message for message in whole if message.strip()] or [
            last
        ]  # Ctrl-C may cut the last short
        text = "---\n".join(dict.fromkeys(messages))
    keys: dict[str, object] = {}
    # OpenCV's first line is not YAML. The base loader ignores its tags, and builds nothing but text.
    for document in YAML(typ="base", pure=True).load_all(re.sub(r"(?m)^%YAML.*", "", text)):
        for key, node in document.items() if isinstance(document, dict) else ():
            if keys.setdefault(key, node) != node:
                raise InputError(f"it gives {key} more than once, with different values. Keep only one.")
    return keys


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
