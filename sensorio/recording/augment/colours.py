"""Change the values of a picture, and leave its geometry."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.recording.augment.steps import Step
from sensorio.recording.augment.warps import corner_of, window_of

_HUES = 180
"""OpenCV counts the hue of 8-bit pictures in steps of 2 degrees."""


def hsv(image: Array, step: Step, shares: Sequence[float]) -> Array:
    cv2 = require("cv2", "vision")
    levels = np.arange(256)
    hue, saturation, value = (
        (2 * share - 1) * step[key] for key, share in zip(("hue", "saturation", "value"), shares, strict=False)
    )
    gains = np.rint(levels[:, None] * (1 + saturation, 1 + value)).clip(0, 255)
    tables = np.column_stack([(levels + round(hue * _HUES / 360)) % _HUES, gains]).astype(np.uint8)
    if image.shape[2] == 1:
        return np.asarray(tables[:, 2].take(image))
    changed = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), tables[None])
    return np.asarray(cv2.cvtColor(changed, cv2.COLOR_HSV2RGB))


def erase(image: Array, step: Step, shares: Sequence[float]) -> Array:
    size = image.shape[1], image.shape[0]
    width, height = window = window_of(step, shares[2:], size, 1)
    left, top = corner_of(window, shares, size)
    result = image.copy()
    result[top : top + height, left : left + width] = 0
    return result
