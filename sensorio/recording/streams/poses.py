"""Trajectory files as streams. Without `pose`, one is a table that the rig does not use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sensorio.base import rotations
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.formats.trajectories.reader import read_trajectory
from sensorio.formats.trajectories.rows import read_rows
from sensorio.formats.trajectories.time_lists import clock_of
from sensorio.geometry.trajectory import Trajectory
from sensorio.recording.streams.file_times import listed, steady, timed_files
from sensorio.recording.streams.files import oxts_folder
from sensorio.recording.streams.model import ListedTimes, Opened, Source, SteadyTimes
from sensorio.spec.structs import Meaning
from sensorio.table.column import Column
from sensorio.table.table import Table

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


def open_trajectory(source: Source, paths: list[Path]) -> Opened:
    if len(paths) > 1:
        raise source.error("path", f"this matches {len(paths):,} trajectories, each with its own origin; name one")
    path = paths[0]
    if source.format == "oxts":
        return _oxts(source, path)
    with source.blaming("path"):
        rows = read_rows(path / "data.csv" if source.format == "euroc" and path.is_dir() else path, "ignore")
    time, clock = None, clock_of(rows)
    if source.format == "kitti" and (source.times or len(rows.cells[0]) % 4 == 0):
        time, clock = _row_times(source, len(rows))
    return pose_stream(source, _read(source, path, time), clock)


def pose_stream(source: Source, pose: Trajectory, clock: str | None, more: dict[str, Column] | None = None) -> Opened:
    """Give poses with their table. `more` has further columns with the same rows."""
    columns = {
        "position": Column(pose.matrices[:, :3, 3].copy(), meaning=Meaning(unit="m")),
        "quaternion_xyzw": Column(rotations.to_quaternions(pose.matrices[:, :3, :3])),
    }
    table = Table(source.name, columns | (more or {}), len(pose), pose.time, clock)
    return Opened("table", table) if source.kind == "table" else Opened("poses", table, pose=pose)


def pose_rows(time: Array, kept: Array) -> Array:
    """Give the row behind each time that a Trajectory has `kept`: the last of those with that time."""
    order = np.argsort(time, kind="stable")
    return order[np.searchsorted(time[order], kept, side="right") - 1]


def _read(source: Source, path: Path, time: Array | None) -> Trajectory:
    assert source.format
    moving, still = source.pose or ("moving", "still")
    with source.blaming("times" if source.times else "path"):
        return read_trajectory(
            path,
            source.format,
            source=moving,
            target=still,
            times=time,
            max_gap=source.max_gap,
            on_damage=source.on_damage,
            **source.options,
        )


def _row_times(source: Source, count: int) -> tuple[Array, str | None]:
    if isinstance(source.times, ListedTimes):
        return listed(source, source.times)
    if isinstance(source.times, SteadyTimes):
        return steady(source.times, np.arange(count)), source.times.clock
    raise source.error("times", "its rows have no times; add times: times.txt, or times: {rate: 10Hz}")


def _oxts(source: Source, path: Path) -> Opened:
    files: Sequence[Path] = [path]
    if path.is_dir():
        folder = oxts_folder(path)
        files = sorted(
            (own for own in folder.glob("data/*.txt") if own.stem.isdecimal()), key=lambda own: int(own.stem)
        )
        if not files:
            raise source.error("path", f"{path} has no records such as data/0000000000.txt; name a drive's oxts folder")
    with source.blaming("path"):
        texts = [read_rows(file, "ignore") for file in files]
    values = np.concatenate([rows.numbers(rows.width([30], "an oxts record has 30")) for rows in texts])
    if path.is_dir():
        own = replace(source, times=source.times or ListedTimes(folder / "timestamps.txt"))
        _, table = timed_files(own, list(files))
        time, clock = table.time, table.clock
    else:
        time, clock = _row_times(source, len(values))
        time = time[: len(values)] if texts[0].torn else time
    assert time is not None
    if len(time) != len(values):
        raise source.error(
            "times", f"there are {plural(len(time), 'time')} for {len(values):,} records; make them equal"
        )
    pose = _read(source, path, time)
    names = [(name, unit) for group, unit in _OXTS for name in group.split()]
    columns = {
        name: Column(own, meaning=Meaning(unit=unit), code=unit is None)
        for (name, unit), own in zip(names, values[pose_rows(time, pose.time)].T.copy(), strict=True)
    }
    return pose_stream(source, pose, clock, columns)
