"""`sensorio export`."""

from __future__ import annotations

from typing import Annotated

import typer

from sensorio.cli.options import ForceOption, TextOutput
from sensorio.cli.terminal import write_text


def export(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file or a built-in name.")],
    output: TextOutput = "-",
    force: ForceOption = False,
) -> None:
    """Write a spec as a C header that asserts every size and offset."""
    from sensorio.spec.compile.c_header import c_header
    from sensorio.spec.load.api import load_spec

    loaded = load_spec(spec)
    write_text(c_header(loaded), output, force=force, source=spec, summary=f"the structs of {loaded.name}")
