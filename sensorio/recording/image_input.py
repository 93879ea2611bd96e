"""A sample's pictures: of one camera or a stack of them, with the matrices that put points on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from sensorio.base.errors import GeometryError, SpecError, listing, suggest
from sensorio.decode.arrays import Array
from sensorio.geometry.camera import Camera
from sensorio.recording import scene_options as option
from sensorio.recording.cloud_input import CloudInput
from sensorio.recording.scene_feed import Feed, Found, combine, lacking
from sensorio.recording.scene_motion import Route
from sensorio.recording.scene_pixels import Pixels
from sensorio.spec import reader as read
from sensorio.vision.resizing import FITS, Resize, distorts, undistort_image

if TYPE_CHECKING:
    from sensorio.alignment.matching import Query
    from sensorio.recording.inputs import Context, InputPlan

_MOST_TERMS = 8


@dataclass
class View:
    """One camera's part of a sample. One that is not valid has a zero image and NaN matrices.

    Attributes:
        image: (height, width, channel), undistorted and resized, in its stored type. It may be shared: do not write to it.
        age: The sample's time minus the image's, in nanoseconds.
        intrinsics: 3x3, for `image`. None if the camera is not calibrated.
        lidar_to_camera: 4x4, from the delivered points to the camera at its own time. None if there are no points.
    """

    image: Array
    valid: bool
    age: int
    intrinsics: Array | None
    lidar_to_camera: Array | None


class ImageInput:
    """Reads an image input's keys, and checks them against the rig and the first image of each stream.

    Attributes:
        points: The cloud input that the matrices start from, if any.
    """

    def __init__(self, plan: InputPlan, context: Context, clouds: Mapping[str, CloudInput]) -> None:
        section = self._section = plan.section
        self.name, self._stacked = plan.name, "streams" in section
        self._feeds = [Feed(plan, context, name) for name in plan.streams]
        self._place = option.place_of(section, "stream", "streams")
        size = section.get("size", option.size, None)
        self._any_size = size is not None
        self._fit = section.get("fit", read.choice(*FITS), "stretch")
        if "size" not in section:
            section.refuse(["fit"], "it has no 'size' to fit the images to")
        self._undistort = section.get("undistort", read.flag, True)
        firsts = [np.atleast_3d(feed.items[0]) for feed in self._feeds]
        self._shape, self._type = firsts[0].shape, firsts[0].dtype
        self._size = size or (self._shape[1], self._shape[0])
        self._pixels = Pixels.load(section, firsts[0])
        self._cameras = self._calibrated(context, firsts)
        with option.blaming(self._place):
            for index, first in enumerate(firsts):
                self._check(index, 0, first)
        self.points = self._choose_points(clouds, causal=context.causal and not plan.target, target=plan.target)
        self._routes = [self._route(self.points, camera) for camera in self._cameras] if self.points else []
        self.channels, self.steps = self._pixels.channels, len(self._feeds) * 32

    def _calibrated(self, context: Context, firsts: list[Array]) -> list[Camera]:
        """Give a camera for every stream, or none at all. One with no size takes that of its first image."""
        section, known = self._section, context.rig.cameras
        stated = section.get("calibrated", read.flag, None)
        framed = any(feed.names_frame or feed.frame in known for feed in self._feeds)
        asked = "undistort" in section or section.get("points", read.text, "none") != "none"
        if not (stated if stated is not None else asked or (framed and bool(known))):
            return []
        for feed in self._feeds:
            if feed.frame not in known:
                raise SpecError.at(
                    self._place,
                    f"{feed.blame}no camera is calibrated in the frame '{feed.frame}'; {suggest(feed.frame, known)}. Give "
                    f"the stream its camera's 'frame', or add calibrated: false to {section.what}",
                )
        cameras = [known[feed.frame] for feed in self._feeds]
        return [own.replace(size=own.size or first.shape[1::-1]) for own, first in zip(cameras, firsts, strict=True)]

    def _choose_points(self, clouds: Mapping[str, CloudInput], *, causal: bool, target: bool) -> CloudInput | None:
        section = self._section
        name = section.get("points", read.text, None)
        if not self._cameras or (name == "none" and name not in clouds):
            return None
        if name is None:
            choices = [own for own in clouds.values() if target or not own.target]
            if len(choices) > 1:
                raise SpecError.at(
                    section.pairs.place,
                    f"{section.what} could give its matrices for {listing(own.name for own in choices)}; "
                    f"choose with points: {choices[0].name}, or points: none",
                )
            return choices[0] if choices else None
        if name not in clouds:
            raise SpecError.at(
                section["points"].place, f"there is no cloud input '{name}'; {suggest(name, [*clouds, 'none'])}"
            )
        if causal and clouds[name].target:
            raise SpecError.at(
                section["points"].place, f"'{name}' is a target, whose poses a causal input may not read; name an input"
            )
        return clouds[name]

    def _route(self, points: CloudInput, camera: Camera) -> Route:
        try:
            return points.join(points.frame, camera.frame)
        except GeometryError as error:
            raise SpecError.at(
                self._place,
                f"{self._section.what} cannot place '{points.name}', which is in '{points.frame}', in the camera "
                f"'{camera.frame}' ({error}). Join them under 'transforms', or go without by adding points: none",
            ) from None

    def _check(self, index: int, row: int, image: Array) -> None:
        height, width, channels = image.shape
        found = f"image {row} of stream '{self._feeds[index].name}'"
        if (channels, image.dtype) != (self._shape[2], self._type):
            raise GeometryError(
                f"{found} has {channels} x {image.dtype} in a pixel, and the first of input '{self.name}' has "
                f"{self._shape[2]} x {self._type}; keep each kind of image in a stream and an input of its own"
            )
        if self._cameras and (camera := self._cameras[index]).size and camera.size != (width, height):
            raise GeometryError(
                f"{found} is {width}x{height}, but camera '{camera.frame}' is calibrated for "
                f"{camera.size[0]}x{camera.size[1]}; use the images or the calibration that belong together"
            )
        if not self._any_size and (width, height) != self._size:
            size = f"{self._size[0]}x{self._size[1]}"
            raise GeometryError(
                f"{found} is {width}x{height}, and the first of input '{self.name}' is {size}; add size: {size}"
            )

    def _find(self, query: Query, index: int) -> Found:
        found = self._feeds[index].last(query, 1)
        if self.points:
            found.valid &= self._routes[index].covers(query.time + self.points.at, found.times[:, 0], query.time)
        return found

    def survey(self, query: Query) -> tuple[Array, Array, Array]:
        found = [self._find(query, index) for index in range(len(self._feeds))]
        return combine(query, found, [(0, 0)] * len(found))

    def why_incomplete(self) -> str:
        poses = lacking(self._routes, self.points.hold) if self.points else []
        return ", or ".join([cause for feed in self._feeds for cause in feed.why_not()] + poses)

    def load(self, query: Query) -> list[list[View]]:
        """Give each sample's views."""
        cameras = [self._views(query, index) for index in range(len(self._feeds))]
        return [list(views) for views in zip(*cameras, strict=True)]

    def _views(self, query: Query, index: int) -> list[View]:
        found, chains = self._find(query, index), None
        if self.points:
            chains = self._routes[index].matrices(query.time + self.points.at, found.times[:, 0], query.time)
            chains[~found.valid] = np.nan
        rows = np.where(found.valid, found.rows[:, 0], -1).tolist()
        pictures = {row: self._picture(index, row) for row in dict.fromkeys(rows)}
        return [
            View(
                pictures[row][0],
                row >= 0,
                found.age(sample),
                pictures[row][1] @ self._cameras[index].matrix if self._cameras else None,
                None if chains is None else chains[sample],
            )
            for sample, row in enumerate(rows)
        ]

    def _picture(self, index: int, row: int) -> tuple[Array, Array]:
        """Give an image at the input's size, and the matrix of its resizing."""
        if row < 0:
            return np.zeros((*self._size[::-1], self._shape[2]), self._type), np.full((3, 3), np.nan)
        image, blend = np.atleast_3d(self._feeds[index].items[row]), self._pixels.scale is None
        self._check(index, row, image)
        if self._cameras and self._undistort and distorts(self._cameras[index]):
            image = undistort_image(image, self._cameras[index], blend=blend)
        resize = Resize.fitting((image.shape[1], image.shape[0]), self._size, self._fit)
        return resize.apply(image, blend=blend), resize.matrix

    def arrays(self, views: list[View]) -> tuple[dict[str, Array], Array, Array, dict[str, Array]]:
        """Give the input's own key of a sample, and its `valid`, `age` and `calibration`."""
        valid = np.array([view.valid for view in views])
        calibration: dict[str, Array] = {}
        if self._cameras:
            calibration["intrinsics"] = np.array([view.intrinsics for view in views])
        if self.points:
            calibration["lidar_to_camera"] = np.array([view.lidar_to_camera for view in views])
        if self._cameras and not self._undistort:
            terms = [(*camera.distortion, *[0.0] * _MOST_TERMS)[:_MOST_TERMS] for camera in self._cameras]
            calibration["distortion"] = np.where(valid[:, None], terms, np.nan)
            calibration["fisheye"] = np.array([camera.model == "fisheye" for camera in self._cameras])
        elif self.points:
            matrices = calibration["lidar_to_image"] = calibration["lidar_to_camera"].copy()
            matrices[:, :3] = calibration["intrinsics"] @ matrices[:, :3]
        images = self._pixels.stack([view.image for view in views], valid)
        pick = slice(None) if self._stacked else (0, ...)
        ages = np.array([view.age for view in views], np.int64)
        return {self.name: images[pick]}, valid[pick], ages[pick], {key: own[pick] for key, own in calibration.items()}
