"""Find where the parts of a row with counted repeats begin and end.

A program is a list of steps. `SEGMENT` notes the position in `marks[SLOT]` and moves past `SIZE` bytes, of which `NEED`
must be there. `SKIP` moves past repeats of `SIZE` bytes each. `LOOP` to `AGAIN` walks repeats whose size varies; each
takes at least one byte, so no count can make a walk longer than its input. A count is read at `POSITION` bits after
`marks[SLOT]`; slot -1 means all that is left. `LOAD` reads a stride in the same way, for segments whose `STRIDE`,
counted from 1, replaces their `SIZE`. Each row comes with the strides that its parents hold.
"""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import load_bits, shift_down

SEGMENT, SKIP, LOOP, AGAIN, LOAD = range(5)
ACTION, SLOT, SIZE, NEED, JUMP, POSITION, WIDTH, BIG, SIGNED, STRIDE, STEP_COLUMNS = range(11)


@helper
def _walk(data: Any, at: int, stop: int, program: Any, marks: Any) -> Any:
    """Return the end of the row, or -1 if it does not fit. `marks` has a row each of slots, loop counters and strides."""
    number = 0
    while number < program.shape[0]:
        step = program[number]
        if step[ACTION] == SEGMENT:
            size = marks[2, step[STRIDE] - 1] if step[STRIDE] else step[SIZE]
            if at + step[NEED] > stop or (step[STRIDE] and not step[NEED] <= size <= stop - at):
                return -1
            marks[0, step[SLOT]] = at
            at = min(at + size, stop)
        elif step[ACTION] == AGAIN:
            left = marks[1, number]
            if left > 0 or (left < 0 and at < stop):
                marks[1, number] = left - 1
                number = step[JUMP]
        else:
            count = -1
            if step[SLOT] >= 0:
                top = load_bits(data, marks[0, step[SLOT]], step[POSITION], step[WIDTH], step[BIG])
                count = top >> 64 - step[WIDTH] if step[SIGNED] else shift_down(top, 64 - step[WIDTH])
                if step[ACTION] != LOAD and (count < 0 or count > stop - at):
                    return -1
            if step[ACTION] == LOAD:
                marks[2, step[STRIDE] - 1] = count
            elif step[ACTION] == LOOP:
                marks[1, step[JUMP]] = count
                number = step[JUMP] - 1
            elif count >= 0:
                at += count * step[SIZE]
            elif (stop - at) % step[SIZE]:
                return -1
            else:
                at = stop
        number += 1
    return at


@kernel("uint8[] int64[] int32[] int64 int64 int64[,] int64[,] out:int64[,] out:int64[,]")
def measure(
    data: Any, starts: Any, sizes: Any, first: int, last: int, program: Any, strides: Any, marks: Any, out: Any
) -> None:
    """For each row, write where each of its own segments starts and, last, where it ends (-1 if it does not fit)."""
    segments = out.shape[0] - 1
    for row in range(first, last):
        for index in range(strides.shape[1]):
            marks[2, index] = strides[row, index]
        out[segments, row] = _walk(data, starts[row], min(starts[row] + sizes[row], data.size), program, marks)
        for segment in range(segments):
            out[segment, row] = marks[0, segment]


@kernel("uint8[] int64[] int64[] int64 int64[,] int64[,] out:int64[,] out:int64[] out:int64[] out:int32[]")
def chain(
    data: Any,
    begins: Any,
    stops: Any,
    longest: int,
    program: Any,
    strides: Any,
    marks: Any,
    counts: Any,
    starts: Any,
    sizes: Any,
) -> None:
    """Count the rows that follow one another in each span, and list them if `starts` has room."""
    total = 0
    for span in range(begins.size):
        at, before = begins[span], total
        for index in range(strides.shape[1]):
            marks[2, index] = strides[span, index]
        while at < stops[span]:
            end = _walk(data, at, min(stops[span], at + longest, data.size), program, marks)
            if end <= at:
                break
            if total < starts.size:
                starts[total], sizes[total] = at, end - at
            at, total = end, total + 1
        counts[span] = total - before
