"""The inputs of one recording, and the instants at which they can be sampled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sensorio.alignment.instants import Instants
from sensorio.alignment.matching import Query, RowLimits
from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError
from sensorio.recording.assembly import Assembly
from sensorio.recording.config.sample import SamplePlan
from sensorio.recording.config.splits import SplitPlan
from sensorio.recording.inputs.base import Context, DenseInput, SampleInput
from sensorio.recording.inputs.interval import IntervalUnion
from sensorio.recording.inputs.kinds import build_inputs, kind_of
from sensorio.recording.inputs.scene.scene import SceneInputs
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.samples.collate import Sample
from sensorio.recording.samples.tracing import SampleTrace, TracedStream, traced_streams
from sensorio.recording.streams.model import RowFiles

_BLOCK_STEPS = 1 << 19


@dataclass(slots=True)
class Sampler:
    """Makes the samples of one recording or aligned result.

    Attributes:
        declared: The names of the inputs and targets, in the order of the recording's file.
        shown: Turns the times of samples into those that a batch reports.
        excluded: The intervals that no sample may touch.
        timed: False if the samples are only numbered, as their stream has no times.
        lead_files: If the samples are on images or clouds that are a file each, their stream's path and its files.
        path: The file of the recording.
        scenes: The clouds, images and labels among `inputs`, which are loaded together. None if there are none.
    """

    name: str
    instants: Instants
    inputs: list[SampleInput]
    declared: tuple[str, ...]
    incomplete: str
    stride: int = 1
    shown: Callable[[Array], Array] = np.asarray
    excluded: IntervalUnion | None = None
    causal: bool = False
    timed: bool = True
    lead_files: tuple[Path, RowFiles] | None = None
    path: Path | None = None
    traced: dict[str, TracedStream] = field(default_factory=dict)
    scenes: SceneInputs | None = field(init=False)
    _dense_inputs: list[DenseInput] = field(init=False)

    def __post_init__(self) -> None:
        self.scenes = SceneInputs.among(self.inputs)
        self._dense_inputs = [entry for entry in self.inputs if isinstance(entry, DenseInput)]

    @classmethod
    def of_recording(
        cls,
        assembly: Assembly,
        limits: Mapping[str, RowLimits] | None = None,
        until: int | None = None,
        *,
        quiet: bool = False,
    ) -> Sampler:
        """`limits` and `quiet` are as in `Context`, and `until` is as in `Instants.grid`."""
        plan, sample = assembly.plan, assembly.plan.sample
        if sample is None:
            raise SpecError.at(
                plan.place, "the recording has no 'sample'; add one, such as sample: {on: imu, inputs: {imu: }}"
            )
        context = Context(
            opened=assembly.opened,
            streams=assembly.streams,
            timeline=assembly.timeline,
            rig=assembly.rig,
            lead=sample.on,
            plans=sample.inputs,
            incomplete=sample.incomplete,
            causal=sample.causal,
            live=sample.deadline is not None,
            limits=limits or {},
            quiet=quiet,
            partners=assembly.partners,
            sources=plan.sources,
            clocks=plan.clocks,
        )
        inputs = build_inputs(context)
        sampler = cls(
            plan.title,
            _instants(sample, context, until),
            inputs,
            tuple(sample.inputs),
            sample.incomplete,
            sample.stride,
            shown=assembly.shown,
            causal=sample.causal,
            timed=sample.on is None or sample.on in assembly.timeline.streams,
            path=plan.path,
            traced=traced_streams(context),
        )
        if not sampler.timed:
            _refuse_durations(sample, plan.split)
        if plan.split and plan.split.by in ("random", "folder"):
            _refuse_shared_rows(plan.split, sample, context)
        if sample.on and assembly.opened[sample.on].files.one_each:
            sampler.lead_files = plan.sources[sample.on].path.absolute(), assembly.opened[sample.on].files
        if sample.exclude:
            sampler.excluded = IntervalUnion(*sample.exclude.read(assembly.timeline.clock))
        return sampler

    @property
    def signals(self) -> list[SignalInput]:
        """The inputs that can be normalised, shifted in time and moved with a scene."""
        return [entry for entry in self.inputs if isinstance(entry, SignalInput)]

    @property
    def candidate_count(self) -> int:
        """How many of the instants `stride` leaves."""
        return -(-self.instants.count // self.stride)

    @property
    def block_size(self) -> int:
        """How many samples to survey at once, so that temporary arrays stay small."""
        return 1 + _BLOCK_STEPS // max(entry.steps for entry in self.inputs)

    def trace(self, query: Query) -> SampleTrace:
        """Return where the one sample of `query` came from."""
        [time] = self.shown(query.time)
        files = {name: file for name, stream in self.traced.items() if (file := stream.file_at(query))}
        return SampleTrace(self.path, int(time), files)

    def dense(self, query: Query) -> Sample:
        """Return the times and the dense inputs of a batch."""
        batch: Sample = {"time": self.shown(query.time)}
        valid, age = {}, {}
        for entry in self._dense_inputs:
            batch[entry.name], valid[entry.name], age[entry.name] = entry.fetch(query)
        return batch | {"valid": valid, "age": age}


def _instants(sample: SamplePlan, context: Context, until: int | None) -> Instants:
    if sample.on is not None:
        return Instants.of_rows(context.streams[sample.on])
    matching = [plan for plan in sample.inputs.values() if kind_of(plan, context).check]
    if not matching:
        raise SpecError.at(sample.place, "intervals alone do not say how long the recording is; add another input")
    return Instants.grid([context.streams[name] for plan in matching for name in plan.streams], sample.every, until)


def _refuse_durations(sample: SamplePlan, split: SplitPlan | None) -> None:
    """Samples on a stream with no times are numbered, and a duration would count those numbers as nanoseconds."""
    problem = f"needs times, and '{sample.on}' has none; give its stream 'time' or 'times'"
    for plan in sample.inputs.values():
        if plan.window().first is not None:
            raise SpecError.at(plan.section["window"].place, f"the window of '{plan.name}' {problem}")
    if sample.exclude:
        raise SpecError.at(sample.place, f"'exclude' {problem}")
    if split and split.margin:
        raise SpecError.at(split.place, f"'margin' {problem}")


def _refuse_shared_rows(split: SplitPlan, sample: SamplePlan, context: Context) -> None:
    """Neighbours in time are nearly alike, so a random split would validate on what it trained on."""
    used = [sample.on, *(name for plan in sample.inputs.values() for name in plan.streams)]
    causes = [f"'{name}' has times" for name in used if name in context.timeline.streams]
    causes += [f"'{plan.name}' has '{plan.history_key}'" for plan in sample.inputs.values() if plan.history_key]
    if causes:
        raise SpecError.at(
            split.place,
            f"a split by: {split.by} is for samples that have nothing to do with their neighbours, and {causes[0]}; "
            "use by: time, or by: recording",
        )
