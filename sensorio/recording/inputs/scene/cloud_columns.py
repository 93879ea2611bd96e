"""Choose the fields of a cloud that become the columns of a sample, and find what float32 would lose of them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, SpecError, listing, suggest
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.fields import COLOURS
from sensorio.geometry.motion import LAG
from sensorio.geometry.transform import MILLIMETRE

XYZ = ("x", "y", "z")
_TIME = re.compile(r"^ts?$|^t_|time|stamp|^n?secs?$", re.IGNORECASE)


def offered(cloud: PointCloud) -> dict[str, Array]:
    """Return the numeric fields, with the position as x, y and z, and a packed colour as red, green and blue."""
    if cloud.xyz_fields is None:
        raise GeometryError(f"the cloud has no x, y and z among {listing(cloud)}; read it with a spec that names them")
    fields = {axis: cloud[name] for axis, name in zip(XYZ, cloud.xyz_fields, strict=True)}
    for name in cloud:
        values = cloud[name]
        if name.lower() in ("rgb", "rgba") and values.ndim == 1 and values.dtype.itemsize == 4:
            colours = cloud.colors
            assert colours is not None
            fields |= dict(zip(COLOURS[0], colours.T, strict=True))
        elif name not in cloud.xyz_fields and values.dtype.kind in "biuf":
            fields.setdefault(name, values)
    return fields


def _suits_float32(name: str, values: Array) -> bool:
    """Go by the name and type alone, so that all recordings of one sensor get the same columns."""
    counter = values.dtype.kind in "iu" and values.dtype.itemsize == 8
    return not (counter or (_TIME.search(name) and not np.can_cast(values.dtype, np.float32)))


def choose_columns(
    section: Section, clouds: Mapping[str, PointCloud], targets: Sequence[str], *, lag: bool
) -> dict[str, tuple[int, ...]]:
    """Return each column's shape for one point. `clouds` has one of each stream.

    The default has the position, no other field that is among `targets`, and with `lag` that column.
    """
    fields = {name: offered(cloud) for name, cloud in clouds.items()}
    first, *others = fields.values()
    shapes = {
        name: values.shape[1:]
        for name, values in first.items()
        if all(name in cloud_fields and cloud_fields[name].shape[1:] == values.shape[1:] for cloud_fields in others)
    }
    if "columns" not in section:
        kept = {
            name: shape
            for name, shape in shapes.items()
            if (name in XYZ or name not in targets)
            and all(_suits_float32(name, cloud_fields[name]) for cloud_fields in fields.values())
        }
        if lag:
            kept[LAG] = ()
        return kept
    shapes[LAG] = ()
    chosen: dict[str, tuple[int, ...]] = {}
    for node in read.items(section["columns"], "'columns'"):
        word = read.text(node, f"a column of {section.what}")
        for name in XYZ if word == "xyz" and word not in shapes else (word,):
            if name not in shapes:
                owner = f"the clouds of {listing(repr(stream) for stream in clouds)}"
                lack = "do not share a" if others else "have no"
                raise SpecError.at(node.place, f"{owner} {lack} numeric field '{name}'; {suggest(name, shapes)}")
            if name in chosen:
                raise SpecError.at(node.place, f"{section.what} has the column '{name}' already; keep one")
            chosen[name] = shapes[name]
    if not chosen:
        raise SpecError.at(section["columns"].place, f"{section.what} has no columns; choose from {listing(shapes)}")
    return chosen


def channel_names(columns: Mapping[str, tuple[int, ...]]) -> list[str]:
    return [name + "".join(f"[{i}]" for i in index) for name, shape in columns.items() for index in np.ndindex(shape)]


def as_rows(cloud: PointCloud, columns: Sequence[str], dtype: str) -> Array:
    """Return (point, channel), newly made."""
    parts = [cloud[name].reshape(len(cloud), int(np.prod(cloud[name].shape[1:]))) for name in columns]
    with np.errstate(over="ignore"):
        return np.concatenate(parts, axis=1, dtype=dtype, casting="unsafe")


def narrowing_loss(name: str, values: Array) -> str | None:
    """Return what float32 does to a column, if it moves a position by a millimetre or another value by over a half."""
    least = MILLIMETRE if name in XYZ else 0.5
    if np.can_cast(values.dtype, np.float32) or not values.size:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        if max(float(np.fmax.reduce(values, axis=None)), -float(np.fmin.reduce(values, axis=None))) * 2**-24 <= least:
            return None
        cost = np.fmax.reduce(abs(values.astype(np.float32).astype(np.float64) - values), axis=None)
    if not cost > least:
        return None
    if name in XYZ:
        return f"float32 moves the points by up to {cost:.2g} m; add dtype: float64, or a to_frame with a nearer origin"
    return f"float32 changes '{name}' by up to {cost:.2g}; add dtype: float64, or leave it out of 'columns'"
