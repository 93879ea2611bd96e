"""Find the clouds or images of one stream that samples use, without reading them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError, listing
from sensorio.base.times import NO_TIME, format_duration
from sensorio.recording.inputs.scene.options import place_of
from sensorio.recording.motion import FrameRoute

if TYPE_CHECKING:
    from sensorio.alignment.matching import Query
    from sensorio.recording.inputs.base import Context, InputPlan


@dataclass
class FoundFrames:
    """Some items for each sample, oldest first. Only the samples that are `valid` have meaningful ones.

    Attributes:
        rows: (sample, item), in the stream's file order.
        times: (sample, item), on the recording's clock.
        ages: Of each sample's newest item.
        places: Like `times`, but an item that is paired by index lies at its sample. Splits and exclusions go by these.
    """

    rows: Array
    times: Array
    ages: Array
    valid: Array
    places: Array

    def age(self, sample: int) -> int:
        return int(self.ages[sample]) if self.valid[sample] else NO_TIME


class FrameFinder:
    """One stream of an input.

    Attributes:
        frame: The stream's frame, or else its name.
        leads: Whether the samples are this stream's rows.
    """

    def __init__(self, plan: InputPlan, context: Context, name: str) -> None:
        opened, first = context.opened[name], context.opened[plan.streams[0]]
        place = place_of(plan.section, "stream", "streams")
        if opened.kind != first.kind:
            raise SpecError.at(
                place, f"'{plan.streams[0]}' holds {first.kind} and '{name}' does not; give each an input of its own"
            )
        if opened.items is None or not len(opened.items):
            raise SpecError.at(place, f"stream '{name}' has no {opened.kind}; check its 'path'")
        self.items: Sequence[Any] = opened.items
        self.name, self.frame, self.names_frame = name, opened.frame or name, opened.frame is not None
        self.leads, self._timed = name == context.lead, opened.table.time is not None
        self._matcher = context.matcher(plan, name)

    @property
    def blame(self) -> str:
        """The opening words of an error about the stream's frame."""
        return f"stream '{self.name}'{'' if self.names_frame else ' names no frame, so its name stands for one'}: "

    def last(self, query: Query, count: int) -> FoundFrames:
        """Give the matched item and those before it. Items with no time count as taken at the sample's."""
        matcher = self._matcher
        rows, ages = matcher.last(query, count) if count > 1 else (own[:, None] for own in matcher.find(query))
        valid, rows = rows.min(axis=1) >= 0, np.maximum(rows, 0)
        times = np.where(valid[:, None] & self._timed, matcher.stream.times[rows], (query.time + matcher.at)[:, None])
        places = times if matcher.given is None else matcher.row_times[rows]
        return FoundFrames(matcher.stream.table_rows(rows), times, ages[:, -1], valid, places)

    def why_not(self) -> list[str]:
        matcher = self._matcher
        if matcher.searches:
            return [f"'{self.name}' has no {matcher.rule.match} match within {format_duration(matcher.within)}"]
        return [] if self.leads else [f"'{self.name}' has no item of that number"]


def combine(query: Query, found: Sequence[FoundFrames], spans: Sequence[tuple[int, int]]) -> tuple[Array, Array, Array]:
    """Give an input's survey from that of its streams. A span is how far an item reaches before and after its time."""
    pairs = list(zip(found, spans, strict=True))
    return (
        np.all([own.valid for own in found], axis=0),
        np.min([np.where(own.valid, own.places[:, 0] + span[0], query.time) for own, span in pairs], axis=0),
        np.max([np.where(own.valid, own.places[:, -1] + span[1], query.time) for own, span in pairs], axis=0),
    )


def lacking(routes: Sequence[FrameRoute], hold: int | None) -> list[str]:
    """Say how the poses of some routes can be lacking, if they need any."""
    names = dict.fromkeys(f"'{own.source}' in '{own.target}'" for route in routes for own in route.trajectories)
    end = (
        "after the last"
        if hold is None
        else f"more than pose_within ({format_duration(hold)}) after the latest that had arrived"
    )
    return [f"there is no pose of {listing(names)}: before the first, in a gap, across a reboot, or {end}"] * bool(
        names
    )
