"""The sections of a report that are about time."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import compress

import numpy as np

from sensorio.analysis.report.damage import Damage, Placed
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import Axis, line_of, signal_plot
from sensorio.analysis.report.rhythm import MOST_STEPS, between
from sensorio.analysis.report.survey import Stream, Survey
from sensorio.analysis.report.thinning import Trace
from sensorio.analysis.report.timeline import MOST_LANES, faults, timeline
from sensorio.analysis.summary import format_rate
from sensorio.base.errors import listing
from sensorio.base.markup import shortened, table, tag
from sensorio.base.times import format_duration, format_time
from sensorio.spec.structs import Meaning

_MOST_STEP_PLOTS = 8
_MOST_ROWS = 500


def paced(survey: Survey) -> list[Stream]:
    """Give the streams that have times of their own."""
    return [own for own in survey.streams.values() if own.rhythm.ends and not own.child]


def axis_of(stream: Stream) -> Axis:
    return Axis.of(stream.known_times(), stream.summary.clock)


def add_timelines(page: Page, survey: Survey, damage: Sequence[Damage] = ()) -> None:
    """Draw one timeline for each clock, since nothing says how two clocks relate."""
    streams = paced(survey)
    shown = sorted(streams, key=lambda own: not (own.findings or own.failures))[:MOST_LANES]
    if len(streams) > len(shown):
        page.left_out.append(f"The timeline has {len(shown)} of {len(streams):,} tables, those with faults first.")
    for clock in dict.fromkeys(own.summary.clock for own in shown):
        group = [own for own in streams if own in shown and own.summary.clock == clock]
        axis = _common_axis(group)
        placed: dict[str, list[Placed]] = {}
        for file in damage:
            if file.clock == clock and (timed := [own for own in file.placed if file.when(own)]):
                placed.setdefault(file.lane, []).extend(timed)
        page.add("Timeline", timeline(group, axis, placed))
        if strays := [own.name for own in group if leaves(own, axis)]:
            page.add(
                "Timeline",
                tag("p", f"Some times of {listing(strays, 8)} lie outside this picture, where the arrows point."),
            )
    if crowded := [own.name for own in shown if max(own.count("jump"), own.count("backwards")) > MOST_STEPS]:
        page.left_out.append(
            f"Only the {MOST_STEPS:,} longest gaps and steps back of {listing(crowded, 8)} are marked."
        )
    if untimed := [name for name, own in survey.streams.items() if not own.rhythm.ends]:
        page.add("Timeline", tag("p", f"With no times, and so no lane: {listing(untimed)}."))


def _common_axis(streams: list[Stream]) -> Axis:
    """A lone row is often from long before, so it widens the picture only a little."""
    running = [own for own in streams if own.summary.timed > 1] or streams
    axis = Axis.of(np.concatenate([own.known_times() for own in running]), streams[0].summary.clock)
    reach = (axis.high - axis.low) // 4
    starts = (own.summary.start for own in streams if own.summary.start is not None)
    near = [axis.low, axis.high, *(own for own in starts if axis.low - reach <= own <= axis.high + reach)]
    return Axis.of(np.array([min(near), max(near)]), streams[0].summary.clock)


def leaves(stream: Stream, axis: Axis) -> bool:
    """Tell whether some of its times are outside a picture."""
    start, end = stream.summary.start, stream.summary.end
    return start is not None and end is not None and (start < axis.low or end > axis.high)


def add_rates(page: Page, survey: Survey) -> None:
    titles = ("table", ">rows", ">rate", ">jitter", ">longest step", ">gaps", ">steps back", ">start", ">span", "clock")
    rows = [_rate_cells(own) for own in survey.streams.values()]
    used = [any(column) for column in zip(*rows, strict=True)]
    filled = (list(compress(row, used)) for row in rows)
    page.add("Rates and jitter", table(list(compress(titles, used)), filled, _MOST_ROWS))
    if paced(survey):
        meaning = "Jitter is the standard deviation of the step from row to row. It and the rate leave out gaps."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    if bursts := [own.name for own in paced(survey) if own.burst]:
        meaning = f"Rows come in bursts in {listing(bursts, 8)}, so a pause there is not called a gap."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    uneven = [(own, steps) for own in paced(survey) if (steps := _uneven_steps(own))]
    uneven.sort(key=lambda pair: (not pair[0].count("jump"), -pair[0].summary.rows))
    for own, steps in uneven[:_MOST_STEP_PLOTS]:
        axis = axis_of(own)
        x, y = line_of(steps, axis)
        plot = signal_plot([(x, y / 1e6)], axis, Meaning(unit="ms"), "Steps in time", flag=False)
        caption = ": step from row to row" + ", without the gaps" * bool(own.count("jump"))
        page.add("Rates and jitter", figure(plot, tag("b", shortened(own.name, 200)), caption))
    if len(uneven) > _MOST_STEP_PLOTS:
        page.left_out.append(f"Steps are plotted for {_MOST_STEP_PLOTS} of {len(uneven):,} tables whose step varies.")


def _uneven_steps(stream: Stream) -> Trace | None:
    """Give the steps if they vary. Gaps and steps back are on the timeline, and here they would flatten the jitter."""
    _, before, after = stream.rhythm.long_steps()
    shortest_gap = between(before, after)[faults(stream)[0]].min(initial=np.inf)
    steps = copy.copy(stream.rhythm.steps)
    steps.values = np.where((steps.values < 0) | (steps.values >= shortest_gap), np.nan, steps.values)
    low, high = steps.bounds
    return steps if low < 0.999 * high and not (stream.burst or stream.rhythm.coarse) else None


def _rate_cells(stream: Stream) -> tuple[str, ...]:
    summary, cells = stream.summary, [""] * 8
    if summary.start is not None and summary.end is not None and not stream.child:
        if summary.rate:
            _, jitter = stream.rhythm.ordinary(stream.count("jump")) or (0, 0)
            longest = stream.rhythm.steps.bounds[1]
            cells[:3] = format_rate(summary.rate), format_duration(jitter), format_duration(longest)
        if stream.burst:
            cells[:2] = "bursts", ""
        elif stream.rhythm.coarse:
            cells[1] = "times repeat"
        cells[3:5] = (f"{count:,}" if count else "" for count in map(stream.count, ("jump", "backwards")))
        span = format_duration(summary.end - summary.start) if summary.end > summary.start else ""
        cells[5:] = format_time(summary.start, summary.clock), span, summary.clock or ""
    return stream.name, f"{summary.rows:,}", *cells
