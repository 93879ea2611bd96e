"""Where rows are in a buffer, and how their fields become arrays."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from sensorio.base import threads
from sensorio.decode.arrays import NO_SIZES, NO_STARTS, Array, allocate
from sensorio.decode.kernels.gather import MOVE_COLUMNS, gather
from sensorio.spec.structs import Leaf


@dataclass(frozen=True)
class Rows:
    """Rows at listed `starts` with their `sizes`, or else `count` rows of `stride` bytes from `base`."""

    count: int = 0
    starts: Array = field(default_factory=lambda: NO_STARTS)
    sizes: Array = field(default_factory=lambda: NO_SIZES)
    base: int = 0
    stride: int = 0

    @classmethod
    def at(cls, starts: Array, sizes: Array = NO_SIZES) -> Rows:
        """Without `sizes`, every row is known to be long enough."""
        return cls(len(starts), starts, sizes.astype(np.int32, copy=False))

    def listed(self) -> Rows:
        if not self.stride:
            return self
        return Rows.at(self.base + np.arange(self.count) * self.stride, np.full(self.count, self.stride, np.int32))

    def __getitem__(self, chosen: Array) -> Rows:
        rows = self.listed()
        return Rows.at(rows.starts[chosen], rows.sizes[chosen])


def read_leaves(data: Array, rows: Rows, leaves: Sequence[Leaf]) -> list[Array]:
    """Give the stored values of leaves of one segment, in native byte order. Bytes past a row's size read as zeros."""
    block, targets, arrays = allocate([((rows.count, *leaf.shape), leaf.dtype) for leaf in leaves])
    if not (rows.count and leaves):
        return arrays
    listed = [move for leaf, target in zip(leaves, targets, strict=True) for move in _moves(leaf, target)]
    moves = np.array(listed, np.int64).reshape(-1, MOVE_COLUMNS)
    extent = max(leaf.end for leaf in leaves)
    at_once = min(rows.count, max(32, min(256, (24 << 10) // extent)), max(1, (4 << 20) // extent))

    def fill(span: tuple[int, int]) -> None:
        offsets, spare = np.empty(8 * at_once, np.uint8), np.empty(at_once * extent, np.uint8)
        gather(data, rows.starts, rows.sizes, rows.base, rows.stride, *span, extent, moves, offsets, spare, block)

    threads.run(fill, threads.split(rows.count, len(block) + 16 * rows.count))
    return arrays


def _moves(leaf: Leaf, target: int) -> Iterator[tuple[int, ...]]:
    """Give a move for each run of evenly spaced elements."""
    size, width = leaf.dtype.itemsize, leaf.field.width
    shape, strides = list(leaf.shape), list(leaf.strides)
    count, step = (shape.pop(), strides.pop()) if shape else (1, 0)
    while shape and strides[-1] == count * step:
        count *= shape.pop()
        strides.pop()
    row_size = size * math.prod(leaf.shape)
    for number, index in enumerate(itertools.product(*map(range, shape))):
        position = leaf.position + sum(i * stride for i, stride in zip(index, strides, strict=True))
        yield (
            position,
            step,
            count,
            width,
            leaf.field.big,
            leaf.scalar.kind == "i",
            size,
            target + number * count * size,
            row_size,
        )
