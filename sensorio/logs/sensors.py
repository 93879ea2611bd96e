"""Decode the bytes that a capture holds of its sensors. Those on the two sides of a break are never joined."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.decode.arrays import Array
from sensorio.decode.ledger import Ledger
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.selection import Choice
from sensorio.decode.table import Table
from sensorio.decode.tabulating import RECEIVED, columns_by_table
from sensorio.logs import capture_format as sio
from sensorio.logs.packets import PacketStream
from sensorio.logs.polls import fixed_leaf
from sensorio.logs.stacking import stack_tables
from sensorio.spec.model import Spec

_PIECE = (fixed_leaf("i", 8, sio.HEAD), fixed_leaf("u", 4, sio.RUN), fixed_leaf("i", 8, sio.POSITION))
_HEADLESS = "the start of this record is not in the capture"


class OrderedLedger(Ledger):
    """Reports gaps in the order of the file, although a sensor's bytes may wait for later chunks."""

    def __init__(self) -> None:
        super().__init__()
        self._held: list[tuple[Array, Array, str]] = []

    def skip(self, starts: Array | int, sizes: Array | int, reason: str) -> None:
        offsets, lengths = np.broadcast_arrays(np.atleast_1d(starts).astype(np.int64) + self.offset, sizes)
        self._held.append((offsets, lengths.copy(), reason))

    def release(self, horizon: float) -> None:
        """Enter the gaps before this offset. Later ones count as decoded until their turn comes."""
        held, self._held = self._held, []
        for offsets, sizes, reason in held:
            due = offsets < horizon
            super().skip(offsets[due] - self.offset, sizes[due], reason)
            if not due.all():
                self._held.append((offsets[~due], sizes[~due], reason))


class _Share(Choice):
    """The part of a choice that concerns one sensor. The capture checks the names, as only it knows them all."""

    def __init__(self, whole: Choice, prefix: str, tables: Sequence[str]) -> None:
        vars(self).update(vars(whole))
        own = {prefix + table: table for table in tables}
        self.named = None if whole.named is None else [own[name] for name in whole.named if name in own]
        self._by_table = {own[name]: columns for name, columns in self._by_table.items() if name in own}

    @property
    def names_something(self) -> bool:
        return False


class Sensor:
    """Turns one sensor's pieces into tables whose names start with `prefix`.

    Attributes:
        columns: Those of each table that it could give.
    """

    def __init__(self, spec: Spec, prefix: str, datagrams: bool, choice: Choice, ledger: Ledger) -> None:
        varying = not spec.framings and bool(spec.record.struct.repeats)
        if spec.header or (varying and not datagrams):
            raise UsageError(f"'{spec.name}' has a file header or records of varying size, so it fits no live stream")
        tables = columns_by_table(spec.messages.values())
        self.columns = {prefix + name: [*columns, RECEIVED] for name, columns in tables.items()}
        self.prefix, self._ledger, self._each_alone = prefix, ledger, varying
        self._record_size = 0 if spec.framings or datagrams else spec.size
        share = _Share(choice, prefix, list(tables))
        self._stream = PacketStream(spec, share, ledger, datagrams=datagrams, prefix=prefix)
        self._run, self._next, self._first_whole = -1, -1, 0

    @property
    def horizon(self) -> float:
        """The offset in the file of the first piece that waits for more bytes."""
        return self._stream.horizon

    def feed(self, data: Array, rows: Rows, final: bool) -> dict[str, Table]:
        times, runs, positions = (values.astype(np.int64) for values in read_leaves(data, rows, _PIECE))
        starts, sizes = rows.starts + sio.BYTES, rows.sizes.astype(np.int64) - sio.BYTES
        all_runs, nexts = np.append(self._run, runs), np.append(self._next, positions + sizes)
        breaks = np.flatnonzero((runs != all_runs[:-1]) | (positions != nexts[:-1]) | self._each_alone).tolist()
        self._run, self._next = int(all_runs[-1]), int(nexts[-1])
        parts: dict[str, list[Table]] = {}
        for number, (low, high) in enumerate(itertools.pairwise([0, *breaks, rows.count])):
            own = slice(low, high)
            if number and self._record_size:  # Records are counted from the opening of the port.
                self._first_whole = int(positions[low]) + -int(positions[low]) % self._record_size
            cut = np.clip(self._first_whole - positions[own], 0, sizes[own])
            self._ledger.skip(starts[own][cut > 0], cut[cut > 0], _HEADLESS)
            ends = final or number < len(breaks)
            for name, table in self._stream.feed(data, starts[own] + cut, sizes[own] - cut, times[own], ends).items():
                parts.setdefault(self.prefix + name, []).append(table)
        return {name: _joined(name, tables) for name, tables in parts.items()}


class Sensors:
    """All those of a capture. If one was continued with another spec, the later tables are in `device#2/`."""

    def __init__(self, choice: Choice, ledger: Ledger) -> None:
        self.streams: dict[int, sio.Stream] = {}
        self._choice, self._ledger = choice, ledger
        self._sensors: dict[tuple[str, bool, int], Sensor] = {}

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(stream.device for stream in self.streams.values()))

    @property
    def columns(self) -> dict[str, list[str]]:
        return {name: columns for sensor in self._sensors.values() for name, columns in sensor.columns.items()}

    @property
    def horizon(self) -> float:
        return min((sensor.horizon for sensor in self._sensors.values()), default=math.inf)

    def tables(self, data: Array, pieces: dict[int, Rows], specs: dict[int, Spec], final: bool) -> dict[str, Table]:
        """`pieces` and `specs` go by the identity of the stream."""
        groups: dict[Sensor, list[Rows]] = {sensor: [] for sensor in self._sensors.values() if final}
        for identity, rows in pieces.items():
            groups.setdefault(self._sensor(self.streams[identity], specs[identity]), []).append(rows)
        for identity, spec in specs.items() if final else ():  # A silent sensor still has the tables asked for.
            groups.setdefault(self._sensor(self.streams[identity], spec), [])
        tables: dict[str, Table] = {}
        for sensor, group in groups.items():
            starts = np.concatenate([np.empty(0, np.int64), *(rows.starts for rows in group)])
            sizes = np.concatenate([np.empty(0, np.int32), *(rows.sizes for rows in group)])
            order = np.argsort(starts, kind="stable")
            self._ledger.skip(starts[sizes < sio.BYTES], sizes[sizes < sio.BYTES] + 4, "the piece is too short")
            order = order[sizes[order] >= sio.BYTES]
            tables |= sensor.feed(data, Rows.at(starts[order], sizes[order]), final)
        return tables

    def _sensor(self, stream: sio.Stream, spec: Spec) -> Sensor:
        key = (stream.prefix, stream.datagrams, id(spec))
        if key not in self._sensors:
            earlier = sum(other[0] == stream.prefix for other in self._sensors)
            prefix = f"{stream.device}#{earlier + 1}/" if earlier else stream.prefix
            if any(sensor.prefix == prefix for sensor in self._sensors.values()):
                prefix = f"{stream.device}#{len(self._sensors) + 1}/"
            self._sensors[key] = Sensor(spec, prefix, stream.datagrams, self._choice, self._ledger)
        return self._sensors[key]


def _joined(name: str, tables: list[Table]) -> Table:
    tables = [table for table in tables if len(table)] or tables[:1]
    return stack_tables(name, tables, tables[0].clock, tables[0].first_row)
