"""Augment the samples of a split."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sensorio.alignment.matching import Query
from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.recording.augment.binding import Part, bind
from sensorio.recording.augment.draws import sample_keys
from sensorio.recording.augment.scenes import SceneAugmenter
from sensorio.recording.augment.signals import SignalAugmenter, measured
from sensorio.recording.augment.steps import Step, StepsLike, steps_of
from sensorio.recording.inputs.scene.cloud import CloudInput
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.recording.recording import Recording
from sensorio.recording.samples.collate import Sample
from sensorio.recording.samples.sampler import Sampler

AugmentLike = StepsLike | bool | None


class Augmenter:
    """Makes the augmented samples that one recording gives to a split.

    Raises:
        SpecError: If a step does not suit the recording's inputs.

    Attributes:
        changes_scenes: False if all steps are for signals.
    """

    def __init__(self, steps: Sequence[Step], sampler: Sampler, numbers: Array, seed: int) -> None:
        self._parts, self._seed = _parts(sampler), seed
        self._steps = bind(steps, self._parts)
        self._signals = SignalAugmenter(self._steps, sampler, numbers, self._parts)
        self.changes_scenes = any(self._parts[name].kind != "signal" for step in self._steps for name in step.inputs)

    def dense(self, query: Query, indices: Array, epoch: int) -> Sample:
        """`indices` are those of the query's samples in the split."""
        return self._signals(query, sample_keys(self._seed, epoch, indices), epoch)

    def scenes(
        self, scenes: Sequence[Scene], indices: Array, epoch: int, load: Callable[[int], Scene], count: int
    ) -> list[Scene]:
        """`load` and `count` are as in `SceneAugmenter`."""
        augment = SceneAugmenter(self._steps, self._parts, epoch, load, count)
        keys = sample_keys(self._seed, epoch, indices)
        return [augment(scene, key) for scene, key in zip(scenes, keys[:, None], strict=True)]


def chosen_steps(recordings: Sequence[Recording], given: AugmentLike) -> tuple[Step, ...]:
    """Give the steps that `given` asks for: None or True for those of the recordings, and False for none."""
    if given is not None and given is not True:
        return steps_of(given) if given is not False else ()
    for other in (own.plan for own in recordings if own.plan.augment != recordings[0].plan.augment):
        raise UsageError(
            f"{recordings[0].plan.path} and {other.path} differ in 'augment'; make them equal, or pass augment=[...]"
        )
    return recordings[0].plan.augment if recordings else ()


def _parts(sampler: Sampler) -> dict[str, Part]:
    parts = {own.name: Part("signal", own.name in sampler.targets) for own in sampler.inputs}
    for signal in sampler.signals:
        parts[signal.name] = Part(
            "signal",
            signal.name in sampler.targets,
            channels=tuple(signal.channels),
            measured=bool(measured(signal).any()),
            timed=sampler.timed and signal.matcher.given is None,
        )
    for name, cloud in sampler.scenes.clouds.items() if sampler.scenes else ():
        parts[name] = _cloud(cloud)
    for name, image in sampler.scenes.images.items() if sampler.scenes else ():
        # A target may be a mask that is stored as a picture.
        blends = image.pictures and name not in sampler.targets
        colours = blends and len(image.channels) in (1, 3)
        parts[name] = Part(
            "image", name in sampler.targets, image.frames, blends, colours, image.distorted, bool(image.points)
        )
    for name, labels in sampler.scenes.labels.items() if sampler.scenes else ():
        single = labels.layout.whole and not (labels.layout.weights or labels.layout.multi_hot)
        parts[name] = Part("labels", name in sampler.targets, single=single, loose=labels.image is None)
    return parts


def _cloud(cloud: CloudInput) -> Part:
    columns = {name.partition("[")[0] for name in cloud.channels} | set(cloud.channels)
    names = {vector: [vector] if isinstance(vector, str) else list(vector) for vector in cloud.vectors}
    # A vector may do without its third part, as a radar's speed does.
    whole = tuple(vector for vector, own in names.items() if columns.issuperset(own[:2]))
    split = tuple(tuple(own) for vector, own in names.items() if vector not in whole and columns.intersection(own))
    return Part(
        "cloud", cloud.target, (cloud.frame,), vectors=whole, split_vectors=split, channels=tuple(cloud.channels)
    )
