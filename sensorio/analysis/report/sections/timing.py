"""The sections of a report that are about time."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from itertools import compress

import numpy as np

from sensorio.analysis.report.collector import Collector, TableStats
from sensorio.analysis.report.damage import Damage, PlacedGap
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import Axis, line_of, signal_plot
from sensorio.analysis.report.thinning import Trace
from sensorio.analysis.report.time_steps import MOST_STEPS, time_difference
from sensorio.analysis.report.timeline import MOST_LANES, faults, timeline
from sensorio.analysis.summary import format_rate
from sensorio.base.errors import listing
from sensorio.base.markup import shortened, table, tag
from sensorio.base.times import format_duration, format_time
from sensorio.spec.structs import Meaning

_MOST_STEP_PLOTS = 8
_MOST_ROWS = 500


def timed_tables(collector: Collector) -> list[TableStats]:
    """Return the tables that have times of their own."""
    return [stats for stats in collector.stats.values() if stats.timing.ends and not stats.child]


def axis_of(stats: TableStats) -> Axis:
    return Axis.of(stats.sample_times(), stats.summary.clock)


def add_timelines(page: Page, collector: Collector, damage: Sequence[Damage] = ()) -> None:
    """Draw one timeline for each clock, since nothing says how two clocks relate."""
    tables = timed_tables(collector)
    shown = sorted(tables, key=lambda stats: not (stats.findings or stats.failures))[:MOST_LANES]
    if len(tables) > len(shown):
        page.left_out.append(f"The timeline has {len(shown)} of {len(tables):,} tables, those with faults first.")
    for clock in dict.fromkeys(stats.summary.clock for stats in shown):
        group = [stats for stats in tables if stats in shown and stats.summary.clock == clock]
        axis = _common_axis(group)
        placed: dict[str, list[PlacedGap]] = {}
        for file in damage:
            if file.clock == clock and (timed := [gap for gap in file.placed if file.when(gap)]):
                placed.setdefault(file.lane, []).extend(timed)
        page.add("Timeline", timeline(group, axis, placed))
        if strays := [stats.name for stats in group if exceeds(stats, axis)]:
            page.add(
                "Timeline",
                tag("p", f"Some times of {listing(strays, 8)} lie outside this picture, where the arrows point."),
            )
    if crowded := [stats.name for stats in shown if max(stats.count("jump"), stats.count("backwards")) > MOST_STEPS]:
        page.left_out.append(
            f"Only the {MOST_STEPS:,} longest gaps and steps back of {listing(crowded, 8)} are marked."
        )
    if untimed := [name for name, stats in collector.stats.items() if not stats.timing.ends]:
        page.add("Timeline", tag("p", f"With no times, and so no lane: {listing(untimed)}."))


def _common_axis(tables: list[TableStats]) -> Axis:
    """A lone row is often from long before, so it widens the picture only a little."""
    running = [stats for stats in tables if stats.summary.timed > 1] or tables
    axis = Axis.of(np.concatenate([stats.sample_times() for stats in running]), tables[0].summary.clock)
    reach = (axis.high - axis.low) // 4
    starts = (stats.summary.start for stats in tables if stats.summary.start is not None)
    near = [axis.low, axis.high, *(start for start in starts if axis.low - reach <= start <= axis.high + reach)]
    return Axis.of(np.array([min(near), max(near)]), tables[0].summary.clock)


def exceeds(stats: TableStats, axis: Axis) -> bool:
    """Return whether some of its times are outside a picture."""
    start, end = stats.summary.start, stats.summary.end
    return start is not None and end is not None and (start < axis.low or end > axis.high)


def add_rates(page: Page, collector: Collector) -> None:
    titles = ("table", ">rows", ">rate", ">jitter", ">longest step", ">gaps", ">steps back", ">start", ">span", "clock")
    rows = [_rate_cells(stats) for stats in collector.stats.values()]
    used = [any(column) for column in zip(*rows, strict=True)]
    filled = (list(compress(row, used)) for row in rows)
    page.add("Rates and jitter", table(list(compress(titles, used)), filled, _MOST_ROWS))
    if timed_tables(collector):
        meaning = "Jitter is the standard deviation of the step from row to row. It and the rate leave out gaps."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    if bursts := [stats.name for stats in timed_tables(collector) if stats.burst]:
        meaning = f"Rows come in bursts in {listing(bursts, 8)}, so a pause there is not called a gap."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    uneven = [(stats, steps) for stats in timed_tables(collector) if (steps := _uneven_steps(stats))]
    uneven.sort(key=lambda pair: (not pair[0].count("jump"), -pair[0].summary.rows))
    for stats, steps in uneven[:_MOST_STEP_PLOTS]:
        axis = axis_of(stats)
        x, y = line_of(steps, axis)
        plot = signal_plot([(x, y / 1e6)], axis, Meaning(unit="ms"), "Steps in time", flag=False)
        caption = ": step from row to row" + (", without the gaps" if stats.count("jump") else "")
        page.add("Rates and jitter", figure(plot, tag("b", shortened(stats.name, 200)), caption))
    if len(uneven) > _MOST_STEP_PLOTS:
        page.left_out.append(f"Steps are plotted for {_MOST_STEP_PLOTS} of {len(uneven):,} tables whose step varies.")


def _uneven_steps(stats: TableStats) -> Trace | None:
    """Return the steps if they vary. Gaps and steps back are on the timeline, and here they would flatten the jitter."""
    _, before, after = stats.timing.long_steps()
    shortest_gap = time_difference(before, after)[faults(stats)[0]].min(initial=np.inf)
    steps = copy.copy(stats.timing.steps)
    steps.values = np.where((steps.values < 0) | (steps.values >= shortest_gap), np.nan, steps.values)
    low, high = steps.bounds
    return steps if low < 0.999 * high and not (stats.burst or stats.timing.coarse) else None


def _rate_cells(stats: TableStats) -> tuple[str, ...]:
    summary = stats.summary
    cells = [""] * 8
    if summary.start is not None and summary.end is not None and not stats.child:
        if summary.rate:
            _, jitter = stats.timing.ordinary(stats.count("jump")) or (0, 0)
            longest = stats.timing.steps.bounds[1]
            cells[:3] = format_rate(summary.rate), format_duration(jitter), format_duration(longest)
        if stats.burst:
            cells[:2] = "bursts", ""
        elif stats.timing.coarse:
            cells[1] = "times repeat"
        cells[3:5] = (f"{count:,}" if count else "" for count in map(stats.count, ("jump", "backwards")))
        span = format_duration(summary.end - summary.start) if summary.end > summary.start else ""
        cells[5:] = format_time(summary.start, summary.clock), span, summary.clock or ""
    return stats.name, f"{summary.rows:,}", *cells
