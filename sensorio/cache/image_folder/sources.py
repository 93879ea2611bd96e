"""The images of a folder as a cache wants them: named, checked for collisions, decoded and resized."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, FileError, UsageError, listing, suggest
from sensorio.cache.image_folder.manifest import file_of
from sensorio.cache.image_folder.pixels import checksum
from sensorio.cache.store import Json
from sensorio.files.discovery import has_extension, list_tree
from sensorio.files.fingerprint import Fingerprint, fingerprint, read_with_fingerprint
from sensorio.vision.images import EXTENSIONS, LARGEST, MODES, Mode, read_image
from sensorio.vision.resize import FITS, Resize, Size

DTYPES = ("uint8", "float32")


@dataclass(frozen=True)
class Settings:
    """How a cache stores its images. A `size` of None keeps the size of each image."""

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


def find_images(folder: Path) -> tuple[list[str], Counter[str]]:
    """Return the names of the images at any depth, and count the other files by extension."""
    try:
        paths = list_tree(folder)
    except OSError as error:
        raise FileError(f"cannot list {error.filename}: {error.strerror}") from error
    names = []
    others = Counter[str]()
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


def unchanged_record(folder: Path, record: Json) -> Json | None:
    """Return the record with its file's present stamp, or None if the file has other content by now."""
    try:
        current = fingerprint(folder / record["name"], Fingerprint(record["sha256"], record["stamp"]))
    except OSError:
        return None
    return record | {"stamp": current.stamp} if current.sha256 == record["sha256"] else None


def decode(folder: Path, name: str, settings: Settings) -> tuple[Json, Array | None]:
    """Return an image's record and pixels. An unreadable file has no pixels, and a record of its `name` and `error`."""
    try:
        data, source = read_with_fingerprint(folder / name, LARGEST)
        pixels = read_image(data, mode=settings.mode)
    except DecodeError as error:
        return {"name": name, "error": error.message}, None
    except (OSError, UsageError) as error:
        return {"name": name, "error": getattr(error, "strerror", None) or str(error)}, None
    size = (pixels.shape[1], pixels.shape[0])
    is_picture = pixels.dtype == np.uint8 and settings.mode != "raw"
    if settings.size:
        resized = Resize.fitting(size, settings.size, settings.fit).apply(np.atleast_3d(pixels), blend=is_picture)
        pixels = resized if pixels.ndim == 3 else resized[..., 0]
    if settings.dtype == "float32":
        pixels = pixels / np.float32(255) if is_picture else pixels.astype(np.float32)
    pixels = np.ascontiguousarray(pixels)
    return {"name": name, "size": list(size), "crc32": checksum(pixels), **source._asdict()}, pixels
