"""Read and write the Point Cloud Library's PCD format. This module does no I/O."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, EncodeError, UsageError, listing, plural, warn
from sensorio.formats.clouds.kernels import lzf
from sensorio.formats.clouds.magic import PCD_KEYS
from sensorio.formats.clouds.notes import Notes, build_cloud, note_lines, read_notes
from sensorio.formats.clouds.properties import (
    HeaderLine,
    Property,
    binary_rows,
    empty_columns,
    header_lines,
    read_binary,
    rename_repeats,
    row_size,
    truncation_error,
)
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.model import Spec
from sensorio.spec.placement import MAX_SIZE
from sensorio.spec.structs import PADDING

ENCODINGS = {"ascii": "ascii", "binary": "binary", "compressed": "binary_compressed"}
_TYPES = {(kind.upper(), size): np.dtype(f"{kind}{size}") for kind in "iuf" for size in (2, 4, 8)}
_TYPES |= {("I", 1): np.dtype("i1"), ("U", 1): np.dtype("u1")}
_SIZES = struct.Struct("<II")
_TITLE = ".PCD v"
_PLAUSIBLE_RATIO = 4
"""Data that claims to unpack to more than this many times its size is measured first."""


@dataclass(frozen=True)
class _Header:
    properties: tuple[Property, ...]
    count: int
    height: int
    viewpoint: tuple[float, ...] | None
    encoding: str
    comments: list[str]
    end: int


def _read_header(data: Array, file: str) -> _Header:
    lines: dict[str, HeaderLine] = {}
    comments = []
    for line in header_lines(data):
        if line.text.startswith("#"):
            comments.append(line.text[1:].strip())
            continue
        key = line.text.split()[0].upper().replace("COLUMNS", "FIELDS")
        if key not in PCD_KEYS or key in lines:
            raise line.error("the key is repeated" if key in lines else f"the key is none of {listing(PCD_KEYS)}")
        lines[key] = line
        if key == "DATA":
            break
    for needed in ("DATA", "FIELDS", "POINTS" if "WIDTH" not in lines else "WIDTH"):
        if needed not in lines:
            raise DecodeError(f"the PCD header has no {needed} line; if the file is cut off, get another copy")
    encoding = " ".join(_words(lines["DATA"])[:1]).lower()
    if encoding not in ENCODINGS.values():
        raise lines["DATA"].error(f"the encoding is none of {listing(ENCODINGS.values())}")
    properties = rename_repeats(_properties(lines, encoding), file)
    comments = [comment for comment in comments if comment and not comment.startswith(_TITLE)]
    return _Header(properties, *_grid(lines), _viewpoint(lines), encoding, comments, lines["DATA"].end)


def _words(line: HeaderLine) -> list[str]:
    return line.text.split()[1:]


def _integers(line: HeaderLine) -> list[int]:
    return [line.integer(word) for word in _words(line)]


def _properties(lines: dict[str, HeaderLine], encoding: str) -> list[Property]:
    names = _words(lines["FIELDS"])
    for key in ("SIZE", "TYPE", "COUNT"):
        if key in lines and len(_words(lines[key])) != len(names):
            raise lines[key].error(f"there must be one value for each of {plural(len(names), 'field')}")
        if key not in lines and key != "COUNT" and encoding != "ascii":  # The oldest files are text, and all floats.
            raise DecodeError(f"the PCD header has no {key} line, so its bytes cannot be read; add one")
    sizes = _integers(lines["SIZE"]) if "SIZE" in lines else [4] * len(names)
    counts = _integers(lines["COUNT"]) if "COUNT" in lines else [1] * len(names)
    kinds = _words(lines["TYPE"]) if "TYPE" in lines else ["F"] * len(names)
    properties = []
    for name, kind, size, count in zip(names, kinds, sizes, counts, strict=True):
        if name == PADDING and (kind.upper(), size) not in _TYPES and encoding != "ascii":
            kind, size, count = "U", 1, size * count
        if count and (kind.upper(), size) not in _TYPES:
            raise lines.get("TYPE", lines["FIELDS"]).error(
                f"no number has TYPE {kind} and SIZE {size}, as '{name}' does"
            )
        if count and size:
            properties.append(Property(name, _TYPES[kind.upper(), size], count))
    if all(prop.name == PADDING for prop in properties):
        raise lines["FIELDS"].error("there is no field with values")
    if row_size(properties) > MAX_SIZE:
        raise lines.get("COUNT", lines["FIELDS"]).error(f"a point would be larger than {MAX_SIZE:,} bytes")
    return properties


def _grid(lines: dict[str, HeaderLine]) -> tuple[int, int]:
    """Return the points and the rows. Writers of plain clouds sometimes leave WIDTH or HEIGHT at 0."""
    given = {
        key: lines[key].integer(" ".join(_words(lines[key]))) for key in ("WIDTH", "HEIGHT", "POINTS") if key in lines
    }
    grid = given.get("WIDTH", 0) * given.get("HEIGHT", 1)
    count = given.get("POINTS", grid)
    if grid and grid != count:
        raise lines["POINTS"].error(f"WIDTH x HEIGHT claims {plural(grid, 'point')} and POINTS claims {count:,}")
    return count, given.get("HEIGHT", 1) if grid else 1


def _viewpoint(lines: dict[str, HeaderLine]) -> tuple[float, ...] | None:
    if not (line := lines.get("VIEWPOINT")):
        return None
    try:
        numbers = tuple(map(float, _words(line)))
    except ValueError:
        numbers = ()
    if len(numbers) != 7:
        raise line.error("there must be 7 numbers, tx ty tz qw qx qy qz")
    return numbers


def read_pcd(data: Array, file: str, spec: Spec | None = None) -> PointCloud:
    """A spec takes the place of a binary file's FIELDS, SIZE, TYPE and COUNT."""
    header = _read_header(data, file)
    if spec is not None:
        return _read_by_spec(data, header, spec, file)
    if header.encoding == "binary":
        columns, end = read_binary(data, header.end, header.count, header.properties, "point")
        _warn_of_more_points(data[end:], header, file)
    elif header.encoding == "ascii":
        from sensorio.formats.clouds.ascii import line_at, read_text

        columns, end = read_text(data, header.end, header.count, header.properties, "point")
        if end < len(data):
            warn(
                f"{file}: the header claims {plural(header.count, 'point')}, so line {line_at(data, end)} and later are not read"
            )
        columns |= _colours_from_integers(data, header, columns)
    else:
        columns = _read_compressed(data, header)
    notes, comments = read_notes(header.comments)
    metadata = {"comments": comments} if comments else None
    return build_cloud(columns, notes, file, height=header.height, viewpoint=header.viewpoint, header=metadata)


