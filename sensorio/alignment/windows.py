"""Which steps of a stream an input takes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.base.times import parse_duration
from sensorio.decode.arrays import Array

MAX_STEPS = 1 << 20


@dataclass(frozen=True)
class Window:
    """The last `rows` rows; or a grid from `first` to `last` in nanoseconds, both included; or, with neither, one instant.

    For an aggregate, a grid with no `step` is one bin.
    """

    rows: int = 0
    first: int | None = None
    last: int = 0
    step: int = 0

    @classmethod
    def parse(cls, name: str, window: Any, *, aggregated: bool = False) -> Window:
        if window is None:
            return cls()
        if isinstance(window, int | np.integer) and 1 <= window <= MAX_STEPS:
            return cls(int(window))
        if not isinstance(window, Mapping) or set(window) | ({"step"} if aggregated else set()) != {
            "from",
            "to",
            "step",
        }:
            example = "{'from': '-490ms', 'to': '0ms', 'step': '10ms'}"
            raise UsageError(f"the window of '{name}' is {window!r}; give a number of rows, or {example}")
        spans = {key: parse_duration(value, f"'{key}' of the window of '{name}'") for key, value in window.items()}
        first, last = spans["from"], spans["to"]
        step = spans.get("step", last - first)
        if step <= 0 or last < first or (last - first) % step or (last - first) // step >= MAX_STEPS:
            raise UsageError(
                f"the window of '{name}' must go from 'from' up to 'to' in whole steps, {MAX_STEPS:,} at most"
            )
        return cls(0, first, last, spans.get("step", 0))

    @property
    def offsets(self) -> Array | None:
        """The instants of a grid, from the sample's."""
        if self.first is None:
            return None
        return np.arange(self.first if self.step else self.last, self.last + 1, self.step or 1, dtype=np.int64)
