"""The faults of tables in words. One cause that shows in many tables is reported once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sensorio.analysis.check import Finding
from sensorio.analysis.report.collector import Collector, TableStats
from sensorio.analysis.report.damage import Damage, add_damage
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.timeline import add_rates, add_timelines, strays
from sensorio.analysis.report.traces import time_difference
from sensorio.base.errors import listing, plural
from sensorio.base.times import SECOND, format_duration, format_time

_MOST_LISTED_SINGLY = 2
_CALENDARS = ("utc", "gps", "gps-week", "local")  # A reboot does not set these back.


class _Step(NamedTuple):
    """The longest step of a finding, in nanoseconds. If `stray`, the step beside it undoes it."""

    before: int
    after: int
    finding: Finding
    stray: bool


def add_findings(page: Page, collector: Collector, damage: Sequence[Damage]) -> None:
    """Add the problems, and the sections on time and damage, from a collector that has finished."""
    add_problems(page, collector)
    add_timelines(page, collector, damage)
    add_damage(page, damage)
    add_rates(page, collector)


def add_problems(page: Page, collector: Collector) -> None:
    """Say what is wrong with the tables: failed polls, then values, then time."""
    tables = list(collector.stats.values())
    page.problems += [_failures(stats) for stats in tables if stats.failures]
    page.problems += [str(finding) for kind in ("range", "enum") for finding, _ in _found(tables, kind)]
    for kind in ("backwards", "jump"):
        for clock in dict.fromkeys(stats.summary.clock for stats in tables):
            page.problems += _steps([stats for stats in tables if stats.summary.clock == clock], kind, clock)
    page.problems += [str(finding) for finding, _ in _found(tables, "stall")]
    floats = _found(tables, "non-finite")
    unused = [
        finding for finding, stats in floats if finding.count == stats.summary.rows * stats.sizes[finding.column or ""]
    ]
    together = set(unused if len(unused) > _MOST_LISTED_SINGLY else ())
    page.problems += [str(finding) for finding, _ in floats if finding not in together]
    if together:
        names = listing((f"{finding.table}.{finding.column}" for finding in unused), 6)
        page.problems.append(f"{len(unused):,} columns never hold a finite number, so they may be unused: {names}.")


def _found(tables: list[TableStats], kind: str) -> list[tuple[Finding, TableStats]]:
    return [(finding, stats) for stats in tables for finding in stats.findings if finding.kind == kind]


def _failures(stats: TableStats) -> str:
    reasons = listing(f"{count:,} {why}" for why, count in stats.failures.most_common())
    first, last = (format_time(int(time), "utc") for time in stats.polls.times[stats.polls.values > 0][[0, -1]])
    share = f"{stats.failures.total():,} of {plural(stats.summary.rows, 'poll')}"
    return f"{stats.name}: {share} failed ({reasons}), from about {first} to {last}"


def _steps(tables: list[TableStats], kind: str, clock: str | None) -> Iterator[str]:
    steps = []
    for finding, stats in _found(tables, kind):
        _, before, after = stats.timing.long_steps()
        lengths = time_difference(before, after)
        worst = lengths.argmax() if kind == "jump" else lengths.argmin()
        stray = strays(stats)[max(worst - 1, 0) : worst + 1].any()
        steps.append(_Step(int(before[worst]), int(after[worst]), finding, bool(stray)))
    for group in _overlapping(steps):
        if len(group) > _MOST_LISTED_SINGLY:
            yield _describe(group, clock)
        else:
            yield from (_describe([step], clock) for step in group)


def _overlapping(steps: list[_Step]) -> list[list[_Step]]:
    """Group the steps that have at least half of the length of each in common."""
    groups: list[list[_Step]] = []
    low = high = longest = 0
    for step in sorted(steps, key=lambda step: sorted(step[:2])):
        start, stop = sorted(step[:2])
        low, high, longest = start, min(high, stop), max(longest, stop - start)
        if not groups or 2 * (high - low) < longest:
            groups.append([])
            high, longest = stop, stop - start
        groups[-1].append(step)
    return groups


def _describe(steps: list[_Step], clock: str | None) -> str:
    before, after, finding, stray = min(steps, key=lambda step: abs(step.after - step.before))
    span = f"from {format_time(before, clock)} to {format_time(after, clock)}"
    cause = ""
    if stray:
        cause = " That is a single stray row."
    elif before - after > SECOND and clock not in _CALENDARS:
        cause = " The device may have rebooted."
    if len(steps) == 1:
        return f"{finding}. {'The longest' if finding.count > 1 else 'It'} goes {span}.{cause}"
    names = listing(sorted(str(step.finding.table) for step in steps), 8)
    verb = "jumps" if finding.kind == "jump" else "steps back"
    more = sum(step.finding.count - 1 for step in steps)
    others = f" They have {plural(more, 'shorter one')} too." if more else ""
    length = format_duration(abs(after - before))
    return f"Time {verb} in {len(steps):,} tables at once, by {length} or more, {span}: {names}.{others}{cause}"
