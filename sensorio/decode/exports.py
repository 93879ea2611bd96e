"""Columns as a pandas DataFrame or an Arrow table, copying only what has to be computed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from sensorio.base import threads
from sensorio.decode.arrays import Array, allocate
from sensorio.decode.column import TIME, Column

if TYPE_CHECKING:
    import pandas as pd

_BLOCK = 1 << 17


def to_pandas(columns: dict[str, Column], length: int) -> pd.DataFrame:
    import pandas as pd

    masked: dict[str, Any] = {
        "i": pd.arrays.IntegerArray,
        "u": pd.arrays.IntegerArray,
        "f": pd.arrays.FloatingArray,
        "b": pd.arrays.BooleanArray,
    }
    data: dict[str, Any] = {}
    for name, column, values, absent, labels in _flat(columns, nan_is_absent=True):
        if labels:
            codes = values if absent is None else np.where(absent, -1, values)
            data[name] = pd.Categorical.from_codes(codes, pd.Index(labels), validate=False)
        elif column.kind == "text":
            data[name] = pd.array(_arrow_text(values, absent), dtype="str")
        elif column.kind == "time":
            data[name] = np.where(False if absent is None else absent, np.array("NaT", values.dtype), values)
        elif absent is not None:
            data[name] = masked[values.dtype.kind](values, absent)
        else:
            data[name] = values
    return pd.DataFrame(data, index=pd.RangeIndex(length), copy=False)


def to_arrow(columns: dict[str, Column], clock: str | None) -> Any:
    import pyarrow as pa

    arrays, fields = [], []
    for name, column, values, absent, labels in _flat(columns):
        if labels:
            array = pa.DictionaryArray.from_arrays(pa.array(values.astype(np.int32), mask=absent), pa.array(labels))
        else:
            array = _arrow_text(values, absent) if column.kind == "text" else pa.array(values, mask=absent)
        facts = {"unit": column.meaning.unit, "clock": clock if column.meaning is TIME else None}
        arrays.append(array)
        fields.append(pa.field(name, array.type, metadata={key: fact for key, fact in facts.items() if fact} or None))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _flat(
    columns: dict[str, Column], nan_is_absent: bool = False
) -> Iterator[tuple[str, Column, Array, Array | None, list[str]]]:
    """Give each element of a row as (name, column, values, absent, labels). An enum's values index its labels."""
    scaled = _scaled(columns)
    for name, column in columns.items():
        values, absent = scaled[name] if name in scaled else column.unmasked(), column.absent()
        labels: list[str] = []
        if nan_is_absent and absent is not None and values.dtype.kind == "f":
            absent |= np.isnan(values)
        if column.meaning.enum:
            values, labels = _categories(values, absent, column.meaning.enum)
        elif values.dtype == np.float16:  # Few pandas operations and Parquet readers take it.
            with np.errstate(invalid="ignore"):
                values = values.astype(np.float32)
        for flat_name, index in column.elements(name):
            yield flat_name, column, values[index], None if absent is None else absent[index], labels


def _scaled(columns: dict[str, Column]) -> dict[str, Array]:
    names = [name for name, column in columns.items() if column.meaning.scaled]
    block, _, arrays = allocate([(columns[name].shape, np.dtype(np.float64)) for name in names])

    def scale(span: tuple[int, int]) -> None:
        for name, out in zip(names, arrays, strict=True):
            for first in range(*span, _BLOCK):
                columns[name].scale_into(out, slice(first, min(first + _BLOCK, span[1])))

    threads.run(scale, threads.split(len(arrays[0]), len(block)) if arrays else [])
    return dict(zip(names, arrays, strict=True))


def _categories(codes: Array, absent: Array | None, enum: tuple[tuple[int, str], ...]) -> tuple[Array, list[str]]:
    """A code that the enum does not name becomes a category of its own, spelled as its number."""
    named = dict(enum)
    labels = list(dict.fromkeys(named.values()))
    low, high = (int(codes.min()), int(codes.max())) if codes.size else (0, 0)
    if low >= 0 and high < min(127, len(labels)) and all(named.get(code) == labels[code] for code in range(high + 1)):
        return codes.astype(np.int8), labels
    if low >= 0 and high < 1 << 16:
        distinct, index = np.arange(high + 1), codes
    else:
        distinct, index = np.unique(codes, return_inverse=True)
    known = np.isin(distinct, np.array(list(named), codes.dtype))
    if not known[low if index is codes else 0 :].all():
        known[index if absent is None else index[~absent]] = True
    positions = {label: number for number, label in enumerate(labels)}
    found = [positions.setdefault(named.get(code, str(code)), len(positions)) for code in distinct[known].tolist()]
    table = np.zeros(len(distinct), np.int8 if len(positions) < 127 else np.int32)
    table[known] = found
    return table[index], list(positions)


def _arrow_text(values: Array, absent: Array | None) -> Any:
    import pyarrow as pa

    return pa.array(values if values.dtype.kind == "U" else values.astype(object), pa.string(), mask=absent)
