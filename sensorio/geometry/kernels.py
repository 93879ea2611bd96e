"""Apply one rigid matrix to points, in float64 whatever they are stored as."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel


@helper
def _move(xs: Any, ys: Any, zs: Any, step: int, m: Any, zero: float, out: Any) -> None:
    """A point at the origin takes `zero` for its x. `out` is flat, since only then are its stores vectorised."""
    a, b, c, d, e, f, g, h, i, j, k, n = m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8], m[9], m[10], m[11]
    for point in range(out.size // 3):
        x, y, z = xs[point * step], ys[point * step], zs[point * step]
        x = zero if abs(x) + abs(y) + abs(z) == 0 else x
        out[3 * point] = a * x + b * y + c * z + d
        out[3 * point + 1] = e * x + f * y + g * z + h
        out[3 * point + 2] = i * x + j * y + k * z + n


@helper
def _move_either(xs: Any, ys: Any, zs: Any, step: int, matrix: Any, zero: float, out: Any) -> None:
    """A constant step lets the loop be vectorised."""
    if step == 1:
        _move(xs, ys, zs, 1, matrix, zero, out)
    elif step == 3:
        _move(xs, ys, zs, 3, matrix, zero, out)
    elif step == 4:
        _move(xs, ys, zs, 4, matrix, zero, out)
    else:
        _move(xs, ys, zs, step, matrix, zero, out)


@kernel("float32[] float32[] float32[] int64 float64[] float64 out:float64[]")
def move_singles(xs: Any, ys: Any, zs: Any, step: int, matrix: Any, zero: float, out: Any) -> None:
    _move_either(xs, ys, zs, step, matrix, zero, out)


@kernel("float64[] float64[] float64[] int64 float64[] float64 out:float64[]")
def move_doubles(xs: Any, ys: Any, zs: Any, step: int, matrix: Any, zero: float, out: Any) -> None:
    _move_either(xs, ys, zs, step, matrix, zero, out)
