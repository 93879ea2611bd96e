"""A cache folder and the entries in it.

An entry is a folder that is never renamed, and whose arrays never change once it has a manifest. A rebuild makes a new
entry beside the old one, which is removed when no process has a claim on it. So readers wait for nobody.
"""

from __future__ import annotations

import contextlib
import json
import re
import time
from collections.abc import Callable
from pathlib import Path

from sensorio.base.atomic import atomic
from sensorio.base.errors import FileError
from sensorio.base.locks import IN_USE, Claim, locked, remove_unclaimed
from sensorio.cache.arrays import Json, StaleError
from sensorio.files.fingerprint import digest_of

VERSION = 1
MARKER = "sensorio-cache.json"
MANIFEST = "manifest.json"
CHECKPOINT = "checkpoint.json"

_ENTRY = re.compile(r"[0-9a-f]{12}-[0-9a-f]{16}-[0-9a-f]{16}")


def _version(document: object, path: Path) -> int | None:
    version = document.get("sensorio_cache") if isinstance(document, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise FileError(
            f"{path} is in cache format {version}, and this sensorio knows up to {VERSION}; "
            "upgrade sensorio, or choose another folder for the cache"
        )
    return version if isinstance(version, int) else None


def _load(path: Path) -> object:
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError):
        return None


def _save(path: Path, document: Json) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"sensorio_cache": VERSION} | document), encoding="utf-8")


def prepare(folder: Path) -> None:
    """Check that a folder is a cache that we can read. One that is empty or not there becomes a cache."""
    marker = folder / MARKER
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Listed before the marker is looked for, since another process may be making the cache just now.
        others = [path for path in folder.iterdir() if not path.name.startswith(".") and path.name != "lost+found"]
        if marker.exists():
            if _version(_load(marker), marker) != VERSION:
                raise FileError(f"{marker} is damaged; if {folder} is a cache, delete it and build it again")
        elif others:
            raise FileError(f"{folder} holds other files and is no sensorio cache; choose a new or empty folder")
        else:
            _save(marker, {})
    except FileError:
        raise
    except OSError as error:
        reason = "it is a file" if folder.is_file() else error.strerror
        raise FileError(f"cannot use {folder} as a cache: {reason}; choose another folder") from error


def write_document(path: Path, content: Json) -> None:
    """Write a manifest or a checkpoint, whole or not at all."""
    _save(path, {"sha256": digest_of(content), "content": content})


def read_document(path: Path) -> Json:
    document = _load(path)
    if not isinstance(document, dict) or _version(document, path) != VERSION:
        raise StaleError(f"its {path.stem} is damaged")
    if digest_of(document.get("content")) != document.get("sha256"):
        raise StaleError(f"its {path.stem} is damaged")
    content: Json = document["content"]
    return content


class Shelf:
    """The entries for streams of one name. Each is named ORIGIN-TIME-KEY.

    The origin stands for where the source is, as seen from the cache, so that recordings may share a cache. The key
    stands for its content, so that a source that has moved finds its entry again.
    """

    def __init__(self, cache: Path, stream: str, origin: str) -> None:
        self.folder = cache / f"{re.sub('[^a-z0-9_]+', '_', stream.lower())[:40]}-{digest_of(stream)[:6]}"
        self._origin = digest_of(origin)[:12]

    def entries(self) -> list[Path]:
        """Give those of any origin, finished or not."""
        return [path for path in self.folder.glob("*") if _ENTRY.fullmatch(path.name) and not path.is_symlink()]

    def own(self) -> list[Path]:
        """Give those of this origin, newest first."""
        return sorted((path for path in self.entries() if path.name.startswith(self._origin)), reverse=True)

    def with_key(self, key: str) -> list[Path]:
        return sorted((path for path in self.entries() if path.name.endswith(key[:16])), reverse=True)

    def lock(self, waiting: Callable[[], object]) -> contextlib.AbstractContextManager[None]:
        """Become the only builder for this origin."""
        self.folder.mkdir(exist_ok=True)
        return locked(self.folder / f".{self._origin}.lock", waiting)

    def begin(self, key: str) -> Claim:
        """Give the unfinished entry for this content, or a new one. The caller holds the lock."""
        found = None
        for number, entry in enumerate(self.own()):
            (entry / IN_USE).touch()  # A process may have been killed while it made or removed the entry.
            if (entry / MANIFEST).exists():
                continue
            if not number and entry.name.endswith(key[:16]):
                found = entry
            else:
                remove_unclaimed(entry)
        if found is None:
            # Later than all others, even if they were made by a computer whose clock is ahead.
            born = max([time.time_ns(), *(int(entry.name.split("-")[1], 16) + 1 for entry in self.own())])
            found = self.folder / f"{self._origin}-{born:016x}-{key[:16]}"
            found.mkdir()
            (found / IN_USE).touch()
        return Claim(found)

    def remove_before(self, kept: Path) -> None:
        """Remove this origin's older entries, but for those that are being read."""
        for entry in self.own() if kept.name.startswith(self._origin) else ():
            if entry.name < kept.name:
                remove_unclaimed(entry)
