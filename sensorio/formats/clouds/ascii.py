"""Rows of numbers as text, one row a line, as in ascii PCD and PLY files. This module does no I/O.

Kernels cut out the words and Arrow converts them, straight to the field's type: floats are correctly rounded and 64-bit
integers exact. Arrow's CSV reader would not do, since it takes neither runs of spaces nor lists.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sensorio.base import threads
from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, plural
from sensorio.formats.clouds.kernels.text import find_lines, first_unfinished, take_words
from sensorio.formats.clouds.properties import Property, as_lists, empty_columns, flattened, truncation_error
from sensorio.spec.structs import PADDING

_BLOCK = 1 << 20
"""Bytes of text that are converted at once, so that they stay in cache."""
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?", re.ASCII | re.IGNORECASE)
_MSVC_WORDS = {r"1\.#(QNAN|SNAN|IND)0*$": "nan", r"1\.#INF0*$": "inf"}


def line_at(data: Array, offset: int) -> int:
    before = data[:offset].tobytes()
    return 1 + before.count(b"\n") + before.count(b"\r") - before.count(b"\r\n")


def read_text(
    data: Array, start: int, count: int, properties: Sequence[Property], noun: str, *, strict: bool = False
) -> tuple[dict[str, Array], int]:
    """Return the columns of `count` lines from byte `start`, and where the next line with a word is, or else the end.

    `strict` refuses an integer that is written with a point or an exponent.
    """
    count = count if properties else 0
    least = 2 * sum(prop.repeat for prop in properties)
    if count * least > len(data) - start + 1:
        raise truncation_error(count, noun, f"text for at most {(len(data) - start + 1) // least:,}")
    starts = np.full(count + 1, len(data))
    if (found := find_lines(data, start, starts)) < count:
        raise truncation_error(count, noun, f"{plural(found, 'line')} for them")
    if not count:
        return empty_columns(properties), int(starts[0])
    size = int(starts[-1]) - start
    step = max(1, count * _BLOCK // size)
    blocks = [starts[first : first + step + 1] for first in range(0, count, step)]
    results = threads.run(lambda block: _Lines(data, block, strict).read(properties), blocks, size)
    columns = {}
    for prop in properties:
        if prop.name != PADDING:
            values = np.concatenate([result[prop.name][0] for result in results])
            if prop.length is None:
                columns[prop.name] = values.reshape(count, *prop.shape)
            else:
                columns[prop.name] = as_lists(values, np.concatenate([result[prop.name][1] for result in results]))
    return columns, int(starts[-1])


class _Lines:
    """A block of lines that is read field by field, with a cursor in each line."""

    def __init__(self, data: Array, starts: Array, strict: bool) -> None:
        self._data = data
        self._starts = starts
        self._cursors = starts[:-1].copy()
        self._convert = _cast if strict else _convert_leniently
        self._text = np.empty(starts[-1] - starts[0], np.uint8)

    def read(self, properties: Sequence[Property]) -> dict[str, tuple[Array, Array]]:
        """Return each field's numbers, and how many of them each line has."""
        columns = {}
        for prop in properties:
            counts = np.full(len(self._cursors), prop.repeat)
            if prop.length is not None:
                counts = self._numbers(prop.name, prop.length, counts).astype(np.int64)
                if (wrong := (counts < 0) | (counts > np.diff(self._starts))).any():
                    line = int(wrong.argmax())
                    raise self._error(line, f"the list '{prop.name}' cannot have {counts[line]} values")
            if prop.name == PADDING:
                self._words(prop.name, counts)
            else:
                columns[prop.name] = self._numbers(prop.name, prop.dtype, counts), counts
        if (line := first_unfinished(self._data, self._cursors)) >= 0:
            raise self._error(line, "it has more values than the header has fields")
        return columns

    def _words(self, name: str, counts: Array) -> pa.Array:
        offsets = np.empty(counts.sum() + 1, np.int64)
        if (line := take_words(self._data, counts, self._cursors, offsets, self._text)) >= 0:
            raise self._error(line, f"it ends before the field '{name}' is complete")
        return pa.LargeStringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(self._text))

    def _numbers(self, name: str, dtype: np.dtype[Any], counts: Array) -> Array:
        words = self._words(name, counts)
        if (values := self._convert(words, dtype)) is not None:
            return values
        low, high = 0, len(words)  # Arrow does not say which word it refused.
        while high - low > 1:
            middle = (low + high) // 2
            if self._convert(words[low:middle], dtype) is None:
                high = middle
            else:
                low = middle
        word = words[low].as_buffer().to_pybytes()[:40].decode(errors="replace")
        hint = " (separate values with spaces, and use a decimal point)" if {",", ";"} & set(word) else ""
        line = int(np.searchsorted(np.cumsum(counts), low, "right"))
        raise self._error(line, f"the field '{name}' is {dtype}, which cannot hold {word!r}{hint}")

    def _error(self, line: int, problem: str) -> DecodeError:
        offset = int(self._starts[line])
        return DecodeError(f"line {line_at(self._data, offset)}: {problem}; correct the line or the header", offset)


