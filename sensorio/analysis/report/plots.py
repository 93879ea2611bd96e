"""Draw with matplotlib, into pictures that a page holds in itself. No figure is known to pyplot."""

from __future__ import annotations

import base64
import contextlib
import functools
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sensorio.analysis.report.traces import Trace, time_difference, without_strays
from sensorio.base.arrays import Array
from sensorio.base.errors import printable
from sensorio.base.markup import Html, shortened, tag
from sensorio.base.optional import require
from sensorio.base.times import NO_TIME, SECOND, format_time
from sensorio.spec.structs import Meaning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

COLORS = ("#1f6fb2", "#e08214", "#1b9e77", "#7b4fa3", "#8c564b", "#d159a8", "#6b6b6b", "#17a5b8")
RED = "#d62728"
WIDE, NAMES_WIDTH = 1180, 230  # Pixels: a picture across the page, and its left margin.
_HUGE = 1e300  # Matplotlib overflows on a wider span.
_MOST_NAMES = 12
_LETTER, _RIGHT = 8, 16  # Pixels: the width of a digit, and the margin.
_STYLE = {
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
    "axes.titley": 1,  # Or every tick is measured, to make room for a title that is not there.
}


@dataclass(frozen=True)
class Axis:
    """What a plot spans, in nanoseconds or rows. Its numbers count from `origin`, in units of `unit`."""

    low: int
    high: int
    origin: int = 0
    unit: int = 1
    label: str = "row"

    @classmethod
    def of(cls, times: Array, clock: str | None) -> Axis:
        """Span some times, but for strays so far off that the rest would shrink to a line."""
        near = without_strays(times, 0.02, 10)
        low, high = int(near.min()), int(near.max())
        origin = low // SECOND * SECOND if clock == "utc" or abs(low) > 10**5 * SECOND else 0
        origin = max(origin, NO_TIME)
        name, unit = ("hours", 3600 * SECOND) if high - low > 10**4 * SECOND else ("seconds", SECOND)
        since = f" after {format_time(origin, clock)}" if origin else ""
        return cls(low, high, origin, unit, f"{name}{since}{f' ({shortened(clock, 30)})' if clock else ''}")

    def __call__(self, times: Array | int) -> Array:
        return np.where(np.equal(times, NO_TIME), np.nan, time_difference(self.origin, times) / self.unit)


def picture(pixels: Array, alt: str, *, photo: bool = False) -> Html:
    """Return an `img` of RGB pixels."""
    pillow, data = require("PIL.Image", "plot"), io.BytesIO()
    image = pillow.fromarray(pixels)
    if photo:
        image.save(data, "JPEG", quality=90, subsampling=0)
    else:
        image.quantize(256, pillow.Quantize.FASTOCTREE).save(data, "PNG")
    source = f"data:image/{'jpeg' if photo else 'png'};base64,{base64.b64encode(data.getvalue()).decode()}"
    return Html(tag("img", src="", alt=alt, width=image.width, height=image.height).replace('""', f'"{source}"', 1))


def label(text: str, most: int) -> str:
    return shortened(" ".join(printable(text[: most + 1]).split()), most)


@contextlib.contextmanager
def axes_for(axis: Axis, size: tuple[int, int], left: int, top: int = 16, *, reuse: bool = False) -> Iterator[Axes]:
    """Yield axes on a figure of `size` pixels, with margins in pixels. Call `rendered` inside the block.

    Making axes and their ticks takes longer than drawing them. With `reuse`, those of the last such call come again
    without their lines, so all else has to be set each time.
    """
    with require("matplotlib.style", "plot").context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The page has each name as text too.
        width, height = size
        axes = _cached_axes(size) if reuse else _new_axes(size)
        for line in list(axes.lines):
            line.remove()
        axes.set_position((left / width, 40 / height, 1 - (left + _RIGHT) / width, 1 - (40 + top) / height))
        low, high = float(axis(axis.low)), float(axis(axis.high))
        margin = max((high - low) / 100 or 1, abs(high) * 1e-12)
        axes.set_xlim(low - margin, high + margin)
        axes.set_xticks(*_ticks_across(low - margin, high + margin, axes.bbox.width, whole=axis.unit == 1))
        axes.set_xlabel(label(axis.label, 90))
        axes.xaxis.set_label_coords(0.5, -24 / axes.bbox.height)
        yield axes


def _new_axes(size: tuple[int, int]) -> Axes:
    figures, backend = (require(f"matplotlib.{name}", "plot") for name in ("figure", "backends.backend_agg"))
    figure = figures.Figure((size[0] / 100, size[1] / 100), 100)
    backend.FigureCanvasAgg(figure)
    axes: Axes = figure.add_axes((0, 0, 1, 1))
    axes.grid(True)
    return axes


_cached_axes = functools.cache(_new_axes)


