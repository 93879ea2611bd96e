"""Memory for batches of images. Fresh memory costs as much in page faults as the copy that fills it."""

from __future__ import annotations

import math
import weakref
from collections import deque

import numpy as np

from sensorio.base.arrays import Array


class BatchBuffers:
    """Uses the memory of a batch again once nothing refers to it. It keeps that of two batches at most."""

    def __init__(self) -> None:
        self._free: deque[Array] = deque(maxlen=2)

    def take(self, images: Array, rows: Array) -> Array:
        """Return a copy of some rows of a contiguous array. They must be within its bounds."""
        shape = (len(rows), *images.shape[1:])
        size = math.prod(shape) * images.itemsize
        try:
            block = self._free.pop()
        except IndexError:
            block = None
        if block is None or not size <= len(block) <= 2 * size:
            block = np.empty(size, np.uint8)
        # Through a memoryview, so that every view of the batch refers to `lent`, and not straight to the block.
        lent = np.frombuffer(block.data[:size], images.dtype)
        weakref.finalize(lent, self._free.append, block)
        return np.take(images, rows, axis=0, out=lent.reshape(shape), mode="wrap")

    def __reduce__(self) -> tuple[object, ...]:
        return BatchBuffers, ()
