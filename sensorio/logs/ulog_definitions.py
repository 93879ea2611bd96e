"""Turn a ULog's format definitions into specs, and read its info and parameter messages."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from typing import Any

import numpy as np

from sensorio.base.errors import Place, UsageError
from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.table import Table, columns_of
from sensorio.logs.defined import record_spec
from sensorio.spec.loader import compile_keys
from sensorio.spec.model import Message

SCALARS = {f"{sign}int{bits}_t": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
SCALARS |= {"float": "f32", "double": "f64", "bool": "bool", "char": "char"}
_MEMBER = re.compile(r"(\w+)(?:\[(\d{1,5})\])? (\S+)")
_LEVELS = "emergency alert critical error warning notice info debug"


class Definitions:
    """The formats of one log, by name. One may use another that is defined later."""

    def __init__(self) -> None:
        self._formats: dict[str, str] = {}

    def add(self, text: str) -> None:
        name, _, members = text.partition(":")
        self._formats[name] = members

    def _members(self, name: str, depth: int) -> list[tuple[str, int | None, str]]:
        found = [
            _MEMBER.fullmatch(member.strip()) for member in self._formats.get(name, "").split(";") if member.strip()
        ]
        if not found or not all(found) or depth > 16:
            raise UsageError(f"the format '{name}' is {'broken' if name in self._formats else 'not defined'}")
        return [(match[1], int(match[2]) if match[2] else None, match[3]) for match in found if match and match[2] != "0"]

    def sizes(self, name: str, known: dict[str, int] | None = None, depth: int = 0) -> tuple[int, int]:
        """Give a record's size without the padding at its end, which writers leave out, and with it."""
        known = {} if known is None else known
        least = size = 0
        for kind, count, member in self._members(name, depth):
            if kind not in known:
                known[kind] = (
                    (int(SCALARS[kind][1:]) // 8 if SCALARS[kind][1].isdigit() else 1)
                    if kind in SCALARS
                    else self.sizes(kind, known, depth + 1)[1]
                )
            size += known[kind] * (count or 1)
            least = least if member.startswith("_padding") else size
        return least, size

    def message(self, topic: str, table: str) -> Message:
        types: dict[str, Any] = {}
        fields = self._fields(topic, types)
        timed = any(field.get("timestamp", {}).get("type") == "u64" for field in fields)
        time = {"time": {"field": "timestamp", "clock": "boot"}} if timed else {}
        return record_spec(table, fields, types=types, **time).record

    def _fields(self, name: str, types: dict[str, Any]) -> list[dict[str, Any]]:
        fields = []
        for kind, count, member in self._members(name, 0):
            if kind not in SCALARS and f"{kind}_" not in types:
                types[f"{kind}_"] = {"fields": self._fields(kind, types)}
            keys: dict[str, Any] = {"type": SCALARS.get(kind, f"{kind}_")} | ({"count": count} if count else {})
            keys |= {"unit": "us"} if member in ("timestamp", "timestamp_sample") and kind == "uint64_t" else {}
            fields.append({"_" if member.startswith("_padding") else member: keys})
        return fields


def _payload(name: str, fields: list[dict[str, Any]], **keys: Any) -> Message:
    document = {"sensorio": 1, "name": "ulog", "endian": "little", "layout": "packed"}
    document |= {"framing": {"sync": "00", "header": [{"n": "u16"}], "length": {"field": "n", "of": "payload"}}}
    spec = compile_keys(document | {"messages": {name: {"fields": fields, **keys}}}, Place("<ulog>"))
    return replace(spec.messages[name], framing=None)


@functools.cache
def fixed_messages() -> dict[str, Message]:
    """Give the messages that every log can have, by their type letter."""
    level = {
        "level": {
            "type": "u8",
            "enum": {code + digit: name for code, name in enumerate(_LEVELS.split()) for digit in (0x30, 0)},
        }
    }
    stamp, text = {"timestamp": {"type": "u64", "unit": "us"}}, {"text": {"type": "char", "count": "rest"}}
    time = {"field": "timestamp", "clock": "boot"}
    named: list[dict[str, Any]] = [{"size": "u8"}, {"key": {"type": "char", "count": "size"}}, {"bits": "u32"}]
    return {
        "L": _payload("messages", [level, stamp, text], time=time),
        "C": _payload("tagged_messages", [level, {"tag": "u16"}, stamp, text], time=time),
        "O": _payload("dropouts", [{"duration": {"type": "u16", "unit": "ms"}}]),
        "P": _payload("parameters", named),
        "Q": _payload("parameter_defaults", [{"default_types": "u8"}, *named]),
    }


def with_values(table: Table) -> Table:
    """Split a parameter's key, `type name`, and read its four bytes as that type. float64 holds both kinds exactly."""
    columns = {name: column for name, column in columns_of(table).items() if name not in ("size", "key", "bits")}
    keys: Array = table["key"]
    kinds, _, names = np.strings.partition(keys, np.array(" ", keys.dtype))
    bits = table["bits"]
    with np.errstate(invalid="ignore"):
        values = np.where(
            kinds == "float", bits.view(np.float32), np.where(kinds == "int32_t", bits.view(np.int32), np.nan)
        )
    columns = {"name": Column(names, "text"), "value": Column(values)} | columns
    return Table(table.name, columns, len(table), table.time, table.clock, table.first_row)


def info(payload: bytes) -> tuple[str, Any]:
    """Read a key and its value: text, a number, or for an array, a list."""
    kind, _, name = payload[1 : 1 + payload[0]].decode(errors="replace").partition(" ")
    value, scalar = payload[1 + payload[0] :], SCALARS.get(kind.partition("[")[0], "char")
    if scalar == "char":
        return name, value.decode(errors="replace")
    dtype = np.dtype("?" if scalar == "bool" else f"<{scalar[0]}{int(scalar[1:]) // 8}")
    values = np.frombuffer(value, dtype, len(value) // dtype.itemsize).tolist()
    return name, values[0] if len(values) == 1 and "[" not in kind else values
