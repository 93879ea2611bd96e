"""Read and write the Stanford PLY format. The `vertex` element is the cloud. This module does no I/O."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, EncodeError, listing, plural, suggest, warn
from sensorio.formats.clouds.notes import Notes, build_cloud, note_lines, read_notes, split_64_bit
from sensorio.formats.clouds.properties import (
    HeaderLine,
    Property,
    binary_rows,
    flattened,
    header_lines,
    read_binary,
    rename_repeats,
)
from sensorio.geometry.cloud import PointCloud

ENCODINGS = {"ascii": "ascii", "binary": "binary_little_endian"}
_BIG_ENDIAN = "binary_big_endian"
_FORMATS = (*ENCODINGS.values(), _BIG_ENDIAN)
_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint", "f4": "float", "f8": "double"}  # fmt: skip
_TYPES = {name: np.dtype(code) for code, name in _NAMES.items()}
# The format has no 64-bit integers or halves, but some writers extend its names to them.
_TYPES |= {np.dtype(code).name: np.dtype(code) for code in (*_NAMES, "i8", "u8", "f2")}
_REMARKS = {"comment": "comments", "obj_info": "obj_info"}
"""The keywords of free text, with their keys in a cloud's header."""
_VERTEX = "vertex"


@dataclass
class _Header:
    format: str = ""
    elements: dict[str, tuple[int, list[Property]]] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=lambda: {key: [] for key in _REMARKS.values()})
    end: int = 0


def _read_header(data: Array) -> _Header:
    header = _Header()
    lines = header_lines(data)
    next(lines)
    for line in lines:
        key, *words = line.text.split()
        key = key.lower()
        if key in _REMARKS:
            header.remarks[_REMARKS[key]].append(line.text[len(key) + 1 :])
        elif key == "format":
            if not words or words[0].lower() not in _FORMATS or words[1:] not in ([], ["1"], ["1.0"]):
                raise line.error(f"the format must be one of {listing(_FORMATS)}, in version 1.0")
            header.format = words[0].lower()
        elif key == "element":
            if len(words) != 2 or words[0] in header.elements:
                raise line.error("an element needs a unique name and a count")
            header.elements[words[0]] = line.integer(words[1]), []
        elif key == "property" and header.elements:
            next(reversed(header.elements.values()))[1].append(_property(line, words))
        elif key == "end_header" and header.format and not words:
            header.end = line.end
            return header
        else:
            raise line.error("expected a format line, then elements with their properties, then end_header")
    raise DecodeError("the PLY header has no end_header line; if the file is cut off, get another copy")


def _property(line: HeaderLine, words: list[str]) -> Property:
    is_list = words[:1] == ["list"]
    kinds, name_words = (words[1:3], words[3:]) if is_list else (words[:1], words[1:])
    name = " ".join(name_words)
    if not name:
        raise line.error("expected 'property TYPE NAME' or 'property list LENGTH_TYPE TYPE NAME'")
    for kind in kinds:
        if kind.lower() not in _TYPES:
            raise line.error(f"the type {kind[:40]!r} is unknown ({suggest(kind, _TYPES)})")
    dtypes = [_TYPES[kind.lower()] for kind in kinds]
    if is_list and dtypes[0].kind == "f":
        raise line.error("the length of a list must be an integer")
    return Property(name, dtypes[-1], length=dtypes[0] if is_list else None)


def read_ply(data: Array, file: str) -> PointCloud:
    header = _read_header(data)
    vertex = next((name for name in header.elements if name.lower() == _VERTEX), _VERTEX)
    if not header.elements.get(vertex, (0, []))[1]:
        found = listing(header.elements) or "none"
        raise DecodeError(
            f"there is no 'vertex' element with properties, so there are no points (its elements: {found})"
        )
    elements = {}
    at = header.end
    for name, (count, listed) in header.elements.items():
        properties = rename_repeats(listed, file)
        noun = "point" if name == vertex else f"'{name}' row"
        if header.format == "ascii":
            from sensorio.formats.clouds.ascii import read_text

            elements[name], at = read_text(data, at, count, properties, noun)
        else:
            elements[name], at = read_binary(data, at, count, properties, noun, header.format == _BIG_ENDIAN)
    if data[at:].tobytes().strip(b"\0\r\n \x1a"):
        warn(
            f"{file}: {plural(len(data) - at, 'byte')} after the last element are not read; are the header's counts and types right?"
        )
    notes, header.remarks["comments"] = read_notes(header.remarks["comments"])
    remarks = {key: texts for key, texts in header.remarks.items() if texts}
    return build_cloud(elements.pop(vertex), notes, file, header=remarks, elements=elements)


def ply_blocks(
    cloud: PointCloud, columns: dict[str, Array], notes: Notes, encoding: str
) -> Iterator[bytes | memoryview]:
    """Yield the bytes of a file, in pieces."""
    columns, halves = split_64_bit(columns)
    metadata = dict(notes["header"] or {})
    lines = ["ply", f"format {ENCODINGS[encoding]} 1.0"]
    for keyword, key in _REMARKS.items():  # As themselves, since other programs act on some, such as TextureFile.
        texts = metadata.get(key)
        if texts and isinstance(texts, list) and all(isinstance(text, str) and text.isprintable() for text in texts):
            lines += [f"{keyword} {text}" for text in metadata.pop(key)]
    notes = notes | {"header": metadata or None, "halves": halves or None, "viewpoint": cloud.viewpoint}
    notes["grid"] = [cloud.height, len(cloud) // cloud.height] if cloud.height > 1 else None
    lines += [f"comment {line}" for line in note_lines(notes)]
    if _VERTEX in cloud.elements:
        raise EncodeError("the points are the element 'vertex', so no other can have that name; rename it")
    parts = []
    for name, element in {_VERTEX: columns, **cloud.elements}.items():
        counts = {len(column) for column in element.values()} or {0}
        if len(counts) > 1:
            raise EncodeError(f"the properties of the element '{name}' differ in length; give each one value a row")
        count = counts.pop()
        properties = [_describe(key, column) for key, column in element.items()]
        lines.append(f"element {name} {count}")
        for prop in properties:
            kinds = [] if prop.length is None else ["list", _NAMES[prop.length.str[1:]]]
            lines.append(" ".join(["property", *kinds, _NAMES[prop.dtype.str[1:]], prop.name]))
        parts.append((element, properties, count))
    yield "\n".join([*lines, "end_header\n"]).encode()
    for element, properties, count in parts:
        if encoding == "ascii":
            from sensorio.formats.clouds.ascii import text_rows

            yield from text_rows(element, properties, count)
        elif count:
            yield binary_rows(element, properties, count).data


def _describe(name: str, column: Array) -> Property:
    values = column
    length = None
    if column.ndim > 1 or column.dtype == object:
        values, lengths = flattened(column)
        length = np.dtype(np.uint8 if lengths.max(initial=0) < 256 else np.uint32)
    dtype = values.dtype.newbyteorder("<")
    if dtype.str[1:] not in _NAMES:  # Face indices come from numpy as int64, and no reader would join their halves.
        fitting = [code for code in ("i4", "u4") if (values.astype(code) == values).all()]
        dtype = np.dtype(fitting[0]) if fitting else dtype
    if dtype.str[1:] not in _NAMES:
        raise EncodeError(
            f"'{name}' has values beyond 32 bits, which PLY cannot hold in an element or a varying list; split them in two"
        )
    return Property(name, dtype, length=length)
