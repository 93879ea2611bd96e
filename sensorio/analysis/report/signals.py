"""The section of a report that plots signals. It chooses which, since a log may have thousands."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sensorio.analysis.report.collector import MOST_ELEMENTS, Collector, Signal, TableStats
from sensorio.analysis.report.page import Page, figure
from sensorio.analysis.report.plots import Axis, line_of, signal_plot
from sensorio.analysis.report.timeline import axis_of, exceeds, faults
from sensorio.analysis.report.traces import time_difference
from sensorio.base.errors import listing, plural
from sensorio.base.markup import Html, shortened, table, tag
from sensorio.base.times import SECOND, tick

MOST_PLOTS, MOST_CHOSEN_PLOTS = 100, 300


def add_signals(page: Page, collector: Collector) -> None:
    """Plot the columns with faults, and then from each table in turn those that vary."""
    tables = [stats for stats in collector.stats.values() if stats.summary.rows and (stats.signals or stats.untraced)]
    ranked = [
        (not _faults(stats, signal), turn, -stats.summary.rows, stats.name, signal.name)
        for stats in tables
        for turn, signal in enumerate(sorted(_worth_a_plot(stats, chosen=collector.chosen), key=_is_a_clock))
    ]
    plotted = {rank[-2:] for rank in sorted(ranked)[: MOST_CHOSEN_PLOTS if collector.chosen else MOST_PLOTS]}
    for stats in tables:
        # Along time, rows whose time is far off or missing do not show, and those after a reboot cover the others.
        fits_axis = stats.summary.timed > 0.9 * stats.summary.rows and not exceeds(stats, axis_of(stats))
        is_fine = stats.child or not stats.timing.coarse
        has_reboot = stats.timing.steps.bounds[0] < -SECOND
        axis = axis_of(stats) if fits_axis and is_fine and not has_reboot else None
        plots = [_plot(stats, signal, axis) for name, signal in stats.signals.items() if (stats.name, name) in plotted]
        rest = f"Not summarised: {listing(stats.untraced)}." if stats.untraced else ""
        values = table(("column", "unit", ">lowest", ">highest", ">missing", "note"), _values(stats), 3000)
        summary = f"Values of {plural(len(stats.signals) + len(stats.untraced), 'column')}, {len(plots)} plotted"
        details = tag("details", tag("summary", summary), values, tag("p", shortened(rest, 2000)))
        page.add("Signals", tag("h3", shortened(stats.name, 200)), *plots, details)
    signals = [signal for stats in tables for signal in stats.signals.values()]
    omissions = {
        "for want of room; choose with --message and --column": len(ranked) - len(plotted),
        "for being constant or a copy of the time": len(signals) - len(ranked),
        "for holding text or dates, or coming after thousands of others": sum(len(stats.untraced) for stats in tables),
    }
    page.left_out += [f"No plot of {plural(count, 'column')}, {why}." for why, count in omissions.items() if count]
    if collector.chosen:
        page.left_out.append("Only the chosen tables and columns are plotted. All were checked.")
    elif long := sum(signal.size > len(signal.traces) for signal in signals):
        page.left_out.append(
            f"Only the first {MOST_ELEMENTS} elements of {plural(long, 'array')} are shown; choose others as --column 'a[9]'."
        )


def _worth_a_plot(stats: TableStats, *, chosen: bool) -> Iterator[Signal]:
    for signal in stats.signals.values():
        if chosen or (signal.varies and not _is_the_time(signal)) or _faults(stats, signal):
            yield signal


def _faults(stats: TableStats, signal: Signal) -> list[str]:
    return [
        f"{finding.count:,} {finding.detail}"
        for finding in stats.findings
        if finding.column == signal.name and finding.kind in ("range", "enum")
    ]


def _is_the_time(signal: Signal) -> bool:
    step = float(tick(signal.meaning.unit or "") or 0)
    return bool(step) and all(
        np.allclose(trace.values, trace.times / step, rtol=1e-14, atol=1e-6) for trace in signal.traces.values()
    )


def _is_a_clock(signal: Signal) -> bool:
    """A column that only ever rises, as a time or a counter does, shows little."""
    return all((np.diff(np.clip(trace.values, -1e300, 1e300)) > 0).all() for trace in signal.traces.values())


def _plot(stats: TableStats, signal: Signal, axis: Axis | None) -> Html:
    """Plot along time, or with no `axis`, along the rows."""
    rows, before, after = stats.timing.long_steps()
    traces = list(signal.traces.values())
    breaks = None
    if axis:
        breaks = rows[np.logical_or(*faults(stats)) | (time_difference(before, after) < -(axis.high - axis.low) / 100)]
    else:
        traces = [trace.along_rows() for trace in traces]
        axis = Axis(0, stats.summary.rows - 1)
    wrong = _faults(stats, signal)
    name = shortened(signal.name, 200)
    plot = signal_plot([line_of(trace, axis, breaks) for trace in traces], axis, signal.meaning, name, flag=bool(wrong))
    keys = [
        tag("b", f" {shortened(flat.removeprefix(signal.name), 60)}", class_=f"line{number}")
        for number, flat in enumerate(signal.traces if signal.size > 1 else ())
    ]
    return figure(plot, tag("b", name), *keys, shortened(f": {'; '.join(wrong)}", 300) if wrong else "")


def _values(stats: TableStats) -> Iterator[tuple[str, ...]]:
    for signal in stats.signals.values():
        names = {} if signal.meaning.scaled else dict(signal.meaning.enum)
        note = "; ".join(_faults(stats, signal))
        for flat, trace in signal.traces.items():
            bounds = ("" if np.isnan(bound) else names.get(int(bound), f"{bound:.10g}") for bound in trace.bounds)
            yield flat, signal.meaning.unit or "", *bounds, f"{trace.missing:,}" if trace.missing else "", note
            note = ""
