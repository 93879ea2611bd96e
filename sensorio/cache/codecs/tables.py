"""Tables in a cache entry: written part by part, and mapped back with their stored values, validity and meaning."""

from __future__ import annotations

import codecs
import dataclasses
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.mapped import blocks
from sensorio.cache.arrays import ArrayWriter, Json
from sensorio.cache.json_values import from_json, to_json
from sensorio.table.column import Column, LazyColumn
from sensorio.table.table import Table, columns_of

_ARRAYS = ("raw", "present", "quality")
_FACTS = tuple(field.name for field in dataclasses.fields(Column) if field.name not in _ARRAYS)


class UnevenPartsError(Exception):
    """The parts of a table differ in their columns, so only its reader can join them."""


def write_table(parts: Iterable[Table], arrays: ArrayWriter) -> Json:
    """Append the parts to an entry's files, and give the table's description."""
    whole: Json | None = None
    masks: dict[str, tuple[str, tuple[int, ...]]] = {}
    rows = 0
    for part in parts:
        described = {
            "name": part.name,
            "clock": part.clock,
            "time": None if part.time is None else arrays.append("time", part.time)[0],
            "columns": {name: _write_column(name, column, arrays) for name, column in columns_of(part).items()},
        }
        if whole is not None and (described != whole or list(part) != list(whole["columns"])):
            raise UnevenPartsError
        for name, column in columns_of(part).items():
            _write_mask(name, column.present, rows, len(part), masks, arrays)
        whole, rows = described, rows + len(part)
    if whole is None:
        raise UnevenPartsError
    for name, column in whole["columns"].items():
        column["present"] = masks[name][0] if name in masks else None
    return whole | {"rows": rows}


def _write_column(name: str, column: Column, arrays: ArrayWriter) -> Json:
    described = {fact: to_json(getattr(column, fact), arrays) for fact in _FACTS}
    described["quality"] = None if column.quality is None else arrays.append(f"quality {name}", column.quality)[0]
    if not column.raw.dtype.hasobject:
        return described | {"raw": arrays.append(f"raw {name}", column.raw)[0]}
    texts = column.raw.ravel().tolist()
    pieces = texts if column.raw.dtype == object else [text.encode() for text in texts]
    lengths = np.fromiter(map(len, pieces), np.int64, len(pieces)).reshape(column.raw.shape)
    return described | {
        "text": "bytes" if column.raw.dtype == object else "utf-8",
        "raw": arrays.append(f"raw {name}", np.frombuffer(b"".join(pieces), np.uint8))[0],
        "lengths": arrays.append(f"lengths {name}", lengths)[0],
    }


def _write_mask(
    name: str,
    present: Array | None,
    first: int,
    count: int,
    masks: dict[str, tuple[str, tuple[int, ...]]],
    arrays: ArrayWriter,
) -> None:
    """A part that misses no value may have no mask. Once any part has one, every row needs it."""
    holds = f"present {name}"
    if present is not None and name not in masks:
        masks[name] = arrays.append(holds, present[:0])[0], present.shape[1:]
        for block in blocks(first):
            arrays.append(holds, np.ones((block.stop - block.start, *present.shape[1:]), bool))
    if name in masks:
        file, shape = masks[name]
        if arrays.append(holds, np.ones((count, *shape), bool) if present is None else present)[0] != file:
            raise UnevenPartsError


class _TextColumn(LazyColumn):
    """Text of any length cannot be mapped, so it stays in its files until somebody asks for it."""

    data: Array
    lengths: Array
    form: str

    @cached_property
    def raw(self) -> Array:
        data, lengths, form = self.data, self.lengths, self.form
        raw, done = np.empty(lengths.size, object if form == "bytes" else np.dtypes.StringDType()), 0
        for block in blocks(lengths.size, 1 << 16):
            ends = np.cumsum(lengths.ravel()[block]).tolist()
            joined = data[done : done + ends[-1]].tobytes()
            pieces = [joined[start:end] for start, end in zip([0, *ends], ends, strict=False)]
            raw[block] = pieces if form == "bytes" else [piece.decode() for piece in pieces]
            done += ends[-1]
        return raw.reshape(lengths.shape)


def _check_description(column: Column, text: Any) -> None:
    """Raise now what using a column that we did not write would raise later, so that its entry is rebuilt."""
    meaning = column.meaning
    pairs = [
        *((own, Fraction | None) for own in (meaning.scale, meaning.bias)),
        *((bound, int | float) for marker in meaning.markers for bound in (marker.low, marker.high)),
        *((bound, int | float) for bound in meaning.range or ()),
        *(pair for code, label in meaning.enum for pair in ((code, int), (label, str))),
        *(pair for name, lows in column.path for pair in ((name, str), *((low, int) for low in lows))),
        *((own, np.ndarray | None) for own in (column.present, column.quality)),
        (meaning.unit, str | None),
        (column.raw, np.ndarray),
    ]
    if not all(isinstance(own, kind) for own, kind in pairs) or text not in (None, "bytes", "utf-8"):
        raise TypeError("this describes no column")
    if column.kind not in (("text",) if text else ("number", "bool", "text", "time")) or (
        text and column.converted is not None
    ):
        raise ValueError("this is no kind of column")
    codecs.lookup(meaning.encoding)
    if text is None:
        first = column.take(slice(1))
        np.broadcast_shapes(first.values.shape, first.valid().shape)


def _map_column(described: Json, arrays: Mapping[str, Array]) -> Column:
    parts = {fact: from_json(described[fact], arrays) for fact in _FACTS}
    parts |= {name: None if described[name] is None else arrays[described[name]] for name in _ARRAYS}
    column, form = Column(**parts), described.get("text")
    _check_description(column, form)
    if form is None:
        return column
    return _TextColumn.without_raw(column, data=column.raw, lengths=arrays[described["lengths"]], form=form)


def map_table(described: Json, arrays: Mapping[str, Array]) -> Table:
    columns = {name: _map_column(column, arrays) for name, column in described["columns"].items()}
    time = None if described["time"] is None else arrays[described["time"]]
    mapped = [own.lengths if isinstance(own, _TextColumn) else own.raw for own in columns.values()]
    if any(len(own) != described["rows"] for own in (*mapped, *([] if time is None else [time]))):
        raise ValueError("the columns differ in length")
    if not (
        isinstance(described["rows"], int)
        and isinstance(described["name"], str)
        and isinstance(described["clock"], str | None)
    ):
        raise TypeError("this describes no table")
    return Table(described["name"], columns, described["rows"], time, described["clock"])
