"""Draw when each stream ran, with its gaps, failed polls and steps back, and where the damage lies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sensorio.analysis.report.damage import Placed
from sensorio.analysis.report.plots import COLORS, RED, Axis, axes_for, label, rendered
from sensorio.analysis.report.rhythm import between
from sensorio.analysis.report.survey import Stream
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.base.markup import Html
from sensorio.table.log import Gaps

MOST_LANES = 150
_WIDTH, _LEFT, _LANE, _LANES_IN_VIEW = 1180, 230, 20, 25
_MARKS = {
    "rows": (COLORS[0], "s"),
    "gap": (RED, "s"),
    "failed polls": (COLORS[1], "s"),
    "time steps back: a reboot or a stray row": (COLORS[3], "<"),
    "damage": ("black", "x"),
}


def faults(stream: Stream) -> tuple[Array, Array]:
    """Tell which of the long steps the checks call gaps, and which steps back. Gaps are the longest of all."""
    steps = between(*stream.rhythm.long_steps()[1:])
    gaps = np.zeros(len(steps), bool)
    gaps[np.argsort(-steps, kind="stable")[: stream.count("jump")]] = True
    return gaps & (steps > 0), (steps < 0) & bool(stream.count("backwards"))


def strays(stream: Stream) -> Array:
    """Tell which of the long steps lead to a row whose time is astray: the next step undoes them."""
    rows, before, after = stream.rhythm.long_steps()
    steps, (gaps, back) = between(before, after), faults(stream)
    undone = (np.diff(rows) == 1) & (np.abs(steps[:-1] + steps[1:]) < np.abs(steps[:-1]) / 2)
    found: Array = np.append(undone & (back[:-1] | back[1:]) & (gaps | back)[:-1], False)[: len(rows)]
    return found


def timeline(streams: Sequence[Stream], axis: Axis, damage: Mapping[str, Sequence[Placed]]) -> Html:
    """Draw a lane for each stream, and the lanes of damage, which must have a time."""
    names = [label(name, 34) for name in (*(stream.name for stream in streams), *damage)]
    ruler = _LANE * (len(names) > _LANES_IN_VIEW)
    with axes_for(axis, (_WIDTH, 80 + ruler + _LANE * len(names)), _LEFT, 30 + ruler) as axes:
        axes.tick_params(axis="x", top=bool(ruler), labeltop=bool(ruler))
        marks: dict[str, list[Array]] = {kind: [] for kind in _MARKS}
        for lane, stream in enumerate(streams):
            for kind, (starts, stops, heights) in zip(_MARKS, _lane(stream, axis), strict=False):
                marks[kind].append(np.column_stack(np.broadcast_arrays(axis(starts), axis(stops), lane + heights)))
            _point_beyond(axes, stream, axis, lane)
        for lane, placed in enumerate(damage.values(), len(streams)):
            for own in placed:
                known = axis(np.array([time for time in (own.before, own.after) if time is not None]))
                # Across a reboot, the two times do not enclose it.
                marks["damage"].append(np.array([[known[0], known.max(), lane]]))
        for kind, spans in marks.items():
            if spans and len(own_spans := np.concatenate(spans)):
                _draw(axes, kind, own_spans)
        axes.set_yticks(range(len(names)), names)
        axes.set_ylim(len(names) - 0.4, -0.6)
        corner = (0, 1 + ruler / axes.bbox.height)
        axes.legend(loc="lower left", bbox_to_anchor=corner, ncols=len(_MARKS), frameon=False, borderaxespad=0)
        return rendered(axes, f"Timeline of {plural(len(streams), 'stream')}")


def _point_beyond(axes: Any, stream: Stream, axis: Axis, lane: int) -> None:
    assert stream.summary.start is not None
    assert stream.summary.end is not None
    beyond = stream.summary.start < axis.low, stream.summary.end > axis.high
    for edge, arrow, needed in zip(axes.get_xlim(), "←→", beyond, strict=True):
        if needed:
            axes.text(edge, lane, arrow, va="center", ha="left")


def _lane(stream: Stream, axis: Axis) -> list[tuple[Array, Array, Any]]:
    """Give the starts, stops and heights of each kind of mark. After a step back, rows move to the lane's other half."""
    assert stream.rhythm.ends
    _, before, after = stream.rhythm.long_steps()
    (gaps, back), away = faults(stream), strays(stream)
    usual = ~(away | np.roll(away, 1))
    gaps, back = gaps & usual, back & usual
    cuts = gaps | back | (usual & (np.abs(between(before, after)) > (axis.high - axis.low) / 300))
    heights = np.where(np.cumsum(np.append(False, back)) % 2, 0.22, -0.22) * back.any()
    first, last = stream.rhythm.ends
    times, failed = stream.polls.times, stream.polls.values > 0
    runs_on = np.append(failed[1:], False)
    return [
        (np.append(first, after[cuts]), np.append(before[cuts], last), heights[np.append(True, cuts)]),
        (before[gaps], after[gaps], heights[1:][gaps]),
        (times[failed], np.where(runs_on, np.roll(times, -1), times)[failed], 0),
        (before[back | away], before[back | away], heights[:-1][back | away]),
    ]


def _draw(axes: Any, kind: str, spans: Array) -> None:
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
