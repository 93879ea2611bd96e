"""A placed struct as a numpy structured dtype, with explicit offsets, byte orders and size.

numpy has no bit fields and no 24 or 48-bit integers. Those appear as their bytes, so that nobody takes an unmasked word
for a value: a run of bit fields is `_bits<offset>`, and an odd-sized integer is an array of `u1` under the field's name.
So is a number whose words are swapped, and a PLC string or date that is more than plain characters.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from sensorio.spec.structs import Field, Struct, clusters, flatten


def dtype_of(struct: Struct) -> np.dtype:
    """Return the dtype of the struct's first segment."""
    fields = [field for field in flatten(struct.fields) if not field.segment]
    members = [(field.name, _format(field), field.span[0] // 8) for field in fields if field.bits is None]
    for first, last, _ in clusters([field for field in fields if field.bits is not None]):
        members.append((f"_bits{first}", ("u1", (last - first,)), first))
    members.sort(key=lambda member: member[2])
    names, formats, offsets = ([member[part] for member in members] for part in range(3))
    description: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": struct.size}
    result: np.dtype = np.dtype(description)
    return result


def _format(field: Field) -> tuple[np.dtype | str, tuple[int, ...]]:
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
