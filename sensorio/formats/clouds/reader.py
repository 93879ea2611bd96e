"""A file of points as a series of one cloud, and as a table with a row for each point."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from sensorio.decode.ledger import Ledger
from sensorio.decode.selection import Choice
from sensorio.files.input import Input
from sensorio.formats.base import LoadedSeries, Reader, Series, StreamInfo, select_tables
from sensorio.formats.clouds.api import decode_cloud
from sensorio.formats.clouds.magic import cloud_kind
from sensorio.formats.raw.reader import SpecReader
from sensorio.formats.raw.recognition import choose_spec
from sensorio.geometry.cloud import PointCloud
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.model import Spec
from sensorio.table.column import Column
from sensorio.table.log import Log
from sensorio.table.table import Table

POINTS = "points"


def cloud_reader(source: Input, given: SpecLike | None) -> Reader:
    if given is None:
        return CloudReader(source, None)
    spec = load_spec(given)
    if cloud_kind(source.head) and not spec.header:
        return CloudReader(source, spec)
    return RecordCloudReader(source, choose_spec(source, spec))


def _one_cloud(cloud: PointCloud) -> Series:
    return LoadedSeries([cloud], None if cloud.time is None else np.array([cloud.time]))


class RecordCloudReader(SpecReader):
    """Bare records. Their table is that of the spec, which keeps the valid records of a damaged file."""

    def streams(self) -> Mapping[str, StreamInfo]:
        return {self.name: StreamInfo("clouds", None, self.spec.points.frame if self.spec.points else None)}

    def series(self, name: str) -> Series:
        return _one_cloud(decode_cloud(self.source, self.spec)) if name == self.name else super().series(name)


class CloudReader(Reader):
    """PCD, PLY or LAS. Other elements of a PLY, such as its faces, are only in the cloud."""

    def __init__(self, source: Input, spec: Spec | None) -> None:
        super().__init__(source)
        self.name = cloud_kind(source.head) or ""
        self._point_spec = spec

    @cached_property
    def _cloud(self) -> PointCloud:
        return decode_cloud(self.source, self._point_spec)

    def streams(self) -> Mapping[str, StreamInfo]:
        return {POINTS: StreamInfo("clouds", None, self._cloud.frame)}

    def series(self, name: str) -> Series:
        return _one_cloud(self._cloud) if name == POINTS else super().series(name)

    def parts(self, select: Choice, chunk_size: int | None) -> Iterator[Log]:
        cloud = self._cloud
        ledger = Ledger()
        ledger.counts[POINTS] = len(cloud)
        columns = {}
        for name in cloud.fields:
            values = cloud[name]
            if values.dtype == object:
                ledger.warnings[f"'{name}' has lists of varying length, which only read_cloud returns"] = len(cloud)
            else:
                columns[name] = Column(np.ascontiguousarray(values), "bool" if values.dtype == bool else "number")
        table = Table(POINTS, columns, len(cloud), cloud.point_times)
        yield Log(select_tables({POINTS: table}, select), ledger.close(self.source.length or 0, True), cloud.header)
