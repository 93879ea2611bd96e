"""A sample's pictures: of one camera or a stack of them, with the matrices that put points on them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, SpecError, listing, suggest
from sensorio.base.times import NO_TIME
from sensorio.cache.buffers import BatchBuffers
from sensorio.config import convert as read
from sensorio.geometry.camera import Camera
from sensorio.recording.inputs.scene import options as option
from sensorio.recording.inputs.scene.cloud import CloudInput, named_points
from sensorio.recording.inputs.scene.frames import FoundFrames, FrameFinder, combine, lacking
from sensorio.recording.inputs.scene.image_source import PictureSource
from sensorio.recording.inputs.scene.pixels import Pixels
from sensorio.recording.motion import FrameRoute
from sensorio.vision.resize import FITS, Resize, Size, distorts

if TYPE_CHECKING:
    from sensorio.alignment.matching import Query
    from sensorio.recording.inputs.base import Context, InputPlan

_MOST_TERMS = 8
InputArrays = tuple[dict[str, Array], Array, Array, dict[str, Array]]
"""An input's own key of a sample or a batch, and its `valid`, `age` and `calibration`."""


@dataclass
class View:
    """One camera's part of a sample. One that is not valid has a zero image and NaN matrices.

    Attributes:
        image: (height, width, channel), undistorted and resized, in its stored type. It may be shared: do not write to it.
        age: The sample's time minus the image's, in nanoseconds.
        intrinsics: 3x3, for `image`. None if the camera is not calibrated.
        lidar_to_camera: 4x4, from the delivered points to the camera at its own time. None if there are no points.
        resize: How the stream's image, whose size is `resize.source`, was brought to the input's. None if not valid.
    """

    image: Array
    valid: bool
    age: int
    intrinsics: Array | None
    lidar_to_camera: Array | None
    resize: Resize | None = None


