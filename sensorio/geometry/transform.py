"""A rigid transform between two named frames, and moving points by it in float64."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, DTypeLike

from sensorio.base import rotations, threads
from sensorio.base.arrays import Array, lined_up
from sensorio.base.errors import GeometryError, UsageError, warn

MILLIMETRE = 1e-3


class Transform:
    """Maps points given in the frame `source` into the frame `target`. It is the pose of `source` in `target`.

    Make one with `from_matrix` or `from_parts`. `second @ first` applies `first`, then `second`.

    Attributes:
        matrix: 4x4 float64, read-only, for column vectors.
    """

    def __init__(self, matrix: ArrayLike, source: str, target: str) -> None:
        self._set_matrix(_rigid(source, target, matrix=[] if matrix is None else matrix), source, target)

    def _set_matrix(self, matrix: Array, source: str, target: str) -> None:
        check_frames(source, target)
        self.source, self.target = source, target
        self.matrix = np.array(matrix, np.float64)
        self.matrix.flags.writeable = False

    @classmethod
    def from_matrix(cls, matrix: ArrayLike, *, source: str, target: str) -> Transform:
        """Take a 4x4 or 3x4 matrix as it is. A rounded rotation is accepted; a reflection or a scale is refused."""
        return cls(matrix, source, target)

    @classmethod
    def from_parts(
        cls,
        *,
        source: str,
        target: str,
        translation: ArrayLike | None = None,
        rotation: ArrayLike | None = None,
        quaternion_xyzw: ArrayLike | None = None,
        quaternion_wxyz: ArrayLike | None = None,
        rotation_vector: ArrayLike | None = None,
        roll_pitch_yaw: ArrayLike | None = None,
    ) -> Transform:
        """Return the transform that rotates, then translates. Pass at most one form of the rotation.

        Args:
            source: The frame that points come from.
            target: The frame that they go to.
            translation: The origin of `source`, in `target`.
            rotation: A 3x3 matrix.
            quaternion_xyzw: As in ROS, TUM and scipy.
            quaternion_wxyz: As in nuScenes, EuRoC and PCD.
            rotation_vector: An axis whose length is the angle in radians.
            roll_pitch_yaw: Radians about the fixed x, y and z axes, in that order.

        Raises:
            GeometryError: A part has the wrong shape or is no rotation, or there are two rotations.
        """
        matrix = _rigid(
            source,
            target,
            translation=translation,
            rotation=rotation,
            quaternion_xyzw=quaternion_xyzw,
            quaternion_wxyz=quaternion_wxyz,
            rotation_vector=rotation_vector,
            roll_pitch_yaw=roll_pitch_yaw,
        )
        return derived(matrix, source, target)

    @property
    def translation(self) -> Array:
        return self.matrix[:3, 3]

    @property
    def rotation(self) -> Array:
        return self.matrix[:3, :3]

    @property
    def quaternion_xyzw(self) -> Array:
        """The rotation, with w >= 0."""
        return rotations.to_quaternions(self.rotation)

    @property
    def quaternion_wxyz(self) -> Array:
        return np.roll(self.quaternion_xyzw, 1)

    def inverse(self) -> Transform:
        return derived(rotations.invert(self.matrix), self.target, self.source)

    def __matmul__(self, first: Transform) -> Transform:
        if not isinstance(first, Transform):
            raise UsageError(
                "@ composes two transforms; for points use transform.apply(points) or cloud.transformed(transform)"
            )
        if first.target != self.source:
            if self.target == first.source:
                advice = "swap them: the one on the right is applied first"
            elif self.source == first.source:
                advice = "use the inverse() of the one on the right"
            elif self.target == first.target:
                advice = "use the inverse() of the one on the left"
            else:
                advice = f"put a transform from '{first.target}' to '{self.source}' between them"
            raise GeometryError(
                f"cannot follow '{first.source}' to '{first.target}' by '{self.source}' to '{self.target}', "
                f"as the frames do not meet; {advice}"
            )
        return derived(self.matrix @ first.matrix, first.source, self.target)

    def apply(self, points: ArrayLike) -> Array:
        """Move points with x y z along the last axis. The result is float64."""
        array = as_points(points)
        return move(array.reshape(-1, 3), self.matrix).reshape(array.shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Transform):
            return NotImplemented
        return (self.source, self.target) == (other.source, other.target) and np.array_equal(self.matrix, other.matrix)

    def __hash__(self) -> int:
        return hash((self.source, self.target))

    def __reduce__(self) -> tuple[object, ...]:
        return derived, (self.matrix, self.source, self.target)

    def __repr__(self) -> str:
        shift, turn = ((values.round(6) + 0.0).tolist() for values in (self.translation, self.quaternion_xyzw))
        return f"<Transform from {self.source} to {self.target}: translation {shift}, quaternion_xyzw {turn}>"


def derived(matrix: Array, source: str, target: str) -> Transform:
    """Wrap a matrix that comes from checked ones. Their rounding adds up along a chain, so it is not checked again."""
    transform = object.__new__(Transform)
    transform._set_matrix(matrix, source, target)
    return transform


def _rigid(source: str, target: str, **parts: ArrayLike | None) -> Array:
    try:
        return rotations.rigid_matrix(**parts)
    except GeometryError as error:
        raise GeometryError(f"the transform from '{source}' to '{target}': {error}") from None


def check_frames(*frames: str) -> None:
    for frame in frames:
        if not isinstance(frame, str) or not frame:
            raise GeometryError(f"a frame is {frame!r}; give each frame a name, such as 'lidar'")


def as_points(points: ArrayLike) -> Array:
    if hasattr(points, "xyz_fields"):
        raise UsageError("this takes an array; move a cloud with cloud.transformed(transform), or pass cloud.xyz")
    array = np.asarray(points)
    if array.shape[-1:] != (3,) or array.dtype.kind not in "iuf":
        raise GeometryError(
            f"points need x y z along their last axis, and these are {array.dtype} of shape {array.shape}"
        )
    return array


def move(points: Array | Sequence[Array], matrix: Array, *, zeros_to_nan: bool = False) -> Array:
    """Return the moved points as (n, 3) float64.

    Args:
        points: (n, 3), or three columns.
        matrix: 4x4, or one such for each point.
        zeros_to_nan: With a single matrix, points at the origin become NaN.
    """
    if matrix.ndim == 3:
        block = points if isinstance(points, np.ndarray) else np.stack(points, axis=1)
        with np.errstate(invalid="ignore"):
            moved: Array = np.einsum("nij,nj->ni", matrix[:, :3, :3], block.astype(np.float64)) + matrix[:, :3, 3]
        return moved
    from sensorio.geometry.kernels import move_doubles, move_singles

    given = list(points.T if isinstance(points, np.ndarray) else points)
    single = all(column.dtype == np.float32 for column in given)
    given = [np.require(column, np.float32 if single else np.float64, ["A"]) for column in given]
    out = lined_up(3 * len(given[0]), np.float64).reshape(-1, 3)
    step, spare = divmod(given[0].strides[0], given[0].itemsize)
    if len(out) < 2 or spare or step < 1 or len({column.strides for column in given}) > 1:
        columns, step = [column.copy() for column in given], 1
    else:  # Fields of records are read in place, as every step-th number.
        columns = [as_strided(column, ((len(out) - 1) * step + 1,), (column.itemsize,)) for column in given]

    move_rows = move_singles if single else move_doubles
    zero = np.nan if zeros_to_nan else 0.0

    def work(span: tuple[int, int]) -> None:
        xs, ys, zs = (column[span[0] * step :] for column in columns)
        move_rows(xs, ys, zs, step, matrix.ravel(), zero, out[slice(*span)].ravel())

    threads.run(work, threads.split(len(out), out.nbytes // 2))
    return out


def move_viewpoint(viewpoint: tuple[float, ...], matrix: Array) -> tuple[float, ...]:
    """Move a pose given as tx ty tz qw qx qy qz. A quaternion of zeros, which some writers leave, is no rotation."""
    quaternion = np.roll(viewpoint[3:], -1)
    with np.errstate(all="ignore"):
        turn = rotations.from_quaternions(quaternion / (np.linalg.norm(quaternion) or 1))
        pose = matrix @ rotations.assemble(turn, np.array(viewpoint[:3]))
        return (*pose[:3, 3], *np.roll(rotations.to_quaternions(pose[:3, :3]), 1))


def narrow(points: Array, dtype: DTypeLike) -> Array:
    """Return (n, 3) metres as float32 or float64, with a warning if that moves any by more than a millimetre."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    if name not in ("float32", "float64"):
        raise UsageError(f"dtype is {name!r}; coordinates are float32 or float64")
    with np.errstate(over="ignore", invalid="ignore"):
        result = points.astype(name, copy=False)
        if result is points or not len(points):
            return result
        reach = max(np.fmax.reduce(points, axis=None), -np.fmin.reduce(points, axis=None))
        # Rounding moves a float32 by at most 2^-24 of its size.
        if reach * 2**-24 > MILLIMETRE and (cost := np.fmax.reduce(abs(result - points), axis=None)) > MILLIMETRE:
            finite = (axis[np.isfinite(axis)] for axis in points.T)
            origin = [round(float(np.median(axis))) if len(axis) else 0 for axis in finite]
            warn(
                f"float32 moves these coordinates by up to {cost:.2g} m. Keep float64, or go to a frame with a local "
                f"origin first, such as one at {origin}"
            )
    return result
