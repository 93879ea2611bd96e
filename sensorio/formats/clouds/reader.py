"""A file of points as a series of one cloud, and as a table with a row for each point."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from sensorio.base.errors import warn
from sensorio.files.input import Input
from sensorio.formats.base import LoadedSeries, Reader, Series, StreamInfo
from sensorio.formats.clouds.api import decode_cloud
from sensorio.formats.clouds.format import cloud_kind
from sensorio.formats.raw.reader import SpecReader
from sensorio.formats.raw.recognition import choose_spec
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.model import Spec
from sensorio.table.column import Column
from sensorio.table.table import Table

POINTS = "points"


def cloud_reader(source: Input, given: SpecLike | None) -> Reader:
    if given is None:
        return CloudReader(source, None)
    spec = load_spec(given)
    if cloud_kind(source.head) and not spec.header:
        return CloudReader(source, spec)
    return RecordCloudReader(source, choose_spec(source, spec))


class _OneCloud(Reader):
    point_spec: Spec | None
    table_name: str

    @cached_property
    def cloud(self) -> PointCloud:
        return decode_cloud(self.source, self.point_spec)

    def streams(self) -> Mapping[str, StreamInfo]:
        return {self.table_name: StreamInfo("clouds", None, self.cloud.frame)}

    def series(self, name: str) -> Series:
        if name != self.table_name:
            return super().series(name)
        return LoadedSeries([self.cloud], None if self.cloud.time is None else np.array([self.cloud.time]))


class RecordCloudReader(_OneCloud, SpecReader):
    """Bare records. Their table is that of the spec, which keeps the valid records of a damaged file."""

    def __init__(self, source: Input, spec: Spec) -> None:
        super().__init__(source, spec)
        self.point_spec = spec
        self.table_name = spec.name


class CloudReader(_OneCloud):
    """PCD, PLY or LAS. Other elements of a PLY, such as its faces, are only in the cloud."""

    table_name = POINTS

    def __init__(self, source: Input, spec: Spec | None) -> None:
        super().__init__(source)
        self.point_spec = spec
        self.name = cloud_kind(source.head) or ""

    def decode(self, data: bytes) -> Mapping[str, Table]:
        cloud = decode_cloud(self.source, self.point_spec, np.frombuffer(data, np.uint8))
        columns = {}
        for name in cloud.fields:
            values = cloud[name]
            if values.dtype == object:
                warn(f"{self.source.name}: '{name}' has lists of varying length, and is left out; use read_cloud")
            else:
                columns[name] = Column(values, "bool" if values.dtype == bool else "number")
        return {POINTS: Table(POINTS, columns, len(cloud), cloud.point_times)}