def _warn_of_more_points(rest: Array, header: _Header, file: str) -> None:
    """PCL pads a binary file with zeros, and those are no points."""
    if len(rest) >= row_size(header.properties) and rest.any():
        claim = plural(header.count, "point")
        warn(f"{file}: the header claims {claim}, so the last {plural(len(rest), 'byte')} are not read")


def float_colours(columns: Mapping[str, Array]) -> list[str]:
    """Name the fields whose floats stand for the bits of a packed colour."""
    return [name for name, array in columns.items() if name.lower() in ("rgb", "rgba") and array.dtype == np.float32]


def may_be_integers(colours: Array) -> bool:
    """Tell whether text of these floats could be taken for colours that are written as 32-bit integers."""
    with np.errstate(invalid="ignore"):
        whole = (colours >= -(2**31)) & (colours <= 2**32) & (colours == np.rint(colours))
        return bool(colours.size == len(colours) and whole.all() and colours.any())


def _colours_from_integers(data: Array, header: _Header, columns: dict[str, Array]) -> dict[str, Array]:
    """Read again the colours that are TYPE F, but are all written as integers. Those are the bits, as PCL prints them.

    The float of a colour whose alpha is 0 or 255 is below 1e-37 or beyond 1e38, so it is never written that way.
    """
    from sensorio.formats.clouds.ascii import read_text

    found = {}
    for name in float_colours(columns):
        if not may_be_integers(columns[name]):
            continue
        alone = [
            Property(name if prop.name == name else PADDING, np.dtype(np.int64), prop.repeat)
            for prop in header.properties
        ]
        try:
            integers = read_text(data, header.end, header.count, alone, "point", strict=True)[0][name]
        except DecodeError:
            continue
        alphas = integers >> 24 & 0xFF
        is_plain = (alphas == 0).all() or (alphas == 0xFF).any()
        if not is_plain and (integers == columns[name].astype(np.int64)).all():
            raise DecodeError(
                f"'{name}' has TYPE F but holds integers, and these may be colours as 0xAARRGGBB or floats with a "
                "colour's bits; for the first make its TYPE U, and for the second write one of them with a point"
            )
        found[name] = integers.astype(np.uint32).view(np.float32)
    return found


def _read_by_spec(data: Array, header: _Header, spec: Spec, file: str) -> PointCloud:
    from sensorio.formats.raw.points import cloud_from_records

    if header.encoding != "binary":
        raise UsageError(
            f"{file} is a PCD in {header.encoding}, and a spec describes only binary records; leave it out"
        )
    body = data[header.end :]
    stated = row_size(header.properties)
    if header.count * spec.size > len(body):
        raise truncation_error(header.count, "point", f"{len(body) // spec.size:,} records of '{spec.name}'", len(data))
    if header.count * spec.size < header.count * stated <= len(body):
        warn(
            f"{file}: a point has {stated} bytes by its header, but only {spec.size} in '{spec.name}'; is it the right spec?"
        )
    _warn_of_more_points(body[header.count * max(stated, spec.size) :], header, file)
    cloud = cloud_from_records(body[: header.count * spec.size], spec, file)
    return cloud.replace(height=header.height, viewpoint=header.viewpoint)


