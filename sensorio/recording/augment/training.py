"""Augment the samples of a split."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from sensorio.alignment.matching import Query
from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.recording.augment.binding import bind
from sensorio.recording.augment.draws import sample_keys
from sensorio.recording.augment.scenes import SceneAugmenter
from sensorio.recording.augment.signals import SignalAugmenter
from sensorio.recording.augment.steps import Step, StepsLike, steps_of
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
        self._seed = seed
        self._infos = {entry.name: entry.info for entry in sampler.inputs}
        self._steps = bind(steps, self._infos)
        self._signals = SignalAugmenter(self._steps, sampler, numbers, self._infos)
        self.changes_scenes = any(self._infos[name].kind != "signal" for step in self._steps for name in step.inputs)

    def dense(self, query: Query, indices: Array, epoch: int) -> Sample:
        """`indices` are those of the query's samples in the split."""
        return self._signals(query, sample_keys(self._seed, epoch, indices), epoch)

    def scenes(
        self, scenes: Sequence[Scene], indices: Array, epoch: int, load: Callable[[int], Scene], count: int
    ) -> list[Scene]:
        """`load` and `count` are as in `SceneAugmenter`."""
        augment = SceneAugmenter(self._steps, self._infos, epoch, load, count)
        keys = sample_keys(self._seed, epoch, indices)
        return [augment(scene, key) for scene, key in zip(scenes, keys[:, None], strict=True)]


def chosen_steps(recordings: Sequence[Recording], given: AugmentLike) -> tuple[Step, ...]:
    """Return the steps that `given` asks for: None or True for those of the recordings, and False for none."""
    if given is False:
        return ()
    if given is not None and given is not True:
        return steps_of(given)
    for other in recordings[1:]:
        if other.plan.augment != recordings[0].plan.augment:
            raise UsageError(
                f"{recordings[0].plan.path} and {other.plan.path} differ in 'augment'; make them equal, or pass augment=[...]"
            )
    return recordings[0].plan.augment if recordings else ()
