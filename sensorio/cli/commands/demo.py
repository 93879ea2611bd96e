"""`sensorio demo`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.cli import terminal
from sensorio.cli.options import ForceOption


def demo(
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Keep the generated files here.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Generate a cart's IMU, PLC, lidar and camera data, find its clock error, and train a small model on it."""
    from sensorio.demo.tour import Tour

    Tour(terminal).run(output, force=force)