class ImageInput:
    """Reads an image input's keys, and checks them against the rig and the first image of each stream.

    Attributes:
        points: The cloud input that the matrices start from, if any.
        frames: Those of its cameras, if they are calibrated.
        pictures: Its images are 8-bit pictures, and not measurements.
        distorted: Its samples carry distortion terms that bend the image.
    """

    def __init__(self, plan: InputPlan, context: Context, clouds: Mapping[str, CloudInput]) -> None:
        section = self._section = plan.section
        self.name, self._stacked = plan.name, "streams" in section
        self.finders = [FrameFinder(plan, context, name) for name in plan.streams]
        self._place = option.place_of(section, "stream", "streams")
        size = section.get("size", option.size, None)
        fit = section.get("fit", read.choice(*FITS), "stretch")
        if "size" not in section:
            section.refuse(["fit"], "it has no 'size' to fit the images to")
        self._undistort = section.get("undistort", read.flag, True)
        firsts = [np.atleast_3d(finder.items[0]) for finder in self.finders]
        self._size = size or (firsts[0].shape[1], firsts[0].shape[0])
        self._buffers = BatchBuffers()
        self._pixels = Pixels.load(section, firsts[0])
        self._cameras = self._calibrated(context, firsts)
        self.frames, self.pictures = tuple(own.frame for own in self._cameras), self._pixels.scale is None
        self.distorted = not self._undistort and any(map(distorts, self._cameras))
        blank = np.zeros((*self._size[::-1], firsts[0].shape[2]), firsts[0].dtype)
        self._sources = [
            PictureSource(
                self.name,
                finder,
                blank,
                fit if size else None,
                self._cameras[index] if self._cameras else None,
                undistort=self._undistort,
                blend=self._pixels.scale is None,
            )
            for index, finder in enumerate(self.finders)
        ]
        with option.blaming(self._place):
            for source, first in zip(self._sources, firsts, strict=True):
                source.check(0, first)
        self.points = self._choose_points(clouds, causal=context.causal and not plan.target, target=plan.target)
        self._routes = [self._route(self.points, camera) for camera in self._cameras] if self.points else []
        self.channels, self.steps = self._pixels.channels, len(self.finders) * 32
        for source in self._sources:
            source.use_cache()

    def _calibrated(self, context: Context, firsts: list[Array]) -> list[Camera]:
        """Give a camera for every stream, or none at all. One with no size takes that of its first image."""
        section, known = self._section, context.rig.cameras
        stated = section.get("calibrated", read.flag, None)
        framed = any(finder.names_frame or finder.frame in known for finder in self.finders)
        asked = "undistort" in section or section.get("points", read.text, "none") != "none"
        if not (stated if stated is not None else asked or (framed and bool(known))):
            return []
        for finder in self.finders:
            if finder.frame not in known:
                raise SpecError.at(
                    self._place,
                    f"{finder.blame}no camera is calibrated in the frame '{finder.frame}'; {suggest(finder.frame, known)}. Give "
                    f"the stream its camera's 'frame', or add calibrated: false to {section.what}",
                )
        cameras = [known[finder.frame] for finder in self.finders]
        return [own.replace(size=own.size or first.shape[1::-1]) for own, first in zip(cameras, firsts, strict=True)]

    def _choose_points(self, clouds: Mapping[str, CloudInput], *, causal: bool, target: bool) -> CloudInput | None:
        section = self._section
        name = section.get("points", read.text, None)
        if not self._cameras:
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
        return named_points(section, name, clouds, causal=causal)

    def _route(self, points: CloudInput, camera: Camera) -> FrameRoute:
        try:
            return points.join(points.frame, camera.frame)
        except GeometryError as error:
            raise SpecError.at(
                self._place,
                f"{self._section.what} cannot place '{points.name}', which is in '{points.frame}', in the camera "
                f"'{camera.frame}' ({error}). Join them under 'transforms', or go without by adding points: none",
            ) from None

    @property
    def size(self) -> Size:
        """The width and height of the delivered pictures."""
        return self._size

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one sample: the cameras if they are stacked, the channels, the height and the width."""
        return (*[len(self.finders)] * self._stacked, len(self.channels), *self._size[::-1])

    def lens(self, index: int) -> Camera | None:
        """Give a stream's camera, if its distortion is taken out of the pictures."""
        return self._sources[index].lens

    def find(self, query: Query, index: int) -> FoundFrames:
        found = self.finders[index].last(query, 1)
        if self.points:
            found.valid &= self._routes[index].covers(query.time + self.points.at, found.times[:, 0], query.time)
        return found

    def survey(self, query: Query) -> tuple[Array, Array, Array]:
        found = [self.find(query, index) for index in range(len(self.finders))]
        return combine(query, found, [(0, 0)] * len(found))

    def why_incomplete(self) -> str:
        poses = lacking(self._routes, self.points.hold) if self.points else []
        return ", or ".join([cause for finder in self.finders for cause in finder.why_not()] + poses)

    def load(self, query: Query, *, pixels: bool = True) -> list[list[View]]:
        """Give each sample's views. Without `pixels` their images are blank, for a caller that has them from `batch`."""
        cameras = [self._views(query, index, pixels=pixels) for index in range(len(self.finders))]
        return [list(views) for views in zip(*cameras, strict=True)]

    def _match(self, query: Query, index: int) -> tuple[FoundFrames, Array, Array | None]:
        """Give what was found, its rows with -1 for none, and `lidar_to_camera`."""
        found, chains = self.find(query, index), None
        if self.points:
            chains = self._routes[index].matrices(query.time + self.points.at, found.times[:, 0], query.time)
            chains[~found.valid] = np.nan
        return found, np.where(found.valid, found.rows[:, 0], -1), chains

    def _views(self, query: Query, index: int, *, pixels: bool) -> list[View]:
        found, rows, chains = self._match(query, index)
        pictures = {row: self._sources[index].picture(row, pixels=pixels) for row in dict.fromkeys(rows.tolist())}
        return [
            View(
                pictures[row][0],
                row >= 0,
                found.age(sample),
                self._intrinsics(index, pictures[row][1]) if self._cameras else None,
                None if chains is None else chains[sample],
                pictures[row][1],
            )
            for sample, row in enumerate(rows.tolist())
        ]

    def _intrinsics(self, index: int, resize: Resize | None) -> Array:
        return np.full((3, 3), np.nan) if resize is None else resize.matrix @ self._cameras[index].matrix

    def arrays(self, views: list[View]) -> InputArrays:
        """Give one sample."""
        valid = np.array([view.valid for view in views])
        calibration = self._calibration(
            valid, [view.intrinsics for view in views], [view.lidar_to_camera for view in views]
        )
        images = self._pixels.stack([view.image for view in views], valid)
        return self._parts(images, valid, np.array([view.age for view in views], np.int64), calibration)

    @property
    def batch_form(self) -> tuple[Any, ...] | None:
        """What decides the keys and shapes that `batch` gives, or None if the input is not cached."""
        if any(source.cached is None for source in self._sources):
            return None
        matrices = bool(self._cameras), bool(self.points), self._undistort
        return self._size, self._stacked, len(self.finders), self._pixels.dtype, *matrices

    def batch(self, query: Query) -> InputArrays:
        """Give what `arrays` would for all samples, stacked, and copy each image once. The input must be cached."""
        matches = [self._match(query, index) for index in range(len(self.finders))]
        rows = np.stack([own for _, own, _ in matches], axis=1)
        valid, ages = rows >= 0, np.stack([found.ages for found, _, _ in matches], axis=1)
        stored = [source.planes(own) for source, own in zip(self._sources, rows.T, strict=True)]
        if len(stored) == 1 and self._pixels.dtype == "uint8":
            images = self._buffers.take(stored[0], rows[:, 0])[:, None]
            images[~valid] = 0
        else:
            flat = [
                own[row].transpose(1, 2, 0) for each in rows.tolist() for own, row in zip(stored, each, strict=True)
            ]
            images = self._pixels.stack(flat, valid.ravel()).reshape(*rows.shape, *stored[0].shape[1:])
        matrices = [
            self._intrinsics(index, self._sources[index].resize(own.size)) for index, own in enumerate(self._cameras)
        ]
        calibration = self._calibration(
            valid,
            np.where(valid[..., None, None], matrices, np.nan) if matrices else None,
            np.stack([own for *_, own in matches if own is not None], axis=1) if self.points else None,
        )
        return self._parts(images, valid, np.where(valid, ages, NO_TIME), calibration)

    def _calibration(self, valid: Array, intrinsics: Any, chains: Any) -> dict[str, Array]:
        """`valid` is (camera,) or (sample, camera), and the matrices have the same first axes."""
        calibration: dict[str, Array] = {}
        if self._cameras:
            calibration["intrinsics"] = np.array(intrinsics)
        if self.points:
            calibration["lidar_to_camera"] = np.array(chains)
        if self._cameras and not self._undistort:
            terms = [(*camera.distortion, *[0.0] * _MOST_TERMS)[:_MOST_TERMS] for camera in self._cameras]
            # A camera that augmentation dropped is not valid, and yet keeps its calibration.
            calibration["distortion"] = np.where(np.isnan(calibration["intrinsics"][..., 0, :1]), np.nan, terms)
            calibration["fisheye"] = np.resize([camera.model == "fisheye" for camera in self._cameras], valid.shape)
        elif self.points:
            matrices = calibration["lidar_to_image"] = calibration["lidar_to_camera"].copy()
            matrices[..., :3, :] = calibration["intrinsics"] @ matrices[..., :3, :]
        return calibration

    def _parts(self, images: Array, valid: Array, ages: Array, calibration: dict[str, Array]) -> InputArrays:
        """An input of one `stream` has no axis of cameras."""
        pick: Any = ... if self._stacked else (*[slice(None)] * (valid.ndim - 1), 0, ...)
        return {self.name: images[pick]}, valid[pick], ages[pick], {key: own[pick] for key, own in calibration.items()}
