"""The pictures that an image input takes from one stream: the same from the cache as from the files."""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, GeometryError
from sensorio.base.optional import require
from sensorio.cache.codecs.images import KeptImages, Pictures, Recipe
from sensorio.geometry.camera import Camera
from sensorio.recording.inputs.scene.frames import FrameFinder
from sensorio.vision.resize import Resize, Size, distorts, undistort_image


class PictureSource:
    """Checks, undistorts and resizes the images of a stream.

    Args:
        name: The input's.
        finder: The stream.
        blank: Zeros of the (height, width, channel) and the type that every picture has.
        fit: None if the images must have that size already.
        camera: Their calibration, if any.
        undistort: Take its distortion out.
        blend: Mix neighbouring pixels, as pictures allow and measurements do not.
    """

    def __init__(
        self,
        name: str,
        finder: FrameFinder,
        blank: Array,
        fit: str | None,
        camera: Camera | None,
        *,
        undistort: bool,
        blend: bool,
    ) -> None:
        self._name, self._finder, self._camera = name, finder, camera
        self._blank, self._fit, self._blend = blank, fit, blend
        self.lens = camera if camera and undistort and distorts(camera) else None
        self._size = blank.shape[1], blank.shape[0]
        self.cached: Pictures | None = None

    def use_cache(self) -> None:
        """Map the pictures, if the recording has a cache. They are built if need be."""
        if isinstance(items := self._finder.items, KeptImages):
            lens = self.lens
            settings = {
                "size": self._size,
                "fit": self._fit,
                "blend": self._blend,
                "channel_order": "RGB" if self._blend and self._blank.shape[2] == 3 else "stored",
                "channels": self._blank.shape[2],
                "dtype": self._blank.dtype.name,
                "camera_size": self._camera and self._camera.size,
                "undistort": lens and [lens.model, lens.matrix.tolist(), list(map(float, lens.distortion))],
            }
            self.cached = items.pictures(Recipe(self._name, settings, self._prepare, self._blank))

    def check(self, row: int, image: Array) -> None:
        height, width, channels = image.shape
        found = f"image {row} of stream '{self._finder.name}'"
        blank, camera = self._blank, self._camera
        if (channels, image.dtype) != (blank.shape[2], blank.dtype):
            raise GeometryError(
                f"{found} has {channels} x {image.dtype} in a pixel, and the first of input '{self._name}' has "
                f"{blank.shape[2]} x {blank.dtype}; keep each kind of image in a stream and an input of its own"
            )
        if camera and camera.size and camera.size != (width, height):
            raise GeometryError(
                f"{found} is {width}x{height}, but camera '{camera.frame}' is calibrated for "
                f"{camera.size[0]}x{camera.size[1]}; use the images or the calibration that belong together"
            )
        if self._fit is None and (width, height) != self._size:
            size = f"{self._size[0]}x{self._size[1]}"
            raise GeometryError(
                f"{found} is {width}x{height}, and the first of input '{self._name}' is {size}; add size: {size}"
            )

    def resize(self, source: Size | None) -> Resize:
        return Resize.fitting(source or self._size, self._size, self._fit or "stretch")

    def _prepare(self, row: int, image: Array) -> Array:
        image = np.atleast_3d(image)
        self.check(row, image)
        if self.lens:
            image = undistort_image(image, self.lens, blend=self._blend)
        return self.resize((image.shape[1], image.shape[0])).apply(image, blend=self._blend)

    def picture(self, row: int, *, pixels: bool = True) -> tuple[Array, Resize | None]:
        """Return an image and how it was resized, or a blank for the row -1. Without `pixels`, a cached one is blank."""
        if row < 0:
            return self._blank, None
        if self.cached is None:
            image = self._finder.items[row]
            return self._prepare(row, image), self.resize((image.shape[1], image.shape[0]))
        width, height = self.cached.sizes[row].tolist()
        if not width:
            self._fail(row)
        image = np.atleast_3d(require("cv2", "vision").merge(list(self.cached.pixels[row]))) if pixels else self._blank
        return image, self.resize((width, height))

    def planes(self, rows: Array) -> Array:
        """Return all the cached pictures as (image, channel, height, width), after checking that `rows` are among them."""
        assert self.cached is not None
        for row in rows[(self.cached.sizes[rows, 0] == 0) & (rows >= 0)].tolist():
            self._fail(row)
        return self.cached.pixels

    def _fail(self, row: int) -> None:
        """Raise the error that kept an image out of the cache."""
        self._prepare(row, self._finder.items[row])
        raise FileError(
            f"image {row} of stream '{self._finder.name}' could not be read when it was cached, and now can; "
            "run `sensorio cache --force` on the recording"
        )
