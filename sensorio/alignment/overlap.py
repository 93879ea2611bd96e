"""Explain why streams do not overlap, from their spans alone."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from sensorio.alignment.clocks.scales import DATES, HOUR, format_exact_duration
from sensorio.base.arrays import Array
from sensorio.base.gps_time import GPS_EPOCH
from sensorio.base.times import SECOND, format_duration, format_time

Span = tuple[int, int]

_EPOCHS = {
    GPS_EPOCH: "GPS time, which counts from 1980; write clock: {name: gps}",
    -2_208_988_800 * SECOND: "NTP time, which counts from 1900; write clock: {shift: -2208988800s}",
    946_684_800 * SECOND: "a count from the year 2000; write clock: {shift: 946684800s}",
}


def explain_spans(streams: Mapping[str, Array], clock: str | None, shown: Callable[[Array], Array] = np.asarray) -> str:
    """Return the span of each stream's rising times, and the likely cause if two of them do not meet."""
    spans = {name: (int(times[0]), int(times[-1])) for name, times in streams.items() if len(times)}
    lines = []
    for name in streams:
        if name in spans:
            ends = shown(np.array(spans[name])).tolist()
            first, last = (format_time(end, clock if abs(ends[1]) >= DATES else None) for end in ends)
            lines.append(f"'{name}' runs from {first} to {last}")
        else:
            lines.append(f"'{name}' has no timed row")
    cause = "Check each stream's time unit and epoch."
    if len(spans) < len(streams):
        cause = "Check its 'where', its 'message' and its time column."
    elif spans:
        early = min(spans, key=lambda name: spans[name][1])
        late = max(spans, key=lambda name: spans[name][0])
        if spans[early][1] < spans[late][0]:
            cause = _cause(early, spans[early], late, spans[late])
    return f"{'; '.join(lines)}. {cause}"


def _meet(one: Span, other: Span, shift: int = 0, slack: int = 0) -> bool:
    return max(one[0] + shift, other[0]) <= min(one[1] + shift, other[1]) + slack


def _cause(early: str, first: Span, late: str, second: Span) -> str:
    for factor in (10**3, 10**6, 10**9):
        scaled = (first[0] * factor, first[1] * factor)
        if _meet(scaled, second) and scaled[1] - scaled[0] <= 30 * max(second[1] - second[0], SECOND):
            return (
                f"The likely cause is the unit: the times of '{late}' are {factor:,} times those of '{early}'. "
                "Correct the 'unit' of the one that is wrong."
            )
    for epoch, advice in _EPOCHS.items():
        name, span, other = (early, first, second) if epoch > 0 else (late, second, first)
        if _meet(span, other, epoch, 20 * SECOND) and span[1] > DATES // 10:
            return f"The likely cause is the epoch: '{name}' seems to be {advice}."
    if abs(first[1]) < DATES <= second[0]:
        return (
            f"The likely cause is the epoch: '{early}' counts from its own start, and '{late}' from a date. Say when "
            f'its counter read 0, as in clock: {{zero: "{format_time(second[0] - first[0], "utc")}"}} if both began '
            "together, or use 'fit' or 'like'."
        )
    apart = (second[0] + second[1] - first[0] - first[1]) // 2
    for step in (HOUR, HOUR // 2, HOUR // 4):
        zone = round(apart / step) * step
        is_zone = 0 < zone <= 26 * HOUR and (step == HOUR or zone > 3 * HOUR)
        if is_zone and first[0] >= DATES and _meet(first, second, zone):
            offset = f"{zone // HOUR:02}:{zone % HOUR // (60 * SECOND):02}"
            return (
                f"The likely cause is a time zone: they are about {offset} hours apart. Give the one in local time its "
                f'zone, as in clock: {{zone: "+{offset}"}} for \'{late}\' or clock: {{zone: "-{offset}"}} for '
                f"'{early}'; if its times claim to be UTC, use 'shift'."
            )
    return (
        f"'{late}' starts {format_duration(second[0] - first[1])} after '{early}' ends, which no usual mistake of "
        f"unit, epoch or zone explains. Check that the files belong together; if both began together, give '{early}' "
        f"clock: {{shift: {format_exact_duration(second[0] - first[0])}}}."
    )
