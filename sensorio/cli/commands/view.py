"""`sensorio view`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from sensorio.base.atomic import check_output
from sensorio.base.errors import printable
from sensorio.cli.options import ForceOption, InputFormatOption, check_png, input_of, job_of
from sensorio.cli.terminal import say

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
    image: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="The picture to draw on.", rich_help_panel=_OVERLAY)
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A calibration file or folder.", rich_help_panel=_OVERLAY)
    ] = None,
    camera: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The camera, if the calibration has several.", rich_help_panel=_OVERLAY),
    ] = None,
    frame: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The calibration's name for the cloud's frame. Default: the cloud's frame, or lidar.",
            rich_help_panel=_OVERLAY,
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
