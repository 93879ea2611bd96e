"""The files of an image cache. docs/images.md describes the format."""

from __future__ import annotations

import json
import os
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError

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
REBUILD = "run `sensorio cache` on its images again"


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
        raise FileError(f"the cache {folder} is unfinished; wait for its build to end, or {REBUILD}")
    return read_manifest(folder)


def records_of(manifest: Json | None) -> dict[str, Json]:
    """Return what is known of each image, by its name."""
    rows = zip(*(manifest[key] for key in COLUMNS.values()), strict=True) if manifest else ()
    return {row[0]: dict(zip(COLUMNS, row, strict=True)) for row in rows}
