"""`sensorio preview`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.base.errors import plural
from sensorio.cli.options import ForceOption, check_png
from sensorio.cli.terminal import say


def preview(
    recording: Annotated[
        Path, typer.Argument(metavar="RECORDING", help="A recording with images or clouds in its sample.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PNG", help="The sheet to write.")],
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=64, help="How many samples to draw.")] = 6,
    split: Annotated[str | None, typer.Option(help="The default is train, if the recording has splits.")] = None,
    epoch: Annotated[int, typer.Option(min=0, help="The epoch to augment for.")] = 0,
    augment: Annotated[bool, typer.Option(help="Draw the samples as training sees them.")] = True,
    force: ForceOption = False,
) -> None:
    """Draw augmented samples, with their boxes and their projected points."""
    from sensorio.analysis.draw.preview import write_preview

    check_png(output)
    drawn = write_preview(recording, output, count, split, epoch, augment=augment, force=force)
    say(f"Wrote {output}: {plural(drawn, 'sample')}")
