"""What a cache entry was made from, and whether that has changed.

Content decides: each file is known by its size and SHA-256. A file is not read again while its size, inode and times
stay the same. One of those, the time of its last change of any kind, cannot be set back by a program.
"""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sensorio.base import threads
from sensorio.base.errors import FileError, listing
from sensorio.cache.arrays import Json
from sensorio.cache.revision import DECODER_REVISION

_TICK = 20_000_000
"""Two writes within so many nanoseconds may leave the same times."""

_COARSE_TICK = 2 * 10**9


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def _settled(stamp: list[int]) -> bool:
    """Wait until any further write would change the stamp. A file system that counts in seconds is not waited for."""
    age = time.time_ns() - stamp[3]
    if stamp[3] % 10**7 == 0:
        return age > _COARSE_TICK
    time.sleep(min(_TICK, max(0, _TICK - age)) / 1e9)
    return True


class Inputs:
    """The settings and files of a stream, as they are now."""

    def __init__(self, settings: Json, files: Sequence[Path], read: dict[tuple[Any, ...], str]) -> None:
        """`read` has the digests taken so far, by path and stamp, so that streams of one file read it once."""
        self._settings, self._paths, self._read = json.loads(json.dumps(settings)), list(files), read

    def describe(self, earlier: Json | None = None, advance: Callable[[int, int], object] = lambda *_: None) -> Json:
        """Give the settings and a record of each file, trusting those of an `earlier` description that still fit."""
        known = (
            {(own["name"], *own["stamp"]): own["sha256"] for own in earlier["files"] if own["stamp"]} if earlier else {}
        )
        files: list[Json] = []

        def take(number: int) -> None:
            record, path = files[number], self._paths[number]
            settled = _settled(record["stamp"])
            with path.open("rb") as file:
                record["sha256"] = hashlib.file_digest(file, "sha256").hexdigest()
            if settled:
                self._read[path, *record["stamp"]] = record["sha256"]
            else:
                record["stamp"] = None
            advance(number + 1, len(files))

        try:
            for path in self._paths:
                stamp = _stamp(path)
                digest = known.get((path.name, *stamp)) or self._read.get((path, *stamp))
                if digest:
                    self._read[path, *stamp] = digest
                files.append({"name": path.name, "size": stamp[0], "sha256": digest, "stamp": stamp})
            unread = [number for number, record in enumerate(files) if not record["sha256"]]
            threads.run(take, unread, sum(files[number]["size"] for number in unread))
        except OSError as error:
            raise FileError(
                f"cannot read {error.filename}: {error.strerror}; a cache is checked against its sources"
            ) from error
        return {"decoder": DECODER_REVISION, "settings": self._settings, "files": files}


def content_key(inputs: Json) -> str:
    """Give a digest that is the same wherever the files are, and whenever they were copied."""
    files = [[file["name"], file["sha256"]] for file in inputs["files"]]
    return digest_of([inputs.get("decoder"), inputs["settings"], files])


def difference(old: Json, new: Json) -> str:
    """Say how two descriptions with different keys differ."""
    settings = old["settings"] | new["settings"]
    changed = [f"'{key}'" for key in settings if old["settings"].get(key) != new["settings"].get(key)]
    before, after = ({(own["name"], own["sha256"]): own["name"] for own in side["files"]} for side in (old, new))
    gone = dict.fromkeys(name for key, name in before.items() if key not in after)
    come = dict.fromkeys(name for key, name in after.items() if key not in before)
    groups = {
        "changed": [name for name in come if name in gone] + changed,
        "added": [name for name in come if name not in gone],
        "removed": [name for name in gone if name not in come],
    }
    found = [
        f"{listing(names, 3)} {'was' if len(names) == 1 else 'were'} {verb}" for verb, names in groups.items() if names
    ]
    return ", and ".join(found) or "its files are in another order"
