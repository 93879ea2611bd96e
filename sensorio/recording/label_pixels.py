"""Move labels from the pixels of an image file to those of the picture that an input delivers."""

from __future__ import annotations

import numpy as np

from sensorio.base.errors import GeometryError
from sensorio.decode.arrays import Array
from sensorio.geometry.camera import Camera
from sensorio.geometry.distortion import undistort
from sensorio.vision.labels.model import Labels
from sensorio.vision.resizing import Resize, undistort_image


def onto_picture(labels: Labels, resize: Resize, lens: Camera | None, name: str) -> Labels:
    """Follow the undistortion by `lens`, if any, and then the resizing. `name` is the image's, for errors."""
    if labels.boxes is None and labels.masks is None:
        return labels.replace(size=resize.target)
    if labels.size not in (None, resize.source):
        stated, found = ("{}x{}".format(*size) for size in (labels.size or (), resize.source))
        turned = labels.size == resize.source[::-1]
        advice = "state the stream's orientation: stored, or exif" if turned else "use the images that were labelled"
        raise GeometryError(f"{name} is {found}, but its labels were made for {stated}; {advice}")
    labels = labels.replace(size=resize.source)
    if lens is not None:
        labels = labels.mapped(
            lambda points: _straightened(points, lens),
            lambda mask: undistort_image(mask[..., None].astype(np.uint8) * 255, lens)[..., 0] > 127,
            resize.source,
        )
    # What lies outside the image must not reach into a letterbox's padding.
    edges = np.array([[0, 0], resize.source]) - 0.5
    window = (edges @ resize.matrix[:2, :2].T + resize.matrix[:2, 2] + 0.5).clip(0, resize.target)
    return labels.warped(resize.matrix, resize.target, window=window.ravel())


def _straightened(points: Array, lens: Camera) -> Array:
    rays = np.column_stack([points, np.ones(len(points))]) @ np.linalg.inv(lens.matrix).T
    with np.errstate(all="ignore"):
        x, y = undistort(lens.model, lens.distortion, rays[:, 0], rays[:, 1])
    return np.asarray(np.column_stack([x, y, np.ones(len(x))]) @ lens.matrix[:2].T)
