"""The samples of one split of one or more recordings, as numpy arrays. `sensorio.torch` makes tensors of them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from sensorio.alignment.inputs import Input
from sensorio.base.errors import AlignError, SpecError, UsageError, listing, plural, suggest
from sensorio.base.mapped import blocks
from sensorio.decode.arrays import Array
from sensorio.recording.collating import Sample, mapped, merged, stack, unstack
from sensorio.recording.deadlines import latest_of, limits_of, read_deadlines
from sensorio.recording.recording import Recording
from sensorio.recording.sampler import Sampler
from sensorio.recording.selection import Selection, select
from sensorio.recording.splits import TRAIN, SplitPlan, by_recording
from sensorio.recording.statistics import Statistics, measure, scaling

StatisticsLike = Statistics | str | os.PathLike[str] | None

_MEASURED_STEPS = 1 << 22
_BLOCK_STEPS = 1 << 17
_NONE = np.empty(0, np.int64)


class Samples:
    """Samples by index, in the order of their recordings and then of time.

    Attributes:
        channels: For each input, the name of each channel.
        dropped: How many instants gave no sample, by reason.
        masked: How many samples lack a value, by input.
    """

    def __init__(
        self,
        samplers: Sequence[Sampler],
        splits: Sequence[SplitPlan | None],
        split: str | None = None,
        statistics: StatisticsLike = None,
    ) -> None:
        self.channels = _common_channels(samplers)
        homes = _homes(splits, split)
        needed = (split, TRAIN) if statistics is None and _measured(samplers[0]) else (split,)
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
            statistics = _statistics(samplers[0], [part[:2] for part in members(TRAIN if any(splits) else None)])
        self.statistics = statistics if isinstance(statistics, Statistics) else Statistics.load(statistics)
        for sampler, _ in self._parts:
            prepare(sampler, self.statistics)

    @classmethod
    def of(cls, recordings: Sequence[Recording], split: str | None = None, statistics: StatisticsLike = None) -> Self:
        samplers = [sampler_of(recording) for recording in recordings]
        splits = [recording.plan.split for recording in recordings]
        return cls(samplers, splits, split, recordings[0].plan.statistics if statistics is None else statistics)

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def batch(self, indices: Array) -> Sample:
        """Give the samples at indices from 0, stacked."""
        dense, scenes = self._fetch(indices)
        return merged(dense, stack(scenes)) if scenes else dense

    def items(self, indices: Array) -> list[Sample]:
        """Give the samples at indices from 0, one by one."""
        dense, scenes = self._fetch(indices)
        return list(map(merged, unstack(dense), scenes)) if scenes else unstack(dense)

    def _fetch(self, indices: Array) -> tuple[Sample, list[Sample]]:
        if len(self._parts) == 1 or not len(indices):
            return _fetch(self._parts[0][0], self._parts[0][1][indices])
        owners = np.searchsorted(self._firsts, indices, side="right") - 1
        groups = {owner: np.flatnonzero(owners == owner) for owner in np.unique(owners).tolist()}
        fetched = [
            _fetch(self._parts[owner][0], self._parts[owner][1][indices[places] - self._firsts[owner]])
            for owner, places in groups.items()
        ]
        order = np.argsort(np.concatenate(list(groups.values())))
        scenes = [scene for _, own in fetched for scene in own]
        dense = mapped(lambda values: values[order], _joined([own for own, _ in fetched]))
        return dense, [scenes[index] for index in order] if scenes else []

    def describe(self) -> str:
        sampler = self._parts[0][0]
        empty = sampler.dense(sampler.moments.query(_NONE))
        shapes = listing(f"{name} {empty[name].shape[1:]}" if name in empty else name for name in self.channels)
        return f"{plural(len(self), 'sample')} of {shapes}"


def _fetch(sampler: Sampler, numbers: Array) -> tuple[Sample, list[Sample]]:
    query = sampler.moments.query(numbers)
    scenes = sampler.scenes
    return sampler.dense(query), [scenes.arrays(scene) for scene in scenes.load(query)] if scenes else []


def sampler_of(recording: Recording) -> Sampler:
    # A device that stayed silent through a live run is no mistake in the clocks.
    if not (deadlines := read_deadlines(recording.plan)):
        recording.assembly.check_overlap()
    limits = limits_of(deadlines, recording.assembly.streams)
    return Sampler.of_recording(recording.assembly, limits, latest_of(deadlines))


def _joined(batches: list[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {key: _joined([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


def _common_channels(samplers: Sequence[Sampler]) -> dict[str, list[str]]:
    def forms(sampler: Sampler) -> dict[str, Any]:
        signals = {
            own.name: (
                own.channels,
                own.window,
                own.source.dtype,
                own.source.classes,
                [column.meaning.unit for column in own.source.columns.values()],
            )
            for own in sampler.signals
        }
        methods = {name: str(method) for name, method in sampler.normalizations.items()}
        return {own.name: (signals.get(own.name, own.channels), methods.get(own.name)) for own in sampler.inputs}

    first = forms(samplers[0])
    for number, sampler in enumerate(samplers):
        own = forms(sampler)
        if different := [name for name in first | own if first.get(name) != own.get(name)]:
            raise UsageError(
                f"recordings 0 and {number} ({samplers[0].name}, {sampler.name}) differ in {listing(different)}; one dataset "
                "needs the same inputs in each, with the same columns, units, window, dtype, classes and normalize"
            )
    return {own.name: own.channels for own in samplers[0].inputs}


def _homes(splits: Sequence[SplitPlan | None], wanted: str | None) -> list[str | None]:
    """Give the split that each recording belongs to as a whole, or None where it is split by time or not at all."""
    stated = [plan for plan in splits if plan]
    if wanted is not None and wanted not in (names := [name for plan in stated for name in plan.names]):
        advice = (
            suggest(str(wanted), names) if names else "add split: {by: time, train: 0.8, val: 0.2} to the recording"
        )
        raise UsageError(f"there is no split {wanted!r}; {advice}")
    if stated and len(stated) < len(splits):
        raise SpecError.at(
            stated[0].place, "this recording has a split and another of the dataset has none; give each one"
        )
    if shared := next((plan for plan in stated if plan.by == "recording"), None):
        for other in (plan for plan in stated if plan != shared):
            raise SpecError.at(
                other.place, f"this differs from the split by recording in {shared.place.file}; make them equal"
            )
        return list(by_recording(shared, len(splits)))
    return [plan.names[0] if plan and plan.by == "whole" else None for plan in splits]


def _measured(sampler: Sampler) -> dict[str, str]:
    return {name: method for name, method in sampler.normalizations.items() if isinstance(method, str)}


def _statistics(model: Sampler, training: list[tuple[Sampler, Array]]) -> Statistics:
    """Measure what the training samples hold: all of them, or of very many, as many as fix the figures to three digits."""
    total = sum(len(numbers) for _, numbers in training)
    if _measured(model) and not total:
        raise UsageError(
            f"{listing(_measured(model))} must be normalised by the training split, and this dataset's recordings have none; "
            "pass statistics=, from the training dataset or from the file that its statistics.save wrote"
        )

    def values(name: str) -> Iterator[Array]:
        for sampler, numbers in training:
            own = next(own for own in sampler.signals if own.name == name)
            # Picked at random, since a fixed stride could fall in step with a machine's cycle.
            share, random = _MEASURED_STEPS / (total * own.steps), np.random.default_rng(0)
            if share < 1 and len(numbers):
                numbers = numbers[np.sort(random.integers(0, len(numbers), 1 + int(share * len(numbers))))]
            for part in blocks(len(numbers), 1 + _BLOCK_STEPS // own.steps):
                yield own.exact(sampler.moments.query(numbers[part]))

    channels = {own.name: own.channels for own in model.signals}
    return Statistics(
        {name: measure(name, channels[name], method, values(name)) for name, method in _measured(model).items()}
    )


def prepare(sampler: Sampler, statistics: Statistics, *, quiet: bool = False) -> None:
    """Give each signal its scaling."""
    for own in sampler.signals:
        stated = sampler.normalizations.get(own.name)
        own.prepare(scaling(_entry(own, stated, statistics)) if isinstance(stated, str) else stated, quiet=quiet)


def _entry(own: Input, method: str, statistics: Statistics) -> dict[str, Any]:
    if own.name not in statistics or statistics[own.name]["channels"] != own.channels:
        found = (
            f"are of {listing(statistics[own.name]['channels'])}" if own.name in statistics else "have nothing on it"
        )
        raise UsageError(
            f"input '{own.name}' has the channels {listing(own.channels)}, but the statistics {found}; measure them again"
        )
    if statistics[own.name]["method"] != method:
        raise UsageError(
            f"input '{own.name}' has normalize: {method}, but its statistics were made for {statistics[own.name]['method']}"
        )
    return statistics[own.name]
