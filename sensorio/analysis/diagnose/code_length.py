"""How many bits a series of numbers takes, when each is predicted from those before it.

Numbers that are read rightly are predictable, and so they are cheap. A miss costs its own length in bits, plus the
entropy of that length. Rows run along the first axis, and each column is a series of its own.

Rows are not independent samples: a quirk of one signal repeats in all of them. So their bits count with a `weight` of
at most 1, while a model's parameters count in full.
"""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array

_LENGTHS = 66
_BITS_A_LENGTH = 2.0
"""For each length of miss that a model must know the frequency of."""


def bit_lengths(values: Array) -> Array:
    lengths: Array = np.frexp(values.astype(np.float32))[1]
    return lengths


def savings(values: Array, widths: Array | int, weight: float, follows: Array | None = None) -> Array:
    """Return the bits that the best predictor saves on each column, against storing it as it is. It may be negative.

    Args:
        values: int64, of which the low `widths` bits count.
        widths: Bits in each column.
        weight: What a row counts for.
        follows: True for a column that continues the one before it, as in an array of samples.
    """
    count = len(values)
    widths = np.asarray(widths, np.int64)
    shifts = 64 - widths

    def wrapped(numbers: Array) -> Array:
        result: Array = (numbers << shifts) >> shifts
        return result

    def stated(numbers: Array) -> Array:
        """Small numbers are likelier than large ones."""
        result: Array = bit_lengths(wrapped(numbers)) + np.log2(widths) * np.where(numbers == 0, 0.5, 1)
        return result

    def cost(misses: Array, parameters: Array | float) -> Array:
        bits, lengths = _miss_bits(wrapped(misses))
        result: Array = weight * bits * count / len(misses) + _BITS_A_LENGTH * (lengths - 1) + parameters
        return result

    level = _middle(values)
    best = cost(values - level, stated(level))
    if count > 2:
        steps = wrapped(np.diff(values, axis=0))
        slope, start = _middle(steps), stated(values[0])
        best = np.minimum(best, cost(steps - slope, start + stated(slope)))
        if count > 8:
            best = np.minimum(best, cost(np.diff(steps, axis=0), start + stated(steps[0]) + 1))
    if follows is not None and follows.any():
        along = values - np.roll(values, 1, axis=1)
        for misses in (along, along - np.roll(along, 1, axis=1)):
            best = np.where(follows, np.minimum(best, cost(misses, 2.0)), best)
    if count > 2 and widths.ndim:
        for column in np.flatnonzero(widths < 8).tolist():
            best[column] = min(best[column], _state_bits(values[:, column] & (1 << int(widths[column])) - 1, weight))
    saved: Array = weight * count * widths - best
    return saved


def byte_savings(table: Array, weight: float) -> Array:
    """Return the bits saved on each column of bytes, with no knowledge of the fields."""
    count, columns = table.shape
    # Flags, and the signs and exponents of floats, keep to a few values that need not be close.
    counts = np.bincount((table + 256 * np.arange(columns)).ravel(), minlength=256 * columns).reshape(columns, 256)
    listed = weight * (8 * count - _entropy(counts, count)) - 10 - _BITS_A_LENGTH * np.count_nonzero(counts, axis=1)
    saved: Array = np.maximum(savings(table.astype(np.int64), 8, weight), listed.clip(0))
    return saved


def length_counts(lengths: Array) -> Array:
    """Count each length in each column. The result has a row for each column."""
    columns = lengths.shape[1]
    keys = (lengths + _LENGTHS * np.arange(columns)).ravel()
    return np.bincount(keys, minlength=_LENGTHS * columns).reshape(columns, _LENGTHS)


def _state_bits(states: Array, weight: float) -> float:
    """Return the bits for a narrow field as a state machine, since the size of its steps means little."""
    pairs, counts = np.unique(states[:-1] << 8 | states[1:], return_counts=True)
    totals = np.bincount(pairs >> 8, counts)[pairs >> 8]
    return float(weight * (counts * np.log2(totals / counts)).sum() + (1 + bit_lengths(pairs & 255) / 2).sum())


def _entropy(counts: Array, total: int) -> Array:
    bits: Array = total * np.log2(total) - (counts * np.log2(np.maximum(counts, 1))).sum(axis=1)
    return bits


def _middle(values: Array) -> Array:
    few = values[:: max(1, len(values) // 31)]
    middle: Array = np.sort(few, axis=0)[len(few) // 2]
    return middle


def _miss_bits(misses: Array) -> tuple[Array, Array]:
    """Return each column's bits, and how many different lengths it has."""
    counts = length_counts(bit_lengths(misses))
    return _entropy(counts, len(misses)) + counts @ np.arange(_LENGTHS), np.count_nonzero(counts, axis=1)
