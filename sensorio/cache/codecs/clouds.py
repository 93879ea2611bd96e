"""Clouds in a cache entry. Each field's points are laid end to end, and each cloud has a line of JSON that finds its own."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, GeometryError, SensorioError, warn
from sensorio.cache.arrays import ArrayWriter, Json
from sensorio.cache.json_values import from_json, to_json
from sensorio.geometry.cloud import PointCloud

_LINES, _OFFSETS = "cloud lines", "cloud offsets"


def write_cloud(clouds: Sequence[PointCloud], number: int, arrays: ArrayWriter) -> None:
    """Append a cloud. One that cannot be read stays an error for whoever asks for it, as it is without a cache."""
    try:
        stored = to_json(clouds[number], arrays)
    except (DecodeError, GeometryError) as error:
        stored = {type(error).__name__: [*error.args]}
        warn(f"cloud {number:,} cannot be read, so a sample that needs it will fail: {error}")
    _, start, stop = arrays.append(_LINES, np.frombuffer(json.dumps(stored).encode() + b"\n", np.uint8))
    arrays.append(_OFFSETS, np.array([stop] if number else [start, stop], np.int64))


def describe_clouds(arrays: ArrayWriter) -> Json:
    return {
        "lines": arrays.append(_LINES, np.empty(0, np.uint8))[0],
        "offsets": arrays.append(_OFFSETS, np.empty(0, np.int64))[0],
    }


class MappedClouds(Sequence[PointCloud]):
    """Each cloud is copied out of the files when it is asked for, so the caller may change it."""

    def __init__(self, described: Json, arrays: Mapping[str, Array]) -> None:
        self._lines, self._offsets, self._arrays = arrays[described["lines"]], arrays[described["offsets"]], arrays

    def __len__(self) -> int:
        return max(0, len(self._offsets) - 1)

    def __getitem__(self, key: Any) -> Any:
        number = range(len(self))[key]
        if isinstance(number, range):
            return [self[own] for own in number]
        try:
            stored = json.loads(self._lines[self._offsets[number] : self._offsets[number + 1]].tobytes())
            for error in (DecodeError, GeometryError):
                if error.__name__ in stored:
                    raise error(*stored[error.__name__])
            return from_json(stored, self._arrays, copy=True)
        except SensorioError:
            raise
        except (LookupError, TypeError, ValueError) as damage:
            raise DecodeError(f"cloud {number} is damaged in the cache ({damage!r}); delete the cache") from None
