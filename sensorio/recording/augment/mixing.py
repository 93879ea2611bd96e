"""Make one scene of several that have only uncalibrated images and their labels."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.recording.augment.draws import between
from sensorio.recording.augment.steps import Step
from sensorio.recording.augment.warps import BoxLimits, resampled, resizer, size_of, translation
from sensorio.recording.inputs.info import InputInfos
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.vision.labels.model import Labels
from sensorio.vision.resize import Resize, Size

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
                view.image[top:bottom, left:right] = resampled(source.image, resizer(resize, infos[name].blends))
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
