"""Matched rows of a column of plain floats, held once and not both as stored and with NaN."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from sensorio.decode.arrays import Array
from sensorio.decode.column import Column, LazyColumn
from sensorio.decode.picking import picked


class MatchedFloats(LazyColumn):
    """Has its `values` from the start, and makes `raw` from them only if that is asked for."""

    @classmethod
    def take_from(cls, column: Column, rows: Array, found: Array) -> Column:
        """Do what `column.take(rows, found)` does, for any column."""
        if column.raw.dtype not in (np.float32, np.float64) or column.nullable or column.meaning.scaled:
            return column.take(rows, found)
        return cls.without_raw(column, present=found, quality=None, values=picked(column.raw, rows, found, np.nan))

    @cached_property
    def raw(self) -> Array:
        assert self.present is not None
        return picked(self.values, None, self.present, 0)

    @property
    def shape(self) -> tuple[int, ...]:
        return super().shape if self.has_raw else self.values.shape

    @property
    def stays_integer(self) -> bool:
        return self.has_raw and super().stays_integer

    def unmasked(self) -> Array:
        return super().unmasked() if self.has_raw else self.values
