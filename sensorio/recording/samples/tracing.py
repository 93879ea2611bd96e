"""Find where a sample came from."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sensorio.alignment.matching import Matcher, Query
from sensorio.recording.config.stream import MemoryStreamPlan
from sensorio.recording.inputs.base import Context
from sensorio.recording.streams.model import RowFiles


@dataclass(frozen=True)
class SampleTrace:
    """Where a sample came from.

    Attributes:
        recording: The file of its recording, or None for an aligned result.
        time: As in the sample, in nanoseconds.
        files: For each stream that it reads, the file of the row at its instant. One with no such row is left out.
    """

    recording: Path | None
    time: int
    files: dict[str, Path | str]


class TracedStream(NamedTuple):
    """A stream's files, and how samples find its rows."""

    matcher: Matcher
    files: RowFiles

    def file_at(self, query: Query) -> Path | str | None:
        [row] = self.matcher.stream.table_rows(self.matcher.find(query)[0])
        return None if row < 0 else self.files.origin(row)


def traced_streams(context: Context) -> dict[str, TracedStream]:
    """Return each stream of measurements, as the first input that reads it matches it."""
    streams: dict[str, TracedStream] = {}
    for plan in context.plans.values():
        for name in plan.streams:
            source = context.sources[name]
            if name not in streams and not source.is_labels and not isinstance(source, MemoryStreamPlan):
                streams[name] = TracedStream(context.matcher(plan, name), context.opened[name].files)
    return streams
