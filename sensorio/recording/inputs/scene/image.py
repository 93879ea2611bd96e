"""A sample's pictures: of one camera or a stack of them, with the matrices that put points on them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorio.alignment.matching import Query
from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, SpecError, suggest
from sensorio.base.times import NO_TIME
from sensorio.cache.buffers import BatchBuffers
from sensorio.config import convert as read
from sensorio.geometry.camera import Camera
from sensorio.recording.inputs.base import Context, InputPlan
from sensorio.recording.inputs.info import InputInfo
from sensorio.recording.inputs.scene import options as option
from sensorio.recording.inputs.scene.cloud import CloudInput, choose_points
from sensorio.recording.inputs.scene.frames import (
    FoundFrames,
    FrameInput,
    InputArrays,
)
from sensorio.recording.inputs.scene.image_source import PictureSource
from sensorio.recording.inputs.scene.pixels import Pixels
from sensorio.recording.motion import FrameRoute
from sensorio.vision.resize import FITS, Resize, distorts

_MOST_TERMS = 8
IMAGE_KEYS = ("size", "fit", "dtype", "normalize", "scale", "undistort", "points", "calibrated")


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


class ImageInput(FrameInput):
    """Reads an image input's keys, and checks them against the rig and the first image of each stream.

    Attributes:
        points: The cloud input that the matrices start from, if any.
        size: The width and height of the delivered pictures.
    """

    def __init__(self, plan: InputPlan, context: Context) -> None:
        super().__init__(plan, context)
        section = plan.section
        self._stacked = "streams" in section
        self._place = option.place_of(section, "stream", "streams")
        size = section.get("size", option.size, None)
        fit = section.get("fit", read.choice(*FITS), "stretch")
        if "size" not in section:
            section.refuse(["fit"], "it has no 'size' to fit the images to")
        self._undistort = section.get("undistort", read.flag, True)
        firsts = [np.atleast_3d(finder.items[0]) for finder in self.finders]
        self.size = size or (firsts[0].shape[1], firsts[0].shape[0])
        self._buffers = BatchBuffers()
        self._pixels = Pixels.load(section, firsts[0])
        self._cameras = self._calibrated(context, firsts)
        blank = np.zeros((*self.size[::-1], firsts[0].shape[2]), firsts[0].dtype)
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
        self.points = choose_points(plan, context, "matrices") if self._cameras else None
        if self.points:
            self.routes = [self._route(self.points, camera) for camera in self._cameras]
            self.hold = self.points.hold
        self.channels = self._pixels.channels
        for source in self._sources:
            source.use_cache()

    def _calibrated(self, context: Context, firsts: list[Array]) -> list[Camera]:
        """Return a camera for every stream, or none at all. One with no size takes that of its first image."""
        section, known = self._section, context.rig.cameras
        framed = any(finder.names_frame or finder.frame in known for finder in self.finders)
        asked = "undistort" in section or section.get("points", read.text, "none") != "none"
        if not section.get("calibrated", read.flag, asked or (framed and bool(known))):
            return []
        for finder in self.finders:
            if finder.frame not in known:
                raise SpecError.at(
                    self._place,
                    f"{finder.blame}no camera is calibrated in the frame '{finder.frame}'; {suggest(finder.frame, known)}. Give "
                    f"the stream its camera's 'frame', or add calibrated: false to {section.what}",
                )
        cameras = [known[finder.frame] for finder in self.finders]
        return [
            camera.replace(size=camera.size or first.shape[1::-1])
            for camera, first in zip(cameras, firsts, strict=True)
        ]

    def _route(self, points: CloudInput, camera: Camera) -> FrameRoute:
        try:
            return points.join(points.frame, camera.frame)
        except GeometryError as error:
            raise SpecError.at(
                self._place,
                f"{self._section.what} cannot place '{points.name}', which is in '{points.frame}', in the camera "
                f"'{camera.frame}' ({error}). Join them under 'transforms', or go without by adding points: none",
            ) from None

    def describe_shape(self) -> str:
        shape = (len(self.channels), *self.size[::-1])
        return str((len(self.finders), *shape) if self._stacked else shape)

    @property
    def info(self) -> InputInfo:
        blends = self._pixels.scale is None and not self.target  # A target may be a mask that is stored as a picture.
        return InputInfo(
            "image",
            self.target,
            frames=tuple(camera.frame for camera in self._cameras),
            blends=blends,
            colours=blends and len(self.channels) in (1, 3),
            distorted=not self._undistort and any(map(distorts, self._cameras)),
            projects=bool(self.points),
        )

    def lens(self, index: int) -> Camera | None:
        """Return a stream's camera, if its distortion is taken out of the pictures."""
        return self._sources[index].lens

    def find(self, query: Query, index: int) -> FoundFrames:
        found = self.finders[index].last(query, 1)
        if self.points:
            found.valid &= self.routes[index].covers(query.time + self.points.at, found.times[:, 0], query.time)
        return found

    def load(self, query: Query, *, pixels: bool = True) -> list[list[View]]:
        """Return each sample's views. Without `pixels` their images are blank, for a caller that has them from `batch`."""
        cameras = [self._views(query, index, pixels=pixels) for index in range(len(self.finders))]
        return [list(views) for views in zip(*cameras, strict=True)]

    def _match(self, query: Query, index: int) -> tuple[FoundFrames, Array, Array | None]:
        """Return what was found, its rows with -1 for none, and `lidar_to_camera`."""
        found = self.find(query, index)
        chains = None
        if self.points:
            chains = self.routes[index].matrices(query.time + self.points.at, found.times[:, 0], query.time)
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
        """Return one sample."""
        valid = np.array([view.valid for view in views])
        calibration = self._calibration(
            valid, [view.intrinsics for view in views], [view.lidar_to_camera for view in views]
        )
        images = self._pixels.stack([view.image for view in views], valid)
        return self._input_arrays(images, valid, np.array([view.age for view in views], np.int64), calibration)

    @property
    def batch_form(self) -> tuple[object, ...] | None:
        """What decides the keys and shapes that `batch` returns, or None if the input is not cached."""
        if any(source.cached is None for source in self._sources):
            return None
        matrices = bool(self._cameras), bool(self.points), self._undistort
        return self.size, self._stacked, len(self.finders), self._pixels.dtype, *matrices

    def batch(self, query: Query) -> InputArrays:
        """Return what `arrays` would for all samples, stacked, and copy each image once. The input must be cached."""
        matches = [self._match(query, index) for index in range(len(self.finders))]
        found, camera_rows, chains = zip(*matches, strict=True)
        rows = np.stack(camera_rows, axis=1)
        valid = rows >= 0
        ages = np.stack([frames.ages for frames in found], axis=1)
        stored = [source.planes(wanted) for source, wanted in zip(self._sources, camera_rows, strict=True)]
        if len(stored) == 1 and self._pixels.dtype == "uint8":
            images = self._buffers.take(stored[0], rows[:, 0])[:, None]
            images[~valid] = 0
        else:
            flat = [
                planes[row].transpose(1, 2, 0)
                for sample in rows.tolist()
                for planes, row in zip(stored, sample, strict=True)
            ]
            images = self._pixels.stack(flat, valid.ravel()).reshape(*rows.shape, *stored[0].shape[1:])
        matrices = [
            self._intrinsics(index, self._sources[index].resize(camera.size))
            for index, camera in enumerate(self._cameras)
        ]
        calibration = self._calibration(
            valid,
            np.where(valid[..., None, None], matrices, np.nan) if matrices else None,
            np.stack(chains, axis=1) if self.points else None,
        )
        return self._input_arrays(images, valid, np.where(valid, ages, NO_TIME), calibration)

    def _calibration(self, valid: Array, intrinsics: object, chains: object) -> dict[str, Array]:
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

    def _input_arrays(self, images: Array, valid: Array, ages: Array, calibration: dict[str, Array]) -> InputArrays:
        """An input of one `stream` has no axis of cameras."""
        if self._stacked:
            return {self.name: images}, valid, ages, calibration
        camera: Any = (slice(None), 0) if valid.ndim == 2 else (0, ...)
        calibration = {key: values[camera] for key, values in calibration.items()}
        return {self.name: images[camera]}, valid[camera], ages[camera], calibration
