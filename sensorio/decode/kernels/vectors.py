"""Move eight rows at once, as vectors of 32-bit words. The vectors are LLVM's own, so any processor will do.

A plane holds the same word of consecutive rows, and planes lie `PITCH` bytes apart.
"""

from __future__ import annotations

import itertools
from types import SimpleNamespace
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from sensorio.base.words import pointer_to

LANES, BLOCK = 8, 64
"""The rows in a vector, and in a plane."""
PITCH = 4 * BLOCK

_INDEX, _WORD = ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)


class _Emitter:
    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.signature, self.arguments = context, builder, signature, arguments

    def pointer(self, argument: int, position: Any, kind: Any, size: int) -> Any:
        signature = SimpleNamespace(args=[self.signature.args[argument]])
        pointer = pointer_to(self.context, self.builder, signature, (self.arguments[argument], position), size)
        return self.builder.bitcast(pointer, kind.as_pointer())

    def load(self, argument: int, position: Any, step: int = 0) -> Any:
        return self.builder.load(self.pointer(argument, self.builder.add(position, _INDEX(step)), _VECTOR, 32), align=1)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.VectorType(_WORD, len(order))(order))

    def splat(self, value: Any) -> Any:
        one = self.builder.insert_element(_VECTOR(None), self.builder.trunc(value, _WORD), _INDEX(0))
        return self.shuffle(one, one, [0] * LANES)


def _transpose(typing: Any, data: Any, starts: Any, row: Any, at: Any, planes: Any, to: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own, (_, _, row, at, _, to) = _Emitter(context, builder, signature, arguments), arguments
        places = (builder.mul(builder.add(row, _INDEX(lane)), _INDEX(8)) for lane in range(LANES))
        vectors = [
            own.load(0, builder.add(builder.load(own.pointer(1, place, _INDEX, 8), align=1), at)) for place in places
        ]
        for bit in (1, 2, 4):  # Each round swaps one bit of the row's number with that bit of the word's.
            for low in (number for number in range(LANES) if not number & bit):
                pair = vectors[low], vectors[low + bit]
                order = [lane if not lane & bit else LANES + lane - bit for lane in range(LANES)]
                vectors[low] = own.shuffle(*pair, order)
                vectors[low + bit] = own.shuffle(*pair, [lane + bit for lane in order])
        for number, vector in enumerate(vectors):
            builder.store(vector, own.pointer(4, builder.add(to, _INDEX(number * PITCH)), _VECTOR, 32), align=1)
        return context.get_dummy_value()

    return types.void(data, starts, types.int64, types.int64, planes, types.int64), emit


transpose = intrinsic(_transpose)
"""Spread 32 bytes, `at` bytes into each of eight rows, over eight planes. `starts` has 8 bytes a row, from `row` on."""


def _extractor(size: int, big: bool) -> Any:
    item = ir.IntType(8 * size)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        own, (_, at, skip, width, mask, _, to, step) = _Emitter(context, builder, signature, arguments), arguments
        words = [own.load(0, at, number * PITCH) for number in range(3 if size == 8 else 2)]
        if big:
            swap = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), "llvm.bswap.v8i32"
            )
            words = [builder.call(swap, [word]) for word in words]
        onward, back = (builder.shl, builder.lshr) if big else (builder.lshr, builder.shl)
        rest, one = own.splat(builder.sub(_INDEX(31), skip)), _VECTOR([1] * LANES)
        values = [
            builder.or_(onward(first, own.splat(skip)), back(back(second, one), rest))
            for first, second in itertools.pairwise(words)
        ]
        if size == 8:
            low, high = values[::-1] if big else values
            halves = own.shuffle(low, high, [half * LANES + lane for lane in range(LANES) for half in range(2)])
            result = builder.bitcast(halves, ir.VectorType(item, LANES))
        else:
            spare = own.splat(builder.sub(_INDEX(32), width))
            result = builder.and_(
                builder.ashr(values[0] if big else builder.shl(values[0], spare), spare), own.splat(mask)
            )
            result = result if size == 4 else builder.trunc(result, ir.VectorType(item, LANES))
        with builder.if_else(builder.icmp_signed("==", step, _INDEX(size))) as (side_by_side, apart):
            with side_by_side:
                builder.store(result, own.pointer(5, to, result.type, size * LANES), align=1)
            with apart:
                for lane in range(LANES):
                    target = own.pointer(5, builder.add(to, builder.mul(step, _INDEX(lane))), item, size)
                    builder.store(builder.extract_element(result, _INDEX(lane)), target, align=1)
        return context.get_dummy_value()

    def extract(
        typing: Any, planes: Any, at: Any, skip: Any, width: Any, mask: Any, out: Any, to: Any, step: Any
    ) -> Any:
        return types.void(planes, *[types.int64] * 4, out, types.int64, types.int64), emit

    return intrinsic(extract)


# Each stores a field of eight rows at `to`, `step` bytes apart. It has `width` bits, from `skip` bits into the plane at
# `at`. Up to 32 bits are extended by their sign and then masked.
little8, little16, little32, little64 = (_extractor(size, False) for size in (1, 2, 4, 8))
big8, big16, big32, big64 = (_extractor(size, True) for size in (1, 2, 4, 8))
