"""What the commands share for writing one text."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.cli.terminal import say

TextOutput = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="Where to write it; - is standard output.")
]


def write_text(text: str, output: str, *, force: bool, source: str, summary: str) -> None:
    if output == "-":
        typer.echo(text, nl=False)
        return
    check_output(Path(output), force=force, inputs=[Path(source)])
    with atomic_output(Path(output), force=force) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
    say(f"Wrote {output}: {summary}")
