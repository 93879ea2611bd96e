"""The keys of a calibration file, in YAML or in KITTI's `key: numbers` lines, with the place of every value."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sensorio.base.errors import GeometryError, Place, Problem, SpecError, plural
from sensorio.config import convert as reader
from sensorio.config.nodes import Items, Node, Pairs, Text, parse_yaml
from sensorio.files.encoding import read_text

_LIMIT = 64 << 20
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_KITTI_LINE = re.compile(r"^[ \t]*(?:P[0-3]|P_rect_0\d|R)[ \t]*:?(?:[ \t]+[-+.\d][-+.\deE]*){3}", re.MULTILINE)


@dataclass(frozen=True)
class Entries:
    """A mapping whose values are converted when they are asked for. Keys that nobody asks for may hold anything."""

    pairs: Pairs

    def __contains__(self, key: str) -> bool:
        return key in self.pairs.values

    def __iter__(self) -> Iterator[str]:
        return iter(self.pairs.values)

    def find(self, *keys: str) -> str | None:
        """Return the one that is present of several spellings of a key."""
        found = [key for key in keys if key in self]
        if len(found) > 1:
            raise self.error(found[1], f"'{found[0]}' and '{found[1]}' name the same thing; keep one")
        return found[0] if found else None

    def need(self, *keys: str) -> str:
        if key := self.find(*keys):
            return key
        raise SpecError.at(self.pairs.place, f"'{keys[0]}' is missing here; is the file whole, and the format right?")

    def error(self, key: str, message: str) -> SpecError:
        return SpecError.at(self.pairs.places[key], message)

    @contextlib.contextmanager
    def errors_at(self, key: str) -> Iterator[None]:
        """Report a GeometryError that is raised in the block at the place of `key`."""
        try:
            yield
        except GeometryError as error:
            raise self.error(key, f"'{key}': {error}") from None

    def section(self, key: str) -> Entries:
        return Entries(reader.mapping(self._node(key), f"'{key}'"))

    def text(self, key: str, default: str | None = None) -> str:
        """Return a word. With a `default`, the key may be absent or empty."""
        node = self.pairs.values.get(key)
        if default is not None and (node is None or (isinstance(node, Text) and not node.text)):
            return default
        return reader.text(self._node(key), f"'{key}'")

    def number(self, key: str) -> float:
        return float(self.numbers(key, 1)[0])

    def numbers(self, key: str, *counts: int) -> NDArray[np.float64]:
        """Return the values of a list, a list of rows or a `rows`, `cols`, `data` matrix, row after row.

        Args:
            key: The key.
            counts: How many values there may be. With none given, any number will do.
        """
        values = self._array(key).ravel()
        if counts and len(values) not in counts:
            wanted = " or ".join(map(str, counts))
            raise self.error(key, f"'{key}' has {plural(len(values), 'number')}, but needs {wanted}; correct it")
        return values

    def matrix(self, key: str, columns: int, *rows: int) -> NDArray[np.float64]:
        """Return a matrix of `columns` columns and one of the counts of `rows`."""
        shape = self._array(key).shape
        values = self.numbers(key, *(count * columns for count in rows)).reshape(-1, columns)
        if len(shape) == 2 and 1 not in shape and shape != values.shape:
            raise self.error(key, f"'{key}' is {shape[0]}x{shape[1]}, but needs {columns} columns; transpose it")
        return values

    def size(self, *keys: str) -> tuple[int, int]:
        """Return an image's width and height in pixels, from one key or from two."""
        width, height = np.concatenate([self.numbers(key, 2 // len(keys)) for key in keys])
        if min(width, height) < 1 or width % 1 or height % 1:
            raise self.error(keys[0], f"the image size is {width:g} x {height:g}; write whole numbers of pixels")
        return int(width), int(height)

    def _node(self, key: str) -> Node:
        return self.pairs.values[self.need(key)]

    def _array(self, key: str) -> NDArray[np.float64]:
        node = self._node(key)
        if isinstance(node, Pairs):
            inner = Entries(node)
            if "rows" not in inner or "cols" not in inner:
                return inner._array("data")
            rows, columns = inner.number("rows"), inner.number("cols")
            values = inner.numbers("data")
            if rows * columns != len(values) or rows % 1 or columns % 1 or min(rows, columns) < 0:
                raise self.error(key, f"'{key}' is {rows:g}x{columns:g}, but has {len(values)} numbers; correct it")
            return values.reshape(int(rows), -1) if len(values) else values
        items = reader.items(node, key)
        if not any(isinstance(item, Items) for item in items):
            return np.array([_number(item, key) for item in items], np.float64)
        table = [[_number(item, key) for item in reader.items(row, key)] for row in items]
        for item, row in zip(items, table, strict=True):
            if len(row) != len(table[0]):
                raise SpecError.at(
                    item.place, f"this row has {len(row)} numbers, and the first {len(table[0])}; correct it"
                )
        return np.array(table, np.float64)


def read_entries(path: Path) -> Entries:
    """Read YAML, OpenCV's dialect of it, or KITTI's lines."""
    text = read_text(path, _LIMIT)
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text)]
    if text.lstrip().startswith("<"):
        raise SpecError.at(Place(str(path)), "this is XML; save the calibration with a name that ends in .yaml")
    if _KITTI_LINE.search("\n".join(lines)):
        return _kitti_lines(lines, str(path))
    problems: list[Problem] = []
    root = parse_yaml("\n".join(map(_standard_yaml, lines)), str(path), problems)
    if problems:
        raise SpecError(problems)
    return Entries(reader.mapping(root, "a calibration"))


def _standard_yaml(line: str) -> str:
    """OpenCV writes a non-standard directive and tags, and reads a key that has no space after its colon."""
    if line.lstrip().startswith("%YAML"):
        return ""
    if line.lstrip().startswith("#"):  # YAML refuses a tab before it, and OpenCV's files are edited by hand.
        return line.lstrip()
    line = re.sub(r"!!opencv-[\w-]+", lambda tag: " " * len(tag[0]), line)
    return re.sub(r"^(\s*[A-Za-z_][\w.]*:)(?=\S)", r"\1 ", line)


def _kitti_lines(lines: list[str], file: str) -> Entries:
    entries = Entries(Pairs(Place(file)))
    for number, line in enumerate(lines, 1):
        words = [
            Text(Place(file, number, word.start() + 1, len(word[0]), line), word[0])
            for word in re.finditer(r"[^\s:]+", line.partition("#")[0])
        ]
        if words:
            key, place = words[0].text, words[0].place
            if key in entries:
                raise SpecError.at(
                    place, f"'{key}' is already given on line {entries.pairs.places[key].line}; keep one"
                )
            entries.pairs.values[key] = Items(place, tuple(words[1:]))
            entries.pairs.places[key] = place
    return entries


def _number(node: Node, key: str) -> float:
    word = reader.text(node, f"a value of '{key}'")
    if not _NUMBER.fullmatch(word) or not math.isfinite(float(word)):
        raise SpecError.at(node.place, f"'{key}' holds {word[:60]!r}; write a number, such as -0.5 or 1e-3")
    return float(word)
