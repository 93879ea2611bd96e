"""`sensorio decode`."""

from __future__ import annotations

import contextlib
import enum
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

from sensorio import __version__
from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import UsageError, listing, plural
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
    from sensorio.formats.writers.export import Tables

Format = enum.StrEnum("Format", "parquet csv jsonl npz")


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
        Format | None, typer.Option("--format", help="For a folder (parquet) or standard output (csv).")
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
    from sensorio.files.locations import is_url
    from sensorio.formats.job import Job
    from sensorio.formats.writers.export import SUFFIXES, Tables, file_name, one_file

    path = Path(output)
    by_suffix = None if output.endswith(("/", "\\")) or path.is_dir() else SUFFIXES.get(path.suffix.lower())
    in_folder = not by_suffix and output != "-"
    if by_suffix and chosen not in (None, by_suffix):
        raise typer.BadParameter(f"{output} would not hold {chosen}; change one of them", param_hint="--format")
    if scheduler is not None and "-" in (*files, output):
        raise typer.BadParameter("a cluster cannot use standard input or output; name files", param_hint="--scheduler")
    if is_url(output):
        raise typer.BadParameter("only inputs may be URLs; give a path, and copy the result", param_hint="--output")
    inputs = locate_files(files)
    files = [location.name for location in inputs]
    sources = [Path(location.path) for location in inputs if not location.system] + ([Path(spec)] if spec else [])
    job = Job(spec, Choice(messages, columns, _between(start, stop, last)), port, time_choice(time))
    job = job.with_descriptions(inputs)
    fleet = None
    if scheduler is not None:
        from sensorio.dask.decoding import Batch

        fleet = Batch(inputs, job, path, __version__)
    force = force or bool(fleet and fleet.made_output())
    if output != "-":
        check_output(path, force=force, inputs=sources)
    if in_folder and (
        path.is_file() or (path.suffix[1:].isalpha() and not path.is_dir() and not output.endswith(("/", "\\")))
    ):
        raise typer.BadParameter(f"end a file in {listing(SUFFIXES)}, and a folder in /", param_hint="--output")
    kind = by_suffix or str(chosen or ("parquet" if in_folder else "csv"))
    written: list[Path] = []

    def open_in_folder(table: str) -> IO[bytes]:
        # A topic's leading slash would become "_", and Parquet tools pass over files that start so.
        written.append(path / file_name(table.lstrip("/") or table, kind, written))
        check_output(written[-1], force=True, inputs=sources)
        scratch.mkdir(exist_ok=True)
        return (scratch / written[-1].name).open("wb")

    only = messages[0] if messages and len(messages) == 1 and not in_folder else None
    if fleet and scheduler is not None:
        context.with_resource(fleet).run(scheduler, say, strict=strict)
        if fleet.is_joined(kind):
            say(f"{output} is up to date")
            raise typer.Exit(int(fleet.failed))
    counted = set(fleet.counted() if fleet else ())
    with contextlib.ExitStack() as stack:
        scratch = path if output == "-" else stack.enter_context(atomic_output(path, force=force))
        stream = data_output() if not by_suffix else stack.enter_context(scratch.open("wb"))
        tables = stack.enter_context(Tables(kind, open_in_folder if in_folder else one_file(stream), files))
        if fleet:
            for number in range(len(inputs)):
                tables.write(number, fleet.parts(number), only)
        else:
            counted = _write(inputs, job, tables, only, strict=strict)
        if not tables.rows:
            raise UsageError(
                f"the input has only frames with no fields: {listing(sorted(counted))}; nothing was written"
            )
    if output != "-":
        say(f"Wrote {plural(tables.rows.total(), 'row')} in {plural(len(tables.rows), 'table')} to {output}")
    if not messages and (unknown := sorted(name for name in counted - tables.rows.keys() if ":" in name)):
        say(f"The spec has no message for {listing(unknown, 6)}; sensorio info counts those frames")
    if spec and tables.uncaptured:
        advice = "so values are missing; check the addresses in the spec"
        say(f"the capture did not poll all of {listing(sorted(tables.uncaptured), 8)}, {advice}", "warning")
    if job.choice.between:
        _remark_on_range(tables)
    if in_folder and (older := sorted(old.name for old in path.glob(f"*.{kind}") if old not in written)):
        say(f"{output} also holds files that are not from this run: {listing(older, 6)}", "warning")
    if fleet:
        fleet.note_joined(kind, written if in_folder else [path])
        raise typer.Exit(int(fleet.failed))


def _between(start: str | None, stop: str | None, last: str | None) -> Between | None:
    if last is not None:
        if start:
            raise typer.BadParameter("it sets the start too; leave out --from", param_hint="--last")
        if parse_duration(last, "--last") < 0:
            raise typer.BadParameter("give a duration with no sign, such as 1h", param_hint="--last")
        start = f"-{last.strip().lstrip('+')}"
    return (start, stop) if start or stop else None


def _write(inputs: list[Location], job: Job, tables: Tables, only: str | None, *, strict: bool) -> set[str]:
    """Decode the inputs into `tables`, and return the kinds of frame that were found."""
    counted: set[str] = set()
    with open_stream(inputs, twice=job.counts_back, apart=True) as stream:
        for reader in stream.readers(job):
            tables.write(stream.number, with_progress(reader.parts(), stream), only)
            counts = reader.report.counts
            has_data = bool(counts or reader.before.tail or reader.after.tail)
            announce_damage(reader.damage(), reader.source.name, has_data=has_data, strict=strict)
            counted |= counts.keys()
    return counted


def _remark_on_range(tables: Tables) -> None:
    timed = [rows for name, rows in tables.rows.items() if name not in tables.timeless]
    if timed and not any(timed):
        advice = "sensorio info shows where each table starts"
        say(f"no row lies within --from and --to; {advice}", "warning")
    if whole := sorted(name for name in tables.timeless if tables.rows[name]):
        say(f"--from and --to keep all rows of tables with no time: {listing(whole, 6)}", "warning")
