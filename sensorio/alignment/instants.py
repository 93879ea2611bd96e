"""The instants at which samples are taken, and the steps of a window around each.

An instant between two nanoseconds, as with a step of 1/30 s, is rounded up. A row that was stamped with that instant is
then never after it, however its own time was rounded.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sensorio.alignment.matching import Query, Stream
from sensorio.base.arrays import Array, starts_of
from sensorio.base.errors import AlignError, UsageError
from sensorio.base.times import exact_duration

MAX_STEPS = 1 << 20


def grid_offsets(numbers: Array, step: Fraction, start: Fraction = Fraction(0)) -> Array:
    """Return start + number x step in whole nanoseconds. Each is rounded by itself, so there is no drift."""
    if step.denominator == start.denominator == 1:
        return np.asarray(int(start) + numbers * int(step))
    # The parts of a nanosecond are summed apart from the whole ones, so that nothing overflows int64.
    parts = min(math.lcm(step.denominator, start.denominator), 10**9)
    step_whole, step_parts = divmod(int(step * parts), parts)
    start_whole, start_parts = divmod(int(start * parts), parts)
    carried = (start_parts + numbers * step_parts + parts - 1) // parts
    return np.asarray(start_whole + numbers * step_whole + carried)


def grid_count(span: int, step: Fraction) -> int:
    """Count the instants of a grid from 0 to `span`, which may have been rounded down."""
    return math.ceil((span + 1) / step)


@dataclass(frozen=True)
class Window:
    """The last `rows` rows; or a grid from `first` to `last` in nanoseconds, both included; or, with neither, one instant.

    For an aggregate, a grid with no `step` is one bin. `exact` has `first` and `step` before they were rounded.
    """

    rows: int = 0
    first: int | None = None
    last: int = 0
    step: int = 0
    exact: tuple[Fraction, Fraction] = (Fraction(0), Fraction(0))

    @classmethod
    def parse(cls, name: str, window: Any, *, aggregated: bool) -> Window:
        if isinstance(window, int) and 1 <= window <= MAX_STEPS:
            return cls(int(window))
        keys = set(window) if isinstance(window, Mapping) else set()
        if keys != {"from", "to", "step"} and not (aggregated and keys == {"from", "to"}):
            example = "{'from': '-490ms', 'to': '0ms', 'step': '10ms'}"
            raise UsageError(f"the window of '{name}' is {window!r}; give a number of rows, or {example}")
        spans = {key: exact_duration(value, f"'{key}' of the window of '{name}'") for key, value in window.items()}
        first, last = spans["from"], spans["to"]
        step = spans.get("step", last - first)
        if step < 1 or last < first or (last - first) % step or (last - first) // step >= MAX_STEPS:
            raise UsageError(
                f"the window of '{name}' must go from 'from' up to 'to' in whole steps, {MAX_STEPS:,} at most"
            )
        step = spans.get("step", Fraction(0))
        return cls(0, math.ceil(first), math.ceil(last), math.ceil(step), (first, step))

    @property
    def offsets(self) -> Array | None:
        """The instants of a grid, from the sample's."""
        return None if self.first is None else self.edges[1:]

    @property
    def edges(self) -> Array:
        """The start of an aggregate's first bin, and then the end of each."""
        if not self.step:
            return np.array([self.first or 0, self.last], np.int64)
        first, step = self.exact
        return grid_offsets(np.arange(-1, (self.last - first) // step + 1), step, first)


MAX_SAMPLES = 2**31
Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class Instants:
    """`count` instants: `times` themselves, or with a `step`, runs of a grid that begin at `times` and at the numbers `firsts`."""

    count: int
    times: Array
    step: Fraction = Fraction(0)
    firsts: Array | None = None

    @classmethod
    def of_rows(cls, stream: Stream) -> Instants:
        return cls(len(stream.times), stream.times)

    @classmethod
    def grid(cls, streams: Iterable[Stream], step: Fraction, until: int | None = None) -> Instants:
        """Cover each stretch in which all streams run, from its latest first row to its earliest last one, or `until`."""
        spans = functools.reduce(_intersection, (_segment_spans(stream, until) for stream in streams))
        counts = [grid_count(last - first, step) for first, last in spans]
        if sum(counts) > MAX_SAMPLES:
            raise AlignError(f"that step gives {sum(counts):,} samples; choose a longer one")
        starts = np.array([first for first, _ in spans], np.int64)
        return cls(sum(counts), starts, step, starts_of(np.array(counts, np.int64)))

    def query(self, numbers: Array) -> Query:
        if self.firsts is None:
            return Query(self.times[numbers], numbers)
        runs = np.searchsorted(self.firsts, numbers, side="right") - 1
        return Query(self.times[runs] + grid_offsets(numbers - self.firsts[runs], self.step), numbers)

    def all_times(self) -> Array:
        if self.firsts is None:
            return self.times
        runs = zip(self.times.tolist(), np.diff(self.firsts, append=self.count), strict=True)
        return np.concatenate([start + grid_offsets(np.arange(count), self.step) for start, count in runs])


def _segment_spans(stream: Stream, until: int | None) -> Spans:
    if not len(stream.times):
        return []
    segments = itertools.pairwise([0, *stream.starts, len(stream.times)])
    spans = [(int(stream.times[start]), int(stream.times[stop - 1])) for start, stop in segments]
    if until is not None:
        first, last = spans[-1]
        spans[-1] = first, max(last, until)
    return spans


def _intersection(ours: Spans, theirs: Spans) -> Spans:
    shared = ((max(one[0], other[0]), min(one[1], other[1])) for one in ours for other in theirs)
    return [(first, last) for first, last in shared if first <= last]
