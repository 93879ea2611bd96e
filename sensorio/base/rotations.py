"""Rotations and rigid matrices in float64. Functions take one, or any stack of them along leading axes.

Quaternions are x y z w here. Rounded numbers are accepted, and matrices are kept as they were printed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from sensorio.base.errors import GeometryError, listing

Floats: TypeAlias = np.ndarray[Any, np.dtype[Any]]

TOLERANCE = 2e-3
"""How far R Rt may be from the identity, and a quaternion's length from 1. Three printed decimals stay within it."""


def numbers(values: object, what: str, *shapes: tuple[int, ...]) -> Floats:
    """Copy to float64, and refuse what is not finite or has none of `shapes`. -1 stands for any length."""
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise GeometryError(f"{what} must be an array of numbers") from None
    same_axes = (shape for shape in shapes if len(shape) == array.ndim)
    if not any(all(want in (-1, got) for want, got in zip(shape, array.shape, strict=True)) for shape in same_axes):
        wanted = " or ".join(" x ".join("n" if size < 0 else str(size) for size in shape) for shape in shapes)
        raise GeometryError(f"{what} has the shape {array.shape}; give {wanted} numbers")
    if not np.isfinite(array).all():
        raise GeometryError(
            f"{what} holds NaN or infinity, first at index {np.argwhere(~np.isfinite(array))[0].tolist()}"
        )
    return array


def _first(bad: Floats, noun: str) -> tuple[tuple[int, ...], str]:
    index = tuple(np.argwhere(bad)[0].tolist())
    return index, f"{noun} {index[0]}" if index else f"the {noun}"


def checked_rigid(matrices: Floats) -> Floats:
    """Return 3x4 or 4x4 matrices as 4x4, having refused any that is more than a rotation and a translation."""
    if matrices.shape[-2] == 4 and (bad := abs(matrices[..., 3, :] - (0, 0, 0, 1)).max(axis=-1) > 1e-9).any():
        index, which = _first(bad, "matrix")
        advice = "it looks transposed" if not matrices[index][:3, 3].any() else "it is no rigid transform"
        raise GeometryError(
            f"the last row of {which} is {matrices[index][3].tolist()}, not 0 0 0 1, so {advice}; "
            "the translation belongs in the last column"
        )
    rotations = matrices[..., :3, :3]
    with np.errstate(over="ignore", invalid="ignore"):
        errors = abs(rotations @ rotations.swapaxes(-1, -2) - np.eye(3)).max(axis=(-1, -2))
        if (bad := ~(errors <= TOLERANCE)).any():
            index, which = _first(bad, "matrix")
            lengths = listing(f"{length:.4g}" for length in np.linalg.norm(rotations[index], axis=1))
            raise GeometryError(
                f"{which} scales or shears: its rows have lengths {lengths}, and R Rt is {errors[index]:.2g} from the identity. "
                "Give a rotation with at least three decimals; a projection matrix belongs in a Camera"
            )
    if (bad := np.linalg.det(rotations) < 0).any():
        raise GeometryError(
            f"{_first(bad, 'matrix')[1]} is a reflection, with determinant -1; check the sign and order of its axes"
        )
    return assemble(rotations, matrices[..., :3, 3])


def assemble(rotations: Floats, translations: Floats) -> Floats:
    matrices = np.zeros((*rotations.shape[:-2], 4, 4))
    matrices[..., :3, :3], matrices[..., :3, 3], matrices[..., 3, 3] = rotations, translations, 1
    return matrices


def invert(matrices: Floats) -> Floats:
    """Return the true inverse. The transpose of a rounded rotation is none, and at UTM scale it is metres off."""
    first, second, third = (matrices[..., row, :3] for row in range(3))
    columns = [np.cross(second, third), np.cross(third, first), np.cross(first, second)]
    rotations = np.stack(columns, axis=-1) / (first * columns[0]).sum(axis=-1)[..., None, None]
    return assemble(rotations, -(rotations @ matrices[..., :3, 3:])[..., 0])


def unit_quaternions(quaternions: Floats, order: str) -> Floats:
    """Normalise quaternions given in `order`, "xyzw" or "wxyz"."""
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(quaternions, axis=-1)
    if (bad := abs(lengths - 1) > TOLERANCE).any():
        index, which = _first(bad, "quaternion")
        raise GeometryError(
            f"{which} has length {lengths[index]:.4g}, not 1; check that these four numbers are the rotation, "
            "and give at least three decimals"
        )
    unit: Floats = quaternions[..., [order.index(axis) for axis in "xyzw"]] / lengths[..., None]
    return unit


