"""The arguments and options that several commands share, and what they turn into."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from sensorio.decode.selection import Choice
    from sensorio.files.locations import Location
    from sensorio.formats.job import Job

FileArgument = Annotated[
    str, typer.Argument(metavar="FILE", help="A file, folder, pattern or URL, or - for standard input.")
]
SpecOption = Annotated[
    str | None,
    typer.Option(
        "--spec",
        "-s",
        metavar="SPEC",
        help="A YAML, DBC or MAVLink XML file, or a built-in name. Default: the built-in spec that fits.",
    ),
]
InputFormatOption = Annotated[
    str | None,
    typer.Option("--input-format", metavar="NAME", help="The format of the input. Default: detected from its content."),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]
TextOutput = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="The file to write, or - for standard output.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Run on the Dask cluster at this address, and skip work that is already done."
    ),
]


def check_png(output: Path | None) -> None:
    if output and output.suffix.lower() != ".png":
        raise typer.BadParameter(f"the output is a PNG picture; end its name with .png, unlike {output}")


def input_of(file: str) -> str | IO[bytes]:
    return sys.stdin.buffer if file == "-" else file


def inputs_of(files: list[str]) -> list[Location | IO[bytes]]:
    """List the inputs. A shell expands `log*.bin` with log10 before log2, so names in its order get the natural one."""
    from sensorio.files.order import live_name, natural_order
    from sensorio.formats.streams import locate_logs

    is_series = len({re.sub(r"\d+", "0", live_name(name)) for name in files}) == 1
    is_alphabetical = files in (sorted(set(files)), sorted(set(files), key=lambda name: re.sub(r"[\W_]", "", name)))
    inputs: list[Location | IO[bytes]] = []
    for name in natural_order(files) if is_series and is_alphabetical else files:
        inputs += [sys.stdin.buffer] if name == "-" else locate_logs(name)
    return inputs


def job_of(context: typer.Context, spec: str | None, input_format: str | None, choice: Choice | None = None) -> Job:
    """Return how to read the input. `ReadingCommand` has left the options of the formats in the context."""
    from sensorio.decode.selection import Choice
    from sensorio.formats.job import Job

    return Job(spec, choice or Choice(None, None), context.obj, input_format)
