"""Put open streams on one clock and in one frame tree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sensorio.alignment.matching import Stream
from sensorio.alignment.timeline import Unplaced, timeline
from sensorio.base.times import NO_TIME
from sensorio.decode.arrays import Array
from sensorio.recording.label_options import FrameLabels
from sensorio.recording.load_recording import Plan
from sensorio.recording.rig import build_rig
from sensorio.recording.sources import Opened


class Assembly:
    """A recording whose streams are open.

    Attributes:
        timeline: The streams that have times.
        streams: Those, and the ones with no times that can go row by row with the stream that the samples are on.
    """

    def __init__(self, plan: Plan, opened: Mapping[str, Opened]) -> None:
        opened = dict(opened)
        for name, source in plan.sources.items():
            if isinstance(source.labelling, FrameLabels):
                opened[name] = replace(opened[name], files=opened[source.labelling.of].files)
        self.plan, self.opened = plan, opened
        unplaced = {}
        for name, own in opened.items():
            if own.table.time is not None:
                clock = plan.clocks[name]
                if own.kind == "images" and (shift := plan.rig.time_shifts.get(own.frame or name)):
                    clock = replace(clock, shift=clock.shift + shift)
                unplaced[name] = Unplaced(own.table, clock, own.wrap, str(plan.sources[name].path))
        sample = plan.sample
        self.timeline = timeline(unplaced, causal=plan.causal, live=bool(sample and sample.deadline is not None))
        for name, source in plan.sources.items():
            if isinstance(source.labelling, FrameLabels) and (frames := self.timeline.streams.get(source.labelling.of)):
                self.timeline.streams[name] = replace(frames, name=name, table=opened[name].table)
        self.streams: dict[str, Stream] = dict(self.timeline.streams)
        self._timeless = bool(sample and sample.on and sample.on not in self.streams)
        if sample and sample.on:
            table = opened[sample.on].table
            lead = self.streams.get(sample.on) or Stream(sample.on, table, np.arange(len(table)))
            for name, own in opened.items():
                if name not in self.streams and len(own.table) == len(table):
                    self.streams[name] = Stream(name, own.table, lead.times, lead.order, None, lead.starts)
        self.rig = build_rig(plan.rig, opened, self.timeline.streams)

    def check_overlap(self) -> None:
        """Refuse a sample whose streams never run at the same time."""
        if not (sample := self.plan.sample):
            return
        timed = [(name, own) for own in sample.inputs.values() for name in own.streams if own.rule.match != "index"]
        timed = [(name, own) for name, own in timed if name in self.timeline.streams and not self.opened[name].labels]
        if sample.on is None:
            self.timeline.check_overlap(name for name, _ in timed)
        elif sample.on in self.timeline.streams:
            for name, own in timed:
                self.timeline.check_overlap([sample.on, name], (own.rule.within or 0) + abs(own.at))

    def shown(self, times: Array) -> Array:
        """Give the times that a batch reports."""
        return np.full(len(times), NO_TIME) if self._timeless else self.timeline.shown(times)
