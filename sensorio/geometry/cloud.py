"""The PointCloud: every field of a scan under its own name and type, with the frame that its points are in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, UnknownNameError, UsageError, listing, plural, suggest
from sensorio.base.markup import card
from sensorio.base.rotations import numbers
from sensorio.base.times import NO_TIME
from sensorio.geometry.fields import NORMALS, field_times, find_colors, find_vectors, find_xyz
from sensorio.geometry.frames import FrameTree, as_tree, matrices
from sensorio.geometry.open3d import convert, filters
from sensorio.geometry.trajectory import as_time, as_times
from sensorio.geometry.transform import Transform, move, move_viewpoint, narrow
from sensorio.table.column import Column
from sensorio.table.display import rows_html


class PointCloud:
    """Points with any fields. Methods return a new cloud, which shares the fields that did not change.

    Args:
        fields: Arrays with a row for each point. They are not copied.
        frame: The frame that the points are in.
        time: The cloud's stamp, in nanoseconds.
        xyz: The three fields that hold the position. The default is x, y and z, in any case.
        vectors: What rotates with the points: triples of fields, or fields of three numbers. The default is the normals
            and velocities that have their usual names.
        height: The rows of an organised cloud, which is stored row by row.
        viewpoint: The sensor's pose as PCD has it: tx ty tz qw qx qy qz. It is never applied to the points.
        point_times: int64 nanoseconds for each point.
        transforms: Extrinsics that come with the cloud.
        header: A file's other facts.
        elements: A PLY file's other elements, such as faces. Choosing rows drops them, as they refer to row numbers.
    """

    def __init__(
        self,
        fields: Mapping[str, ArrayLike],
        *,
        frame: str | None = None,
        time: int | None = None,
        xyz: Sequence[str] | None = None,
        vectors: Sequence[str | Sequence[str]] | None = None,
        height: int = 1,
        viewpoint: Sequence[float] | None = None,
        point_times: ArrayLike | None = None,
        transforms: Iterable[Transform] = (),
        header: Mapping[str, Any] | None = None,
        elements: Mapping[str, Mapping[str, Array]] | None = None,
    ) -> None:
        if not isinstance(fields, Mapping) or not all(isinstance(name, str) for name in fields):
            raise UsageError("a cloud takes its fields as {name: array}; for an (n, 3) array use PointCloud.from_xyz")
        self._fields = {name: _native(values) for name, values in fields.items()}
        self.point_times = None if point_times is None else as_times(point_times)
        arrays = dict(self._fields)
        if self.point_times is not None:
            arrays["point_times="] = self.point_times
        lengths = {values.shape[:1] for values in arrays.values()}
        if len(lengths) > 1 or () in lengths:
            shapes = listing(f"{name} is {values.shape}" for name, values in arrays.items())
            raise GeometryError(f"every field needs one row for each point, but {shapes}")
        self._length: int = lengths.pop()[0] if lengths else 0
        if height < 1 or self._length % height:
            raise GeometryError(f"{plural(self._length, 'point')} do not make a grid of {height} rows")
        self.frame = frame
        self.height = int(height)
        self.transforms = tuple(transforms)
        self.time = None if time is None else as_time(time)
        self.time = None if self.time == NO_TIME else self.time
        self.viewpoint = None if viewpoint is None else tuple(map(float, viewpoint))
        if self.viewpoint is not None and len(self.viewpoint) != 7:
            raise GeometryError(f"the viewpoint is {self.viewpoint}; give 7 numbers, tx ty tz qw qx qy qz")
        self.header = dict(header or {})
        self.elements = {name: dict(columns) for name, columns in (elements or {}).items()}
        self.xyz_fields = find_xyz(self._fields, xyz)
        self.vectors = find_vectors(self._fields, vectors)
        self._stated = {"xyz": xyz, "vectors": vectors}
        self._block: Array | None = None
        # Sensors write a miss as zeros. In a mesh, or once the misses are NaN, a point may really lie at the origin.
        self._zeros_are_points = any(map(len, self.elements.get("face", {}).values()))

    @classmethod
    def from_xyz(cls, xyz: ArrayLike, fields: Mapping[str, ArrayLike] | None = None, **options: Any) -> PointCloud:
        """Make a cloud from (n, 3) positions and any other fields. The options are those of the constructor."""
        block = _native(xyz)
        if block.shape[1:] != (3,):
            raise GeometryError(f"xyz has the shape {block.shape}; give n x 3 numbers")
        if taken := [name for name in "xyz" if name in (fields or {})]:
            raise GeometryError(
                f"the positions become x, y and z, so no field can be called {listing(taken)}; rename it"
            )
        return cls({**dict(zip("xyz", block.T, strict=True)), **(fields or {})}, **options)

    @property
    def fields(self) -> list[str]:
        return list(self._fields)

    @property
    def xyz(self) -> Array:
        """The positions, (n, 3). They are float32 if that holds the stored values exactly, and otherwise float64."""
        if self._block is not None:
            return self._block
        columns = self._axes()
        block = np.stack(columns, axis=1, dtype=np.result_type(np.float32, *columns))
        if all(column.dtype == block.dtype for column in columns):
            self._adopt(block)
        return block

    @property
    def colors(self) -> Array | None:
        """(n, 3) uint8 red, green and blue, from a packed `rgb` or from three fields. None if there are none."""
        return find_colors(self._fields)

    def _axes(self) -> list[Array]:
        if self.xyz_fields is None:
            raise GeometryError(
                f"the cloud has no x, y and z among {listing(self._fields)}; name them with cloud.replace(xyz=[...])"
            )
        return [self._fields[name] for name in self.xyz_fields]

    def _adopt(self, block: Array) -> None:
        """Make the position fields views of one block, so that they and `xyz` cannot disagree."""
        self._fields = self._fields | dict(zip(self.xyz_fields or (), block.T, strict=True))
        self._block = block

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_block": None}

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __contains__(self, name: object) -> bool:
        return name in self._fields

    @overload
    def __getitem__(self, key: str) -> Array: ...
    @overload
    def __getitem__(self, key: slice | Array) -> PointCloud: ...
    def __getitem__(self, key: str | slice | Array) -> Array | PointCloud:
        """Return a field; or for a slice, a mask or row numbers, those points as a cloud that is no longer organised."""
        if isinstance(key, str):
            if key not in self._fields:
                raise UnknownNameError(f"the cloud has no field '{key}'; {suggest(key, self._fields)}")
            return self._fields[key]
        try:
            rows = np.arange(len(self))[key]
        except IndexError as error:
            raise UsageError(f"cannot choose those of {plural(len(self), 'point')}: {error}") from None
        if rows.ndim != 1:
            raise UsageError("index a cloud by a field name, a slice, a bool mask or an array of row numbers")
        fields = {name: values.take(rows, axis=0) for name, values in self._fields.items()}
        times = None if self.point_times is None else self.point_times[rows]
        return self.replace(fields=fields, point_times=times, height=1, elements=None)

    def replace(self, **changes: Any) -> PointCloud:
        """Return a cloud with other values for some arguments of the constructor."""
        names = ("frame", "time", "height", "viewpoint", "point_times", "transforms", "header", "elements")
        kept: dict[str, Any] = {"fields": self._fields, **self._stated} | {name: getattr(self, name) for name in names}
        cloud = PointCloud(**(kept | changes))
        cloud._zeros_are_points |= self._zeros_are_points
        return cloud

    def with_fields(self, fields: Mapping[str, ArrayLike]) -> PointCloud:
        """Add or replace fields."""
        return self.replace(fields={**self._fields, **fields})

    def with_point_times(self, field: str, *, unit: str, origin: str | int) -> PointCloud:
        """Say which field holds each point's time. No name or unit is standard, so none is assumed.

        Args:
            field: Such as "t".
            unit: Such as "ns" or "s".
            origin: What it counts from: "stamp" for the cloud's `time`, "epoch" for the clock's zero, or nanoseconds.
        """
        return self.replace(point_times=field_times(field, self[field], unit, origin, self.time))

    def _returns(self) -> Array:
        x, y, z = self._axes()
        returns: Array = np.isfinite(x) & np.isfinite(y) & np.isfinite(z)
        if not self._zeros_are_points:
            returns &= (x != 0) | (y != 0) | (z != 0)
        return returns

    def drop_non_returns(self, min_range: float = 0) -> PointCloud:
        """Drop points that are NaN, all zero, flagged `withheld` as in LAS, or within `min_range` metres of the origin."""
        keep = self._returns()
        if "withheld" in self and self["withheld"].ndim == 1:
            keep &= self["withheld"] == 0
        if min_range:
            with np.errstate(over="ignore", invalid="ignore"):
                keep &= sum(np.square(axis, dtype=np.float64) for axis in self._axes()) >= min_range**2
        return self[keep]

    def transformed(self, transform: Transform, dtype: DTypeLike = "float64") -> PointCloud:
        """Return the cloud with its points moved and its vectors rotated. Non-returns become NaN.

        Args:
            transform: From the cloud's frame.
            dtype: float64, or float32 to narrow the result. The sums are always float64.

        Raises:
            GeometryError: The transform starts from another frame.
        """
        if not isinstance(transform, Transform):
            raise UsageError("give a Transform, such as Transform.from_matrix(matrix, source='lidar', target='base')")
        if self.frame not in (None, transform.source):
            advice = "use its inverse()" if transform.target == self.frame else f"give one from '{self.frame}'"
            raise GeometryError(
                f"the cloud is in '{self.frame}', but the transform goes from '{transform.source}' to '{transform.target}'; {advice}"
            )
        return moved(self, transform.matrix, dtype, zeros_to_nan=not self._zeros_are_points, frame=transform.target)

    def to_frame(self, frame: str, tree: FrameTree | None = None, dtype: DTypeLike = "float64") -> PointCloud:
        """Move the points into a frame, at the cloud's time, by a tree and the transforms that the cloud carries."""
        return self.transformed(joined(tree, self).transform(frame_of(self), frame, self.time), dtype)

    def deskew(self, tree: FrameTree, time: int | None = None, *, fixed: str | None = None) -> PointCloud:
        """Put each point where the moving sensor would have seen it at one instant, by default the cloud's stamp.

        Args:
            tree: The extrinsics and the ego poses.
            time: That instant, in nanoseconds.
            fixed: As in `FrameTree.transform`.

        Returns:
            The cloud at that instant. Non-returns stay as they are.

        Raises:
            GeometryError: The cloud lacks a frame, a stamp or point times, or the poses do not cover them.
        """
        time = self.time if time is None else as_time(time)
        if time is None:
            raise GeometryError("the cloud has no stamp; say which instant to de-skew it to, with time=")
        returns = self._returns()
        chain = point_matrices(self, returns, tree, frame_of(self), time, fixed)
        result = moved(self, np.where(returns[:, None, None], chain, np.eye(4)), "float64", time=time)
        result._zeros_are_points = self._zeros_are_points
        # The points now all belong to that instant, so doing this twice does no harm.
        return result.replace(point_times=np.full(len(self), time))

    def to_open3d(self, *, legacy: bool = False) -> Any:
        """Return an Open3D cloud with a copy of every attribute that it can hold. A warning names the others.

        Args:
            legacy: Make an `open3d.geometry.PointCloud`, not an `open3d.t.geometry.PointCloud`.
        """
        rest = {name: values for name, values in self._fields.items() if name not in (self.xyz_fields or ())}
        return convert.to_open3d(self.xyz, rest, self._normal_fields(), self.point_times, self.elements, legacy)

    @classmethod
    def from_open3d(cls, cloud: Any, frame: str | None = None) -> PointCloud:
        """Return a copy of a tensor or legacy Open3D cloud, whose points are in `frame`.

        Positions become x, y and z, normals normal_x, normal_y and normal_z, and colours red, green and blue.
        """
        fields, times = convert.from_open3d(cloud)
        return PointCloud(fields, frame=frame, point_times=times)

    def voxel_down_sample(self, size: float) -> PointCloud:
        """Keep one point in each occupied cube of `size` metres, on a grid through the origin. Needs Open3D.

        It lies at the float64 mean of the cube's points. Its other fields are those of the first of them, since a mean
        of rings, labels, packed colours or times is a value that was never measured. Non-returns are dropped.
        """
        rows, means = filters.voxels(self.xyz, size)
        return self[rows].with_fields(dict(zip(self.xyz_fields or (), means.T, strict=True)))

    def with_normals(
        self, *, radius: float | None = None, neighbours: int = 30, towards: Sequence[float] | None = None
    ) -> PointCloud:
        """Add float32 unit normals, in place of any that the cloud has. Needs Open3D.

        Args:
            radius: Metres beyond which a point is no neighbour. The default is no limit.
            neighbours: The most points to fit each plane to, counting the point itself.
            towards: The position that the normals face. The default is the cloud's viewpoint, or else its origin.

        Returns:
            The same rows. A non-return gets NaN, as does a point whose neighbours are fewer than three or on a line.
        """
        if towards is None:
            towards = self.viewpoint[:3] if self.viewpoint else (0, 0, 0)
        eye = numbers(towards, "towards", (3,))
        xyz = self.xyz
        normals = filters.surface_normals(xyz, radius, neighbours)
        normals[np.einsum("ij,ij->i", normals, eye - xyz) < 0] *= -1
        normals = normals.astype(np.float32)
        names = self._normal_fields() or NORMALS
        result = self.with_fields({names[0]: normals} if len(names) == 1 else dict(zip(names, normals.T, strict=True)))
        # A cloud that states its vectors does not find new ones by name.
        return result if result._normal_fields() else result.replace(vectors=[*result.vectors, names])

    def _normal_fields(self) -> tuple[str, ...]:
        for vector in self.vectors:
            names = (vector,) if isinstance(vector, str) else vector
            if names[0].lower() in ("normal", "normals", "normal_x", "normalx", "nx") and names[-1] in self:
                return names
        return ()

    def __repr__(self) -> str:
        grid = f" ({self.height} x {len(self) // self.height})" if self.height > 1 else ""
        frame = f" in {self.frame}" if self.frame else ""
        return f"<PointCloud: {plural(len(self), 'point')}{grid}{frame} with {listing(self._fields, 12)}>"

    def _repr_html_(self) -> str:
        return card(self, rows_html({name: Column(values) for name, values in self._fields.items()}, len(self)))


