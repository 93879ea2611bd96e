"""What a user may say about a table that the file does not say itself."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from sensorio.files.order import live_name

FORMATS = {
    "csv": "csv",
    "tsv": "csv",
    "txt": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "parquet": "parquet",
    "pq": "parquet",
}
"""The reader for each format name and file suffix."""

MISSING: tuple[str, ...] = ("", "-", "--", "---", "–", "—", "?", "\\n")
MISSING += ("na", "n/a", "n.a.", "#n/a", "#nv", "<na>", "nan", "-nan", "nat", "null", "none", "nil")
"""Cells that stand for no value, in lower case. In a column of text only the empty one does."""


@dataclass(frozen=True)
class TimeColumn:
    """Where the time of a row stands.

    Attributes:
        columns: One column; a date and a time of day; or counts that are added. Empty for the evident one.
        unit: What numbers count, unless the heading says.
        format: A `strptime` pattern, for dates that do not show their order.
        clock: What the time counts from. By default "utc" or "local" for dates with or without a zone, else None.
        epoch: The UTC nanoseconds at which counts are zero.
        interval: It is an end of an interval, for which messages name other keys.
    """

    columns: tuple[str, ...] = ()
    unit: str | None = None
    format: str | None = None
    clock: str | None = None
    epoch: int | None = None
    interval: bool = False


@dataclass(frozen=True)
class TextOptions:
    """How to read a table. What is left out is taken from the file.

    Attributes:
        time: None reads no time. The default takes the evident time column, if there is one.
        format: A key of `FORMATS`.
        delimiter: One character; a space stands for any run of spaces and tabs.
        decimal: "." or ",".
        header: The line of the headings, counted from 1.
        names: Headings for a file without any, or in place of its own.
        missing: Further cells that stand for no value.
        text: Columns to keep as text, whatever they look like.
        encoding: A Python codec. By default UTF-8, UTF-16, cp1252 or GB18030 is detected.
        on_damage: "warn", "raise" or "ignore", for a torn last line.
    """

    time: TimeColumn | None = TimeColumn()
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: int | None = None
    names: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    encoding: str | None = None
    on_damage: str = "warn"


def format_of(path: Path, stated: str | None = None) -> str | None:
    """Give "csv", "jsonl" or "parquet" by the stated format or else the suffix, and None for any other file."""
    return FORMATS.get((stated or Path(live_name(path.name)).suffix[1:]).lower())
