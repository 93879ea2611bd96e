"""Move the pixels of a scene's images, and with them its labels and camera matrices.

Matrices are 3x3 between pixel centres, and sizes are (width, height). OpenCV does all resampling.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.recording.augment.draws import between, between_ratios
from sensorio.recording.augment.steps import Step
from sensorio.recording.inputs.info import InputInfos
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.vision.resize import Resize, Size

Drawn = tuple[Step, Sequence[float]]
"""A step that applies to a sample, and its random numbers from 0 up to 1."""
BoxLimits = Mapping[str, float]
"""The arguments of `Labels.warped` that say which boxes are dropped."""

_RESAMPLED = ("uint8", "uint16", "int16", "float32", "float64")


def size_of(scene: Scene, name: str) -> Size:
    height, width = scene.images[name][0].image.shape[:2]
    return width, height


def translation(across: float, down: float) -> Array:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]], np.float64)


def resampled(image: Array, resample: Callable[[Array], Array]) -> Array:
    """Let masks of any type through OpenCV, which takes only some."""
    if image.dtype.name in _RESAMPLED:
        return np.atleast_3d(resample(image))
    return np.atleast_3d(resample(image.astype(np.float64))).astype(image.dtype)


def warp(scene: Scene, run: Sequence[Drawn], infos: InputInfos, limits: BoxLimits) -> None:
    """Apply steps that follow one another with one resampling of each image."""
    sizes = {name: size_of(scene, name) for name in scene.images}
    matrices: dict[str, Array] = {}
    for step, shares in run:
        before = dict(sizes)
        for name in step.inputs:
            # An input of another size follows the first of its camera, so that both show the same at each spot.
            lead = before[_lead(step, name, infos)]
            matrix, size = _MATRICES[step.name](step, shares, lead)
            sizes[name] = step.options.get("size") or before[name]
            fitted = _stretch(size, sizes[name]) @ matrix @ _stretch(before[name], lead)
            matrices[name] = fitted @ matrices.get(name, np.eye(3))
    for name, matrix in matrices.items():
        _follow(scene, name, matrix, sizes[name], _warper(matrix, sizes[name], infos[name].blends), limits)


def letterbox(scene: Scene, step: Step, infos: InputInfos, limits: BoxLimits) -> None:
    sizes = {name: size_of(scene, name) for name in step.inputs}
    for name, size in sizes.items():
        resize = replace(Resize.fitting(sizes[_lead(step, name, infos)], step["size"], "letterbox"), source=size)
        _follow(scene, name, resize.matrix, resize.target, resizer(resize, infos[name].blends), limits)


def resizer(resize: Resize, blend: bool) -> Callable[[Array], Array]:
    return lambda image: resize.apply(image, blend=blend)


def _warper(matrix: Array, size: Size, blend: bool) -> Callable[[Array], Array]:
    cv2 = require("cv2", "vision")
    return lambda image: cv2.warpAffine(image, matrix[:2], size, flags=cv2.INTER_LINEAR if blend else cv2.INTER_NEAREST)


def _lead(step: Step, name: str, infos: InputInfos) -> str:
    return next(other for other in infos if other in step.inputs and not infos[other].apart_from(infos[name]))


def _follow(
    scene: Scene, name: str, matrix: Array, size: Size, resample: Callable[[Array], Array], limits: BoxLimits
) -> None:
    scene.images[name] = [
        replace(
            view,
            image=resampled(view.image, resample),
            intrinsics=None if view.intrinsics is None else matrix @ view.intrinsics,
        )
        for view in scene.images[name]
    ]
    for labels_name, labels in scene.labels.items():
        if labels.image == name:
            scene.labels[labels_name] = replace(
                labels, views=[view.warped(matrix, size, **limits) for view in labels.views]
            )


def _stretch(source: Size, target: Size) -> Array:
    return Resize(source, target, target).matrix


def _about_centre(linear: Array, size: Size, shift: Sequence[float] = (0, 0)) -> tuple[Array, Size]:
    centre = (np.array(size) - 1) / 2
    matrix = np.eye(3)
    matrix[:2, :2] = linear
    matrix[:2, 2] = centre - linear @ centre + shift
    return matrix, size


def _scale(step: Step, shares: Sequence[float], size: Size) -> tuple[Array, Size]:
    shift = [(2 * share - 1) * step["shift"] * side for share, side in zip(shares[1:], size, strict=False)]
    return _about_centre(np.eye(2) * between(step["factor"], shares[0]), size, shift)


def _flip(step: Step, shares: Sequence[float], size: Size) -> tuple[Array, Size]:
    return _about_centre(np.diag((-1, 1) if step["direction"] == "horizontal" else (1, -1)), size)


def _rotate(step: Step, shares: Sequence[float], size: Size) -> tuple[Array, Size]:
    angle = np.radians(between(step["degrees"], shares[0]))
    return _about_centre(np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]), size)


def _crop(step: Step, shares: Sequence[float], size: Size) -> tuple[Array, Size]:
    target = step["size"] or size
    window = target if step["area"] is None else window_of(step, shares[2:], size, target[0] / target[1])
    return _stretch(window, target) @ translation(*(-offset for offset in corner_of(window, shares, size))), target


def window_of(step: Step, shares: Sequence[float], size: Size, shape: float) -> Size:
    """Draw a step's `area` of an image, `ratio` times as wide for its height as `shape`. It shrinks until it fits."""
    area = between(step["area"], shares[0]) * size[0] * size[1]
    ratio = between_ratios(step["ratio"], shares[1]) * shape
    sides = np.sqrt([area * ratio, area / ratio])
    width, height = np.rint(sides / max(1, *(sides / size))).clip(min=1).astype(int).tolist()
    return width, height


def corner_of(window: Size, shares: Sequence[float], size: Size) -> list[int]:
    """Draw the left and top of a window. One that is larger than the image holds all of it."""
    spare = np.subtract(size, window).tolist()
    return [min(room, 0) + int(share * (abs(room) + 1)) for room, share in zip(spare, shares, strict=False)]


_MATRICES = {"scale": _scale, "flip": _flip, "rotate": _rotate, "crop": _crop}
