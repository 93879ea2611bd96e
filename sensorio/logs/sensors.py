"""Decode the bytes that a capture holds of its sensors. Those on the two sides of a break are never joined."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.decode.arrays import Array
from sensorio.decode.ledger import Ledger
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.selection import Choice
from sensorio.decode.table import Table, columns_of
from sensorio.decode.table_plan import TablePlan
from sensorio.decode.tabulating import RECEIVED, columns_by_table
from sensorio.logs import capture_format as sio
from sensorio.logs.merging import MergedColumns
from sensorio.logs.packets import PacketStream
from sensorio.logs.polls import fixed_leaf
from sensorio.logs.stacking import stack_tables
from sensorio.spec.model import PARENT, Spec

_PIECE = (fixed_leaf("i", 8, sio.HEAD), fixed_leaf("u", 4, sio.RUN), fixed_leaf("i", 8, sio.POSITION))
_LAST = {RECEIVED, f"{RECEIVED}_"}
_ALWAYS = {PARENT, *_LAST}
"""The columns that a table has whatever the choice."""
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
    """The part of a choice that concerns one sensor. The capture checks the names, as only it knows them all.

    Attributes:
        merged: The columns of each table that several specs describe.
    """

    def __init__(self, whole: Choice, prefix: str, tables: Sequence[str], merged: Mapping[str, MergedColumns]) -> None:
        vars(self).update(vars(whole))
        names = {prefix + table: table for table in tables}
        self.named = None if whole.named is None else [names[name] for name in whole.named if name in names]
        self._by_table = {names[name]: columns for name, columns in self._by_table.items() if name in names}
        self.merged = merged

    def columns(self, plan: TablePlan) -> list[str] | None:
        """Rows are wanted even if only another spec has the chosen columns."""
        if plan.name in self.merged and self.includes(plan.name):
            needed = set(self.merged[plan.name].chosen(partial(self.has, plan.name)).values())
            if needed - _ALWAYS:
                return [name for name in plan.columns if name in needed]
        return super().columns(plan)

    @property
    def names_something(self) -> bool:
        return False


@dataclass(frozen=True)
class _Version:
    """One way to decode a sensor's bytes. A spec is known by its identity, as comparing two takes long."""

    spec_id: int
    datagrams: bool
    spec: Spec = field(compare=False)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return columns_by_table(self.spec.messages.values())

    @cached_property
    def empty_tables(self) -> Mapping[str, Table]:
        choice = Choice(list(self.columns), None)
        none = np.empty(0, np.int64)
        stream = PacketStream(self.spec, choice, Ledger(), datagrams=self.datagrams)
        return stream.feed(np.empty(0, np.uint8), none, none, none, final=True)

    def has_same_clocks(self, other: _Version) -> bool:
        theirs = other.empty_tables
        return all(table.clock == theirs[name].clock for name, table in self.empty_tables.items() if name in theirs)


class _Reader:
    """Decodes the pieces that a sensor sent under one version of its spec. `prefix` goes before its counts."""

    def __init__(self, version: _Version, prefix: str, share: _Share, ledger: Ledger) -> None:
        spec, datagrams = version.spec, version.datagrams
        varying = not spec.framings and bool(spec.record.struct.repeats)
        if spec.header or (varying and not datagrams):
            raise UsageError(f"'{spec.name}' has a file header or records of varying size, so it fits no live stream")
        self.share, self._ledger, self._each_alone = share, ledger, varying
        self._record_size = 0 if spec.framings or datagrams else spec.size
        self.stream = PacketStream(spec, share, ledger, datagrams=datagrams, prefix=prefix)
        self._run, self._next, self._first_whole = -1, -1, 0

    def feed(self, data: Array, rows: Rows, final: bool) -> Iterator[Mapping[str, Table]]:
        """Yield the tables of each stretch between two breaks."""
        times, runs, positions = (values.astype(np.int64) for values in read_leaves(data, rows, _PIECE))
        starts, sizes = rows.starts + sio.BYTES, rows.sizes.astype(np.int64) - sio.BYTES
        all_runs, nexts = np.append(self._run, runs), np.append(self._next, positions + sizes)
        breaks = np.flatnonzero((runs != all_runs[:-1]) | (positions != nexts[:-1]) | self._each_alone).tolist()
        self._run, self._next = int(all_runs[-1]), int(nexts[-1])
        for number, (low, high) in enumerate(itertools.pairwise([0, *breaks, rows.count])):
            part = slice(low, high)
            if number and self._record_size:  # Records are counted from the opening of the port.
                self._first_whole = int(positions[low]) + -int(positions[low]) % self._record_size
            cut = np.clip(self._first_whole - positions[part], 0, sizes[part])
            self._ledger.skip(starts[part][cut > 0], cut[cut > 0], _HEADLESS)
            ends = final or number < len(breaks)
            yield self.stream.feed(data, starts[part] + cut, sizes[part] - cut, times[part], ends)


