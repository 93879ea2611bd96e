"""`sensorio labels`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import plural
from sensorio.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from sensorio.analysis.summary import LabelSummary


def labels(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A dataset's folder, or a label file.")],
    to: Annotated[
        str | None,
        typer.Option("--to", metavar="FORMAT", help="Convert to yolo, yolo-seg, yolo-obb, coco, voc, voc0 or dota."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="A folder, or a .json file for coco.")
    ] = None,
    from_: Annotated[
        str | None,
        typer.Option("--from", metavar="FORMAT", help="A --to format, kitti, list or folders. Default: detected."),
    ] = None,
    images: Annotated[Path | None, typer.Option("--images", metavar="DIR", help="Where the images are.")] = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="WxH", help="The image size, where the image files are missing.")
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(
            "--classes",
            metavar="FILE|a,b,c",
            help="The classes in order. van=car renames or merges, bus= drops, and * stands for all others.",
        ),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Write nothing if there are problems.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace existing labels in OUT.")] = False,
) -> None:
    """Check the labels of images, or convert them to another format."""
    from sensorio.analysis.summary import summarise_labels
    from sensorio.formats.labels.reading import read_labels
    from sensorio.formats.labels.writing import write_labels
    from sensorio.vision.resize import parse_size

    if (to is None) != (output is None):
        raise typer.BadParameter("give both --to and -o to convert, or neither to check")
    found = read_labels(
        source,
        from_ and from_.lower(),
        classes=classes,
        images=images,
        size=parse_size(size) if size else None,
        on_problem="ignore",
    )
    _show_summary(source, summarise_labels(found))
    for note in found.notes:
        say(f"note: {note}")
    # A check prints its problems as its result. A conversion prints them as warnings.
    verdict = plural(len(found.problems), "problem") if found.problems else "No problems"
    if to is None or output is None:
        show("\n".join([*map(str, found.problems), verdict]))
        raise typer.Exit(1 if found.problems else 0)
    for problem in found.problems:
        say(str(problem), "warning")
    say(verdict)
    if found.problems and strict:
        raise typer.Exit(1)
    write_labels(found, output, to.lower(), force=force)
    say(f"Wrote the labels of {plural(len(found), 'image')} and their class map to {output}")


def _show_summary(source: Path, summary: LabelSummary) -> None:
    images = plural(summary.images, "image")
    if summary.empty_images:
        images += f" ({summary.empty_images:,} without objects)"
    show(f"{source}: {summary.format}, {images}, {plural(sum(summary.objects), 'object')}", bold=True)
    classes = enumerate(zip(summary.classes, summary.source_ids, summary.objects, strict=True))
    rows = [(str(index), name, ids, f"{count:,}") for index, (name, ids, count) in classes]
    show_table([">id", "class", "in the source", ">objects"], rows)
