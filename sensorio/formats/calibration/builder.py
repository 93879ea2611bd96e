"""A calibration, and the builder in which a reader collects its cameras and links."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensorio.base.errors import GeometryError, UsageError, listing, suggest
from sensorio.geometry.camera import Camera
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform

_AGREEMENT = 1e-3
"""How far two statements of one link may differ, in metres and in the entries of the rotation."""


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The cameras of a rig, and the transforms between its frames.

    Attributes:
        cameras: Each camera, by the name of its frame.
        transforms: The fixed links, as the file gives them. They form no cycle.
        time_shifts: Nanoseconds to add to a camera's stamps to bring them onto the IMU's clock, by frame.
        poses: The vehicle's poses in the world, where the format has them.
        tree: All of the links, to which more can be added.
    """

    cameras: dict[str, Camera]
    transforms: tuple[Transform, ...]
    time_shifts: dict[str, int]
    poses: Trajectory | None
    tree: FrameTree

    def transform(self, source: str, target: str, time: int | None = None) -> Transform:
        """Return the transform that maps points in `source` into `target`. Across `poses`, it needs a `time` in ns."""
        return self.tree.transform(source, target, time)

    def __repr__(self) -> str:
        return f"<Calibration: cameras {listing(self.cameras) or 'none'}; frames {listing(self.tree.frames) or 'none'}>"


@dataclass
class CalibrationBuilder:
    """Takes frames by a format's names, and keeps them by the user's. Its methods raise GeometryError."""

    renames: Mapping[str, str]
    image_size: tuple[int, int] | None
    cameras: dict[str, Camera] = field(default_factory=dict)
    transforms: list[Transform] = field(default_factory=list)
    time_shifts: dict[str, int] = field(default_factory=dict)
    poses: Trajectory | None = None
    _originals: dict[str, str] = field(default_factory=dict)
    _groups: dict[str, set[str]] = field(default_factory=dict)

    def name(self, frame: str) -> str:
        """Return the user's name for a frame."""
        name = self.renames.get(frame, frame)
        if self._originals.setdefault(name, frame) != frame:
            raise UsageError(f"frames would call both '{self._originals[name]}' and '{frame}' '{name}'; rename one")
        return name

    def link(self, source: str, target: str, matrix: NDArray[np.float64] | None = None, **parts: Any) -> None:
        """Add a transform, given as a matrix or as the arguments of `Transform.from_parts`."""
        source, target = self.name(source), self.name(target)
        if matrix is None:
            self._join(Transform.from_parts(source=source, target=target, **parts))
        else:
            self._join(Transform.from_matrix(matrix, source=source, target=target))

    def camera(self, frame: str, matrix: NDArray[np.float64], size: tuple[int, int] | None, **lens: Any) -> None:
        """Add a camera. `lens` is its model and distortion."""
        name = self.name(frame)
        self.cameras[name] = Camera(matrix, frame=name, size=self._size(frame, size), **lens)

    def rectified(self, frame: str, projection: NDArray[np.float64], size: tuple[int, int] | None) -> None:
        """Add the camera and the link of a 3x4 matrix that projects points given in the frame `rect`."""
        name = self.name(frame)
        self.cameras[name], link = Camera.from_projection(
            projection, source=self.name("rect"), frame=name, size=self._size(frame, size)
        )
        self._join(link)

    def finish(self) -> Calibration:
        known = self._originals.values()
        for frame in self.renames:
            if frame not in known:
                raise UsageError(f"frames renames '{frame}', which this calibration lacks; {suggest(frame, known)}")
        tree = FrameTree([*self.transforms, *([] if self.poses is None else [self.poses])])
        return Calibration(self.cameras, tuple(self.transforms), self.time_shifts, self.poses, tree)

    def _size(self, frame: str, size: tuple[int, int] | None) -> tuple[int, int] | None:
        if size and self.image_size and tuple(self.image_size) != size:
            raise UsageError(f"the file gives '{frame}' the size {size[0]} x {size[1]}; leave image_size out")
        return size or self.image_size

    def _join(self, link: Transform) -> None:
        """Keep a link, unless earlier ones already connect its frames: then it must agree with them."""
        group = self._groups.get(link.source, {link.source})
        if link.target not in group:
            group = group | self._groups.get(link.target, {link.target})
            self._groups.update(dict.fromkeys(group, group))
            self.transforms.append(link)
            return
        difference = FrameTree(self.transforms).transform(link.source, link.target).matrix - link.matrix
        turn, shift = np.abs(difference[:3, :3]).max(), np.linalg.norm(difference[:3, 3])
        if max(turn, shift) > _AGREEMENT:
            raise GeometryError(
                f"the file's other transforms also lead from {link.source} to {link.target}, and differ from this one "
                f"by {shift:.2g} m and by {turn:.2g} in the rotation; remove whichever is out of date or inverted"
            )
