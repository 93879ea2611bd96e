"""The columns in which a reader returns poses, whatever its format calls them."""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array
from sensorio.geometry.transform import Transform
from sensorio.table.table import Table

POSE = "@pose"
"""Rows of x, y, z, qx, qy, qz and qw."""
FROM, TO = "@from", "@to"
"""The frames that each pose links, where one table holds several links."""


def frame_pairs(table: Table) -> dict[tuple[str, str], Array]:
    """Return the rows of each link, in order of first appearance."""
    numbers: dict[tuple[str, str], int] = {}
    pairs = zip(table.raw(FROM).tolist(), table.raw(TO).tolist(), strict=True)
    codes = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs], np.int64)
    return {pair: np.flatnonzero(codes == number) for pair, number in numbers.items()}


def fixed_link(pair: tuple[str, str], pose: Array) -> Transform:
    return Transform.from_parts(source=pair[0], target=pair[1], translation=pose[:3], quaternion_xyzw=pose[3:])


def is_moving(poses: Array) -> bool:
    return not np.allclose(poses, poses[-1], rtol=0, atol=1e-9)
