"""Read the cache of a folder of images."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, UsageError, listing, plural
from sensorio.base.mapped import keep_freed_memory
from sensorio.cache.image_folder.format import ARRAY, REBUILD, checksum, file_of, finished_manifest, load_array
from sensorio.cache.image_folder.refresh import refresh
from sensorio.vision.resize import Resize


def open_images(path: str | os.PathLike[str]) -> CachedImages:
    """Open what `sensorio cache FOLDER -o path` made.

    The source images are not needed. If they are there and have changed, the cache is first brought up to date.

    Raises:
        FileError: The cache is missing, unfinished or damaged, or is out of date and cannot be updated.
    """
    folder = Path(path).absolute()
    refresh(folder)
    return CachedImages(folder)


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
                raise FileError(f"{folder / ARRAY} is missing, damaged or not the manifest's; {REBUILD}")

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
            raise FileError(f"{path} is missing, damaged or newer than the open cache; {REBUILD}, and open it again")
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
