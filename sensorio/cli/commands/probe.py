"""`sensorio probe`."""

from __future__ import annotations

import enum
import logging
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensorio.cli.terminal import show, show_table

if TYPE_CHECKING:
    from sensorio.capture.probe import Probe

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
    from sensorio.capture import probe as probing
    from sensorio.spec.addresses import show_address

    logging.getLogger("sensorio.capture").addHandler(logging.NullHandler())  # The table has each address's fate.
    count = count or (12 if url.lower().startswith("s7") else 5)
    result = probing.probe(url, address, addressing and str(addressing), area and str(area), count, timeout)
    start = result.address.number
    show(f"{address} is {show_address(result.address.area, start)} on the wire", bold=True)
    show()
    show_table((">wire", "hex", "bits", "text", ""), (_raw_row(result, number) for number in result.values))
    if result.width == 1:
        show()
        show_table(("type", ">value"), ((name, _shown(values[0])) for name, values in result.readings(start).items()))
    for number, title in (
        (start, "At"),
        (start - 1, "One register earlier, at"),
        (start + 1, "One register later, at"),
    ):
        readings = result.readings(number) if result.width == 2 else {}
        if rows := [
            (name, *map(_shown, values))
            for name, values in readings.items()
            if number == start or name in ("DINT", "REAL")
        ]:
            show(f"\n{title} {show_address(result.address.area, number)}", bold=True)
            show_table(("type", *(f">{order}" for order in probing.ORDERS)), rows)
    if result.width == 2:
        show("\nCompare with a value that you know: a wrong address in a wrong order can look plausible too.")


def _raw_row(result: Probe, number: int) -> tuple[str, ...]:
    value = result.values[number]
    if isinstance(value, str) or not result.width:
        return (str(number), "", "", "", value) if isinstance(value, str) else (str(number), "", str(value), "", "")
    data = value.to_bytes(result.width)
    return (
        str(number),
        data.hex(),
        " ".join(f"{byte:08b}" for byte in data),
        "".join(chr(b) if 32 <= b < 127 else "." for b in data),
        "",
    )


def _shown(value: Any) -> str:
    import pandas as pd

    if value.dtype.kind in "Mm":
        return "-" if pd.isna(value) else str(pd.Timestamp(value) if value.dtype.kind == "M" else pd.Timedelta(value))
    return f"{value:.7g}" if value.dtype.kind == "f" else str(value)
