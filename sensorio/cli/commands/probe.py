"""`sensorio probe`."""

from __future__ import annotations

import enum
import logging
from typing import Annotated

import typer

from sensorio.cli.terminal import show, show_table

Area = enum.StrEnum("Area", "coil discrete input holding")
Addressing = enum.StrEnum("Addressing", ["modicon", "zero-based", "one-based"])


def probe(
    url: Annotated[str, typer.Argument(metavar="URL", help="Such as modbus://192.168.0.10?unit=1.")],
    address: Annotated[
        str, typer.Argument(metavar="ADDRESS", help="Such as 40001 or DB1.DBD4; with --area, a wire address.")
    ],
    area: Annotated[Area | None, typer.Option(help="The Modbus area of a plain number.")] = None,
    addressing: Annotated[
        Addressing | None, typer.Option(help="The default is modicon, or zero-based with --area.")
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, max=120, help="How many addresses to read.")] = None,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="How long to wait for a reply.")] = "2s",
) -> None:
    """Read a few registers once, and show them in every type and byte order."""
    from sensorio.capture.probe import probe as read_around

    logging.getLogger("sensorio.capture").addHandler(logging.NullHandler())  # The table says why an address failed.
    for number, section in enumerate(read_around(url, address, timeout, count, area=area, addressing=addressing)):
        if number:
            show()
        show(section.title, bold=bool(section.rows))
        if section.rows:
            show_table(section.header, section.rows)
