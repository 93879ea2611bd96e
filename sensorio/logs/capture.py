"""Read a capture file. Its frames go through the ordinary scan, and its raw bytes through the ordinary kernels."""

from __future__ import annotations

import copy
import json
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.errors import DecodeError, FileError, Place, SensorioError, listing
from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.cutting import FrameCutter
from sensorio.decode.ledger import Ledger
from sensorio.decode.log import Log
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.selection import Choice
from sensorio.decode.table import Table
from sensorio.logs import capture_format as sio
from sensorio.logs.capture_format import Layout
from sensorio.logs.corrections import Corrections
from sensorio.logs.polls import PollReader, fixed_leaf
from sensorio.logs.sensors import OrderedLedger, Sensors
from sensorio.spec.loader import SpecLike, compile_keys, load_spec
from sensorio.spec.model import Spec
from sensorio.spec.plc import Tag

_IDENTITY = fixed_leaf("u", 4, 3)
_TAIL = 4
_LOOK_BACK = 4 << 20
_LOOK_AHEAD = 32 << 20
_UNDESCRIBED = "the {} is sound, but the frames that describe it are lost"


class CaptureDecoder:
    """A `Feedable`. `corrected` is a spec or a plant file to use in place of the embedded specs."""

    def __init__(self, corrected: SpecLike | None, choice: Choice) -> None:
        self.name, self.spec = "sio", None
        self._frames = load_spec("sio")
        self._choice, self._ledger = choice, OrderedLedger()
        self._sensors = Sensors(choice, self._ledger)
        self._corrected = Corrections(corrected)
        self._payloads: dict[tuple[str, int], bytes] = {}
        self._specs: dict[int, Spec] = {}
        self._layouts: dict[int, Layout] = {}
        self._readers: dict[int, tuple[str, PollReader]] = {}
        self._shapes: dict[str, list[object]] = {}
        self._given_up: set[int] = set()
        self._rows_before: Counter[str] = Counter()

    def feed(self, data: Array, final: bool, cut_off: str = "") -> tuple[Log, int]:
        ledger, untouched = self._ledger, copy.deepcopy(self._ledger)
        # The last part ends the sensors' streams, so it must have bytes of its own to be a part at all.
        found, used = FrameCutter(self._frames, ledger).cut(data if final else data[:-1], 0, final)
        for name in self._frames.messages:
            ledger.counts.pop(name, None)
        ledger.notes.clear()
        for kind in ("start", "spec", "layout", "stream", "event"):
            rows = found[kind].rows if kind in found else Rows()
            identities = read_leaves(data, rows, [_IDENTITY])[0].tolist()
            for start, size, identity in zip(rows.starts.tolist(), rows.sizes.tolist(), identities, strict=True):
                self._learn(kind, identity, bytes(data[start + sio.HEAD : start + size]), ledger.offset + start)
        polls = _by_layout(data, found["poll"].rows) if "poll" in found else {}
        pieces = _by_layout(data, found["piece"].rows) if "piece" in found else {}
        specs = {key: spec for key in (*pieces, *self._sensors.streams) if (spec := self._sensor_spec(key))}
        lost = {identity for identity in polls if not self._is_described(identity)} | (pieces.keys() - specs.keys())
        if lost - self._given_up and not final and len(data) < _LOOK_AHEAD:  # Wait for the descriptions' next repeat.
            vars(ledger).update(vars(untouched))
            return Log({}, Ledger().close(0, False)), 0
        self._given_up |= lost
        for kind, groups in (("poll", polls), ("piece", pieces)):
            for rows in map(groups.pop, lost & groups.keys()):
                ledger.skip(rows.starts, rows.sizes + _TAIL, _UNDESCRIBED.format(kind))
        if final:  # A table that was never polled still has its columns.
            polled = {self._layouts[identity].table for identity in (*self._readers, *polls)}
            unpolled = {layout.table: key for key, layout in self._layouts.items() if layout.table not in polled}
            polls |= {identity: Rows() for identity in unpolled.values() if self._is_described(identity)}
        tables = self._tables(data, polls)
        tables |= self._sensors.tables(data, pieces, specs, final)
        if shared := self._sensors.columns.keys() & self._shapes.keys():
            raise DecodeError(f"a PLC and a sensor both have the table '{min(shared)}'; read their files one by one")
        if final:
            self._check_names()
        if cut_off:
            ledger.skip(used, 0, cut_off)
        ledger.release(self._sensors.horizon)
        return Log(tables, ledger.close(used, final)), used

    @property
    def table_names(self) -> list[str]:
        """After the final feed, all the tables that its devices could give."""
        return list(dict.fromkeys([*self._sensors.columns, *(name for name, _ in self._readers.values())]))

    def _learn(self, kind: str, identity: int, payload: bytes, offset: int) -> None:
        if kind != "event" and self._payloads.get((kind, identity)) == payload:
            return
        try:
            if kind != "event" and self._payloads.setdefault((kind, identity), payload) != payload:
                raise ValueError("another one has the same id; read the files one by one")
            keys = json.loads(payload)
            if kind == "start" and keys["version"] > sio.VERSION:
                advice = f"this sensorio reads version {sio.VERSION}; upgrade it"
                raise DecodeError(f"the capture is of format version {keys['version']}, and {advice}", offset)
            if kind == "spec":
                self._specs[identity] = compile_keys(keys, Place("<the capture's spec>"))
            elif kind == "layout":
                self._layouts[identity] = Layout.parse(keys)
            elif kind == "stream":
                self._sensors.streams[identity] = sio.Stream.parse(keys)
            elif kind == "event":
                self._ledger.notes[str(keys["text"])] += 1
        except DecodeError:
            raise
        except (SensorioError, ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError) as error:
            raise DecodeError(f"this {kind} frame is sound but makes no sense ({error})", offset) from None

    def _is_described(self, identity: int) -> bool:
        return identity in self._layouts and self._spec_for(self._layouts[identity]) is not None

    def _spec_for(self, layout: Layout) -> Spec | None:
        return self._corrected.spec_for(layout.device, self._embedded(layout.spec, plc=True), self._plcs(), plc=True)

    def _embedded(self, identity: int, *, plc: bool) -> Spec | None:
        spec = self._specs.get(identity)
        return spec if spec and bool(spec.plc) == plc else None

    def _plcs(self) -> list[str]:
        return list(dict.fromkeys(layout.device for layout in self._layouts.values()))

    def _sensor_spec(self, identity: int) -> Spec | None:
        if not (stream := self._sensors.streams.get(identity)):
            return None
        embedded = self._embedded(stream.spec, plc=False)
        return self._corrected.spec_for(stream.device, embedded, self._sensors.devices, plc=False)

    def _reader(self, identity: int) -> tuple[str, PollReader]:
        """Give a layout's reader and table. If the spec changed in mid-capture, so that columns differ, it gets `name#2`."""
        if identity not in self._readers:
            layout = self._layouts[identity]
            reader = PollReader(layout, self._tags(layout))
            shape = [
                (
                    name,
                    s.leaf.shape,
                    s.leaf.path,
                    s.leaf.dtype,
                    s.leaf.scalar,
                    replace(s.leaf.field.meaning, description=""),
                )
                for name, s in reader.sources.items()
            ]
            shapes = self._shapes.setdefault(layout.table, [])
            shapes += [] if shape in shapes else [shape]
            self._readers[identity] = (
                layout.table + (f"#{shapes.index(shape) + 1}" if shapes.index(shape) else ""),
                reader,
            )
        return self._readers[identity]

    def _tags(self, layout: Layout) -> list[Tag]:
        """Each tag goes to the table of its own rate, unless only another table of the device has its bytes."""
        spec = self._spec_for(layout)
        assert spec
        assert spec.plc
        embedded = self._specs.get(layout.spec)
        if spec is embedded:
            return _on_wire(spec.plc.by_rate().get(layout.every, []), layout)
        tags = list(spec.plc.tags)
        if len({tag.unit for tag in tags}) == 1:
            tags = _on_wire(tags, layout)
        elif embedded and embedded.plc and layout.unit is not None:  # The URL's unit stood for only one of these.
            tags = [replace(tag, unit=layout.unit) if tag.unit == embedded.plc.tags[0].unit else tag for tag in tags]
        siblings: dict[str, Layout] = {}
        for other in self._layouts.values():
            if (other.device, other.spec) == (layout.device, layout.spec):
                siblings.setdefault(other.table, other)
        if len(siblings) == 1:
            return tags
        lacking = {table: set(PollReader(other, tags).uncaptured) for table, other in siblings.items()}

        def home(tag: Tag) -> str:
            names = {leaf.name for leaf in tag.leaves}
            return min(siblings, key=lambda table: (bool(names & lacking[table]), siblings[table].every != tag.every))

        return [tag for tag in tags if home(tag) == layout.table]

    def _tables(self, data: Array, polls: dict[int, Rows]) -> dict[str, Table]:
        pieces: dict[str, list[tuple[Array, Array, dict[str, Column]]]] = {}
        for identity, rows in polls.items():
            name, reader = self._reader(identity)
            self._ledger.counts[name] += rows.count
            for what, names in (("not captured", reader.uncaptured), ("joined from two replies", reader.straddling)):
                self._ledger.notes[f"{name}: {what}: {listing(names, 8)}"] += rows.count * bool(names)
            if self._choice.includes(name):
                if between := self._choice.between:
                    [times] = read_leaves(data, rows, [fixed_leaf("i", 8, sio.HEAD)])
                    rows = rows[(times >= between[0]) & (times <= between[1])]
                time, columns = reader.read(data, rows, partial(self._choice.has, name))
                pieces.setdefault(name, []).append((rows.starts, time, columns))
        tables = {}
        for name, parts in pieces.items():
            time, columns = parts[0][1:] if len(parts) == 1 else _in_file_order(parts)
            tables[name] = Table(name, columns, len(time), time, "utc", self._rows_before[name])
            self._rows_before[name] += len(time)
        return tables

    def _check_names(self) -> None:
        columns = self._sensors.columns
        for name, reader in self._readers.values():
            columns[name] = [*reader.sources, "quality", "received"]
        if not columns:
            return
        self._choice.check(columns)
        self._corrected.check(self._plcs(), self._sensors.devices)


