"""What a recording says of each input, and what an input is built from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

import numpy as np

from sensorio.alignment.matching import Matcher, Query, Rule, Stream
from sensorio.base.arrays import Array
from sensorio.base.times import NO_TIME
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node, Text
from sensorio.spec.model import NEVER

if TYPE_CHECKING:
    from sensorio.alignment.clocks.plan import ClockPlan
    from sensorio.recording.rig import Rig
    from sensorio.recording.streams.open import Opened, Source

COMMON_KEYS = ("stream", "streams", "match", "within", "at", "description")


@dataclass(frozen=True)
class InputPlan:
    """What all kinds of input state. `section` has the rest; `at` is nanoseconds from the sample's time."""

    name: str
    section: Section
    streams: tuple[str, ...]
    rule: Rule
    at: int = 0
    target: bool = False


class Surveyed(Protocol):
    """An input, as far as choosing the samples needs it. `steps` is about how many rows one sample reads."""

    name: str
    steps: int
    channels: list[str]

    def survey(self, query: Query) -> tuple[Array, Array, Array]:
        """Give True for each sample that is whole, and the earliest and latest time that it reads."""
        ...

    def why_incomplete(self) -> str: ...


@dataclass(frozen=True)
class Context:
    """An open recording.

    Attributes:
        lead: The stream whose rows are the samples, or None for a grid.
        limits: For each stream, what `Matcher.limits` takes.
        quiet: The streams are only the tail of a live capture, too short to judge their values by.
        partners: As in `Assembly`.
        sources: Empty, like `clocks`, for streams that came from no recording.
    """

    opened: Mapping[str, Opened]
    streams: Mapping[str, Stream]
    rig: Rig
    causal: bool
    lead: str | None
    plans: Mapping[str, InputPlan]
    limits: Mapping[str, tuple[Array, Array]] = field(default_factory=dict)
    quiet: bool = False
    partners: Mapping[str, Array] = field(default_factory=dict, kw_only=True)
    sources: Mapping[str, Source] = field(default_factory=dict, kw_only=True)
    clocks: Mapping[str, ClockPlan] = field(default_factory=dict, kw_only=True)

    def matcher(self, plan: InputPlan, name: str) -> Matcher:
        """Give the matcher of one of an input's streams. Targets read the future by design, so arrival is nothing to them."""
        stream, own = self.streams[name], name == self.lead
        given = None
        if self.lead and not own and plan.rule.match == "index":
            given = _by_index(stream, self.streams[self.lead], self.partners.get(name))
        max_gap = plan.section.get("max_gap", read_max_gap, None)
        causal = self.causal and not plan.target
        return Matcher(
            stream, plan.rule, plan.at, own, given, causal, self.limits.get(name), target=plan.target, max_gap=max_gap
        )


def read_max_gap(node: Node, what: str) -> int:
    return NEVER if isinstance(node, Text) and node.text.lower() == "none" else read.time_span(node, what)


def _by_index(stream: Stream, lead: Stream, partners: Array | None) -> tuple[Array, Array]:
    """Pair each row with its partner, or if there are no `partners`, with the row of the same number."""
    places = np.full(len(stream.table) + 1, -1)  # The last is for -1, no partner.
    places[stream.table_rows(np.arange(len(stream.times)))] = np.arange(len(stream.times))
    rows = lead.table_rows(np.arange(len(lead.times)))
    rows = places[rows if partners is None else partners[rows]]
    ages = np.full(len(rows), NO_TIME)
    ages[rows >= 0] = lead.times[rows >= 0] - stream.times[rows[rows >= 0]]
    return rows, ages
