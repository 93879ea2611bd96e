"""The report of a recording. A sample that cannot be made is a finding here, and not an error."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from sensorio.analysis.check.api import check_parts
from sensorio.analysis.draw.preview import drawn_samples
from sensorio.analysis.report.collector import Collector
from sensorio.analysis.report.damage import Damage
from sensorio.analysis.report.page import Page, bullets, figure
from sensorio.analysis.report.plots import Axis, line_of, picture, signal_plot
from sensorio.analysis.report.recorded_damage import damage_in
from sensorio.analysis.report.sections.damage import add_damage
from sensorio.analysis.report.sections.pictures import add_series
from sensorio.analysis.report.sections.problems import add_problems
from sensorio.analysis.report.sections.signals import add_signals
from sensorio.analysis.report.sections.timing import add_rates, add_timelines
from sensorio.analysis.report.thinning import Trace
from sensorio.base.errors import SensorioError, listing, plural
from sensorio.base.mapped import blocks
from sensorio.base.markup import shortened, table, tag
from sensorio.base.times import NO_TIME, format_duration
from sensorio.recording.inputs.scene.cloud import CloudInput
from sensorio.recording.inputs.scene.image import ImageInput
from sensorio.recording.recording import Recording
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.samples.samples import count_samples, sampler_of
from sensorio.recording.samples.selection import incomplete_in
from sensorio.spec.structs import Meaning
from sensorio.table.log import Gaps, Log, Report
from sensorio.table.table import Table, columns_of

_BLOCK = 1 << 17
_SAMPLES_DRAWN, _MOST_PICTURES, _MOST_AGE_PLOTS = 3, 24, 24


def add_tables(page: Page, collector: Collector, tables: Mapping[str, Table], damage: Sequence[Damage] = ()) -> None:
    """Collect and check whole tables, and add the sections on their time."""
    empty = {name: rows for name, rows in tables.items() if not len(rows)}
    page.problems += [f"{name}: it has no rows" for name in empty]
    findings = check_parts(collector.watch(_parts(tables)), None).findings if len(empty) < len(tables) else ()
    collector.finish(findings, empty)
    add_problems(page, collector)
    add_timelines(page, collector, damage)
    add_damage(page, damage)
    add_rates(page, collector)


def add_recording(page: Page, collector: Collector, recording: Recording) -> None:
    clock = f", on the clock {recording.clock}" if recording.clock else ""
    page.subject = f"A recording of {plural(len(recording), 'stream')}{clock}."
    page.checked = "Checked the streams for damage, ranges, enums and faults in time after their clocks were corrected"
    page.checked += ", and the samples for missing inputs." if recording.plan.sample else ". It states no sample."
    # Labels come when something happens, so their steps say nothing.
    tables = {name: recording[name] for name, opened in recording.opened.items() if not opened.labels}
    add_tables(page, collector, tables, damage_in(page, recording))
    if labels := [name for name, opened in recording.opened.items() if opened.labels]:
        page.left_out.append(f"The labels of {listing(labels)} are not checked or timed; sensorio labels checks them.")
    clocks = (
        (name, format_duration(clock.shift) if clock.shift else "", ", ".join(f"{ppm:g} ppm" for ppm in clock.drift))
        for name, clock in recording.plan.clocks.items()
    )
    if stated := [row for row in clocks if any(row[1:])]:
        page.add("Clocks", table(("stream", ">stated shift", ">stated drift"), stated))
    page.add("Clocks", bullets(recording.notes or ["No row had to be sorted or left out, and no clock was fitted."]))
    drawn: set[str] = set()
    if recording.plan.sample:
        with _errors_as_problems(page, "The samples cannot be made"):
            sampler = sampler_of(recording)
            _add_ages(page, sampler, recording.clock)
            _add_counts(page, sampler, count_samples(recording))
            drawn = _add_samples(page, sampler, recording)
    _add_items(page, recording, drawn)
    add_signals(page, collector)


@contextlib.contextmanager
def _errors_as_problems(page: Page, lead: str) -> Iterator[None]:
    try:
        yield
    except SensorioError as error:
        page.problems.insert(0, f"{lead}: {error}")


def _block(name: str, whole: Table, rows: slice) -> Table:
    columns = {key: column.take(rows) for key, column in columns_of(whole).items()}
    time = None if whole.time is None else np.ascontiguousarray(whole.time[rows])
    return Table(name, columns, len(range(len(whole))[rows]), time, whole.clock, rows.start)


def _parts(tables: Mapping[str, Table]) -> Iterator[Log]:
    for name, whole in tables.items():
        for rows in blocks(len(whole), _BLOCK):
            yield Log({name: _block(name, whole, rows)}, Report(0, Gaps(), {name: 1}, {}))


def _add_counts(page: Page, sampler: Sampler, counts: dict[str, int]) -> None:
    rows = (("usable, before any split" if what == "all" else what, f"{count:,}") for what, count in counts.items())
    page.add("Samples", table(("samples", ">count"), rows))
    total = sampler.candidate_count
    for input_ in sampler.inputs:
        for outcome in ("dropped", "masked"):
            if count := counts.get(f"{outcome}: {incomplete_in(input_.name)}"):
                share = f"{count:,} of {plural(total, 'sample')} ({count / total:.1%})"
                page.problems.append(f"{share} {outcome} as {incomplete_in(input_.name)}: {input_.why_incomplete()}")


def _spatial(sampler: Sampler) -> list[CloudInput | ImageInput]:
    return [*sampler.scenes.clouds.values(), *sampler.scenes.images.values()] if sampler.scenes else []


def _ages(sampler: Sampler) -> dict[str, tuple[Trace, float]]:
    """Return the age in nanoseconds of each input's row at each instant, dropped or not, and the sum of those ages."""
    found: dict[str, tuple[Trace, float]] = {}
    for part in blocks(sampler.candidate_count, _BLOCK):
        query = sampler.instants.query(np.arange(part.start, part.stop) * sampler.stride)
        times = sampler.shown(query.time) if sampler.timed else query.number
        ages = {input_.name: input_.matcher.find(query)[1] for input_ in sampler.signals}
        for input_ in _spatial(sampler):
            for finder in input_.finders:
                label = f"{input_.name}: {finder.name}" if len(input_.finders) > 1 else input_.name
                ages[label] = finder.last(query, 1).ages
        for name, age in ages.items():
            trace, total = found.get(name) or (Trace(), 0.0)
            trace.add(times, np.where(age == NO_TIME, np.nan, age))
            found[name] = trace, total + float(age[age != NO_TIME].sum(dtype=np.float64))
    return found


