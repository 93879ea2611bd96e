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
from sensorio.cli.inputs import (
    ForceOption,
    PortOption,
    Reading,
    SchedulerOption,
    SpecOption,
    TimeOption,
    open_file,
    time_choice,
)
from sensorio.cli.terminal import data_output, say

if TYPE_CHECKING:
    from sensorio.logs.outputs import Tables

Format = enum.StrEnum("Format", "parquet csv jsonl npz")


def decode(
    context: typer.Context,
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Logs, patterns or URLs, gzipped or not, or - for standard input."),
    ],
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
        str | None, typer.Option("--from", metavar="TIME", help="Only rows from this time: 90s, or an ISO time.")
    ] = None,
    stop: Annotated[str | None, typer.Option("--to", metavar="TIME", help="Only rows up to this time.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail, and write nothing, if any byte is skipped.")] = False,
    force: ForceOption = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Write a log's tables as Parquet, CSV, JSON Lines or npz.

    Several inputs are appended to one another, with a `file` column.
    """
    from sensorio.logs.locations import Location, is_url, locate
    from sensorio.logs.outputs import SUFFIXES, Tables, file_name, one_file

    path = Path(output)
    by_suffix = None if output.endswith(("/", "\\")) or path.is_dir() else SUFFIXES.get(path.suffix.lower())
    in_folder = not by_suffix and output != "-"
    if by_suffix and chosen not in (None, by_suffix):
        raise typer.BadParameter(f"{output} would not hold {chosen}; change one of them", param_hint="--format")
    if scheduler is not None and "-" in (*files, output):
        raise typer.BadParameter("a cluster cannot use standard input or output; name files", param_hint="--scheduler")
    if is_url(output):
        raise typer.BadParameter("only inputs may be URLs; give a path, and copy the result", param_hint="--output")
    inputs = [own for name in files for own in ([Location(name, name)] if name == "-" else locate(name))]
    files = [own.name for own in inputs]
    sources = [Path(own.path) for own in inputs if not own.system] + ([Path(spec)] if spec else [])
    between = (start, stop) if start or stop else None
    fleet = None
    if scheduler is not None:
        from sensorio.dask.decoding import Batch
        from sensorio.dask.pieces import Job
        from sensorio.decode.selection import Choice

        fleet = Batch(inputs, Job(spec, Choice(messages, columns, between), port, time_choice(time)), path, __version__)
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
        for number, own in enumerate(inputs):
            if fleet:
                tables.write(number, fleet.parts(number), only)
                continue
            with own.open() if is_url(own.name) else open_file(own.name) as source:
                reading = Reading(source, spec, port, time_choice(time))
                tables.write(number, reading.parts(messages, columns, between), only)
                reading.announce_damage(strict=strict)
                counted |= reading.report.counts.keys()
        if not tables.rows:
            raise UsageError(
                f"the input has only frames with no fields: {listing(sorted(counted))}; nothing was written"
            )
    if output != "-":
        say(f"Wrote {plural(tables.rows.total(), 'row')} in {plural(len(tables.rows), 'table')} to {output}")
    if not messages and (unknown := sorted(name for name in counted - tables.rows.keys() if ":" in name)):
        say(f"The spec has no message for {listing(unknown, 6)}; sensorio info counts those frames")
    if tables.uncaptured:
        advice = "so values are missing; check the addresses in the spec"
        say(f"the capture did not poll all of {listing(sorted(tables.uncaptured), 8)}, {advice}", "warning")
    if between:
        _remark_on_range(tables)
    if in_folder and (older := sorted(old.name for old in path.glob(f"*.{kind}") if old not in written)):
        say(f"{output} also holds files that are not from this run: {listing(older, 6)}", "warning")
    if fleet:
        fleet.note_joined(kind, written if in_folder else [path])
        raise typer.Exit(int(fleet.failed))


def _remark_on_range(tables: Tables) -> None:
    timed = [rows for name, rows in tables.rows.items() if name not in tables.timeless]
    if timed and not any(timed):
        advice = "they count from the clock's zero, and sensorio info shows where each table starts"
        say(f"no row lies within --from and --to; {advice}", "warning")
    if whole := sorted(name for name in tables.timeless if tables.rows[name]):
        say(f"--from and --to keep all rows of tables with no time: {listing(whole, 6)}", "warning")
