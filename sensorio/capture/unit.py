"""Poll one unit of a device once: send its requests, and deal with whatever fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sensorio.base.errors import listing
from sensorio.base.times import SECOND
from sensorio.capture.links import Link, RequestError
from sensorio.capture.planning import Limits, Plan
from sensorio.decode.quality import EXCEPTION, GOOD, NO_CONNECTION, OVERRUN, REFUSED, label
from sensorio.logs.capture_format import Reply
from sensorio.spec.plc import Block, Plc, Tag

FIRST_PAUSE, LONGEST_PAUSE = SECOND // 10, 5 * SECOND
LONGEST_REST = 30 * SECOND

_REJECTIONS = (REFUSED, EXCEPTION + 2, EXCEPTION + 3, EXCEPTION + 4)
_GATEWAY_FAILURES = (EXCEPTION + 10, EXCEPTION + 11)


class Part(NamedTuple):
    """One unit's share of a poll. `sent` is in monotonic nanoseconds, and None if no request went out."""

    sent: int | None
    blocks: tuple[Block, ...]
    replies: list[Reply]


@dataclass
class _Trouble:
    """Failures in a row, of a block or of the whole unit. From the second on, each doubles the pause before a retry."""

    quality: int = GOOD
    count: int = 0
    until: int = 0

    def fail(self, quality: int, longest: int) -> None:
        self.quality, self.count = quality, self.count + 1
        self.until = time.monotonic_ns() + min(longest, FIRST_PAUSE << min(self.count - 2, 20)) if self.count > 1 else 0

    def resting(self) -> bool:
        return time.monotonic_ns() < self.until


@dataclass
class Group:
    """The tags of one unit that are polled at one rate."""

    tags: Sequence[Tag]
    plan: Plan
    troubles: dict[Block, _Trouble] = field(default_factory=dict)
    requests: list[list[Block]] | None = None


class Unit:
    """Only one thread uses a unit at a time."""

    def __init__(self, plc: Plc, link: Link, margin: int, announce: Callable[[str, bool], None]) -> None:
        self._plc, self._link, self._margin, self._announce = plc, link, margin, announce
        self._timeout = plc.timeout / SECOND
        self._trouble = _Trouble()

    def group(self, tags: Sequence[Tag]) -> Group:
        return Group(tags, Plan(tags, Limits(self._plc, self._link.pdu), self._margin))

    def skipped(self, group: Group) -> Part:
        """Give the part of a poll whose time has passed. If a silent device took that time, that is the reason."""
        return Part(None, group.plan.blocks, [Reply(self._trouble.quality or OVERRUN)] * len(group.plan.blocks))

    def poll(self, group: Group) -> Part:
        if self._trouble.resting():
            return self.skipped(group)
        try:
            with self._link.turn():
                self._link.connect(self._timeout)
        except RequestError as error:
            self._unit_failed(error)
            return self.skipped(group)
        if group.plan.limits.pdu != self._link.pdu:
            group.plan, group.troubles, group.requests = self.group(group.tags).plan, {}, None
        planned, bad = group.plan.blocks, self._rejected(group)
        sent, replies = self._send_all(group)
        blocks = group.plan.blocks
        if bad - self._rejected(group):  # The device has changed its mind, perhaps after a download.
            group.plan.reset()
        elif blocks != planned:
            group.plan.rejoin()
        if group.troubles or blocks != planned or bad or group.plan.blocks != planned:
            group.troubles = {block: trouble for block, trouble in group.troubles.items() if block in group.plan.blocks}
            group.requests = None
        return Part(sent, blocks, [replies.get(block) or Reply(self._trouble.quality or OVERRUN) for block in blocks])

    def _rejected(self, group: Group) -> set[Block]:
        return {block for block, trouble in group.troubles.items() if trouble.quality in _REJECTIONS}

    def _send_all(self, group: Group) -> tuple[int | None, dict[Block, Reply]]:
        """Blocks that failed last time go last, so that one that is never answered cannot starve the others."""
        if group.requests is None:
            requests = group.plan.limits.requests(group.plan.blocks, group.troubles.__contains__)
            group.requests = sorted(requests, key=lambda request: group.troubles.get(request[0], _Trouble()).count)
        waiting, replies, sent = group.requests[::-1], {}, None
        answered = False
        while waiting:
            request = waiting.pop()
            if (
                (trouble := group.troubles.get(request[0]))
                and trouble.resting()
                and (answered or trouble.quality in _REJECTIONS)
            ):
                replies[request[0]] = Reply(trouble.quality)
                continue
            failure, data = None, []
            with self._link.turn():
                try:
                    data = self._link.read(request, self._timeout)
                except RequestError as error:
                    failure = error
                arrived, sent = (
                    time.monotonic_ns(),
                    sent or (None if failure and failure.quality == NO_CONNECTION else self._link.sent),
                )
            heard = failure is None or (failure.quality >= REFUSED and failure.quality not in _GATEWAY_FAILURES)
            if heard and not answered:
                answered = True
                self._unit_answered()
            if failure is None:
                replies.update((block, Reply(GOOD, arrived, own)) for block, own in zip(request, data, strict=True))
                for block in request if group.troubles else ():
                    group.troubles.pop(block, None)
                    group.requests = None
            elif failure.quality in _REJECTIONS and (
                smaller := request if len(request) > 1 else group.plan.split(request[0])
            ):
                waiting += [[block] for block in reversed(smaller)]
            else:
                replies.update(
                    (block, Reply(failure.quality, arrived if failure.quality >= REFUSED else None))
                    for block in request
                )
                self._block_failed(group, request, failure, heard)
                if not heard:
                    replies |= {block: Reply(failure.quality) for later in waiting for block in later}
                    if not answered:
                        self._unit_failed(failure)
                    break
        return sent, replies

    def _block_failed(self, group: Group, request: list[Block], failure: RequestError, heard: bool) -> None:
        for block in request:
            trouble = group.troubles.setdefault(block, _Trouble())
            lasting = failure.quality in (*_REJECTIONS, EXCEPTION + 1)
            if lasting and trouble.quality != failure.quality and (names := group.plan.tags_in(block)):
                self._announce(
                    f"the device rejects {listing(map(repr, names), 8)} at {block} ({_reason(failure)}); the other tags go on",
                    True,
                )
            # A busy device is asked again at the next poll, and a unit that is down has its own pause.
            trouble.fail(failure.quality, LONGEST_REST if lasting or not (heard or self._trouble.count) else 0)

    def _unit_failed(self, error: RequestError) -> None:
        if self._trouble.quality != error.quality:
            self._announce(f"{_reason(error)}; trying again", False)
        self._trouble.fail(error.quality, LONGEST_PAUSE)

    def _unit_answered(self) -> None:
        if self._trouble.count:
            self._announce("answers again", False)
            self._trouble = _Trouble()


def _reason(error: RequestError) -> str:
    return label(error.quality) + (f": {error.detail}" if error.detail else "")
