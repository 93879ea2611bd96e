"""An object's shape as one polygon or as four corners, for the formats that hold nothing else."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.vision.labels.model import Labels, dense


def corners_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (4, 2): the rotated box, a mask that is a quadrangle, or else the upright box."""
    mask = labels.masks[row] if labels.masks else None
    if labels.corners is None and isinstance(mask, list) and len(mask) == 1 and len(mask[0]) == 4:
        return np.asarray(mask[0])
    if mask is not None:
        notes["a mask is left out, and its box written"] += 1
    return _upright(labels, row) if labels.corners is None else np.asarray(labels.corners[row])


def polygon_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (k, 2). Separate parts are joined by lines that run there and back, and so add no area."""
    mask = labels.masks[row] if labels.masks else None
    if isinstance(mask, Mapping | np.ndarray):
        notes["a mask of pixels is traced as a polygon, which cuts its inner corners and closes gaps of one pixel"] += 1
        mask = _trace(dense(mask, labels.size))
    if not mask:
        if labels.corners is None:
            notes["an object without a mask is written as the outline of its box"] += 1
        return corners_of(labels, row, Counter())
    if len(mask) > 1:
        notes["the parts of a mask are joined into one polygon by lines without width"] += 1
    joined, *others = mask
    for part in others:
        near = np.linalg.norm(joined - part.mean(axis=0), axis=1).argmin()
        start = np.linalg.norm(part - joined[near], axis=1).argmin()
        joined = np.vstack([joined[: near + 1], part[start:], part[: start + 1], joined[near:]])
    return joined


def is_rotated(labels: Labels, row: int) -> bool:
    """Tell whether the upright box says less than the corners do."""
    return labels.corners is not None and any(len(set(axis)) > 2 for axis in labels.corners[row].T.round(6).tolist())


def _upright(labels: Labels, row: int) -> Array:
    assert labels.boxes is not None
    return np.asarray(labels.boxes[row, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2))


def _trace(mask: Array) -> list[Array]:
    """Follow the corners of the pixels. A line through their centres would lose half a pixel all round."""
    cv2 = require("cv2", "vision")
    padded = np.pad(mask, 1)
    corners = padded[1:, 1:] | padded[:-1, 1:] | padded[1:, :-1] | padded[:-1, :-1]
    contours, _ = cv2.findContours(corners.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour.reshape(-1, 2).astype(np.float64) for contour in contours]
