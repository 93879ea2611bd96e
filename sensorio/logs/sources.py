"""Turn a path, bytes or a binary file into bytes for the decoder, decompressing gzip on the way."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import re
import stat
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from sensorio.base.errors import DecodeError, FileError, UsageError
from sensorio.base.limits import check_unpacked
from sensorio.decode.arrays import Array
from sensorio.logs.ros.recognition import bag_files

SourceLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

CUT_GZIP = "the gzip stream is cut off"
_GZIP = b"\x1f\x8b\x08"
_BLOCK = 1 << 20
_HEAD = 1 << 18
_OTHER_COMPRESSIONS = {b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip", b"BZh91AY&": "bzip2"}


class Source:
    """An open input.

    Attributes:
        name: For messages.
        head: The first bytes, after decompression, for recognising the content.
        size: Bytes as stored, if known.
        path: The regular file, or the folder of bag files, if it is one.
        cut_off: Once all is read, why the input ended too soon, if it is known to have.
    """

    def __init__(
        self, stream: Any, name: str, whole: Any = None, size: int | None = None, path: Path | None = None
    ) -> None:
        self.path = path
        self.name, self.size, self.cut_off, self.position = name, size, "", 0
        self._stream, self._whole = stream, whole
        self._blocks = self._stored_blocks()
        self._waiting = memoryview(b"")
        self.head = self._read_head()
        if self.head.startswith(_GZIP) and (name.endswith(".gz") or _inflates(self.head)):
            self._blocks, self._whole = self._inflated(self.head, self._blocks), None
            self.head = self._read_head()
        for mark, kind in _OTHER_COMPRESSIONS.items():
            if self.head.startswith(mark):
                raise DecodeError(
                    f"this is a {kind} archive, and only gzip is read directly; unpack it first", file=name
                )
        self._waiting = memoryview(self.head)

    def everything(self) -> Array:
        """Give all the bytes. A plain file is mapped, not copied."""
        with contextlib.suppress(OSError, ValueError):  # Empty files and some file systems cannot be mapped.
            if isinstance(self._whole, int):
                return np.frombuffer(mmap.mmap(self._whole, 0, access=mmap.ACCESS_READ), np.uint8)
        if isinstance(self._whole, memoryview):
            return np.frombuffer(self._whole, np.uint8)
        data = bytearray(self._waiting)
        for block in self._blocks:
            data += block
            self.check_unpacked(len(data))
        return np.frombuffer(data, np.uint8)

    def check_unpacked(self, size: int) -> None:
        """Refuse to hold `size` bytes, if they are far more than what was read to get them."""
        check_unpacked("the gzip stream", size, self.position, self.name)

    def fill(self, target: Array) -> int:
        """Copy the next bytes into `target`, and give their number, which falls short only at the end."""
        filled = 0
        while filled < len(target):
            if not self._waiting and not (block := next(self._blocks, b"")):
                break
            self._waiting = self._waiting or memoryview(block)
            count = min(len(self._waiting), len(target) - filled)
            target[filled : filled + count] = np.frombuffer(self._waiting[:count], np.uint8)
            self._waiting, filled = self._waiting[count:], filled + count
        return filled

    def _read_head(self) -> bytes:
        head = bytearray()
        while len(head) < _HEAD and (block := next(self._blocks, b"")):
            head += block
        return bytes(head)

    def _stored_blocks(self) -> Iterator[bytes]:
        while True:
            try:
                block = self._stream.read(_BLOCK if self.position else _HEAD)
            except Exception as error:  # Each kind of file object has errors of its own.
                raise FileError(f"cannot read {self.name} after byte {self.position}: {error}") from error
            if not isinstance(block, bytes | bytearray):
                raise UsageError(f"{self.name} does not give bytes; open it with 'rb', and in blocking mode")
            if not block:
                return
            self.position += len(block)
            yield bytes(block)

    def _inflated(self, data: bytes, blocks: Iterator[bytes]) -> Iterator[bytes]:
        """Decompress each gzip member in turn. Unlike the gzip module, keep all that comes before a cut."""
        inflater, started, total = zlib.decompressobj(31), False, 0
        while True:
            data = data or next(blocks, b"")
            ended = not data
            if not started:
                data = data.lstrip(b"\0")  # Tapes and flash pad with zeros.
            started |= bool(data)
            try:
                block = inflater.decompress(data, _BLOCK)
            except zlib.error as error:
                raise DecodeError(
                    f"the gzip stream is damaged ({error}), so its values cannot be trusted; get another copy",
                    total,
                    self.name,
                ) from None
            total += len(block)
            if block:
                yield block
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if inflater.eof:
                inflater, started = zlib.decompressobj(31), False
            elif ended and not block:
                self.cut_off = CUT_GZIP if started else ""
                return


def _inflates(head: bytes) -> bool:
    """Tell gzip from records whose first value happens to look like its mark."""
    try:
        return bool(zlib.decompressobj(31).decompress(head, 1024)) or len(head) < 64
    except zlib.error:
        return False


@contextlib.contextmanager
def open_source(source: SourceLike) -> Iterator[Source]:
    """Open an input. A file object is read from where it stands, and is left open."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a long name.
        if files := capture_files(Path(source)):
            with contextlib.closing(_FileChain(files)) as chain:
                yield Source(chain, os.fspath(source), None, sum(file.stat().st_size for file in files))
        elif files := bag_files(Path(source)):  # They make no one stream, so their decoder opens them.
            yield Source(
                io.BytesIO(), os.fspath(source), None, sum(file.stat().st_size for file in files), Path(source)
            )
        else:
            raise FileError(
                f"{os.fspath(source)} is a folder with no .sio captures or ROS bag files in it; name a file"
            )
    elif isinstance(source, str | os.PathLike):
        try:
            stream = Path(source).open("rb", buffering=0)  # noqa: SIM115
        except (OSError, ValueError) as error:
            raise FileError(f"cannot open {os.fspath(source)}: {getattr(error, 'strerror', error)}") from error
        with stream:
            status = os.fstat(stream.fileno())
            regular = stat.S_ISREG(status.st_mode)
            yield Source(
                stream, os.fspath(source), *((stream.fileno(), status.st_size, Path(source)) if regular else ())
            )
    elif isinstance(source, bytes | bytearray | memoryview | mmap.mmap | np.ndarray):
        if isinstance(source, np.ndarray) and source.dtype.kind in "OTMm":
            raise UsageError(f"the source is an array of {source.dtype}; give one of uint8, or bytes")
        view = memoryview(source)
        view = view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())
        yield Source(_ViewReader(view), "<bytes>", view, len(view))
    elif hasattr(source, "read") and not isinstance(source, io.TextIOBase):
        name = getattr(source, "name", None)
        yield Source(source, name if isinstance(name, str) else "<stream>")
    else:
        raise UsageError(f"the source must be a path, bytes or a file opened with 'rb', not {type(source).__name__}")


def capture_files(folder: Path) -> list[Path]:
    """List a folder's captures by name, with numbers in their natural order."""
    files = (file for file in folder.iterdir() if file.suffix.lower() == ".sio" and not file.name.startswith("."))
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name))


class _FileChain:
    """Reads files one after another."""

    def __init__(self, files: list[Path]) -> None:
        self._files = iter(files)
        self._stream: IO[bytes] = io.BytesIO()

    def read(self, size: int) -> bytes:
        while not (block := self._stream.read(size)) and (file := next(self._files, None)):
            self._stream.close()
            self._stream = file.open("rb")
        return block

    def close(self) -> None:
        self._stream.close()


class _ViewReader:
    """Reads a buffer without first copying all of it, as BytesIO would."""

    def __init__(self, view: memoryview) -> None:
        self._view = view

    def read(self, size: int) -> bytes:
        block, self._view = self._view[:size], self._view[size:]
        return bytes(block)
