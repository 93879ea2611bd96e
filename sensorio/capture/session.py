"""Poll one unit of a device once: send its requests, and deal with whatever fails."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sensorio.base.errors import listing
from sensorio.base.times import SECOND
from sensorio.capture.blocks import Limits, Plan
from sensorio.capture.protocol import Link, RequestError
from sensorio.capture.request_splitting import LONGEST_REST, REJECTIONS, Region, Trouble
from sensorio.formats.sio.layout import Reply
from sensorio.spec.plc import Block, Plc, Tag
from sensorio.table.quality import EXCEPTION, GOOD, NO_CONNECTION, OVERRUN, REFUSED, label

LONGEST_PAUSE = 5 * SECOND

_GATEWAY_FAILURES = (EXCEPTION + 10, EXCEPTION + 11)


class Part(NamedTuple):
    """One unit's share of a poll. `sent` is in monotonic nanoseconds, and None if no request went out."""

    sent: int | None
    blocks: tuple[Block, ...]
    replies: list[Reply]


@dataclass
class _Silence(Trouble):
    """A block that got no answer. `answers` is how many the unit had given by then."""

    answers: int = -1


class Group:
    """The tags of one unit that are polled at one rate.

    Attributes:
        blocks: What a poll stores.
        requests: What a poll sends. Blocks that got no answer go last, so that they cannot starve the others.
        rejections: The quality of each of `blocks` that the device does not give.
    """

    def __init__(self, tags: Sequence[Tag], limits: Limits, margin: int) -> None:
        self.tags, self._margin = tags, margin
        self.rejects_all = False
        self.replan(limits)

    def replan(self, limits: Limits) -> None:
        self.plan = Plan(self.tags, limits, self._margin)
        self.regions = [Region(self.plan, block) for block in self.plan.blocks]
        self.silent: dict[Block, _Silence] = {}
        self.arrange()

    def arrange(self) -> None:
        """Bring the attributes up to date with the regions."""
        pieces = [piece for region in self.regions for piece in region.pieces()]
        self.blocks = tuple(block for block, _ in pieces)
        self.rejections = {block: quality for block, quality in pieces if quality}
        self.region_of = {block: region for region in self.regions for block in region.good or [region.block]}
        self.silent = {block: silence for block, silence in self.silent.items() if block in self.region_of}
        requests = self.plan.limits.requests(list(self.region_of), {*self.silent, *self.rejections}.__contains__)
        self.requests = sorted(requests, key=lambda request: self.silent.get(request[0], _Silence()).count)


@dataclass
class _Poll:
    """One poll under way. `lost` is the failure that ended it early, and `changed` says that its group must be arranged."""

    group: Group
    replies: dict[Block, Reply] = field(default_factory=dict)
    rejected: dict[Block, RequestError] = field(default_factory=dict)
    failure: RequestError | None = None
    sent: int | None = None
    lost: int = GOOD
    heard: bool = False
    changed: bool = False


