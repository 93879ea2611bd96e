"""Take a bounded sample of an input: its start, and a few stretches spread over the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.files.input import Input

LONGEST_STREAM = 32 << 20
_STRETCHES = 4


@dataclass(frozen=True)
class InputSample:
    """`data` is the mapped input, of which only what is touched gets read; or the start of one that cannot be mapped.

    Attributes:
        whole: `data` runs to the end of the input, so its length is evidence.
    """

    data: Array
    whole: bool

    @classmethod
    def of(cls, source: Input) -> InputSample:
        if source._whole is not None:
            return cls(source.everything(), True)
        buffer = np.empty(LONGEST_STREAM, np.uint8)
        filled = source.fill(buffer)
        return cls(buffer[:filled], filled < len(buffer) and not source.cut_off)

    def stretches(self, start: int, size: int) -> list[tuple[int, int]]:
        """Return the bounds of about `size` bytes from `start` on. A log often begins at rest, so they are spread."""
        length, each = len(self.data) - start, size // _STRETCHES
        if length <= size:
            return [(start, start + max(0, length))]
        firsts = (start + length * number // _STRETCHES for number in range(_STRETCHES))
        return [(first, first + each) for first in firsts]

    def row_starts(self, start: int, stride: int, size: int) -> Array:
        """Return the starts of the whole records in those stretches."""
        return np.concatenate(
            [
                np.arange(first + (start - first) % stride, end - stride + 1, stride)
                for first, end in self.stretches(start, size)
            ]
        )
