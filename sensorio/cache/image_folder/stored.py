"""The files of an image cache: a manifest, and one array or a file an image. docs/formats/images.md describes them.

Whatever an earlier run left is compared with its record's checksum before it is used.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, UsageError
from sensorio.cache.store import MANIFEST, Json, read_versioned, write_text

VERSION = 1
VERSION_KEY = "sensorio_images"
ARRAY = "images.npy"
JOURNAL = ".unfinished.jsonl"
"""Is there from the start of a build until its end."""

REBUILD = "run `sensorio cache` on its images again"

_LISTS = {"name": "names", "size": "original_sizes", "crc32": "crc32", "sha256": "sha256", "stamp": "stamps"}
"""Each key of an image's record, and the manifest's list of it."""


def file_of(name: str) -> str:
    """Return the `.npy` file of an image in a cache with one file an image."""
    return f"{PurePosixPath(name).with_suffix('')}.npy"


def load_manifest(folder: Path) -> Json:
    path = folder / MANIFEST
    try:
        manifest = read_versioned(path, VERSION_KEY, VERSION)
    except FileError:
        raise
    except OSError as error:
        raise FileError(
            f"cannot open {path}: {error.strerror}; make a cache with `sensorio cache FOLDER -o {folder}`"
        ) from error
    lists = [manifest.get(key) for key in _LISTS.values()]
    is_whole = (
        manifest.keys() >= {"settings", "shape", "dtype", "unreadable"}
        and all(isinstance(values, list) and len(values) == len(manifest["names"]) for values in lists)
        and all(isinstance(name, str) for name in manifest["names"])
    )
    if not is_whole:
        raise FileError(f"{path} is damaged, or not of an image cache; if it is one, delete {folder} and make it again")
    return manifest


def finished_manifest(folder: Path) -> Json:
    if os.path.lexists(folder / JOURNAL):
        raise FileError(f"the cache {folder} is unfinished; wait for its build to end, or {REBUILD}")
    return load_manifest(folder)


def save_manifest(folder: Path, manifest: Json) -> None:
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in manifest.items())
    write_text(folder / MANIFEST, f"{{\n{lines}\n}}\n")


def records_of(manifest: Json) -> dict[str, Json]:
    """Return what is known of each image, by its name."""
    rows = zip(*(manifest[key] for key in _LISTS.values()), strict=True)
    return {row[0]: dict(zip(_LISTS, row, strict=True)) for row in rows}


def lists_of(records: list[Json]) -> Json:
    """Turn records into the lists of a manifest."""
    return {name: [record[key] for record in records] for key, name in _LISTS.items()}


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