def _ticks(low: float, high: float, most: int, *, whole: bool = False) -> tuple[list[float], list[str]]:
    """Return round numbers, each written in full: with an offset and a factor, a latitude could not be read."""
    locator = require("matplotlib.ticker", "plot").MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole)
    ticks = locator.tick_values(low, high).tolist()
    digits = 1 - int(np.floor(np.log10(ticks[1] - ticks[0])))
    ticks = [round(tick, digits) + 0.0 for tick in ticks if low <= tick <= high]
    return ticks, [f"{tick:,.15g}" for tick in ticks]


def _ticks_across(low: float, high: float, pixels: float, *, whole: bool) -> tuple[list[float], list[str]]:
    """Return as many as fit side by side, and none whose label the edge of the picture would cut."""
    room = _LETTER * max(map(len, _ticks(low, high, 10, whole=whole)[1]), default=0)
    ticks, texts = _ticks(low, high, max(2, int(pixels // max(room + 20, 70))), whole=whole)
    fit = sum((high - tick) / (high - low) * pixels + _RIGHT >= room / 2 for tick in ticks)
    return ticks[:fit], texts[:fit]


def _limits(values: Array) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0, 0)
    margin = max((high - low) / 20 or abs(high) / 20 or 1, abs(high) * 1e-12, 1e-280)
    return low - margin, high + margin


def rendered(axes: Axes, alt: str) -> Html:
    canvas = axes.figure.canvas
    canvas.draw()
    return picture(np.array(canvas.buffer_rgba())[..., :3], alt)  # type: ignore[attr-defined]


def line_of(trace: Trace, axis: Axis, breaks: Array | None = None) -> tuple[Array, Array]:
    """Return x and y, with a NaN before each of the rows `breaks`."""
    places = np.unique(np.searchsorted(trace.rows, [] if breaks is None else breaks))
    x, y = axis(trace.times), np.clip(trace.values, -_HUGE, _HUGE)
    return np.insert(x, places, np.nan), np.insert(np.where(np.isnan(x), np.nan, y), places, np.nan)


def signal_plot(lines: Sequence[tuple[Array, Array]], axis: Axis, meaning: Meaning, alt: str, *, flag: bool) -> Html:
    """Draw lines, with enums by name. If `flag`, mark the range, and the points outside it or the enum."""
    names = dict(meaning.enum)
    seen = np.unique(np.concatenate([y[~np.isnan(y)] for _, y in lines]))
    named = bool(names) and not meaning.scaled and 0 < len(seen) <= _MOST_NAMES
    if named:
        limits, ticks = (-0.5, len(seen) - 0.5), list(map(float, range(len(seen))))
        texts = [label(names.get(int(code), f"{code:.0f}?"), 17) for code in seen]
    else:
        limits = _limits(seen)
        ticks, texts = _ticks(*limits, 5, whole=len(seen) > 1 and not (seen % 1).any()) if len(seen) else ([], [])
    left = max(76, 30 + _LETTER * max(map(len, texts), default=0))
    with axes_for(axis, (580, 190), left, reuse=True) as axes:
        for (x, y), color in zip(lines, COLORS, strict=False):
            known = np.pad(~np.isnan(y), 1)
            outside = known[1:-1] & _outside(y, meaning) if flag else None
            y = np.where(known[1:-1], np.searchsorted(seen, y), np.nan) if named else y
            style = "steps-post" if names else "default"
            alpha = 0.7 if len(lines) > 1 else 1
            axes.plot(x, y, color=color, linewidth=0.9, drawstyle=style, alpha=alpha)
            # A line does not show a point with no neighbour, and that may be the spike.
            dots = known[1:-1] & (~(known[:-2] | known[2:]) | (len(y) < 40))
            if dots.any():
                axes.plot(x[dots], y[dots], ".", color=color, markersize=3)
            if outside is not None:
                axes.plot(x[outside], y[outside], "o", color=RED, markersize=3.5)
        if flag and meaning.range and not named:
            for bound in meaning.range:
                if abs(bound) < _HUGE:
                    axes.axhline(bound, color=RED, linewidth=0.8, linestyle="--")
        axes.set_yticks(ticks, texts)
        axes.set_ylim(limits)
        axes.set_ylabel("" if named else label(meaning.unit or "", 24))
        axes.yaxis.set_label_coords((16 - left) / axes.bbox.width, 0.5)
        return rendered(axes, alt)


def duration_plot(trace: Trace, axis: Axis, alt: str) -> Html:
    """Draw nanoseconds as milliseconds."""
    x, y = line_of(trace, axis)
    return signal_plot([(x, y / 1e6)], axis, Meaning(unit="ms"), alt, flag=False)


def _outside(values: Array, meaning: Meaning) -> Array:
    low, high = meaning.range or (-np.inf, np.inf)
    outside: Array = (values < low) | (values > high)
    if meaning.enum and not meaning.scaled:
        outside |= ~np.isin(values, [code for code, _ in meaning.enum])
    return outside
