"""Run the capture that a recording names, and make its samples as numpy arrays while it grows."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from sensorio.base.errors import SpecError, listing
from sensorio.base.times import SECOND, Duration
from sensorio.capture.api import Capture
from sensorio.files.input import open_input
from sensorio.formats.registry import format_named
from sensorio.formats.sio.descriptions import find_descriptions
from sensorio.recording.config.file import RecordingPlan, load_recording
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.live.deadlines import TEXT, Deadline, read_deadlines
from sensorio.recording.live.feed import CaptureFeed
from sensorio.recording.live.sampler import LiveSampler
from sensorio.recording.samples.collate import Sample
from sensorio.recording.samples.normalizing import StatisticsLike
from sensorio.recording.streams.kinds import check_keys, kind_of, open_source
from sensorio.spec.load.api import SpecLike

_LONGEST_WAIT = 0.005
_PACE = 0.008
"""Seconds between batches of rows, at least. Decoding a fast sensor packet by packet would starve the pollers."""


class LiveRun(contextlib.ExitStack):
    """Making one checks all that it can, and writes nothing. Samples are made in the thread that asks for them."""

    def __init__(
        self,
        recording: str | os.PathLike[str],
        folder: str | os.PathLike[str] | None,
        spec: SpecLike,
        url: str | None,
        duration: Duration | None,
        statistics: StatisticsLike,
        *,
        append: bool,
    ) -> None:
        super().__init__()
        self._append = append
        self._plan = plan = load_recording(recording, folder)
        captured = _captured(plan)
        self.path = captured[0].path
        self.capture = Capture(spec, url, self.path, duration, 0)
        earlier = find_descriptions(partial(open_input, self.path)) if append else []
        self._feed = CaptureFeed(captured, self.capture.description(), earlier)
        for source in captured:
            if self._feed.empty[source.name].time is None:
                raise source.error(
                    "message", "its rows have no time, so they cannot be sampled live; choose its parent"
                )
        fixed = {name: open_source(source) for name, source in plan.sources.items() if name not in self._feed.empty}
        self.sampler = LiveSampler(plan, self._feed.empty, fixed, statistics)

    def start(self, *, force: bool) -> None:
        with contextlib.ExitStack() as stack:
            self._writer = stack.enter_context(self.capture.writer(self._append, force))
            self._file = stack.enter_context(self.path.open("rb"))
            drained = False
            while not drained:
                parts, drained = self._feed.read(self._file, earlier=True)
                self.sampler.recall(parts)
            self.sampler.resume(read_deadlines(self._plan))
            stack.callback(self.capture.stop)
            self.capture.start(self._writer)
            self.push(stack.pop_all())

    def samples(self) -> Iterator[Sample]:
        capture = self.capture
        finished = False
        while not finished:
            ended = not capture.running
            if ended:
                capture.stop()
                capture.check()
            capture.written.clear()
            clock = time.monotonic_ns()  # Taken first, so that a pause of this thread makes no row late.
            parts, drained = self._feed.read(self._file, ended=ended)
            if parts:
                self.sampler.add(parts, time.monotonic_ns())
            finished = ended and drained
            caught_up = drained and not ended
            while (made := self.sampler.make(clock if caught_up else None, self._record, ended=finished)) is not None:
                yield from made
            if caught_up:
                if parts:
                    time.sleep(max(0, _PACE - (time.monotonic_ns() - clock) / SECOND))
                capture.written.wait(_LONGEST_WAIT)

    def _record(self, deadline: Deadline) -> None:
        self._writer.note(TEXT, **deadline.keys(self._plan.name))


def _captured(plan: RecordingPlan) -> list[StreamPlan]:
    """Return the streams that come from the capture, and refuse what cannot be done live."""
    if (sample := plan.sample) is None or sample.deadline is None:
        raise SpecError.at(
            sample.place if sample else plan.place,
            "live samples need a 'sample' with a 'deadline', such as deadline: 200ms, the longest to wait for a late row",
        )
    captured = []
    for source in plan.sources.values():
        is_captured = source.path.suffix.lower() == ".sio"
        kind = source.kind or ("table" if is_captured else kind_of(source))
        if kind in ("clouds", "images", "labels"):
            raise source.error("path", f"{kind} cannot be sampled live; use a recording that has only tables")
        if is_captured:
            check_keys(source, format_named("sio"), "table")
            captured.append(source)
        elif source.name == sample.on:
            raise source.error("path", "live samples are on its rows, so it must come from the .sio capture")
    paths: list[Path] = list(dict.fromkeys(source.path for source in captured))
    if len(paths) != 1 or set(captured[0].pattern) & set("*?["):
        found = listing(map(str, paths)) or "none"
        raise SpecError.at(plan.place, f"the streams must name one .sio file, the capture to record, and name {found}")
    for entry in sample.inputs.values():
        if entry.rule.match == "index" and entry.streams != (sample.on,):
            raise SpecError.at(
                entry.section["match"].place, "live streams have no common row count to match by; use match: previous"
            )
    return captured