def from_quaternions(quaternions: Floats) -> Floats:
    x, y, z, w = np.moveaxis(quaternions, -1, 0)
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)],
        [2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)],
        [2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def to_quaternions(rotations: Floats) -> Floats:
    """Return unit quaternions with w >= 0."""
    (a, b, c), (d, e, f), (g, h, i) = np.moveaxis(rotations, (-2, -1), (0, 1))
    # Each row is the quaternion times four times one of its components. The longest is the best conditioned.
    rows = [
        [1 + a - e - i, b + d, c + g, h - f],
        [b + d, 1 - a + e - i, f + h, c - g],
        [c + g, f + h, 1 - a - e + i, d - b],
        [h - f, c - g, d - b, 1 + a + e + i],
    ]
    table = np.moveaxis(np.array(rows), (0, 1), (-2, -1))
    best = table.diagonal(axis1=-2, axis2=-1).argmax(axis=-1)
    chosen = np.take_along_axis(table, best[..., None, None], axis=-2)[..., 0, :]
    unit: Floats = chosen / np.linalg.norm(chosen, axis=-1, keepdims=True) * np.where(chosen[..., 3:] < 0, -1, 1)
    return unit


def from_rotation_vector(vector: Floats) -> Floats:
    """Convert an axis whose length is the angle in radians, as OpenCV's rvec is."""
    half = np.linalg.norm(vector, axis=-1, keepdims=True) / 2
    return from_quaternions(np.concatenate([vector * np.sinc(half / np.pi) / 2, np.cos(half)], axis=-1))


def from_roll_pitch_yaw(angles: Floats) -> Floats:
    """Convert radians about the fixed x, y and z axes, in that order, as ROS does."""
    roll, pitch, yaw = (from_rotation_vector(angles * axis) for axis in np.eye(3))
    rotations: Floats = yaw @ pitch @ roll
    return rotations


def slerp(start: Floats, stop: Floats, weights: Floats) -> Floats:
    """Blend unit quaternions, in any one order of components, along the shorter arc. The sign follows `start`."""
    cosine = (start * stop).sum(axis=-1, keepdims=True)
    stop, weights = np.where(cosine < 0, -stop, stop), weights[..., None]
    turns = np.arccos(np.minimum(abs(cosine), 1)) / np.pi
    # Written with sinc, the shares stay exact as the angle goes to zero.
    blend = (1 - weights) * np.sinc((1 - weights) * turns) * start + weights * np.sinc(weights * turns) * stop
    unit: Floats = blend / np.linalg.norm(blend, axis=-1, keepdims=True)
    return unit


_ROTATIONS: dict[str, tuple[tuple[int, ...], Callable[[Floats], Floats]]] = {
    "rotation": ((3, 3), lambda values: values),
    "quaternion_xyzw": ((4,), lambda values: from_quaternions(unit_quaternions(values, "xyzw"))),
    "quaternion_wxyz": ((4,), lambda values: from_quaternions(unit_quaternions(values, "wxyz"))),
    "rotation_vector": ((3,), from_rotation_vector),
    "roll_pitch_yaw": ((3,), from_roll_pitch_yaw),
}


def rigid_matrix(matrix: object = None, *, translation: object = None, **rotation: object) -> Floats:
    """Return a checked 4x4 matrix, from a 3x4 or 4x4 one, or from a translation and at most one form of rotation."""
    given = {key: values for key, values in rotation.items() if values is not None}
    if matrix is not None:
        if given or translation is not None:
            raise GeometryError("a matrix holds the rotation and the translation; give either it or them")
        return checked_rigid(numbers(matrix, "the matrix", (4, 4), (3, 4)))
    if len(given) > 1 or given.keys() - _ROTATIONS.keys():
        raise GeometryError(f"the rotation is given as {listing(given)}; give exactly one of {listing(_ROTATIONS)}")
    turn = np.eye(3)
    for key, values in given.items():
        shape, convert = _ROTATIONS[key]
        shapes = [shape, (3, 1), (1, 3)] if shape == (3,) else [shape]
        with np.errstate(over="ignore", invalid="ignore"):
            turn = convert(numbers(values, key, *shapes).reshape(shape))
    shift = np.zeros(3) if translation is None else numbers(translation, "the translation", (3,), (3, 1), (1, 3))
    return checked_rigid(assemble(turn, shift.reshape(3)))
