"""A sample's labels by frame, in the pixels of its images and in the frame and instant of its points."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sensorio.decode.arrays import Array
    from sensorio.vision.labels.model import Labels


@dataclass
class Annotations:
    """One sample of a label input.

    Attributes:
        views: The labels of each camera of `image`, in order, or one entry if there is no `image`. A camera that has no
            labels has an empty entry. 3D boxes are there only if they are delivered, and so are masks.
        valid: For each view.
        age: For each view, the sample's time minus that of the labelled frame, in nanoseconds.
        image: The image input whose pixels the labels are in.
        points: The cloud input whose frame and instant the 3D boxes are in.
        weights: For each view, the share that each of its labels has in a mixed image. None stands for all 1.
    """

    views: list[Labels]
    valid: Array
    age: Array
    image: str | None = None
    points: str | None = None
    weights: list[Array] | None = None
