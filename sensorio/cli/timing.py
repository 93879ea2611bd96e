"""Show when a table runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sensorio.base.times import format_duration, format_time

if TYPE_CHECKING:
    from sensorio.analysis.summary import TableSummary


def timing_cells(table: TableSummary) -> tuple[str, str, str, str]:
    """Return its rate, start, span and clock."""
    from sensorio.analysis.summary import format_rate

    if table.start is None or table.end is None:
        return "", "", "", ""
    span = format_duration(table.end - table.start) if table.end > table.start else ""
    return format_rate(table.rate), format_time(table.start, table.clock), span, table.clock or ""
