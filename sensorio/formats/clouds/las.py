"""Read LAS and LAZ through laspy, which trusts a header's counts, after checking them against the file's size."""

from __future__ import annotations

import io
import struct
from types import ModuleType
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, SensorioError, plural, warn
from sensorio.base.limits import check_unpacked
from sensorio.base.optional import require
from sensorio.formats.clouds.properties import truncation_error, unused_name
from sensorio.geometry.cloud import PointCloud

_COUNTS = struct.Struct("<96xII3xI")
"""The offset of the points, the number of variable-length records, and the 32-bit number of points."""
_RECORD_HEAD, _EXTENDED_RECORD_HEAD = 54, 60
_POINTWISE, _LAYERED = 1, 3
_LAYERS = {10: 9, 11: 1, 12: 2, 13: 1}
"""Of a point, a colour, a colour with infrared and a wave packet. Extra bytes have a layer each."""
_EXTRA_BYTES = np.dtype(
    {"names": ["type", "options", "no_data"], "formats": ["u1", "u1", "V24"], "offsets": [2, 3, 40], "itemsize": 192}
)
_HAS_NO_DATA = 1
_BATCH = 16 << 20
"""Bytes of points read at once. Compression has no bound, so memory must follow what the file yields, not what it claims."""


def read_las(data: Array, file: str) -> PointCloud:
    laspy = require("laspy", "las")
    try:
        header, points = _read_points(laspy, data, file)
        # Lower case is in the file's units, as float64; upper case is as stored.
        fields = {name: np.array(points[name]) for name in "xyz"}
        for name in points.point_format.dimension_names:
            fields[unused_name(name, fields)] = np.array(
                points.array[name] if name in ("x", "y", "z") else points[name]
            )
        _mark_no_data(header, points.array, fields)
        metadata = _metadata(header)
    except (SensorioError, Warning, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # laspy raises whatever damage leads to, and a panic in lazrs is no Exception.
        raise DecodeError(f"this LAS file is damaged ({type(error).__name__}: {error}); get another copy") from error
    return PointCloud(fields, xyz=("x", "y", "z"), header=metadata)


def _read_points(laspy: ModuleType, data: Array, file: str) -> tuple[Any, Any]:
    start, records, old_count = _COUNTS.unpack_from(data.data)
    if not records * _RECORD_HEAD <= start <= len(data):
        raise truncation_error(
            records, "variable-length record", f"{len(data):,} bytes, with points from byte {start:,}"
        )
    stream = io.BytesIO(data.data)
    # The parallel backend keeps a pool of threads, which would hang forked DataLoader workers.
    reader = laspy.LasReader(stream, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False)
    header = reader.header
    _check_scales(header)
    count = header.point_count = header.point_count or old_count
    if extended := header.number_of_evlrs:
        _check_extended(data, header.start_of_first_evlr, extended)
        reader.read_evlrs()
    followers = (header.start_of_first_evlr if extended else 0, header.start_of_waveform_data_packet_record)
    end = min([len(data), *(offset for offset in followers if offset >= start)])
    size = header.point_format.size
    if not header.are_points_compressed:
        held = (end - start) // size
        if count > held:
            raise truncation_error(count, "point", f"{held:,}", end)
        if count < held:
            warn(
                f"{file}: the header claims {plural(count, 'point')}, so the room for {held - count:,} more is not read"
            )
        return header, reader.read_points(count)
    if not count:
        return header, reader.read_points(0)
    lazrs = require("lazrs", "las")
    end = _check_chunks(lazrs, data, stream, header)
    source = reader.point_source  # Opening it reads the chunk table, which must then not be taken for more points.
    stream.truncate(end)
    block = bytearray()
    step = max(1, _BATCH // size)
    try:
        for first in range(0, count, step):
            block += source.read_n_points(min(step, count - first))
            check_unpacked("the cloud", len(block), len(data))
    except lazrs.LazrsError as error:
        raise truncation_error(count, "point", f"fewer that can be unpacked ({error})") from None
    array = np.frombuffer(block, header.point_format.dtype())
    return header, laspy.ScaleAwarePointRecord(array, header.point_format, header.scales, header.offsets)


def _check_scales(header: Any) -> None:
    scalings = list(zip("xyz", header.scales, header.offsets, strict=True))
    for dimension in header.point_format.extra_dimensions:
        if dimension.scales is not None:
            scalings.append((dimension.name, dimension.scales, dimension.offsets))
    for name, scale, offset in scalings:
        if not (np.all(scale) and np.isfinite(scale).all() and np.isfinite(offset).all()):
            raise DecodeError(
                f"the LAS header gives '{name}' the scale {scale} and the offset {offset}, so its values cannot be "
                "known; export the file again, or correct its header"
            )


def _mark_no_data(header: Any, stored: Array, fields: dict[str, Array]) -> None:
    """Make NaN of each extra dimension's `no_data`. That is a stored value, widened to 8 bytes."""
    for record in header.vlrs.get("ExtraBytesVlr")[:1]:
        descriptors = np.frombuffer(record.record_data_bytes(), _EXTRA_BYTES)
        for descriptor, dimension in zip(descriptors, header.point_format.extra_dimensions, strict=False):
            # Bytes of no type have their number in place of the options.
            if not descriptor["type"] or not descriptor["options"] & _HAS_NO_DATA:
                continue
            raw = stored[dimension.name]
            markers = np.frombuffer(descriptor["no_data"].tobytes(), f"<{raw.dtype.kind}8", dimension.num_elements)
            with np.errstate(over="ignore"):
                missing = raw == (markers.astype(raw.dtype) if raw.dtype.kind == "f" else markers)
            name = f"{dimension.name}_2" if dimension.name in ("x", "y", "z") else dimension.name
            fields |= _with_missing(name, fields[name], missing)


def _with_missing(name: str, values: Array, missing: Array) -> dict[str, Array]:
    if values.dtype.kind in "iu" and (np.abs(values[~missing].astype(np.float64)) >= 2**53).any():
        return {name: values, f"{name}_valid": (~missing).astype(np.uint8)}  # No float holds these integers.
    floats = values.astype(np.result_type(values, np.float32), copy=False)
    floats[missing] = np.nan
    return {name: floats}


def _check_extended(data: Array, at: int, count: int) -> None:
    for whole in range(count):
        at += _EXTENDED_RECORD_HEAD + int.from_bytes(data[at + 20 : at + 28].tobytes(), "little")
        if at > len(data):
            raise truncation_error(count, "extended record", f"{whole:,}", len(data))


def _check_chunks(lazrs: ModuleType, data: Array, stream: io.BytesIO, header: Any) -> int:
    """Check the number of points against a LAZ file's chunk table, and return where the chunks end."""
    described = header.vlrs.get("LasZipVlr")[0].record_data
    start = header.offset_to_point_data
    count = header.point_count
    if described[0] == _POINTWISE:  # The first LASzip had no chunks.
        return len(data)
    (table,) = struct.unpack_from("<q", data.data, start)
    if table == -1:  # A writer that cannot seek puts the offset last.
        (table,) = struct.unpack_from("<q", data.data, len(data) - 8)
    # Each chunk starts with one point as it is.
    if not start < table <= len(data) - 8 or struct.unpack_from("<I", data.data, table + 4)[0] > table - start:
        raise truncation_error(count, "point", "no table of their compressed chunks", len(data))
    chunks = lazrs.read_chunk_table(stream, lazrs.LazVlr(described))
    stream.seek(start)
    if described[0] == _LAYERED:
        _check_layers(data[:table], start + 8, len(chunks), described)
    held = sum(points for points, _ in chunks)
    if described[0] == _LAYERED and chunks and chunks[-1][1] > header.point_format.size + 4:
        # The table may count the last chunk as full. A layered one states its own number, after its first point.
        last = start + 8 + sum(size for _, size in chunks[:-1])
        held += struct.unpack_from("<I", data.data, last + header.point_format.size)[0] - chunks[-1][0]
    if count > held:
        raise truncation_error(count, "point", f"chunks for at most {held:,}", table)
    return int(table)


def _check_layers(data: Array, at: int, chunks: int, described: bytes) -> None:
    """Lazrs sets aside the size that a chunk states for each layer, and ends the process if it cannot."""
    items = list(struct.iter_unpack("<HH2x", described[34 : 34 + 6 * int.from_bytes(described[32:34], "little")]))
    # A chunk has its first point, its number of points, the sizes of its layers, and the layers.
    point_size = sum(size for _, size in items)
    layer_count = sum(_LAYERS.get(kind, size) for kind, size in items)
    sizes = struct.Struct(f"<{point_size + 4}x{layer_count}I")
    for _ in range(chunks):
        if at + sizes.size > len(data):
            return
        stated = sum(sizes.unpack_from(data.data, at))
        at += sizes.size
        if stated > len(data) - at:
            raise truncation_error(stated, "compressed byte", f"{len(data) - at:,}", at)
        at += stated


def _metadata(header: Any) -> dict[str, Any]:
    metadata = {
        "version": str(header.version),
        "point_format": header.point_format.id,
        "record_length": header.point_format.size,
        "scales": header.scales.tolist(),
        "offsets": header.offsets.tolist(),
        "gps_time": "adjusted" if header.global_encoding.value & 1 else "week",
    }
    for record in [*header.vlrs, *(header.evlrs or ())]:
        if type(record).__name__ == "WktCoordinateSystemVlr":
            metadata["wkt"] = record.string
        elif type(record).__name__ == "GeoKeyDirectoryVlr":
            metadata["geo_keys"] = {
                str(key.id): key.value_offset for key in record.geo_keys if not key.tiff_tag_location
            }
    return metadata
