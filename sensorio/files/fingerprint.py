"""Tell whether a file has changed, and which files are equal.

Content decides: a file is known by its SHA-256. Its stamp, which is its size, inode and times, spares reading it again.
One of those times, that of the last change of any kind, cannot be set back by a program.
"""

from __future__ import annotations

import hashlib
import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sensorio.base import threads
from sensorio.base.errors import FileError
from sensorio.files.encoding import read_bytes

_TICK = 20_000_000
"""Two writes within so many nanoseconds may leave the same times."""

_COARSE_TICK = 2 * 10**9
"""The same on a file system that counts in seconds."""


class Fingerprint(NamedTuple):
    """`stamp` is None if a further write might not have changed it."""

    sha256: str
    stamp: list[int] | None


def digest_of(value: object) -> str:
    """Return the SHA-256 of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def stamp_of(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def _settled_stamp(path: Path) -> list[int] | None:
    """Wait until any further write would change the stamp. A file system that counts in seconds is not waited for."""
    stamp = stamp_of(path)
    changed = stamp[-1]
    age = time.time_ns() - changed
    if changed % 10**7 == 0:
        return stamp if age > _COARSE_TICK else None
    if age < _TICK:
        time.sleep(min(_TICK, _TICK - age) / 1e9)
    return stamp


def fingerprint(path: Path, earlier: Fingerprint | None = None) -> Fingerprint:
    """Hash a file, unless it still has the stamp of its `earlier` fingerprint."""
    if earlier and earlier.stamp == stamp_of(path):
        return earlier
    stamp = _settled_stamp(path)
    with path.open("rb") as file:
        return Fingerprint(hashlib.file_digest(file, "sha256").hexdigest(), stamp)


def read_with_fingerprint(path: Path, limit: int) -> tuple[bytes, Fingerprint]:
    """Read a whole file of at most `limit` bytes."""
    stamp = _settled_stamp(path)
    data = read_bytes(path, limit)
    return data, Fingerprint(hashlib.sha256(data).hexdigest(), stamp)


def describe_files(
    paths: Sequence[Path],
    known: dict[Path, Fingerprint],
    earlier: Sequence[dict[str, Any]] = (),
    advance: Callable[[int, int], object] = lambda *_: None,
) -> list[dict[str, Any]]:
    """Return the `name`, `size`, `sha256` and `stamp` of each file. Those that must be read are read on several cores.

    Args:
        paths: The files.
        known: The fingerprints taken so far. New ones are added.
        earlier: An earlier result, which may be from before the files were moved.
        advance: Takes how many of the files to read are done, and their total.
    """
    digests = {(file["name"], *file["stamp"]): file["sha256"] for file in earlier if file["stamp"]}
    sizes: dict[Path, int] = {}
    unread: list[Path] = []

    def read(number: int) -> None:
        known[unread[number]] = fingerprint(unread[number])
        advance(number + 1, len(unread))

    try:
        for path in dict.fromkeys(paths):
            stamp = stamp_of(path)
            sizes[path] = stamp[0]
            if digest := digests.get((path.name, *stamp)):
                known[path] = Fingerprint(digest, stamp)
            elif path not in known or known[path].stamp != stamp:
                unread.append(path)
        threads.run(read, range(len(unread)), sum(sizes[path] for path in unread))
    except OSError as error:
        raise FileError(f"cannot read {error.filename} to see what it holds: {error.strerror}") from error
    return [{"name": path.name, "size": sizes[path], **known[path]._asdict()} for path in paths]


_HEAD_BYTES = 4096


def equal_files(files: Iterable[Path], wanted: Callable[[list[Path]], bool]) -> list[list[Path]]:
    """Group files that have the same bytes. Only those of equal size are opened, and few are read whole.

    Args:
        files: Empty and unreadable ones are left out.
        wanted: Whether a group matters. If it does not, no part of it may.
    """

    def divided(groups: list[list[Path]], key: Callable[[Path], Hashable]) -> list[list[Path]]:
        parts = defaultdict(list)
        for number, group in enumerate(groups):
            for file in group:
                parts[number, key(file)].append(file)
        return [part for part in parts.values() if wanted(part)]

    sizes = {file: file.stat().st_size for file in files if file.is_file() and os.access(file, os.R_OK)}
    groups = divided([[file for file, size in sizes.items() if size]], sizes.__getitem__)
    links = [group for group in groups if all(map(group[0].samefile, group))]
    groups = divided([group for group in groups if not all(map(group[0].samefile, group))], _head)
    unsure = [file for group in groups for file in group]
    records = describe_files(unsure, {})
    digests = {file: record["sha256"] for file, record in zip(unsure, records, strict=True)}
    return links + divided(groups, digests.__getitem__)


def _head(path: Path) -> int:
    with path.open("rb") as file:
        return hash(file.read(_HEAD_BYTES))
