"""Import Open3D, and pass the arrays of a cloud to and from it.

Every array is copied, because Open3D's methods work in place. Nothing is left behind without a warning.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import MissingExtraError, UsageError, listing, warn
from sensorio.base.optional import require
from sensorio.geometry.fields import COLOURS, NORMALS, find_colors

_DEBIAN_PACKAGES = "libusb-1.0-0 libgl1 libegl1 libx11-6 libudev1 libidn2-0 libgomp1"
_RGB = COLOURS[0]
_TIMES = "point_times"


def load_open3d() -> Any:
    try:
        return require("open3d", "open3d")
    except (MissingExtraError, OSError) as error:  # Some releases load their libraries through ctypes.
        cause = error.__cause__ if isinstance(error, MissingExtraError) else error
        if isinstance(cause, ModuleNotFoundError):
            raise
        raise MissingExtraError(
            f"Open3D is installed but cannot load ({cause}). It needs system libraries, even without a display. "
            f"On Debian or Ubuntu, run: sudo apt-get install {_DEBIAN_PACKAGES}"
        ) from cause


def legacy_cloud(xyz: Array) -> Any:
    """Copy positions into a legacy cloud."""
    o3d = load_open3d()
    return o3d.geometry.PointCloud(o3d.utility.Vector3dVector(np.array(xyz, np.float64, order="C")))


def to_open3d(
    xyz: Array,
    rest: dict[str, Array],
    normal_fields: tuple[str, ...],
    times: Array | None,
    elements: Iterable[str],
    legacy: bool,
) -> Any:
    """Do the work of `PointCloud.to_open3d`. `rest` has the fields other than the position, and is used up."""
    standard = {"positions": xyz}
    if normal_fields:
        normals = np.column_stack([rest.pop(name) for name in normal_fields])
        standard["normals"] = normals.astype(np.result_type(normals, np.float32))
    if names := _color_fields(rest):
        standard["colors"], exact = _colors({name: rest[name] for name in names})
        # Where other fields can be kept, so are colours that would not come back under their own name and type.
        if exact and (legacy or names in (_RGB, ("colors",))):
            rest = {name: values for name, values in rest.items() if name not in names}
    if times is not None:
        standard[_TIMES] = times
    result, lost = _to_legacy(standard, rest) if legacy else _to_tensor(standard, rest)
    lost += [f"the element '{name}'" for name in elements]
    listed = listing(lost, len(lost))
    if lost and legacy:
        warn(f"Open3D's legacy cloud cannot hold {listed}; a tensor cloud (legacy=False) holds any field of numbers")
    elif lost:
        warn(f"Open3D's cloud cannot hold {listed}")
    return result


def _to_tensor(standard: dict[str, Array], rest: dict[str, Array]) -> tuple[Any, list[str]]:
    result = load_open3d().t.geometry.PointCloud()
    lost = []
    for name, values in standard.items():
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
    dtype = np.float32 if values.dtype == np.float16 else None
    copy = np.array(values[:, None] if values.ndim == 1 else values, dtype, order="C")
    return load_open3d().core.Tensor.from_numpy(copy)


def _to_legacy(standard: dict[str, Array], rest: dict[str, Array]) -> tuple[Any, list[str]]:
    utility = load_open3d().utility
    result = legacy_cloud(standard.pop("positions"))
    for name in standard.keys() & {"normals", "colors"}:
        values = standard.pop(name)
        full_scale = 255 if values.dtype == np.uint8 else 1
        setattr(result, name, utility.Vector3dVector(values.astype(np.float64) / full_scale))
    if "covariances" in rest and rest["covariances"].shape[1:] == (3, 3):
        result.covariances = utility.Matrix3dVector(rest.pop("covariances").astype(np.float64))
    return result, [f"'{name}'" for name in [*rest, *standard]]


def from_open3d(cloud: Any) -> tuple[dict[str, Array], Array | None]:
    """Return copies of the fields and point times of a tensor or legacy Open3D cloud."""
    attributes = _attributes(cloud)
    fields = dict(zip("xyz", attributes.pop("positions", np.empty((0, 3))).T, strict=True))
    if "normals" in attributes:
        fields |= dict(zip(NORMALS, attributes.pop("normals").T, strict=True))
    colors = attributes.pop("colors", None)
    rest = {name: values[:, 0] if values.shape[1:] == (1,) else values for name, values in sorted(attributes.items())}
    times = rest.pop(_TIMES) if _TIMES in rest and rest[_TIMES].dtype == np.int64 else None
    stale = _color_fields(rest)
    if colors is not None and not (stale and np.array_equal(_colors({name: rest[name] for name in stale})[0], colors)):
        if stale:
            warn(f"the colours were changed in Open3D, so red, green and blue take the place of {listing(stale)}")
        rest = {name: values for name, values in rest.items() if name not in stale}
        fields |= dict(zip((*_RGB, "alpha"), colors.T, strict=False))
    for name, values in rest.items():
        if name in fields:
            warn(f"the attribute '{name}' is now '{name}_', as its name is taken")
            name += "_"
        fields[name] = values
    return fields, times


def _attributes(cloud: Any) -> dict[str, Array]:
    o3d = load_open3d()
    if isinstance(cloud, o3d.t.geometry.PointCloud):
        return {name: tensor.cpu().numpy().copy() for name, tensor in cloud.point.items()}
    if not isinstance(cloud, o3d.geometry.PointCloud):
        raise UsageError(f"give an Open3D point cloud, tensor or legacy, not {type(cloud).__name__}")
    held = {"positions": cloud.points} | {name: getattr(cloud, name) for name in ("normals", "colors", "covariances")}
    attributes = {name: np.array(values) for name, values in held.items() if len(values)}
    if (colors := attributes.get("colors")) is not None:
        levels = np.rint(colors * 255).clip(0, 255)
        if np.array_equal(levels / 255, colors):
            attributes["colors"] = levels.astype(np.uint8)
    return attributes


def _color_fields(fields: Mapping[str, Array]) -> tuple[str, ...]:
    """Name the fields that a cloud's colours come from."""
    spelled = {name.lower(): name for name in sorted(fields, key=str.islower)}
    for names in (("rgb",), ("rgba",), ("colors",), *COLOURS):
        found = {spelled[name]: fields[spelled[name]][:0] for name in names if name in spelled}
        if find_colors(found) is not None:
            return tuple(found)
    return ()


def _colors(fields: dict[str, Array]) -> tuple[Array, bool]:
    """Return colours as Open3D takes them, uint8 or floats up to 1, and whether they say all that the fields do."""
    block = np.column_stack(list(fields.values()))
    if block.shape[1] == 3 and (block.dtype == np.uint8 or (block.dtype.kind == "f" and not (block > 1).any())):
        return block, True
    colors = find_colors(fields)
    assert colors is not None
    if block.shape[1] == 1:
        return colors, len(np.unique(block.view(np.uint32) >> 24)) < 2  # An alpha that never varies says nothing.
    return colors, False
