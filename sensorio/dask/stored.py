"""Decoded parts in a zip file, which a worker writes and the command reads back. Nothing in it is pickled."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic
from sensorio.cache.arrays import ArrayWriter, Json
from sensorio.cache.codecs.tables import map_table, write_table
from sensorio.files.fingerprint import digest_of
from sensorio.table.log import Gaps, Log, Report
from sensorio.table.table import columns_of

VERSION = 1
"""Of these files and of the notes beside them. Those of another version are made again."""

_CONTENTS = "contents.json"


class _Arrays(ArrayWriter):
    """Holds the arrays of one table in memory, under names that start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self.held: dict[str, tuple[str, list[Array]]] = {}

    def append(self, holds: str, array: Array) -> tuple[str, int, int]:
        name, pieces = self.held.setdefault(holds, (f"{self._prefix}-{len(self.held)}", []))
        start = sum(map(len, pieces))
        pieces.append(array)
        return name, start, start + len(array)


def stamp_of(path: Path) -> list[int] | None:
    return [(status := path.stat()).st_size, status.st_mtime_ns] if path.is_file() else None


def write_piece(stem: Path, number: int, parts: Iterator[Log]) -> Json:
    """Give the file's name and stamp, and a digest of the columns of each table that has rows."""
    path = stem.with_name(f"{stem.name}-{number}.npz")
    contents: list[list[Json]] = []
    shapes = {}
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for part in parts:
            contents.append([])
            for name, table in part.items():
                arrays = _Arrays(f"{len(contents)}-{len(contents[-1])}")
                contents[-1].append(write_table([table], arrays))
                for member, pieces in arrays.held.values():
                    with archive.open(f"{member}.npy", "w", force_zip64=True) as stream:
                        np.lib.format.write_array(stream, np.concatenate(pieces), allow_pickle=False)
                if len(table):
                    columns = columns_of(table).items()
                    shapes[name] = digest_of([(own, str(c.raw.dtype), c.shape[1:]) for own, c in columns])
        archive.writestr(_CONTENTS, json.dumps({"version": VERSION, "parts": contents}))
    return {"name": path.name, "stamp": stamp_of(path), "shapes": shapes}


def read_piece(path: Path) -> Iterator[Log]:
    archive: Any
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        for part in json.loads(archive[_CONTENTS])["parts"]:
            yield Log({table["name"]: map_table(table, archive) for table in part}, Report(0, Gaps(), {}, {}))
