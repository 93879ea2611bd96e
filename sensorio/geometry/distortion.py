"""Lens models, on normalised image coordinates (x/z, y/z). The terms are in OpenCV's order."""

from __future__ import annotations

import functools

import numpy as np
from numpy.polynomial import Polynomial

from sensorio.base.arrays import Array

TERMS = {
    "pinhole": ("",),
    "radial-tangential": ("k1 k2 p1 p2", "k1 k2 p1 p2 k3"),
    "rational": ("k1 k2 p1 p2 k3 k4 k5 k6",),
    "fisheye": ("k1 k2 k3 k4",),
}
_ROUNDS = 50


@functools.lru_cache(256)
def _radial(model: str, terms: tuple[float, ...]) -> tuple[Polynomial, Polynomial, Polynomial, float]:
    """Return the radial factor's numerator and denominator, the numerator of its slope, and where it first folds back.

    All are in the square of the radius, which for a fisheye is the ray's angle.
    """
    k1, k2, _, _, k3, *lower = (*terms, *[0.0] * (8 - len(terms)))
    numerator = Polynomial([1, *terms] if model == "fisheye" else [1, k1, k2, k3]).trim()
    denominator = Polynomial([1] if model == "fisheye" else [1, *lower]).trim()
    slope = numerator.deriv() * denominator - numerator * denominator.deriv()
    growth = (numerator * denominator + Polynomial([0, 2]) * slope).trim()
    roots = np.concatenate([growth.roots(), denominator.roots()])
    return (
        numerator,
        denominator,
        slope,
        float(roots.real[(abs(roots.imag) < 1e-12) & (roots.real > 0)].min(initial=np.inf)),
    )


def distort(model: str, terms: tuple[float, ...], x: Array, y: Array) -> tuple[Array, Array]:
    """Return distorted coordinates, and NaN past the fold, where a point far off the axis would land inside the image."""
    if model == "pinhole":
        return x, y
    u, v, _, valid = _with_slopes(model, terms, x, y)
    return np.where(valid, u, np.nan), np.where(valid, v, np.nan)


def _with_slopes(
    model: str, terms: tuple[float, ...], x: Array, y: Array
) -> tuple[Array, Array, tuple[Array, Array, Array], Array]:
    """Return distorted coordinates, their symmetric Jacobian as (du/dx, du/dy, dv/dy), and where the lens is one to one."""
    numerator, denominator, slope, fold = _radial(model, terms)
    square, p1, p2 = x * x + y * y, 0.0, 0.0
    if model == "fisheye":
        radius = np.maximum(np.sqrt(square), 1e-100)
        angle = np.arctan(radius)
        reach = angle * angle
        factor = angle * numerator(reach) / radius
        change = ((numerator(reach) + 2 * reach * slope(reach)) / (1 + square) - factor) / (radius * radius)
    else:
        reach, (p1, p2) = square, terms[2:4]
        factor, change = numerator(square) / denominator(square), 2 * slope(square) / denominator(square) ** 2
    u = x * factor + 2 * p1 * x * y + p2 * (square + 2 * x * x)
    v = y * factor + 2 * p2 * x * y + p1 * (square + 2 * y * y)
    a = factor + x * x * change + 2 * p1 * y + 6 * p2 * x
    b = x * y * change + 2 * p1 * x + 2 * p2 * y
    c = factor + y * y * change + 2 * p2 * x + 6 * p1 * y
    # The tangential terms can fold the plane too, which shows in the Jacobian.
    return u, v, (a, b, c), (reach < fold) & ((a > 0) & (a * c > b * b) if p1 or p2 else True)


def undistort(model: str, terms: tuple[float, ...], u: Array, v: Array) -> tuple[Array, Array]:
    """Invert `distort` by Newton's method. Coordinates that no ray reaches become NaN."""
    if model == "pinhole":
        return u, v
    x, y, step_x, step_y = (np.zeros_like(u) for _ in range(4))
    pending = np.arange(len(u))
    for _ in range(_ROUNDS):
        got_u, got_v, (a, b, c), valid = _with_slopes(model, terms, x[pending], y[pending])
        miss_u, miss_v = u[pending] - got_u, v[pending] - got_v
        # A step that went past the fold is taken half back.
        last_x, last_y = step_x[pending] / 2, step_y[pending] / 2
        step_x[pending] = np.where(valid, (c * miss_u - b * miss_v) / (a * c - b * b), last_x)
        step_y[pending] = np.where(valid, (a * miss_v - b * miss_u) / (a * c - b * b), last_y)
        x[pending] += np.where(valid, step_x[pending], -last_x)
        y[pending] += np.where(valid, step_y[pending], -last_y)
        pending = pending[~(valid & (abs(miss_u) + abs(miss_v) < 1e-12))]
        if not len(pending):
            break
    x[pending] = y[pending] = np.nan
    return x, y
