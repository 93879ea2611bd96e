"""The report of a log or a capture."""

from __future__ import annotations

from collections.abc import Sequence

from sensorio.analysis.report.damage import Placed
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.signals import add_signals
from sensorio.analysis.report.survey import Stream, Survey
from sensorio.analysis.report.timeline import byte_map
from sensorio.analysis.report.timing import add_problems, add_rates, add_timelines, paced
from sensorio.base.errors import plural
from sensorio.base.markup import table, tag
from sensorio.base.times import format_time
from sensorio.decode.log import Report, gaps_of


def landmark(survey: Survey) -> Stream | None:
    """Give the table by whose rows damage is placed in time: the one with the most."""
    return max(paced(survey), key=lambda own: own.summary.timed, default=None)


def add_log(page: Page, survey: Survey, report: Report, damage: Sequence[Placed]) -> None:
    """Add all the sections, from a finished survey."""
    beside = landmark(survey)
    clock = beside.summary.clock if beside else None
    page.problems += [f"{note} ({plural(count, 'time')})" for note, count in report.notes.items() if "no row" in note]
    add_problems(page, survey)
    add_timelines(page, survey, damage, clock)
    if len(gaps := gaps_of(report)):
        if report.total_bytes:
            page.add("Damage", byte_map(gaps, report.total_bytes))
        rows = ((f"{own.gap.offset:,}", f"{own.gap.length:,}", when(own, clock), own.gap.reason) for own in damage)
        page.add("Damage", table((">at byte", ">bytes", "when", "reason"), rows, len(damage)))
        if beside and any(when(own, clock) for own in damage):
            page.add("Damage", tag("p", tag("small", f"The times are those of the nearest rows of {beside.name}.")))
        if len(gaps) > len(damage):
            page.left_out.append(
                f"Of {plural(len(gaps), 'gap')}, the {len(damage)} largest in their stretch of the file are listed and "
                "placed in time. sensorio info --json lists all."
            )
    add_rates(page, survey)
    others = [(name, f"{count:,}") for name, count in report.counts.items() if name not in survey.streams]
    if report.notes:
        page.add("Notes", table(("note", ">count"), ((note, f"{count:,}") for note, count in report.notes.items())))
    if others:
        summary = tag("summary", f"{plural(len(others), 'other kind')} of frame, with no table")
        page.add("Notes", tag("details", summary, table(("frames", ">count"), others)))
    add_signals(page, survey)


def when(placed: Placed, clock: str | None) -> str:
    sides = (("after", placed.before), ("before", placed.after))
    return " and ".join(f"{word} {format_time(time, clock)}" for word, time in sides if time is not None)
