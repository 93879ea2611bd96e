"""The commands for clouds, images and their labels: `view`, `preview` and `labels`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.atomic import check_output
from sensorio.base.errors import plural, printable
from sensorio.cli.options import ForceOption, InputFormatOption, check_png, input_of, job_of, panel_option
from sensorio.cli.terminal import say, show, show_table

if TYPE_CHECKING:
    from sensorio.vision.labels.label_set import LabelSet

_OVERLAY = "Lidar on a camera's picture"


def view(
    context: typer.Context,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="PCD, PLY, LAS, bare records, a Velodyne pcap, a bag or an MCAP file.")
    ],
    spec: Annotated[
        str | None,
        typer.Option("--spec", "-s", metavar="SPEC", help="The layout of bare records, such as kitti-lidar."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="PNG", help="Write a picture, and open no window.")
    ] = None,
    color: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="A field to colour by. The default is the cloud's colours, or z."),
    ] = None,
    topic: Annotated[str | None, typer.Option(help="For a bag: the topic, if several hold clouds.")] = None,
    index: Annotated[
        int | None, typer.Option(help="For a pcap or a bag: which cloud, from 0. Default: the first complete one.")
    ] = None,
    input_format: InputFormatOption = None,
    image: Annotated[Path | None, panel_option(_OVERLAY, "PICTURE", "The picture to draw on.")] = None,
    calibration: Annotated[Path | None, panel_option(_OVERLAY, "PATH", "A calibration file or folder.")] = None,
    camera: Annotated[str | None, panel_option(_OVERLAY, "NAME", "The camera, if the calibration has several.")] = None,
    frame: Annotated[
        str | None,
        panel_option(
            _OVERLAY, "NAME", "The calibration's name for the cloud's frame. Default: the cloud's frame, or lidar."
        ),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Show a point cloud in Open3D's viewer, or draw it from above or on a camera's picture."""
    if (image or calibration or camera or frame) and not (image and calibration and output):
        raise typer.BadParameter("drawing on a picture needs --image, --calibration and -o together")
    if image and color:
        raise typer.BadParameter("points on a picture are coloured by depth; leave out --color")
    check_png(output)
    if output:
        check_output(output, force=force, inputs=[Path(name) for name in (file, spec, image, calibration) if name])
    from sensorio.analysis.draw.view import Overlay, choose_cloud, view_cloud

    cloud, which = choose_cloud(input_of(file), job_of(context, spec, input_format), topic, index)
    prefix = f"{which}, " if which else ""
    title = printable(f"{Path(file).name}, {which}" if which else Path(file).name)
    overlay = Overlay(image, calibration, camera, frame) if image and calibration else None
    summary = view_cloud(cloud, title, color, overlay, output, force=force)
    if output:
        say(f"Wrote {output}: {prefix}{summary}")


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
    _show_summary(source, found)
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


def _show_summary(source: Path, found: LabelSet) -> None:
    from sensorio.analysis.summary import count_classes

    images = plural(len(found), "image")
    starts = found.objects.starts
    if empty := int((starts[1:] == starts[:-1]).sum()):
        images += f" ({empty:,} without objects)"
    show(f"{source}: {found.format}, {images}, {plural(len(found.objects.classes), 'object')}", bold=True)
    rows = [(str(index), name, ids, f"{count:,}") for index, (name, ids, count) in enumerate(count_classes(found))]
    show_table([">id", "class", "in the source", ">objects"], rows)
