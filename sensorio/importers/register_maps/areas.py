"""The Modbus areas, as register maps name them."""

from __future__ import annotations

from sensorio.spec.protocols import PROTOCOLS

MODBUS_AREAS = {"coil": "0", "discrete": "1", "input": "3", "holding": "4"}
"""Each area with the first digit of its Modicon references."""
ADDRESSINGS = ("modicon", "zero-based", "one-based")


def unit_bits(area: str) -> int:
    """Return the bits from one address of an area to the next."""
    return PROTOCOLS["modbus"].areas[area].bits
