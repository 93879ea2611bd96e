"""A calibration, the builder in which a reader collects its cameras and links, and the lens models that tools name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensorio.base.errors import GeometryError, UsageError, listing, suggest
from sensorio.formats.calibration.entries import Entries
from sensorio.geometry.camera import Camera
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform

Size = tuple[int, int]

_SPELLINGS = {
    "pinhole": "none",
    "radial-tangential": "radial-tangential radtan plumb-bob",
    "rational": "rational rational-polynomial",
    "fisheye": "fisheye equidistant equi",
}
MODELS = {name: model for model, names in _SPELLINGS.items() for name in names.split()}
_COUNTS = {"pinhole": (0,), "radial-tangential": (4, 5), "rational": (8,), "fisheye": (4,)}


def camera_matrix(intrinsics: Iterable[float]) -> NDArray[np.float64]:
    """Return the 3x3 matrix of fx, fy, cx and cy."""
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def named_model(entries: Entries, key: str) -> str:
    name = entries.text(key)
    if (model := MODELS.get(name.lower().replace("_", "-"))) is None:
        raise entries.error(key, f"the distortion model '{name}' is not supported; use one of {listing(MODELS)}")
    return model


def lens(model: str, terms: NDArray[np.float64]) -> dict[str, Any]:
    """Return a Camera's `model` and `distortion`. Tools pad the terms with zeros, which are dropped."""
    counts = _COUNTS[model]
    if len(terms) < counts[0] or terms[counts[-1] :].any():
        raise GeometryError(
            f"there are {len(terms)} distortion terms, but the {model} model has {' or '.join(map(str, counts))}; "
            "name the right model, or calibrate again without thin-prism and tilt terms"
        )
    return {"model": model, "distortion": terms[: counts[-1]]}


def stated_lens(entries: Entries, *keys: str) -> dict[str, Any]:
    """Return the lens of a mapping that has `distortion_model`, and the terms under one of `keys`."""
    key = entries.find(*keys)
    terms = entries.numbers(key) if key else np.zeros(0)
    if key and not terms.any() and not entries.text("distortion_model", ""):
        return {}
    # ROS wrote five terms before it named models, and no other model has five.
    unnamed = len(terms) == 5 and "distortion_model" not in entries
    model = "radial-tangential" if unnamed else named_model(entries, "distortion_model")
    if model == "pinhole" and not key:
        return {}
    # Simulators and rectifying drivers name a model and leave its terms empty. A fisheye with none is still no pinhole.
    if key and model != "fisheye" and len(terms) < _COUNTS[model][0] and not terms.any():
        return {}
    with entries.errors_at(entries.need(*keys)):
        return lens(model, terms)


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
    """Takes frames by a format's names, and keeps them by the user's. `link` and `camera` raise GeometryError."""

    renames: Mapping[str, str]
    image_size: Size | None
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

    def camera(self, frame: str, matrix: NDArray[np.float64], size: Size | None, **lens: Any) -> None:
        """Add a camera. `lens` is its model and distortion."""
        name = self.name(frame)
        self.cameras[name] = Camera(matrix, frame=name, size=self._size(frame, size), **lens)

    def read_link(self, entries: Entries, key: str, source: str, target: str) -> None:
        """Add the transform of a 3x4 or 4x4 matrix."""
        with entries.errors_at(key):
            self.link(source, target, entries.matrix(key, 4, 3, 4))

    def read_rotation(self, entries: Entries, key: str, source: str, target: str) -> None:
        with entries.errors_at(key):
            self.link(source, target, rotation=entries.matrix(key, 3, 3))

    def read_projection(self, entries: Entries, key: str, frame: str, size: Size | None, metres: float = 1) -> None:
        """Add the camera and the link of a 3x4 matrix that projects points of the frame `rect`, in units of `metres`."""
        name = self.name(frame)
        projection = entries.matrix(key, 4, 3) * [1, 1, 1, metres]
        with entries.errors_at(key):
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

    def _size(self, frame: str, size: Size | None) -> Size | None:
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
