"""Files of timed poses: TUM, KITTI poses, KITTI oxts and EuRoC ground truth."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sensorio.base.errors import DamageWarning, FileError, UsageError, plural, suggest, warn
from sensorio.base.rotations import assemble, from_roll_pitch_yaw
from sensorio.base.times import Duration, parse_duration
from sensorio.formats.trajectories.rows import PoseRows, read_rows
from sensorio.formats.trajectories.time_lists import read_times, times_of
from sensorio.geometry.trajectory import Trajectory

FORMATS = ("tum", "kitti", "oxts", "euroc")
Times: TypeAlias = "str | os.PathLike[str] | ArrayLike"

_ON_DAMAGE = ("warn", "raise", "ignore")
_EARTH_RADIUS = 6378137.0
_AXIS = re.compile(r"(?:\w*[_.])?[tpq]?([wxyz])")


def read_trajectory(
    path: str | os.PathLike[str],
    format: str,
    *,
    source: str,
    target: str,
    times: Times | None = None,
    time_unit: str | None = None,
    origin: tuple[float, float, float] | None = None,
    max_gap: Duration = "1s",
    on_damage: str = "warn",
) -> Trajectory:
    """Read the poses of a moving frame.

    Args:
        path: The file, or for `oxts` the folder.
        format: `tum`, `kitti`, `oxts` or `euroc`.
        source: Your name for the frame that moves.
        target: Your name for the frame in which the poses are given.
        times: For `kitti` and `oxts`: a file that lists the times, or an array of int64 nanoseconds.
        time_unit: What the numbers in a time column count, where that is not the usual unit or not evident.
        origin: For `oxts`: the latitude and longitude in degrees and the altitude in metres of the origin of `target`,
            whose axes point east, north and up. The default is the first record's position.
        max_gap: The longest time between two poses across which to interpolate.
        on_damage: `warn`, `raise` or `ignore`, for a last line that is cut off. It is left out.

    Returns:
        The poses, sorted by time.

    Raises:
        UsageError: The arguments do not fit the format.
        SpecError: A row is wrong. The error has its file and line.
    """
    if format not in FORMATS:
        raise UsageError(f"the trajectory format is {format!r}; {suggest(str(format), FORMATS)}")
    if on_damage not in _ON_DAMAGE:
        raise UsageError(f"on_damage is {on_damage!r}; {suggest(str(on_damage), _ON_DAMAGE)}")
    if origin is not None and format != "oxts":
        raise UsageError(f"origin is for the format oxts; {format} poses have their own, so leave it out")
    if times is not None and format in ("tum", "euroc"):
        raise UsageError(f"{format} rows have their own times; leave times out")
    parse_duration(max_gap, "max_gap")
    link: dict[str, Any] = {"source": source, "target": target, "max_gap": max_gap}
    Trajectory.from_matrices([0], [np.eye(4)], **link)  # So that a bad argument is not blamed on a row.
    path = Path(path)
    if format == "oxts":
        time, matrices = _oxts(path, times, time_unit, origin, on_damage)
        poses = Trajectory.from_matrices(time, matrices, **link)
        count = len(time)
    else:
        rows = read_rows(path / "data.csv" if format == "euroc" and path.is_dir() else path, on_damage)
        poses = _poses(rows, format, times, time_unit, link)
        count = len(rows)
    if len(poses) < count and on_damage != "ignore":
        warn(f"{path}: left out {plural(count - len(poses), 'pose')} whose time a later row has too", DamageWarning)
    return poses


def _poses(rows: PoseRows, name: str, times: Times | None, time_unit: str | None, link: dict[str, Any]) -> Trajectory:
    if name == "kitti":
        time, matrices = _kitti(rows, times, time_unit)
        return rows.convert(lambda part: Trajectory.from_matrices(time[part], matrices[part], **link))
    if name == "tum":
        order, usual = "xyzw", "s"
        width = rows.width([8], "a TUM row has 8: time tx ty tz qx qy qz qw")
    else:
        order, usual = "wxyz", "ns"
        width = rows.width(range(8, 99), "a EuRoC row starts with time x y z qw qx qy qz")
    _check_heading(rows, name, order)
    values = rows.numbers(width, skip=1)
    time = times_of(rows, time_unit, usual)
    positions = values[:, :3]
    quaternions = values[:, [3 + order.index(axis) for axis in "xyzw"]]
    return rows.convert(
        lambda part: Trajectory.from_parts(time[part], positions[part], quaternions_xyzw=quaternions[part], **link)
    )


def _check_heading(rows: PoseRows, name: str, order: str) -> None:
    """A quaternion in the wrong order is still valid, so only the column names can give it away."""
    heading = " ".join(rows.headings) or rows.comment
    words = re.split(r"[\s,;]+", re.sub(r"\[.*?\]|\(.*?\)", "", heading.lower()))
    axes = "".join(match[1] for match in map(_AXIS.fullmatch, words) if match)[:7]
    if sorted(axes) == sorted("xyz" + order) and axes != "xyz" + order:
        raise rows.error(
            0,
            f"the heading gives position and quaternion as {' '.join(axes)}, but {name} has x y z {' '.join(order)}; "
            "choose the other format, or put the columns in that order",
        )


def _given_times(times: Times | None, unit: str | None, file: str) -> NDArray[np.int64]:
    if times is None:
        raise UsageError(f"{file} has no times; pass times=, a file such as times.txt or an array of nanoseconds")
    if isinstance(times, str | os.PathLike):
        return read_times(times, unit)
    array = np.asarray(times)
    if array.dtype.kind == "M":
        array = array.astype("datetime64[ns]").astype(np.int64)
    elif array.dtype.kind not in "iu" or unit not in (None, "ns"):
        raise UsageError(f"an array of times must hold whole nanoseconds, not {unit or array.dtype}; convert it")
    if array.ndim != 1:
        raise UsageError(f"times has the shape {array.shape}; give a flat array with one time for each pose")
    return array.astype(np.int64)


def _one_each(time: NDArray[np.int64], rows: PoseRows) -> NDArray[np.int64]:
    if rows.torn and len(time) > len(rows):
        return time[: len(rows)]
    if len(time) != len(rows):
        raise UsageError(
            f"{rows.file} has {plural(len(rows), 'pose')}, but times has {len(time):,}; are they of the same sequence?"
        )
    return time


def _kitti(rows: PoseRows, times: Times | None, unit: str | None) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    width = rows.width([12, 13, 16, 17], "a KITTI pose has 12 or 16, after a time or frame number if it has one")
    leading = width % 4
    matrices = rows.numbers(width, skip=leading).reshape(len(rows), -1, 4)
    if leading and times is None:
        return times_of(rows, unit), matrices
    time = _given_times(times, unit, rows.file)
    if not leading:
        return _one_each(time, rows), matrices
    words = rows.column(0)
    for row, word in enumerate(words):
        if not word.isdecimal() or len(word) > 18 or int(word) >= len(time):
            raise rows.error(
                row,
                f"with times=, a row starts with a frame number below {len(time)}; if this is a time, leave times out",
            )
    return time[list(map(int, words))], matrices


def _oxts(
    path: Path, times: Times | None, unit: str | None, origin: tuple[float, float, float] | None, on_damage: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    if not path.is_dir():  # The tracking benchmark keeps a sequence in one file.
        rows = read_rows(path, on_damage)
        return _one_each(_given_times(times, unit, rows.file), rows), _mercator(_oxts_records(rows), origin)
    folder = path / "oxts" if (path / "oxts").is_dir() else path
    files = {int(file.stem): file for file in folder.glob("data/*.txt") if file.stem.isdecimal()}
    if not files:
        raise FileError(f"{path} has no records such as data/0000000000.txt; give the oxts folder of a drive")
    time = _given_times(folder / "timestamps.txt" if times is None else times, unit, str(folder))
    numbers = sorted(files)
    if len(numbers) != len(time):
        if numbers[-1] >= len(time):
            raise FileError(f"{files[numbers[-1]]} has no time, as only {len(time):,} are listed; complete the list")
        warn(
            f"{folder} has records for only {len(numbers):,} of its {len(time):,} times; they are paired by file number"
        )
        time = time[numbers]
    records = []
    for number in numbers:
        rows = read_rows(files[number], on_damage)
        if len(rows) > 1:
            raise rows.error(1, "a file in an oxts folder holds one record; read a file of many by its own path")
        records.append(_oxts_records(rows))
    return time, _mercator(np.concatenate(records), origin)


def _oxts_records(rows: PoseRows) -> NDArray[np.float64]:
    values = rows.numbers(rows.width([30], "an oxts record has 30"))[:, :6]
    valid = np.isfinite(values).all(axis=1) & (np.abs(values[:, [0, 1, 3, 4, 5]]) < [90, 361, 7, 7, 7]).all(axis=1)
    if not valid.all():
        raise rows.error(
            int(valid.argmin()),
            "write latitude and longitude in degrees, altitude, then roll, pitch and yaw in radians",
        )
    return values


def _mercator(records: NDArray[np.float64], origin: tuple[float, float, float] | None) -> NDArray[np.float64]:
    """Return poses on a Mercator map that is true to scale at the origin's latitude, as the KITTI devkit does."""
    start = records[0, :3] if origin is None else np.asarray(origin, np.float64)
    if start.shape != (3,) or not np.isfinite(start).all() or abs(start[0]) >= 90:
        raise UsageError(f"origin is {origin!r}; give (latitude, longitude, altitude) in degrees and metres")
    radius = _EARTH_RADIUS * np.cos(np.radians(start[0]))
    north = np.arcsinh(np.tan(np.radians(np.append(records[:, 0], start[0]))))
    east = records[:, 1] - start[1]
    x = radius * np.radians(east - 360 * np.round(east / 360))
    y = radius * (north[:-1] - north[-1])
    z = records[:, 2] - start[2]
    return assemble(from_roll_pitch_yaw(records[:, 3:]), np.column_stack([x, y, z]))
