"""tf messages as a FrameTree. Each transform maps points of its child frame into its parent."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, plural, warn
from sensorio.base.times import NO_TIME, Duration
from sensorio.decode.table_builder import RECEIVED
from sensorio.formats.poses import FROM, POSE, TO, fixed_link, frame_pairs, is_moving
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.table.column import Column
from sensorio.table.table import Table, stack_tables

_NORM_TOLERANCE = 1e-2
"""What tf2 allows before it normalises a quaternion."""


def build_frame_tree(tables: Sequence[Table], max_gap: Duration) -> FrameTree:
    """Join tables from `valid_poses`. Of links that close a cycle, the moving one with fewest poses is left out."""
    links: list[Transform | Trajectory] = []
    if fixed := [table for table in tables if table.time is None]:
        table = stack_tables("tf", fixed, None)
        for (child, parent), rows in frame_pairs(table).items():
            poses = table.raw(POSE)[rows]
            if is_moving(poses):
                warn(f"the static transform from '{child}' to '{parent}' changes during the bag; the last one is used")
            links.append(fixed_link((child, parent), poses[-1]))
    if moving := [table for table in tables if table.time is not None]:
        table = stack_tables("tf", moving, None)
        assert table.time is not None
        for (child, parent), rows in sorted(frame_pairs(table).items(), key=lambda link: -len(link[1])):
            positions, quaternions = np.hsplit(table.raw(POSE)[rows], [3])
            trajectory = Trajectory.from_parts(
                table.time[rows], positions, source=child, target=parent, quaternions_xyzw=quaternions, max_gap=max_gap
            )
            links.append(trajectory)
    tree = FrameTree()
    for link in links:
        try:
            tree.add(link)
        except GeometryError:
            warn(f"the transform from '{link.source}' to '{link.target}' is left out, since it would close a cycle")
    return tree


def pose_array(table: Table, position: str, orientation: str) -> Array:
    names = [f"{position}.{axis}" for axis in "xyz"] + [f"{orientation}.{axis}" for axis in "xyzw"]
    return np.column_stack([table[name] for name in names])


def valid_poses(transforms: Table, received: Column, *, timed: bool) -> Table:
    """Turn TransformStamped items into a table of poses, and warn of those that are left out."""
    poses = pose_array(transforms, "transform.translation", "transform.rotation")
    with np.errstate(all="ignore"):
        norms = np.linalg.norm(poses[:, 3:], axis=1)
        poses[:, 3:] /= norms[:, None]
    children = np.strings.lstrip(transforms["child_frame_id"], "/")
    parents = np.strings.lstrip(transforms["header.frame_id"], "/")
    valid = np.isfinite(poses).all(axis=1) & (np.abs(norms - 1) <= _NORM_TOLERANCE)
    valid &= (children != "") & (parents != "") & (children != parents)
    if timed:
        valid &= transforms.time != NO_TIME
    columns = {POSE: Column(poses), FROM: Column(children, "text"), TO: Column(parents, "text"), RECEIVED: received}
    table = Table(transforms.name, columns, len(poses), transforms.time if timed else None, transforms.clock)
    for (child, parent), rows in frame_pairs(table[~valid]).items():
        warn(
            f"left out {plural(len(rows), 'transform')} from '{child}' to '{parent}' "
            "that had no time, no two frames, a NaN, or no unit quaternion"
        )
    kept: Table = table[valid]
    return kept
