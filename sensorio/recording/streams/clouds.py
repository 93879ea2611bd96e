"""Streams of point clouds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Node
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.transform import Transform
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.files import locate, spec_of
from sensorio.recording.streams.items import of_files, of_topic
from sensorio.recording.streams.model import Opened
from sensorio.recording.streams.row_steps import shaped
from sensorio.recording.streams.shared import SharedReads
from sensorio.spec.model import PointTime


@dataclass(frozen=True)
class CloudStream:
    """The first cloud gives the frame and the fixed links, and shows whether `point_time` fits."""

    keys: ClassVar = ("frame", "point_time")
    frame: str | None
    point_time: PointTime | None

    @classmethod
    def load(cls, section: Section, folder: Path) -> CloudStream:
        point_time = section.get("point_time", partial(_point_time, section.reader), None)
        return cls(section.get("frame", read.text, None), point_time)

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        found = locate(source)
        point_time = self.point_time
        if found.format.one_item:
            spec = spec_of(source)
            load = partial(found.format.load, spec=spec, **source.options_of(found.format))
            table, items, files = of_files(source, found, load)
            in_spec = spec.points.time if spec and spec.points else None
            if in_spec and in_spec.origin == "stamp" and source.times:
                point_time = point_time or in_spec
        else:
            table, items, files = of_topic(source, found, shared.topic(source, found))
        if point_time and point_time.origin == "stamp" and table.time is None:
            raise source.error("point_time", "point times count from the cloud's stamp, and it has none; add times:")
        items = replace(items, finish=partial(_as_declared, self.frame, point_time), time=table.time)
        opened = Opened("clouds", table, items, self.frame, files=files)
        if len(items):
            with source.blaming("point_time" if self.point_time else "path"):
                first = items[0]
            opened = replace(opened, frame=first.frame, links=tuple(first.transforms))
        return shaped(source, opened)


def _point_time(reader: ConfigReader, node: Node, what: str) -> PointTime:
    section = reader.section(node, what, ("field", "unit", "origin"))
    origin = "stamp if it counts from the cloud's time, or epoch if from the clock's zero"
    return PointTime(
        section.need("field", read.text, "t"),
        section.need("unit", read.time_unit, "ns"),
        section.need("origin", read.choice("stamp", "epoch"), origin),
    )


def _as_declared(frame: str | None, point_time: PointTime | None, cloud: PointCloud, time: int | None) -> PointCloud:
    if time not in (None, cloud.time):
        cloud = cloud.replace(time=time)
    if frame not in (None, cloud.frame):
        names = {cloud.frame: frame}  # Its extrinsics follow it to its new name.
        links = [
            Transform(link.matrix, names.get(link.source) or link.source, names.get(link.target) or link.target)
            for link in cloud.transforms
        ]
        cloud = cloud.replace(frame=frame, transforms=tuple(links))
    if point_time is None or (point_time.origin == "stamp" and cloud.time is None):
        return cloud
    return cloud.with_point_times(point_time.field, unit=point_time.unit, origin=point_time.origin)
