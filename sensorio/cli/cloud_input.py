"""Take one point cloud from a file of any kind."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sensorio.base.errors import DecodeError, UsageError, listing, plural
from sensorio.cli.inputs import open_file

if TYPE_CHECKING:
    from sensorio.geometry.cloud import PointCloud


def choose_cloud(
    file: str, spec: str | None, *, topic: str | None, index: int | None, port: int | None
) -> tuple[PointCloud, str]:
    """Give the cloud and, if the file holds a series, words for which one it is."""
    from sensorio.formats.clouds.api import read_cloud
    from sensorio.formats.pcap.magic import is_pcap
    from sensorio.formats.ros.format import bag_kind

    source: str | memoryview = file
    head, folder = b"", os.path.isdir(file)  # noqa: PTH112 - Path.is_dir raises on a long name.
    if not folder:
        with open_file(file) as opened:
            head = opened.head
            if opened.size is None:  # A pipe can be read only once.
                source = opened.everything().data
                if opened.cut_off:
                    raise DecodeError(f"{opened.cut_off}; get another copy", file=opened.name)

    if folder or bag_kind(head):
        _refuse(file, "a bag", spec=spec, port=port)
        if source is not file:
            raise UsageError(f"{file} is a bag, which cannot be viewed from a pipe; name its file")
        return _from_bag(file, topic, index)
    if is_pcap(head):
        from sensorio.formats.velodyne.reader import read_sweeps

        _refuse(file, "a pcap", spec=spec, topic=topic)
        sweeps = read_sweeps(source, port=port)
        first_whole = int(sweeps.complete.argmax()) if len(sweeps) else 0
        return _pick(file, sweeps, first_whole if index is None else index, "sweep")
    _refuse(file, "a single cloud", topic=topic, index=index, port=port)
    try:
        return read_cloud(source, spec), ""
    except DecodeError as error:
        raise DecodeError(re.sub(r"\bspec='(.+?)'", r"--spec \1", error.message), error.offset, error.file) from error


def _from_bag(file: str, topic: str | None, index: int | None) -> tuple[PointCloud, str]:
    from sensorio.formats.ros.layout import CLOUD
    from sensorio.formats.ros.reader import open_bag

    bag = open_bag(file)
    if topic is None:
        topics = [name for name, info in bag.topics.items() if info.type == CLOUD and info.messages]
        if not topics:
            raise UsageError(f"{file} has no topic of point clouds; `sensorio info` lists what it has")
        if len(topics) > 1:
            raise UsageError(f"{file} has several topics of point clouds; give --topic one of {listing(topics)}")
        (topic,) = topics
    cloud, which = _pick(f"{topic} in {file}", bag.clouds(topic), index or 0, "message")
    return cloud, f"{topic} {which}"


def _refuse(file: str, kind: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise UsageError(f"{file} is {kind}; leave out --{name}")


def _pick(where: str, series: Sequence[PointCloud], index: int, noun: str) -> tuple[PointCloud, str]:
    if not -len(series) <= index < len(series):
        advice = f"give an --index from 0 to {len(series) - 1}" if len(series) else "check that the sensor was sending"
        raise UsageError(f"{where} has {plural(len(series), noun)}; {advice}")
    return series[index], f"{noun} {index % len(series)} of {len(series)}"
