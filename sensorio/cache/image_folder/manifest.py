"""The manifest of an image cache, and the names of its files. docs/formats/images.md describes the format."""

from __future__ import annotations

import json
import os
from pathlib import Path, PurePosixPath

from sensorio.base.errors import FileError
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
