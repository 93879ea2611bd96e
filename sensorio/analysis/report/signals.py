"""The section of a report that plots signals. It chooses which, since a log may have thousands."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import Axis, line_of, signal_plot
from sensorio.analysis.report.rhythm import between
from sensorio.analysis.report.survey import MOST_ELEMENTS, Signal, Stream, Survey
from sensorio.analysis.report.timeline import faults
from sensorio.analysis.report.timing import axis_of, leaves
from sensorio.base.errors import listing, plural
from sensorio.base.markup import Html, shortened, table, tag
from sensorio.base.times import SECOND, tick

MOST_PLOTS, MOST_CHOSEN_PLOTS = 100, 300


def add_signals(page: Page, survey: Survey) -> None:
    """Plot the columns with faults, and then from each table in turn those that vary."""
    streams = [own for own in survey.streams.values() if own.summary.rows and (own.signals or own.unfollowed)]
    ranked = [
        (not _faults(stream, signal), turn, -stream.summary.rows, stream.name, signal.name)
        for stream in streams
        for turn, signal in enumerate(sorted(_worth_a_plot(stream, chosen=survey.chosen), key=_is_a_clock))
    ]
    plotted = {rank[-2:] for rank in sorted(ranked)[: MOST_CHOSEN_PLOTS if survey.chosen else MOST_PLOTS]}
    for stream in streams:
        # Along time, rows whose time is far off or missing do not show, and those after a reboot cover the others.
        along_time = stream.summary.timed > 0.9 * stream.summary.rows and not leaves(stream, axis_of(stream))
        along_time &= stream.child or not stream.rhythm.coarse
        axis = axis_of(stream) if along_time and not stream.rhythm.steps.bounds[0] < -SECOND else None
        plots = [_plot(stream, own, axis) for own in stream.signals.values() if (stream.name, own.name) in plotted]
        rest = f"Not summarised: {listing(stream.unfollowed)}." if stream.unfollowed else ""
        values = table(("column", "unit", ">lowest", ">highest", ">missing", "note"), _values(stream), 3000)
        summary = f"Values of {plural(len(stream.signals) + len(stream.unfollowed), 'column')}, {len(plots)} plotted"
        details = tag("details", tag("summary", summary), values, tag("p", shortened(rest, 2000)))
        page.add("Signals", tag("h3", shortened(stream.name, 200)), *plots, details)
    signals = [signal for stream in streams for signal in stream.signals.values()]
    omissions = {
        "for want of room; choose with --message and --column": len(ranked) - len(plotted),
        "for being constant or a copy of the time": len(signals) - len(ranked),
        "for holding text or dates, or coming after thousands of others": sum(len(own.unfollowed) for own in streams),
    }
    page.left_out += [f"No plot of {plural(count, 'column')}, {why}." for why, count in omissions.items() if count]
    if survey.chosen:
        page.left_out.append("Only the chosen tables and columns are plotted. All were checked.")
    elif long := sum(own.size > len(own.traces) for own in signals):
        page.left_out.append(
            f"Only the first {MOST_ELEMENTS} elements of {plural(long, 'array')} are shown; choose others as --column 'a[9]'."
        )


def _worth_a_plot(stream: Stream, *, chosen: bool) -> Iterator[Signal]:
    return (
        own
        for own in stream.signals.values()
        if chosen or (own.varies and not _is_the_time(own)) or _faults(stream, own)
    )


def _faults(stream: Stream, signal: Signal) -> list[str]:
    return [
        f"{own.count:,} {own.detail}"
        for own in stream.findings
        if own.column == signal.name and own.kind in ("range", "enum")
    ]


def _is_the_time(signal: Signal) -> bool:
    step = float(tick(signal.meaning.unit or "") or 0)
    return bool(step) and all(
        np.allclose(own.values, own.times / step, rtol=1e-14, atol=1e-6) for own in signal.traces.values()
    )


def _is_a_clock(signal: Signal) -> bool:
    """A column that only ever rises, as a time or a counter does, shows little."""
    return all((np.diff(np.clip(own.values, -1e300, 1e300)) > 0).all() for own in signal.traces.values())


def _plot(stream: Stream, signal: Signal, axis: Axis | None) -> Html:
    """Plot along time, or with no `axis`, along the rows."""
    rows, before, after = stream.rhythm.long_steps()
    traces, breaks = list(signal.traces.values()), None
    if axis:
        breaks = rows[np.logical_or(*faults(stream)) | (between(before, after) < -(axis.high - axis.low) / 100)]
    else:
        traces, axis = [own.along_rows() for own in traces], Axis(0, stream.summary.rows - 1)
    wrong, name = _faults(stream, signal), shortened(signal.name, 200)
    plot = signal_plot([line_of(own, axis, breaks) for own in traces], axis, signal.meaning, name, flag=bool(wrong))
    keys = [
        tag("b", f" {shortened(flat.removeprefix(signal.name), 60)}", class_=f"line{number}")
        for number, flat in enumerate(signal.traces if signal.size > 1 else ())
    ]
    return figure(plot, tag("b", name), *keys, shortened(f": {'; '.join(wrong)}", 300) if wrong else "")


def _values(stream: Stream) -> Iterator[tuple[str, ...]]:
    for signal in stream.signals.values():
        names, note = dict(() if signal.meaning.scaled else signal.meaning.enum), "; ".join(_faults(stream, signal))
        for flat, trace in signal.traces.items():
            bounds = ("" if np.isnan(own) else names.get(int(own), f"{own:.10g}") for own in trace.bounds)
            yield flat, signal.meaning.unit or "", *bounds, f"{trace.missing:,}" if trace.missing else "", note
            note = ""
