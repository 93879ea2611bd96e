"""ROS topics as streams: tables, clouds, images and poses. Several bags follow one another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.alignment.clocks.file_overlap import describe_overlap, file_span, find_overlap
from sensorio.base.arrays import Array
from sensorio.base.errors import listing, suggest, warn
from sensorio.base.times import NO_TIME
from sensorio.formats.base import Reader
from sensorio.formats.poses import FROM, POSE, TO, fixed_link, frame_pairs, is_moving
from sensorio.formats.registry import open_file, open_reader
from sensorio.geometry.camera import Camera
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.recording.streams.items import Series, cloud_stream
from sensorio.recording.streams.joining import Part, join_files
from sensorio.recording.streams.model import Kind, Opened, RowFiles, Source
from sensorio.recording.streams.poses import pose_rows, pose_stream
from sensorio.recording.streams.row_steps import kept_rows
from sensorio.table.table import Table, columns_of
from sensorio.vision.images import Mode, in_mode


class Topic:
    """A stream's topic in the bags that have it.

    Attributes:
        readers: Those of all the stream's files, by path.
        holders: Those that have the topic.
    """

    def __init__(self, source: Source, paths: list[Path], memo: dict[Any, Any]) -> None:
        self.source = source
        self.readers = {path: _reader(source, path, memo) for path in paths}
        streams = {name: info for reader in self.readers.values() for name, info in reader.streams().items()}
        topics = [name for name in streams if name.partition(".")[0] not in streams.keys() - {name}]
        if source.message is None and len(topics) != 1:
            raise source.error("path", f"{source.path} is a bag; add topic: with one of {listing(topics)}")
        self.name = source.message or topics[0]
        whole = self.name if self.name in topics else self.name.partition(".")[0]
        if whole not in topics:
            raise source.error("message", f"the bag has no topic '{self.name}'; {suggest(self.name, topics)}")
        self.holders = {path: reader for path, reader in self.readers.items() if whole in reader.streams()}
        self.kind: Kind = streams[self.name].kind if self.name in streams else "table"
        if self.kind == "table" and source.pose:
            self.kind = "poses"

    def open(self) -> Opened:
        with self.source.blaming("message"):
            if self.kind in ("clouds", "images"):
                return self._items()
            table, files = join_files(self.source, list(self.readers), self.parts())
            if self.kind == "table":
                return Opened("table", table, files=files)
            return self._links(table, files) if FROM in table else self._poses(table, files)

    def parts(self) -> Iterator[Part]:
        """Yield a table from each file that has the topic."""
        for file, (path, reader) in enumerate(self.readers.items()):
            if path in self.holders:
                with self.source.blaming("pose" if self.source.pose else "message"):
                    table = reader.poses(self.name) if self.kind == "poses" else reader.table(self.name)
                yield Part(file, table)

    def bounded_parts(self, path: Path) -> Iterator[Table]:
        if path in self.holders:
            with self.source.blaming("message"):
                yield from self.holders[path].table_parts(self.name)

    def _items(self) -> Opened:
        source = self.source
        parts: tuple[Any, ...] = tuple(reader.series(self.name) for reader in self.holders.values())
        places = [file for file, path in enumerate(self.readers) if path in self.holders]
        tables = [Table(self.name, part.columns, len(part), part.time, part.clock) for part in parts]
        table, files = join_files(source, list(self.readers), map(Part, places, tables))
        if self.kind == "clouds":
            return replace(cloud_stream(source, table, parts), files=files)
        opened = Opened("images", table, Series(parts, partial(_converted, source.mode)), source.frame, files=files)
        with source.blaming("camera_info"):
            return self._with_camera(opened)

    def _with_camera(self, opened: Opened) -> Opened:
        if (info := self.source.camera_info) is None:
            return opened
        readers = list(self.readers.values())
        reader = next((reader for reader in readers if info.topic in reader.streams()), readers[0])
        camera, links = reader.camera(self.name, info.topic, info.rectified, info.first)
        if frame := opened.frame:
            links = tuple(Transform(link.matrix, link.source, frame) for link in links)
            camera = Camera(
                camera.matrix, frame=frame, size=camera.size, model=camera.model, distortion=camera.distortion
            )
        return replace(opened, frame=camera.frame, camera=camera, links=links)

    def _links(self, table: Table, files: RowFiles) -> Opened:
        """Pairs that never change are fixed links, as ROS 1 publishes those on /tf too. One other pair is the stream."""
        source = self.source
        pairs = frame_pairs(table)
        poses = table.raw(POSE)
        moving = [pair for pair, rows in pairs.items() if is_moving(poses[rows])]
        if table.time is None and source.pose:
            raise source.error("pose", f"{self.name} holds only fixed links; remove 'pose'")
        if table.time is None and moving:
            warn(f"the static transform of '{moving[0][0]}' changes during the bag; the last one is used")
            moving = []
        chosen = source.pose or (moving[0] if len(moving) == 1 else None)
        if (chosen or moving) and chosen not in pairs:
            choices = listing(f"{{from: {child}, to: {parent}}}" for child, parent in moving or pairs)
            raise source.error("pose", f"a stream follows one link of {self.name}; set pose: to one of {choices}")
        fixed = [pair for pair in pairs if pair != chosen and pair not in moving]
        links = tuple(fixed_link(pair, poses[pairs[pair][-1]]) for pair in fixed)
        if chosen is None:
            return Opened("poses", Table(self.name, {}, 0), links=links)
        rows = pairs[chosen]
        return replace(self._trajectory(chosen, table[rows], files.take(rows)), links=links)

    def _poses(self, table: Table, files: RowFiles) -> Opened:
        if (
            rows := kept_rows(self.source, table)
        ) is not None:  # Other bodies' rows must not displace those of equal time.
            table, files = table[rows], files.take(rows)
        assert self.source.pose
        return self._trajectory(self.source.pose, table, files)

    def _check_overlap(self, time: Array, files: RowFiles) -> None:
        """Poses are sorted as they are read, so the timeline could no longer tell their bags apart."""
        if pair := find_overlap([file_span(times) for times in np.split(time, files.starts[1:])]):
            paths = list(self.readers)
            raise self.source.error("path", describe_overlap(*(str(paths[files.places[run]]) for run in pair)))

    def _trajectory(self, frames: tuple[str, str], table: Table, files: RowFiles) -> Opened:
        assert table.time is not None
        self._check_overlap(table.time, files)
        known = table.time != NO_TIME
        positions, quaternions = np.hsplit(table.raw(POSE)[known], [3])
        pose = Trajectory.from_parts(
            table.time[known],
            positions,
            source=frames[0],
            target=frames[1],
            quaternions_xyzw=quaternions,
            max_gap=self.source.max_gap,
        )
        rows = pose_rows(table.time, pose.time)
        columns = {name: column for name, column in columns_of(table[rows]).items() if name not in (POSE, FROM, TO)}
        return replace(pose_stream(self.source, pose, table.clock, columns), files=files.take(rows))


def _reader(source: Source, path: Path, memo: dict[Any, Any]) -> Reader:
    key = ("bag", path, source.time, source.spec, source.on_damage)
    if key not in memo:
        with source.blaming("path"), open_file(path) as opened:
            memo[key] = open_reader(opened, source.spec, "ros", {"time": source.time})
            memo[key].streams()
            memo[key].announce_damage(source.on_damage)
    reader: Reader = memo[key]
    return reader


def _converted(mode: Mode | None, pixels: Array, _: int | None) -> Array:
    return in_mode(pixels, mode)
