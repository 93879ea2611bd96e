"""The result of `align` as a source of samples. An input keeps its stream's match unless it states another."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sensorio.alignment.aligned import Aligned, instants_of, matched
from sensorio.alignment.clocks.timeline import Timeline, counter_times
from sensorio.alignment.instants import Instants
from sensorio.alignment.matching import Matcher, Rule
from sensorio.base.errors import SpecError, UsageError
from sensorio.config.nodes import from_keys
from sensorio.geometry.frames import FrameTree
from sensorio.recording.config.arguments import PLACE, SampleArguments
from sensorio.recording.inputs.base import COMMON_KEYS, Context, InputPlan, SampleInput
from sensorio.recording.inputs.signals.build import SIGNAL_KEYS, build_signal
from sensorio.recording.rig import Rig
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.streams.model import Opened


@dataclass(frozen=True, kw_only=True)
class _AlignedContext(Context):
    aligned: Aligned

    def matcher(self, plan: InputPlan, name: str) -> Matcher:
        match = matched(self.aligned, name)
        matcher = super().matcher(plan, name)
        if match.is_lead or "index" not in (plan.rule.match, match.rule.match):
            return matcher
        if plan.rule != match.rule or plan.at:
            raise SpecError.at(
                PLACE, f"'{name}' is matched by index in only one of align and '{plan.name}'; make them equal"
            )
        return replace(matcher, paired=(match.rows, match.ages))


def aligned_sampler(aligned: Aligned, arguments: SampleArguments) -> Sampler:
    """Raise a UsageError for a mistake in the arguments, since it is in no file."""
    try:
        return _sampler(aligned, arguments)
    except SpecError as error:
        raise UsageError("\n".join(problem.message for problem in error.problems)) from None


def _sampler(aligned: Aligned, arguments: SampleArguments) -> Sampler:
    matches = {name: matched(aligned, name) for name in aligned}
    lead = next((name for name, match in matches.items() if match.is_lead), None)
    stated = {"on": lead or next(iter(matches)), "inputs": {name: {} for name in matches}}
    sample = arguments.sample(from_keys(stated, PLACE), list(matches), matches)
    plans = {name: _with_rule(plan, matches[plan.streams[0]].rule) for name, plan in sample.inputs.items()}
    streams = {name: match.stream for name, match in matches.items()}
    context = _AlignedContext(
        opened={name: Opened("table", stream.table) for name, stream in streams.items()},
        streams=streams,
        timeline=Timeline(streams, aligned.clock, []),
        rig=Rig(FrameTree(), {}, {}),
        lead=lead,
        plans=plans,
        incomplete=sample.incomplete,
        aligned=aligned,
    )
    inputs: list[SampleInput] = []
    for plan in plans.values():
        others = [key for key in plan.section.pairs.values if key not in (*COMMON_KEYS, *SIGNAL_KEYS)]
        plan.section.refuse([*others, "follows"], "aligned streams are tables")
        inputs.append(build_signal(plan, context))
        plan.section.reader.finish()
    times = instants_of(aligned)
    sampler = Sampler("", Instants(len(times), times), inputs, tuple(plans), sample.incomplete)
    if times is not aligned.time:
        sampler.shown = counter_times
    return sampler


def _with_rule(plan: InputPlan, aligned: Rule) -> InputPlan:
    match = plan.rule.match if "match" in plan.section else aligned.match
    within = plan.rule.within if "within" in plan.section else aligned.within
    return replace(plan, rule=Rule(match, within))