def _native(values: ArrayLike) -> Array:
    array = np.asarray(values)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def frame_of(cloud: PointCloud) -> str:
    if cloud.frame is None:
        raise GeometryError("the cloud names no frame; pass frame= when reading it, or use cloud.replace(frame=...)")
    return cloud.frame


def joined(tree: FrameTree | None, cloud: PointCloud) -> FrameTree:
    """Add the transforms that a cloud carries to a copy of the tree."""
    tree = as_tree(tree)
    return FrameTree([*tree.links, *cloud.transforms]) if cloud.transforms else tree


def point_matrices(
    cloud: PointCloud, returns: Array, tree: FrameTree, frame: str, time: int, fixed: str | None
) -> Array:
    """Return each point's matrix from its own instant into `frame` at `time`. Only `returns` need a time."""
    if cloud.point_times is None:
        raise GeometryError(
            "the cloud has no time for each point; name its field with cloud.with_point_times(field, unit=..., origin=...)"
        )
    times, which = np.unique(np.where(returns, cloud.point_times, time), return_inverse=True)
    if len(times) and times[0] == NO_TIME:
        raise GeometryError(f"{plural(int((which == 0).sum()), 'point')} of the cloud have no time; drop them first")
    chain = matrices(joined(tree, cloud), frame_of(cloud), frame, times, as_times([time]), fixed)
    return np.broadcast_to(chain, (len(times), 4, 4))[which]


