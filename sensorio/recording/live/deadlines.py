"""What a capture remembers of the live samples that could not wait for all their rows.

A stream's extent is kept as the time of its last row, not as a count from its first. So it stays true when captures are
joined, or when damage costs some earlier rows.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorio.alignment.matching import RowLimits, Stream
from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError
from sensorio.base.times import NO_TIME
from sensorio.formats.sio.reader import read_events
from sensorio.recording.config.file import RecordingPlan
from sensorio.recording.streams.files import locate

TEXT = "live samples were made without waiting for more rows"

Extent = tuple[int, int]
"""The time of a stream's last row, and how many of its rows have that time."""
NO_ROWS: Extent = (NO_TIME, 0)


@dataclass(frozen=True)
class Deadline:
    """The rising times of some samples, and how far each stream had come when they were made."""

    samples: Array
    rows: Mapping[str, Extent]

    def keys(self, recording: str) -> dict[str, Any]:
        """Return what goes into the event."""
        rows = {name: extent if extent[1] else None for name, extent in self.rows.items()}
        return {"recording": recording, "samples": self.samples.tolist(), "rows": rows}

    @classmethod
    def parse(cls, keys: Mapping[str, Any]) -> Deadline:
        pairs = {name: np.array(extent or NO_ROWS, np.int64).tolist() for name, extent in keys["rows"].items()}
        samples = np.array(keys["samples"], np.int64)
        if samples.ndim != 1 or not len(samples):
            raise ValueError("it lists no samples")
        return cls(samples, {name: (int(last), int(count)) for name, (last, count) in pairs.items()})


def extent_of(times: Array) -> Extent:
    return (int(times[-1]), len(times) - int(np.searchsorted(times, times[-1]))) if len(times) else NO_ROWS


def read_deadlines(plan: RecordingPlan) -> list[Deadline]:
    """Return those that live runs of this recording left in its captures. Only a sample with a `deadline` has any."""
    if plan.sample is None or plan.sample.deadline is None:
        return []
    located = (locate(source) for source in plan.sources.values() if source.may_be_log)
    deadlines = []
    for path in dict.fromkeys(path for found in located if found.format.name == "sio" for path in found.files):
        for keys in read_events(path, TEXT):
            try:
                if keys["recording"] == plan.name:
                    deadlines.append(Deadline.parse(keys))
            except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
                advice = "remove 'deadline' from the sample to do without them"
                raise DecodeError(
                    f"a record of a deadline makes no sense ({error}); {advice}", file=str(path)
                ) from None
    return deadlines


def latest_of(deadlines: Sequence[Deadline]) -> int | None:
    """Return the time that a grid has reached, even if no stream has."""
    return max((int(deadline.samples[-1]) for deadline in deadlines), default=None)


def limits_of(deadlines: Sequence[Deadline], streams: Mapping[str, Stream]) -> dict[str, RowLimits]:
    """Return `Matcher.limits` for each stream that has any."""
    limits = {}
    for name, stream in streams.items():
        if relevant := [deadline for deadline in deadlines if name in deadline.rows]:
            last, ties = np.array([deadline.rows[name] for deadline in relevant], np.int64).T
            before, after = (np.searchsorted(stream.times, last, side) for side in ("left", "right"))
            counts = np.repeat(np.clip(before + ties, before, after), [len(deadline.samples) for deadline in relevant])
            times, firsts = np.unique(np.concatenate([deadline.samples for deadline in relevant]), return_index=True)
            limits[name] = RowLimits(times, counts[firsts])
    return limits
