"""Do what `gather` does for many rows of short fields, with vectors: rows become planes, and planes become columns."""

from __future__ import annotations

from typing import Any

from sensorio.base.kernel import helper, kernel
from sensorio.base.words import prefetch, store64
from sensorio.decode.kernels import vectors as v
from sensorio.decode.kernels.vectors import BLOCK, LANES, PITCH

POSITION, WIDTH, BIG, SIGNED, ITEM_SIZE, TARGET, ROW_SIZE, FIELD_COLUMNS = range(8)
CHUNK = 32
"""The bytes of a row that are transposed together."""
_LINE = 64


@helper
def _extract(planes: Any, field: Any, first: int, out: Any, size: int, big: bool) -> None:
    """Callers pass constants for `size` and `big`, so each call compiles to its own loop."""
    at, skip, width, step = (field[POSITION] >> 5) * PITCH, field[POSITION] & 31, field[WIDTH], field[ROW_SIZE]
    mask, to = -1 if field[SIGNED] or size == 8 else (1 << width) - 1, field[TARGET] + first * step
    stop = at + PITCH
    while at < stop:
        prefetch(out, to + 2 * BLOCK * step)  # The processor cannot follow this many columns by itself.
        if size == 1 and big:
            v.big8(planes, at, skip, width, mask, out, to, step)
        elif size == 1:
            v.little8(planes, at, skip, width, mask, out, to, step)
        elif size == 2 and big:
            v.big16(planes, at, skip, width, mask, out, to, step)
        elif size == 2:
            v.little16(planes, at, skip, width, mask, out, to, step)
        elif size == 4 and big:
            v.big32(planes, at, skip, width, mask, out, to, step)
        elif size == 4:
            v.little32(planes, at, skip, width, mask, out, to, step)
        elif big:
            v.big64(planes, at, skip, width, mask, out, to, step)
        else:
            v.little64(planes, at, skip, width, mask, out, to, step)
        at, to = at + 4 * LANES, to + LANES * step


@kernel("uint8[] int64[] int32[] int64 int64 int64 int64 int64 int64[] int64[,] out:uint8[] out:uint8[] out:uint8[]")
def gather_planes(
    data: Any, starts: Any, sizes: Any, base: int, stride: int, first: int, last: int, extent: int, chunks: Any,
    fields: Any, offsets: Any, planes: Any, out: Any,
) -> int:  # fmt: skip
    """Fill whole blocks of rows from `first` on, until one has a short row or nears the end of the data. Give the next row.

    `chunks` has the rising numbers of those that the fields lie in. `offsets` has 8 bytes for each row of a block, and
    `planes` room for two more than the last chunk's.
    """
    reach = CHUNK * (chunks[chunks.size - 1] + 1)
    while first + BLOCK <= last:
        short = False
        for row in range(BLOCK):
            start = starts[first + row] if starts.size else base + (first + row) * stride
            store64(offsets, 8 * row, start)
            short |= start + reach > data.size or (sizes.size > 0 and sizes[first + row] < extent)
        if short:
            break
        for row in range(0, BLOCK, LANES):
            for chunk in range(chunks.size):
                at = CHUNK * chunks[chunk]
                v.transpose(data, offsets, row, at, planes, at // 4 * PITCH + 4 * row)
        ahead, share = first + BLOCK, BLOCK // fields.shape[0] + 1
        for number in range(fields.shape[0]):
            # Each field fetches a share of the next block, so that memory is never idle and never swamped.
            while ahead < min(last, first + BLOCK + min(BLOCK, (number + 1) * share)):
                start = starts[ahead] if starts.size else base + ahead * stride
                line = CHUNK * chunks[0]
                while line < reach + (_LINE - 1 if starts.size else 0):
                    prefetch(data, start + line)
                    line += _LINE
                ahead += 1
            field = fields[number]
            size, big = field[ITEM_SIZE], field[BIG]
            if size == 1 and big:
                _extract(planes, field, first, out, 1, True)
            elif size == 1:
                _extract(planes, field, first, out, 1, False)
            elif size == 2 and big:
                _extract(planes, field, first, out, 2, True)
            elif size == 2:
                _extract(planes, field, first, out, 2, False)
            elif size == 4 and big:
                _extract(planes, field, first, out, 4, True)
            elif size == 4:
                _extract(planes, field, first, out, 4, False)
            elif big:
                _extract(planes, field, first, out, 8, True)
            else:
                _extract(planes, field, first, out, 8, False)
        first += BLOCK
    return first