def _read_compressed(data: Array, header: _Header) -> dict[str, Array]:
    """The unpacked data has one block for each field, with a point's COUNT values together."""
    count = header.count
    start = header.end + _SIZES.size
    if not count:
        return empty_columns(header.properties)
    if start > len(data):
        raise truncation_error(count, "point", "none", len(data))
    packed_size, size = _SIZES.unpack_from(data.data, header.end)
    if start + packed_size > len(data):
        raise truncation_error(
            count, "point", f"only {len(data) - start:,} of their {packed_size:,} compressed bytes", len(data)
        )
    stored = header.properties  # PCL leaves padding out, and others keep it.
    if size != count * row_size(stored):
        stored = tuple(prop for prop in stored if prop.name != PADDING)
    if size != count * row_size(stored):
        raise truncation_error(count, "point", f"{size:,} unpacked bytes, at {row_size(stored)} a point", header.end)
    block = _unpacked(data[start : start + packed_size], size, start)
    columns = {}
    at = 0
    for prop in stored:
        if prop.name != PADDING:
            column = np.ndarray((count, *prop.shape), prop.dtype, block, at)
            columns[prop.name] = column.copy() if at % prop.dtype.itemsize else column
        at += count * prop.size
    return columns


def _unpacked(packed: Array, size: int, offset: int) -> Array:
    if size <= _PLAUSIBLE_RATIO * len(packed) or lzf.unpacked_size(packed) == size:
        block = np.empty(size, np.uint8)
        if lzf.unpack(packed, block) == size:
            return block
    if size == len(packed):  # Some pypcd4 releases store data that does not shrink as it is.
        return packed.copy()
    raise DecodeError(
        f"the compressed points do not unpack to the {size:,} bytes that the header claims; get another copy", offset
    )


def pcd_blocks(
    cloud: PointCloud, columns: dict[str, Array], notes: Notes, encoding: str
) -> Iterator[bytes | memoryview]:
    """Yield the bytes of a file, in pieces."""
    if filled := [name for name, element in cloud.elements.items() if any(map(len, element.values()))]:
        raise EncodeError(
            f"PCD holds only points, and the cloud also has the elements {listing(filled)}; "
            "write a .ply file, or leave them out with cloud.replace(elements=None)"
        )
    for name, column in columns.items():
        if column.dtype == object or column.shape[1:] == (0,):
            raise EncodeError(
                f"the field '{name}' has lists that are empty or vary in length, which PCD cannot hold; write a .ply file"
            )
    properties = [
        Property(name, array.dtype.newbyteorder("<"), math.prod(array.shape[1:])) for name, array in columns.items()
    ]
    count = len(cloud)
    viewpoint = (0, 0, 0, 1, 0, 0, 0) if cloud.viewpoint is None else cloud.viewpoint
    lines = [
        f"# {_TITLE}0.7 - Point Cloud Data file format",
        *(f"# {line}" for line in note_lines(notes)),
        "VERSION 0.7",
        "FIELDS " + " ".join(columns),
        "SIZE " + " ".join(str(prop.dtype.itemsize) for prop in properties),
        "TYPE " + " ".join(prop.dtype.kind.upper() for prop in properties),
        "COUNT " + " ".join(str(prop.repeat) for prop in properties),
        f"WIDTH {count // cloud.height}\nHEIGHT {cloud.height}",
        "VIEWPOINT " + " ".join(np.format_float_positional(float(number), trim="-") for number in viewpoint),
        f"POINTS {count}\nDATA {ENCODINGS[encoding]}\n",
    ]
    yield "\n".join(lines).encode()
    if encoding == "binary":
        yield binary_rows(columns, properties, count).data
    elif encoding == "ascii":
        from sensorio.formats.clouds.ascii import text_rows

        yield from text_rows(columns, properties, count)
    else:
        yield from _compressed(columns, properties, count)


def _compressed(columns: dict[str, Array], properties: list[Property], count: int) -> Iterator[bytes | memoryview]:
    size = count * row_size(properties)
    if (room := size + size // lzf.LONGEST_RUN + 1) >= 2**32:
        raise EncodeError(
            f"compressed PCD holds less than 4 GiB, and the points take {size:,} bytes; use encoding='binary'"
        )
    block = np.concatenate(
        [np.ascontiguousarray(columns[prop.name], prop.dtype).ravel().view(np.uint8) for prop in properties]
    )
    packed = np.empty(room, np.uint8)
    used = lzf.pack(block, np.zeros(lzf.HASH_SIZE, np.int64), packed)
    yield _SIZES.pack(used, size)
    yield packed[:used].data
