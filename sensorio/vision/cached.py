"""A cache of a folder of images, and how to read it. docs/images.md describes the format."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from sensorio.base.errors import FileError, UsageError, listing, plural
from sensorio.base.mapped import keep_freed_memory
from sensorio.decode.arrays import Array
from sensorio.vision.resizing import Resize

Json = dict[str, Any]

VERSION = 1
MARK = "sensorio_images"
MANIFEST = "manifest.json"
ARRAY = "images.npy"
JOURNAL = ".unfinished.jsonl"
"""Is there from the start of a build until its end."""

COLUMNS = {"name": "names", "size": "original_sizes", "crc32": "crc32", "sha256": "sha256", "stamp": "stamps"}
"""What is known of each image, and the manifest's list of it."""

_KEYS = ("settings", "shape", "dtype", "unreadable", *COLUMNS.values())
_REBUILD = "run `sensorio cache` on its images again"


def file_of(name: str) -> str:
    """Give the `.npy` file of an image in a cache with one file an image."""
    return f"{PurePosixPath(name).with_suffix('')}.npy"


def checksum(pixels: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(pixels).data)


def load_array(path: Path, *, mapped: bool = False) -> Array | None:
    """Give None for a file that is missing or damaged."""
    try:
        return np.asarray(np.load(path, mmap_mode="r" if mapped else None))
    except Exception:
        return None


def read_manifest(folder: Path) -> Json:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
    except OSError as error:
        raise FileError(
            f"cannot open {path}: {error.strerror}; make a cache with `sensorio cache FOLDER -o {folder}`"
        ) from error
    except (ValueError, RecursionError):
        manifest = None
    version = manifest.get(MARK) if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise FileError(f"{path} is in format {version}, and this sensorio knows up to {VERSION}; upgrade sensorio")
    if version != VERSION or not _is_whole(manifest):
        raise FileError(f"{path} is damaged, or not of an image cache; if it is one, delete {folder} and make it again")
    return dict(manifest)


def _is_whole(manifest: Json) -> bool:
    lists = [manifest.get(key) for key in COLUMNS.values()]
    return (
        all(key in manifest for key in _KEYS)
        and all(isinstance(own, list) and len(own) == len(manifest["names"]) for own in lists)
        and all(isinstance(name, str) for name in manifest["names"])
    )


def finished_manifest(folder: Path) -> Json:
    if os.path.lexists(folder / JOURNAL):
        raise FileError(f"the cache {folder} is unfinished; wait for its build to end, or {_REBUILD}")
    return read_manifest(folder)


def open_images(path: str | os.PathLike[str]) -> CachedImages:
    """Open what `sensorio cache FOLDER -o path` made. The source images are not needed.

    Raises:
        FileError: The cache is missing, unfinished or damaged.
    """
    return CachedImages(Path(path).absolute())


class CachedImages(Sequence[Array]):
    """`images[i]` is (height, width, channel), and a slice, a mask or a list of numbers gives a batch. Both are copies.

    It pickles as its path, so workers map the same file.

    Attributes:
        names: Each image's path within the source folder, in natural order.
        original_sizes: (image, 2): the width and height of each source, turned upright.
        unreadable: The files that were left out, each with the reason.
    """

    def __init__(self, folder: Path) -> None:
        manifest = finished_manifest(folder)
        keep_freed_memory()
        self._folder, self._settings = folder, manifest["settings"]
        self.names: list[str] = manifest["names"]
        self.original_sizes = np.array(manifest["original_sizes"], np.int64).reshape(-1, 2)
        self.unreadable: dict[str, str] = manifest["unreadable"]
        self._checksums, self._array = np.array(manifest["crc32"], np.uint32), None
        if not self._settings["per_file"]:
            array = self._array = load_array(folder / ARRAY, mapped=True)
            if (
                array is None
                or (array.shape, array.dtype.name) != ((len(self), *manifest["shape"]), manifest["dtype"])
                or any(checksum(array[end]) != self._checksums[end] for end in (0, -1))
            ):
                raise FileError(f"{folder / ARRAY} is missing, damaged or not the manifest's; {_REBUILD}")

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._load(range(len(self))[index]) if self._array is None else self._array[index].copy()
        rows = np.asarray(index) if not isinstance(index, slice) else np.arange(*index.indices(len(self)))
        if rows.dtype == bool and rows.shape == (len(self),):
            rows = np.flatnonzero(rows)
        if rows.size and (rows.dtype.kind not in "iu" or rows.ndim > 1):
            raise IndexError("index images by a number, a slice, a bool mask or a list of numbers")
        if not rows.ndim:
            return self[int(rows)]
        if self._array is not None:
            return self._array.take(rows.astype(np.intp, copy=False), axis=0)
        images = [self[row] for row in rows.tolist()]
        if len(kinds := {f"{own.shape} {own.dtype}" for own in images}) > 1:
            raise UsageError(f"a batch cannot hold images of {listing(sorted(kinds), 3)}; take them one by one")
        return np.stack(images) if images else self[0][None][:0]

    def _load(self, row: int) -> Array:
        path = self._folder / file_of(self.names[row])
        pixels = load_array(path)
        if pixels is None or checksum(pixels) != self._checksums[row]:
            raise FileError(f"{path} is missing, damaged or newer than the open cache; {_REBUILD}, and open it again")
        return pixels

    def matrix(self, index: int) -> Array:
        """Give the 3x3 matrix from a pixel of the source to the same spot of the cached image."""
        width, height = self.original_sizes[index].tolist()
        target = self._settings["size"] or (width, height)
        return Resize.fitting((width, height), (target[0], target[1]), self._settings["fit"]).matrix

    def __getstate__(self) -> tuple[Path, int]:
        return self._folder, checksum(self._checksums)

    def __setstate__(self, state: tuple[Path, int]) -> None:
        self.__dict__.update(vars(CachedImages(state[0])))
        if self.__getstate__() != state:
            raise FileError(f"the cache {self._folder} was rebuilt while it was in use; open it again")

    def __repr__(self) -> str:
        return f"<CachedImages {self._folder}: {plural(len(self), 'image')}>"
