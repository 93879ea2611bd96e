"""Draw points, with their numbers as colours and a legend. Pictures are (height, width, 3) uint8 RGB arrays."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic_output
from sensorio.base.errors import UsageError, plural
from sensorio.base.optional import require

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageDraw import ImageDraw

INK = (225, 228, 232)
PAPER = (18, 20, 26)
LEGEND_SIZE = (320, 52)
"""Width and height in pixels."""
HUGE = np.float64(1e30)
"""Numbers beyond this come from misread bytes, and would overflow a span."""

_UNKNOWN = (128, 128, 128)
# No stop is dark, so that every value shows against the paper.
_STOPS = np.array([(90, 80, 230), (30, 160, 255), (30, 225, 170), (170, 240, 50), (255, 190, 30), (250, 60, 40)])
_RAMP = np.column_stack(
    [np.interp(np.arange(256), np.linspace(0, 255, len(_STOPS)), stops).round() for stops in _STOPS.T]
).astype(np.uint8)

_LEFT, _TOP, _RIGHT, _BOTTOM = 88, 58, 36, 52 + LEGEND_SIZE[1]
_GRID, _AXIS = (44, 48, 58), (92, 98, 112)
_LEAST_SIDE = 360


@dataclass(frozen=True)
class Scale:
    """Colours from blue at `low` to red at `high`. Both count from `origin`, which keeps 64-bit times exact."""

    low: float
    high: float
    origin: int = 0
    logarithmic: bool = False

    @classmethod
    def of(cls, values: Array, *, logarithmic: bool = False) -> Scale:
        """Span the values from the 1st to the 99th percentile, so that a stray one does not flatten the rest."""
        if values.ndim != 1 or values.dtype.kind not in "biuf":
            raise UsageError(f"colouring needs one number a point, not {values.dtype} of shape {values.shape}")
        known = values[np.abs(values) < HUGE]
        if not len(known):
            return cls(math.nan, math.nan)
        least, most = known.min().item(), known.max().item()
        origin = int(least) if most - least < abs(least) * 1e-3 and 1e5 < abs(least) < 2**64 else 0
        low, high = np.quantile(_counted_from(origin, known), [0.01, 0.99], method="nearest").tolist()
        if low == high:  # A rare flag is what there is to see.
            low, high = least - origin, most - origin
        return cls(low, high, origin, logarithmic and low > 0 and not origin)

    def colors(self, values: Array) -> Array:
        """Return (N, 3) uint8 RGB, with grey for NaN."""
        numbers = _counted_from(self.origin, values)
        if self.low < self.high:
            ends, clipped = np.array([self.low, self.high]), numbers.clip(self.low, self.high)
            if self.logarithmic:
                ends, clipped = np.log(ends), np.log(clipped)
            share = (clipped - ends[0]) / (ends[1] - ends[0])
        else:
            share = np.full(len(numbers), 0.5)
        colors: Array = _RAMP[(np.nan_to_num(share) * 255).round().astype(np.uint8)]
        colors[np.isnan(numbers)] = _UNKNOWN
        return colors

    def legend(self, label: str) -> Image:
        """Draw a Pillow image of `LEGEND_SIZE`."""
        picture, pen = blank(*LEGEND_SIZE)
        left, right = 8, LEGEND_SIZE[0] - 8
        if self.origin:
            label += f" - {self.origin}" if self.origin > 0 else f" + {-self.origin}"
        pen.text((left, 3), label, INK)
        if math.isnan(self.low):
            pen.text((left, 20), "no values", INK)
            return picture
        steps = (np.geomspace if self.logarithmic else np.linspace)(self.low, self.high, right - left + 1)
        for x, color in enumerate(Scale(self.low, self.high, 0, self.logarithmic).colors(steps).tolist(), left):
            pen.line((x, 20, x, 31), tuple(color))
        digits = 3 if self.low == self.high else 3 + math.ceil(math.log10(np.abs(steps).max() / (self.high - self.low)))
        for x, anchor in ((left, "la"), ((left + right) // 2, "ma"), (right, "ra")):
            pen.text((x, 34), f"{float(f'{steps[x - left]:.{digits}g}'):.9g}", INK, anchor=anchor)
        return picture


def blank(width: int, height: int) -> tuple[Image, ImageDraw]:
    """Make an empty Pillow image and the pen for it."""
    picture = require("PIL.Image", "vision").new("RGB", (width, height), PAPER)
    pen = require("PIL.ImageDraw", "vision").Draw(picture)
    pen.font = require("PIL.ImageFont", "vision").load_default(13)
    return picture, pen


def save_png(pixels: Array, path: Path, *, force: bool = False) -> None:
    with atomic_output(path, force=force) as scratch:
        require("PIL.Image", "vision").fromarray(pixels).save(scratch, "PNG")


def _counted_from(origin: int, values: Array) -> Array:
    numbers: Array = (values - values.dtype.type(origin)).astype(np.float64) if origin else values.astype(np.float64)
    return numbers


def birds_eye(
    xyz: Array,
    values: Array | None = None,
    *,
    colors: Array | None = None,
    label: str = "z",
    title: str = "",
    size: int = 1000,
) -> Array:
    """Draw points from above, with x to the right and y up at one scale. The highest point on a pixel shows.

    Strays far from the rest are left outside the plot. The caption counts them, and the points that are not finite.

    Args:
        xyz: (N, 3) positions.
        values: (N,) numbers to colour by, with a legend. The default is z.
        colors: (N, 3) uint8 RGB, in place of `values`.
        label: What the legend calls the values.
        title: A first line.
        size: Pixels along the longer side of the plot, without its margins.
    """
    if xyz.shape[1:] != (3,) or any(array is not None and len(array) != len(xyz) for array in (values, colors)):
        raise UsageError(f"give (N, 3) points, and one value or colour for each; the points have shape {xyz.shape}")
    if size < 16:
        raise UsageError(f"size is the plot's longer side in pixels, and must be 16 or more, not {size}")
    finite = np.isfinite(xyz).all(axis=1)
    rows = np.flatnonzero(finite & (np.abs(xyz) < HUGE).all(axis=1))
    points = xyz[rows].astype(np.float64)
    corner, step, (width, height) = _window(points[:, :2], size)
    across, up = np.floor((points[:, :2] - corner) / step).T
    inside = (across >= 0) & (across < width) & (up >= 0) & (up < height)
    counts = {"not finite": len(xyz) - finite.sum(), "outside the plot": finite.sum() - inside.sum()}
    rows = rows[inside]

    picture, pen = blank(_LEFT + max(width, _LEAST_SIDE) + _RIGHT, _TOP + height + _BOTTOM)
    spacing = _draw_grid(pen, corner, step, width, height)
    caption = [plural(len(xyz), "point"), *(f"{count:,} {why}" for why, count in counts.items() if count)]
    pen.text((_LEFT, 10), title, INK)
    pen.text((_LEFT, 30), ", ".join([*caption, f"grid {spacing:g}"]), INK)
    if colors is None:
        values = (xyz[:, 2] if values is None else values)[rows]
        scale = Scale.of(values)
        colors = scale.colors(values)
        picture.paste(scale.legend(label), (_LEFT - 8, picture.height - LEGEND_SIZE[1] - 4))
    else:
        colors = colors[rows]

    result = np.array(picture)
    occupied = len(np.unique(up[inside] * width + across[inside]))
    dot = int(np.clip(0.4 * math.sqrt(width * height / max(occupied, 1)), 1, 7))
    plot = result[_TOP : _TOP + height, _LEFT : _LEFT + width]
    _draw_dots(plot, across[inside], height - 1 - up[inside], points[inside, 2], colors, dot)
    return result


def from_above(xyz: Array, size: int) -> tuple[Array, Callable[[Array], Array], float]:
    """Draw a bare square view with x to the right, coloured by z. Also return the map from x and y to pixels, and its width."""
    points = xyz[(np.abs(xyz) < HUGE).all(axis=1)].astype(np.float64)
    corner, step, sides = _window(points[:, :2], size)
    corner = corner + (np.array(sides) - size) * step / 2

    def to_pixels(xy: Array) -> Array:
        return np.asarray((xy - corner) / step * (1, -1) + (0, size))

    column, row = np.floor(to_pixels(points[:, :2])).T
    inside = (column >= 0) & (column < size) & (row >= 0) & (row < size)
    picture = np.full((size, size, 3), _GRID, np.uint8) // 2
    heights = points[inside, 2]
    dot = 2 if len(points) < 20 * size else 1
    _draw_dots(picture, column[inside], row[inside], heights, Scale.of(heights).colors(heights), dot)
    return picture, to_pixels, size * step


def depth_overlay(image: Array, pixels: Array, depth: Array, *, legend: bool = True) -> Array:
    """Draw projected points on a copy of a picture, from blue (near) to red (far). The nearest point on a pixel shows.

    Args:
        image: (height, width, 3) uint8 RGB, or (height, width) grey.
        pixels: (N, 2) column and row, with whole numbers at pixel centres. Those outside the picture are left out.
        depth: (N,) metres along the optical axis. Points without a positive depth are left out.
        legend: Whether to put a legend in the top left corner, where the picture has room for one.
    """
    if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
        raise UsageError(f"the image must be uint8 RGB or grey, not {image.dtype} of shape {image.shape}")
    if depth.ndim != 1 or pixels.shape != (len(depth), 2):
        raise UsageError(f"give (N, 2) pixels and (N,) depths, not {pixels.shape} and {depth.shape}")
    height, width = image.shape[:2]
    result = np.array(np.broadcast_to(np.atleast_3d(image), (height, width, 3)), order="C")
    column, row = np.floor(pixels + 0.5).T
    seen = (depth > 0) & np.isfinite(depth) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
    depth = depth[seen]
    scale = Scale.of(depth, logarithmic=True)
    dot = max(2, round(width / 600))
    _draw_dots(result, column[seen], row[seen], -depth.astype(np.float64), scale.colors(depth), dot)
    if legend and width >= 2 * LEGEND_SIZE[0] and height >= 4 * LEGEND_SIZE[1]:
        result[: LEGEND_SIZE[1], : LEGEND_SIZE[0]] = scale.legend("depth (m)")
    return result


def _window(xy: Array, size: int) -> tuple[Array, float, tuple[int, int]]:
    """Choose what the plot covers: its lower left corner, the length of a pixel, and its width and height in pixels."""
    if not len(xy):
        xy = np.zeros((1, 2))
    low, high = xy.min(axis=0), xy.max(axis=0)
    bulk = np.quantile(xy, [0.01, 0.99], axis=0, method="nearest")
    if reach := np.ptp(bulk, axis=0).max() / 2:
        low, high = np.maximum(low, bulk[0] - reach), np.minimum(high, bulk[1] + reach)
    longest = max(float((high - low).max()) or 1.0, float(np.abs(bulk).max()) * 1e-12, 1e-12)
    step = longest * 1.06 / size
    sides = np.clip((high - low) / step + 0.06 * size, 0.36 * size, size).round()
    return (low + high - sides * step) / 2, step, (int(sides[0]), int(sides[1]))


def _draw_grid(pen: ImageDraw, corner: Array, step: float, width: int, height: int) -> float:
    """Draw lines at round coordinates, with their numbers, and return their spacing."""
    power = math.floor(math.log10(80 * step))
    spacing = next(each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power >= 80 * step)
    decimals = max(0, -math.floor(math.log10(spacing) + 1e-9))
    right, bottom = _LEFT + width, _TOP + height
    for axis, length in enumerate((width, height)):
        for count in range(math.ceil(corner[axis] / spacing), math.ceil((corner[axis] + length * step) / spacing)):
            at = int((count * spacing - corner[axis]) / step)
            text = f"{count * spacing:.{decimals}f}"
            color = _GRID if count else _AXIS
            if axis == 0:
                pen.line((_LEFT + at, _TOP, _LEFT + at, bottom), color)
                pen.text((_LEFT + at, bottom + 6), text, INK, anchor="ma")
            else:
                pen.line((_LEFT, bottom - 1 - at, right, bottom - 1 - at), color)
                pen.text((_LEFT - 7, bottom - 1 - at), text, INK, anchor="rm")
    pen.rectangle((_LEFT - 1, _TOP - 1, right, bottom), outline=_AXIS)
    pen.text((_LEFT + width // 2, bottom + 26), "x", INK, anchor="ma")
    pen.text((8, _TOP + height // 2), "y", INK, anchor="lm", stroke_width=2, stroke_fill=PAPER)
    return spacing


def _draw_dots(canvas: Array, column: Array, row: Array, priority: Array, colors: Array, side: int) -> None:
    """Draw squares of `side` pixels. Where they overlap, the greatest priority shows."""
    height, width = canvas.shape[:2]
    order = np.argsort(priority, kind="stable")
    # Ranks go through a maximum, because numpy does not say which of several writes to one place stays.
    ranks = np.full((height + side, width + side), -1)
    centres = (row[order].astype(int) + side // 2, column[order].astype(int) + side // 2)
    np.maximum.at(ranks, centres, np.arange(len(order)))
    top = np.full((height, width), -1)
    for down, along in np.ndindex(side, side):
        np.maximum(top, ranks[down : down + height, along : along + width], out=top)
    canvas[top >= 0] = colors[order[top[top >= 0]]]
