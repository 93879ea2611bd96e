"""Trajectory files as streams. Without `pose`, one is a table that the rig does not use."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError, plural
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node
from sensorio.formats.trajectories.reader import read_trajectory
from sensorio.formats.trajectories.rows import read_rows
from sensorio.formats.trajectories.time_lists import clock_of
from sensorio.geometry.trajectory import Trajectory
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.config.times import ListedTimes, SteadyTimes
from sensorio.recording.streams.file_times import listed, steady, timed_files
from sensorio.recording.streams.files import oxts_folder, paths_of
from sensorio.recording.streams.model import Opened, RowFiles
from sensorio.recording.streams.poses import PoseStream, pose_rows, pose_table
from sensorio.recording.streams.row_steps import shaped
from sensorio.recording.streams.shared import SharedReads
from sensorio.spec.structs import Meaning
from sensorio.table.column import Column

_OXTS = (
    ("lat lon", "deg"),
    ("alt", "m"),
    ("roll pitch yaw", "rad"),
    ("vn ve vf vl vu", "m/s"),
    ("ax ay az af al au", "m/s^2"),
    ("wx wy wz wf wl wu", "rad/s"),
    ("pos_accuracy", "m"),
    ("vel_accuracy", "m/s"),
    ("navstat numsats posmode velmode orimode", None),
)


@dataclass(frozen=True)
class TrajectoryStream:
    """The last two attributes are arguments of `read_trajectory`."""

    keys: ClassVar = (*PoseStream.keys, "times", "time_unit", "origin")
    poses: PoseStream
    time_unit: str | None
    origin: tuple[float, float, float] | None

    @classmethod
    def load(cls, section: Section, folder: Path) -> TrajectoryStream:
        format = section.get("format", read.text, "").lower()
        if format in ("tum", "euroc"):
            section.refuse(["times"], f"{format} rows have their times")
        if format != "oxts":
            section.refuse(["origin"], f"{format} poses have their origin")
        time_unit = section.get("time_unit", read.time_unit, None)
        return cls(PoseStream.load(section, folder), time_unit, section.get("origin", _origin, None))

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        paths = paths_of(source)
        if len(paths) > 1:
            raise source.error("path", f"this matches {len(paths):,} trajectories, each with another origin; name one")
        read_poses = self._oxts if source.reading.format == "oxts" else self._rows
        pose, clock, others = read_poses(source, paths[0])
        opened = Opened("table", pose_table(source.name, pose, clock, others), files=RowFiles().named(paths))
        return shaped(source, replace(opened, kind="poses", pose=pose) if self.poses.frames else opened)

    def _rows(self, source: StreamPlan, path: Path) -> tuple[Trajectory, str | None, dict[str, Column]]:
        format = source.reading.format
        with source.blaming("path"):
            rows = read_rows(path / "data.csv" if format == "euroc" and path.is_dir() else path, "ignore")
        if format == "kitti" and (source.times or len(rows.cells[0]) % 4 == 0):
            time, clock = _row_times(source, len(rows))
            return self._read(source, path, time), clock, {}
        return self._read(source, path, None), clock_of(rows), {}

    def _oxts(self, source: StreamPlan, path: Path) -> tuple[Trajectory, str | None, dict[str, Column]]:
        folder = oxts_folder(path)
        files = [path]
        if path.is_dir():
            records = [file for file in folder.glob("data/*.txt") if file.stem.isdecimal()]
            files = sorted(records, key=lambda file: int(file.stem))
        if not files:
            raise source.error("path", f"{path} has no records such as data/0000000000.txt; name a drive's oxts folder")
        with source.blaming("path"):
            texts = [read_rows(file, "ignore") for file in files]
        values = np.concatenate([rows.numbers(rows.width([30], "an oxts record has 30")) for rows in texts])
        if path.is_dir():
            times = source.times or ListedTimes(folder / "timestamps.txt")
            _, table = timed_files(replace(source, times=times), files)
            time, clock = table.time, table.clock
        else:
            time, clock = _row_times(source, len(values))
            time = time[: len(values)] if texts[0].torn else time
        assert time is not None
        if len(time) != len(values):
            counts = f"{plural(len(time), 'time')} for {len(values):,} records"
            raise source.error("times", f"there are {counts}; make them equal")
        pose = self._read(source, path, time)
        names = [(name, unit) for group, unit in _OXTS for name in group.split()]
        columns = {
            name: Column(column, meaning=Meaning(unit=unit), code=unit is None)
            for (name, unit), column in zip(names, values[pose_rows(time, pose.time)].T.copy(), strict=True)
        }
        return pose, clock, columns

    def _read(self, source: StreamPlan, path: Path, time: Array | None) -> Trajectory:
        assert source.reading.format
        moving, still = self.poses.frames or ("moving", "still")
        with source.blaming("times" if source.times else "path"):
            return read_trajectory(
                path,
                source.reading.format,
                source=moving,
                target=still,
                times=time,
                time_unit=self.time_unit,
                origin=self.origin,
                max_gap=self.poses.max_gap,
                on_damage=source.reading.on_damage,
            )


def _row_times(source: StreamPlan, count: int) -> tuple[Array, str | None]:
    if isinstance(source.times, ListedTimes):
        return listed(source, source.times)
    if isinstance(source.times, SteadyTimes):
        return steady(source.times, np.arange(count)), source.times.clock
    raise source.error("times", "its rows have no times; add times: times.txt, or times: {rate: 10Hz}")


def _origin(node: Node, what: str) -> tuple[float, float, float]:
    values = tuple(float(read.number(item, what)) for item in read.items(node, what))
    if len(values) != 3 or abs(values[0]) >= 90:
        raise SpecError.at(node.place, f"{what} must be [latitude, longitude, altitude], in degrees and metres")
    return values
