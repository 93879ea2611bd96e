"""Find the files that have the same content."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from sensorio.files.fingerprint import describe_files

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
