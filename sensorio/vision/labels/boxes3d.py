"""Oriented boxes in space."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError
from sensorio.base.rotations import TOLERANCE, from_rotation_vector, numbers

_SIGNS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


class Boxes3D:
    """Boxes in float64. A box's axes are x along its length, y along its width and z up.

    Args:
        centres: (n, 3).
        sizes: (n, 3): length, width and height.
        rotations: (n, 3, 3), from each box's axes into the frame. Or (n,) yaws about the frame's z, in radians.
    """

    def __init__(self, centres: Any, sizes: Any, rotations: Any) -> None:
        self.centres = numbers(centres if len(centres) else np.empty((0, 3)), "the centres of the boxes", (-1, 3))
        count = len(self.centres)
        self.sizes = numbers(sizes if len(sizes) else np.empty((0, 3)), "the sizes of the boxes", (count, 3))
        turns = numbers(rotations, "the rotations of the boxes", (count, 3, 3), (count,))
        self.rotations = turns if turns.ndim == 3 else from_rotation_vector(turns[:, None] * (0, 0, 1))

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, rows: slice | Array) -> Boxes3D:
        return Boxes3D(self.centres[rows], self.sizes[rows], self.rotations[rows])

    @property
    def yaws(self) -> Array:
        """The heading of each box's length about the frame's z, in radians."""
        yaws: Array = np.arctan2(self.rotations[:, 1, 0], self.rotations[:, 0, 0])
        return yaws

    def as_rows(self) -> Array:
        """Return (n, 7): the centre, the length, width and height, and the yaw. That leaves out any roll and pitch."""
        return np.column_stack([self.centres, self.sizes, self.yaws])

    def corners(self) -> Array:
        """Return (n, 8, 3). Bits 2, 1 and 0 of a corner's number say whether it is at the front, left and top."""
        corners: Array = self.centres[:, None] + (_SIGNS * self.sizes[:, None]) @ self.rotations.swapaxes(1, 2)
        return corners

    def contains(self, points: ArrayLike) -> Array:
        """Return (n, points) bool for (points, 3) positions. The faces count as inside."""
        points = np.asarray(points, np.float64)
        inside = []
        for centre, size, rotation in zip(self.centres, self.sizes, self.rotations, strict=True):
            inside.append((abs((points - centre) @ np.linalg.inv(rotation).T) <= size / 2).all(axis=1))
        return np.array(inside, bool).reshape(len(self), len(points))

    def transformed(self, matrix: Array) -> Boxes3D:
        """Follow a 4x4 rotation, translation, even scale or mirror. A mirrored box keeps its front and its top."""
        linear = matrix[:3, :3]
        determinant = float(np.linalg.det(linear))
        scale = abs(determinant) ** (1 / 3)
        if not scale or abs(linear @ linear.T / scale**2 - np.eye(3)).max() > TOLERANCE:
            raise GeometryError(
                "this matrix shears or scales unevenly, which would leave no boxes; scale all axes alike"
            )
        turned = linear / scale @ self.rotations * (1, np.sign(determinant), 1)
        return Boxes3D(self.centres @ linear.T + matrix[:3, 3], self.sizes * scale, turned)

    def __repr__(self) -> str:
        return f"<Boxes3D: {len(self):,}>"
