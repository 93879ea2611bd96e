"""Join the rows of tables that have the same columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sensorio.table.column import Column
from sensorio.table.table import Table, columns_of


def stack_tables(name: str, tables: Sequence[Table], clock: str | None, first_row: int = 0) -> Table:
    """Give the rows of one or more tables in order. Each column means what it does in the first."""
    columns = {own: _stacked([columns_of(table)[own] for table in tables]) for own in tables[0]}
    times = [table.time for table in tables if table.time is not None]
    return Table(name, columns, sum(map(len, tables)), np.concatenate(times) if times else None, clock, first_row)


def _stacked(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    present = None
    if any(part.present is not None for part in parts):
        masks = [np.ones(len(part.raw), bool) if part.present is None else part.present for part in parts]
        shape = max((mask.shape[1:] for mask in masks), key=len)
        present = np.concatenate([np.broadcast_to(mask.T, (len(mask), *shape)[::-1]).T for mask in masks])
    qualities = [part.quality for part in parts if part.quality is not None]
    quality = np.concatenate(qualities) if len(qualities) == len(parts) else None
    return replace(parts[0], raw=np.concatenate([part.raw for part in parts]), present=present, quality=quality)