def _by_layout(data: Array, rows: Rows) -> dict[int, Rows]:
    """Group polls by their layout, or pieces by their stream, in the order in which those are first used."""
    [identities] = read_leaves(data, rows, [_IDENTITY])
    if not rows.count or identities.min() == identities.max():
        return {int(identity): rows for identity in identities[:1]}
    order = np.argsort(identities, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(identities[order])) + 1)
    return {int(identities[part[0]]): rows[part] for part in sorted(parts, key=lambda part: int(part[0]))}


def _on_wire(tags: list[Tag], layout: Layout) -> list[Tag]:
    return tags if layout.unit is None else [replace(tag, unit=layout.unit) for tag in tags]


def _in_file_order(parts: list[tuple[Array, Array, dict[str, Column]]]) -> tuple[Array, dict[str, Column]]:
    """Join the rows that one table has in several layouts, as it does once a rejected request has been split."""
    starts = np.concatenate([part[0] for part in parts])
    order: Any = slice(None) if (starts[1:] > starts[:-1]).all() else np.argsort(starts, kind="stable")
    columns = {}
    for name, first in parts[0][2].items():
        pieces = [part[2][name] for part in parts]
        arrays: dict[str, list[Any]] = {
            part: [getattr(piece, part) for piece in pieces] for part in ("raw", "present", "quality")
        }
        if len({np.ndim(mask) for mask in arrays["present"]}) > 1:  # An array that only some layouts cut in two.
            arrays["present"] = [
                np.broadcast_to(mask.T, piece.shape[::-1]).T
                for mask, piece in zip(arrays["present"], pieces, strict=True)
            ]
        joined: dict[str, Any] = {
            part: np.concatenate(own)[order] for part, own in arrays.items() if own[0] is not None
        }
        columns[name] = replace(first, **joined)
    return np.concatenate([part[1] for part in parts])[order], columns


