"""Recognise PCD, PLY and LAS files, and bare records that a spec describes as points."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from sensorio.formats.base import Format, Match, Reader
from sensorio.formats.clouds.magic import cloud_kind

if TYPE_CHECKING:
    from sensorio.files.input import Input, InputLike
    from sensorio.geometry.cloud import PointCloud
    from sensorio.spec.load.api import SpecLike
    from sensorio.spec.model import Spec

_PCD_DATA = re.compile(rb"(?i)[\r\n][ \t]*DATA[ \t]+(?:ascii|binary)")


class CloudFile(Format):
    """One cloud. A spec without `points` reads such a file as bytes like any other."""

    title = "a point cloud"
    suffixes = (".pcd", ".ply", ".las", ".laz")
    kinds = ("clouds",)
    one_item = True

    def sniff(self, source: Input, spec: SpecLike | None) -> Match:
        if spec is not None:
            return Match.CONTENT if getattr(spec, "points", None) else Match.NONE
        kind = cloud_kind(source.head)
        # A text table may start with a heading such as "Type" or "Count" too.
        if kind and (kind != "PCD" or _PCD_DATA.search(source.head.replace(b"\0", b""))):
            return Match.MAGIC
        return super().sniff(source, spec)

    def open(self, source: Input, spec: SpecLike | None) -> Reader:
        from sensorio.formats.clouds.reader import cloud_reader

        return cloud_reader(source, spec)

    def load(self, file: InputLike, spec: SpecLike | None = None, **options: Any) -> PointCloud:
        """Training loads thousands of small files, so this makes no reader."""
        from sensorio.formats.clouds.api import read_cloud

        return read_cloud(file, spec)

    def item_suffixes(self, spec: Spec | None) -> tuple[str, ...]:
        return (*self.suffixes, ".bin", ".dat", ".raw") if spec and spec.points else self.suffixes
