"""Read a file of points, whose format is told from its content."""

from __future__ import annotations

import codecs
import os

import numpy as np

from sensorio.base.errors import DecodeError, FileError, UsageError
from sensorio.base.text import ascii_only, decode_text
from sensorio.clouds import las, pcd, ply
from sensorio.decode.arrays import Array
from sensorio.geometry.cloud import PointCloud
from sensorio.logs.pcap import is_pcap
from sensorio.logs.sources import Source, SourceLike, open_source
from sensorio.spec.loader import SpecLike, load_spec
from sensorio.spec.model import Spec

BAGS = {
    b"#ROSBAG V": "a ROS 1 bag",
    b"\x89MCAP": "an MCAP file",
    b"SQLite format 3\0": "a database, as a ROS 2 bag is",
}
_HEADERLESS = (
    "this is not PCD, PLY or LAS. For bare records, name their layout, which the size cannot tell: "
    "spec='kitti-lidar' (x y z reflectance), spec='nuscenes-lidar' (x y z intensity ring), or a spec of your own"
)


def read_cloud(source: SourceLike, spec: SpecLike | None = None, *, frame: str | None = None) -> PointCloud:
    """Read a PCD, PLY, LAS or LAZ file, or bare records. Every field keeps its name and type.

    Args:
        source: A path, bytes or a binary file. It may be gzipped.
        spec: The layout of bare records, such as `kitti-lidar`. For a binary PCD, it takes the place of the header's.
        frame: The name of the points' frame, in place of any that the file or spec gives.

    Raises:
        DecodeError: The file is damaged, or holds fewer points than its header claims.
    """
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a long name.
        raise FileError(f"{source} is a folder; name one file of points, or open a ROS 2 bag with sensorio.open_bag")
    layout = None if spec is None else load_spec(spec)
    with open_source(source) as opened:
        try:
            cloud = _read(opened, layout)
        except DecodeError as error:
            raise DecodeError(error.message, error.offset, error.file or opened.name) from error.__cause__
    return cloud if frame is None else cloud.replace(frame=frame)


def _read(source: Source, spec: Spec | None) -> PointCloud:
    head, name = source.head, source.name
    if is_pcap(head):
        raise DecodeError("this is a network capture, which holds many sweeps; read it with sensorio.read_sweeps")
    for mark, kind in BAGS.items():
        if head.startswith(mark):
            raise DecodeError(f"this is {kind}, which holds many messages; open it with sensorio.open_bag")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    start = ascii_only(head).encode() if wide else head
    if pcd.is_pcd(start):
        return pcd.read_pcd(_contents(source, wide), name, spec)
    is_ply = ply.is_ply(start)
    if is_ply or head.startswith(las.MAGIC):
        if spec is not None:
            raise UsageError(
                f"{name} is a {'PLY' if is_ply else 'LAS'} file, which describes itself; leave out the spec"
            )
        return (ply.read_ply if is_ply else las.read_las)(_contents(source, wide), name)
    if spec is None:
        raise DecodeError(_HEADERLESS if head else "the file is empty; get another copy")
    from sensorio.clouds.records import cloud_from_records

    return cloud_from_records(_contents(source), spec, name)


def _contents(source: Source, wide: bool = False) -> Array:
    """Give all the bytes, as UTF-8 if they are `wide` text."""
    data = source.everything()
    if source.cut_off:
        raise DecodeError(f"{source.cut_off}; get another copy", len(data))
    return np.frombuffer(decode_text(data.tobytes(), source.name).encode(), np.uint8) if wide else data
