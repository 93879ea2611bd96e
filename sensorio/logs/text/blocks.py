"""Cut a text file, gzipped or not, into runs of whole lines in UTF-8."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sensorio.base.errors import DecodeError
from sensorio.base.text import decode_text, marked_encoding
from sensorio.logs.sources import open_source

FIRST_BYTES = 1 << 17
"""The first block is read line by line, to learn the layout and the types from."""
BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 64 << 20
_QUOTED = re.compile(rb'(?:^|(?<=[,;\t| ]))"(?:[^"]++|"")*+("?)', re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """Lines that end in a line feed. `line` is the number of the first."""

    data: bytes
    line: int
    last: bool


def read_blocks(path: Path, encoding: str | None, quotes: bool) -> Iterator[Block]:
    """Give at least one block. With `quotes`, no block ends inside a quoted cell."""
    line, rest, ready = 1, b"", b""
    for piece in _pieces(path, encoding):
        data = rest + piece
        held = b"\r" * (len(data[-2:]) - len(data[-2:].rstrip(b"\r")))  # Its line feed may be in the next piece.
        if b"\r" in data:
            data = data.removesuffix(held).replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        end = data.rfind(b"\n") + 1
        if quotes and b'"' in data and data.count(b'"', 0, end) % 2 and len(data) < 8 * BLOCK_BYTES:
            unclosed = next((cell.start() for cell in _QUOTED.finditer(data, 0, end) if not cell[1]), None)
            end = end if unclosed is None else 0
        if end and ready:
            yield Block(_utf8(ready), line, False)
            line += int(np.count_nonzero(np.frombuffer(ready, np.uint8) == 10))
        ready, rest = data[:end] or ready, data[end:] + held
    rest = rest.rstrip(b"\r\0\x1a")
    yield Block(_utf8(ready + rest + b"\n" if rest else ready), line, True)


def _utf8(data: bytes) -> bytes:
    return data if data.isascii() else decode_text(data).encode()


def _pieces(path: Path, encoding: str | None) -> Iterator[bytes]:
    with open_source(path) as source:
        encoding = encoding or marked_encoding(source.head)
        if not encoding and source.head[:4096].rstrip(b"\0").count(0) > 2:
            raise DecodeError("this is not text; save the table as CSV, or give the stream a spec", file=source.name)
        decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
        buffer, size = np.empty(max(FIRST_BYTES, BLOCK_BYTES), np.uint8), FIRST_BYTES
        total = unended = 0
        while count := source.fill(buffer[:size]):
            source.check_unpacked(total := total + count)
            piece, size = buffer[:count].tobytes(), BLOCK_BYTES
            unended = 0 if b"\n" in piece or b"\r" in piece or not piece.strip(b"\0") else unended + count
            if unended > MAX_LINE_BYTES:
                raise DecodeError(
                    f"a line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB; is this a table?", file=source.name
                )
            yield decoder.decode(piece).encode() if decoder else piece
        if source.cut_off:
            raise DecodeError(f"{source.cut_off}; get another copy, or unpack what is there", file=source.name)
