"""`sensorio report`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.base.atomic import check_output
from sensorio.cli.options import (
    ForceOption,
    InputFormatOption,
    SpecOption,
    inputs_of,
    job_of,
)
from sensorio.cli.progress import ProgressBar
from sensorio.cli.terminal import say


def report(
    context: typer.Context,
    file: Annotated[
        str,
        typer.Argument(
            metavar="RECORDING|FILE", help="A recording, a file, folder, pattern or URL, or - for standard input."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="HTML", help="The page to write.")],
    spec: SpecOption = None,
    input_format: InputFormatOption = None,
    messages: Annotated[
        list[str] | None, typer.Option("--message", "-m", metavar="NAME", help="Plot only this table. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", "-c", metavar="NAME", help="Plot only this column. Repeatable.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write one HTML page: what is wrong, a timeline, rates, signals and pictures."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"the output is a web page; end its name with .html, unlike {output}")
    check_output(output, force=force, inputs=[Path(name) for name in (file, spec) if name])
    from sensorio.analysis.report.api import write_report
    from sensorio.decode.selection import Choice

    job = job_of(context, spec, input_format, Choice(messages or None, columns or None))
    with ProgressBar() as progress:
        page = write_report(inputs_of([file]), job, output, force=force, progress=progress)
    say(f"Wrote {output}: {page.verdict}")