def is_capture(head: bytes) -> bool:
    """Recognise a capture by its start frame, or by one of that frame's repeats if the first is damaged."""
    at = head.find(sio.START_FRAME[sio.HEAD :].partition(b",")[0], sio.HEAD)
    return sio.START_FRAME in head or (at > 0 and head[at - sio.HEAD :].startswith(sio.START_FRAME[:3]))


def last_time(path: Path) -> int:
    """Give the latest time near the end of a capture file, or 0. Raise if the file is something else, or too new."""
    with path.open("rb") as stream:
        head = stream.read(_LOOK_BACK)
        stream.seek(max(0, stream.seek(0, 2) - _LOOK_BACK))
        tail = np.frombuffer(stream.read(), np.uint8)
    found, _ = FrameCutter(load_spec("sio"), Ledger()).cut(tail, 0, True)
    if not (found or is_capture(head) or sio.START_FRAME.startswith(head.rstrip(b"\0"))):  # A power cut leaves zeros.
        raise FileError(f"{path} is no capture, so nothing can be appended to it; choose another output")
    if is_capture(head) and len(head) >= len(sio.START_FRAME) and not head.startswith(sio.START_FRAME):
        CaptureDecoder(None, Choice([], None)).feed(
            np.frombuffer(head + b"\0", np.uint8), False
        )  # The last byte waits.
    timed = [found[kind].rows for kind in ("poll", "piece") if kind in found]
    times = [read_leaves(tail, rows, [fixed_leaf("i", 8, sio.HEAD)])[0] for rows in timed]
    return max((int(own.max(initial=0)) for own in times), default=0)
