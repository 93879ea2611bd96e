"""`sensorio import`."""

from __future__ import annotations

from typing import Annotated, Any

import typer

from sensorio.cli.options import ForceOption, TextOutput
from sensorio.cli.terminal import write_text


def _option(panel: str, metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


_SOURCES = "Headers and PLC sources"
_C = "C and C++ headers"
_PLC = "PLC sources"
_TABLES = "Register maps and tag tables (for what the file leaves open)"


def import_(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE",
            help="A C or C++ header, a DBC, a MAVLink dialect, a TIA or IEC source, or a CSV or xlsx table.",
        ),
    ],
    output: TextOutput = "-",
    force: ForceOption = False,
    struct: Annotated[str | None, _option(_SOURCES, "NAME", "The struct, type or data block.", "--struct")] = None,
    layout: Annotated[
        str | None, _option(_SOURCES, "TARGET", "The target, such as arm, x86_64 or twincat3.", "--layout")
    ] = None,
    endian: Annotated[
        str | None, _option(_C, "ORDER", "little or big, if the firmware swaps bytes.", "--endian")
    ] = None,
    include: Annotated[
        list[str] | None, _option(_SOURCES, "FOLDER", "Where to look for includes and types.", "-I", "--include")
    ] = None,
    define: Annotated[list[str] | None, _option(_C, "NAME[=VALUE]", "Define a macro.", "-D", "--define")] = None,
    undefine: Annotated[
        list[str] | None, _option(_C, "NAME", "State that a macro is not defined.", "-U", "--undefine")
    ] = None,
    counts: Annotated[
        list[str] | None, _option(_C, "ARRAY=FIELD", "The counter of a flexible array.", "--count")
    ] = None,
    db: Annotated[
        int | None, _option(_PLC, "N", "The data block's number; also for a table of offsets.", "--db")
    ] = None,
    pack: Annotated[int | None, _option(_PLC, "N", "The runtime's packing, in bytes.", "--pack")] = None,
    addressing: Annotated[
        str | None, _option(_TABLES, "KIND", "modicon (40001), zero-based, one-based or s7.", "--addressing")
    ] = None,
    area: Annotated[
        list[str] | None, _option(_TABLES, "AREA", "holding or input; coil or discrete for BOOLs.", "--area")
    ] = None,
    order: Annotated[str | None, _option(_TABLES, "ORDER", "ABCD, CDAB, BADC or DCBA.", "--order")] = None,
    unit_id: Annotated[int | None, _option(_TABLES, "N", "The Modbus unit id.", "--unit-id")] = None,
    type: Annotated[  # noqa: A002
        str | None, _option(_TABLES, "TYPE", "The type of rows that have none.", "--type")
    ] = None,
    type_map: Annotated[
        list[str] | None, _option(_TABLES, "CODE=TYPE", "A vendor's type, such as 2=INT/10 or 9=skip.", "--type-map")
    ] = None,
    factor: Annotated[str | None, _option(_TABLES, "HOW", "multiply or divide the stored number.", "--factor")] = None,
    string_length: Annotated[
        str | None, _option(_TABLES, "UNIT", "registers or characters.", "--string-length")
    ] = None,
    first_bit: Annotated[int | None, _option(_TABLES, "N", "The lowest bit's number: 0 or 1.", "--first-bit")] = None,
    column: Annotated[
        list[str] | None, _option(_TABLES, "ROLE=COLUMN", "A column by title, number or letter: address=B.", "--column")
    ] = None,
    sheet: Annotated[
        list[str] | None, _option(_TABLES, "NAME", "A sheet to read, or a device of a list of several.", "--sheet")
    ] = None,
    encoding: Annotated[str | None, _option(_TABLES, "NAME", "Such as cp1251 or big5.", "--encoding")] = None,
) -> None:
    """Make a spec from a C header, a DBC, a MAVLink dialect, a PLC source or a register map."""
    options = {name: value for name, value in locals().items() if value is not None}
    del options["source"], options["output"], options["force"]
    from sensorio.importers.api import import_text

    if counts:
        options["counts"] = _pairs(counts, "--count")
    text, spec = import_text(source, **options)
    write_text(text, output, force=force, source=source, summary=spec._summary())


def _pairs(values: list[str], option: str) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise typer.BadParameter("write it as NAME=VALUE", param_hint=option)
    return {name.strip(): rest.strip() for name, _, rest in (value.partition("=") for value in values)}
