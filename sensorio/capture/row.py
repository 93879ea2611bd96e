"""One poll, as it is stored and as a program sees it."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sensorio.base.errors import UnknownNameError, listing, suggest
from sensorio.base.times import format_time
from sensorio.decode.rows import Rows
from sensorio.formats.sio.layout import REPLIES, REPLY_SIZE, PollLayout
from sensorio.formats.sio.polls import PollReader
from sensorio.spec.plc import Tag
from sensorio.table.column import Column
from sensorio.table.quality import label


@dataclass(frozen=True)
class PollSource:
    """What the polls of one layout share. `spec` is the payload that embeds the spec."""

    layout: PollLayout
    spec: bytes
    tags: Sequence[Tag]

    @cached_property
    def reader(self) -> PollReader:
        return PollReader(self.layout, self.tags)


class Row(Mapping[str, Any]):
    """The physical values of one poll, by column name. They are decoded on first use, just as from a capture file.

    A missing value is None. An array is a numpy array, with NaN for missing elements.

    Attributes:
        table: The table that it is a row of: the device's name, with `@1s` for tags with another rate.
        time: When its first request was sent, in nanoseconds of UTC.
    """

    def __init__(self, source: PollSource, time: int, frame: bytes) -> None:
        self.table, self.time = source.layout.table, time
        self._source, self._frame = source, frame

    @cached_property
    def _columns(self) -> dict[str, Column]:
        return self._decode(self._source.reader.sources)

    def _decode(self, names: Container[str]) -> dict[str, Column]:
        rows = Rows.at(np.zeros(1, np.int64), np.array([len(self._frame) - 4]))
        return self._source.reader.read(np.frombuffer(self._frame, np.uint8), rows, names.__contains__)[1]

    def _column(self, name: str) -> Column:
        if name not in self._source.reader.sources:
            raise UnknownNameError(f"'{self.table}' has no tag '{name}'; {suggest(str(name), self)}")
        return self._columns[name]

    def __getitem__(self, name: str) -> Any:
        return _value(self._column(name))

    def quality(self, name: str | None = None) -> str:
        """Return "good", or why a value is missing. Without a name, the worst of the row."""
        if name is not None and (codes := self._column(name).quality) is not None:
            return label(int(codes[0]))
        return label(max(self._frame[REPLIES + REPLY_SIZE * block] for block in self._source.reader.needed))

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.reader.sources)

    def __len__(self) -> int:
        return len(self._source.reader.sources)

    def __repr__(self) -> str:
        values = listing((f"{name}={self[name]}" for name in self), 8)
        return f"<Row {self.table} at {format_time(self.time, 'utc')}, {self.quality()}: {values}>"


def _value(column: Column) -> Any:
    absent = column.absent()
    if absent is not None and (absent.all() or (column.stays_integer and absent.any())):
        return None
    value = (column.values if absent is not None and absent.any() else column.unmasked())[0]
    return value if len(column.shape) > 1 or column.kind == "time" else value.item()


def glance(row: Row, count: int) -> Iterator[tuple[str, Any, str, str]]:
    """Yield the name, value, unit and quality of the first tags, without decoding the others."""
    for name, column in row._decode(set(itertools.islice(row, max(0, count)))).items():
        value = _value(column)
        if isinstance(value, int):
            value = dict(column.meaning.enum).get(value, value)
        yield name, value, column.meaning.unit or "", "" if column.quality is None else label(int(column.quality[0]))
