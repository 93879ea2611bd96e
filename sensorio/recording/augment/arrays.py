"""`Augment`: the steps of a recording, for arrays that come from anywhere."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError, suggest
from sensorio.base.rotations import numbers
from sensorio.geometry.cloud import PointCloud
from sensorio.recording.augment.binding import bind
from sensorio.recording.augment.scenes import SceneAugmenter
from sensorio.recording.augment.steps import MIXES, StepsLike, sample_keys, steps_of, whole_number
from sensorio.recording.inputs.base import InputInfo
from sensorio.recording.inputs.scene.cloud import CloudView
from sensorio.recording.inputs.scene.image import View
from sensorio.recording.inputs.scene.label_arrays import Annotations
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.vision.labels.model import Labels

_IMAGES = ("image", "depth", "mask")
_KEYS = (*_IMAGES, "labels", "cloud", "lidar_to_image")
_MOST_CHANNELS = 4


class Augment:
    """Changes one sample at a time, and leaves the given arrays as they are.

    Args:
        steps: As a recording's `augment` lists them, such as `["hsv", {"flip": {"p": 0.5}}]`.
        seed: With the epoch and the index, it fixes all that is drawn.
    """

    def __init__(self, steps: StepsLike, seed: int = 0) -> None:
        self._steps, self._seed = steps_of(steps), whole_number(seed, "seed")

    def __call__(
        self, sample: Mapping[str, Any], index: int, epoch: int = 0, *, others: Sequence[Mapping[str, Any]] = ()
    ) -> dict[str, Any]:
        """Augment one sample.

        Args:
            sample: Any of `image`, `depth` and `mask`, which show one camera and are (height, width) or (height, width,
                channel); `labels` in the pixels of the first of those, with 3D boxes in the cloud's frame; `cloud`, a
                PointCloud or rows that begin with x, y and z; and `lidar_to_image`, 3x4 or 4x4, for the first image.
            index: The sample's number. Another one gives other changes.
            epoch: So does this, and it switches the steps that have `epochs`.
            others: The training samples that mosaic and mixup draw from. Only those drawn are read.

        Returns:
            The sample with the same keys. With mosaic or mixup, `weights` has one for each label.

        Raises:
            UsageError: The sample has an unknown key, or a value of the wrong shape or type.
            SpecError: A step does not suit the sample.
        """
        scene = _scene(sample)
        infos = _infos(scene)
        steps = bind(self._steps, infos)
        for step in steps:
            if step.name in MIXES and not len(others):
                raise step.refusal("needs samples to draw from; pass them as others=")

        def load(number: int) -> Scene:
            other = _scene(others[number])
            if _form(other) != _form(scene):
                raise UsageError(
                    f"others[{number}] differs from the sample in its keys, types or channels; make them alike"
                )
            return other

        augment = SceneAugmenter(steps, infos, whole_number(epoch, "epoch"), load, len(others))
        return _sample(augment(scene, sample_keys(self._seed, epoch, np.array([whole_number(index, "index")]))), sample)


def _scene(sample: Mapping[str, Any]) -> Scene:
    if not isinstance(sample, Mapping):
        raise UsageError(f"a sample is a dict, such as {{'image': image}}, not a {type(sample).__name__}")
    for key in sample:
        if key not in _KEYS:
            raise UsageError(f"the sample has the unknown key {key!r}; {suggest(str(key), _KEYS)}")
    images = {key: [View(_image(sample[key], key), True, 0, None, None)] for key in _IMAGES if key in sample}
    scene = Scene({}, images)
    first = next(iter(images), None)
    valid, age = np.ones(1, bool), np.zeros(1, np.int64)
    if "cloud" in sample:
        scene.clouds["cloud"] = CloudView(_cloud(sample["cloud"]), valid, age, None)
    if "lidar_to_image" in sample:
        if first is None:
            raise UsageError("the sample has 'lidar_to_image' and no image; add the image")
        matrix = np.eye(4)
        matrix[:3] = numbers(sample["lidar_to_image"], "lidar_to_image", (3, 4), (4, 4))[:3]
        images[first] = [replace(images[first][0], intrinsics=np.eye(3), lidar_to_camera=matrix)]
    if "labels" in sample:
        labels = _labels(sample["labels"], images[first][0].image if first else None)
        scene.labels["labels"] = Annotations([labels], valid, age, first, next(iter(scene.clouds), None))
    return scene


def _image(given: object, key: str) -> Array:
    image = np.asarray(given)
    if image.ndim not in (2, 3) or image.dtype.kind not in "biuf" or not image.size:
        raise UsageError(f"'{key}' is {image.dtype} of shape {image.shape}; give numbers as (height, width, channel)")
    if np.atleast_3d(image).shape[2] > _MOST_CHANNELS:
        raise UsageError(
            f"'{key}' has the shape {image.shape}; put its channels last, and give at most {_MOST_CHANNELS}"
        )
    return np.ascontiguousarray(np.atleast_3d(image))


def _cloud(given: object) -> PointCloud:
    if isinstance(given, PointCloud):
        return given
    rows = np.asarray(given)
    if rows.ndim != 2 or rows.shape[1] < 3 or rows.dtype.kind != "f":
        raise UsageError(
            f"'cloud' is {rows.dtype} of shape {rows.shape}; give rows of floats that begin with x, y and z"
        )
    return PointCloud.from_xyz(rows[:, :3], {"rest": rows[:, 3:]})


def _labels(given: object, image: Array | None) -> Labels:
    if not isinstance(given, Labels):
        raise UsageError(f"'labels' is a {type(given).__name__}; give sensorio.Labels(classes, boxes=...)")
    if image is None:
        return given
    size = image.shape[1], image.shape[0]
    if given.size not in (None, size):
        raise UsageError(f"the labels are for an image of {given.size}, and this one is {size}; resize both alike")
    return given.replace(size=size)


def _form(scene: Scene) -> object:
    images = {
        name: (view.image.dtype, view.image.shape[2], view.intrinsics is None) for name, (view,) in scene.images.items()
    }
    return images, list(scene.clouds), list(scene.labels)


def _infos(scene: Scene) -> dict[str, InputInfo]:
    infos = {
        name: InputInfo("cloud", vectors=points.cloud.vectors, channels=tuple(points.cloud))
        for name, points in scene.clouds.items()
    }
    for name, (view,) in scene.images.items():
        colours = name == "image" and view.image.dtype == np.uint8 and view.image.shape[2] in (1, 3)
        frames = () if view.intrinsics is None else ("camera",)
        infos[name] = InputInfo("image", target=name == "mask", frames=frames, blends=name == "image", colours=colours)
    return infos


def _sample(scene: Scene, given: Mapping[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, (view,) in scene.images.items():
        result[name] = view.image[..., 0] if np.ndim(given[name]) == 2 else view.image
        if view.intrinsics is not None and view.lidar_to_camera is not None:
            matrix = np.vstack([view.intrinsics @ view.lidar_to_camera[:3], view.lidar_to_camera[3:]])
            result["lidar_to_image"] = matrix[: len(given["lidar_to_image"])]
    for name, points in scene.clouds.items():
        cloud = result[name] = points.cloud
        if not isinstance(given[name], PointCloud):
            result[name] = np.hstack([cloud.xyz, cloud["rest"]], dtype=cloud["rest"].dtype, casting="same_kind")
    for name, labels in scene.labels.items():
        result[name] = labels.views[0]
        if labels.weights is not None:
            result["weights"] = labels.weights[0]
    return result
