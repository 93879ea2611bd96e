"""Converters that several parts of a recording share."""

from __future__ import annotations

import contextlib
import datetime
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar, cast

import numpy as np

from sensorio.base.dates import parse_date
from sensorio.base.errors import SpecError, UsageError
from sensorio.base.times import UNIT_NAMES, Duration, parse_duration, tick
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Node, to_python
from sensorio.formats.tabular.options import OPTIONS, TextOptions, text_options


def plain(value: object, *, keep_none: bool = False) -> Any:
    """Return dicts, lists and text. Keys that are None are left out, or with `keep_none` are empty as in YAML."""
    if isinstance(value, Mapping):
        kept = {key: item for key, item in value.items() if keep_none or item is not None}
        # PyYAML loads the key `on` as True.
        return {"on" if key is True else key: plain(item, keep_none=keep_none) for key, item in kept.items()}
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{parse_duration(cast(Duration, value))}ns"
    if getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):
        return plain(cast(Any, value).item())
    if isinstance(value, Iterable):
        return [plain(item, keep_none=keep_none) for item in value]
    if value is None:
        return ""
    return value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")


Value = TypeVar("Value")

LAYOUT_KEYS = tuple(key for key in OPTIONS if key != "time")


@contextlib.contextmanager
def checking() -> Iterator[ConfigReader]:
    """Read keys in the block. Their mistakes are raised together when it ends."""
    reader = ConfigReader()
    with reader.collecting():
        yield reader
    reader.finish()


def load_text_options(section: Section, format: str | None = None) -> TextOptions:
    """Read the keys of a table that a recording names beside its streams: one of intervals or of clock samples."""
    given = {key: section.get(key, at_node(option.convert), None) for key, option in OPTIONS.items()}
    return text_options(format, {key: value for key, value in given.items() if value is not None})


def words(node: Node, what: str) -> tuple[str, ...]:
    return tuple(read.text(item, what) for item in read.items(node, what))


def instant(node: Node, what: str) -> tuple[int, str | None]:
    """Read a date, or a time since a clock's zero such as `12.5s`. Return its nanoseconds, and the clock of a date."""
    word = read.text(node, what)
    size = tick("0s" if word == "0" else word)
    if size is not None and abs(size) < 2**63:
        return round(size), None
    date = parse_date(word)
    if date is None or abs(date.nanoseconds) >= 2**63:
        advice = f"write a date such as 2026-03-01T08:00:00Z, or a number and a unit ({UNIT_NAMES}), as in 0.5s"
        raise SpecError.at(node.place, f"{what}: '{word}' is no time, or may be several; {advice}")
    return date


def at_node(convert: Callable[[str, Any], Value]) -> Callable[[Node, str], Value]:
    """Make a converter of YAML nodes, whose errors point at the node."""

    def converted(node: Node, what: str) -> Value:
        try:
            return convert(what, to_python(node))
        except UsageError as error:
            raise SpecError.at(node.place, str(error)) from None

    return converted
