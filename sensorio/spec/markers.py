"""Stored values that mean "no value"."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Marker:
    """An inclusive range of stored values that mean "no value".

    Attributes:
        element: Only the element with this index in the last axis is tested. None tests each element.
        whole_array: All elements along that axis are missing together: if `element` matches, or else if all do.
    """

    low: int | float
    high: int | float
    element: int | None = None
    whole_array: bool = False

    @property
    def tested(self) -> slice:
        """The part of the last axis that is compared with the range."""
        return slice(None) if self.element is None else slice(self.element, self.element + 1)

    def matches(self, stored: Any) -> Any:
        """Test a number, or each element of an array."""
        if math.isnan(self.low):
            return np.isnan(stored)
        if self.low != self.high:
            return (stored >= self.low) & (stored <= self.high)
        if self.low == 0 and math.copysign(1, self.low) < 0:  # -0.0 equals 0.0, which is a real value.
            return (stored == 0) & np.signbit(stored)
        return stored == self.low

    def mark(self, stored: np.ndarray[Any, Any], absent: np.ndarray[Any, Any]) -> None:
        """Set `absent` where this marker makes a value missing."""
        if self.whole_array:
            absent |= self.matches(stored[..., self.tested]).all(axis=-1, keepdims=True)
        else:
            absent[..., self.tested] |= self.matches(stored[..., self.tested])

    def store(self, stored: np.ndarray[Any, Any], absent: np.ndarray[Any, Any]) -> None:
        """Write this marker where it can stand for an absent value. Of a range, the highest value is written."""
        chosen = absent.all(axis=-1, keepdims=True) if self.whole_array else absent[..., self.tested]
        np.copyto(stored[..., self.tested], self.high, where=chosen)

    def __str__(self) -> str:
        low, high = (str(value) if isinstance(value, int) else f"{value:.12g}" for value in (self.low, self.high))
        values = low if low == high else f"{low}..{high}"
        if self.element is None:
            return f"{values} in all elements" if self.whole_array else values
        return f"{values} in the first element" if self.whole_array else f"{values} in element {self.element}"
