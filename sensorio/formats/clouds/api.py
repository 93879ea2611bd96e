"""Read a file of points, and write a cloud as PCD or PLY so that it reads back bit for bit."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import DecodeError, EncodeError, FileError, UsageError, suggest
from sensorio.files.encoding import decode_text
from sensorio.files.input import Input, InputLike, open_input
from sensorio.formats.clouds import las, pcd, ply
from sensorio.formats.clouds.magic import UTF16_MARKS, cloud_kind
from sensorio.formats.clouds.notes import columns_and_notes
from sensorio.formats.clouds.properties import flattened, has_nan_payload
from sensorio.formats.pcap.magic import is_pcap
from sensorio.formats.ros.magic import bag_kind
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.model import Spec
from sensorio.spec.structs import PADDING

_HEADERLESS = (
    "this is not PCD, PLY or LAS. For bare records, name their layout, which the size cannot tell: spec='kitti-lidar' or "
    "--spec kitti-lidar (x y z reflectance), 'nuscenes-lidar' (x y z intensity ring), or a spec of your own"
)
_FORMATS = {".pcd": (pcd.ENCODINGS, pcd.pcd_blocks), ".ply": (ply.ENCODINGS, ply.ply_blocks)}


def write_cloud(
    cloud: PointCloud, path: str | os.PathLike[str], *, encoding: str = "binary", force: bool = False
) -> None:
    """Write a cloud. The file appears whole or not at all.

    Args:
        cloud: Its frame, times, transforms and header go into comments, which other programs pass over.
        path: The suffix, `.pcd` or `.ply`, chooses the format.
        encoding: `binary`, `ascii`, or for PCD `compressed`.
        force: Replace a file that exists.

    Raises:
        EncodeError: The format cannot hold some part of the cloud.
    """
    if not isinstance(cloud, PointCloud):
        raise UsageError(f"write_cloud takes a PointCloud and then a path, not a {type(cloud).__name__} first")
    path = Path(path)
    if (suffix := path.suffix.lower()) not in _FORMATS:
        raise UsageError(f"{path}: clouds are written as PCD or PLY; end the name in .pcd or .ply")
    encodings, blocks = _FORMATS[suffix]
    encoding = "compressed" if encoding == pcd.ENCODINGS["compressed"] else encoding
    if encoding not in encodings:
        raise UsageError(f"{suffix[1:].upper()} has no encoding '{encoding}'; {suggest(str(encoding), encodings)}")
    check_output(path, force=force)
    columns, notes = columns_and_notes(cloud)
    if not columns:
        raise EncodeError("the cloud has no fields, and a file needs one; add x, y and z")
    # Opaque colours can be NaNs, which text would make all alike. PCL too prints their bits as an integer.
    text_colours = pcd.float_colours(columns) if encoding == "ascii" else []
    as_bits = [
        name
        for name in text_colours
        if has_nan_payload(columns[name]) or (suffix == ".pcd" and pcd.may_be_integers(columns[name]))
    ]
    columns |= {name: columns[name].view(np.uint32) for name in as_bits}
    # A file shows neither a second axis of length 1, nor in PLY that of no rows.
    widths = {name: array.shape[1] for name, array in columns.items() if array.ndim == 2 and array.size <= len(array)}
    notes |= {"float_bits": as_bits or None, "widths": widths or None}
    for element, element_columns in [("vertex", columns), *cloud.elements.items()]:
        _check_name(element)
        for name, column in element_columns.items():
            _check_name(name)
            _check_values(name, column, encoding)
    with atomic_output(path, force=force) as scratch, scratch.open("wb") as stream:
        stream.writelines(blocks(cloud, columns, notes, encoding))


def _check_name(name: str) -> None:
    if name.split() != [name] or not name.isprintable() or name == PADDING:
        raise EncodeError(
            f"{name!r} cannot be a name in a header, where spaces separate names and _ is padding; rename it"
        )


def _check_values(name: str, column: Array, encoding: str) -> None:
    nested = column.dtype == object and not all(
        isinstance(row, np.ndarray | list | tuple) and np.ndim(row) == 1 for row in column
    )
    if nested or column.ndim > 2:
        raise EncodeError(f"'{name}' must have a number or a flat list of numbers in each row; reshape it")
    values = flattened(column)[0] if column.dtype == object else column
    if not (values.dtype.kind in "iu" or (values.dtype.kind == "f" and values.itemsize in (4, 8))):
        raise EncodeError(
            f"'{name}' is {values.dtype}, and a file holds only integers, float32 and float64; "
            f"convert it first, as in cloud.with_fields({{'{name}': cloud['{name}'].astype(...)}})"
        )
    if encoding == "ascii" and has_nan_payload(values):
        raise EncodeError(f"'{name}' has NaNs with payload bits, which text cannot hold; use encoding='binary'")


def read_cloud(source: InputLike, spec: SpecLike | None = None, *, frame: str | None = None) -> PointCloud:
    """Read a PCD, PLY, LAS or LAZ file, or bare records. Every field keeps its name and type.

    Args:
        source: A path, a URL, bytes or a binary file. It may be compressed.
        spec: The layout of bare records, such as `kitti-lidar`. For a binary PCD, it takes the place of the header's.
        frame: The name of the points' frame, in place of any that the file or spec gives.

    Returns:
        The cloud.

    Raises:
        DecodeError: The file is damaged, or holds fewer points than its header claims.
    """
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a long name.
        raise FileError(f"{source} is a folder; name one file of points, or open a ROS 2 bag with sensorio.open_bag")
    layout = None if spec is None else load_spec(spec)
    with open_input(source) as opened:
        cloud = decode_cloud(opened, layout)
    return cloud if frame is None else cloud.replace(frame=frame)


def decode_cloud(source: Input, spec: Spec | None) -> PointCloud:
    try:
        kind = _checked_kind(source, spec)
        data = source.everything()
        if source.cut_off:
            raise DecodeError(f"{source.cut_off}; get another copy", len(data))
        if kind and source.head.startswith(UTF16_MARKS):
            data = np.frombuffer(decode_text(data.tobytes(), source.name).encode(), np.uint8)
        if kind == "PCD":
            return pcd.read_pcd(data, source.name, spec)
        if spec is not None:
            from sensorio.formats.raw.points import cloud_from_records

            return cloud_from_records(data, spec, source.name)
        return ply.read_ply(data, source.name) if kind == "PLY" else las.read_las(data, source.name)
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, error.file or source.name) from error.__cause__


def _checked_kind(source: Input, spec: Spec | None) -> str | None:
    """Return PCD, PLY or LAS, or None for bare records. Refuse anything else."""
    if is_pcap(source.head):
        raise DecodeError("this is a network capture, which holds many sweeps; read it with sensorio.read_sweeps")
    if container := bag_kind(source.head):
        raise DecodeError(
            f"this is a recording ({container}), which holds many messages; open it with sensorio.open_bag"
        )
    kind = cloud_kind(source.head)
    if kind is None and spec is None:
        raise DecodeError(_HEADERLESS if source.head else "the file is empty; get another copy")
    if kind in ("PLY", "LAS") and spec is not None:
        raise UsageError(f"{source.name} is a {kind} file, which describes itself; leave out the spec")
    return kind
