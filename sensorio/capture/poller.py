"""Poll devices on a drift-free schedule.

Poll n of a table is due at the start plus n periods, whatever came before. Each unit has its own thread and, unless it
is on a bus, its own connection, so a dead one delays no other. A table's row is complete when all its units have
reported on that poll. Every poll that was due gives a row: one whose time passed unused is an overrun.
"""

from __future__ import annotations

import functools
import logging
import threading
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sensorio.base.errors import SpecError, UsageError
from sensorio.base.times import SECOND
from sensorio.capture.clock import Clock
from sensorio.capture.protocol import Link
from sensorio.capture.row import Row, Source
from sensorio.capture.session import Group, Part, Unit
from sensorio.capture.urls import Url, parse_url
from sensorio.formats.sio.layout import Layout, poll_frame, spec_payload
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.plant import Device, load_plant
from sensorio.spec.plc import Block, Plc, Tag

LOG = logging.getLogger("sensorio.capture")
_NAP = SECOND // 10


def devices_of(spec: SpecLike, url: str | None) -> list[Device]:
    """Give the devices of a plant file, or the one that a spec and a URL describe."""
    if plant := load_plant(spec):
        if url is not None:
            raise UsageError("a plant file has the URL of each device; leave out the URL")
        return plant
    loaded = load_spec(spec)
    if url is None:
        raise UsageError(f"give the URL of the device after the spec '{loaded.name}', such as modbus://192.168.0.10")
    return [Device(loaded.name, loaded, url)]


def open_link(url: Url, rack: int = 0, slot: int = 1) -> Link:
    if url.protocol == "s7":
        from sensorio.capture.protocols.s7.link import S7Link

        return S7Link(url, rack, slot)
    from sensorio.capture.protocols.modbus.link import RtuLink, TcpLink

    return RtuLink(url) if url.is_bus else TcpLink(url)


def _checked(device: Device) -> tuple[Plc, Url]:
    try:
        plc, url = device.spec.plc, parse_url(device.url)
        if plc is None or plc.protocol != url.protocol:
            kind = f"a {plc.protocol} table" if plc else "no PLC table, which has 'plc' and 'tags'"
            raise UsageError(f"{device.url} speaks {url.protocol}, but '{device.spec.name}' is {kind}")
        units = {tag.unit for tag in plc.tags}
        if "unit" in url.options and len(units) > 1:
            raise UsageError(
                f"'{device.spec.name}' has tags of several units, so the URL cannot name one; remove unit="
            )
        if url.is_bus and "unit" not in url.options and 0 in units:
            raise UsageError("on a serial line unit 0 is a broadcast, which nothing answers; give the device's unit_id")
    except UsageError as error:
        raise SpecError.at(device.place, str(error)) if device.place else error from None
    return plc, url


class _Table:
    """Puts the parts of each poll together, in order."""

    def __init__(self, template: Layout, spec: bytes, tags: Sequence[Tag]) -> None:
        self.template, self._spec, self._tags = template, spec, tags
        self.members: list[tuple[Unit, Group]] = []
        self.lock = threading.Lock()
        self.parts: dict[int, dict[int, Part]] = {}
        self.last = 0
        self.source = functools.lru_cache(8)(self._source)

    def _source(self, blocks: tuple[Block, ...]) -> Source:
        return Source(replace(self.template, blocks=blocks), self._spec, self._tags)

    def row(self, parts: list[Part], due: int, clock: Clock) -> Row:
        source = self.source(tuple(block for part in parts for block in part.blocks))
        sent = min((part.sent for part in parts if part.sent is not None), default=due)
        replies = [reply for part in parts for reply in part.replies]
        self.last = clock.after(self.last, sent)
        return Row(source, self.last, poll_frame(source.layout, self.last, sent, replies))


@dataclass
class _Slot:
    """A unit's place in a table, and its next poll."""

    table: _Table
    member: int
    number: int = 0


