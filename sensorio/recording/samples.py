"""The samples of one split of one or more recordings, as numpy arrays. `sensorio.torch` makes tensors of them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from sensorio.base.errors import AlignError, UsageError, listing, plural
from sensorio.decode.arrays import Array
from sensorio.recording.augment.steps import Step
from sensorio.recording.augment.training import Augmenter, AugmentLike, chosen_steps
from sensorio.recording.collating import Sample, merged, stack, unstack
from sensorio.recording.deadlines import latest_of, limits_of, read_deadlines
from sensorio.recording.normalizing import StatisticsLike, measure_training, measured_inputs, prepare
from sensorio.recording.recording import Recording
from sensorio.recording.sampler import Sampler
from sensorio.recording.scene import Scene
from sensorio.recording.selection import Selection, select
from sensorio.recording.splits import TRAIN, SplitPlan, homes_of
from sensorio.recording.statistics import Statistics

_NONE = np.empty(0, np.int64)


class Samples:
    """Samples by index, in the order of their recordings and then of time.

    Attributes:
        channels: For each input, the name of each channel.
        classes: For each input that gives class ids, the name of each id.
        dropped: How many instants gave no sample, by reason.
        masked: How many samples lack a value, by input.
        training: All of them are for training: they are the split `train`, or of recordings that have no other.
        augmented: They are for training, and there are steps to augment them with.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler],
        splits: Sequence[SplitPlan | None],
        split: str | None = None,
        statistics: StatisticsLike = None,
        augment: Sequence[Step] = (),
        seed: int = 0,
    ) -> None:
        self.channels = _common_channels(samplers)
        self.classes = {own.name: own.source.classes for own in samplers[0].signals if own.source.classes}
        self.classes |= {own.name: own.channels for own in samplers[0].labels}
        homes = homes_of(splits, split)
        needed = (split, TRAIN) if statistics is None and measured_inputs(samplers[0]) else (split,)
        selections = [
            select(sampler, plan)
            if split is None or home is None or home in needed
            else Selection({}, Counter(), Counter())
            for sampler, plan, home in zip(samplers, splits, homes, strict=True)
        ]

        def members(name: str | None) -> list[tuple[Sampler, Array, Selection]]:
            return [
                (sampler, own.numbers.get(None if home else name, _NONE), own)
                for sampler, own, home in zip(samplers, selections, homes, strict=True)
                if name is None or home in (None, name)
            ]

        chosen = members(split)
        self._parts = [(sampler, numbers) for sampler, numbers, _ in chosen]
        self._cached = _cached_alike([sampler for sampler, _ in self._parts])
        self._firsts = np.cumsum([0, *(len(numbers) for _, numbers in self._parts)])
        self.dropped = dict(sum((own.dropped for *_, own in chosen), Counter[str]()))
        self.masked = dict(sum((own.masked for *_, own in chosen), Counter[str]()))
        if not len(self) and samplers[0].name:
            left = listing(f"{count:,} {why}" for why, count in self.dropped.items())
            advice = f"dropped: {left}. Shorten the windows or the margin" if left else "its streams have too few rows"
            raise AlignError(
                f"{samplers[0].name}: {f'the split {split!r}' if split else 'the recording'} has no samples; {advice}"
            )
        if statistics is None:
            statistics = measure_training(samplers[0], [part[:2] for part in members(TRAIN if any(splits) else None)])
        self.statistics = statistics if isinstance(statistics, Statistics) else Statistics.load(statistics)
        for sampler, _ in self._parts:
            prepare(sampler, self.statistics)
        self.training = split == TRAIN or (split is None and all(own is None or own.names == [TRAIN] for own in splits))
        self.augmented = self.training and bool(augment)
        self._augmenters = [Augmenter(augment, *part, seed) for part in self._parts] if self.augmented else []

    @classmethod
    def of(
        cls,
        recordings: Sequence[Recording],
        split: str | None = None,
        statistics: StatisticsLike = None,
        augment: AugmentLike = None,
        seed: int | None = None,
    ) -> Self:
        """The statistics, the augmentation and the seed are by default those that the recordings state."""
        steps, first = chosen_steps(recordings, augment), recordings[0].plan
        splits = [recording.plan.split for recording in recordings]
        _check_apart(recordings, homes_of(splits, split))
        samplers = [sampler_of(recording) for recording in recordings]
        statistics = first.statistics if statistics is None else statistics
        return cls(samplers, splits, split, statistics, steps, first.seed if seed is None else seed)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def batch(self, indices: Array, epoch: int = 0) -> Sample:
        """Give the samples at indices from 0, stacked."""
        dense, scenes = self._fetch(indices, epoch)
        return merged(dense, stack(scenes)) if scenes else dense

    def items(self, indices: Array, epoch: int = 0) -> list[Sample]:
        """Give the samples at indices from 0, one by one."""
        dense, scenes = self._fetch(indices, epoch)
        return list(map(merged, unstack(dense), scenes)) if scenes else unstack(dense)

    def scenes(self, indices: Array, epoch: int = 0) -> list[Scene]:
        """Give the clouds, images and labels of the samples at indices from 0, augmented as a batch has them."""
        scenes = []
        for index in np.asarray(indices).tolist():
            scene = self._stored(index)
            if self.augmented:
                augmenter = self._augmenters[self._owner(index)]
                (scene,) = augmenter.scenes([scene], np.array([index]), epoch, self._stored, len(self))
            scenes.append(scene)
        return scenes

    def _owner(self, index: int) -> int:
        return int(np.searchsorted(self._firsts, index, side="right")) - 1

    def _stored(self, index: int) -> Scene:
        sampler, numbers = self._parts[owner := self._owner(index)]
        query = sampler.moments.query(numbers[[index - self._firsts[owner]]])
        return sampler.scenes.load(query)[0] if sampler.scenes else Scene({}, {})

    def _fetch_part(self, owner: int, indices: Array, epoch: int) -> tuple[Sample, list[Sample]]:
        sampler, numbers = self._parts[owner]
        query, inputs = (
            sampler.moments.query(numbers[indices - self._firsts[owner] if owner else indices]),
            sampler.scenes,
        )
        augmenter = self._augmenters[owner] if self.augmented else None
        dense = augmenter.dense(query, indices, epoch) if augmenter else sampler.dense(query)
        if not inputs:
            return dense, []
        if self._cached and len(indices) and not (augmenter and augmenter.changes_scenes):
            images, others = inputs.fetch(query, self._cached)
            return merged(dense, images), others
        scenes = inputs.load(query)
        if augmenter and augmenter.changes_scenes:
            scenes = augmenter.scenes(scenes, indices, epoch, self._stored, len(self))
        return dense, [inputs.arrays(scene) for scene in scenes]

    def _fetch(self, indices: Array, epoch: int) -> tuple[Sample, list[Sample]]:
        if len(self._parts) == 1 or not len(indices):
            return self._fetch_part(0, indices, epoch)
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        groups = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners).tolist()}
        fetched = [self._fetch_part(owner, indices[places], epoch) for owner, places in groups.items()]
        order = np.argsort(np.concatenate(list(groups.values())))
        scenes = [scene for _, own in fetched for scene in own]
        dense = _joined([own for own, _ in fetched], list(groups.values()))
        return dense, [scenes[index] for index in order] if scenes else []

    def shapes(self) -> dict[str, str]:
        """Give each input's shape in one sample, in the declared order. Labels by frame have none."""
        sampler = self._parts[0][0]
        empty = sampler.dense(sampler.moments.query(_NONE))
        shapes = {name: str(empty[name].shape[1:]) for name in self.channels if name in empty}
        if scenes := sampler.scenes:
            shapes |= {name: f"(points, {len(own.channels)})" for name, own in scenes.clouds.items()}
            shapes |= {name: str(own.shape) for name, own in scenes.images.items()}
        return {name: shapes.get(name, "") for name in sampler.declared or self.channels}

    def describe(self) -> str:
        shapes = listing(f"{name} {shape}".rstrip() for name, shape in self.shapes().items())
        return f"{plural(len(self), 'sample')} of {shapes}"


