"""Clouds in a cache entry. Each field's points lie end to end, and each cloud has a line of JSON that finds them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, GeometryError, SensorioError, warn
from sensorio.cache.arrays import ArrayWriter
from sensorio.cache.json_values import from_json, to_json
from sensorio.cache.store import Json
from sensorio.geometry.cloud import PointCloud

_LINES = "cloud lines"
_OFFSETS = "cloud offsets"
_ERRORS = {"DecodeError": DecodeError, "GeometryError": GeometryError}


def write_clouds(clouds: Sequence[PointCloud], arrays: ArrayWriter, first: int) -> Iterator[None]:
    """Append the clouds from `first` on, and yield after each. An unreadable one stays an error for whoever wants it."""
    for number in range(first, len(clouds)):
        try:
            stored = to_json(clouds[number], arrays)
        except (DecodeError, GeometryError) as error:
            stored = {name: error.args for name, kind in _ERRORS.items() if isinstance(error, kind)}
            warn(f"cloud {number:,} cannot be read, so a sample that needs it will fail: {error}")
        _, start, stop = arrays.append(_LINES, np.frombuffer(json.dumps(stored).encode() + b"\n", np.uint8))
        arrays.append(_OFFSETS, np.array([stop] if number else [start, stop], np.int64))
        yield


def describe_clouds(arrays: ArrayWriter) -> Json:
    return {
        "lines": arrays.append(_LINES, np.empty(0, np.uint8))[0],
        "offsets": arrays.append(_OFFSETS, np.empty(0, np.int64))[0],
    }


class MappedClouds(Sequence[PointCloud]):
    """Each cloud is copied out of the files when it is asked for, so the caller may change it."""

    def __init__(self, described: Json, arrays: Mapping[str, Array]) -> None:
        self._lines = arrays[described["lines"]]
        self._offsets = arrays[described["offsets"]]
        self._arrays = arrays

    def __len__(self) -> int:
        return max(0, len(self._offsets) - 1)

    def __getitem__(self, key: Any) -> Any:
        number = range(len(self))[key]
        if isinstance(number, range):
            return [self[index] for index in number]
        try:
            stored = json.loads(self._lines[self._offsets[number] : self._offsets[number + 1]].tobytes())
            for name, error in _ERRORS.items():
                if name in stored:
                    raise error(*stored[name])
            return from_json(stored, self._arrays, copy=True)
        except SensorioError:
            raise
        except (LookupError, TypeError, ValueError) as damage:
            raise DecodeError(f"cloud {number} is damaged in the cache ({damage!r}); delete the cache") from None
