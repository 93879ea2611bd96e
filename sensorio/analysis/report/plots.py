"""Draw with matplotlib, into pictures that a page holds in itself. No figure is known to pyplot."""

from __future__ import annotations

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorio.analysis.report.rhythm import between
from sensorio.analysis.report.thinning import Trace
from sensorio.base.markup import Html, shortened, tag
from sensorio.base.optional import require
from sensorio.base.text import printable
from sensorio.base.times import NO_TIME, SECOND, format_time
from sensorio.decode.arrays import Array
from sensorio.spec.structs import Meaning

COLORS = ("#1f6fb2", "#e08214", "#1b9e77", "#7b4fa3", "#8c564b", "#d159a8", "#6b6b6b", "#17a5b8")
RED = "#d62728"
_HUGE = 1e300  # Matplotlib overflows on a wider span.
_MOST_NAMES = 12
_STYLE = {
    "text.parse_math": False,
    "font.size": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-4, 7),
    "grid.color": "#e6e6e6",
    "axes.axisbelow": True,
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
        first, last = np.quantile(times, [0.02, 0.98], method="nearest").tolist()
        reach = 10 * (last - first) or 2**64
        near = times[(between(first, times) >= -reach) & (between(last, times) <= reach)]
        low, high = int(near.min()), int(near.max())
        origin = low // SECOND * SECOND if clock == "utc" or abs(low) > 10**5 * SECOND else 0
        origin = max(origin, NO_TIME)
        name, unit = ("hours", 3600 * SECOND) if high - low > 10**4 * SECOND else ("seconds", SECOND)
        since = f" after {format_time(origin, clock)}" * bool(origin)
        return cls(low, high, origin, unit, f"{name}{since}{f' ({shortened(clock, 30)})' if clock else ''}")

    def __call__(self, times: Array | int) -> Array:
        return np.where(np.equal(times, NO_TIME), np.nan, between(self.origin, times) / self.unit)


def picture(pixels: Array, alt: str, *, photo: bool = False) -> Html:
    """Give an `img` of RGB pixels."""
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
def axes_for(axis: Axis, size: tuple[int, int], left: int, top: int = 16) -> Iterator[Any]:
    """Yield axes on a figure of `size` pixels, with margins in pixels. Call `rendered` inside the block."""
    figures, backend = (require(f"matplotlib.{name}", "plot") for name in ("figure", "backends.backend_agg"))
    with require("matplotlib.style", "plot").context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # The page has each name as text too.
        width, height = size
        figure = figures.Figure((width / 100, height / 100), 100)
        backend.FigureCanvasAgg(figure)
        axes = figure.add_axes((left / width, 40 / height, 1 - (left + 16) / width, 1 - (40 + top) / height))
        low, high = float(axis(axis.low)), float(axis(axis.high))
        margin = max((high - low) / 100 or 1, abs(high) * 1e-12)
        axes.set_xlim(low - margin, high + margin)
        axes.set_xlabel(label(axis.label, 90))
        axes.grid(True)
        yield axes


def rendered(axes: Any, alt: str) -> Html:
    axes.figure.canvas.draw()
    return picture(np.array(axes.figure.canvas.buffer_rgba())[..., :3], alt)


def line_of(trace: Trace, axis: Axis, breaks: Array | None = None) -> tuple[Array, Array]:
    """Give x and y, with a NaN before each of the rows `breaks`."""
    places = np.unique(np.searchsorted(trace.rows, [] if breaks is None else breaks))
    x, y = axis(trace.times), np.clip(trace.values, -_HUGE, _HUGE)
    return np.insert(x, places, np.nan), np.insert(np.where(np.isnan(x), np.nan, y), places, np.nan)


def signal_plot(lines: Sequence[tuple[Array, Array]], axis: Axis, meaning: Meaning, alt: str, *, flag: bool) -> Html:
    """Draw lines, with enums by name. If `flag`, mark the range and the points outside it."""
    names = dict(meaning.enum)
    seen = np.unique(np.concatenate([y[~np.isnan(y)] for _, y in lines]))
    named = bool(names) and not meaning.scaled and 0 < len(seen) <= _MOST_NAMES
    with axes_for(axis, (580, 190), 130 if named else 76) as axes:
        for (x, y), color in zip(lines, COLORS, strict=False):
            known = np.pad(~np.isnan(y), 1)
            y = np.where(known[1:-1], np.searchsorted(seen, y), np.nan) if named else y
            style, alpha = "steps-post" if names else "default", 0.7 if len(lines) > 1 else 1
            axes.plot(x, y, color=color, linewidth=0.9, drawstyle=style, alpha=alpha)
            # A line does not show a point with no neighbour, and that may be the spike.
            dots = known[1:-1] & (~(known[:-2] | known[2:]) | (len(y) < 40))
            if dots.any():
                axes.plot(x[dots], y[dots], ".", color=color, markersize=3)
            if flag and meaning.range and not named:
                outside = (y < meaning.range[0]) | (y > meaning.range[1])
                axes.plot(x[outside], y[outside], "o", color=RED, markersize=3.5)
        if named:
            _name_ticks(axes, seen, names)
        else:
            axes.set_ylabel(label(meaning.unit or "", 24))
            limits = axes.get_ylim()
            for bound in meaning.range if flag and meaning.range else ():
                if abs(bound) < _HUGE:
                    axes.axhline(bound, color=RED, linewidth=0.8, linestyle="--")
            axes.set_ylim(limits)
        return rendered(axes, alt)


def _name_ticks(axes: Any, codes: Array, names: Mapping[int, str]) -> None:
    axes.set_yticks(range(len(codes)), [label(names.get(int(code), f"{code:.0f}?"), 17) for code in codes])
    axes.set_ylim(-0.5, len(codes) - 0.5)
