"""Warp, recolour and mix a scene's images. Its labels and camera matrices follow.

Matrices are 3x3 between pixel centres, and sizes are (width, height). OpenCV does all resampling. Only scenes that have
nothing but uncalibrated images and their labels are mixed.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.recording.augment.steps import Step, between, between_ratios
from sensorio.recording.inputs.base import InputInfos
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.vision.labels.model import Labels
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
        _follow(scene, name, resize.matrix, resize.target, partial(resize.apply, blend=infos[name].blends), limits)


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


WEIGHT = "weight="
"""The field of labels that carries their weights through the steps, so that a dropped box takes its own along."""

Window = tuple[int, int, int, int]


def can_mix(scene: Scene) -> bool:
    """A missing picture would darken the mix, and missing labels would leave objects in it unlabelled."""
    views = all(view.valid for views in scene.images.values() for view in views)
    return views and all(np.all(labels.valid) for labels in scene.labels.values())


def weighted(labels: Labels, share: float) -> Labels:
    return labels.replace(fields=labels.fields | {WEIGHT: labels.fields.get(WEIGHT, np.ones(len(labels))) * share})


def mixup(scene: Scene, other: Scene, step: Step, random: np.random.Generator) -> None:
    share = float(random.beta(step["alpha"], step["alpha"]))
    for name, views in scene.images.items():
        if size_of(scene, name) != size_of(other, name):
            raise step.refusal("needs images of one size; put letterbox, or a crop with a 'size', before it")
        scene.images[name] = [
            replace(view, image=resampled(view.image, _blender(second.image, share)))
            for view, second in zip(views, other.images[name], strict=True)
        ]
    for name, labels in scene.labels.items():
        pairs = zip(labels.views, other.labels[name].views, strict=True)
        joined = [Labels.join([weighted(ours, share), weighted(theirs, 1 - share)]) for ours, theirs in pairs]
        scene.labels[name] = replace(labels, views=joined)


def _blender(other: Array, share: float) -> Callable[[Array], Array]:
    cv2 = require("cv2", "vision")
    return lambda image: cv2.addWeighted(image, share, other.astype(image.dtype, copy=False), 1 - share, 0)


def mosaic(
    scene: Scene, others: Sequence[Scene], step: Step, shares: Sequence[float], infos: InputInfos, limits: BoxLimits
) -> None:
    """Cut the image in four at a random point, and fill each part with the middle of one scene's, scaled to cover it."""
    if any(min(size_of(scene, name)) < 2 for name in scene.images):
        raise step.refusal("cannot cut an image in four that is one pixel wide or high; remove the step")
    tiles = [replace(scene, images=dict(scene.images), labels=dict(scene.labels)), *others]
    turn = int(shares[2] * 4)
    tiles = tiles[turn:] + tiles[:turn]
    centre = [between(step["centre"], share) for share in shares[:2]]
    first = next(iter(scene.images))
    lead = size_of(scene, first)
    fits = [
        Resize.fitting(size_of(tile, first), _sides(window), "crop")
        for tile, window in zip(tiles, _quarters(lead, centre), strict=True)
    ]
    layouts = {}
    for name, views in scene.images.items():
        size = size_of(scene, name)
        windows = _quarters(size, centre)
        resizes = [
            Resize(size_of(tile, name), _covering(fit, _sides(window)), _sides(window))
            for tile, fit, window in zip(tiles, fits, windows, strict=True)
        ]
        layouts[name] = size, windows, resizes
        scene.images[name] = [replace(view, image=np.empty_like(view.image, order="C")) for view in views]
        for tile, (left, top, right, bottom), resize in zip(tiles, windows, resizes, strict=True):
            for view, source in zip(scene.images[name], tile.images[name], strict=True):
                view.image[top:bottom, left:right] = resampled(
                    source.image, partial(resize.apply, blend=infos[name].blends)
                )
    for name, labels in scene.labels.items():
        size, windows, resizes = layouts[labels.image or first]
        placed = [
            [_tile_labels(view, size, window, resize, limits) for view in tile.labels[name].views]
            for tile, window, resize in zip(tiles, windows, resizes, strict=True)
        ]
        scene.labels[name] = replace(labels, views=[Labels.join(views) for views in zip(*placed, strict=True)])


def _tile_labels(labels: Labels, size: Size, window: Window, resize: Resize, limits: BoxLimits) -> Labels:
    """A class for the whole image counts as much as its part of the mosaic."""
    share = np.prod(resize.target) / np.prod(size) if labels.boxes is None and labels.masks is None else 1
    return weighted(labels, float(share)).warped(
        translation(*window[:2]) @ resize.matrix, size, window=window, **limits
    )


def _quarters(size: Size, centre: Sequence[float]) -> list[Window]:
    across, down = (
        list(itertools.pairwise([0, min(max(round(side * share), 1), side - 1), side]))
        for side, share in zip(size, centre, strict=True)
    )
    return [(left, top, right, bottom) for top, bottom in down for left, right in across]


def _sides(window: Window) -> Size:
    return window[2] - window[0], window[3] - window[1]


def _covering(fit: Resize, target: Size) -> Size:
    """Return the scaled size at which a part of another size shows what `fit` shows."""
    return round(fit.scaled[0] * target[0] / fit.target[0]), round(fit.scaled[1] * target[1] / fit.target[1])
