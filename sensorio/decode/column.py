"""One column: its stored values, and the physical values and validity that follow from them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from sensorio.decode.arrays import Array
from sensorio.spec.structs import Leaf, Meaning

TIME = Meaning(unit="ns")
"""Marks the column that holds a table's time."""


@dataclass(frozen=True, eq=False)
class Column:
    """Rows run along the first axis of `raw`.

    Attributes:
        raw: For text, bytes along a last axis; an object array of `bytes` where the length varies; or strings.
        present: False where there is no value at all. It may lack trailing axes. None if there always is one.
        path: Each field on the way to this column, with the number of axes that it adds.
        code: The values are flags or other bit fields, which must not be blended.
    """

    raw: Array
    kind: Literal["number", "bool", "text"] = "number"
    meaning: Meaning = Meaning()
    present: Array | None = None
    path: tuple[tuple[str, int], ...] = ()
    code: bool = False

    @classmethod
    def of(cls, leaf: Leaf, raw: Array, present: Array | None = None) -> Column:
        field = leaf.field
        if field.is_text:
            return cls(raw if field.shape else raw[..., None], "text", field.meaning, present, leaf.path)
        code = field.bits is not None and field.bits <= 8 and not field.meaning.scaled
        return cls(raw, "bool" if leaf.scalar.kind == "bool" else "number", field.meaning, present, leaf.path, code)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the physical values."""
        shape: tuple[int, ...] = self.raw.shape
        return shape[:-1] if self.kind == "text" and self.raw.dtype == np.uint8 else shape

    @property
    def nullable(self) -> bool:
        return self.present is not None or bool(self.meaning.missing)

    @property
    def stays_integer(self) -> bool:
        """No float holds these values exactly, so a missing one cannot be NaN."""
        return self.raw.dtype.kind in "iu" and self.raw.dtype.itemsize == 8 and not self.meaning.scaled

    def absent(self) -> Array | None:
        """Give True where a value is not there or is a missing marker, or None if the spec rules that out."""
        if not self.nullable:
            return None
        absent = np.zeros(self.shape, bool)
        if self.present is not None:
            absent |= ~self.present.reshape(self.present.shape + (1,) * (len(self.shape) - self.present.ndim))
        for marker in self.meaning.missing:
            absent |= self.raw == marker if marker == marker else np.isnan(self.raw)
        return absent

    def valid(self) -> Array:
        absent = self.absent()
        valid = np.ones(self.shape, bool) if absent is None else ~absent
        return valid & ~np.isnan(self.raw) if self.raw.dtype.kind == "f" else valid

    def scale_into(self, out: Array, rows: slice = slice(None)) -> Array:
        """Write stored x scale + bias, in float64."""
        scale, bias = self.meaning.scale, self.meaning.bias
        with np.errstate(invalid="ignore", over="ignore"):
            np.multiply(self.raw[rows], float(scale or 1), out=out[rows], dtype=np.float64)
            if bias:
                out[rows] += float(bias)
        return out

    def unmasked(self) -> Array:
        """Give the physical values, with whatever is stored where one is missing."""
        if self.kind == "text":
            return _strings(self.raw, self.meaning.encoding)
        if self.kind == "bool":
            return self.raw.astype(bool, copy=False)
        return self.scale_into(np.empty(self.shape)) if self.meaning.scaled else self.raw

    @cached_property
    def values(self) -> Array:
        """The physical values, with NaN (or empty text) where missing. See `stays_integer` for the exception."""
        values, absent = self.unmasked(), self.absent()
        if absent is None or self.stays_integer:
            return values
        if self.kind == "text":
            return np.where(absent, "", values)
        with np.errstate(invalid="ignore"):
            values = values.astype(np.result_type(values.dtype, np.float32), copy=values is self.raw)
        values[absent] = np.nan
        return values

    def take(self, rows: Any, found: Array | None = None) -> Column:
        """Give the chosen rows. Those that are not `found` are missing, and store zeros."""
        if found is None:
            return replace(self, raw=self.raw[rows], present=None if self.present is None else self.present[rows])
        raw = (
            np.take(self.raw, rows, axis=0, mode="clip")
            if len(self.raw)
            else np.zeros((len(rows), *self.raw.shape[1:]), self.raw.dtype)
        )
        raw[~found] = b"" if raw.dtype == object else raw.dtype.type()
        present = found
        if self.present is not None and len(self.raw):
            present = np.take(self.present, rows, axis=0, mode="clip")
            present[~found] = False
        return replace(self, raw=raw, present=present)

    def elements(self, name: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
        """Give the flat name, such as `a.b[1].c`, and the index of each element of a row."""
        if len(self.shape) == 1:
            yield name, (slice(None),)
            return
        path = self.path or ((name, len(self.shape) - 1),)
        for index in itertools.product(*map(range, self.shape[1:])):
            axes = iter(index)
            parts = (part + "".join(f"[{i}]" for i in itertools.islice(axes, count)) for part, count in path)
            yield ".".join(parts), (slice(None), *index)


def _strings(raw: Array, encoding: str) -> Array:
    """Decode text up to its first zero byte. Bytes that are not of the encoding become U+FFFD."""
    if raw.dtype == object:
        texts = [data.partition(b"\0")[0].decode(encoding, "replace") for data in raw]
        return np.array(texts, np.dtypes.StringDType())
    if raw.dtype != np.uint8:
        return raw
    size = raw.shape[-1]
    cut = np.ascontiguousarray(raw * np.logical_and.accumulate(raw != 0, axis=-1))
    if not cut.size or cut.max() < 128:
        return cut.astype(np.uint32).view(f"U{size}")[..., 0]
    decoded: Array = np.strings.decode(cut.view(f"S{size}")[..., 0], encoding, "replace").astype(f"U{size}")
    return decoded
