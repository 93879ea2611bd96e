"""A calibrated camera. Its axes are x right, y down and z forward, and whole pixel coordinates are pixel centres."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, suggest
from sensorio.base.rotations import numbers
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.distortion import TERMS, distort, undistort
from sensorio.geometry.transform import Transform, as_points, check_frames


class Projection(NamedTuple):
    """Where points land.

    Attributes:
        pixels: (n, 2) float64, column then row. NaN for a point behind the camera or past the distortion's fold.
        depth: Each point's z in the camera's frame.
        visible: True where there is a pixel, and if the camera has a size, 0 <= column < width and 0 <= row < height.
    """

    pixels: Array
    depth: Array
    visible: Array


class Camera:
    """A pinhole camera and its lens.

    Args:
        matrix: The 3x3 intrinsic matrix K.
        frame: The name of the camera's own frame.
        size: Width and height in pixels, if known.
        model: "pinhole", "radial-tangential" (k1 k2 p1 p2, and k3 if any), "rational" (those, then k4 k5 k6) or "fisheye"
            (k1 k2 k3 k4, also called equidistant). It is never guessed from the number of terms.
        distortion: The model's terms.
    """

    def __init__(
        self,
        matrix: ArrayLike,
        *,
        frame: str,
        size: Sequence[int] | None = None,
        model: str = "pinhole",
        distortion: ArrayLike = (),
    ) -> None:
        check_frames(frame)
        self.matrix = numbers(matrix, f"the matrix of camera '{frame}'", (3, 3))
        self.frame = frame
        self.model = model
        if self.matrix[2].tolist() != [0, 0, 1] or self.matrix[1, 0] or min(self.matrix.diagonal()) <= 0:
            raise GeometryError(
                f"the matrix of camera '{frame}' is {self.matrix.tolist()}; give [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] "
                "with focal lengths above zero"
            )
        self.matrix.flags.writeable = False
        if model not in TERMS:
            raise GeometryError(f"camera '{frame}' has the model {model!r}; {suggest(str(model), TERMS)}")
        terms = numbers(distortion, f"the distortion of camera '{frame}'", (-1,), (1, -1), (-1, 1))
        self.distortion: tuple[float, ...] = tuple(terms.ravel().tolist())
        if terms.size not in [len(names.split()) for names in TERMS[model]]:
            expected = " or ".join(TERMS[model])
            advice = f"{model} takes {expected}" if expected else "say which model they belong to"
            raise GeometryError(f"camera '{frame}' has {terms.size} distortion terms; {advice}")
        sides = None if size is None else numbers(size, f"the size of camera '{frame}'", (2,))
        if sides is not None and (sides.min() < 1 or (sides % 1).any()):
            raise GeometryError(f"the size of camera '{frame}' is {size}; give its width and height in whole pixels")
        self.size = None if sides is None else (int(sides[0]), int(sides[1]))

    @classmethod
    def from_projection(
        cls, matrix: ArrayLike, *, source: str, frame: str, size: Sequence[int] | None = None
    ) -> tuple[Camera, Transform]:
        """Split a rectified camera's 3x4 matrix P, which projects points of `source`, into K and the shift to `frame`."""
        projection = numbers(matrix, f"the projection matrix of camera '{frame}'", (3, 4))
        camera = cls(projection[:, :3], frame=frame, size=size)
        shift = np.linalg.solve(camera.matrix, projection[:, 3])
        return camera, Transform.from_parts(source=source, target=frame, translation=shift)

    def replace(self, **changes: Any) -> Camera:
        """Return a camera with other values for some arguments of the constructor."""
        return Camera(**(vars(self) | changes))

    def resized(self, size: Sequence[int]) -> Camera:
        """Return the camera of the image resized to a width and height."""
        scale = np.divide(self.replace(size=size).size or (), self._size())
        pixels = np.array([[scale[0], 0, (scale[0] - 1) / 2], [0, scale[1], (scale[1] - 1) / 2], [0, 0, 1]])
        return self.replace(matrix=pixels @ self.matrix, size=size)

    def _size(self) -> tuple[int, int]:
        if self.size is None:
            raise GeometryError(
                f"camera '{self.frame}' has no image size; give it one with camera.replace(size=(width, height))"
            )
        return self.size

    def project(self, points: PointCloud | ArrayLike) -> Projection:
        """Project a cloud that is in the camera's frame, or an array with x y z along its last axis."""
        if isinstance(points, PointCloud):
            if points.frame != self.frame:
                where = f"is in '{points.frame}'" if points.frame else "names no frame"
                raise GeometryError(
                    f"the cloud {where}, and the camera sees '{self.frame}'; move it there with cloud.transformed(...)"
                )
            points = points.xyz
        x, y, z = np.moveaxis(as_points(points).astype(np.float64, copy=False), -1, 0)
        (fx, skew, cx), (_, fy, cy), _ = self.matrix
        with np.errstate(all="ignore"):
            ahead = np.where((z > 0) & (z < np.inf), z, np.nan)
            u, v = distort(self.model, self.distortion, x / ahead, y / ahead)
            pixels = np.stack([fx * u + skew * v + cx, fy * v + cy], axis=-1)
        visible = np.isfinite(pixels).all(axis=-1)
        pixels[~visible] = np.nan
        if self.size:
            visible &= ((pixels >= 0) & (pixels < self.size)).all(axis=-1)
        return Projection(pixels, z.copy(), visible)

    def depth_image(self, points: PointCloud | ArrayLike) -> Array:
        """Return (height, width) float32: the z of the nearest point in each pixel, and NaN where there is none."""
        width, height = self._size()
        pixels, depth, _ = self.project(points)
        nearest = np.floor(pixels + 0.5)
        inside = ((nearest >= 0) & (nearest < (width, height))).all(axis=-1)
        columns, rows = nearest[inside].astype(np.int64).T
        image = np.full(height * width, np.nan, np.float32)
        np.fmin.at(image, rows * width + columns, depth[inside].astype(np.float32))
        return image.reshape(height, width)

    def unproject(self, depth: ArrayLike, *, scale: float | None = None) -> PointCloud:
        """Return a depth image as an organised cloud in the camera's frame. A pixel of 0 or NaN becomes a NaN point.

        Args:
            depth: (height, width), holding z.
            scale: Metres for a count of 1, such as 0.001, or 1/5000 for TUM. An image of integers needs it.

        Raises:
            GeometryError: The image is not of the camera's size, or `scale` is missing or not positive.
        """
        image = np.asarray(depth)
        if image.ndim != 2 or not image.size or image.shape[::-1] != (self.size or image.shape[::-1]):
            raise GeometryError(
                f"the depth image has the shape {image.shape}, and camera '{self.frame}' the width and height {self.size}; "
                "give one value a pixel, and use camera.resized(...) for a resized image"
            )
        if scale is None and image.dtype.kind != "f":
            raise GeometryError(
                "a depth image of integers needs scale=, the metres in one count: often 0.001, 1/5000 for TUM, 1/256 for KITTI"
            )
        if scale is not None and not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
            raise GeometryError(f"scale is {scale!r}; give the metres in one count, such as 0.001")
        (fx, skew, cx), (_, fy, cy), _ = self.matrix
        rows, columns = np.indices(image.shape).reshape(2, -1)
        with np.errstate(all="ignore"):
            z = image.reshape(-1).astype(np.float64) * (1 if scale is None else scale)
            z[~((z > 0) & (z < np.inf))] = np.nan
            v = (rows - cy) / fy
            x, y = undistort(self.model, self.distortion, (columns - cx - skew * v) / fx, v)
        fields = {"x": x * z, "y": y * z, "z": np.where(np.isnan(x), x, z)}
        return PointCloud(fields, frame=self.frame, height=len(image))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Camera):
            return NotImplemented
        return all(np.array_equal(value, vars(other)[name]) for name, value in vars(self).items())

    def __hash__(self) -> int:
        return hash((self.frame, self.size, self.model, self.distortion))

    def __repr__(self) -> str:
        (fx, _, cx), (_, fy, cy), _ = self.matrix
        size = f"{self.size[0]} x {self.size[1]}, " if self.size else ""
        return f"<Camera {self.frame}: {size}{self.model}, focal lengths {fx:.6g} {fy:.6g}, centre {cx:.6g} {cy:.6g}>"
