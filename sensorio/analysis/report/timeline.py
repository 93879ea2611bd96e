"""Draw when each table ran, with its gaps, failed polls and steps back, and where the damage lies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sensorio.analysis.report.collector import TableStats
from sensorio.analysis.report.damage import PlacedGap
from sensorio.analysis.report.plots import COLORS, RED, Axis, axes_for, label, rendered
from sensorio.analysis.report.time_steps import time_difference
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.base.markup import Html
from sensorio.table.log import Gaps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LANES = 150
_WIDTH, _LEFT, _LANE, _LANES_IN_VIEW = 1180, 230, 20, 25
_MARKS = {
    "rows": (COLORS[0], "s"),
    "gap": (RED, "s"),
    "failed polls": (COLORS[1], "s"),
    "time steps back: a reboot or a stray row": (COLORS[3], "<"),
    "damage": ("black", "x"),
}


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
    with axes_for(axis, (_WIDTH, 80 + ruler + _LANE * len(names)), _LEFT, 30 + ruler) as axes:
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


def byte_map(gaps: Gaps, total: int) -> Html:
    """Draw what share of each stretch of the input was skipped. A gap of no length counts as one."""
    edges = np.linspace(0, max(total, 1), 401)
    rows = gaps.rows[np.argsort(gaps.rows[:, 0], kind="stable")]
    lengths = np.maximum(rows[:, 1], 1)
    starts = np.minimum(rows[:, 0], edges[-1] - lengths)
    sums = np.cumsum(lengths)
    skipped = np.interp(edges, np.ravel([starts, starts + lengths], "F"), np.ravel([sums - lengths, sums], "F"))
    with axes_for(Axis(0, total, label="byte"), (_WIDTH, 120), _LEFT) as axes:
        axes.stairs(100 * np.diff(skipped) / edges[1], edges, fill=True, color=RED)
        middles = (starts + lengths / 2)[np.unique(starts // edges[4], return_index=True)[1]]
        axes.plot(middles, np.zeros(len(middles)), "x", color="black", clip_on=False)
        axes.set_ylabel("% of the bytes here\nthat were skipped", rotation=0, horizontalalignment="right")
        return rendered(axes, "Damage by byte")