class Unit:
    """Only one thread uses a unit at a time."""

    def __init__(self, plc: Plc, link: Link, margin: int, announce: Callable[[str, bool], None]) -> None:
        self._plc, self._link, self._margin, self._announce = plc, link, margin, announce
        self._timeout = plc.timeout / SECOND
        self._trouble, self._answers = Trouble(), 0
        self._named: set[Block] = set()
        self._unnamed: list[tuple[Plan, Block, str]] = []
        self._naming = Trouble(count=4)

    def group(self, tags: Sequence[Tag]) -> Group:
        return Group(tags, Limits(self._plc, self._link.pdu), self._margin)

    def skipped(self, group: Group) -> Part:
        """Give the part of a poll whose time has passed. If a silent device took that time, that is the reason."""
        return Part(None, group.blocks, [Reply(self._trouble.quality or OVERRUN)] * len(group.blocks))

    def poll(self, group: Group) -> Part:
        if self._trouble.resting():
            return self.skipped(group)
        try:
            if not self._link.is_open:
                with self._link.turn():
                    self._link.connect(self._timeout)
        except RequestError as error:
            self._unit_failed(error)
            return self.skipped(group)
        if group.plan.limits.pdu != self._link.pdu:
            group.replan(Limits(self._plc, self._link.pdu))
        poll = _Poll(group)
        self._read(poll)
        for region in group.regions:
            self._search(poll, region)
        if poll.changed:
            group.arrange()
        self._name_rejected(poll)
        replies = [poll.replies.get(block) or Reply(poll.lost or group.rejections[block]) for block in group.blocks]
        return Part(poll.sent, group.blocks, replies)

    def _read(self, poll: _Poll) -> None:
        group = poll.group
        waiting = group.requests[::-1]
        while waiting and not poll.lost:
            request = waiting.pop()
            block, region = request[0], group.region_of[request[0]]
            if not region.good and region.trouble.resting():
                continue
            if (silence := group.silent.get(block)) and silence.resting():
                poll.replies[block] = Reply(silence.quality)
                continue
            failure = self._send(poll, request)
            if failure and poll.lost:
                self._unanswered(poll, request, failure)
                return
            poll.changed |= group.silent.pop(block, None) is not None
            if failure is None and not region.good:
                region.answered(block)
                poll.changed = True
            elif failure and failure.quality in REJECTIONS and len(request) > 1:
                waiting += [[member] for member in reversed(request)]
            elif failure and failure.quality in REJECTIONS:
                self._failed(poll, region, block, failure)

    def _search(self, poll: _Poll, region: Region) -> None:
        if poll.lost or not (region.good or region.block in poll.replies):
            return
        for block in region.trials():
            if failure := self._send(poll, [block]):
                self._failed(poll, region, block, failure)
                if failure.quality not in REJECTIONS:
                    return
            else:
                region.answered(block)
                poll.changed = True

    def _send(self, poll: _Poll, request: list[Block]) -> RequestError | None:
        """Send one request, and enter its outcome in the poll."""
        failure, data = None, [b""] * len(request)
        with self._link.turn():
            try:
                data = self._link.read(request, self._timeout)
            except RequestError as error:
                failure = error
            arrived, quality = time.monotonic_ns(), failure.quality if failure else GOOD
            if poll.sent is None and quality != NO_CONNECTION:
                poll.sent = self._link.sent
        came = quality == GOOD or quality >= REFUSED
        for block, own in zip(request, data, strict=True):
            poll.replies[block] = Reply(quality, arrived if came else None, own)
        if came and quality not in _GATEWAY_FAILURES:
            poll.heard, self._answers = True, self._answers + 1
            if self._trouble.count:
                self._announce("answers again", False)
                self._trouble = Trouble()
        else:
            poll.lost = quality
        return failure

    def _failed(self, poll: _Poll, region: Region, block: Block, failure: RequestError) -> None:
        before = region.pieces(), list(region.good)
        if region.failed(block, failure.quality):
            poll.rejected[block] = failure
        poll.changed |= before != (region.pieces(), region.good)
        poll.failure = failure if failure.quality in REJECTIONS else poll.failure

    def _unanswered(self, poll: _Poll, request: list[Block], failure: RequestError) -> None:
        """If the unit has answered since these blocks last failed, they rest. Otherwise the unit is down, and it does."""
        own = False
        for block in request:
            silence = poll.group.silent.setdefault(block, _Silence())
            own = failure.quality != NO_CONNECTION and 0 <= silence.answers < self._answers
            silence.count, silence.answers = silence.count if own else min(silence.count, 1), self._answers
            silence.fail(failure.quality, LONGEST_REST if own else 0)
        poll.changed = True
        if not (own or poll.heard):
            self._unit_failed(failure)

    def _unit_failed(self, error: RequestError) -> None:
        if self._trouble.quality != error.quality:
            self._announce(f"{_reason(error)}; trying again", False)
        self._trouble.fail(error.quality, LONGEST_PAUSE)

    def _name_rejected(self, poll: _Poll) -> None:
        """Name each rejected value once, in ever rarer messages. A device that rejects everything gets one message."""
        group = poll.group
        if len(group.rejections) == len(group.blocks):
            if poll.failure and not group.rejects_all:
                group.rejects_all = True
                names = listing((repr(tag.name) for tag in group.tags), 8)
                self._announce(f"the device rejects every request for {names} ({_reason(poll.failure)})", True)
            return
        group.rejects_all = False
        self._unnamed += [(group.plan, b, _reason(error)) for b, error in poll.rejected.items() if b not in self._named]
        self._named.update(poll.rejected)
        if self._unnamed and not self._naming.resting():
            by_reason: dict[str, dict[str, Block]] = {}
            for plan, block, reason in sorted(self._unnamed, key=lambda entry: entry[1]):
                for name in plan.tags_in(block):
                    by_reason.setdefault(reason, {}).setdefault(name, block)
            for reason, places in by_reason.items():
                names = listing((f"{name!r} at {block}" for name, block in places.items()), 8)
                self._announce(f"the device rejects {names} ({reason}); the other tags go on", True)
                self._naming.fail(GOOD, 20 * LONGEST_REST)
            self._unnamed = []


def _reason(error: RequestError) -> str:
    return label(error.quality) + (f": {error.detail}" if error.detail else "")
