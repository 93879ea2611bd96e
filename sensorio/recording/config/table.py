"""The keys of a stream that is a CSV, JSON Lines or Parquet table."""

from __future__ import annotations

import codecs
import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sensorio.base.dates import format_pattern
from sensorio.base.errors import SpecError
from sensorio.base.times import parse_instant
from sensorio.config import convert as read
from sensorio.config.convert import Reader, Section
from sensorio.config.nodes import Node, Pairs, Text
from sensorio.files.discovery import files_in, find_paths
from sensorio.formats.tabular.options import FORMATS, TextOptions, TimeColumn, format_of
from sensorio.table.table import Table

LAYOUT_KEYS = ("delimiter", "decimal", "header", "names", "missing", "text", "encoding")
TEXT_KEYS = ("time", *LAYOUT_KEYS)
COUNT_KEYS = ("unit", "format", "clock", "epoch")
_COLUMN_KEYS = ("column", "columns", "field", "fields")
_SIGNS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "point": ".", "dot": "."}


def is_text_table(folder: Path, pattern: str, format: str | None) -> bool:
    """Tell by the stream's `format`, by the pattern's suffix, or else by those of all the files that it names."""
    if format_of(folder / pattern, format):
        return True
    with contextlib.suppress(OSError):  # Opening says what is wrong with the files.
        files = files_in(find_paths(folder, pattern))
        return bool(files) and all(map(format_of, files))
    return False


def load_text_options(section: Section) -> TextOptions:
    """Read whichever of `TEXT_KEYS` the section has, and its `format` if that is one of a table."""
    stated = section.get("format", read.node, None)
    on_damage = section.get("on_damage", read.node, None)  # The stream checks it.
    return TextOptions(
        time=section.get("time", partial(_time, section.reader), TimeColumn()),
        format=FORMATS.get(stated.text.strip().lower()) if isinstance(stated, Text) else None,
        delimiter=section.get("delimiter", _delimiter, None),
        decimal=section.get("decimal", _decimal, None),
        header=section.get("header", read.between(1, 10_000), None),
        names=section.get("names", words, ()),
        missing=section.get("missing", words, ()),
        text=section.get("text", words, ()),
        encoding=section.get("encoding", _encoding, None),
        on_damage=on_damage.text.strip().lower() if isinstance(on_damage, Text) else "warn",
    )


def table_parts(path: Path, options: TextOptions) -> Iterator[Table]:
    """Give the table in bounded memory, as one part or more with the same column types."""
    from sensorio.formats.tabular.reader import iter_text_table

    return iter_text_table(path, options)


def load_counting(section: Section) -> TimeColumn:
    """Read the `COUNT_KEYS`, which say how times are written."""
    clock = section.get("clock", read.text, None)
    clock = clock.lower() if clock and clock.lower() in ("utc", "local", "gps", "gps-week", "boot") else clock
    if clock not in (None, "utc"):
        section.refuse(["epoch"], "an epoch is a UTC date; write clock: utc, or remove the epoch")
    if "format" in section:
        section.refuse(["unit"], "it has a 'format', so it is a date")
    unit, spelling = section.get("unit", read.time_unit, None), section.get("format", date_format, None)
    return TimeColumn((), unit, spelling, clock, section.get("epoch", _epoch, None))


def words(node: Node, what: str) -> tuple[str, ...]:
    return tuple(read.text(item, what) for item in read.items(node, what))


def _time(reader: Reader, node: Node, what: str) -> TimeColumn | None:
    if not isinstance(node, Pairs):
        columns = words(node, what)
        return None if isinstance(node, Text) and columns[0].lower() == "none" else TimeColumn(columns)
    section = reader.section(node, what, (*_COLUMN_KEYS, *COUNT_KEYS, "wrap", "zone"))
    for key in ("wrap", "zone"):
        section.refuse([key], f"it belongs to the stream's clock; write clock: {{{key}: ...}} beside 'time'")
    given = [key for key in _COLUMN_KEYS if key in section]
    for key in given[1:]:
        section.refuse([key], f"it has '{given[0]}'")
    time = load_counting(section)
    return TimeColumn(section.get(given[0], words, ()) if given else (), time.unit, time.format, time.clock, time.epoch)


def date_format(node: Node, what: str) -> str:
    spelling = read.text(node, what)
    try:
        format_pattern(spelling)
    except ValueError as error:
        raise SpecError.at(node.place, f"{what} is '{spelling}': {error}") from None
    return spelling


def _epoch(node: Node, what: str) -> int:
    instant = parse_instant(read.text(node, what))
    if instant is None or abs(instant) >= 2**63:
        raise SpecError.at(node.place, f"{what} must be a date from 1678 to 2261, such as 1899-12-30")
    return instant


def _sign(node: Node) -> str:
    return _SIGNS.get(node.text.lower(), node.text) if isinstance(node, Text) else ""


def _delimiter(node: Node, what: str) -> str:
    sign = _sign(node)
    if len(sign) != 1 or not sign.isascii() or sign.isalnum() or sign in '"\r\n\0':
        raise SpecError.at(node.place, f'{what} must be one sign in quotes, such as ";", or tab or space')
    return sign


def _decimal(node: Node, what: str) -> str:
    if _sign(node) not in (".", ","):
        raise SpecError.at(node.place, f'{what} must be "." or ",", in quotes')
    return _sign(node)


def _encoding(node: Node, what: str) -> str:
    name = read.text(node, what)
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise SpecError.at(node.place, f"{what} is '{name}'; name one such as cp1250, gbk or shift_jis") from None
