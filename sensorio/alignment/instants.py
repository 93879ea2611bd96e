"""The instants at which samples can be taken: the rows of a stream, or a grid."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sensorio.alignment.matching import Query, Stream
from sensorio.alignment.windows import grid_count, grid_offsets
from sensorio.base.arrays import Array, starts_of
from sensorio.base.errors import AlignError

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