class _Sensor:
    """One sensor's tables, across the versions of its spec that keep their clocks.

    Attributes:
        prefix: What the names of its tables start with. It is chosen when they are first needed.
    """

    def __init__(self, choice: Choice, ledger: Ledger) -> None:
        self.prefix: str | None = None
        self.versions: list[_Version] = []
        self._choice, self._ledger = choice, ledger
        self._readers: dict[_Version, _Reader] = {}
        self._merged: dict[str, MergedColumns] = {}
        self._rows_before: Counter[str] = Counter()
        self._unwrappers: dict[object, Any] = {}

    @property
    def columns(self) -> dict[str, list[str]]:
        tables: dict[str, list[str]] = {}
        for version in self.versions:
            for name, columns in version.columns.items():
                names = self._merged[name].names if name in self._merged else columns
                tables[f"{self.prefix}{name}"] = [*names, RECEIVED]
        return tables

    @property
    def horizon(self) -> float:
        """The offset in the file of the first piece that waits for more bytes."""
        return min((reader.stream.horizon for reader in self._readers.values()), default=math.inf)

    def add(self, version: _Version) -> None:
        self.versions.append(version)
        if len(self.versions) == 1:
            return
        for name in version.empty_tables:
            tables = {other: other.empty_tables[name] for other in self.versions if name in other.empty_tables}
            if len(tables) > 1:
                self._merged[name] = MergedColumns({other: columns_of(table) for other, table in tables.items()})

    def feed(self, version: _Version, data: Array, rows: Rows, final: bool) -> Iterator[Table]:
        reader = self._reader(version)
        for tables in reader.feed(data, rows, final):
            for name, table in tables.items():
                shown, columns = f"{self.prefix}{name}", columns_of(table)
                if merged := self._merged.get(name):
                    wanted = partial(_is_wanted, reader.share, name)
                    columns = merged.conform(version, columns, len(table), wanted)
                    columns = dict(sorted(columns.items(), key=lambda item: item[0] in _LAST))
                    merged.report(version, shown, len(table), wanted, self._ledger)
                yield Table(shown, columns, len(table), table.time, table.clock, table.first_row)

    def _reader(self, version: _Version) -> _Reader:
        if version not in self._readers:
            assert self.prefix is not None
            share = _Share(self._choice, self.prefix, list(version.columns), self._merged)
            reader = self._readers[version] = _Reader(version, self.prefix, share, self._ledger)
            tabulator = reader.stream._decoder.tabulator
            tabulator.rows_before, tabulator.unwrappers = self._rows_before, self._unwrappers
        return self._readers[version]


def _is_wanted(choice: Choice, table: str, column: str) -> bool:
    return column in _ALWAYS or choice.has(table, column)


