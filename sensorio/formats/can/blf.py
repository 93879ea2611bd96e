"""Cut a BLF file into runs of whole objects, for python-can to read.

Left to itself it loops for ever on an object of no size, unpacks without bound, and drops a last object that is cut.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator

from sensorio.base.limits import check_unpacked, most_unpacked

_OBJECT = struct.Struct("<4sHHII")
"""The mark, the size and version of the header, the size of the object, and its type."""
_CONTAINER = struct.Struct("<H14x")
_MARK, _CONTAINER_TYPE, _STORED, _DEFLATED = b"LOBJ", 10, 0, 2
_FILE_HEAD = struct.pack("<4sI64x", b"LOGG", 72)
_MOST_PADDING = 4


class Runs:
    """Each run comes as a small BLF file with no start time. Damage raises ValueError, struct.error or zlib.error.

    Attributes:
        at: How far the file has been read, in bytes.
    """

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.at = 0

    def __iter__(self) -> Iterator[bytes]:
        waiting = bytearray()
        for content in self._contents():
            waiting += content
            end, damaged = _whole_objects(waiting)
            head = _OBJECT.pack(_MARK, _OBJECT.size, 1, _OBJECT.size + _CONTAINER.size + end, _CONTAINER_TYPE)
            yield _FILE_HEAD + head + _CONTAINER.pack(_STORED) + waiting[:end]
            if damaged:
                raise ValueError("no object starts here")
            del waiting[:end]
        if len(waiting) >= _MOST_PADDING + len(_MARK):
            raise ValueError("the last object is cut off")

    def _contents(self) -> Iterator[bytes]:
        data = self._data
        unpacked = 0
        (self.at,) = struct.unpack_from("<4xI64x", data)
        while (start := self.at) < len(data):
            mark, _, _, size, kind = _OBJECT.unpack_from(data, start)
            if mark != _MARK or size < _OBJECT.size:
                raise ValueError("no object starts here")
            self.at = min(start + size + size % 4, len(data))
            if kind != _CONTAINER_TYPE:
                continue
            (method,) = _CONTAINER.unpack_from(data, start + _OBJECT.size)
            content = data[start + _OBJECT.size + _CONTAINER.size : start + size]
            if method == _DEFLATED:
                content = zlib.decompressobj().decompress(content, most_unpacked(len(data)) + 1 - unpacked)
            elif method != _STORED:
                raise ValueError("the compression is unknown")
            check_unpacked("the log", unpacked := unpacked + len(content), len(data))
            yield content


def _whole_objects(data: bytearray) -> tuple[int, bool]:
    """Return where the last whole object ends, and whether what follows cannot be the start of another."""
    end = 0
    while end + _MOST_PADDING + _OBJECT.size <= len(data):
        start = data.find(_MARK, end, end + _MOST_PADDING + len(_MARK))
        if start < 0 or (size := _OBJECT.unpack_from(data, start)[3]) < _OBJECT.size:
            return end, True
        if start + size > len(data):
            break
        end = start + size
    return end, False
