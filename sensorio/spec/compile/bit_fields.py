"""Read and write single fields within a block of bytes, by mask and shift, for the construct parsers and builders."""

from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import construct as cs
import numpy as np

from sensorio.spec.load.orders import as_sent, permuted
from sensorio.spec.scalars import Scalar
from sensorio.spec.structs import Field, Leaf, integer_limits


def _shifts(field: Field, first: int, size: int) -> list[int]:
    """Give the shift of each element of a bit field, in a block of `size` bytes that starts at byte `first`."""
    starts = [position - 8 * first for position in field.positions()]
    return [8 * size - start - field.width for start in starts] if field.big else starts


def unpack_bits(field: Field, data: bytes, first: int) -> Any:
    """Give the value of a bit field, from a block that starts at byte `first`."""
    assert isinstance(field.type, Scalar)
    assert field.bits is not None
    word = int.from_bytes(data, "big" if field.big else "little")
    low = integer_limits(field.type, field.bits)[0]
    values: Any = [((word >> shift) - low) % (1 << field.bits) + low for shift in _shifts(field, first, len(data))]
    if field.type.kind == "f":
        values = np.array(values, f"u{field.type.size}").view(f"f{field.type.size}").tolist()
    if field.const not in (None, values[0]):
        raise cs.ConstError(f"{field.name} is {values[0]}, not {field.const!r}")
    for count in reversed(field.shape):
        values = [values[index : index + count] for index in range(0, len(values), count)]
    return values[0]


def pack_bits(field: Field, value: Any, first: int, size: int) -> bytes:
    """Give a block of `size` bytes from byte `first`, in which all but the field's bits are 0."""
    assert isinstance(field.type, Scalar)
    values = [value]
    for _ in field.shape:
        values = list(itertools.chain.from_iterable(values))
    if field.type.kind == "f":
        values = np.array(values, f"f{field.type.size}").view(f"u{field.type.size}").tolist()
    low, high = integer_limits(field.type, field.width)
    shifts = _shifts(field, first, size)
    if len(values) != len(shifts) or not all(low <= item <= high for item in values):
        raise cs.IntegerError(f"{field.name} is {value}, but holds {len(shifts)} of {low} to {high}")
    word = sum(int(item) % (1 << field.width) << shift for item, shift in zip(values, shifts, strict=True))
    return int(word).to_bytes(size, "big" if field.big else "little")


def read_leaf(leaf: Leaf, data: bytes) -> int | bytes:
    """Read an integer or a text from the bytes of a row."""
    if order := leaf.field.order:
        first = leaf.position // 8
        data = data[:first] + permuted(data[first : leaf.end], order)
    if leaf.field.is_text:
        return data[leaf.position // 8 : leaf.end]
    field = replace(leaf.field, position=leaf.position, bits=leaf.field.width, const=None)
    value: int = unpack_bits(field, data[: leaf.end], 0)
    return value


def write_leaf(leaf: Leaf, data: bytearray, value: int | bytes) -> None:
    """Replace an integer or a text in the bytes of a row."""
    if leaf.field.order:
        value = as_sent(leaf.field, value)
    if isinstance(value, bytes):
        data[leaf.position // 8 : leaf.end] = value
        return
    field = replace(leaf.field, position=leaf.position, type=replace(leaf.scalar, kind="u"))
    everything = (1 << field.width) - 1
    mask, bits = (pack_bits(field, item, 0, leaf.end) for item in (everything, value & everything))
    data[: leaf.end] = bytes(old & ~hole | new for old, hole, new in zip(data, mask, bits, strict=False))
