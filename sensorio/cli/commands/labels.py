"""`sensorio labels`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import plural
from sensorio.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from sensorio.vision.labels.label_set import LabelSet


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
        typer.Option("--from", metavar="FORMAT", help="One of those, kitti, list or folders. By default, recognised."),
    ] = None,
    images: Annotated[Path | None, typer.Option("--images", metavar="DIR", help="Where the images are.")] = None,
    size: Annotated[
        str | None, typer.Option("--size", metavar="WxH", help="The size of images that are not there.")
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
    force: Annotated[bool, typer.Option("--force", help="Replace labels that are in OUT.")] = False,
) -> None:
    """Check the labels of images, or convert them to another format."""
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
    _summarise(source, found)
    for note in found.notes:
        say(f"note: {note}")
    for problem in found.problems:
        say(str(problem), "warning") if to else show(str(problem))
    (say if to else show)(plural(len(found.problems), "problem") if found.problems else "No problems")
    if found.problems and (strict or not to):
        raise typer.Exit(1)
    if to and output:
        write_labels(found, output, to.lower(), force=force)
        say(f"Wrote the labels of {plural(len(found), 'image')} and their class map to {output}")


def _summarise(source: Path, found: LabelSet) -> None:
    import numpy as np

    objects = found.objects
    empty = int((np.diff(objects.starts) == 0).sum())
    images = plural(len(found), "image") + f" ({empty:,} without objects)" * bool(empty)
    show(f"{source}: {found.format}, {images}, {plural(len(objects.classes), 'object')}", bold=True)
    counts = np.bincount(objects.classes, minlength=len(found.classes))
    origins = [
        ", ".join(map(str, own if isinstance(own, tuple) else [own] * (own is not None))) for own in found.source_ids
    ]
    show_table(
        [">id", "class", "in the source", ">objects"],
        [(str(index), name, origins[index], f"{counts[index]:,}") for index, name in enumerate(found.classes)],
    )
