"""Timed poses of one frame in another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sensorio.base import rotations
from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, warn
from sensorio.base.times import NO_TIME, SECOND, Duration, format_duration, format_time, parse_duration
from sensorio.geometry.transform import Transform, check_frames, derived


class Trajectory:
    """Transforms from `source` to `target` over time. Make one with `from_matrices` or `from_parts`.

    Poses are sorted by time, and of those with equal times the last is kept. Between two poses at most `max_gap` apart,
    the position is linear and the rotation takes the shorter arc. There is no pose before the first or after the last.

    Attributes:
        time: Rising int64 nanoseconds.
        matrices: (n, 4, 4) float64.
        max_gap: Nanoseconds.
    """

    def __init__(self, time: ArrayLike, matrices: ArrayLike, source: str, target: str, max_gap: int) -> None:
        check_frames(source, target)
        matrices = rotations.checked_rigid(rotations.numbers(matrices, "matrices", (-1, 4, 4), (-1, 3, 4)))
        time = as_times(time).copy()  # The caller may go on to shift its own times in place.
        self.source, self.target = source, target
        self.max_gap = max_gap
        if len(time) != len(matrices):
            raise GeometryError(f"{self._title} have {len(time):,} times for {len(matrices):,} poses")
        if len(time) and (time[0] == NO_TIME or (time[1:] <= time[:-1]).any()):
            self._warn_of_restart(time[time != NO_TIME])
            order = np.argsort(time, kind="stable")
            order = order[np.append(np.diff(time[order]) != 0, True) & (time[order] != NO_TIME)]
            time, matrices = time[order], matrices[order]
        if not len(time):
            raise GeometryError(f"{self._title} are empty; a trajectory needs at least one pose with a time")
        self.time, self.matrices = time, matrices

    def _warn_of_restart(self, time: Array) -> None:
        """A few long steps back, each to a stretch that is already covered, are runs of one clock and not disorder."""
        steps_back = np.flatnonzero(np.diff(time) < -SECOND) + 1
        if 0 < len(steps_back) <= len(time) // 20:
            earlier, later = time[: steps_back[0]], time[steps_back[0] :]
            if np.count_nonzero((earlier.min() <= later) & (later <= earlier[-1])) >= 10:
                warn(
                    f"the time of {self._title} steps back by {format_duration(int(time[steps_back[0] - 1] - time[steps_back[0]]))} at "
                    f"pose {steps_back[0]}. If its clock restarted, sorting mixes two runs: give each a file of its own"
                )

    @classmethod
    def from_matrices(
        cls, time: ArrayLike, matrices: ArrayLike, *, source: str, target: str, max_gap: Duration = "1s"
    ) -> Trajectory:
        """Take integer nanoseconds and 4x4 or 3x4 matrices."""
        return cls(time, matrices, source, target, parse_duration(max_gap, "max_gap"))

    @classmethod
    def from_parts(
        cls,
        time: ArrayLike,
        translations: ArrayLike,
        *,
        source: str,
        target: str,
        quaternions_xyzw: ArrayLike | None = None,
        quaternions_wxyz: ArrayLike | None = None,
        max_gap: Duration = "1s",
    ) -> Trajectory:
        """Take integer nanoseconds, (n, 3) positions of `source` in `target`, and (n, 4) quaternions in one order."""
        if (quaternions_xyzw is None) == (quaternions_wxyz is None):
            raise GeometryError("give the rotations as either quaternions_xyzw or quaternions_wxyz")
        order, given = ("wxyz", quaternions_wxyz) if quaternions_xyzw is None else ("xyzw", quaternions_xyzw)
        quaternions = rotations.unit_quaternions(rotations.numbers(given, f"quaternions_{order}", (-1, 4)), order)
        positions = rotations.numbers(translations, "translations", (len(quaternions), 3))
        matrices = rotations.assemble(rotations.from_quaternions(quaternions), positions)
        return cls.from_matrices(time, matrices, source=source, target=target, max_gap=max_gap)

    @property
    def _title(self) -> str:
        return f"the poses from '{self.source}' to '{self.target}'"

    def __len__(self) -> int:
        return len(self.time)

    def at(self, time: int) -> Transform:
        """Return the pose at an instant, in nanoseconds.

        Raises:
            GeometryError: It lies outside the poses, or in a gap longer than `max_gap`.
        """
        return derived(self.matrices_at(np.array([as_time(time)]))[0], self.source, self.target)

    def covers(self, times: Array) -> Array:
        """Return True for each instant that has a pose."""
        return self._neighbours(as_times(times))[2]

    def _neighbours(self, times: Array) -> tuple[Array, Array, Array]:
        before = np.maximum(np.searchsorted(self.time, times, side="right") - 1, 0)
        after = np.minimum(before + (self.time[before] != times), len(self) - 1)
        inside = (times >= self.time[0]) & (times <= self.time[-1])
        return before, after, inside & (self.time[after] - self.time[before] <= max(self.max_gap, 0))

    def matrices_at(self, times: Array) -> Array:
        """Return (n, 4, 4) for n instants. At a stored time, that is the stored matrix."""
        times = as_times(times)
        before, after, covered = self._neighbours(times)
        if not covered.all():
            first = covered.argmin()
            earlier, later = int(self.time[before[first]]), int(self.time[after[first]])
            raise GeometryError(self._explain_no_pose(int(times[first]), earlier, later))
        return blend(self.time, self.matrices.__getitem__, times, before, after)

    def _explain_no_pose(self, time: int, before: int, after: int) -> str:
        first, last = int(self.time[0]), int(self.time[-1])
        if time == NO_TIME:
            return f"a time is missing, so it is at none of {self._title}; leave out what has no time"
        if first <= time <= last:
            return (
                f"{format_time(time, None)} lies in a gap of {format_duration(after - before)} in {self._title}, and max_gap "
                f"is {format_duration(self.max_gap)}; raise max_gap if the motion there was steady"
            )
        side = f"{format_duration(first - time)} before" if time < first else f"{format_duration(time - last)} after"
        return (
            f"{format_time(time, None)} is {side} {self._title}, which run from {format_time(first, None)} to "
            f"{format_time(last, None)}. Poses are not extrapolated; check the clock and that times are nanoseconds"
        )

    def __repr__(self) -> str:
        span = format_duration(int(self.time[-1]) - int(self.time[0]))
        return f"<Trajectory from {self.source} to {self.target}: {len(self):,} poses over {span}>"


def blend(times: Array, matrices_of: Callable[[Array], Array], instants: Array, before: Array, after: Array) -> Array:
    """Return (n, 4, 4) at instants between pairs of rows: linear in position, and along the shorter arc.

    Args:
        times: Nanoseconds of each row.
        matrices_of: Returns a new array with the matrices of some rows.
        instants: Nanoseconds.
        before: For each instant, the row before it.
        after: The row after it, or the same row to take that one as it is.
    """
    result = matrices_of(before)
    if len(between := np.flatnonzero(before != after)):
        before, after = before[between], after[between]
        weights = (instants[between] - times[before]) / (times[after] - times[before])
        # The points of a sweep share a few poses.
        used, which = np.unique(np.append(before, after), return_inverse=True)
        ends = matrices_of(used)
        start, stop = which.reshape(2, -1)
        turns, places = rotations.to_quaternions(ends[:, :3, :3]), ends[:, :3, 3]
        result[between, :3, :3] = rotations.from_quaternions(rotations.slerp(turns[start], turns[stop], weights))
        result[between, :3, 3] += (places[stop] - places[start]) * weights[:, None]
    return result


def as_times(values: ArrayLike) -> Array:
    times = np.asarray(values)
    if times.dtype.kind == "M":
        times = times.astype("M8[ns]").view(np.int64)
    if times.ndim != 1:
        raise GeometryError(f"the times have the shape {times.shape}; give a flat array of integer nanoseconds")
    if times.size and times.dtype.kind not in "iu":
        advice = "from seconds, use round(seconds * 1e9)" if times.dtype.kind == "f" else "convert them to one of those"
        raise GeometryError(f"times must be integer nanoseconds or datetime64, not {times.dtype}; {advice}")
    if times.dtype == np.uint64 and times.max(initial=0) >= 2**63:
        raise GeometryError(f"the time {times.max()} ns is over 292 years; check its unit")
    return times.astype(np.int64, copy=False)


def as_time(value: Any) -> int:
    """Return one instant in nanoseconds. A pandas Timestamp, as a table's rows hold, keeps all its digits."""
    return int(as_times([value.to_datetime64() if hasattr(value, "to_datetime64") else value])[0])
