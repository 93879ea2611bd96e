"""What the fields of a cloud mean, by the names that its writers commonly use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, listing, suggest

Vector = str | tuple[str, ...]
"""The name of an (n, 3) field, or those of three scalar ones. The third may be absent, as a radar's vertical speed is."""

_VECTORS = ("normal_{}", "normal{}", "n{}", "v{}", "v{}_comp", "v_{}", "vel_{}", "velocity_{}")
_WHOLE_VECTORS = ("normal", "normals", "velocity", "velocities")
COLOURS = (("red", "green", "blue"), ("diffuse_red", "diffuse_green", "diffuse_blue"), ("r", "g", "b"))


def _scalars(fields: Mapping[str, Array]) -> dict[str, str]:
    """Give the fields of one number a point, by their names in lower case. One that is written so comes first."""
    names = [name for name, values in fields.items() if values.ndim == 1 and values.dtype.kind in "iuf"]
    return {name.lower(): name for name in sorted(names, key=str.islower)}


def find_xyz(fields: Mapping[str, Array], given: Sequence[str] | None) -> tuple[str, ...] | None:
    scalars = _scalars(fields)
    if given is None:
        return tuple(scalars[axis] for axis in "xyz") if scalars.keys() >= set("xyz") else None
    if isinstance(given, str) or len(set(given)) != 3:
        raise GeometryError(f"xyz is {given!r}; name three different fields")
    for name in given:
        if name not in fields or not _scalars({name: fields[name]}):
            raise GeometryError(
                f"xyz names '{name}', which is no field of single numbers; {suggest(name, scalars.values())}"
            )
    return tuple(given)


def find_vectors(fields: Mapping[str, Array], given: Sequence[str | Sequence[str]] | None) -> tuple[Vector, ...]:
    scalars = _scalars(fields)
    whole = [name for name, values in fields.items() if values.shape[1:] == (3,) and values.dtype.kind in "iuf"]
    if given is None:
        found: list[Vector] = [name for name in whole if name.lower() in _WHOLE_VECTORS]
        for x, y, z in ([pattern.format(axis) for axis in "xyz"] for pattern in _VECTORS):
            if x in scalars and y in scalars and (z in scalars or z not in fields):
                found.append((scalars[x], scalars[y], scalars.get(z, z)))
        return tuple(found)
    for vector in given:
        if isinstance(vector, str):
            sound = vector in whole
        else:
            needed = [name for index, name in enumerate(vector) if index < 2 or name in fields]
            sound = len(vector) == 3 and all(name in fields and _scalars({name: fields[name]}) for name in needed)
        if not sound:
            raise GeometryError(
                f"vectors has {vector!r}; name a field of three numbers, or three fields, among {listing(fields)}"
            )
    return tuple(vector if isinstance(vector, str) else tuple(vector) for vector in given)


def find_colors(fields: Mapping[str, Array]) -> Array | None:
    """Give (n, 3) uint8. A packed `rgb` is reinterpreted, never cast."""
    scalars = _scalars(fields)
    for name in ("rgb", "rgba"):
        if name in scalars and fields[scalars[name]].dtype.itemsize == 4:
            packed = fields[scalars[name]].view(np.uint32)
            return np.stack([(packed >> shift).astype(np.uint8) for shift in (16, 8, 0)], axis=1)
    blocks = [values for name, values in fields.items() if name in ("colors", "rgb") and values.shape[1:] == (3,)]
    blocks += [
        np.stack([fields[scalars[own]] for own in names], axis=1) for names in COLOURS if scalars.keys() >= set(names)
    ]
    if not blocks:
        return None
    # Floats run to 1 and LAS to 65535, but many writers put 0 to 255 in either. Averaging can pass 1 a little.
    highest = np.nan_to_num(blocks[0]).max(initial=0)
    scale = 1 / 257 if highest > 255 else 255 if blocks[0].dtype.kind == "f" and highest < 2 else 1
    colors: Array = np.rint(np.nan_to_num(blocks[0] * float(scale))).clip(0, 255).astype(np.uint8)
    return colors
