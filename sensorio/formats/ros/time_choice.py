"""The user's choice between a message's header stamp and the time at which it was recorded."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UnknownNameError, UsageError, suggest
from sensorio.base.times import NO_TIME
from sensorio.formats.can.frames import EPOCH_STAMPS

TimeChoice: TypeAlias = str | Mapping[str, str] | None
HEADER, RECORDING, OTHERS = "header", "recording", "*"


class Timing:
    """The choice for each topic. The key `*` stands for all that are not named."""

    def __init__(self, time: TimeChoice) -> None:
        self.choices: dict[str, str] = {}
        if time is not None:
            self.choices = dict(time) if isinstance(time, Mapping) else {OTHERS: time}
        for choice in self.choices.values():
            if choice not in (HEADER, RECORDING):
                raise UsageError(f"time is {choice!r}; use 'header' or 'recording', or a mapping from topics to those")

    def of(self, topic: str) -> str | None:
        return self.choices.get(topic, self.choices.get(OTHERS))

    def check(self, topics: Iterable[str]) -> None:
        known = sorted(topics)
        for name in self.choices:
            if name != OTHERS and name not in known:
                raise UnknownNameError(f"time is chosen for '{name}', which is no topic; {suggest(str(name), known)}")


def time_not_chosen(topic: str) -> UsageError:
    return UsageError(
        f"{topic} has header stamps and recording times, which can be far apart; "
        'pass time="header" or time="recording" (--time on the command line; in a recording, add time: header)'
    )


def known_times(times: Array) -> Array:
    """ROS writes zero for no time."""
    return np.where(times == 0, NO_TIME, times)


def clock_of(times: Array) -> str | None:
    """Simulations and sensors that were never set count from their own start, on a clock with no name."""
    known = times[times != NO_TIME]
    return "utc" if len(known) and known[0] >= EPOCH_STAMPS else None
