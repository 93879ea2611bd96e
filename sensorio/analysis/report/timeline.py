"""The sections of a report about time: when each table ran, with its gaps and failed polls, and its rate and jitter."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from sensorio.analysis.report.collector import Collector, TableStats
from sensorio.analysis.report.damage import Damage, PlacedGap
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import (
    COLORS,
    NAMES_WIDTH,
    RED,
    WIDE,
    Axis,
    axes_for,
    duration_plot,
    label,
    rendered,
)
from sensorio.analysis.report.traces import MOST_STEPS, Trace, time_difference
from sensorio.analysis.summary import format_rate
from sensorio.base.arrays import Array
from sensorio.base.errors import listing, plural
from sensorio.base.markup import Html, shortened, table, tag
from sensorio.base.times import format_duration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LANES = 150
_LANE, _LANES_IN_VIEW = 20, 25
_MARKS = {
    "rows": (COLORS[0], "s"),
    "gap": (RED, "s"),
    "failed polls": (COLORS[1], "s"),
    "time steps back: a reboot or a stray row": (COLORS[3], "<"),
    "damage": ("black", "x"),
}

_MOST_STEP_PLOTS = 8
_MOST_ROWS = 500


def faults(stats: TableStats) -> tuple[Array, Array]:
    """Return a mask of the long steps that the checks call gaps, and one of the steps back. Gaps are the longest of all."""
    steps = time_difference(*stats.timing.long_steps()[1:])
    gaps = np.zeros(len(steps), bool)
    gaps[np.argsort(-steps, kind="stable")[: stats.count("jump")]] = True
    return gaps & (steps > 0), (steps < 0) & bool(stats.count("backwards"))


def strays(stats: TableStats) -> Array:
    """Return a mask of the long steps that lead to a stray time: the next step undoes them."""
    rows, before, after = stats.timing.long_steps()
    steps = time_difference(before, after)
    gaps, back = faults(stats)
    undone = (np.diff(rows) == 1) & (np.abs(steps[:-1] + steps[1:]) < np.abs(steps[:-1]) / 2)
    found: Array = np.append(undone & (back[:-1] | back[1:]) & (gaps | back)[:-1], False)[: len(rows)]
    return found


def timeline(tables: Sequence[TableStats], axis: Axis, damage: Mapping[str, Sequence[PlacedGap]]) -> Html:
    """Draw a lane for each table, and the lanes of damage, which must have a time."""
    names = [label(name, 34) for name in (*(stats.name for stats in tables), *damage)]
    ruler = _LANE if len(names) > _LANES_IN_VIEW else 0
    with axes_for(axis, (WIDE, 80 + ruler + _LANE * len(names)), NAMES_WIDTH, 30 + ruler) as axes:
        axes.tick_params(axis="x", top=bool(ruler), labeltop=bool(ruler))
        marks: dict[str, list[Array]] = {kind: [] for kind in _MARKS}
        for lane, stats in enumerate(tables):
            for kind, (starts, stops, heights) in zip(_MARKS, _lane(stats, axis), strict=False):
                marks[kind].append(np.column_stack(np.broadcast_arrays(axis(starts), axis(stops), lane + heights)))
            _point_beyond(axes, stats, axis, lane)
        for lane, gaps in enumerate(damage.values(), len(tables)):
            for gap in gaps:
                known = axis(np.array([time for time in (gap.before, gap.after) if time is not None]))
                # Across a reboot, the two times do not enclose it.
                marks["damage"].append(np.array([[known[0], known.max(), lane]]))
        for kind, spans in marks.items():
            if any(map(len, spans)):
                _draw(axes, kind, np.concatenate(spans))
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        corner = (0, 1 + ruler / axes.bbox.height)
        axes.legend(loc="lower left", bbox_to_anchor=corner, ncols=len(_MARKS), frameon=False, borderaxespad=0)
        return rendered(axes, f"Timeline of {plural(len(tables), 'stream')}")


def _point_beyond(axes: Axes, stats: TableStats, axis: Axis, lane: int) -> None:
    assert stats.summary.start is not None
    assert stats.summary.end is not None
    beyond = stats.summary.start < axis.low, stats.summary.end > axis.high
    for edge, arrow, needed in zip(axes.get_xlim(), "←→", beyond, strict=True):
        if needed:
            axes.text(edge, lane, arrow, va="center", ha="left")


def _lane(stats: TableStats, axis: Axis) -> list[tuple[Array, Array, Array | int]]:
    """Return the starts, stops and heights of each kind of mark. After a step back, rows move to the lane's other half."""
    assert stats.timing.ends
    _, before, after = stats.timing.long_steps()
    gaps, back = faults(stats)
    away = strays(stats)
    usual = ~(away | np.roll(away, 1))
    gaps, back = gaps & usual, back & usual
    cuts = gaps | back | (usual & (np.abs(time_difference(before, after)) > (axis.high - axis.low) / 300))
    offset = 0.22 if back.any() else 0
    heights = np.where(np.cumsum(np.append(False, back)) % 2, offset, -offset)
    first, last = stats.timing.ends
    times, failed = stats.polls.times, stats.polls.values > 0
    runs_on = np.append(failed[1:], False)
    return [
        (np.append(first, after[cuts]), np.append(before[cuts], last), heights[np.append(True, cuts)]),
        (before[gaps], after[gaps], heights[1:][gaps]),
        (times[failed], np.where(runs_on, np.roll(times, -1), times)[failed], 0),
        (before[back | away], before[back | away], heights[:-1][back | away]),
    ]