def sampler_of(recording: Recording) -> Sampler:
    # A device that stayed silent through a live run is no mistake in the clocks.
    if not (deadlines := read_deadlines(recording.plan)):
        recording.assembly.check_overlap()
    limits = limits_of(deadlines, recording.assembly.streams)
    return Sampler.of_recording(recording.assembly, limits, latest_of(deadlines))


def _check_apart(recordings: Sequence[Recording], homes: Sequence[str | None]) -> None:
    """Refuse a recording that is in two splits. One file may serve many folders, so its streams' paths count too."""
    firsts: dict[tuple[str, ...], int] = {}
    for number, plan in enumerate(own.plan for own in recordings):
        paths = (plan.path, *(source.path for source in plan.sources.values()))
        first = firsts.setdefault(tuple(os.path.realpath(path) for path in paths), number)
        if homes[first] != homes[number]:
            raise UsageError(
                f"recordings {first} and {number} ({recordings[first].plan.path}, {plan.path}) are the same, which would "
                f"put its samples in both '{homes[first]}' and '{homes[number]}'; list it once"
            )


def _cached_alike(samplers: Sequence[Sampler]) -> list[str]:
    """Give the image inputs that every recording has cached, and in one form."""
    forms = [{name: own.batch_form for name, own in each.scenes.images.items()} for each in samplers if each.scenes]
    return [
        name
        for first in forms[:1]
        for name, form in first.items()
        if form and all(own.get(name) == form for own in forms)
    ]


def _joined(batches: list[Any], places: list[Array]) -> Any:
    """Put the rows of each batch at their places in one."""
    if isinstance(batches[0], dict):
        return {key: _joined([batch[key] for batch in batches], places) for key in batches[0]}
    whole = np.empty((sum(map(len, places)), *batches[0].shape[1:]), np.result_type(*{own.dtype for own in batches}))
    for batch, own in zip(batches, places, strict=True):
        whole[own] = batch
    return whole


def _common_channels(samplers: Sequence[Sampler]) -> dict[str, list[str]]:
    def forms(sampler: Sampler) -> dict[str, Any]:
        signals: dict[str, Any] = {
            own.name: (
                own.channels,
                own.window,
                own.source.dtype,
                own.source.classes,
                [column.meaning.unit for column in own.source.columns.values()],
            )
            for own in sampler.signals
        }
        stated = signals | {own.name: (own.channels, own.form) for own in sampler.labels}
        methods = {name: str(method) for name, method in sampler.normalizations.items()}
        return {own.name: (stated.get(own.name, own.channels), methods.get(own.name)) for own in sampler.inputs}

    first = forms(samplers[0])
    for number, sampler in enumerate(samplers):
        own = forms(sampler)
        if different := [name for name in first | own if first.get(name) != own.get(name)]:
            raise UsageError(
                f"recordings 0 and {number} ({samplers[0].name}, {sampler.name}) differ in {listing(different)}; one dataset "
                "needs the same inputs in each, with the same columns, units, window, dtype, classes and normalize"
            )
    return {own.name: own.channels for own in samplers[0].inputs}
