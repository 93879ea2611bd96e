"""What augmentation must know of an input, whether it comes from a recording or from arrays."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class InputInfo:
    """Describes an input. The defaults suit one that no step but `sensor_dropout` can change.

    Attributes:
        kind: "image", "cloud", "signal" or "labels".
        frames: The frame of a cloud, or those of an image's calibrated cameras.
        blends: Values between an image's own mean something, as they do not in depths and masks.
        colours: It is an 8-bit grey or RGB picture.
        distorted: The sample carries distortion terms for it.
        projects: The sample carries the matrices that put a cloud on it.
        vectors: As in `PointCloud`, those of a cloud's that the input has.
        split_vectors: Those that it has only a part of.
        channels: Of a signal or a cloud.
        measured: A signal has floats that are no codes.
        timed: A signal is matched by time.
        one_class: Labels give one class id for a whole image, which leaves no room for those of a mix.
        without_image: Labels are not those of an image input.
    """

    kind: str
    target: bool = False
    frames: tuple[str, ...] = ()
    blends: bool = False
    colours: bool = False
    distorted: bool = False
    projects: bool = False
    vectors: tuple[str | tuple[str, ...], ...] = ()
    split_vectors: tuple[tuple[str, ...], ...] = ()
    channels: tuple[str, ...] = ()
    measured: bool = False
    timed: bool = False
    one_class: bool = False
    without_image: bool = False

    def apart_from(self, other: InputInfo) -> bool:
        """Return whether two image inputs are known to show different cameras."""
        return bool(self.frames and other.frames) and set(self.frames).isdisjoint(other.frames)


InputInfos = Mapping[str, InputInfo]
