"""The images of a folder as a cache wants them: named, checked for collisions, decoded and resized."""

from __future__ import annotations

import hashlib
import itertools
import time
import unicodedata
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, FileError, UsageError, listing, suggest
from sensorio.base.mapped import keep_freed_memory
from sensorio.base.threads import thread_count
from sensorio.cache.image_folder.format import Json, checksum, file_of
from sensorio.files.discovery import has_extension, list_tree
from sensorio.files.encoding import read_bytes
from sensorio.vision.images import EXTENSIONS, LARGEST, MODES, Mode, read_image
from sensorio.vision.resize import FITS, Resize, Size

Task = TypeVar("Task")
Result = TypeVar("Result")

DTYPES = ("uint8", "float32")
_GROUP = 8
"""Images that a thread takes at a time. Waking the caller for each one would stall the others."""

_SETTLED = 2 * 10**9
"""Within so many nanoseconds of a change, another may leave a file's times as they are."""


@dataclass(frozen=True)
class Settings:
    """How a cache stores its images. A `size` of None keeps each image's own."""

    size: Size | None = None
    fit: str = "stretch"
    dtype: str = "uint8"
    mode: Mode | None = None
    per_file: bool = False

    def __post_init__(self) -> None:
        for key, known in (("fit", FITS), ("dtype", DTYPES), ("mode", MODES)):
            if (value := getattr(self, key)) not in (None, *known):
                raise UsageError(f"{key} is {value!r}; {suggest(str(value), known)}")
        if self.size is None and self.fit != "stretch":
            raise UsageError(f"there is no size to {self.fit} the images to; add one, such as --size 224x224")

    @classmethod
    def from_json(cls, stored: Json) -> Settings:
        settings = dict(stored)
        if settings["size"]:
            settings["size"] = tuple(settings["size"])
        return cls(**settings)

    def as_json(self) -> Json:
        return vars(self) | {"size": self.size and list(self.size)}


class Made(NamedTuple):
    """An image and its record, or for an unreadable file, no pixels and a record of its `name` and `error`."""

    record: Json
    pixels: Array | None


def find_images(folder: Path) -> tuple[list[str], Counter[str]]:
    """Give the names of the images at any depth, and count the other files by extension."""
    try:
        paths = list_tree(folder)
    except OSError as error:
        raise FileError(f"cannot list {error.filename}: {error.strerror}") from error
    names, others = [], Counter[str]()
    for path in paths:
        if has_extension(path, EXTENSIONS):
            names.append(path.relative_to(folder).as_posix())
        else:
            others[path.suffix.lower() or "no extension"] += 1
    return names, others


def refuse_collisions(folder: Path, names: Iterable[str]) -> None:
    """Labels and `.npy` files go by the name without its extension, on file systems that may ignore case and form."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(unicodedata.normalize("NFD", file_of(name)).casefold(), []).append(name)
    if clashes := [" and ".join(group) for group in groups.values() if len(group) > 1]:
        raise FileError(
            f"{folder}: the names {listing(clashes, 5)} collide, as they differ only in extension, case or Unicode "
            "form; rename or remove one of each"
        )


def _stamp(path: Path) -> list[int] | None:
    status = path.stat()
    stamp = [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]
    return stamp if time.time_ns() - status.st_ctime_ns > _SETTLED else None


def confirmed(folder: Path, record: Json) -> Json | None:
    """Give the record with its file's present stamp, or None if the file has other content by now."""
    path = folder / record["name"]
    try:
        stamp = _stamp(path)
        if (stamp and stamp == record["stamp"]) or _digest(_content(path)) == record["sha256"]:
            return record | {"stamp": stamp}
    except OSError:
        pass
    return None


def _content(path: Path) -> bytes:
    """A limit near the file's size spares setting aside memory for the largest that there may be."""
    return read_bytes(path, min(LARGEST, 2 * path.stat().st_size + (1 << 16)))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def make(folder: Path, name: str, settings: Settings) -> Made:
    path = folder / name
    try:
        stamp, data = _stamp(path), _content(path)
        pixels = read_image(data, mode=settings.mode)
    except DecodeError as error:
        return Made({"name": name, "error": error.message}, None)
    except (OSError, UsageError) as error:
        return Made({"name": name, "error": getattr(error, "strerror", None) or str(error)}, None)
    size, is_picture = (pixels.shape[1], pixels.shape[0]), pixels.dtype == np.uint8 and settings.mode != "raw"
    if settings.size:
        resized = Resize.fitting(size, settings.size, settings.fit).apply(np.atleast_3d(pixels), blend=is_picture)
        pixels = resized if pixels.ndim == 3 else resized[..., 0]
    if settings.dtype == "float32":
        pixels = pixels / np.float32(255) if is_picture else pixels.astype(np.float32)
    pixels = np.ascontiguousarray(pixels)
    record = {"name": name, "size": list(size), "crc32": checksum(pixels), "sha256": _digest(data), "stamp": stamp}
    return Made(record, pixels)


def in_order(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Generator[Result, None, None]:
    """Give `work(task)` for each task, from several threads that run only a little ahead of the caller."""
    keep_freed_memory()
    workers = thread_count()
    pool, waiting = ThreadPoolExecutor(workers), deque[Future[list[Result]]]()
    try:
        rest = iter(tasks)
        while group := list(itertools.islice(rest, _GROUP)):
            waiting.append(pool.submit(list, map(work, group)))
            if len(waiting) > 2 * workers:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
