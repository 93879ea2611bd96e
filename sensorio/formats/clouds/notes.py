"""What a cloud has and PCD or PLY has no place for, as JSON in the header's comments, which other readers pass over.

Each line is `sensorio VERSION PIECE`. The pieces are short, since other readers limit a line's length, and have no spaces.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, EncodeError, warn
from sensorio.formats.clouds.properties import unused_name
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.transform import Transform

VERSION = 1
_NOTE = re.compile(r"sensorio (\d{1,9}) (\S+)\s*", re.ASCII)
_PIECE = 200

Notes = dict[str, Any]


def columns_and_notes(cloud: PointCloud) -> tuple[dict[str, Array], Notes]:
    """Return the columns to store, point times among them, and the notes that make them this cloud again."""
    columns = {name: cloud[name] for name in cloud.fields}
    plain = PointCloud(columns)
    notes: Notes = {"frame": cloud.frame, "time": cloud.time, "header": cloud.header or None}
    notes["xyz"] = None if cloud.xyz_fields == plain.xyz_fields else cloud.xyz_fields
    notes["vectors"] = None if cloud.vectors == plain.vectors else cloud.vectors
    notes["transforms"] = [[link.source, link.target, link.matrix] for link in cloud.transforms] or None
    if cloud.point_times is not None:
        notes["point_times"] = unused_name("point_time_ns", columns)
        columns[notes["point_times"]] = cloud.point_times
    return columns, notes


def note_lines(notes: Notes) -> list[str]:
    """Return the comments for the notes that are not None."""
    notes = {key: value for key, value in notes.items() if value is not None}
    if not notes:
        return []
    try:
        text = json.dumps(notes, separators=(",", ":"), default=_json_value).replace(" ", "\\u0020")
    except (TypeError, ValueError) as error:
        raise EncodeError(
            f"the cloud's header cannot be stored ({error}); leave it out with cloud.replace(header=None)"
        ) from None
    return [f"sensorio {VERSION} {text[start : start + _PIECE]}" for start in range(0, len(text), _PIECE)]


def _json_value(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


def read_notes(comments: Sequence[str]) -> tuple[Notes, list[str]]:
    """Return the notes, and the other comments."""
    matches = [_NOTE.fullmatch(comment) for comment in comments]
    pieces = [match for match in matches if match]
    if not pieces or not pieces[0][2].startswith("{"):
        return {}, list(comments)
    if (version := int(pieces[0][1])) != VERSION:
        raise DecodeError(
            f"its 'sensorio' comments have version {version}, and only {VERSION} is known; upgrade sensorio"
        )
    try:
        notes = json.loads("".join(piece[2] for piece in pieces))
    except (ValueError, RecursionError) as error:
        raise DecodeError(f"its 'sensorio' comments are damaged ({error}); delete them from the header") from None
    return notes, [comment for comment, match in zip(comments, matches, strict=True) if not match]


def split_64_bit(columns: Mapping[str, Array]) -> tuple[dict[str, Array], dict[str, list[str]]]:
    """Turn each 64-bit integer column into two of 32 bits, and say which. The high half keeps the sign."""
    stored: dict[str, Array] = {}
    halves = {}
    for name, column in columns.items():
        if column.dtype.kind in "iu" and column.itemsize == 8:
            high, low = (unused_name(f"{name}_{half}", [*columns, *stored]) for half in ("high", "low"))
            halves[name] = [high, low]
            stored[high] = (column >> 32).astype(f"{column.dtype.kind}4")
            stored[low] = column.astype(np.uint32)
        else:
            stored[name] = column
    return stored, halves


def build_cloud(columns: dict[str, Array], notes: Notes, file: str, **metadata: Any) -> PointCloud:
    """Make the cloud. `metadata` are the keywords that the format itself gives."""
    if notes:
        try:
            return _apply_notes(dict(columns), notes, metadata)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            # Other programs copy comments while they change the points.
            warn(f"{file}: its 'sensorio' comments do not fit its points ({error}), so they are ignored")
    return PointCloud(columns, **metadata)


def _apply_notes(columns: dict[str, Array], notes: Notes, metadata: dict[str, Any]) -> PointCloud:
    for name, (high, low) in notes.get("halves", {}).items():
        wide = f"{columns[high].dtype.kind}8"
        columns[high] = columns[high].astype(wide) << 32 | columns.pop(low).astype(wide, casting="safe")
        columns = {name if key == high else key: column for key, column in columns.items()}
    for name in notes.get("float_bits", ()):
        columns[name] = columns[name].view(np.float32)
    for name, width in notes.get("widths", {}).items():
        columns[name] = columns[name].reshape(len(columns[name]), width)
    metadata = metadata | {key: notes[key] for key in ("frame", "time", "viewpoint") if key in notes}
    if "xyz" in notes:
        metadata["xyz"] = tuple(notes["xyz"])
    if "vectors" in notes:
        metadata["vectors"] = [vector if isinstance(vector, str) else tuple(vector) for vector in notes["vectors"]]
    if "grid" in notes:
        metadata["height"], width = notes["grid"]
        if metadata["height"] * width != len(next(iter(columns.values()))):
            raise ValueError(f"they are no grid of {metadata['height']} by {width}")
    if "point_times" in notes:
        metadata["point_times"] = columns.pop(notes["point_times"])
    metadata["header"] = notes.get("header", {}) | (metadata.get("header") or {})
    metadata["transforms"] = [
        Transform.from_matrix(matrix, source=source, target=target)
        for source, target, matrix in notes.get("transforms", ())
    ]
    return PointCloud(columns, **metadata)
