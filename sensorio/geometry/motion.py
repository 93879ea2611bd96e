"""Merge the sweeps of a moving sensor."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from sensorio.base.errors import GeometryError, UsageError, listing
from sensorio.geometry.cloud import PointCloud, frame_of, joined, moved, point_matrices
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.trajectory import as_time

LAG = "lag"


def merge_sweeps(
    sweeps: Iterable[PointCloud],
    tree: FrameTree,
    *,
    frame: str | None = None,
    time: int | None = None,
    deskew: bool = False,
    min_range: float = 0,
    fixed: str | None = None,
    dtype: DTypeLike = "float64",
) -> PointCloud:
    """Bring sweeps into one frame at one instant, each by a single float64 transform, and join them in their order.

    Args:
        sweeps: Clouds with a frame, a stamp and the same fields.
        tree: The extrinsics and the ego poses.
        frame: The default is that of the latest sweep.
        time: Nanoseconds. The default is the latest stamp.
        deskew: Move each point from its own time, not from its sweep's stamp.
        min_range: Also drop returns nearer to their own sensor than this, in metres, such as those from the vehicle.
        fixed: As in `FrameTree.transform`.
        dtype: Of the resulting positions.

    Returns:
        One cloud without the non-returns. Its new field `lag` holds the seconds from each point's sweep to `time`.

    Raises:
        GeometryError: A sweep lacks a frame or stamp, their fields differ, or the poses do not cover them.
    """
    sweeps = list(sweeps)
    if not all(isinstance(sweep, PointCloud) for sweep in sweeps):
        raise UsageError("merge_sweeps takes a list of clouds, and then the frame tree")
    stamps = [sweep.time for sweep in sweeps if sweep.time is not None]
    if not sweeps or len(stamps) < len(sweeps):
        raise GeometryError(
            "merging needs at least one sweep, each with a stamp; give one with cloud.replace(time=...)"
        )
    if any(LAG in sweep for sweep in sweeps):
        raise GeometryError(f"a sweep already has the field '{LAG}'; merge the original sweeps in one go")
    frame = frame or frame_of(sweeps[stamps.index(max(stamps))])
    time = max(stamps) if time is None else as_time(time)
    parts = []
    for sweep, stamp in zip(sweeps, stamps, strict=True):
        sweep = sweep.drop_non_returns(min_range).replace(viewpoint=None)
        if deskew:
            chain = point_matrices(sweep, np.ones(len(sweep), bool), tree, frame, time, fixed)
        else:
            chain = joined(tree, sweep).transform(frame_of(sweep), frame, stamp, target_time=time, fixed=fixed).matrix
        lags = np.full(len(sweep), (time - stamp) / 1e9, np.float32)
        parts.append(moved(sweep.with_fields({LAG: lags}), chain, dtype, frame=frame, time=time, point_times=None))
    first = parts[0]
    for index, part in enumerate(parts):
        if different := {name for name, _, _ in _field_types(first) ^ _field_types(part)}:
            raise GeometryError(
                f"sweeps 0 and {index} differ in the fields {listing(sorted(different))}; give them the same names and "
                "types with cloud.replace(fields=...)"
            )
    if len(parts) == 1:
        return first
    return first.replace(fields={name: np.concatenate([part[name] for part in parts]) for name in first})


def _field_types(cloud: PointCloud) -> set[tuple[str, np.dtype[np.generic], tuple[int, ...]]]:
    return {(name, cloud[name].dtype, cloud[name].shape[1:]) for name in cloud}
