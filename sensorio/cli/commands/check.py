"""`sensorio check`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from sensorio.base.errors import UsageError
from sensorio.cli.options import (
    FileArgument,
    InputFormatOption,
    SpecOption,
    inputs_of,
    job_of,
)
from sensorio.cli.progress import ProgressBar
from sensorio.cli.terminal import show


def check(
    context: typer.Context,
    file: FileArgument,
    spec: SpecOption = None,
    input_format: InputFormatOption = None,
    max_gap: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="The longest allowed step in time, such as 50ms. Default: from each table's typical step.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with times in ns.")] = False,
) -> None:
    """List values that break the spec, faults in time, and damage. Exits with 1 if there are any."""
    from sensorio.analysis.check.api import check_job, parse_gap

    try:
        parse_gap(max_gap, "it")
    except UsageError as error:
        raise typer.BadParameter(str(error), param_hint="--max-gap") from None
    with ProgressBar() as progress:
        checked = check_job(inputs_of([file]), job_of(context, spec, input_format), max_gap, progress)
    if as_json:
        typer.echo(json.dumps(checked.facts(), indent=2))
    else:
        show(str(checked.outcome))
    if not checked.outcome.ok:
        raise typer.Exit(1)
