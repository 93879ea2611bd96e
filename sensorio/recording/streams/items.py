"""What clouds and images share: each is read when it is asked for, from one file or from a series."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.times import NO_TIME
from sensorio.files.locations import Location
from sensorio.formats.base import Series
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.file_times import timed_files
from sensorio.recording.streams.files import File, StreamFiles
from sensorio.recording.streams.joining import FilePart, join_files
from sensorio.recording.streams.model import RowFiles
from sensorio.recording.streams.shared import Topic
from sensorio.table.table import Table


class ItemFiles(Sequence[Any]):
    """One item a file. The names are one array, so that forked workers do not copy them by counting references."""

    def __init__(self, files: Sequence[File], read: Callable[[str | Location], Any]) -> None:
        self._remote = [file for file in files if isinstance(file, Location)]
        self._names = np.array([os.fsencode(file.absolute()) for file in files if isinstance(file, Path)])
        self._read = read

    def __len__(self) -> int:
        return len(self._remote or self._names)

    def __getitem__(self, index: Any) -> Any:
        row = operator.index(index)
        return self._read(self._remote[row] if self._remote else os.fsdecode(self._names[row]))


@dataclass(frozen=True, eq=False, repr=False)
class ItemSeries(Sequence[Any]):
    """The items of several series in turn. A slice, a mask or an array of numbers gives a series.

    Attributes:
        finish: Takes an item and its time, or None, and returns it as the stream declares it.
        time: The time of each item of all `parts`.
        rows: The items that are chosen, or None for all.
    """

    parts: tuple[ItemFiles | Series, ...]
    finish: Callable[[Any, int | None], Any] | None = None
    time: Array | None = None
    rows: Array | None = None

    def __len__(self) -> int:
        return sum(map(len, self.parts)) if self.rows is None else len(self.rows)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) or np.ndim(index):
            return replace(self, rows=(np.arange(len(self)) if self.rows is None else self.rows)[index])
        row = within = range(len(self))[index] if self.rows is None else int(self.rows[index])
        for part in self.parts:
            if within < len(part):
                break
            within -= len(part)
        time = None if self.time is None or self.time[row] == NO_TIME else int(self.time[row])
        return part[within] if self.finish is None else self.finish(part[within], time)


def of_files(
    source: StreamPlan, found: StreamFiles, read: Callable[[str | Location], Any]
) -> tuple[Table, ItemSeries, RowFiles]:
    """Return the rows, the items and the files of a stream in which each file is an item."""
    paths = found.paths
    chosen, table = timed_files(source, paths)
    place_of = {path: place for place, path in enumerate(paths)}
    places = [place_of[path] for path in chosen]
    items = ItemFiles([found.files[place] for place in places], read)
    files = RowFiles(np.arange(len(places)), np.array(places, np.int64), one_each=True)
    return table, ItemSeries((items,)), files.named(found.files)


def of_topic(source: StreamPlan, found: StreamFiles, topic: Topic) -> tuple[Table, ItemSeries, RowFiles]:
    """The same for files that each hold a series of items."""
    with source.blaming("message"):
        series = {file: reader.series(topic.name) for file, reader in topic.readers.items()}
        parts = [
            FilePart(file, Table(topic.name, dict(items.columns), len(items), items.time, items.clock))
            for file, items in series.items()
        ]
    table, files = join_files(source, found.paths, parts)
    return table, ItemSeries(tuple(series.values())), files.named(found.files)