def _draw(axes: Axes, kind: str, spans: Array) -> None:
    color, marker = _MARKS[kind]
    starts, stops, lanes = spans.T
    axes.plot([], [], marker, color=color, label=kind)
    axes.hlines(lanes, starts, stops, color, linewidth=6 if marker == "s" else 1, zorder=2)
    # A span narrower than a pixel must still show.
    size, width = (6, 1) if kind == "rows" else (11, 2) if marker == "s" else (7, 1.5)
    shape = "|" if marker == "s" else marker
    axes.plot((starts + stops) / 2, lanes, shape, color=color, markersize=size, markeredgewidth=width, zorder=2)


def timed_tables(collector: Collector) -> list[TableStats]:
    """Return the tables that have times of their own."""
    return [stats for stats in collector.stats.values() if stats.timing.ends and not stats.child]


def axis_of(stats: TableStats) -> Axis:
    return Axis.of(stats.sample_times(), stats.summary.clock)


def add_timelines(page: Page, collector: Collector, damage: Sequence[Damage]) -> None:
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
        if beyond := [stats.name for stats in group if exceeds(stats, axis)]:
            note = f"Some times of {listing(beyond, 8)} lie outside this picture, where the arrows point."
            page.add("Timeline", tag("p", note))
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
    timed = timed_tables(collector)
    if timed:
        meaning = "Jitter is the standard deviation of the step from row to row. It and the rate leave out gaps."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    if bursts := [stats.name for stats in timed if stats.burst]:
        meaning = f"Rows come in bursts in {listing(bursts, 8)}, so a pause there is not called a gap."
        page.add("Rates and jitter", tag("p", tag("small", meaning)))
    uneven = [(stats, steps) for stats in timed if (steps := _uneven_steps(stats))]
    uneven.sort(key=lambda pair: (not pair[0].count("jump"), -pair[0].summary.rows))
    for stats, steps in uneven[:_MOST_STEP_PLOTS]:
        plot = duration_plot(steps, axis_of(stats), "Steps in time")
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
    if summary.timed and not stats.child:
        if summary.rate:
            _, jitter = stats.timing.ordinary(stats.count("jump")) or (0, 0)
            longest = stats.timing.steps.bounds[1]
            cells[:3] = format_rate(summary.rate), format_duration(jitter), format_duration(longest)
        if stats.burst:
            cells[:2] = "bursts", ""
        elif stats.timing.coarse:
            cells[1] = "times repeat"
        cells[3:5] = (f"{count:,}" if count else "" for count in map(stats.count, ("jump", "backwards")))
        cells[5:] = summary.span_cells()
    return stats.name, f"{summary.rows:,}", *cells
