"""`sensorio info`.

`sensorio info` for a recording.
"""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.analysis.summary import TableSummary
from sensorio.base.errors import plural
from sensorio.cli.inputs import (
    LogArgument,
    PortOption,
    Reading,
    SpecOption,
    TimeOption,
    locate_files,
    open_stream,
    time_choice,
)
from sensorio.cli.terminal import show, show_table, timing_cells
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import count_samples

if TYPE_CHECKING:
    from sensorio.analysis.summary import TableSummary


def show_recording(file: str, *, as_json: bool) -> None:
    """Show each stream on the common clock, and then the samples, which may well be what is wrong."""
    recording, streams = Recording(file), {}
    for name, table in recording.items():
        streams[name] = TableSummary()
        streams[name].add(table)
    if not as_json:
        show(f"{file}: a recording of {plural(len(streams), 'stream')}\n", bold=True)
        show_table(
            ("stream", "holds", ">rows", ">rate", ">start", ">span", "clock"),
            ((name, recording.opened[name].kind, f"{own.rows:,}", *timing_cells(own)) for name, own in streams.items()),
        )
        for note in recording.notes:
            show(f"  {note}")
    counts = count_samples(recording) if recording.plan.sample else {}
    if as_json:
        facts = {
            name: {
                "kind": recording.opened[name].kind,
                "rows": own.rows,
                "rate_hz": own.rate,
                "start": own.start,
                "end": own.end,
            }
            for name, own in streams.items()
        }
        whole = {"file": file, "clock": recording.clock, "streams": facts, "notes": recording.notes, "samples": counts}
        typer.echo(json.dumps(whole, indent=2))
    elif counts:
        show()
        show_table(("samples", ">count"), ((what, f"{count:,}") for what, count in counts.items()))


_MOST_GAPS = 10


def info(
    file: LogArgument,
    spec: SpecOption = None,
    port: PortOption = None,
    time: TimeOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every gap and times in ns.")] = False,
) -> None:
    """Show a log's tables, counts, rates and damage; or a recording's streams and samples."""
    from sensorio.analysis.summary import summarise
    from sensorio.formats.raw.recognition import is_recording
    from sensorio.formats.registry import format_of

    with open_stream(locate_files([file])) as stream:
        source = stream.source
        if spec is None and stream.is_one_file and source.path and is_recording(source.head):
            show_recording(file, as_json=as_json)
            return
        times = time_choice(time)
        if format_of(source, spec).name == "ros":  # An overview needs some time, and says which it shows.
            times = {"*": "recording"} | (times or {})
        reading = Reading(stream, spec, port, times)
        tables = summarise(reading.parts(columns=["time"]), reading.spec)
        if as_json:
            _show_json(reading, tables, times)
        elif reading.report.counts:
            _show_text(reading, tables)
            if times:
                own = "".join(f", {kind} for {topic}" for topic, kind in times.items() if topic != "*")
                show()
                show(
                    f"Time: {times['*']}{own}. --time chooses header or recording; a topic with no header has only recording."
                )
        reading.announce_damage()


def _show_json(reading: Reading, tables: dict[str, TableSummary], times: dict[str, str] | None) -> None:
    report = reading.report
    facts = {
        "file": reading.file,
        "spec": reading.name,
        "total_bytes": report.total_bytes,
        "decoded_bytes": report.decoded_bytes,
        "tables": {
            name: {
                "rows": table.rows,
                "rate_hz": table.rate,
                "start": table.start,
                "end": table.end,
                "clock": table.clock,
            }
            for name, table in tables.items()
        },
        "counts": report.counts,
        "notes": report.notes,
        "warnings": report.warnings,
        "gaps": [asdict(gap) for gap in report.gaps],
    }
    typer.echo(json.dumps(facts | ({"time": times} if times else {}), indent=2))


def _show_text(reading: Reading, tables: dict[str, TableSummary]) -> None:
    from sensorio.table.log import gaps_of

    report = reading.report
    gaps = gaps_of(report)
    damage = f"{plural(gaps.size, 'byte')} skipped in {plural(len(gaps), 'gap')}" if len(gaps) else "no damage"
    if report.total_bytes is None:
        size, damage = plural(sum(report.counts.values()), "frame"), f"{plural(len(gaps), 'gap')} noticed"
    else:
        size = plural(report.total_bytes, "byte")
    show(f"{reading.file}: {size} of {reading.name}, {damage}", bold=True)
    if tables:
        show()
        titles = ("table", ">rows", ">rate", ">start", ">span", "clock")
        show_table(
            titles,
            ((name, f"{table.rows:,}", *timing_cells(table)) for name, table in tables.items()),
        )
    if others := [(name, f"{count:,}") for name, count in report.counts.items() if name not in tables]:
        show()
        show_table(("other frames", ">count"), others)
    if report.notes:
        show()
        show_table(("note", ">count"), ((note, f"{count:,}") for note, count in report.notes.items()))
    if len(gaps):
        show()
        show_table(
            (">gap at", ">bytes", "reason"),
            ((f"{g.offset:,}", f"{g.length:,}", g.reason) for g in gaps.first(_MOST_GAPS)),
        )
        if len(gaps) > _MOST_GAPS:
            show(f"  and {len(gaps) - _MOST_GAPS:,} more, which --json lists")
