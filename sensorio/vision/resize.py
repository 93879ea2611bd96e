"""Undistort and resize pictures through OpenCV, and say exactly where each pixel goes.

Whole coordinates are pixel centres. Images are (height, width, channel), and sizes are (width, height).
"""

from __future__ import annotations

import functools
import os
import re
import sys
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError, suggest
from sensorio.base.optional import require
from sensorio.geometry.camera import Camera
from sensorio.geometry.distortion import distort

Size: TypeAlias = tuple[int, int]

FITS = ("stretch", "letterbox", "crop")
_LONGEST_SIDE = 32766
"""What OpenCV's remap can address."""


_thread_counts: list[int] = []


def _stop_opencv() -> None:
    """OpenCV's threads do not survive a fork, and a worker could wait for them for ever. So they end before each."""
    if cv2 := sys.modules.get("cv2"):
        _thread_counts.append(cv2.getNumThreads())
        cv2.setNumThreads(1)


def _restart_opencv() -> None:
    if _thread_counts:
        sys.modules["cv2"].setNumThreads(_thread_counts.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_stop_opencv, after_in_parent=_restart_opencv, after_in_child=_thread_counts.clear)


def parse_size(text: str, what: str = "size") -> Size:
    """Read a width and a height, such as `704x256`."""
    found = re.fullmatch(r"\s*([0-9]{1,5})\s*[xX\N{MULTIPLICATION SIGN}]\s*([0-9]{1,5})\s*", text)
    if not found or not all(0 < int(side) <= _LONGEST_SIDE for side in found.groups()):
        raise UsageError(f"{what} is '{text}'; write the width and then the height in pixels, such as 704x256")
    return int(found[1]), int(found[2])


@dataclass(frozen=True)
class Resize:
    """Scales an image of the size `source` to `scaled`, and puts that in the middle of one of the size `target`."""

    source: Size
    scaled: Size
    target: Size

    @classmethod
    def fitting(cls, source: Size, target: Size, fit: str) -> Resize:
        """`stretch` scales each side by itself. `letterbox` keeps the shape and pads with zeros, and `crop` cuts."""
        if fit not in FITS:
            raise UsageError(f"fit is {fit!r}; {suggest(str(fit), FITS)}")
        if fit == "stretch":
            return cls(source, target, target)
        factors = target[0] / source[0], target[1] / source[1]
        factor = min(factors) if fit == "letterbox" else max(factors)
        return cls(source, (max(round(source[0] * factor), 1), max(round(source[1] * factor), 1)), target)

    @property
    def _corner(self) -> Size:
        return (self.target[0] - self.scaled[0]) // 2, (self.target[1] - self.scaled[1]) // 2

    @property
    def matrix(self) -> Array:
        """The 3x3 matrix from a pixel of the source to the same spot of the result."""
        across, down = np.divide(self.scaled, self.source)
        left, top = self._corner
        return np.array([[across, 0, (across - 1) / 2 + left], [0, down, (down - 1) / 2 + top], [0, 0, 1]])

    def apply(self, image: Array, *, blend: bool = True) -> Array:
        """Return the resized image. Without `blend`, each pixel is one of the source's, as depths and masks need."""
        if self.scaled != self.source:
            cv2 = require("cv2", "vision")
            if not blend:
                # The ordinary nearest mode is half a pixel off.
                image = cv2.resize(image, self.scaled, interpolation=cv2.INTER_NEAREST_EXACT)
            else:
                # Averaging areas does not alias, but is centred only when no side grows. So shrink, and then grow.
                shrunk = min(self.source[0], self.scaled[0]), min(self.source[1], self.scaled[1])
                for size, method in ((shrunk, cv2.INTER_AREA), (self.scaled, cv2.INTER_LINEAR)):
                    if size != image.shape[1::-1]:
                        image = cv2.resize(image, size, interpolation=method)
            image = np.atleast_3d(image)
        if self.scaled == self.target:
            return image
        left, top = self._corner
        width, height = self.target
        kept = image[max(-top, 0) : height - top, max(-left, 0) : width - left]
        result = np.zeros((height, width, image.shape[2]), image.dtype)
        result[max(top, 0) :, max(left, 0) :][: kept.shape[0], : kept.shape[1]] = kept
        return result


def distorts(camera: Camera) -> bool:
    """Say whether the camera's matrix alone would misplace points. A fisheye with no terms is still no pinhole."""
    return camera.model == "fisheye" or any(camera.distortion)


def undistort_image(image: Array, camera: Camera, *, blend: bool = True) -> Array:
    """Return what a pinhole camera with the same matrix would have seen. Pixels that the lens did not see are zero."""
    cv2 = require("cv2", "vision")
    columns, rows = _lookup(camera, image.shape[:2])
    return np.atleast_3d(cv2.remap(image, columns, rows, cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST))


@functools.lru_cache(16)
def _lookup(camera: Camera, shape: tuple[int, int]) -> tuple[Array, Array]:
    """Return each pinhole pixel's place in the distorted image. OpenCV's own map would mirror what is past the fold."""
    (fx, skew, cx), (_, fy, cy), _ = camera.matrix
    rows, columns = np.indices(shape, np.float64)
    y = (rows - cy) / fy
    with np.errstate(all="ignore"):
        u, v = distort(camera.model, camera.distortion, (columns - cx - skew * y) / fx, y)
        places = np.nan_to_num([fx * u + skew * v + cx, fy * v + cy], nan=-2).clip(-2, _LONGEST_SIDE)
    return places[0].astype(np.float32), places[1].astype(np.float32)
