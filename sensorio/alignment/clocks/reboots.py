"""Keep the runs of a device that rebooted apart, for `align`. Recordings do that in `timeline`, by the same rule."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sensorio.alignment.clocks.plan import ClockPlan
from sensorio.alignment.clocks.scales import is_dated
from sensorio.alignment.clocks.segments import Segment, ShuffledError, describe_reboot, find_segments
from sensorio.alignment.clocks.timeline import MAX_SEGMENTS, SPACING, near_zero
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, warn
from sensorio.base.times import NO_TIME, Duration, parse_duration
from sensorio.spec.messages import NEVER


def parse_reboot(reboot: Duration | None) -> int | None:
    if reboot is None:
        return None
    return NEVER if reboot == "never" else parse_duration(reboot, "reboot")


def runs_apart(times: Mapping[str, Array], clock: str | None, reboot: int | None) -> dict[str, Array] | None:
    """Move each run `SPACING` further than the one before, or return None if no stream rebooted.

    Raises:
        AlignError: The streams do not show the same reboots, so nothing says which of their runs belong together.
    """
    segments = {name: _segments(name, stream, clock, reboot) for name, stream in times.items()}
    name = max(segments, key=lambda name: len(segments[name]))
    count = len(segments[name])
    if count == 1:
        return None
    alike = all(len(found) == count for found in segments.values())
    second = segments[name][1]
    rebooted = f"'{name}' rebooted {describe_reboot(times[name], second)}"
    if not alike or count > MAX_SEGMENTS or not all(map(near_zero, times.values())):
        raise AlignError(
            f"{rebooted}, and nothing says how its {count} runs relate to the other streams. Align one run at a time, as "
            f"in table[:{second.start}], or place them with a recording's clock, or pass reboot='never' if the rows are "
            "just out of order"
        )
    if reboot is None:
        warn(f"{rebooted}. The samples come from each of the {count} runs in turn, so their time starts again.")
    return {name: _spaced(stream, segments[name]) for name, stream in times.items()}


def run_starts(times: Array) -> tuple[int, ...]:
    """Return where each run after the first begins in the sorted times from `runs_apart`."""
    borders = np.arange(SPACING - SPACING // 4, times[-1] + 1, SPACING)
    return tuple(np.searchsorted(times, borders).tolist())


def _segments(name: str, times: Array, clock: str | None, reboot: int | None) -> list[Segment]:
    whole = [Segment(0, len(times))]
    if reboot == NEVER or (reboot is None and is_dated(times, clock)) or not (times[1:] < times[:-1]).any():
        return whole
    try:
        return find_segments(name, times, ClockPlan(reboot=reboot), None, live=False)
    except ShuffledError:
        return whole


def _spaced(times: Array, segments: list[Segment]) -> Array:
    runs = np.repeat(np.arange(len(segments)), [segment.stop - segment.start for segment in segments])
    return np.where(times == NO_TIME, NO_TIME, times + runs * SPACING)
