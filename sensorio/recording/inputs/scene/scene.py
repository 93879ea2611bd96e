"""The cloud and image inputs of a sample, which share their calibration.

`load` gives scenes, in which points are float64, images are as stored, and the matrices agree with both. `arrays` turns
a scene into what a batch holds. Whatever alters a scene in between must alter its matrices to match.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from sensorio.recording.inputs.scene.cloud import CloudInput, CloudView
from sensorio.recording.inputs.scene.image import ImageInput, View
from sensorio.recording.inputs.scene.labels import Annotations, LabelInput
from sensorio.recording.inputs.scene.options import CLOUD_KEYS, IMAGE_KEYS

if TYPE_CHECKING:
    from sensorio.alignment.matching import Query
    from sensorio.recording.inputs.base import Context, InputPlan

__all__ = ["CLOUD_KEYS", "IMAGE_KEYS", "Scene", "SceneInputs", "scene_inputs"]


@dataclass
class Scene:
    """One sample's clouds, images and labels, by the name of their input. An image input has a view for each camera."""

    clouds: dict[str, CloudView]
    images: dict[str, list[View]]
    labels: dict[str, Annotations] = field(default_factory=dict)


@dataclass(frozen=True)
class SceneInputs:
    """All cloud, image and label inputs of a recording, by name."""

    clouds: dict[str, CloudInput]
    images: dict[str, ImageInput]
    labels: dict[str, LabelInput] = field(default_factory=dict)

    @property
    def inputs(self) -> list[CloudInput | ImageInput | LabelInput]:
        return [*self.clouds.values(), *self.images.values(), *self.labels.values()]

    def load(self, query: Query, views: Mapping[str, list[list[View]]] | None = None) -> list[Scene]:
        """Read the files of some samples. `views` are those of image inputs that only the labels need."""
        clouds = {name: own.load(query) for name, own in self.clouds.items()}
        images = {name: own.load(query) for name, own in self.images.items()}
        labels = {name: own.load(query, {**images, **(views or {})}) for name, own in self.labels.items()}
        return [
            Scene(
                {name: own[index] for name, own in clouds.items()},
                {name: own[index] for name, own in images.items()},
                {name: own[index] for name, own in labels.items()},
            )
            for index in range(len(query.time))
        ]

    def arrays(self, scene: Scene) -> dict[str, Any]:
        """Give one sample in the shape of a batch, without the batch axis."""
        parts: dict[str, Any] = {name: own.arrays(scene.clouds[name]) for name, own in self.clouds.items()}
        parts |= {name: own.arrays(scene.images[name]) for name, own in self.images.items()}
        parts |= {name: own.arrays(scene.labels[name]) for name, own in self.labels.items()}
        return _gathered(parts)

    def fetch(self, query: Query, cached: Collection[str]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Give the `cached` image inputs and plain classes as a batch, with no scenes in between, and the others one by one."""
        whole = {name: own.batch(query) for name, own in self.labels.items() if own.is_one_class}
        batch = _gathered({name: self.images[name].batch(query) for name in cached} | whole)
        others = replace(self, images={name: own for name, own in self.images.items() if name not in cached})
        others = replace(others, labels={name: own for name, own in self.labels.items() if name not in whole})
        labelled = {own.image.name for own in others.labels.values() if own.image}.intersection(cached)
        views = {name: self.images[name].load(query, pixels=False) for name in labelled}
        return batch, [others.arrays(scene) for scene in others.load(query, views)] if others.inputs else []


def _gathered(parts: Mapping[str, Any]) -> dict[str, Any]:
    sample: dict[str, Any] = {"valid": {}, "age": {}, "calibration": {}}
    for name, (values, valid, age, calibration) in parts.items():
        sample |= values
        sample["valid"][name], sample["age"][name] = valid, age
        if calibration:
            sample["calibration"][name] = calibration
    return sample


def scene_inputs(plans: Sequence[InputPlan], context: Context) -> SceneInputs:
    """Build the inputs whose streams are clouds, images or labels by frame.

    Raises:
        SpecError: With the mistakes of all of them.
    """
    result = SceneInputs({}, {})
    for kind in ("clouds", "images", "labels"):
        for plan in plans:
            if context.opened[plan.streams[0]].kind == kind:
                with plan.section.reader.collecting():
                    if kind == "clouds":
                        result.clouds[plan.name] = CloudInput(plan, context)
                    elif kind == "labels":
                        result.labels[plan.name] = LabelInput(plan, context, result.images, result.clouds)
                    else:
                        result.images[plan.name] = ImageInput(plan, context, result.clouds)
        for plan in plans:  # Images build on the clouds, so a faulty cloud input would be reported twice.
            plan.section.reader.finish()
    return result
