"""Do what `gather` does for many rows of short fields, with vectors: rows become planes, and planes become columns."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import copy_bytes, load8, load16, load32, load64, prefetch, store8, store16, store32, store64
from sensorio.decode.kernels import vectors as v
from sensorio.decode.kernels.vectors import BLOCK, LANES, LINE, PITCH

POSITION, WIDTH, BIG, SIGNED, ITEM_SIZE, TARGET, ROW_SIZE, FIELD_COLUMNS = range(8)
CHUNK = 32
"""The bytes of a row that are transposed together."""


@helper
def _spread(source: Any, out: Any, to: int, step: int, size: int) -> None:
    """Move a block of an array's elements to their rows."""
    line = to + 2 * BLOCK * step
    while line < to + 3 * BLOCK * step:  # The processor cannot follow many columns by itself.
        prefetch(out, line)
        line += max(LINE, 4 * step)
    for row in range(BLOCK):
        if size == 1:
            store8(out, to + row * step, load8(source, row))
        elif size == 2:
            store16(out, to + row * step, load16(source, 2 * row))
        elif size == 4:
            store32(out, to + row * step, load32(source, 4 * row))
        else:
            store64(out, to + row * step, load64(source, 8 * row))


@helper
def _is_short(starts: Any, sizes: Any, last_start: int, extent: int) -> bool:
    short = False
    for row in range(starts.size):
        short |= starts[row] > last_start
    for row in range(sizes.size):
        short |= sizes[row] < extent
    return short


@kernel(
    "uint8[] int64[] int32[] int64 int64 int64 int64 int64 int64[] int64[,] boolean int64[] out:uint8[] out:uint8[] out:uint8[]"
)
def gather_planes(
    data: Any, starts: Any, sizes: Any, base: int, stride: int, first: int, last: int, extent: int, chunks: Any,
    fields: Any, streams: bool, steps: Any, planes: Any, spare: Any, out: Any,
) -> int:  # fmt: skip
    """Fill whole blocks of rows from `first` on, until one has a short row or nears the end of the data. Return the next row.

    `chunks` has where in a row those begin that the fields lie in, rising, and a field's position counts through them as
    if they followed one another. `steps` has the first `BLOCK` multiples of `stride`. `planes` has room for all chunks,
    and `spare` for a block of words. `streams` writes past the cache.
    """
    begin, reach, share = chunks[0], chunks[chunks.size - 1] + CHUNK, BLOCK // fields.shape[0] + 1
    while first + BLOCK <= last:
        offsets, origin = (starts[first : first + BLOCK], 0) if starts.size else (steps[:], base + first * stride)
        if _is_short(offsets, sizes[first : first + BLOCK], data.size - reach - origin, extent):
            break
        for row in range(0, BLOCK, LANES):
            for chunk in range(chunks.size):
                v.transpose(data, offsets, row, origin + chunks[chunk], planes, CHUNK * BLOCK * chunk + 4 * row)
        coming, origin = (
            (starts[first + BLOCK : first + 2 * BLOCK], 0) if starts.size else (offsets, origin + BLOCK * stride)
        )
        row = 0
        for number in range(fields.shape[0]):
            # Each field fetches a share of the next block, so that memory is never idle and never swamped.
            while row < min(coming.size, (number + 1) * share):
                start, line = origin + coming[row], begin
                while line < reach - 1:
                    prefetch(data, start + line)
                    line += LINE
                prefetch(data, start + reach - 1)
                row += 1
            field = fields[number]
            size, width, step = field[ITEM_SIZE], field[WIDTH], field[ROW_SIZE]
            mask, to = -1 if field[SIGNED] else (1 << (width & 63)) - 1, field[TARGET] + first * step
            v.extract(
                planes, (field[POSITION] >> 5) * PITCH, field[POSITION] & 31, width, mask, spare, size, field[BIG]
            )
            if step != size:
                _spread(spare, out, to, step, size)
            elif streams and (out.ctypes.data + to) & (LINE - 1) == 0:
                for line in range(size * BLOCK // LINE):
                    v.stream(out, to + line * LINE, spare, line * LINE)
            else:
                copy_bytes(out, to, spare, 0, size * BLOCK)
        first += BLOCK
    v.settle()
    return first
