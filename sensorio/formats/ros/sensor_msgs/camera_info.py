"""A CameraInfo message as a Camera. K and D describe the raw image; R and P describe the rectified one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, listing
from sensorio.geometry.camera import Camera
from sensorio.geometry.transform import Transform

_MODELS = {
    "plumb_bob": ("radial-tangential", 5),
    "radtan": ("radial-tangential", 5),
    "rational_polynomial": ("rational", 8),
    "equidistant": ("fisheye", 4),
    "fisheye": ("fisheye", 4),
}


@dataclass(frozen=True)
class CameraInfo:
    """`values` has the message's fields, by their names in lower case, which is how ROS 2 spells them."""

    topic: str
    values: dict[str, Any]

    @property
    def frame(self) -> str:
        return str(self.values["header.frame_id"].lstrip("/") or self._namespace)

    @property
    def _namespace(self) -> str:
        return self.topic.removesuffix("/camera_info").lstrip("/") or "camera"

    def raw(self) -> Camera:
        name, terms = self.values["distortion_model"], np.array(self.values["d"], np.float64)
        model, count = _MODELS.get(name.lower(), ("pinhole", 0))
        if terms[count:].any() or (not count and name.lower() not in ("", "none", "pinhole")):
            raise GeometryError(
                f"{self.topic} has {len(terms)} terms of the distortion model {name!r}, which is not supported; "
                f"those that are: {listing(f'{known} with {length}' for known, (_, length) in _MODELS.items())}"
            )
        if model != "fisheye" and not terms.any():  # A fisheye with no terms is still no pinhole.
            model, count = "pinhole", 0
        matrix, size = self._window("k")
        return Camera(
            matrix, frame=self.frame, size=size, model=model, distortion=np.append(terms, np.zeros(8))[:count]
        )

    def rectified(self) -> tuple[Camera, Transform]:
        """Return the camera, and the shift to it from the rectified frame of its pair's first camera."""
        matrix, size = self._window("p")
        same = not matrix[:, 3].any() and np.array_equal(self.rotation, np.eye(3))
        frame = self.frame if same else f"{self._namespace}_rectified"
        return Camera.from_projection(matrix, source=self.frame, frame=frame, size=size)

    def rectification(self, first: CameraInfo | None) -> Transform:
        shift = self.rectified()[1]
        reference = first or self
        if first is None and shift.matrix[:3, 3].any() and not np.array_equal(self.rotation, np.eye(3)):
            raise GeometryError(
                f"{self.topic} is the second camera of a stereo pair, so its P starts from the first camera's rectified "
                "frame; pass that camera's topic as first="
            )
        return Transform.from_parts(
            source=reference.frame, target=shift.target, rotation=reference.rotation, translation=shift.matrix[:3, 3]
        )

    @property
    def rotation(self) -> Array:
        rotation = np.reshape(self.values["r"], (3, 3))
        return rotation if rotation.any() else np.eye(3)  # Drivers of single cameras often leave it empty.

    def _window(self, key: str) -> tuple[Array, tuple[int, int] | None]:
        """Return K or P for the image as published, which is the region of interest, binned."""
        values = self.values
        matrix = np.reshape(values[key], (3, -1))
        if not matrix[0, 0]:
            raise GeometryError(f"{self.topic} has an empty {key.upper()}, so the camera was not calibrated")
        across, down = max(values["binning_x"], 1), max(values["binning_y"], 1)
        pixels = np.array(
            [
                [1 / across, 0, (0.5 - values["roi.x_offset"]) / across - 0.5],
                [0, 1 / down, (0.5 - values["roi.y_offset"]) / down - 0.5],
                [0, 0, 1],
            ]
        )
        size = (values["roi.width"] or values["width"]) // across, (values["roi.height"] or values["height"]) // down
        return pixels @ matrix, size if all(size) else None
