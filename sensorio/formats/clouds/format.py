"""Recognise PCD, PLY and LAS files, and bare records that a spec describes as points."""

from __future__ import annotations

import codecs
import re
from typing import TYPE_CHECKING, Any

from sensorio.files.encoding import ascii_only
from sensorio.formats.base import Format, Match, Reader

if TYPE_CHECKING:
    from sensorio.files.input import Input, InputLike
    from sensorio.geometry.cloud import PointCloud
    from sensorio.spec.load.api import SpecLike
    from sensorio.spec.model import Spec

PCD_KEYS = ("VERSION", "FIELDS", "COLUMNS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_STARTS = {
    "PCD": re.compile(rb"(?i)(?:\s|#[^\r\n]*[\r\n])*+(?:%b)[ \t]" % "|".join(PCD_KEYS).encode()),
    "PLY": re.compile(rb"(?i)\s*ply[ \t]*[\r\n]"),
    "LAS": re.compile(rb"LASF"),
}
_PCD_FIELDS = re.compile(rb"(?im)(?:^|\r)\s*(?:FIELDS|COLUMNS)[ \t]")


def cloud_kind(head: bytes) -> str | None:
    """Return PCD, PLY or LAS, by a file's first bytes."""
    start = ascii_only(head).encode() if head.startswith(UTF16_MARKS) else head.removeprefix(codecs.BOM_UTF8)
    return next((kind for kind, pattern in _STARTS.items() if pattern.match(start)), None)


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
        if kind and (kind != "PCD" or _PCD_FIELDS.search(source.head.replace(b"\0", b""))):
            return Match.MAGIC
        return super().sniff(source, spec)

    def open(self, source: Input, spec: SpecLike | None) -> Reader:
        from sensorio.formats.clouds.reader import cloud_reader

        return cloud_reader(source, spec)

    def load(self, file: InputLike, spec: SpecLike | None = None, **options: Any) -> PointCloud:
        from sensorio.formats.clouds.api import read_cloud

        return read_cloud(file, spec)

    def item_suffixes(self, spec: Spec | None) -> tuple[str, ...]:
        return (*self.suffixes, ".bin", ".dat", ".raw") if spec and spec.points else self.suffixes
