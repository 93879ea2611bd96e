"""Find the stored values that a map says mean "no value": in a column, in a row's text, or in a note on the table."""

from __future__ import annotations

import math
import re
import struct

from sensorio.importers.register_maps.columns import is_hex_title
from sensorio.importers.register_maps.datatypes import DataType
from sensorio.importers.register_maps.entries import MapEntry
from sensorio.importers.register_maps.findings import Findings, UnsupportedRowError
from sensorio.importers.register_maps.numbers import normalized, number, whole, written
from sensorio.importers.register_maps.tables import MapTable
from sensorio.importers.register_maps.vocabulary import NO_VALUE, normal

Marker = int | float | str

_HEX = r"(?:0x|16#)[\da-f]{1,16}(?: [\da-f]{4}\b)*|[\da-f]{2,16}h"
_NUMBER = re.compile(rf"(?i)(?<![\w.])(?:{_HEX}|f{{4,16}}|7f{{3,15}}|-?\d{{1,20}}(?:[.,]\d+)?)(?!\w)")
_BASE_NAME = re.compile(r"(?i) ?\((?:hex|dec|dez)\w*\)")
_FAULT = re.compile(r"(?<!no )\b(error|fault|fail|broken|disconnected|fehler|erreur|blad)|故障")
_LIMIT = re.compile(r"(?i)[<>≤≥]|\b(above|below|over|under|than|up to|max|min|über|unter)\b")
_FLOAT_CODES = {16: "e", 32: "f", 64: "d"}


class Markers:
    """Reads the rows of one file."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._of_table: dict[int, set[int]] = {}
        self._hex_columns: dict[int, bool] = {}

    def find(self, entry: MapEntry, kind: DataType, *, is_measure: bool) -> list[Marker]:
        """Return a row's markers. `is_measure` says that it has a unit or a scale, so that its values are no states."""
        if entry["missing"]:
            return self._in_column(entry, kind)
        if kind.kind == "f" or kind.flags:
            return []
        texts = (entry.description, entry["values"], entry["unit"])
        found: list[Marker] = [marker for text in texts for marker in _in_text(text, kind, is_measure=is_measure)]
        if found:
            self._findings.note(entry.where, "the text names a marker for no value, which is imported as missing")
            return list(dict.fromkeys(found))
        if id(entry.table) not in self._of_table:
            self._of_table[id(entry.table)] = _of_table(entry.table)
        noted = self._of_table[id(entry.table)]
        found = [value for value in _extremes(kind) if value in noted or value % (1 << kind.bits) in noted]
        if found:
            self._findings.note(entry.where, "the table's marker for no value of this type is imported as missing")
        return found

    def _in_column(self, entry: MapEntry, kind: DataType) -> list[Marker]:
        table, cell = entry.table, _BASE_NAME.sub("", normalized(entry["missing"]))
        if id(table) not in self._hex_columns:
            column = table.columns("missing")[0]
            has_bare_hex = any(re.fullmatch(r"(?i)\d*[a-f][\da-f]{3,}", text) for text in table.values(column))
            self._hex_columns[id(table)] = has_bare_hex or is_hex_title(table.titles[column])
        markers = []
        for text in filter(None, re.split(r" ?(?:[;/()|]|, |,(?=0x|-)| or ) ?", cell)):
            if self._hex_columns[id(table)] and re.fullmatch(r"(?i)[\da-f ]+", text):
                text = f"0x{text}"
            marker = _float_marker(text, kind, entry.mark) if kind.kind == "f" else _stored(_integer(text), kind)
            if marker is None:
                raise UnsupportedRowError(f"its marker for no value, '{cell}', is no number that its type can store")
            markers.append(marker)
        return list(dict.fromkeys(markers))


def _in_text(text: str, kind: DataType, *, is_measure: bool) -> list[int]:
    """Find each clause with one number and words for "no value". Only a marker's usual values may stand anywhere in it."""
    text = _BASE_NAME.sub("", normalized(text))
    clauses = re.split(r";|[,.] |,(?=\S+ ?[=:])", text) + re.findall(r"\(([^()]*)\)", text)
    markers = []
    for clause in clauses:
        values = {_stored(_integer(found), kind) for found in _NUMBER.findall(clause)}
        if len(values) != 1 or (value := values.pop()) is None or _LIMIT.search(clause):
            continue
        words = normal(_NUMBER.sub("", clause))
        if value in _extremes(kind) or value == _stored(-1, kind):
            is_marker = NO_VALUE.search(words) or (is_measure and _FAULT.search(words))
        else:
            is_marker = is_measure and NO_VALUE.fullmatch(words) and re.search(r"[=:]| - ", clause)
        if is_marker:
            markers.append(value)
    return markers


def _of_table(table: MapTable) -> set[int]:
    """Return the numbers in the table's notes on "no value"."""
    # FIX0 to FIX4 are the formats of SMA's profile, which has these markers for all registers.
    if any(re.fullmatch(r"FIX\d", cell) for column in table.columns("scale") for cell in table.values(column)):
        return {0x8000, 0x8000_0000, 0xFFFF, 0xFFFF_FFFF, 0xFFFF_FFFF_FFFF_FFFF}
    texts = (normalized(" ".join(row.filled)) for row in table.notes())
    notes = [text for text in texts if NO_VALUE.search(normal(text)) and not _LIMIT.search(text)]
    return {value for note in notes for found in _NUMBER.findall(note) if (value := _integer(found)) is not None}


def _extremes(kind: DataType) -> tuple[int, ...]:
    if kind.bits < 8:
        return ()
    half = 1 << (kind.bits - 1)
    return (-half, half - 1) if kind.kind == "i" else (2 * half - 1,)


def _integer(text: str) -> int | None:
    if re.fullmatch(rf"(?i){_HEX}|7?f+", text):
        return int(re.sub(r"(?i)^0x|^16#|h$| ", "", text), 16)
    return whole(text)


def _stored(value: int | None, kind: DataType) -> int | None:
    """Return the value of the type that has the same bits: 0x8000 is -32768 in an INT."""
    span = 1 << kind.bits
    if value is None or not -span // 2 <= value < span:
        return None
    return (value + span // 2) % span - span // 2 if kind.kind == "i" else value % span


def _float_marker(text: str, kind: DataType, mark: str) -> Marker | None:
    """Read a float, which in hex is written as its bits."""
    if text.lower() == "nan":
        return "nan"
    if not re.fullmatch(f"(?i){_HEX}", text):
        exact = number(text, mark)
        return None if exact is None else written(exact)
    bits = _stored(_integer(text), kind)
    if bits is None:
        return None
    value: float = struct.unpack(f">{_FLOAT_CODES[kind.bits]}", bits.to_bytes(kind.bits // 8))[0]
    return value if math.isfinite(value) else str(value)
