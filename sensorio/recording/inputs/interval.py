"""A sample's class by time: at an instant, over a grid, or anywhere within a window."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sensorio.alignment.windows import Window
from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError, warn
from sensorio.base.times import NO_TIME, format_time
from sensorio.config import convert as read
from sensorio.recording.config.labels import NO_CLASS
from sensorio.recording.inputs.signals.build import load_window
from sensorio.recording.streams.intervals import Periods

if TYPE_CHECKING:
    from sensorio.alignment.matching import Query
    from sensorio.recording.assembly import Assembly
    from sensorio.recording.inputs.base import InputPlan

INTERVAL_INPUT_KEYS = ("window", "aggregate", "overlap", "multi_hot")
_NEVER = 2**63 - 1


class _Cover:
    """The union of some intervals, whose ends both belong to them."""

    def __init__(self, starts: Array, stops: Array) -> None:
        order = np.argsort(starts)
        order = order[stops[order] >= starts[order]]
        self._starts, self._reached = np.append(starts[order], _NEVER), np.maximum.accumulate(stops[order])

    def first(self, earliest: Array, latest: Array) -> Array:
        """Give the first instant of each stretch that is covered, or `_NEVER`."""
        found = np.maximum(self._starts[np.searchsorted(self._reached, earliest)], earliest)
        return np.where(found <= latest, found, _NEVER)


class IntervalInput:
    """Gives int64 (sample,) or (sample, step), or with `multi_hot` float32 with a further axis for the class.

    Attributes:
        channels: The name of each class.
        form: What must be equal in the recordings of one dataset.
    """

    def __init__(self, plan: InputPlan, assembly: Assembly) -> None:
        section, periods = plan.section, assembly.opened[plan.streams[0]].labels
        assert isinstance(periods, Periods)
        self.name, self._none = plan.name, periods.none
        section.refuse(["streams"], "only clouds and images can be stacked; give each table an input of its own")
        section.refuse(["match", "within"], "an instant is either inside an interval or not")
        self._multi_hot = section.get("multi_hot", read.flag, False)
        if self._multi_hot:
            section.refuse(["overlap"], "with multi_hot, all classes that overlap are given")
        self._ranked = section.get("overlap", read.choice("error", "priority"), "error") == "priority"
        window = self._place_steps(plan, causal=assembly.plan.causal and not plan.target)
        starts, stops = periods.on_clock(assembly.timeline.clock)
        if not self._multi_hot:
            stops = _handed_over(starts, stops) if periods.holds_stop else stops
        self._ids = [own for own in range(len(periods.classes)) if not (self._multi_hot and own == self._none)]
        self._covers = [_Cover(starts[periods.ids == own], stops[periods.ids == own]) for own in self._ids]
        if not (self._multi_hot or self._ranked):
            self._refuse_overlaps(periods, starts, stops, section.what)
        self._span = _span(plan, assembly, starts, stops)
        self.channels = [periods.classes[own] for own in self._ids]
        self.steps = len(self._offsets) * max(1, len(self._ids))
        self.form = (window, self._length, self._multi_hot)

    def _place_steps(self, plan: InputPlan, *, causal: bool) -> Window:
        section = plan.section
        binned = bool(section.get("aggregate", read.choice("any"), None))
        window = section.get("window", lambda node, _: load_window(self.name, node, binned), Window())
        if window.rows or (binned and "window" not in section):
            raise SpecError.at(
                section["window" if window.rows else "aggregate"].place,
                f"{section.what} needs a window in time, such as {{from: 0s, to: 10s{'' if binned else ', step: 1s'}}}",
            )
        if causal and plan.at + window.last > 0:
            raise SpecError.at(
                section["window"].place,
                f"the window of '{self.name}' reaches into the future, and the sample is causal; move it to 'targets'",
            )
        self._offsets = (np.zeros(1, np.int64) if window.offsets is None else window.offsets) + plan.at
        self._length = (window.step or window.last - (window.first or 0)) if binned else 1
        self._stepped = bool(window.step)
        return window

    def _refuse_overlaps(self, periods: Periods, starts: Array, stops: Array, what: str) -> None:
        for own, cover in zip(self._ids, self._covers, strict=True):
            for index in np.flatnonzero((cover.first(starts, stops) != _NEVER) & (periods.ids != own))[:1]:
                raise periods.error(
                    int(index),
                    f"this '{periods.classes[periods.ids[index]]}' overlaps a '{periods.classes[own]}'; give {what} "
                    "overlap: priority to take the class that is listed first, or multi_hot: true to take both",
                )

    def _find(self, query: Query) -> tuple[Array, Array]:
        """Give the values and the validity of each sample's steps."""
        latest = query.time[:, None] + self._offsets
        earliest = latest - self._length + 1
        valid = np.ones(latest.shape, bool)
        if self._span:
            valid = (earliest >= self._span[0]) & (latest <= self._span[1])
        firsts = np.full((*latest.shape, len(self._covers) + 1), _NEVER)
        for place, cover in enumerate(self._covers):
            firsts[..., place] = cover.first(earliest, latest)
        present = firsts != _NEVER
        if self._none is None:
            valid &= present.any(axis=-1)
        elif not self._multi_hot:  # A stated stretch of the background must not hide a fault that follows it.
            firsts[..., self._none], present[..., self._none] = _NEVER, False
        if self._multi_hot:
            return np.where(valid[..., None], present[..., :-1], np.nan).astype(np.float32), valid
        chosen = present.argmax(axis=-1) if self._ranked else firsts.argmin(axis=-1)
        return np.where(valid, np.where(present.any(axis=-1), chosen, self._none or 0), NO_CLASS), valid

    def fetch(self, query: Query) -> tuple[Array, Array, Array]:
        """Give values, validity and ages."""
        values, valid = (own if self._stepped else own[:, 0] for own in self._find(query))
        return values, valid, np.where(valid, 0, NO_TIME)

    def survey(self, query: Query) -> tuple[Array, Array, Array]:
        first, last = self._offsets[0] - self._length + 1, self._offsets[-1]
        return np.asarray(self._find(query)[1].all(axis=1)), query.time + first, query.time + last

    def why_incomplete(self) -> str:
        return "it reaches beyond the recording" + ", or lies in no interval" * (self._none is None)


