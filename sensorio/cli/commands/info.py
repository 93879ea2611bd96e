"""`sensorio info`."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import plural
from sensorio.base.times import format_duration, format_time
from sensorio.cli.options import (
    FileArgument,
    InputFormatOption,
    SpecOption,
    inputs_of,
    job_of,
)
from sensorio.cli.progress import ProgressBar
from sensorio.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from sensorio.analysis.info import FileInfo, RecordingInfo
    from sensorio.analysis.summary import TableSummary
    from sensorio.table.log import Report

_MOST_GAPS = 10
_TIMING = (">rate", ">start", ">span", "clock")


def info(
    context: typer.Context,
    file: FileArgument,
    spec: SpecOption = None,
    input_format: InputFormatOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every gap and times in ns.")] = False,
) -> None:
    """Show a file's tables, clouds or images, with rates and damage; or a recording's streams and samples."""
    from sensorio.analysis.info import FileInfo, describe

    with ProgressBar() as progress:
        found = describe(inputs_of([file]), job_of(context, spec, input_format), progress)
    if as_json:
        typer.echo(json.dumps(found.facts(), indent=2))
    elif not isinstance(found, FileInfo):
        _show_recording(found)
    elif found.has_data:
        _show_file(found)
    if isinstance(found, FileInfo) and found.damage:
        if not found.has_data:
            raise found.damage
        say(str(found.damage), "warning")


def _show_recording(recording: RecordingInfo) -> None:
    show(f"{recording.file}: a recording of {plural(len(recording.streams), 'stream')}", bold=True)
    rows = [(name, stream.kind, *_cells(stream.table)) for name, stream in recording.streams.items()]
    _show_section(("stream", "holds", ">rows", *_TIMING), rows)
    for note in recording.notes:
        show(f"  {note}")
    _show_counts("samples", recording.count_samples())


def _show_file(found: FileInfo) -> None:
    from sensorio.table.log import gaps_of

    report = found.report
    show(f"{found.file}: {_headline(report, found.spec) if report else found.title}", bold=True)
    _show_section(("table", ">rows", *_TIMING), [(name, *_cells(table)) for name, table in found.tables.items()])
    rows = [(name, series.kind, *_cells(series.table), series.first) for name, series in found.series.items()]
    _show_section(("series", "holds", ">count", *_TIMING, "first item"), rows)
    if report:
        listed = found.tables.keys() | found.series.keys()
        _show_counts("other frames", {name: count for name, count in report.counts.items() if name not in listed})
        _show_counts("note", report.notes)
        gaps = [(f"{gap.offset:,}", f"{gap.length:,}", gap.reason) for gap in gaps_of(report).first(_MOST_GAPS)]
        _show_section((">gap at", ">bytes", "reason"), gaps)
        if len(gaps_of(report)) > _MOST_GAPS:
            show(f"  and {len(gaps_of(report)) - _MOST_GAPS:,} more, which --json lists")
    for remark in found.remarks:
        show(f"\n{remark}")


def _headline(report: Report, name: str) -> str:
    from sensorio.formats.damage import summarise_gaps
    from sensorio.table.log import gaps_of

    gaps = gaps_of(report)
    if report.total_bytes is None:
        return f"{plural(sum(report.counts.values()), 'frame')} of {name}, {plural(len(gaps), 'gap')} noticed"
    damage = f"skipped {summarise_gaps(report, whole=False)}" if len(gaps) else "no damage"
    return f"{plural(report.total_bytes, 'byte')} of {name}, {damage}"


def _cells(table: TableSummary) -> tuple[str, ...]:
    """Return a table's rows, rate, start, span and clock."""
    from sensorio.analysis.summary import format_rate

    if table.start is None or table.end is None:
        return f"{table.rows:,}", "", "", "", ""
    span = format_duration(table.end - table.start) if table.end > table.start else ""
    return f"{table.rows:,}", format_rate(table.rate), format_time(table.start, table.clock), span, table.clock or ""


def _show_counts(title: str, counts: Mapping[str, int]) -> None:
    _show_section((title, ">count"), [(name, f"{count:,}") for name, count in counts.items()])


def _show_section(titles: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        show()
        show_table(titles, rows)
