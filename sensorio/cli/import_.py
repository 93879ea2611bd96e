"""`sensorio import`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from sensorio.cli.inputs import ForceOption
from sensorio.cli.outputs import TextOutput, write_text


def _option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_C = "C and C++ headers"


def import_(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A C or C++ header.")],
    output: TextOutput = "-",
    force: ForceOption = False,
    struct: Annotated[str | None, _option(_C, "NAME", "The struct's typedef name or tag.", "--struct")] = None,
    layout: Annotated[
        str | None, _option(_C, "TARGET", "The compiler's target, such as arm or x86_64.", "--layout")
    ] = None,
    endian: Annotated[
        str | None, _option(_C, "ORDER", "little or big, if the firmware swaps bytes.", "--endian")
    ] = None,
    include: Annotated[
        list[str] | None, _option(_C, "FOLDER", "Where to look for includes.", "-I", "--include")
    ] = None,
    define: Annotated[list[str] | None, _option(_C, "NAME[=VALUE]", "Define a macro.", "-D", "--define")] = None,
    undefine: Annotated[
        list[str] | None, _option(_C, "NAME", "State that a macro is not defined.", "-U", "--undefine")
    ] = None,
    counts: Annotated[
        list[str] | None, _option(_C, "ARRAY=FIELD", "The counter of a flexible array.", "--count")
    ] = None,
) -> None:
    """Write a spec from another description of the bytes."""
    given = {
        name: value
        for name, value in locals().items()
        if value is not None and name not in ("source", "output", "force")
    }
    from sensorio.importers.dispatch import import_text

    if counts:
        given["counts"] = _pairs(counts, "--count")
    text, spec = import_text(source, **given)
    write_text(text, output, force=force, source=source, summary=repr(spec).strip("<>").partition(": ")[2])


def _pairs(values: list[str], option: str) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise typer.BadParameter("write it as NAME=VALUE", param_hint=option)
    return {name.strip(): rest.strip() for name, _, rest in (value.partition("=") for value in values)}
