"""Turn the FMT, FMTU, UNIT and MULT records of an ArduPilot log into specs."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from typing import Any

from sensorio.logs.defined import record_spec
from sensorio.spec.model import Message

SYNC = b"\xa3\x95"
FMT, FMT_SIZE = 128, 89

_PLAIN = dict(
    zip("bBhHiIqQfdgM", ["i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "f32", "f64", "f16", "u8"], strict=True)
)
_CODES: dict[str, dict[str, Any]] = {code: {"type": kind} for code, kind in _PLAIN.items()}
_CODES |= {code: {"type": "char", "count": count} for code, count in (("n", 4), ("N", 16), ("Z", 64))}
_CODES |= {code: {"type": _PLAIN[same], "scale": 0.01} for code, same in zip("cCeE", "hHiI", strict=True)}
_CODES |= {"L": {"type": "i32", "scale": 1e-7}, "a": {"type": "i16", "count": 32}}
_SIZES = {
    code: (1 if keys["type"] == "char" else int(keys["type"][1:]) // 8) * keys.get("count", 1)
    for code, keys in _CODES.items()
}
_TIMES = {"TimeUS": "us", "TimeMS": "ms"}


def text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode("latin-1")


@dataclass(frozen=True)
class Format:
    """One FMT record. `size` includes the 3 header bytes."""

    number: int
    size: int
    name: str
    codes: str
    columns: tuple[str, ...]

    @classmethod
    def parse(cls, record: bytes) -> Format | None:
        """Give None for bytes that only look like the start of one."""
        number, size, name, codes, columns = struct.unpack_from("<BB4s16s64s", record, 3)
        found = cls(
            number, size, text(name), text(codes), tuple(filter(None, map(str.strip, text(columns).split(","))))
        )
        sound = size >= 3 and re.fullmatch(r"[\w-]+ *", found.name, re.ASCII) and re.fullmatch(r"[!-~]*", found.codes)
        return found if sound and (number != FMT or size == FMT_SIZE) else None

    @property
    def fault(self) -> str | None:
        if unknown := set(self.codes) - _CODES.keys():
            return f"its format has the unknown character {min(unknown)!r}"
        if 3 + sum(_SIZES[code] for code in self.codes) != self.size or not self.codes:
            return f"its format {self.codes!r} does not take its {self.size - 3} bytes"
        return None

    def message(self, table: str, units: list[str], factors: list[float]) -> Message:
        """Values are scaled by their format character alone, as in ArduPilot's own tools. The rest is in the unit."""
        fields: dict[str, dict[str, Any]] = {}
        for index, code in enumerate(self.codes):
            name = re.sub(r"[^\w -]", "_", self.columns[index]) if index < len(self.columns) else f"column{index}"
            while name in fields or name == "_":
                name += "_"
            keys = fields[name] = dict(_CODES[code])
            unit = units[index] if index < len(units) and keys["type"] != "char" else ""
            factor = (factors[index] if index < len(factors) else 0) / keys.get("scale", 1) or 1
            if unit == "#":
                keys["instance"] = True
            elif unit:
                keys["unit"] = unit if abs(factor - 1) < 1e-6 else f"{factor:.6g} {unit}"
        # In old GPS records, TimeMS is the time of week and T the time since boot.
        timed = (
            "T"
            if "T" in fields and "TimeMS" in fields and "Week" in fields
            else next((n for n in _TIMES if n in fields), None)
        )
        if timed is None or fields[timed]["type"] not in ("u32", "u64", "i32", "i64"):
            return record_spec(table, [{name: keys} for name, keys in fields.items()]).record
        fields[timed]["unit"] = _TIMES.get(timed, "ms")
        return record_spec(
            table, [{name: keys} for name, keys in fields.items()], time={"field": timed, "clock": "boot"}
        ).record
