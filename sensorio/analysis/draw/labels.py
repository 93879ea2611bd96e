"""Draw labels on pictures and on views from above. This module does no I/O."""

from __future__ import annotations

import colorsys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from sensorio.analysis.draw.colours import PAPER, blank
from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.vision.labels.model import Labels

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageDraw import ImageDraw

_EDGES = np.array([(a, a | bit) for a in range(8) for bit in (1, 2, 4) if not a & bit] + [(4, 7), (5, 6)])
"""A 3D box's edges, and a cross on its front."""
_NEAREST = 0.1
_FARTHEST_PIXEL = 1e4


def class_color(number: int) -> tuple[int, ...]:
    """Steps of the golden angle keep any few classes apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.85 + 0.618 * number) % 1, 0.6, 1))


def with_labels(picture: Array, labels: Labels, names: Sequence[str], to_image: Array | None = None) -> Array:
    """Draw masks, boxes and class names on a copy of an RGB picture. 3D boxes need the 3x4 or 4x4 matrix `to_image`."""
    picture = picture.copy()
    if labels.masks:
        for mask, number in zip(labels.dense_masks(), labels.classes, strict=True):
            picture[mask] = picture[mask] // 2 + np.array(class_color(number), np.uint8) // 2
    canvas, pen = _canvas(picture)
    for index, number in enumerate(labels.classes.tolist()):
        color = class_color(number)
        corner = (2.0, 17.0 * (index + 1))
        if labels.boxes3d is not None and to_image is not None:
            lines = _projected(labels.boxes3d.corners()[index][_EDGES], to_image)
            for line in lines:
                pen.line(line.ravel().tolist(), color)
            corner = tuple(lines.min(axis=(0, 1))) if len(lines) else (np.nan, np.nan)
        if labels.corners is not None:
            pen.polygon((labels.corners[index] - 0.5).ravel().tolist(), outline=color, width=2)
        if labels.boxes is not None:
            left, top, right, bottom = labels.boxes[index].tolist()
            width = 2 if labels.corners is None else 1
            pen.rectangle((left, top, max(left, right - 1), max(top, bottom - 1)), outline=color, width=width)
            corner = left, top
        if -100 < corner[0] < canvas.width:
            name = names[number] if 0 <= number < len(names) else str(number)
            _tag(pen, (max(corner[0], 0), max(corner[1] - 15, 0)), name, color)
    return np.array(canvas)


def with_footprints(picture: Array, labels: Labels, to_pixels: Callable[[Array], Array]) -> Array:
    """Draw each 3D box from above, with a line from its centre to its front."""
    if not labels.boxes3d:
        return picture
    canvas, pen = _canvas(picture)
    for corners, number in zip(labels.boxes3d.corners(), labels.classes, strict=True):
        outline = to_pixels(corners[[0, 2, 6, 4], :2]).clip(-_FARTHEST_PIXEL, _FARTHEST_PIXEL)
        pen.polygon(outline.ravel().tolist(), outline=(255, 255, 255))
        pen.line([*outline.mean(axis=0), *outline[2:].mean(axis=0)], class_color(number), 2)
    return np.array(canvas)


def _canvas(picture: Array) -> tuple[Image, ImageDraw]:
    canvas, pen = blank(picture.shape[1], picture.shape[0])
    canvas.paste(require("PIL.Image", "vision").fromarray(picture))
    return canvas, pen


def _tag(pen: ImageDraw, corner: tuple[float, float], text: str, color: tuple[int, ...]) -> None:
    text = " ".join(text.split())[:40]
    pen.rectangle((*corner, corner[0] + pen.textlength(text) + 4, corner[1] + 14), color)
    pen.text((corner[0] + 2, corner[1] - 1), text, PAPER)


def _projected(lines: Array, matrix: Array) -> Array:
    """Return the pixels of (n, 2, 3) lines, cut off where they pass behind the camera."""
    ends = lines @ matrix[:3, :3].T + matrix[:3, 3]
    ends = ends[(ends[..., 2] > _NEAREST).any(axis=1)]
    others = ends[:, ::-1]
    with np.errstate(divide="ignore", invalid="ignore"):
        cut = ends + (others - ends) * (_NEAREST - ends[..., 2:]) / (others - ends)[..., 2:]
    ends = np.where(ends[..., 2:] < _NEAREST, cut, ends)
    return np.asarray(ends[..., :2] / ends[..., 2:]).clip(-_FARTHEST_PIXEL, _FARTHEST_PIXEL)
