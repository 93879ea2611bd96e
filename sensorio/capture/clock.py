"""UTC that never runs backwards."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from sensorio.base.times import SECOND, format_duration

_STEP = SECOND // 4
_SLOWEST = 100


class Clock:
    """Turns monotonic instants into UTC.

    It follows the computer's clock forwards at once. Backwards, it runs 1% slow until the two meet, so that rows keep
    their order. `floor` is the last time that an earlier run recorded.
    """

    def __init__(self, announce: Callable[[str], None], floor: int = 0) -> None:
        self._announce, self._lock = announce, threading.Lock()
        self._checked, self._wall = _reading()
        self._offset = max(self._wall, floor + 1 - self._checked)
        if self._offset - self._wall > _STEP:
            announce(
                f"the computer's clock is {format_duration(self._offset - self._wall)} behind the last row, so times run ahead of it"
            )

    def utc(self, instant: int) -> int:
        with self._lock:
            now, wall = _reading()
            step = wall - self._wall
            if abs(wall - self._offset) > SECOND // 1000:
                self._offset = max(wall, self._offset - (now - self._checked) // _SLOWEST)
            self._checked, self._wall = now, wall
            offset = self._offset
        if abs(step) > _STEP:
            effect = "times follow it" if step > 0 else "times run 1% slow until they meet it"
            self._announce(
                f"the computer's clock stepped {'forward' if step > 0 else 'back'} by {format_duration(abs(step))}; {effect}"
            )
        return instant + offset


def _reading() -> tuple[int, int]:
    """Give the monotonic time, and UTC minus that. A thread switch between the two readings would pass for a step."""
    while True:
        before, utc, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before < 200_000:
            return after, utc - after
