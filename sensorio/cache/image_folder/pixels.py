"""Where the pixels of an image cache go: into one array, or into one file an image.

Whatever an earlier run left is compared with its record's checksum before it is used.
"""

from __future__ import annotations

import contextlib
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.cache.image_folder.manifest import ARRAY, file_of
from sensorio.cache.store import Json

PARTIAL = ".images.part"
_HEADER = 128
_FLUSH_EVERY = 128
"""Images. The disk takes them while others are decoded, so that little is left to wait for at the end."""


def checksum(pixels: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(pixels).data)


def load_array(path: Path, *, mapped: bool = False) -> Array | None:
    """Return None for a file that is missing or damaged."""
    try:
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None))
    except Exception:  # numpy parses the header as Python, so damage may raise anything.
        return None


def map_array(folder: Path, manifest: Json) -> Array | None:
    """Return the one array of a cache, if it has the shape and type that the manifest states."""
    array = load_array(folder / ARRAY, mapped=True)
    shape = (len(manifest["names"]), *(manifest["shape"] or ()))
    return array if array is not None and (array.shape, array.dtype.name) == (shape, manifest["dtype"]) else None


class StoredPixels:
    """The finished array or files of a cache, as far as they are intact."""

    def __init__(self, folder: Path, manifest: Json, *, per_file: bool) -> None:
        self._folder = folder
        self._per_file = per_file
        self._rows = {name: row for row, name in enumerate(manifest.get("names", ()))}
        self._array = map_array(folder, manifest) if manifest and not per_file else None

    def get(self, record: Json) -> Array | None:
        pixels = None
        if self._per_file:
            pixels = load_array(self._folder / file_of(record["name"]))
        elif self._array is not None and record["name"] in self._rows:
            pixels = self._array[self._rows[record["name"]]].copy()
        return pixels if pixels is not None and checksum(pixels) == record["crc32"] else None

    def close(self) -> None:
        """Windows does not replace a file that is mapped."""
        self._array = None


def write_file(folder: Path, name: str, pixels: Array) -> None:
    path = folder / file_of(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # Somebody may have the old one mapped.
    np.save(path, pixels)


def remove_files(folder: Path, files: Iterable[str]) -> None:
    """Remove files of the cache, and the folders that this leaves empty."""
    root = folder.resolve()
    for path in ((folder / file).resolve() for file in files):
        if root in path.parents:
            path.unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                for parent in path.parents[: path.parents.index(root)]:
                    parent.rmdir()


class GrowingArray:
    """The array of a build, which gets its name when it is whole. Its header always tells the shape of an image."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / PARTIAL
        self._path.touch()
        self._file = self._path.open("r+b")
        self._flusher = ThreadPoolExecutor(1)
        self._flush: Future[None] | None = None
        self._first = ""
        self._count = 0
        self._shape: tuple[int, ...] = ()
        self._dtype = np.dtype(np.uint8)

    def resume(self, records: Sequence[Json]) -> int:
        """Keep the images of an earlier run up to the first that is damaged, and return their number."""
        if records and (empty := load_array(self._path)) is not None:
            self._first = records[0]["name"]
            self._shape, self._dtype = empty.shape[1:], empty.dtype
            self._file.seek(_HEADER)
            for record in records:
                if zlib.crc32(self._file.read(self._row_size)) != record["crc32"]:
                    break
                self._count += 1
        self._file.truncate(self._file.seek(_HEADER + self._count * self._row_size))
        return self._count

    @property
    def _row_size(self) -> int:
        return math.prod(self._shape) * self._dtype.itemsize

    def _write_header(self, count: int) -> None:
        self._file.seek(0)
        described = {"descr": self._dtype.str, "fortran_order": False, "shape": (count, *self._shape)}
        np.lib.format.write_array_header_1_0(self._file, described)
        assert self._file.tell() == _HEADER

    def append(self, name: str, pixels: Array) -> None:
        if not self._count:
            self._first = name
            self._shape, self._dtype = pixels.shape, pixels.dtype
            self._write_header(0)
        if (pixels.shape, pixels.dtype) != (self._shape, self._dtype):
            alike = (pixels.shape[2:], pixels.dtype) == (self._shape[2:], self._dtype)
            raise UsageError(
                f"{name} is {pixels.shape} {pixels.dtype} and {self._first} is {self._shape} {self._dtype}, so one array "
                f"cannot hold both; {'add --size 224x224' if alike else 'cache each kind by itself'}, or use --per-file"
            )
        self._file.write(pixels.data)
        self._count += 1
        if self._count % _FLUSH_EVERY == 0:
            self._wait()
            self._flush = self._flusher.submit(os.fsync, self._file.fileno())

    def _wait(self) -> None:
        self._file.flush()
        if self._flush:
            self._flush.result()

    def finish(self) -> tuple[tuple[int, ...], str]:
        """Return the shape and the type of an image."""
        self._write_header(self._count)
        self._wait()
        os.fsync(self._file.fileno())
        self.close()
        self._path.replace(self._path.with_name(ARRAY))
        return self._shape, self._dtype.name

    def close(self) -> None:
        self._flusher.shutdown()
        self._file.close()
