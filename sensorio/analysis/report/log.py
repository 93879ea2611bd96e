"""The report of a log or a capture."""

from __future__ import annotations

from sensorio.analysis.report.collector import Collector, TableStats
from sensorio.analysis.report.damage import Damage
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.sections.damage import add_damage
from sensorio.analysis.report.sections.problems import add_problems
from sensorio.analysis.report.sections.signals import add_signals
from sensorio.analysis.report.sections.timing import add_rates, add_timelines, timed_tables
from sensorio.base.errors import plural
from sensorio.base.markup import table, tag
from sensorio.decode.wraps import REBOOTED, STRAYED
from sensorio.table.log import Report


def reference_table(collector: Collector) -> TableStats | None:
    """Return the table by whose rows damage is placed in time: the one with the most."""
    return max(timed_tables(collector), key=lambda stats: (not stats.burst, stats.summary.timed), default=None)


def add_log(page: Page, collector: Collector, report: Report, damage: list[Damage]) -> None:
    """Add all the sections, from a collector that has finished."""
    for warning, count in report.warnings.items():
        if warning not in (REBOOTED, STRAYED):  # The faults in time have these, with their rows.
            page.problems.append(f"{warning} ({plural(count, 'time')})")
    add_problems(page, collector)
    add_timelines(page, collector, damage)
    add_damage(page, damage)
    add_rates(page, collector)
    tables = collector.senders
    others = [(name, f"{count:,}") for name, count in report.counts.items() if name not in tables]
    if report.notes:
        page.add("Notes", table(("note", ">count"), ((note, f"{count:,}") for note, count in report.notes.items())))
    if others:
        summary = tag("summary", f"{plural(len(others), 'other kind')} of frame, with no table")
        page.add("Notes", tag("details", summary, table(("frames", ">count"), others)))
    add_signals(page, collector)