def _handed_over(starts: Array, stops: Array) -> Array:
    """Where one interval ends as another starts, that instant is the later one's."""
    return np.asarray(stops - (np.isin(stops, starts) & (stops > starts)))


def _span(plan: InputPlan, assembly: Assembly, starts: Array, stops: Array) -> tuple[int, int] | None:
    """Give the time that was recorded, beyond which no interval would have been noted. A live run has no such end."""
    sample, timeline, place = assembly.plan.sample, assembly.timeline, plan.section.pairs.place
    assert sample
    if sample.on is not None and sample.on not in timeline.streams:
        raise SpecError.at(
            place, f"intervals need times, and '{sample.on}' has none; give its stream 'time' or 'times'"
        )
    if timeline.spacing:
        raise SpecError.at(
            place,
            "the clock restarts, so an interval could be in any segment; give the streams a 'zero' or a 'segment'",
        )
    times = [own.times for own in timeline.streams.values() if len(own.times)]
    if sample.deadline is not None or not times:
        return None
    first, last = min(int(own[0]) for own in times), max(int(own[-1]) for own in times)
    if len(starts) and not ((starts <= last) & (stops >= first)).any():
        ours, theirs = (
            " to ".join(format_time(int(end), timeline.clock) for end in ends)
            for ends in ((first, last), (starts.min(), stops.max()))
        )
        warn(f"no interval of '{plan.streams[0]}' ({theirs}) touches the recording ({ours}); check their unit and zone")
    return first, last
