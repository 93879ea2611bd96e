"""The sections of a report that are about time, and the faults of tables in words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sensorio.analysis.report.damage import Placed
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import Axis, line_of, signal_plot
from sensorio.analysis.report.rhythm import MOST_STEPS, between
from sensorio.analysis.report.survey import Stream, Survey
from sensorio.analysis.report.timeline import MOST_LANES, faults, timeline
from sensorio.base.errors import listing, plural
from sensorio.base.markup import shortened, table, tag
from sensorio.base.times import SECOND, format_duration, format_time
from sensorio.spec.structs import Meaning

_MOST_STEP_PLOTS = 8
_MOST_ROWS = 500


def paced(survey: Survey) -> list[Stream]:
    """Give the streams that have times of their own."""
    return [own for own in survey.streams.values() if own.rhythm.ends and not own.child]


def axis_of(stream: Stream) -> Axis:
    return Axis.of(stream.known_times(), stream.summary.clock)


def add_problems(page: Page, survey: Survey) -> None:
    """Say what is wrong with the tables: failed polls, then values, then time."""
    for name, own in survey.streams.items():
        if own.failures:
            reasons = listing(f"{count:,} {why}" for why, count in own.failures.most_common())
            first, last = (format_time(int(t), "utc") for t in own.polls.times[own.polls.values > 0][[0, -1]])
            share = f"{own.failures.total():,} of {plural(own.summary.rows, 'poll')}"
            page.problems.append(f"{name}: {share} failed ({reasons}), from about {first} to {last}")
    findings = [(finding, own) for own in survey.streams.values() for finding in own.findings]
    order = ["range", "enum", "backwards", "jump", "stall", "non-finite"]
    for finding, own in sorted(findings, key=lambda pair: order.index(pair[0].kind)):
        text = str(finding)
        if finding.kind in ("jump", "backwards"):
            _, before, after = own.rhythm.long_steps()
            worst = (between(before, after) * (1 if finding.kind == "jump" else -1)).argmax()
            start, stop = (format_time(int(times[worst]), own.summary.clock) for times in (before, after))
            text += f". The longest goes from {start} to {stop}."
            if finding.kind == "backwards" and int(before[worst]) - int(after[worst]) > SECOND:
                text += " The device may have rebooted."
        page.problems.append(text)


def add_timelines(page: Page, survey: Survey, damage: Sequence[Placed] = (), damage_clock: str | None = None) -> None:
    """Draw one timeline for each clock, since nothing says how two clocks relate."""
    streams = paced(survey)
    shown = sorted(streams, key=lambda own: not (own.findings or own.failures))[:MOST_LANES]
    if len(streams) > len(shown):
        page.left_out.append(f"The timeline has {len(shown)} of {len(streams):,} tables, those with faults first.")
    for clock in dict.fromkeys(own.summary.clock for own in shown):
        group = [own for own in streams if own in shown and own.summary.clock == clock]
        running = [own for own in group if own.summary.timed > 1] or group  # A lone row is often from long before.
        axis = Axis.of(np.concatenate([own.known_times() for own in running]), clock)
        placed = [own for own in damage if clock == damage_clock and (own.before, own.after) != (None, None)]
        page.add("Timeline", timeline(group, axis, placed))
        if strays := [own.name for own in group if leaves(own, axis)]:
            page.add("Timeline", tag("p", f"Some times of {listing(strays, 8)} lie outside this picture."))
    if crowded := [own.name for own in shown if max(own.count("jump"), own.count("backwards")) > MOST_STEPS]:
        page.left_out.append(
            f"Only the {MOST_STEPS:,} longest gaps and steps back of {listing(crowded, 8)} are marked."
        )
    if untimed := [name for name, own in survey.streams.items() if not own.rhythm.ends]:
        page.add("Timeline", tag("p", f"With no times, and so no lane: {listing(untimed)}."))


def leaves(stream: Stream, axis: Axis) -> bool:
    """Tell whether some of its times are outside a picture."""
    start, end = stream.summary.start, stream.summary.end
    return start is not None and end is not None and (start < axis.low or end > axis.high)


def add_rates(page: Page, survey: Survey) -> None:
    titles = ("table", ">rows", ">rate", ">jitter", ">longest step", ">gaps", ">steps back", ">start", ">span", "clock")
    page.add(
        "Rates and jitter",
        table(titles, map(_rate_cells, survey.streams.values()), _MOST_ROWS),
        tag(
            "p",
            tag(
                "small", "Jitter is the standard deviation of the step from row to row. It and the rate leave out gaps."
            ),
        ),
    )
    uneven = [own for own in paced(survey) if own.rhythm.steps.bounds[0] < 0.999 * own.rhythm.steps.bounds[1]]
    uneven.sort(key=lambda own: (not any(mask.any() for mask in faults(own)), -own.summary.rows))
    for own in uneven[:_MOST_STEP_PLOTS]:
        axis = axis_of(own)
        x, y = line_of(own.rhythm.steps, axis)
        plot = signal_plot(
            [(x, np.where(y < 0, np.nan, y / 1e6))], axis, Meaning(unit="ms"), "Steps in time", flag=False
        )
        page.add("Rates and jitter", figure(plot, tag("b", shortened(own.name, 200)), ": step from row to row"))
    if len(uneven) > _MOST_STEP_PLOTS:
        page.left_out.append(f"Steps are plotted for {_MOST_STEP_PLOTS} of {len(uneven):,} tables whose step varies.")


def _rate_cells(stream: Stream) -> tuple[str, ...]:
    summary, cells = stream.summary, [""] * 8
    if summary.start is not None and summary.end is not None and not stream.child:
        step, jitter = stream.rhythm.ordinary(stream.count("jump")) or (0, 0)
        if step >= 1:
            rate = f"{SECOND / step:,.0f}" if step <= SECOND / 1000 else f"{SECOND / step:.4g}"
            cells[:3] = f"{rate} Hz", format_duration(jitter), format_duration(stream.rhythm.steps.bounds[1])
        cells[3:5] = (f"{count:,}" if count else "" for count in map(stream.count, ("jump", "backwards")))
        span = format_duration(summary.end - summary.start) if summary.rate else ""
        cells[5:] = format_time(summary.start, summary.clock), span, summary.clock or ""
    return stream.name, f"{summary.rows:,}", *cells
