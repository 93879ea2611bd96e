"""The inputs of one recording, and the instants at which they can be sampled."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from sensorio.alignment.instants import Instants
from sensorio.alignment.matching import Query
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, SpecError, listing, plural
from sensorio.recording.config.labels import LABEL_KEYS
from sensorio.recording.inputs.base import COMMON_KEYS, Context, InputPlan, Surveyed
from sensorio.recording.inputs.interval import INTERVAL_INPUT_KEYS, IntervalInput
from sensorio.recording.inputs.scene.labels import LabelInput, frames_of
from sensorio.recording.inputs.scene.scene import CLOUD_KEYS, IMAGE_KEYS, SceneInputs, scene_inputs
from sensorio.recording.inputs.signals.build import SIGNAL_KEYS, signal_input
from sensorio.recording.inputs.signals.follows import Follows, load_follows
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.samples.collate import Sample
from sensorio.recording.samples.statistics import Normalization
from sensorio.recording.samples.tracing import SampleTrace, TracedStream, traced_streams
from sensorio.recording.streams.model import RowFiles

if TYPE_CHECKING:
    from sensorio.recording.assembly import Assembly
    from sensorio.recording.config.sample import SamplePlan
    from sensorio.recording.config.splits import SplitPlan

_TABLE_KEYS = (*SIGNAL_KEYS, "follows")
_KEYS = {
    "table": _TABLE_KEYS,
    "poses": _TABLE_KEYS,
    "clouds": CLOUD_KEYS,
    "images": IMAGE_KEYS,
    "labels": LABEL_KEYS,
    "intervals": INTERVAL_INPUT_KEYS,
}


@dataclass
class Sampler:
    """Makes the samples of one recording or aligned result.

    Attributes:
        shown: Turns the times of samples into those that a batch reports.
        excluded: The starts and stops of intervals that no sample may touch.
        timed: False if the samples are only numbered, as their stream has no times.
        declared: The names of a recording's inputs and targets, in the order of its file.
        lead_files: If the samples are on images or clouds that are a file each, their stream's path and its files.
        path: The file of the recording.
        follows: How the signals that say so move with an augmented scene.
    """

    name: str
    instants: Instants
    signals: list[SignalInput]
    incomplete: str
    stride: int = 1
    scenes: SceneInputs | None = None
    normalizations: dict[str, Normalization] = field(default_factory=dict)
    shown: Callable[[Array], Array] | None = None
    excluded: tuple[Array, Array] | None = None
    targets: frozenset[str] = frozenset()
    causal: bool = False
    timed: bool = True
    intervals: list[IntervalInput] = field(default_factory=list)
    declared: tuple[str, ...] = ()
    lead_files: tuple[Path, RowFiles] | None = None
    follows: dict[str, Follows] = field(default_factory=dict)
    path: Path | None = None
    traced: dict[str, TracedStream] = field(default_factory=dict)

    @classmethod
    def of_recording(
        cls,
        assembly: Assembly,
        limits: Mapping[str, tuple[Array, Array]] | None = None,
        until: int | None = None,
        *,
        quiet: bool = False,
    ) -> Sampler:
        """`limits` and `quiet` are as in `Context`, and `until` is as in `Instants.grid`."""
        plan, streams = assembly.plan, assembly.streams
        if (sample := plan.sample) is None:
            raise SpecError.at(
                plan.place, "the recording has no 'sample'; add one, such as sample: {on: imu, inputs: {imu: }}"
            )
        context = Context(
            assembly.opened,
            streams,
            assembly.rig,
            sample.causal,
            sample.on,
            sample.inputs,
            limits or {},
            quiet,
            sources=plan.sources,
            clocks=plan.clocks,
            partners=assembly.partners,
        )
        reader = next(iter(sample.inputs.values())).section.reader
        reader.problems.clear()
        for own in sample.inputs.values():
            with reader.collecting():
                _check(own, context, assembly)
        reader.finish()
        kinds = {name: assembly.opened[own.streams[0]].kind for name, own in sample.inputs.items()}
        timed = [name for own in sample.inputs.values() for name in own.streams if own.rule.match != "index"]
        timed = [name for name in timed if assembly.opened[name].kind != "intervals"]
        if sample.on is None and not timed:
            raise SpecError.at(sample.place, "intervals alone do not say how long the recording is; add another input")
        if sample.on is not None:
            instants = Instants(len(streams[sample.on].times), streams[sample.on].times)
        else:
            instants = Instants.grid((streams[name] for name in timed), sample.every, until)
        sampler = cls(plan.title, instants, [], sample.incomplete, sample.stride, shown=assembly.shown)
        spatial = [own for own in sample.inputs.values() if kinds[own.name] in ("clouds", "images", "labels")]
        for own in (own for own in sample.inputs.values() if own not in spatial):
            with reader.collecting():
                if kinds[own.name] == "intervals":
                    sampler.intervals.append(IntervalInput(own, assembly))
                    continue
                made, normalization = signal_input(own, context)
                if sample.incomplete == "drop":
                    _refuse_lacking(own, made, assembly)
                sampler.signals.append(made)
                if "follows" in own.section:
                    sampler.follows[own.name] = load_follows(own, made.source, context)
                sampler.normalizations |= {} if normalization is None else {own.name: normalization}
        reader.finish()
        sampler.declared = tuple(sample.inputs)
        if sample.on and (files := assembly.opened[sample.on].files).one_each:
            sampler.lead_files = plan.sources[sample.on].path.absolute(), files
        sampler.targets = frozenset(name for name, own in sample.inputs.items() if own.target)
        sampler.causal, sampler.timed = sample.causal, sample.on is None or sample.on in assembly.timeline.streams
        if not sampler.timed:
            _refuse_durations(sampler, assembly, sample)
        if plan.split and plan.split.by in ("random", "folder"):
            _refuse_shared_rows(plan.split, assembly, sample)
        sampler.scenes = scene_inputs(spatial, context) if spatial else None
        sampler.path, sampler.traced = plan.path, traced_streams(context)
        sampler.excluded = sample.exclude.read(assembly.timeline.clock) if sample.exclude else None
        return sampler

    @property
    def inputs(self) -> list[Surveyed]:
        return [*self.signals, *(self.scenes.inputs if self.scenes else ()), *self.intervals]

    @property
    def labels(self) -> list[LabelInput | IntervalInput]:
        """The inputs whose channels are classes."""
        return [*(self.scenes.labels.values() if self.scenes else ()), *self.intervals]

    def trace(self, query: Query) -> SampleTrace:
        """Return where the one sample of `query` came from."""
        [time] = query.time if self.shown is None else self.shown(query.time)
        files = {name: file for name, stream in self.traced.items() if (file := stream.file_at(query))}
        return SampleTrace(self.path, int(time), files)

    def dense(self, query: Query) -> Sample:
        """Give the times and the signals of a batch."""
        batch: Sample = {"time": query.time if self.shown is None else self.shown(query.time)}
        valid, age = {}, {}
        fetched: list[SignalInput | IntervalInput] = [*self.signals, *self.intervals]
        for own in fetched:
            batch[own.name], valid[own.name], age[own.name] = own.fetch(query)
        return batch | {"valid": valid, "age": age}


def _check(plan: InputPlan, context: Context, assembly: Assembly) -> None:
    """Refuse what does not fit the kind of an input's streams, which is known only once they are open."""
    section, kinds = plan.section, {context.opened[name].kind for name in plan.streams}
    if len(kinds) > 1:
        raise SpecError.at(
            section["streams"].place, f"{section.what} mixes {listing(sorted(kinds))}; give each kind an input"
        )
    kind = kinds.pop()
    others = [key for key in section.pairs.values if key not in (*COMMON_KEYS, *_KEYS[kind])]
    section.refuse(others, f"for {kind if kind != 'table' else 'a table'}, the keys are {listing(_KEYS[kind])}")
    if kind == "intervals":
        return
    if kind == "labels":
        plan, partner = frames_of(plan, context)
        if partner:
            return
    for name in (name for name in plan.streams if name != context.lead or plan.at):
        if _KEYS[kind] is not _TABLE_KEYS and "match" not in section and not context.causal:
            section.need(
                "match",
                lambda *_: None,
                f"nearest, previous or index. For {kind}, previous often takes the frame before",
            )
        if plan.rule.match == "index":
            assert context.lead is not None
            count, samples = (len(context.opened[own].table) for own in (name, context.lead))
            if count != samples and name not in assembly.partners:
                raise SpecError.at(
                    section["match"].place,
                    f"'{name}' has {plural(count, 'row')} and '{context.lead}' has {samples:,}, so they cannot be matched by index",
                )
            continue
        for own in {name, context.lead or name} - assembly.timeline.streams.keys():
            raise SpecError.at(
                section.pairs.place,
                f"'{own}' has no times; give its stream 'time' or 'times', or use match: index in {section.what}",
            )
        if plan.rule.within is None and _KEYS[kind] is not _TABLE_KEYS:
            section.need("within", lambda *_: None, "50ms, the furthest that a frame may be from the sample")


