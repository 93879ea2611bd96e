"""Read text files in the encodings that editors and spreadsheets save."""

from __future__ import annotations

import codecs
from pathlib import Path

from sensorio.base.errors import FileError

_PIECE = 1 << 20
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a whole file of at most `limit` bytes."""
    try:
        with path.open("rb") as stream:
            pieces, size = [], 0
            while size <= limit and (piece := stream.read(_PIECE)):  # A read allocates all that it is asked for.
                pieces.append(piece)
                size += len(piece)
    except OSError as error:
        raise FileError(f"cannot open {path}: {error.strerror}") from error
    if size > limit:
        raise FileError(
            f"{path} is larger than {limit >> 20} MiB, the limit for this kind of file; is it the right one?"
        )
    return b"".join(pieces)


def marked_encoding(data: bytes) -> str | None:
    """Give the encoding that a byte-order mark names, or UTF-16 where every other byte is zero."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    for start, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if data[start:400:2].count(0) > len(data[:400]) // 4 and not data[1 - start : 400 : 2].count(0):
            return encoding
    return None


def decode_text(data: bytes) -> str:
    """Decode by the byte-order mark, else as UTF-16 where every other byte is zero, else as UTF-8 or cp1252."""
    if encoding := marked_encoding(data):
        return data.decode(encoding, "replace")
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def printable(text: str) -> str:
    """Escape control characters, so that text from a file cannot steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)
