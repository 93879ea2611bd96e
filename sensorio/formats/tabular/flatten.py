"""Spread lists and structs over plain columns, within limits: one long list makes every other row as wide."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError
from sensorio.base.limits import check_unpacked, most_unpacked

_COLUMN_BYTES = 512
"""What a column is charged for being there, whatever its rows."""


def value_bytes(kind: pa.DataType) -> int:
    """Return the room for one value of an Arrow type, and for the mark that it is missing."""
    return 1 + (max(1, kind.bit_width // 8) if pa.types.is_primitive(kind) and kind != pa.null() else 8)


def check_filled(what: str, rows: int, columns: int, row_bytes: int, stored: int, file: str) -> None:
    """Refuse too many columns, and so many rows of them that nearly all would be filling around `stored` bytes."""
    if columns > (most := most_unpacked(0) // _COLUMN_BYTES):
        advice = "leave such data out of the file, or set SENSORIO_MAX_UNPACKED_MIB higher"
        raise DecodeError(f"{what} would make {columns:,} columns, and the limit is {most:,}; {advice}", file=file)
    check_unpacked(f"{what}, filled up to {rows:,} rows of {columns:,} values,", rows * row_bytes, stored, file)


def flattened(name: str, values: pa.Array, file: str) -> Iterator[tuple[str, pa.Array]]:
    """Yield the members of structs as `a.b` and the items of lists as `a[0]`, null where a list is shorter."""
    if pa.types.is_nested(values.type):
        columns, row_bytes = _extent(values, np.zeros(len(values), np.int64), 1)
        check_filled(f"'{name}'", len(values), columns, row_bytes, values.nbytes, file)
    return _spread(name, values)


def _spread(name: str, values: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    kind = values.type
    if pa.types.is_struct(kind):
        for member, inner in zip(kind, values.flatten(), strict=True):
            yield from _spread(f"{name}.{member.name}", inner)
    elif _is_list(kind):
        sizes = _sizes(values)
        starts = np.cumsum(sizes) - sizes
        items = values.flatten()
        for index in range(sizes.max(initial=0)):
            yield from _spread(f"{name}[{index}]", items.take(pa.array(starts + index, mask=sizes <= index)))
    else:
        yield name, values.dictionary_decode() if pa.types.is_dictionary(kind) else values


def _extent(values: pa.Array, places: Array, count: int) -> tuple[int, int]:
    """Return the columns that `_spread` makes, and the bytes of a row of them.

    Each value stands at one of `count` places, which are the different indexes of the lists around it.
    """
    kind = values.type
    if pa.types.is_struct(kind):
        members = [_extent(inner, places, count) for inner in values.flatten()]
        return sum(columns for columns, _ in members), sum(size for _, size in members)
    if not _is_list(kind):
        return count, count * value_bytes(kind)
    sizes = _sizes(values)
    longest = np.zeros(count, np.int64)
    np.maximum.at(longest, places, sizes)
    if pa.types.is_nested(kind.value_type):
        shifts = (np.cumsum(longest) - longest)[places] - (np.cumsum(sizes) - sizes)
        places = np.repeat(shifts, sizes) + np.arange(sizes.sum())
    return _extent(values.flatten(), places, int(longest.sum()))


def _sizes(lists: pa.Array) -> Array:
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))
