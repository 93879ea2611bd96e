"""The instants at which samples can be taken: the rows of a stream, or a grid."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sensorio.alignment.aligned import MAX_SAMPLES
from sensorio.alignment.matching import Query, Stream
from sensorio.alignment.windows import grid_count, grid_offsets
from sensorio.base.arrays import Array, starts_of
from sensorio.base.errors import AlignError

Spans = list[tuple[int, int]]


@dataclass(frozen=True)
class Instants:
    """`count` instants: `times` themselves, or with a `step`, runs of a grid that begin at `times` and at the numbers `firsts`."""

    count: int
    times: Array
    step: Fraction = Fraction(0)
    firsts: Array | None = None

    @classmethod
    def grid(cls, streams: Iterable[Stream], step: Fraction, until: int | None = None) -> Instants:
        """Cover each stretch in which all streams run, from its latest first row to its earliest last one, or `until`."""
        spans = functools.reduce(_common, (_segments(stream, until) for stream in streams))
        counts = [grid_count(last - first, step) for first, last in spans]
        if sum(counts) > MAX_SAMPLES:
            raise AlignError(f"that step gives {sum(counts):,} samples; choose a longer one")
        return cls(
            sum(counts), np.array([first for first, _ in spans], np.int64), step, starts_of(np.array(counts, np.int64))
        )

    def query(self, numbers: Array) -> Query:
        if self.firsts is None:
            return Query(self.times[numbers], numbers)
        runs = np.searchsorted(self.firsts, numbers, side="right") - 1
        return Query(self.times[runs] + grid_offsets(numbers - self.firsts[runs], self.step), numbers)


def _segments(stream: Stream, until: int | None) -> Spans:
    if not len(stream.times):
        return []
    firsts, stops = [0, *stream.starts], [*stream.starts, len(stream.times)]
    *spans, (first, last) = (
        (int(stream.times[a]), int(stream.times[b - 1])) for a, b in zip(firsts, stops, strict=True)
    )
    return [*spans, (first, last if until is None else max(last, until))]


def _common(ours: Spans, theirs: Spans) -> Spans:
    pairs = ((max(a, c), min(b, d)) for a, b in ours for c, d in theirs)
    return [(first, last) for first, last in pairs if first <= last]
