"""How many registers each point of a Modbus map has: by its own word, and by the room before the next."""

from __future__ import annotations

import bisect
import re
from collections import defaultdict

from sensorio.importers.register_maps.addressing import ModbusPoint
from sensorio.importers.register_maps.areas import unit_bits
from sensorio.importers.register_maps.columns import SIZE
from sensorio.importers.register_maps.datatypes import DataType


class Spacing:
    """`sizes_overlap` says that a size runs into the next row, so that the column cannot be trusted."""

    def __init__(self, types: dict[ModbusPoint, DataType | None]) -> None:
        self.types = types
        self._sharing: dict[tuple[int, str, int], list[ModbusPoint]] = defaultdict(list)
        starts = defaultdict(set)
        for point in types:
            self._sharing[point.unit, point.area, point.wire].append(point)
            starts[point.unit, point.area].add(point.wire)
        self._starts = {key: sorted(wires) for key, wires in starts.items()}
        self.in_registers = [point for point in types if unit_bits(point.area) == 16]
        self._size_unit = self._find_size_unit()
        self.sizes_overlap = any(
            (self.size(point) or 0) > max(self.gap(point), kind.registers)
            for point in self.in_registers
            if (kind := types[point]) and kind.bits and not point.at.last
        )

    def sharing(self, point: ModbusPoint) -> list[ModbusPoint]:
        """Return the points at the same address, this one among them."""
        return self._sharing[point.unit, point.area, point.wire]

    def gap(self, point: ModbusPoint) -> int:
        """Return the distance to the next address in use."""
        starts = self._starts[point.unit, point.area]
        index = bisect.bisect_right(starts, point.wire)
        return starts[index] - point.wire if index < len(starts) else 1 << 16

    def _find_size_unit(self) -> str | None:
        """Tell what bare sizes count, from the rows whose type has a known width."""
        votes = dict.fromkeys(("registers", "bytes", "bits", "items"), 0)
        for point in self.in_registers:
            kind, found = self.types[point], SIZE.fullmatch(point.entry["size"])
            if kind and kind.bits >= 16 and found and not found[2] and point.entry["type"]:
                for unit, size in zip(votes, (kind.registers, kind.bits // 8, kind.bits, 1), strict=True):
                    votes[unit] += int(found[1]) == size
        return max(votes, key=lambda unit: votes[unit]) if any(votes.values()) else None

    def written_size(self, point: ModbusPoint) -> tuple[int, str | None]:
        found = SIZE.fullmatch(point.entry["size"])
        if not found:
            return 0, None
        words = (found[2] or point.entry.table.title("size")).lower()
        patterns = {
            "bytes": r"byte|^b$|char|字节|octet",
            "bits": r"\bbits?\b",
            "registers": r"reg|rejestr|wor[dt]|^w$|寄存器|字|mots",
        }
        units = (unit for unit, pattern in patterns.items() if re.search(pattern, words))
        return int(found[1]), next(units, self._size_unit)

    def size(self, point: ModbusPoint) -> int | None:
        """Return the registers that a row says it takes."""
        if point.at.last is not None:
            return point.at.last - point.at.number + 1
        size, unit = self.written_size(point)
        kind = self.types[point]
        if unit == "items":
            return size * kind.registers if kind and kind.registers and size > 1 else None
        if unit is None:
            return size if size in (1, self.gap(point)) else None
        return -(-size // {"registers": 1, "bytes": 2, "bits": 16}[unit]) or None
