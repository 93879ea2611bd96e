"""Run Open3D's algorithms on bare positions.

These use its legacy clouds, which are float64 throughout. Its tensor clouds average every attribute in float32.
"""

from __future__ import annotations

import math
from numbers import Integral, Real

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.geometry.open3d.convert import legacy_cloud, load_open3d

_THINNEST = 1e-6
"""The least ratio of variance across to variance along at which points make a surface and not a line."""


def check_length(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise UsageError(f"{name} must be a positive number of metres, not {value!r}")


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}")


def returns(xyz: Array) -> Array:
    """Mark the measured points. One point at the origin may be real, but several are a sensor's misses."""
    zero = ~xyz.any(axis=1)
    measured: Array = np.isfinite(xyz).all(axis=1) & ~(zero & (zero.sum() > 1))
    return measured


def voxels(xyz: Array, size: float) -> tuple[Array, Array]:
    """Return the first row in each occupied voxel, in rising order, and the float64 mean of that voxel's points."""
    check_length("size", size)
    rows = np.flatnonzero(returns(xyz))[::-1]  # Open3D remembers the last point in each octant.
    points = xyz[rows].astype(np.float64)
    if not len(rows):
        return rows, points
    low, high = np.floor(points.min(axis=0) / size) * size, points.max(axis=0)
    if (span := (high - low).max()) >= size * (2**31 - 2):
        raise UsageError(
            f"the cloud spans {span:g} m, which is too many voxels of {size:g} m; raise size or drop stray points"
        )
    means, octants, _ = legacy_cloud(points).voxel_down_sample_and_trace(size, low, high)
    first = rows[octants.max(axis=1)]
    order = np.argsort(first)
    return first[order], np.asarray(means.points)[order]


def surface_normals(xyz: Array, radius: float | None, neighbours: int) -> Array:
    """Return float64 unit normals of either sign, and NaN for a non-return or where the neighbours make no surface."""
    check_count("neighbours", neighbours, 3)
    if radius is not None:
        check_length("radius", radius)
    normals = np.full((len(xyz), 3), np.nan)
    rows = np.flatnonzero(returns(xyz))
    if len(rows) < 3:
        return normals
    points = xyz[rows].astype(np.float64)
    # Open3D sums squared coordinates, which far from the origin leaves no digits for the shape.
    cloud = legacy_cloud(points - np.median(points, axis=0))
    geometry = load_open3d().geometry
    most = min(neighbours, len(rows))
    search = geometry.KDTreeSearchParamKNN(most) if radius is None else geometry.KDTreeSearchParamHybrid(radius, most)
    cloud.estimate_covariances(search)
    spread = np.array(cloud.covariances)
    cloud.estimate_normals(search)  # From those covariances.

    # Open3D makes up a normal where there is none. It marks too few neighbours with the identity as their covariance.
    variance = np.trace(spread, axis1=1, axis2=2)
    products = (variance**2 - (spread**2).sum(axis=(1, 2))) / 2  # Of the eigenvalues, in pairs.
    rounding = 1e-14 * (np.asarray(cloud.points) ** 2).sum(axis=1)
    spans_plane = (variance > rounding) & (products > variance * (_THINNEST * variance + rounding))
    real = spans_plane & (spread != np.eye(3)).any(axis=(1, 2))
    normals[rows[real]] = np.asarray(cloud.normals)[real]
    return normals
