"""Choose rows of an array, where some have none."""

from __future__ import annotations

from typing import Any

import numpy as np

from sensorio.base import threads
from sensorio.base.arrays import NO_STARTS, Array, lined_up

_MANY = 1 << 18


def picked(array: Array, rows: Array | None, found: Array, fill: Any) -> Array:
    """Give a new array of the `rows`, or of all, with `fill` where not `found`. Rows outside the array take its ends."""
    if not len(array):
        return np.full((len(found), *array.shape[1:]), fill, array.dtype)
    if (
        len(found) >= _MANY
        and array.ndim == 1
        and array.dtype.kind in "iufb"
        and array.itemsize <= 8
        and array.flags.c_contiguous
    ):
        return _in_one_pass(array, NO_STARTS if rows is None else np.ascontiguousarray(rows, np.int64), found, fill)
    if rows is None:
        result = np.array(array)
    elif (
        array.flags.c_contiguous
    ):  # `np.take` is the faster, but first copies the whole of an array that is not contiguous.
        result = np.take(array, rows, axis=0, mode="clip")
    else:
        result = array[np.clip(rows, 0, len(array) - 1)]
    result[~found] = fill
    return result


def _in_one_pass(array: Array, rows: Array, found: Array, fill: Any) -> Array:
    from sensorio.table.kernels import pick

    result, flags = lined_up(len(found), array.dtype), np.ascontiguousarray(found, bool).view(np.uint8)
    source, out = array.view(np.uint8), result.view(np.uint8)
    bits = int.from_bytes(np.array(fill, array.dtype).tobytes(), "little", signed=True)
    threads.run(
        lambda span: pick(source, array.itemsize, rows, flags, bits, *span, out), threads.split(len(found), out.size)
    )
    return result
