"""`sensorio decode`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import listing, plural
from sensorio.base.times import parse_duration
from sensorio.cli.options import (
    ForceOption,
    InputFormatOption,
    SchedulerOption,
    SpecOption,
    inputs_of,
    job_of,
)
from sensorio.cli.progress import ProgressBar
from sensorio.cli.terminal import data_output, say

if TYPE_CHECKING:
    from sensorio.decode.selection import Between
    from sensorio.formats.job import Job
    from sensorio.formats.writers.output import Written


def decode(
    context: typer.Context,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders, patterns or URLs, or - for standard input.")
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
    input_format: InputFormatOption = None,
    messages: Annotated[
        list[str] | None, typer.Option("--message", "-m", metavar="NAME", help="Only this table. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", "-c", metavar="NAME", help="Only this column. Repeatable.")
    ] = None,
    output_format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="FORMAT",
            help="The output format, for a folder (default: parquet) or standard output (default: csv).",
        ),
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
    """Write an input's tables as Parquet, CSV, JSON Lines or npz.

    Several inputs are one stream, with a `file` column.
    """
    from sensorio.decode.selection import Choice
    from sensorio.files.locations import Location
    from sensorio.formats.convert import convert, files_used
    from sensorio.formats.writers.output import Output, OutputNameError

    if scheduler is not None and "-" in (*files, output):
        raise typer.BadParameter("a cluster cannot use standard input or output; name files", param_hint="--scheduler")
    inputs = inputs_of(files)
    job = job_of(context, spec, input_format, Choice(messages, columns, _between(start, stop, last)))

    def open_output(is_replaceable: bool = False) -> Output:
        target = data_output() if output == "-" else output
        try:
            return Output(target, output_format, force=force or is_replaceable, protected=files_used(inputs, job))
        except OutputNameError as error:
            raise typer.BadParameter(str(error), param_hint="--output") from None

    if scheduler is None:
        with ProgressBar() as progress:
            result = convert(inputs, job, open_output(), strict=strict, progress=progress)
        _show_written(result, job, output)
        return
    from sensorio.dask.convert import convert_on_cluster

    locations = [source for source in inputs if isinstance(source, Location)]
    written, has_failed = convert_on_cluster(locations, job, Path(output), open_output, scheduler, say, strict=strict)
    if written is None:
        say(f"{output} is up to date")
    else:
        _show_written(written, job, output)
    raise typer.Exit(1 if has_failed else 0)


def _show_written(written: Written, job: Job, output: str) -> None:
    from sensorio.formats.convert import warn_of_surprises

    if output != "-":
        say(f"Wrote {plural(written.rows.total(), 'row')} in {plural(len(written.rows), 'table')} to {output}")
    unknown = sorted(name for name in written.counted - written.rows.keys() if ":" in name)
    if unknown and not job.choice.named:
        say(f"The spec has no message for {listing(unknown, 6)}; sensorio info counts those frames")
    warn_of_surprises(written, job, output)


def _between(start: str | None, stop: str | None, last: str | None) -> Between | None:
    if last is not None:
        if start:
            raise typer.BadParameter("it sets the start too; leave out --from", param_hint="--last")
        if parse_duration(last, "--last") < 0:
            raise typer.BadParameter("give a duration with no sign, such as 1h", param_hint="--last")
        start = f"-{last.strip().lstrip('+')}"
    return (start, stop) if start or stop else None
