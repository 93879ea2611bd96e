"""A PointCloud2 message as a cloud. Its field list becomes a struct of the spec model, which the kernels read."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, plural
from sensorio.decode.rows import Rows, read_leaves
from sensorio.formats.self_describing import TYPES
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.structs import PADDING, Field, Struct

_DATATYPES = dict(enumerate(["i8", "u8", "i16", "u16", "i32", "u32", "f32", "f64", "i64", "u64", "bool"], 1))
_MOST_OVERLAP = 8


def decode_cloud(message: dict[str, Any], data: Array, time: int | None) -> PointCloud:
    """`message` has the values of the message's fields, and `data` its payload."""
    width, height, step = message["width"], message["height"], message["point_step"]
    listed = zip(*(message[f"fields.{key}"] for key in ("name", "offset", "datatype", "count")), strict=True)
    count = width * height
    struct = _point_struct(tuple(listed), step if count else None, bool(message["is_bigendian"]))
    rows = _rows(width, height, step, message["row_step"], len(data)) if count else Rows()
    arrays = read_leaves(data, rows, list(struct.leaves.values()))
    fields = {
        name: array != 0 if leaf.scalar.kind == "bool" else array
        for (name, leaf), array in zip(struct.leaves.items(), arrays, strict=True)
    }
    frame = message["header.frame_id"].lstrip("/") or None
    header = {"is_dense": bool(message["is_dense"])}
    return PointCloud(fields, frame=frame, time=time, height=height if count else 1, header=header)


def _rows(width: int, height: int, step: int, row_step: int, size: int) -> Rows:
    """Drivers often leave `row_step` wrong, so it counts only where the data has room for padding."""
    packed = width * step
    if not step or size < height * packed:
        raise DecodeError(
            f"it claims {width:,} x {height:,} points of {plural(step, 'byte')}, but holds {size:,} bytes"
        )
    if height == 1 or row_step <= packed or size == height * packed:
        return Rows(width * height, stride=step)
    if size < (height - 1) * row_step + packed:
        raise DecodeError(f"it claims {height:,} rows of {row_step:,} bytes, but holds {size:,} bytes")
    return Rows.at((np.arange(height)[:, None] * row_step + np.arange(width) * step).ravel())


@functools.lru_cache(maxsize=64)
def _point_struct(listed: tuple[tuple[str, int, int, int], ...], step: int | None, big: bool) -> Struct:
    """`step` is None for an empty cloud, whose sizes need not be right."""
    fields: dict[str, Field] = {}
    for name, offset, datatype, count in listed:
        if name in ("", PADDING):
            continue
        if datatype not in _DATATYPES:
            raise DecodeError(f"its field '{name}' has the datatype {datatype}, and PointField has only 1 to 11")
        kind = TYPES[_DATATYPES[datatype]]
        if step is not None and offset + kind.size * max(count, 1) > step:
            raise DecodeError(
                f"its field '{name}' at byte {offset:,} does not fit in a point of {plural(step, 'byte')}"
            )
        while name in fields:
            name += "_"
        shape = (count,) if count > 1 else ()  # Some drivers leave the count at 0, which PCL reads as 1.
        fields[name] = Field(name, kind, big, shape, position=8 * offset, stride=8 * kind.size)
    if step and sum(field.span[1] - field.span[0] for field in fields.values()) > 8 * _MOST_OVERLAP * step:
        raise DecodeError(f"its {len(fields):,} fields overlap many times in a point of {plural(step, 'byte')}")
    return Struct("PointCloud2", tuple(fields.values()), sizes=(step or 0,))
