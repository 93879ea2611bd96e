"""Decode the pieces that a sensor sent under one spec. Bytes on the two sides of a break are never joined."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.base.times import SECOND
from sensorio.decode.ledger import Ledger
from sensorio.decode.rows import Rows, integer_leaf, read_leaves
from sensorio.decode.selection import Choice
from sensorio.decode.table_builder import columns_by_table
from sensorio.formats.packets import PacketStream
from sensorio.formats.pcap.kernels import packets as k
from sensorio.formats.pcap.senders import SenderStreams
from sensorio.formats.sio import layout as sio
from sensorio.spec.model import Spec
from sensorio.table.table import Table

PAUSES_NEEDED = 16
"""So many pauses in a row at one place in the record are no chance."""
_PAUSE = SECOND // 50
"""A USB adapter holds bytes back for up to 16 ms, so a shorter silence may be in mid-record."""

_PIECE = (integer_leaf("i", 8, sio.HEAD), integer_leaf("u", 4, sio.RUN), integer_leaf("i", 8, sio.POSITION))
_HEADLESS = "the start of this record is not in the capture"
_OUT_OF_STEP = (
    f"the pauses on the line show that records were out of step; the rows of the {PAUSES_NEEDED} bursts before each "
    "correction are wrong, so add 'framing' or a checksum to the spec"
)


class RecordStarts:
    """Unframed records are counted from the opening of a serial port, until pauses show that they start elsewhere."""

    def __init__(self, record_size: int) -> None:
        self._size = record_size
        self._run = self._time = self._phase = 0
        self._pauses = np.empty(0, np.int64)  # The phases of the run's last pauses.

    def phases(self, times: Array, runs: Array, positions: Array) -> Array:
        """Return for each of the next pieces the position of its records' starts, modulo their size."""
        phases = np.empty(len(times), np.int64)
        if not len(times):
            return phases
        paused = np.diff(times, prepend=self._time) >= _PAUSE
        for pieces in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(runs)) + 1):
            if runs[pieces[0]] != self._run:
                self._run = int(runs[pieces[0]])
                self._phase = 0
                self._pauses = self._pauses[:0]
            after_pause = pieces[paused[pieces]]
            pauses = np.append(self._pauses, positions[after_pause] % self._size)
            numbers = np.arange(len(pauses))
            streak_starts = np.maximum.accumulate(np.where(np.diff(pauses, prepend=-1) != 0, numbers, 0))
            settled = (numbers - streak_starts + 1 >= PAUSES_NEEDED)[len(self._pauses) :]
            found = np.append(self._phase, pauses[len(self._pauses) :][settled])
            phases[pieces] = found[np.searchsorted(after_pause[settled], pieces, side="right")]
            self._phase = int(found[-1])
            self._pauses = pauses[-PAUSES_NEEDED:]
            self._time = int(times[pieces[-1]])
        return phases


@dataclass(frozen=True)
class SpecVersion:
    """One way to decode a sensor's bytes.

    Attributes:
        spec_id: Stands for the spec in comparisons, since comparing two takes long.
        by_sender: The datagrams come from several senders.
    """

    spec_id: int
    datagrams: bool
    by_sender: bool
    spec: Spec = field(compare=False)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return columns_by_table(self.spec.messages.values())

    @cached_property
    def empty_tables(self) -> Mapping[str, Table]:
        reader = PieceReader(self, "", Choice(list(self.columns), None), Ledger(), SensorState())
        return next(reader.feed(np.empty(0, np.uint8), Rows(), np.empty(0, np.int64), final=True))

    def has_same_clocks(self, other: SpecVersion) -> bool:
        theirs = other.empty_tables
        return all(table.clock == theirs[name].clock for name, table in self.empty_tables.items() if name in theirs)


@dataclass
class SensorState:
    """What runs on from one version of a sensor's spec to the next.

    Attributes:
        senders: Their names, by the number that `PieceReader.feed` is given.
    """

    rows_before: Counter[str] = field(default_factory=Counter)
    unwrappers: dict[Any, Any] = field(default_factory=dict)
    senders: dict[int, str] = field(default_factory=dict)

    def sender_number(self, name: str) -> int:
        numbers = {known: number for number, known in self.senders.items()}
        number = numbers.get(name, len(numbers) << 16)  # The low bits are where a pcap has the port.
        self.senders[number] = name
        return number


