"""Count how often a clock has wrapped. `decode/wraps.py` states the rules."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.times import SECOND

HISTORY = 16
"""The rows before a jump by which it is judged."""
LATE = 10 * SECOND
"""A row that is at most this far behind the one before it may just be late."""

TIME, WRAPS, PAUSE, EARLIER_PAUSE, COLUMNS = range(5)
"""The columns of a row's state: its stored time, the wraps so far, and the last two steps of over a second."""
PERIOD, WEIGHT = range(2)
"""The columns of `periods`: nanoseconds, rising, and what one such wrap adds to WRAPS."""
REBOOTS, STRAYS = range(2)
BY_RHYTHM = -1
"""For `longest_gap`: judge a gap across a wrap by the steps before it."""


@kernel("int64[] int64 out:boolean[]")
def mark_jumps(times: Any, half: int, jumped: Any) -> None:
    """Mark the rows that jump, from the third on. There are no branches, so that the loop is vectorised."""
    short = min(SECOND, half)
    for row in range(jumped.size):
        previous = times[row + 1] - times[row]
        step = times[row + 2] - times[row + 1]
        is_steady = (step >> 1 <= previous) & (step <= half)
        jumped[row] = (step < -short) | ((step > short) & ~is_steady)


@helper
def _period_of(first: int, second: int, periods: Any) -> int:
    """Return the index of the shortest period that holds both times."""
    for index in range(periods.shape[0] - 1):
        if max(first, second) <= periods[index, PERIOD]:
            return index
    return int(periods.shape[0] - 1)


@helper
def _distance(first: int, second: int, periods: Any) -> int:
    """Return how far apart two times are, the shorter way round."""
    apart = abs(second - first)
    return int(min(apart, abs(periods[_period_of(first, second, periods), PERIOD] - apart)))


@helper
def _usual_step(rows: Any, row: int, periods: Any, steps: Any) -> int:
    """Return the median step before `row`. The very first step has none before it, so the next one serves."""
    count = 0
    for later in range(max(1, row - HISTORY + 1), row):
        step = _distance(rows[later - 1, TIME], rows[later, TIME], periods)
        place = count
        while place and steps[place - 1] > step:
            steps[place] = steps[place - 1]
            place -= 1
        steps[place] = step
        count += 1
    if count:
        return int(steps[(count - 1) // 2])
    later = min(2, rows.shape[0] - 1)
    return _distance(rows[later - 1, TIME], rows[later, TIME], periods)


@helper
def _origin(rows: Any, row: int, near: int, periods: Any) -> int:
    """Return the latest earlier row whose time is near that of `row`, or else the row just before it."""
    for earlier in range(row - 1, max(-1, row - HISTORY - 1), -1):
        distance = _distance(rows[earlier, TIME], rows[row, TIME], periods)
        if distance <= near:
            # A bad stamp among the first rows widens `near`, and can lie within it.
            is_stray = earlier > 0 and _distance(rows[earlier - 1, TIME], rows[row, TIME], periods) < distance // 4
            return earlier - 1 if is_stray and earlier > row - HISTORY else earlier
    return row - 1


@helper
def _copy_state(rows: Any, source: int, target: int) -> None:
    for column in range(WRAPS, COLUMNS):
        rows[target, column] = rows[source, column]


@kernel("out:int64[,] boolean[] int64 int64[,] int64 out:int64[] out:int64[]")
def count_wraps(rows: Any, jumped: Any, first: int, periods: Any, longest_gap: int, steps: Any, found: Any) -> None:
    """Fill in the state of each row from `first` on, given its TIME, and count REBOOTS and STRAYS in `found`.

    A row that has not `jumped` takes the state of the row before it. `steps` is scratch space for HISTORY numbers.
    """
    longest = periods[-1, PERIOD]
    for row in range(max(first, 1), rows.shape[0]):
        _copy_state(rows, row - 1, row)
        if not jumped[row]:
            continue
        time = rows[row, TIME]
        near = max(SECOND, 10 * min(_usual_step(rows, row, periods, steps), longest // 20))
        origin = _origin(rows, row, near, periods)
        before = rows[origin, TIME]
        index = _period_of(before, time, periods)
        period, weight = periods[index, PERIOD], periods[index, WEIGHT]
        if origin != row - 1:
            _copy_state(rows, origin, row)
            stray = rows[row - 1, TIME]
            found[STRAYS] += max(abs(stray - before), abs(stray - time)) > longest // 2
        allowed = longest_gap
        if longest_gap == BY_RHYTHM:
            allowed = max(near, 2 * min(rows[row, PAUSE], rows[row, EARLIER_PAUSE]))
        step = time - before
        if min(before, time) <= longest < max(before, time) - LATE:  # The counter cannot reach one of the two.
            found[STRAYS] += origin == row - 1 and time < before
            continue
        if step < -(period // 2) and step + period <= allowed:
            rows[row, WRAPS] += weight
            step += period
        elif step < -(period // 2):
            rows[row, WRAPS] = 0
            found[REBOOTS] += 1
        elif step > period // 2 and rows[row, WRAPS] >= weight and period - step <= max(allowed, LATE):
            rows[row, WRAPS] -= weight
            step -= period
        elif -step > max(LATE, longest_gap, time):  # It is nearer to zero than to the row before: a reboot.
            rows[row, WRAPS] = 0
        if step > SECOND:
            rows[row, EARLIER_PAUSE] = rows[row, PAUSE]
            rows[row, PAUSE] = step
