"""Move coordinates in float64, and narrow them with a warning where that loses precision."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike

from sensorio.base import rotations, threads
from sensorio.base.arrays import Array, lined_up
from sensorio.base.errors import UsageError, warn

MILLIMETRE = 1e-3


def move(points: Array | Sequence[Array], matrix: Array, *, zeros_to_nan: bool = False) -> Array:
    """Return the moved points as (n, 3) float64.

    Args:
        points: (n, 3), or three columns.
        matrix: 4x4, or one such for each point.
        zeros_to_nan: With a single matrix, points at the origin become NaN.
    """
    if matrix.ndim == 3:
        block = points if isinstance(points, np.ndarray) else np.stack(points, axis=1)
        with np.errstate(invalid="ignore"):
            moved: Array = np.einsum("nij,nj->ni", matrix[:, :3, :3], block.astype(np.float64)) + matrix[:, :3, 3]
        return moved
    from sensorio.geometry.kernels import move_doubles, move_singles

    given = list(points.T if isinstance(points, np.ndarray) else points)
    single = all(column.dtype == np.float32 for column in given)
    given = [np.require(column, np.float32 if single else np.float64, ["A"]) for column in given]
    out = lined_up(3 * len(given[0]), np.float64).reshape(-1, 3)
    step, spare = divmod(given[0].strides[0], given[0].itemsize)
    if len(out) < 2 or spare or step < 1 or len({column.strides for column in given}) > 1:
        columns, step = [column.copy() for column in given], 1
    else:  # Fields of records are read in place, as every step-th number.
        columns = [as_strided(column, ((len(out) - 1) * step + 1,), (column.itemsize,)) for column in given]

    move_rows = move_singles if single else move_doubles
    zero = np.nan if zeros_to_nan else 0.0

    def work(span: tuple[int, int]) -> None:
        xs, ys, zs = (column[span[0] * step :] for column in columns)
        move_rows(xs, ys, zs, step, matrix.ravel(), zero, out[slice(*span)].ravel())

    threads.run(work, threads.split(len(out), out.nbytes // 2))
    return out


def move_viewpoint(viewpoint: tuple[float, ...], matrix: Array) -> tuple[float, ...]:
    """Move a pose given as tx ty tz qw qx qy qz. A quaternion of zeros, which some writers leave, is no rotation."""
    quaternion = np.roll(viewpoint[3:], -1)
    with np.errstate(all="ignore"):
        turn = rotations.from_quaternions(quaternion / (np.linalg.norm(quaternion) or 1))
        pose = matrix @ rotations.assemble(turn, np.array(viewpoint[:3]))
        return (*pose[:3, 3], *np.roll(rotations.to_quaternions(pose[:3, :3]), 1))


def narrow(points: Array, dtype: DTypeLike) -> Array:
    """Return (n, 3) metres as float32 or float64, with a warning if that moves any by more than a millimetre."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise UsageError(f"dtype is {name!r}; coordinates are float32 or float64")
    with np.errstate(over="ignore", invalid="ignore"):
        result = points.astype(name, copy=False)
        if result is points or not len(points):
            return result
        reach = max(np.fmax.reduce(points, axis=None), -np.fmin.reduce(points, axis=None))
        # Rounding moves a float32 by at most 2^-24 of its size.
        if reach * 2**-24 > MILLIMETRE and (cost := np.fmax.reduce(abs(result - points), axis=None)) > MILLIMETRE:
            finite = (axis[np.isfinite(axis)] for axis in points.T)
            origin = [round(float(np.median(axis))) if len(axis) else 0 for axis in finite]
            warn(
                f"float32 moves these coordinates by up to {cost:.2g} m. Keep float64, or go to a frame with a local "
                f"origin first, such as one at {origin}"
            )
    return result
