"""Refine the transform between two sensors with Open3D's point-to-plane ICP."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, UsageError, plural, warn
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.open3d.convert import legacy_cloud, load_open3d
from sensorio.geometry.open3d.filters import check_count, check_length, returns, surface_normals
from sensorio.geometry.transform import Transform

_LEAST_PAIRS = 12
_LEAST_CONSTRAINT = 0.003
_SETTLED = 0.01
"""The most that one more step may move the points, as a share of `max_distance`."""


class Refinement(NamedTuple):
    """What ICP found.

    Attributes:
        transform: Between the same frames as the initial one.
        fitness: The share of source points that have a target point within `max_distance`, from 0 to 1.
        error: The root mean square distance of those pairs, in metres.
    """

    transform: Transform
    fitness: float
    error: float


def refine_extrinsic(
    source_cloud: PointCloud,
    target_cloud: PointCloud,
    initial: Transform,
    *,
    max_distance: float,
    min_overlap: float = 0.3,
    iterations: int = 50,
    neighbours: int = 30,
) -> Refinement:
    """Improve a rough transform from one cloud's frame to the other's. Non-returns are ignored.

    Warns if the search has not settled, or if the shared surfaces leave a motion free, as a floor or a corridor does.

    Args:
        source_cloud: Points in `initial.source`.
        target_cloud: Points of the same scene in `initial.target`.
        initial: The guess, which must be right to about `max_distance`.
        max_distance: Metres within which two points may pair up.
        min_overlap: The least fitness to accept.
        iterations: The most steps to take.
        neighbours: How many points each of the target's normals is fitted to.

    Returns:
        The refined transform, with its fitness and error.

    Raises:
        GeometryError: The frames do not match, or the clouds overlap too little.
    """
    check_length("max_distance", max_distance)
    check_count("iterations", iterations, 1)
    if not 0 <= min_overlap <= 1:
        raise UsageError(f"min_overlap is a share from 0 to 1, not {min_overlap}")
    if not isinstance(initial, Transform):
        raise UsageError("initial must name its frames; make it with Transform.from_matrix(m, source=..., target=...)")
    source = initial.apply(_points("source", source_cloud, initial.source, initial))
    target = _points("target", target_cloud, initial.target, initial)
    normals = surface_normals(target, None, neighbours)
    on_surface = np.isfinite(normals[:, 0])
    if on_surface.sum() < _LEAST_PAIRS:
        raise GeometryError("the target cloud has no surfaces to fit to: its points lie on lines; raise neighbours")

    # Each step is linearised about the origin, so the origin has to be among the points.
    centre = np.median(source, axis=0)
    normals = normals[on_surface]
    o3d = load_open3d()
    registration = o3d.pipelines.registration
    moving, fixed = legacy_cloud(source - centre), legacy_cloud(target[on_surface] - centre)
    fixed.normals = o3d.utility.Vector3dVector(normals)
    method = registration.TransformationEstimationPointToPlane()
    criteria = registration.ICPConvergenceCriteria(max_iteration=iterations)
    with o3d.utility.VerbosityContextManager(o3d.utility.VerbosityLevel.Error):
        result = registration.registration_icp(moving, fixed, max_distance, np.eye(4), method, criteria)
        pairs = np.asarray(result.correspondence_set)
        if result.fitness < min_overlap or len(pairs) < _LEAST_PAIRS:
            raise GeometryError(
                f"the clouds overlap too little: {len(pairs):,} of {plural(len(source), 'source point')} "
                f"({result.fitness:.0%}) end within {max_distance:g} m of the target, and min_overlap is {min_overlap:g}. "
                "Check the initial transform and its direction, raise max_distance, or crop to what both sensors see"
            )
        moving.transform(result.transformation)
        further = method.compute_transformation(moving, fixed, result.correspondence_set)

    paired = np.asarray(moving.points)[pairs[:, 0]]
    remaining = np.linalg.norm(paired @ further[:3, :3].T + further[:3, 3] - paired, axis=1).mean()
    if _weakest_constraint(paired, normals[pairs[:, 1]]) < _LEAST_CONSTRAINT:
        warn(
            "the surfaces that the clouds share leave a motion free, as a floor or a corridor does, so part of the "
            "refined transform is arbitrary; use a scene with surfaces that face three ways"
        )
    elif remaining > _SETTLED * max_distance:
        warn(f"ICP was still moving {remaining:.2g} m a step after {plural(iterations, 'step')}; raise iterations")
    step = np.array(result.transformation)
    step[:3, 3] += centre - step[:3, :3] @ centre
    refined = Transform.from_matrix(step @ initial.matrix, source=initial.source, target=initial.target)
    return Refinement(refined, result.fitness, result.inlier_rmse)


def _points(role: str, cloud: PointCloud, frame: str, initial: Transform) -> Array:
    if cloud.frame not in (None, frame):
        raise GeometryError(
            f"the {role} cloud is in '{cloud.frame}', but the initial transform goes from '{initial.source}' to "
            f"'{initial.target}'; give one that goes from the source cloud's frame to the target cloud's"
        )
    xyz = cloud.xyz
    points: Array = xyz[returns(xyz)].astype(np.float64)
    if len(points) < _LEAST_PAIRS:
        raise GeometryError(
            f"the {role} cloud has {plural(len(points), 'usable point')}; ICP needs {_LEAST_PAIRS} or more"
        )
    return points


def _weakest_constraint(points: Array, normals: Array) -> float:
    """Return the mean squared distance from their surfaces that the least resisted unit motion takes the points."""
    arms = points - points.mean(axis=0)
    arms /= np.sqrt((arms**2).sum(axis=1).mean()) or 1.0
    effects = np.hstack([np.cross(arms, normals), normals])
    return float(np.linalg.eigvalsh(effects.T @ effects / len(points))[0])
