"""The keys of tables that a recording names beside its streams: those of intervals and of clock samples."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

from sensorio.base.errors import SpecError, UsageError
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node, Text, to_python
from sensorio.formats.tabular import options
from sensorio.formats.tabular.options import (
    COUNT_KEYS,
    FORMATS,
    OPTIONS,
    TextOptions,
    TimeColumn,
    text_options,
    time_column,
)
from sensorio.table.table import Table

Value = TypeVar("Value")

TEXT_KEYS = tuple(OPTIONS)
LAYOUT_KEYS = tuple(key for key in OPTIONS if key != "time")


def load_text_options(section: Section) -> TextOptions:
    """Read whichever of `TEXT_KEYS` the section has, and its `format` if that is one of a table."""
    stated = section.get("format", read.node, None)
    on_damage = section.get("on_damage", read.node, None)
    given = {key: section.get(key, _at_node(option.convert), None) for key, option in OPTIONS.items()}
    return text_options(
        FORMATS.get(stated.text.strip().lower()) if isinstance(stated, Text) else None,
        {key: value for key, value in given.items() if value is not None},
        on_damage.text.strip().lower() if isinstance(on_damage, Text) else "warn",
    )


def table_parts(path: Path, settings: TextOptions) -> Iterator[Table]:
    """Yield the table in bounded memory, as one part or more with the same column types."""
    from sensorio.formats.tabular.reader import iter_text_table

    return iter_text_table(path, settings)


def load_counting(section: Section) -> TimeColumn:
    """Read the `COUNT_KEYS`, which say how times are written."""
    written = {key: to_python(section[key]) for key in COUNT_KEYS if key in section}
    try:
        return cast(TimeColumn, time_column(section.what, written))
    except UsageError as error:
        raise SpecError.at(section.pairs.place, str(error)) from None


def words(node: Node, what: str) -> tuple[str, ...]:
    return tuple(read.text(item, what) for item in read.items(node, what))


def date_format(node: Node, what: str) -> str:
    return _at_node(options.date_format)(node, what)


def _at_node(convert: Callable[[str, Any], Value]) -> Callable[[Node, str], Value]:
    """Make a converter of YAML nodes, whose errors point at the node."""

    def converted(node: Node, what: str) -> Value:
        try:
            return convert(what, to_python(node))
        except UsageError as error:
            raise SpecError.at(node.place, str(error)) from None

    return converted
