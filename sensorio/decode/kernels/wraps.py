"""Count how often a clock has wrapped."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import kernel
from sensorio.base.times import NO_TIME


@kernel("int64[] int64 out:int64[] out:int64[]")
def count_wraps(times: Any, half: int, state: Any, out: Any) -> None:
    """Write each row's wraps. `state` carries the last time and the wraps so far from one chunk to the next.

    A step back of more than `half` a period is a wrap. Such a step forward is a late row from before the last wrap.
    """
    last, wraps = state[0], state[1]
    for row in range(times.size):
        time = times[row]
        if time != NO_TIME:
            if last != NO_TIME:
                if last - time > half:
                    wraps += 1
                elif time - last > half and wraps:
                    wraps -= 1
            last = time
        out[row] = wraps
    state[0], state[1] = last, wraps