def moved(
    cloud: PointCloud, matrix: Array, dtype: DTypeLike, *, zeros_to_nan: bool = False, **changes: Any
) -> PointCloud:
    """Apply one matrix, or one for each point, to the positions, the vectors and the viewpoint.

    Pass `zeros_to_nan` unless the cloud's non-returns have been dropped.
    """
    points = cloud._axes() if cloud._block is None else cloud._block
    block = narrow(move(points, matrix, zeros_to_nan=zeros_to_nan), dtype)
    fields = dict(cloud._fields)
    turn = matrix * (1, 1, 1, 0) if cloud.vectors else matrix
    for vector in cloud.vectors:
        if isinstance(vector, str):
            fields[vector] = move(fields[vector], turn).astype(np.result_type(fields[vector], np.float32))
            continue
        parts = [fields[name] if name in fields else np.zeros_like(fields[vector[0]]) for name in vector]
        for name, part, values in zip(vector, parts, move(parts, turn).T, strict=True):
            fields[name] = values.astype(np.result_type(part, np.float32))
    if (spread := fields.get("covariances")) is not None and spread.shape[1:] == (3, 3):
        with np.errstate(invalid="ignore"):
            turned = matrix[..., :3, :3] @ spread @ matrix[..., :3, :3].swapaxes(-1, -2)
        fields["covariances"] = turned.astype(np.result_type(spread, np.float32))
    if cloud.viewpoint and matrix.ndim == 2:
        changes["viewpoint"] = move_viewpoint(cloud.viewpoint, matrix)
    result = cloud.replace(fields=fields, **changes)
    result._adopt(block)
    result._zeros_are_points = True
    return result