class PieceReader:
    """Turns pieces into tables. `prefix` goes before its counts and notes."""

    def __init__(self, version: SpecVersion, prefix: str, choice: Choice, ledger: Ledger, state: SensorState) -> None:
        spec, datagrams = version.spec, version.datagrams
        varying = not spec.framings and bool(spec.record.struct.repeats)
        if spec.header or (varying and not datagrams):
            raise UsageError(f"'{spec.name}' has a file header or records of varying size, so it fits no live stream")
        self.choice, self._ledger = choice, ledger
        self._each_alone = varying
        self._name = prefix + spec.name
        self._record_size = 0 if spec.framings or datagrams else spec.size
        self._record_starts = RecordStarts(self._record_size)
        self._run = self._next = -1
        self._phase = self._first_whole = 0
        self._stream: PacketStream | SenderStreams
        if version.by_sender:
            self._stream = SenderStreams(spec, choice, ledger, [], prefix=prefix, names=state.senders)
            self._stream.rows_before, self._stream.unwrappers = state.rows_before, state.unwrappers
        else:
            self._stream = PacketStream(spec, choice, ledger, datagrams=datagrams, prefix=prefix)
            self._stream.tabulator.rows_before, self._stream.tabulator.unwrappers = state.rows_before, state.unwrappers

    @property
    def horizon(self) -> float:
        """The offset in the file of the first piece that waits for more bytes."""
        return self._stream.horizon

    def feed(self, data: Array, rows: Rows, senders: Array, *, final: bool) -> Iterator[Mapping[str, Table]]:
        """Yield the tables of each stretch between two breaks. `senders` has a number for each piece."""
        times, runs, positions = (values.astype(np.int64) for values in read_leaves(data, rows, _PIECE))
        starts, sizes = rows.starts + sio.BYTES, rows.sizes.astype(np.int64) - sio.BYTES
        phases = self._record_starts.phases(times, runs, positions) if self._record_size else np.zeros_like(runs)
        breaks = self._breaks(runs, positions, sizes, phases)
        for number, (low, high) in enumerate(itertools.pairwise([0, *breaks, rows.count])):
            part = slice(low, high)
            if number and self._record_size:
                self._first_whole = int(positions[low] + (phases[low] - positions[low]) % self._record_size)
            cut = np.clip(self._first_whole - positions[part], 0, sizes[part])
            self._ledger.skip(starts[part][cut > 0], cut[cut > 0], _HEADLESS)
            ends = final or number < len(breaks)
            yield self._decode(data, starts[part] + cut, sizes[part] - cut, times[part], senders[part], final=ends)

    def _breaks(self, runs: Array, positions: Array, sizes: Array, phases: Array) -> list[int]:
        """Return the pieces that do not continue the one before."""
        all_runs, nexts = np.append(self._run, runs), np.append(self._next, positions + sizes)
        all_phases = np.append(self._phase, phases)
        reopened = runs != all_runs[:-1]
        corrected = (phases != all_phases[:-1]) & ~reopened
        self._ledger.warnings[f"{self._name}: {_OUT_OF_STEP}"] += int(corrected.sum())
        self._run, self._next, self._phase = int(all_runs[-1]), int(nexts[-1]), int(all_phases[-1])
        breaks: list[int] = np.flatnonzero(reopened | corrected | (positions != nexts[:-1]) | self._each_alone).tolist()
        return breaks

    def _decode(
        self, data: Array, starts: Array, sizes: Array, times: Array, senders: Array, *, final: bool
    ) -> Mapping[str, Table]:
        if isinstance(self._stream, PacketStream):
            return self._stream.feed(data, starts, sizes, times, final)
        items = np.zeros((len(starts), k.ITEM_COLUMNS), np.int64)
        items[:, k.KIND], items[:, k.START], items[:, k.SIZE] = k.DATAGRAM, starts, sizes
        items[:, k.TICKS], items[:, k.SOURCE] = times, senders
        return self._stream.feed(data, items, final)
