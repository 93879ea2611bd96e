"""The faults of tables in words. One cause that shows in many tables is told once."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from sensorio.analysis.check.api import Finding
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.rhythm import between
from sensorio.analysis.report.survey import Stream, Survey
from sensorio.analysis.report.timeline import strays
from sensorio.base.errors import listing, plural
from sensorio.base.times import SECOND, format_duration, format_time

_TOLD_APART = 2
_CALENDARS = ("utc", "gps", "gps-week", "local")  # A reboot does not set these back.


class _Step(NamedTuple):
    """The longest step of a finding, in nanoseconds. If `stray`, the step beside it undoes it."""

    before: int
    after: int
    finding: Finding
    stray: bool


def add_problems(page: Page, survey: Survey) -> None:
    """Say what is wrong with the tables: failed polls, then values, then time."""
    streams = list(survey.streams.values())
    page.problems += [_failures(own) for own in streams if own.failures]
    page.problems += [str(finding) for kind in ("range", "enum") for finding, _ in _found(streams, kind)]
    for kind in ("backwards", "jump"):
        for clock in dict.fromkeys(own.summary.clock for own in streams):
            page.problems += _steps([own for own in streams if own.summary.clock == clock], kind, clock)
    page.problems += [str(finding) for finding, _ in _found(streams, "stall")]
    floats = _found(streams, "non-finite")
    unused = [finding for finding, own in floats if finding.count == own.summary.rows * own.sizes[finding.column or ""]]
    together = set(unused if len(unused) > _TOLD_APART else ())
    page.problems += [str(finding) for finding, _ in floats if finding not in together]
    if together:
        names = listing((f"{own.table}.{own.column}" for own in unused), 6)
        page.problems.append(f"{len(unused):,} columns never hold a finite number, so they may be unused: {names}.")


def _found(streams: list[Stream], kind: str) -> list[tuple[Finding, Stream]]:
    return [(finding, own) for own in streams for finding in own.findings if finding.kind == kind]


def _failures(stream: Stream) -> str:
    reasons = listing(f"{count:,} {why}" for why, count in stream.failures.most_common())
    first, last = (format_time(int(time), "utc") for time in stream.polls.times[stream.polls.values > 0][[0, -1]])
    share = f"{stream.failures.total():,} of {plural(stream.summary.rows, 'poll')}"
    return f"{stream.name}: {share} failed ({reasons}), from about {first} to {last}"


def _steps(streams: list[Stream], kind: str, clock: str | None) -> Iterator[str]:
    steps = []
    for finding, own in _found(streams, kind):
        _, before, after = own.rhythm.long_steps()
        worst = (between(before, after) * (1 if kind == "jump" else -1)).argmax()
        stray = strays(own)[max(worst - 1, 0) : worst + 1].any()
        steps.append(_Step(int(before[worst]), int(after[worst]), finding, bool(stray)))
    for group in _overlapping(steps):
        for shared in [group] if len(group) > _TOLD_APART else ([own] for own in group):
            yield _told(shared, clock)


def _overlapping(steps: list[_Step]) -> list[list[_Step]]:
    """Group the steps that have at least half of the length of each in common."""
    groups: list[list[_Step]] = []
    low = high = longest = 0
    for step in sorted(steps, key=lambda own: sorted(own[:2])):
        start, stop = sorted(step[:2])
        low, high, longest = start, min(high, stop), max(longest, stop - start)
        if not groups or 2 * (high - low) < longest:
            groups.append([])
            high, longest = stop, stop - start
        groups[-1].append(step)
    return groups


def _told(steps: list[_Step], clock: str | None) -> str:
    before, after, finding, stray = min(steps, key=lambda own: abs(own.after - own.before))
    span = f"from {format_time(before, clock)} to {format_time(after, clock)}"
    cause = " The device may have rebooted." * (before - after > SECOND and clock not in _CALENDARS)
    cause = " That is a single stray row." if stray else cause
    if len(steps) == 1:
        return f"{finding}. {'The longest' if finding.count > 1 else 'It'} goes {span}.{cause}"
    names = listing(sorted(str(own.finding.table) for own in steps), 8)
    verb = "jumps" if finding.kind == "jump" else "steps back"
    more = sum(own.finding.count - 1 for own in steps)
    others = f" They have {plural(more, 'shorter one')} too." * bool(more)
    length = format_duration(abs(after - before))
    return f"Time {verb} in {len(steps):,} tables at once, by {length} or more, {span}: {names}.{others}{cause}"
