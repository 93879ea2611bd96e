"""`sensorio simulate`."""

from __future__ import annotations

import time
from typing import Annotated

import typer

from sensorio.base.times import SECOND, parse_duration
from sensorio.cli.terminal import say, until_signalled


def simulate(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A PLC table.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 5020,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Only this computer can reach the default.")
    ] = "127.0.0.1",
    duration: Annotated[
        str | None, typer.Option(metavar="TIME", help="Such as 10s. The default is until Ctrl-C.")
    ] = None,
) -> None:
    """Serve moving values for a PLC table, over Modbus TCP or S7. Prints the URL."""
    from sensorio.capture.simulator import simulating
    from sensorio.spec.load.api import load_spec

    loaded = load_spec(spec)
    seconds = parse_duration(duration) / SECOND if duration else float("inf")
    with until_signalled() as signalled, simulating(loaded, port, host) as url:
        typer.echo(url)
        span = f"for {duration}" if duration else "until Ctrl-C"
        say(f"Simulating {loaded.name} {span}. Try: sensorio capture {spec} {url} -o run.sio")
        end = time.monotonic() + seconds
        while not signalled() and time.monotonic() < end:
            time.sleep(0.05)
