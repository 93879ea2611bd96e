"""Show one point cloud: in a window, from above, or on a camera's picture."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sensorio.analysis.draw.points import PAPER, Scale, birds_eye, depth_overlay, save_png
from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, UnknownNameError, UsageError, listing, plural, suggest, warn
from sensorio.files.input import Input, InputLike
from sensorio.formats.base import Format
from sensorio.formats.calibration.api import read_calibration
from sensorio.formats.job import Job
from sensorio.formats.registry import all_formats, format_named, format_of, open_file
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.open3d.viewer import show_points
from sensorio.vision.images import read_image


class Overlay(NamedTuple):
    """A picture to draw on. `camera` and `frame` are the calibration's names for its camera and the cloud's frame."""

    image: Path
    calibration: Path
    camera: str | None
    frame: str | None


def choose_cloud(source: InputLike, job: Job, topic: str | None, index: int | None) -> tuple[PointCloud, str]:
    """Return one cloud of an input and, if the input holds a series, words for which one it is."""
    with open_file(source) as opened:
        format = _cloud_format(opened, job)
        reader = replace(job, format=format.name).open(opened)
        names = [name for name, info in reader.streams().items() if info.kind == "clouds"]
        if format.one_item:
            if topic is not None or index is not None:
                raise UsageError(f"{opened.name} is a single cloud; leave out {'--topic' if topic else '--index'}")
            return reader.series(names[0])[0], ""
        reader.announce_damage("warn")
        if not names:
            raise UsageError(f"{opened.name} has no topic of point clouds; `sensorio info` lists what it has")
        if topic is None:
            filled = [name for name in names if len(reader.series(name))] or names[:1]
            if len(filled) > 1:
                raise UsageError(
                    f"{opened.name} has several topics of point clouds; give --topic one of {listing(filled)}"
                )
            [topic] = filled
        elif topic not in names:
            raise UnknownNameError(f"{opened.name} has no point clouds named '{topic}'; {suggest(topic, names)}")
        series = reader.series(topic)
        count = len(series)
        if index is None:
            index = int(series.columns["complete"].raw.argmax()) if count and "complete" in series.columns else 0
        if not -count <= index < count:
            advice = f"give an --index from 0 to {count - 1}" if count else "check that the sensor was sending"
            raise UsageError(f"{topic} in {opened.name} has {plural(count, 'cloud')}; {advice}")
        return series[index], f"cloud {index % count} of {count} in {topic}"


def _cloud_format(source: Input, job: Job) -> Format:
    format = format_of(source, None, job.format)
    if "clouds" in format.kinds:
        if job.spec and not format.one_item:
            raise UsageError(f"{source.name} is {format.title}; leave out --spec")
        return format
    is_container = format.takes_spec or job.spec is None
    if job.format or (is_container and format.name != "raw"):
        names = listing(known.name for known in all_formats() if "clouds" in known.kinds)
        raise UsageError(
            f"{source.name} is {format.title}; if it holds point clouds, give --input-format one of {names}"
        )
    return format_named("clouds")  # Bare records, which need a spec.


def view_cloud(
    cloud: PointCloud, title: str, color: str | None, overlay: Overlay | None, output: Path | None, *, force: bool
) -> str:
    """Write a picture, and return what it shows. With no `output`, open a window instead."""
    if cloud.xyz_fields is None:
        raise GeometryError(f"{title}: drawing needs x, y and z, but the fields are {listing(cloud.fields) or 'none'}")
    if output is None:
        _open_window(cloud, color, title)
        return ""
    if overlay:
        picture, summary = _draw_overlay(cloud, overlay)
    else:
        if field := _color_field(cloud, color):
            picture = birds_eye(cloud.xyz, cloud[field], label=field, title=title)
        else:
            picture = birds_eye(cloud.xyz, colors=cloud.colors, title=title)
        summary = f"{plural(len(cloud), 'point')} from above"
    save_png(picture, output, force=force)
    return summary


def _color_field(cloud: PointCloud, asked: str | None) -> str | None:
    """Return the field to colour by, or None for the cloud's RGB colours."""
    colors = cloud.colors
    if colors is not None:
        if asked and asked.lower() in ("rgb", "rgba", "colors"):
            return None
        if not asked and (colors != colors[:1]).any():  # LAS files often have colour fields that nobody filled in.
            return None
    field = asked or (cloud.xyz_fields or "z")[-1]
    if cloud[field].ndim != 1 or cloud[field].dtype.kind not in "biuf":
        raise UsageError(f"'{field}' is not one number a point; give --color a field that is")
    return field


def _open_window(cloud: PointCloud, color: str | None, title: str) -> None:
    cloud = cloud[np.flatnonzero(np.isfinite(cloud.xyz).all(axis=1))]
    if not len(cloud):
        raise GeometryError(f"{title} has no points to show")
    field = _color_field(cloud, color)
    colors = Scale.of(cloud[field]).colors(cloud[field]) if field else cloud.colors
    assert colors is not None
    legend = f", {field} from blue (low) to red (high)" if field else ""
    show_points(cloud.xyz, colors, title=f"{title}: {plural(len(cloud), 'point')}{legend}", background=PAPER)


def _draw_overlay(cloud: PointCloud, overlay: Overlay) -> tuple[Array, str]:
    image, calibration, name, frame = overlay
    rig = read_calibration(calibration)
    picture = _read_picture(image)
    if name is None and len(rig.cameras) == 1:
        (name,) = rig.cameras
    if name not in rig.cameras:
        problem = f"has no camera '{name}'" if name else "needs --camera"
        raise UnknownNameError(f"{calibration} {problem}; {suggest(name or '', rig.cameras)}")
    camera = rig.cameras[name]
    height, width = picture.shape[:2]
    if camera.size and camera.size != (width, height):
        raise GeometryError(
            f"{image} is {width} x {height}, but '{name}' was calibrated at {camera.size[0]} x {camera.size[1]}; "
            "give a picture from that camera, neither resized nor cropped"
        )
    frame = frame or cloud.frame or "lidar"
    frames = [*rig.tree.frames, name]
    if frame not in frames:
        advice = f"name the cloud's with --frame: {suggest(frame, frames)}"
        raise UnknownNameError(f"{calibration} has no frame '{frame}'; {advice}")
    points = cloud.drop_non_returns().xyz
    if frame != name:
        points = rig.transform(frame, name).apply(points)
    pixels, depth, visible = camera.replace(size=(width, height)).project(points)
    if not visible.any():
        warn(f"no point lands in the picture; check that the cloud is in '{frame}' and that '{name}' faces it")
    summary = f"{visible.sum():,} of {plural(len(cloud), 'point')} in view of {name}"
    return depth_overlay(picture, pixels[visible], depth[visible]), summary


def _read_picture(path: Path) -> Array:
    """Return 8-bit pixels as they are stored: a calibration describes the sensor's pixels, whatever an EXIF tag says."""
    pixels = read_image(path, orientation="stored")
    if pixels.dtype == np.uint8:
        return pixels
    # A camera of 12 bits uses little of its 16, so the brightest pixel becomes white.
    deep = np.nan_to_num(np.atleast_3d(pixels)[..., :3].astype(np.float64), posinf=0).clip(min=0).mean(axis=2)
    return np.asarray(deep * 255 / (deep.max() or 1), np.uint8)
