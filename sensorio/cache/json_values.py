"""Values as JSON, with their arrays in an entry's files. Only the types named here are ever made from a cache.

What JSON has no form for is an object with one key, its type: `{"tuple": [1, 2]}`, `{"rows": ["0-values_x.npy", 0, 50]}`.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.cache.arrays import ArrayWriter
from sensorio.geometry.camera import Camera
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.recording.streams.model import RowFiles
from sensorio.spec.markers import Marker
from sensorio.spec.scalars import Scalar
from sensorio.spec.structs import Meaning

_ARGUMENTS: dict[type, tuple[str, ...]] = {
    Fraction: ("numerator", "denominator"),
    Marker: tuple(field.name for field in dataclasses.fields(Marker)),
    Meaning: tuple(field.name for field in dataclasses.fields(Meaning)),
    Scalar: tuple(field.name for field in dataclasses.fields(Scalar)),
    RowFiles: ("starts", "places", "one_each", "lacking"),
    Transform: ("matrix", "source", "target"),
    Trajectory: ("time", "matrices", "source", "target", "max_gap"),
    Camera: ("matrix", "frame", "size", "model", "distortion"),
    PointCloud: ("frame", "time", "height", "viewpoint", "point_times", "transforms", "header", "elements"),
}
"""The attributes of each type that its constructor takes back."""

_TYPES = {kind.__name__: kind for kind in _ARGUMENTS}
_PLAIN: dict[str, Any] = {"float": float, "bytes": bytes.fromhex, "tuple": tuple, "dict": dict}


def to_json(value: Any, arrays: ArrayWriter, name: str = "") -> Any:
    """Arrays are appended to the file for their `name`, which is that of the nearest key or attribute."""
    if isinstance(value, np.generic):
        return {"number": [value.dtype.str, value.tobytes().hex()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind not in "OTV":
        return {"rows": list(arrays.append(f"values {name}", value))}  # Apart from a table's, which fill their files.
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"strings" if value.dtype.kind == "T" else "objects": to_json(value.tolist(), arrays, name)}
    if isinstance(value, list | tuple):
        items = [to_json(item, arrays, name) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [[to_json(key, arrays), to_json(item, arrays, str(key))] for key, item in value.items()]}
    if type(value) not in _ARGUMENTS:
        raise UsageError(f"a cache cannot hold the {type(value).__name__} in '{name}'; read it with cache=False")
    parts = {own: getattr(value, own) for own in _ARGUMENTS[type(value)]}
    if isinstance(value, PointCloud):
        parts |= {"fields": {own: value[own] for own in value}, **value._stated}
    return {type(value).__name__: {own: to_json(part, arrays, own) for own, part in parts.items()}}


def from_json(stored: Any, arrays: Mapping[str, Any], *, copy: bool = False) -> Any:
    """Undo `to_json`. Arrays are views of the files, unless `copy` is set."""
    if isinstance(stored, list):
        return [from_json(item, arrays, copy=copy) for item in stored]
    if not isinstance(stored, dict):
        return stored
    [(kind, content)] = stored.items()
    if kind in _TYPES:
        return _TYPES[kind](**{own: from_json(part, arrays, copy=copy) for own, part in content.items()})
    content = from_json(content, arrays, copy=copy)
    match kind:
        case "rows":
            rows = arrays[content[0]][content[1] : content[2]]
            return rows.copy() if copy else rows
        case "number":
            return np.frombuffer(bytes.fromhex(content[1]), content[0])[0]
        case "strings":
            return np.array(content, np.dtypes.StringDType())
        case "objects":
            return np.fromiter(content, object, len(content))
    return _PLAIN[kind](content)
