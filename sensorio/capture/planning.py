"""Plan the fewest requests that read a table without cutting a value, and mend the plan when a device rejects one."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sensorio.spec.addresses import address_count, unit_bits
from sensorio.spec.plc import Block, Plc, Tag

SMALLEST_PDU = 240
_S7_ITEMS = 20


@dataclass(frozen=True)
class Limits:
    """What a device takes in one request. `pdu` is the size that an S7 agreed to."""

    plc: Plc
    pdu: int = SMALLEST_PDU

    def longest(self, area: str) -> int:
        return {1: self.plc.max_bits, 16: self.plc.max_registers, 8: self.pdu - 18}[unit_bits(area)]

    def requests(self, blocks: Sequence[Block], alone: Callable[[Block], bool] = lambda _: False) -> list[list[Block]]:
        """Group blocks into requests. Only S7 can ask for several at once, as long as both messages fit its PDU."""
        if self.plc.protocol != "s7":
            return [[block] for block in blocks]
        requests: list[list[Block]] = []
        for block in sorted(blocks, key=lambda block: -block.length):
            for request in () if alone(block) else requests:
                reply = 14 + sum(4 + member.length + member.length % 2 for member in (*request, block))
                if reply <= self.pdu and len(request) < min(_S7_ITEMS, (self.pdu - 12) // 12) and not alone(request[0]):
                    request.append(block)
                    break
            else:
                requests.append([block])
        return sorted(sorted(request) for request in requests)


class Plan:
    """The blocks that cover some tags. They never overlap, and only a text too long for one request is ever cut."""

    def __init__(self, tags: Sequence[Tag], limits: Limits, margin: int = 0) -> None:
        self.limits, self._tags = limits, tags
        self._values: dict[tuple[int, str], list[tuple[int, int]]] = {}
        self._margins: set[Block] = set()
        self._rejected: list[Block] = []
        spans: dict[tuple[int, str], list[np.ndarray[tuple[int, ...], np.dtype[np.int64]]]] = {}
        for tag in tags:
            spans.setdefault((tag.unit, tag.area), []).append(tag.spans())
        for (unit, area), own in sorted(spans.items()):
            values = _uncuttable(np.concatenate(own).tolist(), limits.longest(area))
            extra = _around(values, margin, address_count(area))
            self._margins.update(Block(unit, area, address, 1) for address in extra)
            self._values[unit, area] = sorted(values + [(address, address + 1) for address in extra])
        self.blocks: tuple[Block, ...] = ()
        self.reset()

    def reset(self) -> None:
        """Forget what was rejected. Taking as much as fits, from the lowest address up, gives the fewest blocks."""
        self._rejected = []
        self.blocks = self._joined(
            [Block(*key, start, stop - start) for key, values in self._values.items() for start, stop in values]
        )

    def split(self, block: Block) -> tuple[Block, ...]:
        """Replace a rejected block by two, and give them. Gives none if it is a single value."""
        values = self._values[block.unit, block.area]
        inside = values[bisect.bisect_left(values, (block.start,)) : bisect.bisect_left(values, (block.stop,))]
        if block not in self._rejected:
            self._rejected.append(block)
        if len(inside) < 2:
            return ()
        spare = [Block(block.unit, block.area, start, stop - start) in self._margins for start, stop in inside]
        # What a device refuses is most likely the margin, and next the widest hole between values.
        cut = max(
            range(1, len(inside)),
            key=lambda at: (spare[at] != spare[at - 1], inside[at][0] - inside[at - 1][1], -abs(2 * at - len(inside))),
        )
        halves = tuple(
            block._replace(start=part[0][0], length=part[-1][1] - part[0][0]) for part in (inside[:cut], inside[cut:])
        )
        index = self.blocks.index(block)
        self.blocks = (*self.blocks[:index], *halves, *self.blocks[index + 1 :])
        return halves

    def rejoin(self) -> None:
        """Join the neighbours that splitting parted for nothing. If the device rejects that too, it is split again."""
        self.blocks = self._joined(self.blocks)

    def tags_in(self, block: Block) -> list[str]:
        own = (tag for tag in self._tags if (tag.unit, tag.area) == (block.unit, block.area))
        return [tag.name for tag in own if ((spans := tag.spans())[:, 0] < block.stop)[spans[:, 1] > block.start].any()]

    def _joined(self, blocks: Sequence[Block]) -> tuple[Block, ...]:
        joined: list[Block] = []
        gap = self.limits.plc.max_gap
        for block in blocks:
            if joined and joined[-1][:2] == block[:2] and (gap is None or block.start - joined[-1].stop <= gap):
                both = joined[-1]._replace(length=block.stop - joined[-1].start)
                doomed = any(
                    bad[:2] == both[:2] and both.start <= bad.start and bad.stop <= both.stop for bad in self._rejected
                )
                if both.length <= self.limits.longest(block.area) and not doomed:
                    joined[-1] = both
                    continue
            joined.append(block)
        return tuple(joined)


def _uncuttable(spans: list[list[int]], longest: int) -> list[tuple[int, int]]:
    """Merge values that share an address."""
    merged: list[list[int]] = []
    for start, stop in sorted(spans):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(stop, merged[-1][1])
        else:
            merged.append([start, stop])
    return [(first, min(first + longest, stop)) for start, stop in merged for first in range(start, stop, longest)]


def _around(values: list[tuple[int, int]], margin: int, end: int) -> list[int]:
    """List the unused addresses within `margin` of a value."""
    extra = []
    holes = itertools.pairwise([(0, -margin), *values, (end + margin, 0)]) if margin else ()
    for (_, low), (high, _) in holes:
        near = {*range(low, min(high, low + margin)), *range(max(low, high - margin), high)}
        extra += sorted(address for address in near if 0 <= address < end)
    return extra
