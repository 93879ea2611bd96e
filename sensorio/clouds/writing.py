"""Write a cloud as PCD or PLY, so that `read_cloud` gives it back bit for bit."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import EncodeError, UsageError, suggest
from sensorio.clouds import pcd, ply
from sensorio.clouds.notes import take_apart
from sensorio.clouds.properties import flattened, has_nan_payload
from sensorio.decode.arrays import Array
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.structs import PADDING

_FORMATS = {".pcd": (pcd.ENCODINGS, pcd.pcd_blocks), ".ply": (ply.ENCODINGS, ply.ply_blocks)}


def write_cloud(
    cloud: PointCloud, path: str | os.PathLike[str], *, encoding: str = "binary", force: bool = False
) -> None:
    """Write a cloud. The file appears whole or not at all.

    Args:
        cloud: Its frame, times, transforms and header go into comments, which other programs pass over.
        path: The suffix, `.pcd` or `.ply`, chooses the format.
        encoding: `binary`, `ascii`, or for PCD `compressed`.
        force: Replace a file that exists.

    Raises:
        EncodeError: The format cannot hold some part of the cloud.
    """
    if not isinstance(cloud, PointCloud):
        raise UsageError(f"write_cloud takes a PointCloud and then a path, not a {type(cloud).__name__} first")
    path = Path(path)
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise UsageError(f"{path}: clouds are written as PCD or PLY; end the name in .pcd or .ply")
    encodings, blocks = _FORMATS[suffix]
    encoding = "compressed" if encoding == pcd.ENCODINGS["compressed"] else encoding
    if encoding not in encodings:
        raise UsageError(f"{suffix[1:].upper()} has no encoding '{encoding}'; {suggest(str(encoding), encodings)}")
    check_output(path, force=force)
    columns, notes = take_apart(cloud)
    if not columns:
        raise EncodeError("the cloud has no fields, and a file needs one; add x, y and z")
    # Opaque colours can be NaNs, which text would make all alike. PCL too prints their bits as an integer.
    as_bits = [
        name
        for name in (pcd.float_colours(columns) if encoding == "ascii" else ())
        if has_nan_payload(columns[name]) or (suffix == ".pcd" and pcd.may_be_integers(columns[name]))
    ]
    columns |= {name: columns[name].view(np.uint32) for name in as_bits}
    # A file shows neither a second axis of length 1, nor in PLY that of no rows.
    widths = {name: own.shape[1] for name, own in columns.items() if own.ndim == 2 and own.size <= len(own)}
    notes |= {"float_bits": as_bits or None, "widths": widths or None}
    for element, own in [("vertex", columns), *cloud.elements.items()]:
        _check_name(element)
        for name, column in own.items():
            _check_name(name)
            _check_values(name, column, encoding)
    with atomic_output(path, force=force) as scratch, scratch.open("wb") as stream:
        stream.writelines(blocks(cloud, columns, notes, encoding))


def _check_name(name: str) -> None:
    if name.split() != [name] or not name.isprintable() or name == PADDING:
        raise EncodeError(f"{name!r} cannot be a name in a header, where spaces part names and _ is padding; rename it")


def _check_values(name: str, column: Array, encoding: str) -> None:
    nested = column.dtype == object and not all(
        isinstance(row, np.ndarray | list | tuple) and np.ndim(row) == 1 for row in column
    )
    if nested or column.ndim > 2:
        raise EncodeError(f"'{name}' must have a number or a flat list of numbers in each row; reshape it")
    values = flattened(column)[0] if column.dtype == object else column
    if not (values.dtype.kind in "iu" or (values.dtype.kind == "f" and values.itemsize in (4, 8))):
        raise EncodeError(
            f"'{name}' is {values.dtype}, and a file holds only integers, float32 and float64; "
            f"convert it first, as in cloud.with_fields({{'{name}': cloud['{name}'].astype(...)}})"
        )
    if encoding == "ascii" and has_nan_payload(values):
        raise EncodeError(f"'{name}' has NaNs with bits of their own, which text cannot hold; use encoding='binary'")
