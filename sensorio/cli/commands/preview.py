"""`sensorio preview`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import plural
from sensorio.base.optional import require
from sensorio.cli.inputs import ForceOption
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
    if output.suffix.lower() != ".png":
        raise typer.BadParameter(f"the output is a PNG picture; end its name with .png, unlike {output}")
    from sensorio.analysis.draw.preview import drawn_samples, sheet
    from sensorio.recording.recording import Recording

    opened = Recording(recording)
    check_output(
        output, force=force, inputs=[file for source in opened.plan.sources.values() for file in source.files()]
    )
    samples = drawn_samples(opened, count, split, epoch, augment=augment)
    with atomic_output(output, force=force) as scratch:
        require("PIL.Image", "vision").fromarray(sheet(samples)).save(scratch, "PNG")
    say(f"Wrote {output}: {plural(len(samples), 'sample')}")
