"""Clouds and images that are read when they are asked for, and the streams of them that lie in files or pcaps."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.times import NO_TIME
from sensorio.formats.clouds.api import read_cloud
from sensorio.formats.velodyne.reader import read_sweeps
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.transform import Transform
from sensorio.recording.streams.file_times import timed_files
from sensorio.recording.streams.files import spec_of
from sensorio.recording.streams.joining import Part, join_files
from sensorio.recording.streams.model import Opened, RowFiles, Source
from sensorio.spec.cloud import PointTime
from sensorio.table.column import Column
from sensorio.table.table import Table
from sensorio.vision.images import read_image


class Files(Sequence[Any]):
    """One item a file. The names are one array, so that forked workers do not copy them by counting references."""

    def __init__(self, paths: Sequence[Path], read: Callable[[str], Any]) -> None:
        self._names, self._read = np.array([os.fsencode(path.absolute()) for path in paths]), read

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, index: Any) -> Any:
        return self._read(os.fsdecode(self._names[operator.index(index)]))


@dataclass(frozen=True, eq=False, repr=False)
class Series(Sequence[Any]):
    """The items of several series in turn. A slice, a mask or an array of numbers gives a series.

    Attributes:
        finish: Takes an item and its time, or None, and gives it as the stream declares it.
        time: The time of each item of all `parts`.
        rows: The items that are chosen, or None for all.
    """

    parts: tuple[Sequence[Any], ...]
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


def open_images(source: Source, paths: list[Path]) -> Opened:
    """A stream with a frame is calibrated, so it does not guess which way up its calibration has the images."""
    chosen, table = timed_files(source, paths)
    orientation = source.orientation or ("refuse" if source.frame else "exif")
    files = Files(chosen, partial(read_image, mode=source.mode, orientation=orientation))
    return Opened("images", table, Series((files,)), source.frame, files=_one_each(paths, chosen))


def open_clouds(source: Source, paths: list[Path]) -> Opened:
    chosen, table = timed_files(source, paths)
    spec = spec_of(source)
    own = spec.points.time if spec and spec.points else None
    files = Files(chosen, partial(read_cloud, spec=spec))
    opened = cloud_stream(source, table, (files,), own if own and own.origin == "stamp" and source.times else None)
    return replace(opened, files=_one_each(paths, chosen))


def _one_each(paths: list[Path], chosen: list[Path]) -> RowFiles:
    places = {path: place for place, path in enumerate(paths)}
    return RowFiles(np.arange(len(chosen)), np.array([places[path] for path in chosen], np.int64), one_each=True)


def open_sweeps(source: Source, paths: list[Path]) -> Opened:
    arguments: dict[str, Any] = {"port": source.port, "time": source.time or "capture", "on_damage": source.on_damage}
    with source.blaming("format"):
        parts = tuple(read_sweeps(path, **arguments, **source.options) for path in paths)
    tables = [
        Table(source.name, {"complete": Column(own.complete, "bool")}, len(own), own.time, own.clock) for own in parts
    ]
    table, files = join_files(source, paths, map(Part._make, enumerate(tables)))
    return replace(cloud_stream(source, table, parts), files=files)


def cloud_stream(
    source: Source, table: Table, parts: tuple[Sequence[PointCloud], ...], point_time: PointTime | None = None
) -> Opened:
    """The first cloud gives the frame and the fixed links, and shows whether `point_time` fits."""
    point_time = source.point_time or point_time
    if point_time and point_time.origin == "stamp" and table.time is None:
        raise source.error("point_time", "point times count from the cloud's stamp, and it has none; add times:")
    items = Series(parts, partial(_as_declared, source.frame, point_time), table.time)
    if not len(items):
        return Opened("clouds", table, items, source.frame)
    with source.blaming("point_time" if source.point_time else "path"):
        first = items[0]
    return Opened("clouds", table, items, first.frame, links=tuple(first.transforms))


def _as_declared(frame: str | None, own: PointTime | None, cloud: PointCloud, time: int | None) -> PointCloud:
    changes: dict[str, Any] = {} if time in (None, cloud.time) else {"time": time}
    if frame not in (None, cloud.frame):
        names = {cloud.frame: frame}  # Its extrinsics follow it to its new name.
        links = [
            Transform(link.matrix, names.get(link.source) or link.source, names.get(link.target) or link.target)
            for link in cloud.transforms
        ]
        changes |= {"frame": frame, "transforms": tuple(links)}
    cloud = cloud.replace(**changes) if changes else cloud
    if own is None or (own.origin == "stamp" and cloud.time is None):
        return cloud
    return cloud.with_point_times(own.field, unit=own.unit, origin=own.origin)
