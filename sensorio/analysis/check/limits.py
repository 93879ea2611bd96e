"""Find the values that break a column's `range` or `enum`. Missing values and NaN break neither."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from sensorio.base.arrays import Array
from sensorio.spec.structs import Meaning
from sensorio.table import quality
from sensorio.table.column import Column


def outside_range(column: Column) -> Array:
    """Compare stored values with the bounds as they would be stored, since 3 x 0.1 is more than the float 0.3."""
    raw = column.raw
    low, high = _stored_bounds(column.meaning)
    if raw.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            ends = np.array([float(min(max(end, -1e308), 1e308)) for end in (low, high)]).astype(raw.dtype)
            outside = np.isfinite(raw) & ((raw < ends[0]) | (raw > ends[1]))
    else:
        low, high = (min(max(end, -(2**65)), 2**65) for end in (low, high))  # An infinity cannot be rounded.
        outside = (raw < math.ceil(low)) | (raw > math.floor(high))
    return present(column, outside)


def outside_enum(column: Column) -> Array:
    codes = np.array([code for code, _ in column.meaning.enum], column.raw.dtype)
    return present(column, ~np.isin(column.raw, codes))


def present(column: Column, mask: Array) -> Array:
    """Clear a mask where the column has no value."""
    absent = column.absent()
    return mask if absent is None else mask & ~absent


def _stored_bounds(meaning: Meaning) -> list[Fraction | float]:
    assert meaning.range
    scale = meaning.scale or Fraction(1)
    bounds: list[Fraction | float] = []
    for bound, outwards in zip(meaning.range, (-1, 1), strict=True):
        if math.isinf(bound):
            bounds.append(bound if scale > 0 else -bound)
            continue
        # A bound that is a float was rounded when the spec was read.
        slack = Fraction(math.ulp(bound)) if isinstance(bound, float) and meaning.scaled else 0
        bounds.append((Fraction(bound) + outwards * slack - (meaning.bias or 0)) / scale)
    return sorted(bounds)


def worst_quality(columns: Iterable[Column]) -> Array | None:
    """A tag that was never asked for is no failed poll. Tags of one request share their codes."""
    worst = None
    for codes in {id(column.quality): column.quality for column in columns if column.quality is not None}.values():
        failed = np.where(codes == quality.NOT_CAPTURED, quality.GOOD, codes)
        worst = failed if worst is None else np.maximum(worst, failed)
    return worst