def _refuse_lacking(plan: InputPlan, made: SignalInput, assembly: Assembly) -> None:
    """A column that one file lacks would drop all that file's samples."""
    files = assembly.opened[plan.streams[0]].files
    for column in made.source.columns:
        if (file := files.lacking.get(column, files.lacking.get(column.partition("[")[0]))) is not None:
            raise SpecError.at(
                plan.section.pairs.place,
                f"{plan.section.what} takes '{column}', which {files.path(file)} lacks or has in another type or unit; "
                "list the 'columns' that all files share, or keep those samples with incomplete: mask",
            )


def _refuse_durations(sampler: Sampler, assembly: Assembly, sample: SamplePlan) -> None:
    """Samples on a stream with no times are numbered, and a duration would count those numbers as nanoseconds."""
    split = assembly.plan.split
    needs = {
        f"the window of '{own.name}'": sample.inputs[own.name].section["window"].place
        for own in sampler.signals
        if own.window.first is not None
    }
    needs |= {"'exclude'": sample.place} if sample.exclude else {}
    needs |= {"'margin'": split.place} if split and split.margin else {}
    for what, place in needs.items():
        raise SpecError.at(place, f"{what} needs times, and '{sample.on}' has none; give its stream 'time' or 'times'")


def _refuse_shared_rows(split: SplitPlan, assembly: Assembly, sample: SamplePlan) -> None:
    """Neighbours in time are nearly alike, so a random split would validate on what it trained on."""
    used = [*filter(None, [sample.on]), *(name for own in sample.inputs.values() for name in own.streams)]
    causes = [f"'{name}' has times" for name in used if name in assembly.timeline.streams]
    causes += [
        f"'{own.name}' has '{key}'"
        for own in sample.inputs.values()
        for key in ("window", "sweeps")
        if key in own.section
    ]
    if causes:
        raise SpecError.at(
            split.place,
            f"a split by: {split.by} is for samples that have nothing to do with their neighbours, and {causes[0]}; "
            "use by: time, or by: recording",
        )


def no_samples(sampler: Sampler, why: str) -> AlignError:
    return AlignError(f"{sampler.name}: {why}" if sampler.name else why)
