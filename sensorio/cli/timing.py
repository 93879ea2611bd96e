"""Show when a table runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensorio.base.times import format_duration, format_time

if TYPE_CHECKING:
    from sensorio.analysis.summary import TableSummary


def timing_cells(table: TableSummary, own_time: bool) -> tuple[str, str, str, str]:
    """Give its rate, start, span and clock."""
    if table.start is None or table.end is None or not own_time:
        return "", "", "", ""
    rate = "" if table.rate is None else f"{table.rate:,.0f} Hz" if table.rate >= 1000 else f"{table.rate:.4g} Hz"
    span = format_duration(table.end - table.start) if table.rate else ""
    return rate, format_time(table.start, table.clock), span, table.clock or ""
