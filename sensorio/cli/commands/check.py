"""`sensorio check`."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensorio.base.errors import UsageError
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
from sensorio.cli.terminal import show

if TYPE_CHECKING:
    from sensorio.analysis.check.api import Finding


def check(
    file: LogArgument,
    spec: SpecOption = None,
    port: PortOption = None,
    time: TimeOption = None,
    max_gap: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="The longest allowed step in time, such as 50ms. The default follows from each table's typical step.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with times in ns.")] = False,
) -> None:
    """List values that break the spec, faults in time, and damage. Exits with 1 if there are any."""
    from sensorio.analysis.check.api import check_parts, parse_gap

    try:
        parse_gap(max_gap, "it")
    except UsageError as error:
        raise typer.BadParameter(str(error), param_hint="--max-gap") from None
    with open_stream(locate_files([file])) as stream:
        reading = Reading(stream, spec, port, time_choice(time))
        outcome = check_parts(reading.parts(), reading.spec, max_gap, stream.name)
    if as_json:
        facts = {"file": stream.name, "spec": reading.name, "ok": outcome.ok, "checked": outcome.checked}
        typer.echo(
            json.dumps(facts | {"rows": outcome.rows, "findings": list(map(_facts, outcome.findings))}, indent=2)
        )
    else:
        show(str(outcome))
    if not outcome.ok:
        raise typer.Exit(1)


def _facts(finding: Finding) -> dict[str, Any]:
    """JSON has no NaN or infinity, so those become text."""
    examples = [e._asdict() | ({} if math.isfinite(e.value) else {"value": str(e.value)}) for e in finding.examples]
    return vars(finding) | {"examples": examples}
