"""A placed struct as a numpy structured dtype, with explicit offsets, byte orders and size.

numpy has no bit fields and no 24 or 48-bit integers. Those appear as their bytes, so that nobody takes an unmasked word
for a value: a run of bit fields is `_bits<offset>`, and an odd-sized integer is an array of `u1` under its own name.
So is a number whose words are swapped, and a PLC string or date that is more than plain characters.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sensorio.spec.structs import Field, Struct


def dtype_of(struct: Struct) -> np.dtype[Any]:
    """Give the dtype of the struct's first segment."""
    members: list[tuple[str, Any, int]] = []
    runs: list[list[int]] = []
    for field, base in _members(struct, 0):
        first, last = base + field.span[0] // 8, base + (field.span[1] + 7) // 8
        if field.bits is None:
            members.append((field.name, _format(field), first))
        else:
            runs.append([first, last])
    merged: list[list[int]] = []
    for run in sorted(runs):
        if merged and run[0] < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], run[1])
        else:
            merged.append(run)
    members += [(f"_bits{first}", ("u1", (last - first,)), first) for first, last in merged]
    members.sort(key=lambda member: member[2])
    names, formats, offsets = ([member[part] for member in members] for part in range(3))
    description: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": struct.size}
    result: np.dtype[Any] = np.dtype(description)
    return result


def _members(struct: Struct, base: int) -> Iterator[tuple[Field, int]]:
    for field in struct.fields:
        if field.inline and isinstance(field.type, Struct) and not field.segment:
            yield from _members(field.type, base + field.position // 8)
        elif not (field.segment or field.count or field.is_padding):
            yield field, base


def _format(field: Field) -> Any:
    item, shape = field.type, field.shape
    if isinstance(item, Struct):
        return dtype_of(item), shape
    if item.kind == "char" and (item.conversion not in ("", "string") or field.order):
        return "u1", shape
    if item.kind == "char":
        return f"S{shape[-1] if shape else 1}", shape[:-1]
    if item.size in (3, 6) or field.order:
        return "u1", (*shape, item.size)
    return "?" if item.kind == "bool" else f"{'>' if field.big else '<'}{item.kind}{item.size}", shape
