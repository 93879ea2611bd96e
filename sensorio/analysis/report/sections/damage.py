"""The section of a report that lists skipped bytes."""

from __future__ import annotations

from collections.abc import Sequence

from sensorio.analysis.report.damage import Damage
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.timeline import byte_map
from sensorio.base.errors import plural
from sensorio.base.markup import shortened, table, tag
from sensorio.table.log import gaps_of

_MOST_FILES, _GAPS_IN_VIEW = 12, 10


def add_damage(page: Page, damage: Sequence[Damage]) -> None:
    damage = [file for file in damage if file.placed]
    for file in damage[:_MOST_FILES]:
        gaps = gaps_of(file.report)
        if file.file:
            page.add("Damage", tag("h3", shortened(file.file, 200)))
        if file.report.total_bytes:
            page.add("Damage", byte_map(gaps, file.report.total_bytes))
        rows = [
            (f"{placed.gap.offset:,}", f"{placed.gap.length:,}", file.when(placed), placed.gap.reason)
            for placed in file.placed
        ]
        titles = (">at byte", ">bytes", "when", "reason")
        rest = rows[_GAPS_IN_VIEW:]
        page.add("Damage", table(titles, rows[:_GAPS_IN_VIEW]))
        if rest:
            page.add("Damage", tag("details", tag("summary", f"{len(rest):,} more"), table(titles, rest, len(rest))))
        if any(map(file.when, file.placed)):
            page.add("Damage", tag("p", tag("small", f"The times are those of the nearest rows of {file.beside}.")))
        if len(gaps) > len(rows):
            page.left_out.append(
                f"Of {plural(len(gaps), 'gap')}, the {len(rows)} largest in their stretch of {file.file or 'the file'} "
                "are listed and placed in time. sensorio info --json lists all."
            )
    if len(damage) > _MOST_FILES:
        page.left_out.append(f"The gaps of {_MOST_FILES} of {len(damage):,} damaged files are listed.")
