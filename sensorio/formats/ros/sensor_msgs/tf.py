"""tf messages as a FrameTree. Each transform maps points of its child frame into its parent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, plural, warn
from sensorio.base.times import NO_TIME, Duration
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.table.table import Table

_NORM_TOLERANCE = 1e-2
"""What tf2 allows before it normalises a quaternion."""


def build_frame_tree(fixed: Sequence[Table], moving: Sequence[Table], max_gap: Duration) -> FrameTree:
    """Take tables of TransformStamped items. Of links that close a cycle, the moving one with fewest poses is left out."""
    links: list[Transform | Trajectory] = []
    for child, parent, _, poses in frame_pairs(fixed, timed=False):
        if not np.allclose(poses, poses[-1], rtol=0, atol=1e-9):
            warn(f"the static transform from '{child}' to '{parent}' changes during the bag; the last one is used")
        links.append(
            Transform.from_parts(source=child, target=parent, translation=poses[-1, :3], quaternion_xyzw=poses[-1, 3:])
        )
    for child, parent, time, poses in sorted(frame_pairs(moving, timed=True), key=lambda link: -len(link[2])):
        links.append(
            Trajectory.from_parts(
                time, poses[:, :3], source=child, target=parent, quaternions_xyzw=poses[:, 3:], max_gap=max_gap
            )
        )
    tree = FrameTree()
    for link in links:
        try:
            tree.add(link)
        except GeometryError:
            warn(f"the transform from '{link.source}' to '{link.target}' is left out, since it would close a cycle")
    return tree


def frame_pairs(tables: Sequence[Table], *, timed: bool) -> Iterator[tuple[str, str, Array, Array]]:
    """Yield each pair's child, parent, times and rows of x y z qx qy qz qw."""
    if not tables:
        return

    def column(name: str) -> Array:
        return np.concatenate([table[name] for table in tables])

    parts = [*(f"translation.{axis}" for axis in "xyz"), *(f"rotation.{axis}" for axis in "xyzw")]
    poses = np.column_stack([column(f"transform.{part}") for part in parts])
    time = np.concatenate([np.zeros(len(table), np.int64) if table.time is None else table.time for table in tables])
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(poses[:, 3:], axis=1)
        poses[:, 3:] /= norms[:, None]
    valid = np.isfinite(poses).all(axis=1) & (np.abs(norms - 1) <= _NORM_TOLERANCE)
    if timed:
        valid &= time != NO_TIME
    numbers: dict[tuple[str, str], int] = {}
    pairs = zip(
        *(np.strings.lstrip(column(name), "/").tolist() for name in ("child_frame_id", "header.frame_id")), strict=True
    )
    codes = np.array([numbers.setdefault(pair, len(numbers)) for pair in pairs], np.int64)
    for (child, parent), number in numbers.items():
        rows = np.flatnonzero(codes == number)
        has_two_frames = child and parent and child != parent
        kept = rows[valid[rows]] if has_two_frames else rows[:0]
        if len(kept) < len(rows):
            warn(
                f"left out {plural(len(rows) - len(kept), 'transform')} from '{child}' to '{parent}' "
                "that had no time, no two frames, a NaN, or no unit quaternion"
            )
        if len(kept):
            yield child, parent, time[kept], poses[kept]
