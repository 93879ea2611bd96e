"""Pass clouds to and from Open3D, and thin them or give them normals with it.

Every array is copied, because Open3D's methods work in place. Nothing is left behind without a warning.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError, listing, warn
from sensorio.base.rotations import numbers
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.fields import COLOURS, find_colors
from sensorio.geometry.open3d.filters import legacy_cloud, surface_normals, voxels
from sensorio.geometry.open3d.icp import Refinement, refine_extrinsic
from sensorio.geometry.open3d.loading import load_open3d

__all__ = ["Refinement", "from_open3d", "refine_extrinsic", "to_open3d", "voxel_down_sample", "with_normals"]

_NORMALS = ("normal_x", "normal_y", "normal_z")
_RGB = ("red", "green", "blue")
_TIMES = "point_times"


def to_open3d(cloud: PointCloud, legacy: bool = False) -> Any:
    """Copy a cloud to an `open3d.t.geometry.PointCloud`, or with `legacy` to an `open3d.geometry.PointCloud`.

    One warning names whatever Open3D cannot hold.
    """
    rest = {name: cloud[name] for name in cloud.fields}
    own = {"positions": cloud.xyz}
    for name in cloud.xyz_fields or ():
        del rest[name]
    if names := _normal_fields(cloud):
        normals = np.column_stack([rest.pop(name) for name in names])
        own["normals"] = normals.astype(np.result_type(normals, np.float32))
    if names := color_fields(rest):
        own["colors"], exact = _colors({name: rest[name] for name in names})
        # Where other fields can be kept, so are colours that would not come back under their own name and type.
        if exact and (legacy or names in (_RGB, ("colors",))):
            rest = {name: values for name, values in rest.items() if name not in names}
    if cloud.point_times is not None:
        own[_TIMES] = cloud.point_times
    result, lost = (_to_legacy if legacy else _to_tensor)(own, rest)
    lost += [f"the element '{name}'" for name in cloud.elements]
    if lost:
        advice = "; a tensor cloud (legacy=False) holds any field of numbers" if legacy else ""
        warn(f"Open3D's {'legacy ' * legacy}cloud cannot hold {listing(lost, len(lost))}{advice}")
    return result


def _to_tensor(own: dict[str, Array], rest: dict[str, Array]) -> tuple[Any, list[str]]:
    o3d = load_open3d()
    result, lost = o3d.t.geometry.PointCloud(), []
    for name, values in own.items():
        result.point[name] = _tensor(values)
    for name, values in rest.items():
        if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
            lost.append(f"'{name}' ({'lists of varying length' if values.dtype == object else values.dtype})")
        elif name in ("positions", "normals", "colors", _TIMES):
            lost.append(f"'{name}' (a name with another meaning there)")
        else:
            try:
                result.point[name] = _tensor(values)
            except KeyError:
                lost.append(f"'{name}' (a reserved name)")
    return result, lost


def _tensor(values: Array) -> Any:
    # Some of Open3D's methods fail on an attribute of shape (n,), and it has no float16.
    copy = np.array(
        values[:, None] if values.ndim == 1 else values, np.float32 if values.dtype == np.float16 else None, order="C"
    )
    return load_open3d().core.Tensor.from_numpy(copy)


def _to_legacy(own: dict[str, Array], rest: dict[str, Array]) -> tuple[Any, list[str]]:
    utility = load_open3d().utility
    result = legacy_cloud(own.pop("positions"))
    for name in own.keys() & {"normals", "colors"}:
        values = own.pop(name)
        setattr(
            result, name, utility.Vector3dVector(values.astype(np.float64) / (255 if values.dtype == np.uint8 else 1))
        )
    if "covariances" in rest and rest["covariances"].shape[1:] == (3, 3):
        result.covariances = utility.Matrix3dVector(rest.pop("covariances").astype(np.float64))
    return result, [f"'{name}'" for name in [*rest, *own]]


def from_open3d(cloud: Any, frame: str | None = None) -> PointCloud:
    """Copy a tensor or legacy Open3D cloud, whose points are in `frame`.

    Positions become x, y and z, normals normal_x, normal_y and normal_z, and colours red, green and blue.
    """
    attributes = _attributes(cloud)
    fields = dict(zip("xyz", attributes.pop("positions", np.empty((0, 3))).T, strict=True))
    if "normals" in attributes:
        fields |= dict(zip(_NORMALS, attributes.pop("normals").T, strict=True))
    colors = attributes.pop("colors", None)
    rest = {name: values[:, 0] if values.shape[1:] == (1,) else values for name, values in sorted(attributes.items())}
    times = rest.pop(_TIMES) if _TIMES in rest and rest[_TIMES].dtype == np.int64 else None
    stale = color_fields(rest)
    if colors is not None and not (stale and np.array_equal(_colors({name: rest[name] for name in stale})[0], colors)):
        if stale:
            warn(f"the colours were changed in Open3D, so red, green and blue take the place of {listing(stale)}")
        rest = {name: values for name, values in rest.items() if name not in stale}
        fields |= dict(zip((*_RGB, "alpha"), colors.T, strict=False))
    for name, values in rest.items():
        if name in fields:
            warn(f"the attribute '{name}' is now '{name}_', as its name is taken")
        fields[f"{name}_" if name in fields else name] = values
    return PointCloud(fields, frame=frame, point_times=times)


def _attributes(cloud: Any) -> dict[str, Array]:
    o3d = load_open3d()
    if isinstance(cloud, o3d.t.geometry.PointCloud):
        return {name: tensor.cpu().numpy().copy() for name, tensor in cloud.point.items()}
    if not isinstance(cloud, o3d.geometry.PointCloud):
        raise UsageError(f"give an Open3D point cloud, tensor or legacy, not {type(cloud).__name__}")
    held = {
        "positions": cloud.points,
        "normals": cloud.normals,
        "colors": cloud.colors,
        "covariances": cloud.covariances,
    }
    attributes = {name: np.array(values) for name, values in held.items() if len(values)}
    if (colors := attributes.get("colors")) is not None:
        levels = np.rint(colors * 255).clip(0, 255)
        if np.array_equal(levels / 255, colors):
            attributes["colors"] = levels.astype(np.uint8)
    return attributes


def color_fields(fields: Mapping[str, Array]) -> tuple[str, ...]:
    """Name the fields that a cloud's colours come from."""
    spelled = {name.lower(): name for name in sorted(fields, key=str.islower)}
    for names in (("rgb",), ("rgba",), ("colors",), *COLOURS):
        found = {spelled[name]: fields[spelled[name]][:0] for name in names if name in spelled}
        if find_colors(found) is not None:
            return tuple(found)
    return ()


