"""Decoded parts in a folder, which a worker writes and the command reads back. Nothing in it is pickled."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic
from sensorio.cache.arrays import ArrayWriter, open_arrays
from sensorio.cache.codecs.tables import map_table, write_table
from sensorio.cache.store import MANIFEST, Json, read_manifest, write_manifest
from sensorio.files.fingerprint import digest_of
from sensorio.table.log import Gaps, Log, Report
from sensorio.table.table import columns_of


class _SharedFiles(ArrayWriter):
    """Puts the arrays of all tables into one file for each type, since a log may have thousands of columns.

    Attributes:
        places: The file, first row and end of each array, by the name that `append` returned.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.places: dict[str, tuple[str, int, int]] = {}

    def append(self, holds: str, array: Array) -> tuple[str, int, int]:
        name = f"{len(self.places)} {holds}"
        self.places[name] = super().append("values", array)
        return name, 0, len(array)


def write_parts(folder: Path, parts: Iterator[Log]) -> dict[str, str]:
    """Return a digest of the columns' names, types and shapes for each table that has rows."""
    described = []
    shapes = {}
    with atomic(folder) as scratch:
        scratch.mkdir()
        arrays = _SharedFiles(scratch)
        for part in parts:
            described.append([write_table([table], arrays) for table in part.values()])
            for name, table in part.items():
                if len(table):
                    columns = columns_of(table).items()
                    shapes[name] = digest_of(
                        [(key, str(column.raw.dtype), column.shape[1:]) for key, column in columns]
                    )
        write_manifest(scratch / MANIFEST, {"parts": described, "places": arrays.places, "arrays": arrays.finish()})
    return shapes


def check_parts(folder: Path) -> None:
    """Raise StaleError or OSError if a file is missing or has changed."""
    open_arrays(folder, read_manifest(folder / MANIFEST)["arrays"])


def read_parts(folder: Path) -> Iterator[Log]:
    manifest = read_manifest(folder / MANIFEST)
    # With no time to trust, each file's checksum is compared. All of it is about to be read anyway.
    records: Json = {name: record | {"modified": None} for name, record in manifest["arrays"].items()}
    files = open_arrays(folder, records)
    arrays = {name: files[file][start:stop] for name, (file, start, stop) in manifest["places"].items()}
    for part in manifest["parts"]:
        yield Log({table["name"]: map_table(table, arrays) for table in part}, Report(0, Gaps(), {}, {}))
