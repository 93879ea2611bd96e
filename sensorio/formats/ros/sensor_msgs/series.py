"""The clouds or images of one topic, as a timed series."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, FileError, plural
from sensorio.base.times import NO_TIME
from sensorio.decode.table_builder import RECEIVED
from sensorio.formats.ros.files import BagFiles
from sensorio.formats.ros.messages import Messages, MessageValues, extra_bytes, instants
from sensorio.formats.ros.storage.base import MessageBlock
from sensorio.formats.ros.time_choice import clock_of, known_times, time_not_chosen
from sensorio.formats.ros.topics import FILE, TIME, Topic
from sensorio.table.column import Column

Item = TypeVar("Item")


class TopicSeries(Sequence[Item]):
    """Each item is decoded when it is asked for; a slice, a mask or an array of numbers gives a series.

    It pickles as the bag's paths and an index, and is safe after a fork.

    Attributes:
        received: When each message was recorded, in int64 nanoseconds.
    """

    def __init__(
        self, files: BagFiles, topic: Topic, rows: Array, time: Array | None,
        convert: Callable[[dict[str, Any], Array, int | None], Item],
    ) -> None:  # fmt: skip
        self.received = known_times(rows[:, TIME])
        self._files, self._topic, self._places, self._time, self._convert = files, topic, rows[:, FILE:], time, convert
        self._last: tuple[list[int], MessageBlock] | None = None

    @property
    def time(self) -> Array:
        """int64 nanoseconds for each item, as chosen when the bag was opened."""
        if self._time is None:
            raise time_not_chosen(self._topic.name)
        return self._time

    @property
    def clock(self) -> str | None:
        """Either "utc", or None for times that are no dates."""
        return clock_of(self.time)

    @property
    def columns(self) -> dict[str, Column]:
        return {RECEIVED: instants(self.received.copy())}

    def __len__(self) -> int:
        return len(self.received)

    def __iter__(self) -> Iterator[Item]:
        return map(self._item, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice | Array) -> TopicSeries[Item]: ...
    def __getitem__(self, index: int | slice | Array) -> Item | TopicSeries[Item]:
        if not isinstance(index, slice) and not np.ndim(index):
            if not -len(self) <= operator.index(index) < len(self):
                raise IndexError(
                    f"{self._topic.name} has {plural(len(self), 'message')}, so there is no number {index}"
                )
            return self._item(range(len(self))[operator.index(index)])
        part = copy.copy(self)
        part.received, part._places = self.received[index], self._places[index]
        part._time = None if self._time is None else self._time[index]
        return part

    def _item(self, index: int) -> Item:
        messages, data = self._message(index)
        layout = self._topic.checked_layout()
        columns = messages.columns(layout.plan, layout.plan.values)
        values = MessageValues({name: column.raw.tolist()[0] for name, column in columns.items()})
        for child in layout.plan.children:
            for name, column in messages.columns(child, child.values).items():
                values[f"{child.suffix[1:]}.{name}"] = column.raw.tolist()
        start, size = (int(marks[0]) for marks in messages.marks(layout.payload or 0))
        time = None if self._time is None or self._time[index] == NO_TIME else int(self._time[index])
        try:
            return self._convert(values, data[start : start + size], time)
        except DecodeError as error:
            raise DecodeError(
                f"message {index} of {self._topic.name}: {error.message}", file=self._files.name
            ) from None

    def _message(self, index: int) -> tuple[Messages, Array]:
        *place, number = self._places[index].tolist()
        if (last := self._last) is None or last[0] != place:  # Small messages share a chunk.
            self._last = last = place, self._files[place[0]].load((place[1], place[2]))
        block = MessageBlock(last[1].data, last[1].rows[number : number + 1]).unpacked()
        found = self._topic.checked_layout(), block.data, block.rows[:, 2], block.rows[:, 3]
        if known_times(block.rows[:, 1]).tolist() != [self.received[index]] or extra_bytes(*found)[0] < 0:
            raise FileError(f"{self._files.name} has changed since it was opened; open it again")
        return Messages(*found), block.data

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_last": None}

    def __repr__(self) -> str:
        return f"<{self._topic.name}: {plural(len(self), 'message')} of {self._topic.type}>"