def _colors(fields: dict[str, Array]) -> tuple[Array, bool]:
    """Give colours as Open3D takes them, uint8 or floats up to 1, and whether they say all that the fields do."""
    block = np.column_stack(list(fields.values()))
    if block.shape[1] == 3 and (block.dtype == np.uint8 or (block.dtype.kind == "f" and not (block > 1).any())):
        return block, True
    colors = find_colors(fields)
    assert colors is not None
    if block.shape[1] == 1:
        return colors, len(np.unique(block.view(np.uint32) >> 24)) < 2  # An alpha that never varies says nothing.
    return colors, False


def _normal_fields(cloud: PointCloud) -> tuple[str, ...]:
    for vector in cloud.vectors:
        names = (vector,) if isinstance(vector, str) else vector
        if names[0].lower() in ("normal", "normals", "normal_x", "normalx", "nx") and names[-1] in cloud:
            return names
    return ()


def voxel_down_sample(cloud: PointCloud, size: float) -> PointCloud:
    """Keep one point in each occupied cube of `size` metres, on a grid through the origin.

    It lies at the float64 mean of the cube's points. Its other fields are those of the first of them, since a mean of
    rings, labels, packed colours or times is a value that was never measured. Non-returns are dropped.
    """
    rows, means = voxels(cloud.xyz, size)
    return cloud[rows].with_fields(dict(zip(cloud.xyz_fields or (), means.T, strict=True)))


def with_normals(
    cloud: PointCloud, *, radius: float | None = None, neighbours: int = 30, towards: Sequence[float] | None = None
) -> PointCloud:
    """Add float32 unit normals, in place of any that the cloud has. Every point keeps its row.

    A non-return gets NaN, and so does a point whose neighbours are fewer than three or lie on a line.

    Args:
        cloud: The points.
        radius: Metres beyond which a point is no neighbour. The default is no limit.
        neighbours: The most points to fit each plane to, counting the point itself.
        towards: The position that the normals face. The default is the cloud's viewpoint, or else its origin.
    """
    eye = numbers((cloud.viewpoint or (0, 0, 0))[:3] if towards is None else towards, "towards", (3,))
    xyz = cloud.xyz
    normals = surface_normals(xyz, radius, neighbours)
    normals[np.einsum("ij,ij->i", normals, eye - xyz) < 0] *= -1
    normals = normals.astype(np.float32)
    old = _normal_fields(cloud)
    names = old or _NORMALS
    result = cloud.with_fields({names[0]: normals} if len(names) == 1 else dict(zip(names, normals.T, strict=True)))
    # A cloud that states its vectors does not find new ones by name.
    return result if _normal_fields(result) else result.replace(vectors=[*result.vectors, names])
