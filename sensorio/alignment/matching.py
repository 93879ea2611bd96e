"""Match one stream to any instants.

Rows with no time are left out and the others are sorted, keeping the order of equal times. Of rows with equal times,
a match that looks back takes the last and one that looks ahead takes the first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from sensorio.alignment.kernels import match as k
from sensorio.base import threads
from sensorio.base.errors import AlignError, suggest
from sensorio.base.times import NO_TIME, Duration, parse_duration
from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.table import Table
from sensorio.spec.structs import Meaning

MODES = {"previous": k.PREVIOUS, "nearest": k.NEAREST, "linear": k.LINEAR}
NOW = np.zeros(1, np.int64)

_FULL_TURNS = {"deg": 360.0, "degree": 360.0, "degrees": 360.0, "°": 360.0, "rad": math.tau}


@dataclass(frozen=True)
class Rule:
    """How a stream is matched. `within` is in nanoseconds, and None where none was given."""

    match: str
    within: int | None

    @classmethod
    def parse(cls, name: str, match: str, within: Duration | None) -> Rule:
        if match not in (*MODES, "index"):
            raise AlignError(f"match is {match!r} for '{name}'; {suggest(str(match), [*MODES, 'index'])}")
        reach = None if within is None else parse_duration(within, f"within for '{name}'")
        if reach is not None and reach < 0:
            raise AlignError(f"within is {within!r} for '{name}'; it is a distance, so leave out the sign")
        return cls(match, reach)


@dataclass(frozen=True)
class Stream:
    """Rows whose `times` rise, on the clock of the alignment.

    Attributes:
        order: The row of `table` that each time belongs to. None if they are the same.
        received: For each time, when its row arrived. None if that is the time itself.
        starts: The index in `times` at which each segment after the first begins. A segment runs from one reboot to the next.
    """

    name: str
    table: Table
    times: Array
    order: Array | None = None
    received: Array | None = None
    starts: tuple[int, ...] = ()

    @classmethod
    def in_order(cls, name: str, table: Table, times: Array) -> Stream:
        if len(times) and (times[0] == NO_TIME or (times[1:] < times[:-1]).any()):
            order = np.argsort(times, kind="stable")[np.count_nonzero(times == NO_TIME) :]
            table, times = table[order], times[order]
        return cls(name, table, np.ascontiguousarray(times, np.int64))

    def find(self, rule: Rule, instants: Array, offsets: Array = NOW) -> tuple[Array, Array]:
        """Give the row (or -1) and its age (or NO_TIME) for each instant and offset, shaped (instants, offsets)."""
        if rule.within is None:
            raise AlignError(
                f"'{self.name}' needs within=, the furthest that a row may be from a sample, such as '50ms'"
            )
        mode, within = MODES[rule.match], rule.within
        rows, ages = (np.empty((len(instants), len(offsets)), np.int64) for _ in range(2))

        def search(span: tuple[int, int]) -> None:
            part = slice(*span)
            k.match(self.times, instants[part], offsets, mode, within, rows[part], ages[part])

        threads.run(search, threads.split(len(instants), rows.nbytes))
        return rows, ages

    def neighbours(self, rows: Array, ages: Array) -> tuple[Array, Array]:
        """For a linear match, give the row after each, and its weight. An exact match is its own neighbour."""
        between = (rows >= 0) & (ages > 0)
        after = rows + between
        weights = np.zeros(rows.shape)
        weights[between] = ages[between] / (self.times[after[between]] - self.times[rows[between]])
        return after, weights


def blends(column: Column) -> bool:
    """Text, flags, codes and 64-bit counters have no values in between, so a linear match takes the row before."""
    return column.kind == "number" and not (column.code or column.meaning.enum or column.stays_integer)


def interpolate(column: Column, rows: Array, after: Array, weights: Array) -> Column:
    """Blend rows of a column, in float64. Angles take the shorter way round."""
    first, second = (column.take(index, rows >= 0) for index in (rows, after))
    with np.errstate(invalid="ignore", over="ignore"):
        start, stop = first.values.astype(np.float64), second.values.astype(np.float64)
        weights = weights.reshape(-1, *(1,) * (start.ndim - 1))
        change = stop - start
        values = start + change * weights
        if turn := _FULL_TURNS.get(column.meaning.unit or ""):
            lowest = np.where((start < 0) | (stop < 0), -turn / 2, 0)
            around = (start + (change - np.copysign(turn, change)) * weights - lowest) % turn + lowest
            values = np.where((abs(change) > turn / 2) & (abs(change) <= turn), around, values)
    values = np.where((weights == 0) | (start == stop), start, values)
    meaning = Meaning(unit=column.meaning.unit, range=column.meaning.range)
    return replace(column, raw=values, meaning=meaning, present=~np.isnan(values))