def _add_ages(page: Page, sampler: Sampler, clock: str | None) -> None:
    rows = []
    plots: list[str] = []
    for name, (trace, total) in _ages(sampler).items():
        matched = trace.count - trace.missing
        low, high = trace.bounds
        spread = map(format_duration, (low, total / matched, high)) if matched else ("",) * 3
        rows.append((name, f"{matched:,}", f"{trace.missing:,}", *spread))
        if matched and (low < high or trace.missing) and len(plots) < _MOST_AGE_PLOTS:
            axis = Axis.of(trace.times, clock) if sampler.timed else Axis(0, int(trace.times[-1]))
            x, y = line_of(trace, axis)
            plot = signal_plot([(x, y / 1e6)], axis, Meaning(unit="ms"), "Ages", flag=False)
            plots.append(figure(plot, tag("b", shortened(name, 200)), ": age, with a break where nothing matched"))
    meaning = tag(
        "p", "An age is how long before the wanted instant the matched row was taken. A later row's is negative."
    )
    titles = ("input", ">matched", ">unmatched", ">lowest age", ">mean", ">highest")
    page.add("Alignment", meaning, table(titles, rows), *plots)


def _add_samples(page: Page, sampler: Sampler, recording: Recording) -> set[str]:
    """Draw some samples with their overlays, and return the streams that they show."""
    streams = {finder.name for input_ in _spatial(sampler) for finder in input_.finders}
    count = min(_SAMPLES_DRAWN, max(1, _MOST_PICTURES // max(len(streams), 1)))
    for title, tiles in drawn_samples(recording, count, augment=False) if streams else ():
        figures = []
        for name, pixels in tiles:
            caption = shortened(f"{title}: {name}", 200)
            figures.append(figure(picture(pixels, caption, photo=True), caption))
        page.add("Pictures", tag("div", *figures))
    return streams


def _add_items(page: Page, recording: Recording, drawn: set[str]) -> None:
    """Draw the middle item of each stream of clouds or images that no sample shows."""
    names = [
        name for name, opened in recording.opened.items() if opened.kind in ("clouds", "images") and name not in drawn
    ]
    for name in names[:_MOST_PICTURES]:
        opened = recording.opened[name]
        with _errors_as_problems(page, f"{name} cannot be drawn"):
            add_series(page, name, opened.kind, opened.items or ())
    if len(names) > _MOST_PICTURES:
        page.left_out.append(f"No picture of {plural(len(names) - _MOST_PICTURES, 'more stream')}.")
