"""`sensorio decode`."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio import __version__
from sensorio.base.errors import listing, plural
from sensorio.base.times import parse_duration
from sensorio.cli.inputs import (
    FilesArgument,
    ForceOption,
    PortOption,
    SchedulerOption,
    SpecOption,
    TimeOption,
    announce_damage,
    locate_files,
    open_stream,
    time_choice,
    with_progress,
)
from sensorio.cli.terminal import data_output, say

if TYPE_CHECKING:
    from sensorio.decode.selection import Between
    from sensorio.files.locations import Location
    from sensorio.formats.job import Job
    from sensorio.formats.writers.output import Written
    from sensorio.table.log import Log


def decode(
    context: typer.Context,
    files: FilesArgument,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .parquet, .csv, .jsonl or .npz file, a folder, or - for standard output.",
        ),
    ],
    spec: SpecOption = None,
    port: PortOption = None,
    time: TimeOption = None,
    messages: Annotated[
        list[str] | None, typer.Option("--message", "-m", metavar="NAME", help="Only this table. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", "-c", metavar="NAME", help="Only this column. Repeatable.")
    ] = None,
    chosen: Annotated[
        str | None, typer.Option("--format", metavar="FORMAT", help="For a folder (parquet) or standard output (csv).")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="Only rows from this time: an ISO time, -1h before the last row, or 90s after the clock's zero.",
        ),
    ] = None,
    stop: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Only rows up to this time.")] = None,
    last: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only rows this close to the last one, such as 1h.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail, and write nothing, if any byte is skipped.")] = False,
    force: ForceOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Write a log's tables as Parquet, CSV, JSON Lines or npz.

    Several inputs are one stream, with a `file` column.
    """
    from sensorio.decode.selection import Choice
    from sensorio.formats.job import Job
    from sensorio.formats.writers.output import Output, OutputNameError

    if scheduler is not None and "-" in (*files, output):
        raise typer.BadParameter("a cluster cannot use standard input or output; name files", param_hint="--scheduler")
    inputs = locate_files(files)
    files = [location.name for location in inputs]
    sources = [Path(location.path) for location in inputs if not location.system] + ([Path(spec)] if spec else [])
    job = Job(spec, Choice(messages, columns, _between(start, stop, last)), {"port": port, "time": time_choice(time)})
    job = job.with_surveys(inputs)
    fleet = None
    if scheduler is not None:
        from sensorio.dask.decoding import ClusterDecode

        fleet = ClusterDecode(inputs, job, Path(output), __version__)
    force = force or bool(fleet and fleet.made_output())
    try:
        target = Output(data_output() if output == "-" else output, chosen, force=force, protected=sources)
    except OutputNameError as error:
        raise typer.BadParameter(str(error), param_hint="--output") from None
    if fleet and scheduler is not None:
        context.with_resource(fleet).run(scheduler, say, strict=strict)
        if fleet.is_joined(target.format):
            say(f"{output} is up to date")
            raise typer.Exit(int(fleet.failed))
        parts = ((number, part) for number in range(len(inputs)) for part in fleet.parts(number))
    else:
        parts = _decoded(inputs, job, strict=strict)
    with contextlib.closing(parts):
        tables = target.write(parts, files, messages[0] if messages and len(messages) == 1 else None)
    counted = tables.counted.union(fleet.counted() if fleet else ())
    if output != "-":
        say(f"Wrote {plural(tables.rows.total(), 'row')} in {plural(len(tables.rows), 'table')} to {output}")
    if not messages and (unknown := sorted(name for name in counted - tables.rows.keys() if ":" in name)):
        say(f"The spec has no message for {listing(unknown, 6)}; sensorio info counts those frames")
    if spec and tables.uncaptured:
        advice = "so values are missing; check the addresses in the spec"
        say(f"the capture did not poll all of {listing(sorted(tables.uncaptured), 8)}, {advice}", "warning")
    if job.choice.between:
        _remark_on_range(tables)
    if older := [file.name for file in tables.older_files]:
        say(f"{output} also holds files that are not from this run: {listing(older, 6)}", "warning")
    if fleet:
        fleet.note_joined(target.format, tables.files)
        raise typer.Exit(int(fleet.failed))


def _between(start: str | None, stop: str | None, last: str | None) -> Between | None:
    if last is not None:
        if start:
            raise typer.BadParameter("it sets the start too; leave out --from", param_hint="--last")
        if parse_duration(last, "--last") < 0:
            raise typer.BadParameter("give a duration with no sign, such as 1h", param_hint="--last")
        start = f"-{last.strip().lstrip('+')}"
    return (start, stop) if start or stop else None


def _decoded(inputs: list[Location], job: Job, *, strict: bool) -> Generator[tuple[int, Log], None, None]:
    with open_stream(inputs, twice=job.counts_back, apart=True) as stream:
        for reader in stream.readers(job):
            for part in with_progress(reader.parts(), stream):
                yield stream.number, part
            has_data = bool(reader.report.counts or reader.before.tail or reader.after.tail)
            announce_damage(reader.damage(), reader.source.name, has_data=has_data, strict=strict)


def _remark_on_range(tables: Written) -> None:
    timed = [rows for name, rows in tables.rows.items() if name not in tables.timeless]
    if timed and not any(timed):
        advice = "sensorio info shows where each table starts"
        say(f"no row lies within --from and --to; {advice}", "warning")
    if whole := sorted(name for name in tables.timeless if tables.rows[name]):
        say(f"--from and --to keep all rows of tables with no time: {listing(whole, 6)}", "warning")
