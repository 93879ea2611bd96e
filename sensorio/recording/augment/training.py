"""Augment the samples of a split: the signals of a whole batch at once, and the scenes one by one."""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sensorio.alignment.instants import Instants
from sensorio.alignment.matching import Matcher, Query, Rule, Stream
from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.base.times import NO_TIME
from sensorio.recording.augment.binding import bind
from sensorio.recording.augment.scenes import SceneAugmenter, dropped
from sensorio.recording.augment.signal_moves import SignalMover
from sensorio.recording.augment.steps import Step, StepsLike, branch, normals, sample_keys, steps_of, uniforms
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.recording import Recording
from sensorio.recording.samples.collate import Sample
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.samples.selection import excluded, survey


@dataclass(frozen=True, kw_only=True)
class _ShiftedMatcher(Matcher):
    """Matches at other instants than the samples', among the rows that the samples themselves may use."""

    instants: Instants

    @property
    def searches(self) -> bool:
        return True

    def bounds(self, query: Query) -> Array:
        return super().bounds(self.instants.query(query.number))


class Augmenter:
    """Makes the augmented samples that one recording gives to a split, whose `numbers` rise.

    Raises:
        SpecError: If a step does not suit the recording's inputs.

    Attributes:
        changes_scenes: False if all steps are for signals.
    """

    def __init__(self, steps: Sequence[Step], sampler: Sampler, numbers: Array, seed: int) -> None:
        self._seed = seed
        self._infos = {entry.name: entry.info for entry in sampler.inputs}
        self._steps = steps = bind(steps, self._infos)
        self.changes_scenes = any(self._infos[name].kind != "signal" for step in steps for name in step.inputs)
        self._mover = SignalMover(steps, sampler, self._infos)
        self._sampler = sampler
        self._signals = {signal.name: signal for signal in sampler.signals}
        self._shifts = [_directed(step, sampler.causal) for step in steps if step.name == "time_shift"]
        self._noises = [
            (step, name, self._deviations(step, name)) for step in steps if step.name == "noise" for name in step.inputs
        ]
        self._dropouts = [(step, name) for step in steps if step.name == "sensor_dropout" for name in step.inputs]
        self._shifted = {name: self._shiftable(name) for step in self._shifts for name in step.inputs}
        # What the split's first and last samples read is on its side of each border, and so is all between.
        self._span = (0, 0)
        if self._shifts and len(numbers):
            _, earliest, latest = survey(sampler, numbers[[0, -1]], Counter(), Counter())
            if len(earliest):
                self._span = earliest.min(), latest.max()

    def _deviations(self, step: Step, name: str) -> Array:
        signal = self._signals[name]
        spread = 1 if signal.source.scaling is None else signal.source.scaling.spread
        return np.asarray(
            np.multiply(step["std"], signal.measured) / spread, np.promote_types(signal.source.dtype, "f4")
        )

    def _shiftable(self, name: str) -> SignalInput:
        signal = copy.copy(self._signals[name])
        matcher, rule = signal.matcher, signal.matcher.rule
        if not matcher.searches and signal.window.first is None:
            # The stream that the samples are on has no rule for other instants, and its own row is never further.
            reach = sum(max(map(abs, step["by"])) for step in self._shifts if name in step.inputs)
            rule = Rule("nearest", reach)
        signal.matcher = _ShiftedMatcher(
            matcher.stream,
            rule,
            matcher.at,
            is_lead=matcher.is_lead,
            causal=matcher.causal,
            limits=matcher.limits,
            target=matcher.target,
            instants=self._sampler.instants,
        )
        return signal

    def scenes(
        self, scenes: Sequence[Scene], indices: Array, epoch: int, load: Callable[[int], Scene], count: int
    ) -> list[Scene]:
        """`load` and `count` are as in `SceneAugmenter`."""
        augment = SceneAugmenter(self._steps, self._infos, epoch, load, count)
        keys = sample_keys(self._seed, epoch, indices)
        return [augment(scene, key) for scene, key in zip(scenes, keys[:, None], strict=True)]

    def dense(self, query: Query, indices: Array, epoch: int) -> Sample:
        """Shift, move, disturb and drop what `Sampler.dense` returns. `indices` are those of the samples in the split."""
        keys = sample_keys(self._seed, epoch, indices)
        batch = self._sampler.dense(query)
        shifts_by_name = self._draw_shifts(query, keys, epoch)
        for name, shifts in shifts_by_name.items():
            if len(rows := np.flatnonzero(shifts)):
                fetched = self._shifted[name].fetch(Query(query.time[rows] + shifts[rows], query.number[rows]))
                batch[name][rows], batch["valid"][name][rows], batch["age"][name][rows] = fetched
        if self._mover.names and len(keys):
            scenes = self._mover.scene_matrices(keys, epoch)
            for name in self._mover.names:
                exact = self._exact(name, query, shifts_by_name.get(name))
                self._mover.move(self._signals[name], batch[name], exact, scenes)
        for step, name, deviations in self._noises:
            if epoch in step.epochs:
                values = batch[name]
                step_keys = branch(keys, step.number)
                noisy = slice(None) if step.p == 1 else uniforms(step_keys, 1)[:, 0] < step.p
                noise = normals(branch(step_keys[noisy], name), math.prod(values.shape[1:]))
                values[noisy] += noise.reshape(len(noise), *values.shape[1:]) * deviations
        for step, name in self._dropouts:
            if epoch in step.epochs and name in batch:
                gone = dropped(step, keys, name)[:, 0]
                batch[name][gone], batch["valid"][name][gone], batch["age"][name][gone] = 0, False, NO_TIME
        return batch

    def _exact(self, name: str, query: Query, shifts: Array | None) -> Array:
        """Return a signal's values in their physical units, with a row for each sample."""
        exact = self._signals[name].exact(query).reshape(len(query.time), -1)
        if shifts is not None and len(rows := np.flatnonzero(shifts)):
            shifted = Query(query.time[rows] + shifts[rows], query.number[rows])
            exact[rows] = self._shifted[name].exact(shifted).reshape(len(rows), -1)
        return exact

    def _reaches_target(self, name: str, query: Query, earliest: Array, latest: Array) -> Array:
        """Return True where only its shift lets an input read as far as a target that has one of its columns."""
        signal = self._signals[name]
        reaches = np.zeros(len(latest), bool)
        for target in self._signals.values():
            if signal.names_in_targets.get(target.name, set()).intersection(target.source.names):
                offset = _clock_offset(signal.matcher.stream, target.matcher.stream)
                start, stop = (times + offset for times in target.survey(query)[1:])
                _, first, last = signal.survey(query)
                reaches |= ((last < start) & (latest >= start)) | ((first > stop) & (earliest <= stop))
        return reaches

    def _draw_shifts(self, query: Query, keys: Array, epoch: int) -> dict[str, Array]:
        """Return nanoseconds for each input and sample. A step leaves out the samples that it would take out of bounds."""
        totals: dict[str, Array] = {}
        for step in self._shifts:
            if epoch not in step.epochs or not len(keys):
                continue
            low, high = step["by"]
            chance, share = uniforms(branch(keys, step.number), 2).T
            shifts = low + np.rint(share * (high - low)).astype(np.int64)
            allowed = chance < step.p
            for name in step.inputs:
                instants = query.time + totals.get(name, 0) + shifts
                complete, earliest, latest = self._shifted[name].survey(Query(instants, query.number))
                allowed &= complete & (earliest >= self._span[0]) & (latest <= self._span[1])
                allowed &= ~excluded(self._sampler, query.time, earliest, latest)
                allowed &= ~self._reaches_target(name, query, earliest, latest)
            for name in step.inputs:
                totals[name] = totals.get(name, 0) + np.where(allowed, shifts, 0)
        return totals


def _clock_offset(stream: Stream, other: Stream) -> int:
    """Return how much later `stream` puts the rows that `other` has too, as it does if their clocks differ in `shift`."""
    has_same_rows = len(stream.times) == len(other.times) > 0
    return int(stream.times[0] - other.times[0]) if has_same_rows else 0


def _directed(step: Step, causal: bool) -> Step:
    """One duration stands for that much either way, or only back in a causal sample."""
    low, high = step["by"]
    if high is None:
        return replace(step, options={"by": (-low, 0 if causal else low)})
    if causal and high > 0:
        raise step.refusal("reaches into the future, and the sample is causal; end 'by' at 0ms or earlier")
    return step


AugmentLike = StepsLike | bool | None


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
