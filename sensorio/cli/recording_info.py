"""`sensorio info` for a recording."""

from __future__ import annotations

import json

import typer

from sensorio.analysis.summary import TableSummary
from sensorio.base.errors import plural
from sensorio.cli.terminal import show, show_table
from sensorio.cli.timing import timing_cells
from sensorio.recording.recording import Recording
from sensorio.recording.sample_counts import count_samples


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