class Sensors:
    """All those of a capture. If an edit put a sensor's rows on another clock, the later tables are in `device#2/`."""

    def __init__(self, choice: Choice, ledger: Ledger) -> None:
        self.streams: dict[int, sio.Stream] = {}
        self._choice, self._ledger = choice, ledger
        self._by_prefix: dict[str, list[_Sensor]] = {}
        self._routes: dict[int, tuple[_Sensor, _Version]] = {}  # By the identity of the stream.
        self._latest: dict[str, int] = {}  # By prefix, the stream of the last piece.

    @property
    def devices(self) -> list[str]:
        return list(dict.fromkeys(stream.device for stream in self.streams.values()))

    @property
    def columns(self) -> dict[str, list[str]]:
        return {name: columns for sensor in self._named() for name, columns in sensor.columns.items()}

    @property
    def horizon(self) -> float:
        return min((sensor.horizon for sensor in self._named()), default=math.inf)

    def _named(self) -> list[_Sensor]:
        return [sensor for group in self._by_prefix.values() for sensor in group if sensor.prefix is not None]

    def tables(
        self, data: Array, pieces: dict[int, Rows], specs: dict[int, Spec], *, final: bool, surveyed: bool
    ) -> dict[str, Table]:
        """`pieces` and `specs` go by the identity of the stream. With `surveyed`, no other stream will come."""
        for identity, stream in self.streams.items():
            if identity in specs and identity not in self._routes and (identity in pieces or final or surveyed):
                self._routes[identity] = self._route(stream, specs[identity])
        by_prefix: dict[str, dict[int, Rows]] = {}
        for identity, rows in pieces.items():
            by_prefix.setdefault(self.streams[identity].prefix, {})[identity] = rows
        decoded: list[Table] = []
        for prefix, streams in by_prefix.items():
            for identity, rows in self._in_turn(streams):
                previous = self._latest.get(prefix, identity)
                if self._routes[previous] != self._routes[identity]:
                    decoded += self._feed(previous, data, Rows(), final=True)
                self._latest[prefix] = identity
                decoded += self._feed(identity, data, rows, final=False)
        if final:  # This ends each stream. A silent sensor still has the tables that were asked for.
            for identity in {route: identity for identity, route in self._routes.items()}.values():
                decoded += self._feed(identity, data, Rows(), final=True)
        parts: dict[str, list[Table]] = {}
        for table in decoded:
            parts.setdefault(table.name, []).append(table)
        return {name: _joined(name, tables) for name, tables in parts.items()}

    def _route(self, stream: sio.Stream, spec: Spec) -> tuple[_Sensor, _Version]:
        version, group = _Version(id(spec), stream.datagrams, spec), self._by_prefix.setdefault(stream.prefix, [])
        for sensor in group:
            if version in sensor.versions:
                return sensor, sensor.versions[sensor.versions.index(version)]
        sensor = next((old for old in group if all(map(version.has_same_clocks, old.versions))), None)
        if sensor is None:
            sensor = _Sensor(self._choice, self._ledger)
            group.append(sensor)
        sensor.add(version)
        return sensor, version

    def _in_turn(self, streams: dict[int, Rows]) -> Iterator[tuple[int, Rows]]:
        """Yield one sensor's pieces in the order of the file, as runs of one stream."""
        starts = np.concatenate([rows.starts for rows in streams.values()])
        sizes = np.concatenate([rows.sizes for rows in streams.values()])
        identities = np.repeat(list(streams), [rows.count for rows in streams.values()])
        short = sizes < sio.BYTES
        self._ledger.skip(starts[short], sizes[short] + sio.TAIL, "the piece is too short")
        order = np.argsort(starts, kind="stable")
        order = order[~short[order]]
        for turn in np.split(order, np.flatnonzero(np.diff(identities[order])) + 1) if len(order) else ():
            yield int(identities[turn[0]]), Rows.at(starts[turn], sizes[turn])

    def _feed(self, identity: int, data: Array, rows: Rows, *, final: bool) -> Iterator[Table]:
        stream, (sensor, version) = self.streams[identity], self._routes[identity]
        if sensor.prefix is None:
            earlier = sum(other.prefix is not None for other in self._by_prefix[stream.prefix])
            sensor.prefix = f"{stream.device}#{earlier + 1}/" if earlier else stream.prefix
        if sensor.prefix != stream.prefix and rows.count:
            self._ledger.warnings[
                f"an edit of the spec put the rows of {stream.device} on another clock, so later ones are in "
                f"'{sensor.prefix}...'; read with one spec to have them all in one table"
            ] += rows.count
        return sensor.feed(version, data, rows, final)


def _joined(name: str, tables: list[Table]) -> Table:
    tables = [table for table in tables if len(table)] or tables[:1]
    return stack_tables(name, tables, tables[0].clock, tables[0].first_row)
