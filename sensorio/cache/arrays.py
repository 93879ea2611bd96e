"""The `.npy` files of one cache entry: appended to in bounded memory, and checked before they are mapped."""

from __future__ import annotations

import math
import os
import re
import time
import zlib
from pathlib import Path

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.mapped import map_bytes
from sensorio.cache.store import Json, StaleError

HEADER = 256
"""The bytes before the data. The size is fixed, so that the row count can be filled in last."""

SMALL = 64 << 10
"""Files up to this size are read and checked at every opening, which costs no more than mapping them."""


def _header(record: Json) -> bytes:
    text = repr({"descr": record["dtype"], "fortran_order": False, "shape": tuple(record["shape"])})
    return b"\x93NUMPY\x01\x00" + (HEADER - 10).to_bytes(2, "little") + text.ljust(HEADER - 11).encode() + b"\n"


def _data_size(record: Json) -> int:
    return int(math.prod(record["shape"]) * np.dtype(record["dtype"]).itemsize)


def _starts_with(path: Path, record: Json) -> bool:
    """Tell whether an unfinished file still has the data that its record describes."""
    end = HEADER + _data_size(record)
    if not path.is_file() or path.stat().st_size < end:
        return False
    return bool(zlib.crc32(map_bytes(path)[HEADER:end].data) == record["crc32"])


class ArrayWriter:
    """Appends rows to one file for each name, dtype and shape of a row.

    Attributes:
        records: What each file holds so far, by its name.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.records: dict[str, Json] = {}
        self._files: dict[tuple[str | int, ...], str] = {}

    def restart(self, records: dict[str, Json]) -> None:
        """Go back to an earlier state of `records`, and drop all that was written since."""
        for name, record in records.items():
            if not _starts_with(self.folder / name, record):
                raise StaleError(f"{name} is damaged")
        for file in self.folder.glob("*.npy"):
            if file.name in records:
                os.truncate(file, HEADER + _data_size(records[file.name]))
            else:
                file.unlink()
        self.records = records
        self._files = {(file["holds"], file["dtype"], *file["shape"][1:]): name for name, file in records.items()}

    def append(self, holds: str, array: Array) -> tuple[str, int, int]:
        """Return the file that the rows went to, and where they start and stop in it."""
        key = (holds, array.dtype.str, *array.shape[1:])
        if key not in self._files:
            name = self._files[key] = f"{len(self._files)}-{re.sub('[^A-Za-z0-9_.]+', '_', holds)[:40]}.npy"
            self.records[name] = {"holds": holds, "dtype": array.dtype.str, "shape": [0, *array.shape[1:]], "crc32": 0}
            (self.folder / name).write_bytes(bytes(HEADER))
        name = self._files[key]
        record = self.records[name]
        data = array.ravel().view(np.uint8).data
        with (self.folder / name).open("ab") as file:  # A wide table has more columns than may be open at once.
            file.write(data)
        record["crc32"] = zlib.crc32(data, record["crc32"])
        record["shape"][0] += len(array)
        return name, record["shape"][0] - len(array), record["shape"][0]

    def finish(self) -> dict[str, Json]:
        # In the past, so that any later write changes it; in even seconds, so that archives and FAT keep it.
        modified = (int(time.time()) - 2) // 2 * 2 * 10**9
        for name, record in self.records.items():
            with (self.folder / name).open("r+b", buffering=0) as file:
                file.write(_header(record))
                if _data_size(record) > SMALL:
                    os.fsync(file.fileno())
            os.utime(self.folder / name, ns=(modified, modified))
            record["modified"] = (self.folder / name).stat().st_mtime_ns
        return self.records


def open_arrays(folder: Path, records: dict[str, Json], keeps: object = None) -> dict[str, Array]:
    """Return each file as a read-only array, and bring its record's `modified` up to date. Maps keep `keeps` alive."""
    return {name: _open_array(folder, name, record, keeps) for name, record in records.items()}


def _open_array(folder: Path, name: str, record: Json, keeps: object) -> Array:
    path = folder / name
    size = _data_size(record)
    dtype = np.dtype(record["dtype"])
    if path.parent != folder or not path.is_file():
        raise StaleError(f"{name} is missing")
    status = path.stat()
    if status.st_size != HEADER + size:
        raise StaleError(f"{name} has {status.st_size:,} bytes, not {HEADER + size:,}")
    data = np.frombuffer(path.read_bytes(), np.uint8) if size <= SMALL else map_bytes(path, keeps)
    if dtype.hasobject or data[:HEADER].tobytes() != _header(record):
        raise StaleError(f"{name} is damaged")
    is_trusted = size > SMALL and status.st_mtime_ns == record["modified"]
    if not is_trusted and zlib.crc32(data[HEADER:].data) != record["crc32"]:
        raise StaleError(f"{name} is damaged")
    record["modified"] = status.st_mtime_ns
    return data[HEADER:].view(dtype).reshape(record["shape"])
