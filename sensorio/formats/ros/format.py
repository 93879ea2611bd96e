"""Recognise ROS 1 bags, ROS 2 bags and MCAP files, from their first bytes or the names in their folder."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from sensorio.formats.base import Format, Match, Option, Reader
from sensorio.formats.ros.magic import BAG_NAME, bag_kind

if TYPE_CHECKING:
    from sensorio.files.input import Input
    from sensorio.spec.load.api import SpecLike

_TIME = Option(
    "For a ROS bag: header or recording, for all topics or one.", dict, ("header", "recording"), "[TOPIC=]KIND"
)


class RosBag(Format):
    """A folder of .msg files may stand for a bag's spec. A true spec reads a bag file as bytes like any other."""

    title = "a ROS recording"
    options: ClassVar = {"time": _TIME}
    kinds = ("table", "clouds", "images", "poses")
    extra = "ros"
    indexed = True
    companions = ("metadata.yaml",)

    def sniff(self, source: Input, spec: SpecLike | None) -> Match:
        has_definitions = isinstance(spec, str | os.PathLike) and os.path.isdir(spec)  # noqa: PTH112 - it never raises.
        return Match.MAGIC if bag_kind(source.head) and (spec is None or has_definitions) else Match.NONE

    def open(self, source: Input, spec: SpecLike | None, time: dict[str, str] | None = None) -> Reader:
        from sensorio.formats.ros.reader import BagReader

        return BagReader(source, spec, time)

    def folder_files(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if BAG_NAME.fullmatch(name)]

    def overview(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {**options, "time": {"*": "recording", **_TIME.convert("time", options.get("time") or {})}}
