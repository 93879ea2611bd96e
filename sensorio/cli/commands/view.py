"""`sensorio view`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import (
    FileError,
    GeometryError,
    UnknownNameError,
    UsageError,
    listing,
    plural,
    printable,
    suggest,
)
from sensorio.base.optional import require
from sensorio.cli.cloud_input import choose_cloud
from sensorio.cli.inputs import ForceOption, PortOption
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.base.arrays import Array
    from sensorio.geometry.cloud import PointCloud

_OVERLAY = "Lidar on a camera's picture"


def view(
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
        int | None, typer.Option(help="For a pcap or a bag: which cloud, from 0. The default is the first whole one.")
    ] = None,
    port: PortOption = None,
    image: Annotated[
        Path | None, typer.Option(metavar="PICTURE", help="The picture to draw on.", rich_help_panel=_OVERLAY)
    ] = None,
    calibration: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A calibration file or folder.", rich_help_panel=_OVERLAY)
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="Its camera, if it has several.", rich_help_panel=_OVERLAY)
    ] = None,
    frame: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Its name for the cloud's frame. The default is the cloud's own, or lidar.",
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
    if output and output.suffix.lower() != ".png":
        raise typer.BadParameter(f"the output is a PNG picture; end its name with .png, unlike {output}")
    if output:
        check_output(output, force=force, inputs=[Path(each) for each in (file, spec, image, calibration) if each])
    cloud, which = choose_cloud(file, spec, topic=topic, index=index, port=port)
    if cloud.xyz_fields is None:
        raise GeometryError(f"{file}: drawing needs x, y and z, but the fields are {listing(cloud.fields) or 'none'}")
    title = printable(", ".join(filter(None, (Path(file).name, which))))
    if output is None:
        _open_window(cloud, color, title)
        return
    if image and calibration:
        picture, summary = _overlay(cloud, image, calibration, camera, frame)
    else:
        from sensorio.analysis.draw.points import birds_eye

        field = _coloured_by(cloud, color)
        picture = (
            birds_eye(cloud.xyz, cloud[field], label=field, title=title)
            if field
            else birds_eye(cloud.xyz, colors=cloud.colors, title=title)
        )
        summary = f"{plural(len(cloud), 'point')} from above"
    with atomic_output(output, force=force) as scratch:
        require("PIL.Image", "vision").fromarray(picture).save(scratch, "PNG")
    say(f"Wrote {output}: {', '.join(filter(None, (which, summary)))}")


def _coloured_by(cloud: PointCloud, asked: str | None) -> str | None:
    """Name the field to colour by, or give None for the cloud's own colours."""
    colors = cloud.colors
    # LAS files often have colour fields that nobody filled in.
    if colors is not None and (asked.lower() in ("rgb", "rgba", "colors") if asked else (colors != colors[:1]).any()):
        return None
    field = asked or (cloud.xyz_fields or "z")[-1]
    if cloud[field].ndim != 1 or cloud[field].dtype.kind not in "biuf":
        raise UsageError(f"'{field}' is not one number a point; give --color a field that is")
    return field


def _open_window(cloud: PointCloud, color: str | None, title: str) -> None:
    import numpy as np

    from sensorio.analysis.draw.colours import PAPER, Scale
    from sensorio.geometry.open3d.viewer import show_points

    cloud = cloud[np.flatnonzero(np.isfinite(cloud.xyz).all(axis=1))]
    if not len(cloud):
        raise GeometryError(f"{title} has no points to show")
    field = _coloured_by(cloud, color)
    colors = Scale.of(cloud[field]).colors(cloud[field]) if field else cloud.colors
    assert colors is not None
    legend = f", {field} from blue (low) to red (high)" if field else ""
    show_points(cloud.xyz, colors, title=f"{title}: {plural(len(cloud), 'point')}{legend}", background=PAPER)


def _overlay(
    cloud: PointCloud, image: Path, calibration: Path, name: str | None, frame: str | None
) -> tuple[Array, str]:
    from sensorio.analysis.draw.points import depth_overlay
    from sensorio.formats.calibration.api import read_calibration

    rig, picture = read_calibration(calibration), _read_picture(image)
    if name is None and len(rig.cameras) == 1:
        (name,) = rig.cameras
    if name not in rig.cameras:
        problem = f"has no camera '{name}'" if name else "needs --camera"
        raise UnknownNameError(f"{calibration} {problem}; {suggest(name or '', rig.cameras)}")
    camera, (height, width, _) = rig.cameras[name], picture.shape
    if camera.size not in (None, (width, height)):
        raise GeometryError(
            f"{image} is {width} x {height}, but '{name}' was calibrated at {' x '.join(map(str, camera.size or ()))}; "
            "give a picture from that camera, neither resized nor cropped"
        )
    frame = frame or cloud.frame or "lidar"
    if frame not in (frames := [*rig.tree.frames, name]):
        raise UnknownNameError(
            f"{calibration} has no frame '{frame}'; name the cloud's with --frame: {suggest(frame, frames)}"
        )
    points = cloud.drop_non_returns().xyz
    if frame != name:
        points = rig.transform(frame, name).apply(points)
    pixels, depth, visible = camera.replace(size=(width, height)).project(points)
    if not visible.any():
        say(
            f"no point lands in the picture; check that the cloud is in '{frame}' and that '{name}' faces it", "warning"
        )
    summary = f"{visible.sum():,} of {plural(len(cloud), 'point')} in view of {name}"
    return depth_overlay(picture, pixels[visible], depth[visible]), summary


def _read_picture(path: Path) -> Array:
    """Give RGB as it is stored: a calibration describes the sensor's pixels, whatever an EXIF tag says."""
    import numpy as np

    pillow = require("PIL.Image", "vision")
    try:
        with pillow.open(path) as picture:
            if not picture.mode.startswith(("I", "F")):
                return np.asarray(picture.convert("RGB"))
            deep = np.nan_to_num(np.asarray(picture, np.float64), posinf=0).clip(min=0)
    except (OSError, ValueError, SyntaxError, pillow.DecompressionBombError) as error:
        raise FileError(f"cannot read the picture {path}: {getattr(error, 'strerror', None) or error}") from error
    # Pillow would clip 16-bit grey at 255, which leaves it white.
    return np.dstack([(deep * 255 / (deep.max() or 1)).astype(np.uint8)] * 3)
