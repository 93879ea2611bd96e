"""Turn the attributes that say what a MAVLink field's stored values mean into the keys of a spec."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

from sensorio.spec.reader import parse_number

_C_LIMITS = {
    name: Fraction(limit)
    for bits in (8, 16, 32, 64)
    for name, limit in (
        (f"UINT{bits}_MAX", 2**bits - 1),
        (f"INT{bits}_MAX", 2 ** (bits - 1) - 1),
        (f"INT{bits}_MIN", -(2 ** (bits - 1))),
    )
}


def scale_and_range(element: Any) -> dict[str, Any]:
    """Return `scale` and `range`, from `multiplier`, `minValue` and `maxValue`. A bad multiplier is a ValueError."""
    keys: dict[str, Any] = {}
    scale: Fraction | None = Fraction(1)
    if multiplier := element.get("multiplier", "").strip():
        keys["scale"], scale = multiplier, parse_number(multiplier)
    if not scale:
        raise ValueError(f"its field {element.get('name')} has the multiplier {multiplier!r}, which is no factor")
    least, most = (parse_number(element.get(name, "")) for name in ("minValue", "maxValue"))
    if least is not None or most is not None:
        bounds = (-math.inf if least is None else least, math.inf if most is None else most)
        keys["range"] = sorted(float(bound * scale) for bound in bounds)
    return keys


def missing_key(invalid: str, scalar: str, count: int, entries: dict[str, Fraction]) -> Any:
    """Return the `missing` that an `invalid` attribute stands for.

    Args:
        invalid: `value`; or for an array `[value]` for each element, `[value:]` for all by the first, or `[a,,c]` by place.
        scalar: The field's type in a spec, such as `u16`.
        count: The length of an array, or else 0.
        entries: The values of the dialect's enum entries, by name.

    Raises:
        ValueError: It is no value that the field can store.
    """
    text = invalid.strip().removeprefix("[").removesuffix("]")
    if count and "," in text:
        parts = text.split(",")[:count]
        return {index: _marker(part, scalar, entries) for index, part in enumerate(parts) if part.strip()}
    marker = _marker(text.strip().removesuffix(":"), scalar, entries)
    if count and text.strip().endswith(":"):
        return {"first": marker}
    if count and scalar[0] == "f" and marker == 0:
        # These are vectors and quaternions, described as "(0,0,0) for unknown". A single 0 in them is a value.
        return {"all": 0}
    return marker


def _marker(text: str, scalar: str, entries: dict[str, Fraction]) -> int | float:
    text, bits = text.strip(), int(scalar[1:])
    if text.lower() == "nan" and scalar[0] == "f":
        return math.nan
    value = _C_LIMITS.get(text, entries.get(text, parse_number(text)))
    if value is None or abs(value) >= 2**127:
        raise ValueError(text)
    if scalar[0] == "f":
        return float(value)
    if value.denominator != 1 or not -(2 ** (bits - 1)) <= value < 2**bits:
        raise ValueError(text)
    lowest = -(1 << bits - 1) if scalar[0] == "i" else 0
    return (int(value) - lowest) % (1 << bits) + lowest  # As C converts it, so -1 is an unsigned type's highest.
