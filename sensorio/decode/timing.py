"""Row times, in exact integer nanoseconds, from their fields."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np

from sensorio.base import threads
from sensorio.base.times import NO_TIME
from sensorio.decode.arrays import Array, lined_up
from sensorio.decode.column import Column
from sensorio.decode.kernels.wraps import count_wraps
from sensorio.spec.model import Time

_LIMIT = 2**63 - 2**12
_BLOCK = 1 << 15


def row_times(time: Time, columns: Mapping[str, Column]) -> tuple[Array, int]:
    """Give each row's time before wraps, and how many were too large for int64. Those are missing, like NaN ones."""
    terms = [(columns[name], step) for name, step in time.terms]
    with np.errstate(invalid="ignore", over="ignore"):
        total = ticks_to_nanoseconds(terms[0][0].raw, terms[0][1])
        for column, step in terms[1:]:
            total += ticks_to_nanoseconds(column.raw, step)
        if time.zero:
            total += time.zero
        reach = abs(time.zero) + sum(math.ceil(_reach(column.raw) * step) for column, step in terms)
        if reach < _LIMIT and not any(column.nullable for column, _ in terms):
            return total, 0
        known = np.logical_and.reduce([column.valid() for column, _ in terms])
        rough = time.zero + sum(column.raw.astype(np.float64) * float(step) for column, step in terms)
        floats = [column.raw.astype(np.float64) for column, _ in terms if column.raw.dtype.kind == "f"]
        fits = np.logical_and.reduce([np.abs(values) < _LIMIT for values in (rough, *floats)])
    total[~(known & fits)] = NO_TIME
    return total, int(np.count_nonzero(known & ~fits))


def _reach(counts: Array) -> int:
    """Give a bound on the size of the counts, which for floats is too large to rule anything out."""
    if counts.dtype.kind == "f":
        return 2**200
    if counts.dtype.itemsize < 8 or not len(counts):
        return int(256**counts.dtype.itemsize)
    if (bits := int(np.bitwise_or.reduce(counts))) >= 0:  # At most twice the greatest, and quicker to find.
        return bits
    least, most = _extremes(counts)
    return max(most, -least)


def _extremes(values: Array) -> tuple[int, int]:
    """Give the least and the greatest of at least one. Each block is still in the cache for its second pass."""

    def of_span(span: tuple[int, int]) -> list[int]:
        blocks = (values[first : min(first + _BLOCK, span[1])] for first in range(*span, _BLOCK))
        return [int(bound) for block in blocks for bound in (block.min(), block.max())]

    bounds = [bound for own in threads.run(of_span, threads.split(len(values), values.nbytes // 4)) for bound in own]
    return min(bounds), max(bounds)


def _multiplied(counts: Array, factor: int) -> Array:
    result = lined_up(counts.size, np.int64).reshape(counts.shape)
    counts = counts.view(np.int64) if counts.dtype == np.uint64 else counts  # A cast would give the same, slowly.

    def of_span(span: tuple[int, int]) -> None:
        np.multiply(counts[slice(*span)], factor, out=result[slice(*span)], dtype=np.int64, casting="unsafe")

    threads.run(of_span, threads.split(len(counts), result.nbytes // 4))
    return result


def ticks_to_nanoseconds(counts: Array, step: Fraction) -> Array:
    """Multiply by a step that may be no whole number, rounding only once."""
    result: Array
    if counts.dtype.kind == "f":
        wide = counts.astype(np.float64)
        whole = np.floor(wide)
        result = ticks_to_nanoseconds(whole.astype(np.int64), step) + np.rint((wide - whole) * float(step)).astype(
            np.int64
        )
        return result
    exact, step = step, step.limit_denominator(2**31)
    if abs(step - exact) * 256**counts.dtype.itemsize > Fraction(1, 1000):  # As for 2^-64 s: int64 cannot do this.
        rounded = (counts.astype(object) * 2 * exact.numerator + exact.denominator) // (2 * exact.denominator)
        return np.asarray(rounded % 2**64, np.uint64).view(np.int64)
    nanoseconds, rest = divmod(step.numerator, step.denominator)
    result = _multiplied(counts, nanoseconds)
    if rest:
        above, below = np.divmod(counts if counts.dtype == np.uint64 else counts.astype(np.int64), step.denominator)
        result += (above * rest + (below * rest + step.denominator // 2) // step.denominator).astype(np.int64)
    return result


class Unwrapper:
    """Follows one wrapping clock through a stream, across chunks and across the messages that read it.

    A message that is rare, or first appears after a wrap, gets the right time because the others saw the wrap.
    """

    def __init__(self, period: Fraction) -> None:
        self._period, self._half = period, int(period // 2)
        self.state = np.array([NO_TIME, 0], np.int64)

    def apply(self, tables: Sequence[tuple[Array, Array]]) -> None:
        """Correct times in place. Each table comes as its times and its rows' positions in the stream."""
        self._apply(tables)

    def _apply(self, tables: Sequence[tuple[Array, Array]]) -> None:
        tables = [table for table in tables if len(table[0])]
        if not tables:
            return
        last, wraps = self.state.tolist()
        bounds = [bound for times, _ in tables for bound in _extremes(times)]
        bounds += [] if last == NO_TIME else [last]
        if NO_TIME not in bounds and max(bounds) - min(bounds) <= self._half:
            self.state[0] = max(tables, key=lambda table: int(table[1][-1]) if len(tables) > 1 else 0)[0][-1]
            for times, _ in tables if wraps else ():
                times += ticks_to_nanoseconds(np.array([wraps]), self._period)
            return
        longest, places = max(tables, key=lambda table: len(table[0]))
        if len(longest) > _BLOCK:  # Most stretches have no wrap, so only the few that may are merged row by row.
            middle = len(longest) // 2
            cuts = [middle if times is longest else int(np.searchsorted(own, places[middle])) for times, own in tables]
            for half in ([slice(cut) for cut in cuts], [slice(cut, None) for cut in cuts]):
                self._apply([(times[part], own[part]) for (times, own), part in zip(tables, half, strict=True)])
            return
        joined = np.concatenate([times for times, _ in tables])
        order = (
            np.argsort(np.concatenate([starts for _, starts in tables]), kind="stable")
            if len(tables) > 1
            else slice(None)
        )
        counted = np.empty(len(joined), np.int64)
        count_wraps(joined[order], self._half, self.state, counted)
        counted[counted > _LIMIT // self._period // 2] = -1
        joined[order] = counted
        for (times, _), own in zip(
            tables, np.split(joined, np.cumsum([len(times) for times, _ in tables])), strict=False
        ):
            unknown = (times == NO_TIME) | (own < 0)
            times += ticks_to_nanoseconds(own, self._period)
            times[unknown] = NO_TIME
