"""How the stored values of an image become those of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Text
from sensorio.recording.inputs.scene import options as option

_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PICTURE_CHANNELS = {1: ["grey"], 3: ["red", "green", "blue"]}
_MEASURED_CHANNELS = {1: ["value"]}


@dataclass(frozen=True)
class Pixels:
    """The values of an image input.

    Attributes:
        scale: What a stored 1 is worth in an image of measurements, such as depths. None for an 8-bit picture.
        moments: The mean and the standard deviation of each channel, after scaling. None does not normalise.
    """

    dtype: str
    scale: float | None
    moments: Array | None
    channels: list[str]

    @classmethod
    def load(cls, section: Section, image: Array) -> Pixels:
        """Read `dtype`, `scale` and `normalize`, for images like this one of (height, width, channel)."""
        count = image.shape[2]
        dtype = section.get("dtype", read.choice("float32", "float64", "uint8"), "float32")
        scale = section.get("scale", option.positive, None if image.dtype == np.uint8 else 1.0)
        if dtype == "uint8":
            section.refuse(
                ["normalize"] if scale == 1 else ["normalize", "scale"], "uint8 cannot hold the result; remove 'dtype'"
            )
            if image.dtype != np.uint8:
                raise SpecError.at(
                    section["dtype"].place, f"uint8 cannot hold these {image.dtype} images; remove 'dtype'"
                )
        names = (_PICTURE_CHANNELS if scale is None else _MEASURED_CHANNELS).get(count)
        moments = _moments(section, count, picture=scale is None) if "normalize" in section else None
        return cls(dtype, scale, moments, names or [f"value[{index}]" for index in range(count)])

    def stack(self, images: Sequence[Array], valid: Array) -> Array:
        """Return (camera, channel, height, width), newly made, with zeros for the images that are not valid."""
        height, width, count = images[0].shape
        result = np.zeros((len(images), count, height, width), self.dtype)
        for index in np.flatnonzero(valid).tolist():
            image = images[index]
            for channel in range(count):
                plane = image[..., channel]
                if self.dtype == "uint8":
                    result[index, channel] = plane
                elif plane.dtype == np.uint8:  # A table of the 256 answers keeps the sums in float64 at no cost.
                    table = self._values(np.arange(256), channel).astype(self.dtype)
                    np.take(table, plane, out=result[index, channel], mode="wrap")
                else:
                    result[index, channel] = self._values(plane, channel)
        return result

    def _values(self, stored: Array, channel: int) -> Array:
        values: Array = stored / 255 if self.scale is None else stored.astype(np.float64) * self.scale
        return values if self.moments is None else (values - self.moments[0, channel]) / self.moments[1, channel]


def _moments(section: Section, count: int, *, picture: bool) -> Array | None:
    node = section["normalize"]
    what = f"'normalize' of {section.what}"
    if isinstance(node, Text):
        if node.text.lower() in ("none", "false"):
            return None
        if node.text.lower() != "imagenet" or count != 3 or not picture:
            advice = "imagenet, or " if count == 3 and picture else ""
            raise SpecError.at(
                node.place, f"{what} is '{node.text}'; for these images write {advice}{{mean: 0.5, std: 0.25}}"
            )
        return np.array(_IMAGENET)
    stated = section.reader.section(node, what, ("mean", "std"))
    moments = np.zeros((2, count))
    for row, key in zip(moments, ("mean", "std"), strict=True):
        values = stated.need(key, option.numbers, "0.5")
        if len(values) not in (1, count):
            raise SpecError.at(
                stated[key].place, f"'{key}' has {len(values)} numbers; give one, or one for each of {count} channels"
            )
        if key == "std" and min(values) <= 0:
            raise SpecError.at(stated[key].place, "'std' divides the values; write numbers above 0")
        if picture and max(values) > 1 and key == "mean":
            raise SpecError.at(stated[key].place, "pixels run from 0 to 1 here; divide 'mean' and 'std' by 255")
        row[:] = values
    return moments