class Poller:
    """Runs once: `start`, and then `stop` or the end of the duration. Rows go to `deliver`, from the units' threads."""

    def __init__(self, devices: Sequence[Device], margin: int = 0) -> None:
        if not isinstance(margin, int) or not 0 <= margin <= 1000:
            raise UsageError(f"margin is {margin!r}; give a number of addresses from 0 to 1000")
        self.on_event: Callable[[str], None] = lambda text: None
        self.error: BaseException | None = None
        self._tables: list[_Table] = []
        self._lanes: list[list[_Slot]] = []
        self._links: list[Link] = []
        self._buses: dict[Url, tuple[Link, dict[str, int | str]]] = {}
        self._threads: list[threading.Thread] = []
        self._stopping = threading.Event()
        for device in devices:
            self._add(device, margin)

    def _add(self, device: Device, margin: int) -> None:
        plc, url = _checked(device)
        override = url.number("unit", 0) if "unit" in url.options else None
        spec = spec_payload(device.spec)
        units: dict[int, tuple[Unit, list[_Slot]]] = {}
        for every, tags in plc.by_rate().items():
            tags = tags if override is None else [replace(tag, unit=override) for tag in tags]
            table = _Table(
                Layout(device.name, plc.table_name(device.name, every), zlib.crc32(spec), every, override, ()),
                spec,
                tags,
            )
            for number in sorted({tag.unit for tag in tags}):
                if number not in units:
                    title = f"{device.name} ({url}{f', unit {number}' * (plc.protocol == 'modbus')})"
                    units[number] = (
                        Unit(plc, self._link(url, plc), margin, functools.partial(self._announce, title)),
                        [],
                    )
                unit, slots = units[number]
                slots.append(_Slot(table, len(table.members)))
                table.members.append((unit, unit.group([tag for tag in tags if tag.unit == number])))
            self._tables.append(table)
        self._lanes += [slots for _, slots in units.values()]

    def _link(self, url: Url, plc: Plc) -> Link:
        settings = {name: value for name, value in url.options.items() if name != "unit"}
        if url in self._buses:
            if self._buses[url][1] != settings:
                raise UsageError(
                    f"the devices on {url} give it different settings; a line has one baud rate and parity"
                )
            return self._buses[url][0]
        self._links.append(open_link(url, plc.rack, plc.slot))
        if url.is_bus:
            self._buses[url] = (self._links[-1], settings)
        return self._links[-1]

    def _announce(self, title: str, text: str, lasting: bool) -> None:
        """Log it. What a later reader should know as well, and no quality shows, goes into the capture."""
        message = f"{title}: {text}" if title else text
        LOG.warning("%s", message)
        if lasting:
            self.on_event(message)

    def sources(self) -> list[Source]:
        """Give what each table's next poll will hold."""
        return [
            table.source(tuple(block for _, group in table.members for block in group.blocks)) for table in self._tables
        ]

    def start(self, deliver: Callable[[Row], None], duration: int | None = None, floor: int = 0) -> None:
        """`duration` is in nanoseconds. `floor` is the last time that an earlier run recorded."""
        self._deliver, self._duration = deliver, duration
        for source in self.sources():
            _ = source.reader  # Made on first use, these would hold up the first polls of a large plant.
        self.clock = Clock(lambda text: self._announce("", text, True), floor)
        self._begin = time.monotonic_ns() + 200_000 * len(self._lanes)  # Time for all the threads to start.
        self._threads = [threading.Thread(target=self._run, args=(slots,), daemon=True) for slots in self._lanes]
        for thread in self._threads:
            thread.start()

    @property
    def running(self) -> bool:
        return any(thread.is_alive() for thread in self._threads) and not self._stopping.is_set()

    def stop(self) -> None:
        """Let the requests under way end, deliver what they complete, and close the links."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        for link in self._links:
            link.close()
        for table in self._tables if self.error is None else ():
            for number in sorted(table.parts):
                for member, (unit, group) in enumerate(table.members):
                    if member not in table.parts.get(number, [member]):
                        self._report(_Slot(table, member, number), unit.skipped(group))

    def _due(self, slot: _Slot) -> int:
        return self._begin + slot.number * slot.table.template.every

    def _run(self, slots: list[_Slot]) -> None:
        try:
            while not self._stopping.is_set():
                slot = min(slots, key=lambda slot: (self._due(slot), slot.table.template.every))
                if self._duration is not None and self._due(slot) - self._begin >= self._duration:
                    return
                late = time.monotonic_ns() - self._due(slot)
                if late < 0:
                    time.sleep(min(-late, _NAP) / SECOND)  # Event.wait is too coarse on Windows.
                    continue
                unit, group = slot.table.members[slot.member]
                self._report(slot, unit.skipped(group) if late >= slot.table.template.every else unit.poll(group))
                slot.number += 1
        except BaseException as error:
            self.error = self.error or error
            self._stopping.set()

    def _report(self, slot: _Slot, part: Part) -> None:
        table = slot.table
        with table.lock:
            parts = table.parts.setdefault(slot.number, {})
            parts[slot.member] = part
            if len(parts) == len(table.members):
                del table.parts[slot.number]
                self._deliver(table.row([parts[member] for member in sorted(parts)], self._due(slot), self.clock))
