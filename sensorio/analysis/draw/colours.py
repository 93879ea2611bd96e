"""Turn numbers into colours, and draw the legend that says how."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic_output
from sensorio.base.errors import UsageError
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
        colors = _ramp(np.nan_to_num(share))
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


def _ramp(share: Array) -> Array:
    table = np.stack([np.interp(np.arange(256), np.linspace(0, 255, len(_STOPS)), stops) for stops in _STOPS.T], axis=1)
    colors: Array = table.round().astype(np.uint8)[(share * 255).round().astype(np.uint8)]
    return colors
