"""Read an npz archive whose arrays are the columns of one table. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import io
import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from tokenize import TokenError

import numpy as np
import pyarrow as pa

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, listing
from sensorio.base.limits import check_unpacked
from sensorio.base.times import NO_TIME
from sensorio.files.input import Input
from sensorio.formats.tabular.cells import Cells
from sensorio.formats.tabular.column_types import Converter
from sensorio.formats.tabular.flatten import check_filled
from sensorio.formats.tabular.parquet import TypedColumn, typed_cells

_DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, ValueError, EOFError, OSError, RuntimeError, MemoryError)


def read_npz(source: Input, converter: Converter) -> Iterator[Cells]:
    """An array `valid.x` says where `x` has values. A single value is repeated in every row."""
    arrays, metadata = _load(source)
    masks = {name: arrays.pop(f"valid.{name}") for name in list(arrays) if _has_mask(arrays, name)}
    lengths = {name: len(array) for name, array in arrays.items() if array.ndim}
    if len(set(lengths.values())) > 1:
        found = listing((f"{name} has {length:,}" for name, length in lengths.items()), 6)
        raise DecodeError(
            f"the arrays of a table need equally many rows, but {found}; save them apart", file=source.name
        )
    length = max(lengths.values(), default=1)
    count = sum(math.prod(array.shape[1:]) for array in arrays.values())
    check_filled("the table", length, count, count, sum(array.nbytes for array in arrays.values()), source.name)
    columns: list[TypedColumn] = []
    for name, stored in arrays.items():
        array = stored if stored.ndim else np.full(length, stored)
        absent = ~masks[name] if name in masks else np.zeros(array.shape, bool)
        if array.dtype.kind in "Mm" or (array.dtype == np.int64 and metadata[name].get("unit") == "ns"):
            absent |= array.view(np.int64) == NO_TIME
        for index in np.ndindex(array.shape[1:]):
            try:
                values = pa.array(array[:, *index], mask=absent[:, *index])
            except (pa.ArrowException, UnicodeError):
                message = f"cannot read '{name}' of type {array.dtype}; save numbers, bools, dates or text"
                raise DecodeError(message, file=source.name) from None
            values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            columns.append((name + "".join(f"[{position}]" for position in index), values, metadata[name]))
    yield converter.typed(typed_cells(source.name, columns, range(1, length + 1)))


def _has_mask(arrays: dict[str, Array], name: str) -> bool:
    mask = arrays.get(f"valid.{name}")
    return name in arrays and mask is not None and mask.dtype == bool and mask.shape == arrays[name].shape


def _load(source: Input) -> tuple[dict[str, Array], dict[str, dict[str, str]]]:
    """Return the arrays in native byte order, and the unit and clock in each one's comment."""
    data = source.everything().tobytes()
    arrays: dict[str, Array] = {}
    metadata: dict[str, dict[str, str]] = {}
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            check_unpacked("the archive", sum(member.file_size for member in members), len(data), source.name)
            for member in members:
                with archive.open(member) as stream:
                    array = np.lib.format.read_array(stream, allow_pickle=False)
                name = member.filename.removesuffix(".npy")
                fields = {f"{name}.{field}": array[field] for field in array.dtype.names or ()}
                for key, values in (fields or {name: array}).items():
                    arrays[key] = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder("="))
                    metadata[key] = _comment(member)
    except _DAMAGE as error:
        advice = "it must be whole, and hold no Python objects"
        raise DecodeError(f"cannot read this as npz ({error}); {advice}", file=source.name) from None
    return arrays, metadata


def _comment(member: zipfile.ZipInfo) -> dict[str, str]:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):  # Any program may write a comment.
        return {key: str(value) for key, value in json.loads(member.comment).items()}
    return {}
