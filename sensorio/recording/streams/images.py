"""Streams of images."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, cast

from sensorio.base.arrays import Array
from sensorio.base.errors import UnknownNameError
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Node, Text
from sensorio.geometry.camera import Camera
from sensorio.geometry.transform import Transform
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.files import StreamFiles, locate
from sensorio.recording.streams.items import of_files, of_topic
from sensorio.recording.streams.model import Opened
from sensorio.recording.streams.row_steps import shaped
from sensorio.recording.streams.shared import SharedReads, Topic
from sensorio.vision.images import MODES, Mode, in_mode


@dataclass(frozen=True)
class CameraTopic:
    """The topic that calibrates an image topic. `first` is that of the first camera of a stereo pair."""

    topic: str
    rectified: bool | None = None
    first: str | None = None

    def camera_of(self, images: Topic) -> tuple[Camera, tuple[Transform, ...]]:
        """Return the camera and the links into its frame, from the first file that has them."""
        *earlier, last = images.all_readers
        for reader in earlier:
            with contextlib.suppress(UnknownNameError):
                return reader.camera(images.name, self.topic, self.rectified, self.first)
        return last.camera(images.name, self.topic, self.rectified, self.first)


@dataclass(frozen=True)
class ImageStream:
    """`frame` names the camera in the calibration."""

    keys: ClassVar = ("frame", "mode", "camera_info")
    frame: str | None
    mode: Mode | None
    camera_info: CameraTopic | None

    @classmethod
    def load(cls, section: Section, folder: Path) -> ImageStream:
        camera_info = section.get("camera_info", partial(_camera_topic, section.reader), None)
        return cls(section.get("frame", read.text, None), section.get("mode", _mode, None), camera_info)

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        found = locate(source)
        if found.format.one_item:
            return shaped(source, self._of_files(source, found))
        topic = shared.topic(source, found)
        table, items, files = of_topic(source, found, topic)
        opened = Opened("images", table, replace(items, finish=self._in_mode), self.frame, files=files)
        if self.camera_info:
            with source.blaming("camera_info"):
                opened = self._with_camera(opened, *self.camera_info.camera_of(topic))
        return shaped(source, opened)

    def _of_files(self, source: StreamPlan, found: StreamFiles) -> Opened:
        if self.camera_info:
            raise source.error("camera_info", "'camera_info' has no meaning for image files; use 'calibration'")
        options = source.options_of(found.format)
        if "orientation" in found.format.options and (self.frame or source.calibrated):
            options.setdefault("orientation", "refuse")  # A calibration fits only one way up.
        if "mode" in options:
            options["mode"] = self.mode
        table, items, files = of_files(source, found, partial(found.format.load, **options))
        if "mode" not in found.format.options:
            items = replace(items, finish=self._in_mode)
        return Opened("images", table, items, self.frame, files=files)

    def _in_mode(self, pixels: Array, time: int | None) -> Array:
        return in_mode(pixels, self.mode)

    def _with_camera(self, opened: Opened, camera: Camera, links: tuple[Transform, ...]) -> Opened:
        if self.frame:
            links = tuple(Transform(link.matrix, link.source, self.frame) for link in links)
            camera = Camera(
                camera.matrix, frame=self.frame, size=camera.size, model=camera.model, distortion=camera.distortion
            )
        return replace(opened, frame=camera.frame, camera=camera, links=links)


def _mode(node: Node, what: str) -> Mode:
    return "grey" if read.text(node, what).lower() == "gray" else cast(Mode, read.choice(*MODES)(node, what))


def _camera_topic(reader: ConfigReader, node: Node, what: str) -> CameraTopic:
    if isinstance(node, Text):
        return CameraTopic(read.text(node, what))
    section = reader.section(node, what, ("topic", "rectified", "first"))
    topic = section.need("topic", read.text, "/front/camera_info")
    return CameraTopic(topic, section.get("rectified", read.flag, None), section.get("first", read.text, None))
