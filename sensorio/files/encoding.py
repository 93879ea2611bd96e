"""Turn bytes into text: with the stated encoding or the one that chardet finds, and then strictly."""

from __future__ import annotations

import re
from pathlib import Path

from sensorio.base.errors import FileError, Place, SpecError, UsageError

FILLER = b"\0\xff"
"""The bytes of space that was set aside for a file and never written."""
NOT_ASCII = bytes([0, *range(0x80, 0x100)])
"""With the zero that UTF-16 puts beside each ASCII character."""

_PIECE = 1 << 20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030")
_WIDE_HEAD = 64
_STRETCH = 4096
_SAMPLE_WORDS = 100
_WORD = re.compile(rb"[^\0- ,;]+")


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a whole file of at most `limit` bytes."""
    try:
        with path.open("rb") as stream:
            pieces = []
            size = 0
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


def read_text(path: Path, limit: int) -> str:
    """Read a whole text file of at most `limit` bytes."""
    return decode_text(read_bytes(path, limit), str(path))


def decode_text(data: bytes, file: str = "<text>", encoding: str | None = None, option: str | None = None) -> str:
    """Decode a whole file strictly, with one codec. A byte-order mark is dropped.

    Args:
        data: The file's bytes.
        file: Its name, for errors.
        encoding: A Python codec. By default it is detected.
        option: How the user can state the encoding, such as `--encoding`, if there is a way.

    Raises:
        SpecError: A byte does not fit. The error has its line.
        UsageError: There is no such codec.
    """
    codec = encoding or detect_encoding(data)
    try:
        return data.decode(codec).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise encoding_error(error, file, 1, codec, option) from None
    except (LookupError, ValueError):
        raise UsageError(
            f"{option or 'the encoding'} is '{encoding}'; name one such as utf-8, utf-16, cp1252 or gbk"
        ) from None


def detect_encoding(data: bytes) -> str:
    """Return the codec of the text: UTF-8, UTF-16, cp1252 or GB18030."""
    sample = _sample(data)
    if not sample:
        return "utf-8"
    import chardet

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def encoding_error(error: UnicodeDecodeError, file: str, line: int, encoding: str, option: str | None) -> SpecError:
    """Describe a failed decode of bytes that begin on `line`."""
    before = error.object[: error.start].decode(encoding, "ignore")
    line += len(re.findall(r"\r*\n|\r", before))
    advice = "save the whole file in one encoding, such as UTF-8"
    if option:
        advice = f"name the file's encoding with {option}, or {advice}"
    message = f"the byte {error.object[error.start]:#04x} in this line is not {encoding.removesuffix('-sig')}; {advice}"
    return SpecError.at(Place(file, line), message)


def _sample(data: bytes) -> bytes:
    """Return what chardet is to judge: the first words that are not ASCII, wherever they stand.

    Among rows of numbers, it would take `Größe` for Chinese.
    """
    data = data.rstrip(FILLER)
    if b"\0" in data[:_WIDE_HEAD]:  # UTF-16 cannot be cut into words before it is decoded.
        return data[:_STRETCH]
    words: list[bytes] = []
    start = 0
    while start < len(data) and len(words) < _SAMPLE_WORDS:
        line_end = data.find(b"\n", start + _STRETCH, start + _PIECE)
        stretch = data[start : line_end if line_end >= 0 else start + _PIECE]
        if not stretch.isascii():
            words += [word for word in _WORD.findall(stretch) if not word.isascii()]
        start += len(stretch)
    return b"".join(word + b"\n" for word in dict.fromkeys(words[:_SAMPLE_WORDS]))


def ascii_only(head: bytes) -> str:
    """Return the ASCII characters of any file's first bytes, for recognising its keywords without decoding it."""
    return head.translate(None, NOT_ASCII).decode()