def _convert_leniently(words: pa.Array, dtype: np.dtype[Any]) -> Array | None:
    """Return the numbers, or None if a word is not a value of the type."""
    return _floats(words, dtype) if dtype.kind == "f" else _integers(words, dtype)


def _cast(words: pa.Array, dtype: np.dtype[Any]) -> Array | None:
    try:
        numbers = words.cast(pa.from_numpy_dtype(dtype))
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return np.frombuffer(numbers.buffers()[1], dtype, len(numbers))


def _floats(words: pa.Array, dtype: np.dtype[Any]) -> Array | None:
    if (values := _cast(words, dtype)) is None:
        for pattern, word in _MSVC_WORDS.items():
            words = pc.replace_substring_regex(words, pattern, word)
        values = _cast(words, dtype)
    if values is not None and (infinite := np.isinf(values)).any():
        spelled = pc.match_substring(words.filter(pa.array(infinite)), "inf", ignore_case=True)
        return values if pc.all(spelled).as_py() else None  # Arrow lets a number overflow.
    return values


def _integers(words: pa.Array, dtype: np.dtype[Any]) -> Array | None:
    if (values := _cast(words, dtype)) is not None:
        return values
    # Scripts often print every column in one format, so that 255 becomes 255.000 or 2.55e+02.
    coded = words.dictionary_encode()
    limits = np.iinfo(dtype)
    numbers = []
    with contextlib.suppress(UnicodeDecodeError):
        for word in coded.dictionary.to_pylist():
            number = Decimal(word) if _DECIMAL.fullmatch(word) else None
            if number is None or not limits.min <= number <= limits.max or number % 1:
                return None
            numbers.append(int(number))
        values = np.array(numbers, dtype)[coded.indices.to_numpy()]
    return values


def text_rows(columns: Mapping[str, Array], properties: Sequence[Property], count: int) -> Iterator[bytes | pa.Buffer]:
    """Yield the lines in blocks of bytes. Each float has the fewest digits that round-trip."""
    step = max(1, _BLOCK // (8 * sum(prop.repeat for prop in properties) or 1))
    for first in range(0, count, step):
        cells = [_cells(columns[prop.name][first : first + step], prop) for prop in properties]
        lines = pc.binary_join_element_wise(*cells, " ")
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()
        yield b"\n"


def _cells(column: Array, prop: Property) -> pa.Array:
    values, lengths = flattened(column)
    words = pa.array(values.astype(prop.dtype, copy=False)).cast(pa.string())
    if prop.dtype.kind == "f" and (negative := np.isnan(values) & np.signbit(values)).any():
        words = pc.if_else(negative, "-nan", words)
    if prop.length is None and prop.repeat == 1:
        return words
    cells = pc.binary_join(pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), words), " ")
    if prop.length is None:
        return cells
    return pc.ascii_rtrim_whitespace(pc.binary_join_element_wise(pa.array(lengths).cast(pa.string()), cells, " "))
