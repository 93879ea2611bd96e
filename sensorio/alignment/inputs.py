"""One input of a sample: some columns of a stream, at the sample's instant or over a window before it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sensorio.alignment.aligned import RESERVED, Aligned, matched
from sensorio.alignment.matching import Rule, blends, interpolate
from sensorio.base.errors import AlignError, UsageError, listing, suggest, warn
from sensorio.base.times import NO_TIME, parse_duration
from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.table import Table, column_of, columns_of

KEYS = ("stream", "columns", "window", "match", "within", "dtype")
DTYPES = ("float32", "float64", "float16", "int64")
MAX_STEPS = 1 << 20


class Input:
    """Gathers (sample, channel) or (sample, step, channel) arrays, with a validity and an age for each step."""

    def __init__(self, name: str, aligned: Aligned, options: Mapping[str, Any]) -> None:
        if name in RESERVED:
            raise UsageError(f"'{name}' is a reserved name ({listing(RESERVED)}); call the input something else")
        for key in options.keys() - KEYS:
            raise UsageError(f"input '{name}' has unknown key '{key}'; {suggest(str(key), KEYS)}")
        self.name, self._time = name, aligned.time
        self._match = match = matched(aligned, options.get("stream", name))
        self._stream = match.stream
        given = Rule.parse(name, options.get("match", match.rule.match), options.get("within"))
        self._rule = Rule(given.match, match.rule.within if given.within is None else given.within)
        self._rows_back, self._offsets = _window(name, options.get("window"))
        self._rematch = self._offsets is not None or (self._rule != match.rule and not match.own)
        if self._rematch and "index" in (self._rule.match, match.rule.match) and not (match.own and "match" in options):
            raise AlignError(f"input '{name}' is matched by index, so its window can only be a number of rows")
        self._linear = self._rule.match == "linear" and not self._rows_back and (self._rematch or not match.own)
        self._columns = _chosen(name, self._stream.table, options.get("columns"))
        self.channels = [flat for own, column in self._columns.items() for flat, _ in column.elements(own)]
        self._values, self._complete = _matrix(
            name, self._columns, len(self._stream.table), options.get("dtype", "float32")
        )

    @property
    def steps(self) -> int:
        return self._rows_back or (1 if self._offsets is None else len(self._offsets))

    def fetch(self, samples: Array) -> tuple[Array, Array, Array]:
        """Give values, validity and ages. A missing value is NaN, or 0 in an int64 input."""
        rows, ages = self._rows(samples)
        values, valid = self._values.take(rows, axis=0), self._complete.take(rows)
        if self._linear:
            after, weights = (part.reshape(-1) for part in self._stream.neighbours(rows, ages))
            flat, first = values.reshape(rows.size, len(self.channels)), 0
            for column in self._columns.values():
                width = math.prod(column.shape[1:])
                if blends(column) and values.dtype.kind == "f":
                    blended = interpolate(column, rows.reshape(-1), after, weights).raw
                    flat[:, first : first + width] = blended.reshape(rows.size, width)
                first += width
            if values.dtype.kind == "f":
                valid = np.asarray(~np.isnan(values).any(axis=-1))
        windowed = self._rows_back or self._offsets is not None
        return (values, valid, ages) if windowed else (values[:, 0], valid[:, 0], ages[:, 0])

    def complete(self, samples: Array) -> Array:
        """Give True for each sample that has every value."""
        valid = self.fetch(samples)[1] if self._linear else self._complete.take(self._rows(samples)[0])
        return np.asarray(valid.reshape(len(samples), self.steps).all(axis=1))

    def why_incomplete(self) -> str:
        never = [name for name, column in self._columns.items() if not column.valid().any()]
        return (
            f"it never has {listing(never)}"
            if never and len(self._stream.table)
            else "no row is near enough, or its window is too long"
        )

    def _rows(self, samples: Array) -> tuple[Array, Array]:
        if self._offsets is not None:
            return self._stream.find(self._rule, self._time[samples], self._offsets)
        if self._rematch:
            rows, ages = self._stream.find(self._rule, self._time[samples])
        else:
            rows, ages = self._match.rows[samples, None], self._match.ages[samples, None]
        if self._rows_back:
            rows = np.maximum(rows + np.arange(1 - self._rows_back, 1), -1)
            times = self._stream.times.take(rows) if len(self._stream.times) else 0
            ages = np.where(rows < 0, NO_TIME, self._time[samples, None] - times)
        return rows, ages


def _window(name: str, window: Any) -> tuple[int, Array | None]:
    """Give the number of rows in a window of rows, or the offsets of one on a grid."""
    if window is None:
        return 0, None
    if isinstance(window, int | np.integer) and 1 <= window <= MAX_STEPS:
        return int(window), None
    if not isinstance(window, Mapping) or set(window) != {"from", "to", "step"}:
        example = "{'from': '-490ms', 'to': '0ms', 'step': '10ms'}"
        raise UsageError(f"the window of '{name}' is {window!r}; give a number of rows, or {example}")
    first, last, step = (
        parse_duration(window[key], f"'{key}' of the window of '{name}'") for key in ("from", "to", "step")
    )
    if step <= 0 or last < first or (last - first) % step or (last - first) // step >= MAX_STEPS:
        raise UsageError(f"the window of '{name}' must go from 'from' up to 'to' in whole steps, {MAX_STEPS:,} at most")
    return 0, np.arange(first, last + 1, step, dtype=np.int64)


def _chosen(name: str, table: Table, wanted: Any) -> dict[str, Column]:
    everything = columns_of(table)
    if wanted is None:
        chosen = {own: column for own, column in everything.items() if column.kind in ("number", "bool")}
    else:
        chosen = {}
        for own in [wanted] if isinstance(wanted, str) else wanted:
            members = {member: column for member, column in everything.items() if member.startswith(f"{own}.")}
            chosen |= members if members and own not in everything else {own: column_of(table, own)}
    if not chosen or any(column.kind in ("text", "time") for column in chosen.values()):
        raise UsageError(
            f"input '{name}' needs columns of numbers, and no text or dates; the stream has {listing(everything)}"
        )
    return chosen


def _matrix(name: str, columns: dict[str, Column], count: int, dtype: Any) -> tuple[Array, Array]:
    """Put the channels side by side. One more row, of missing values, is the one that row -1 picks."""
    dtype = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if dtype not in DTYPES:
        raise UsageError(f"the dtype of input '{name}' is '{dtype}'; {suggest(dtype, DTYPES)}")
    widths = [math.prod(column.shape[1:]) for column in columns.values()]
    matrix, complete = np.empty((count + 1, sum(widths)), dtype), np.ones(count + 1, bool)
    missing = 0 if dtype == "int64" else np.nan
    matrix[-1], complete[-1] = missing, False
    first, merged = 0, []
    for (own, column), width in zip(columns.items(), widths, strict=True):
        values, valid = column.unmasked().reshape(count, width), column.valid().reshape(count, width)
        if dtype == "int64" and (values.dtype.kind == "f" or values[valid].max(initial=0) >= 2**63):
            raise UsageError(f"'{own}' of input '{name}' does not fit int64; use a float dtype")
        target = matrix[:-1, first : first + width]
        with np.errstate(over="ignore", invalid="ignore"):
            target[...] = values
        if values.dtype != target.dtype and _merges(values, target, valid):
            merged.append(own)
        if not valid.all():
            target[~valid] = missing
            complete[:-1] &= valid.all(axis=1)
        first += width
    if merged:
        warn(
            f"{dtype} merges distinct values of {listing(merged)} in input '{name}'; "
            "leave those out, subtract an origin first, or choose a wider dtype"
        )
    return matrix, complete


def _merges(exact: Array, narrow: Array, valid: Array) -> bool:
    """Tell whether narrowing loses more than the odd coincidence, judged on the first and last rows."""
    for rows in (slice(2000), slice(-2000, None)):
        for channel in range(min(exact.shape[1], 16)):
            before, after = (array[rows, channel][valid[rows, channel]] for array in (exact, narrow))
            if len(np.unique(after)) < 0.99 * len(np.unique(before)) or np.isinf(after).sum() > np.isinf(before).sum():
                return True
    return False
