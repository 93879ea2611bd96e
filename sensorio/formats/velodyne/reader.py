"""`read_sweeps`: a capture of a Velodyne VLP-16 or HDL-32E as a series of point clouds, one for each turn."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, cast, overload

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, UsageError, plural, warn
from sensorio.decode.ledger import Ledger
from sensorio.decode.selection import Choice
from sensorio.files.input import Input, InputLike, open_input
from sensorio.files.mapping import guard
from sensorio.formats.base import Reader, Series, StreamInfo, select_tables
from sensorio.formats.damage import OnDamage, announce, check_on_damage, describe
from sensorio.formats.pcap.magic import is_pcap
from sensorio.formats.velodyne.kernels import BLOCKS, TURN, place
from sensorio.formats.velodyne.models import LidarModel, azimuth_table, channel_table, identify, named_model
from sensorio.formats.velodyne.packets import Packets, find_packets, gps_fix, read_fields
from sensorio.formats.velodyne.sweeps import SweepIndex, azimuth_steps, device_times, index_sweeps
from sensorio.geometry.cloud import PointCloud
from sensorio.table.column import Column
from sensorio.table.log import Log, Report
from sensorio.table.table import Table

SWEEPS = "sweeps"
_JUMPS = "the sensor's clock or azimuth jumps"
_FIELDS = ("x", "y", "z", "intensity", "ring", "echo")


class Sweeps(Sequence[PointCloud]):
    """The turns of a lidar. Each is decoded when it is asked for; a slice, mask or array of numbers gives a series.

    One that was read from a path pickles as that path and an index.

    Attributes:
        model: "VLP-16" or "HDL-32E".
        clock: "utc", or "velodyne" for the clock of a sensor with no GPS fix.
        lost_packets: How many data packets are missing from the capture, or damaged in it.
        jumps: How often the sensor's clock or azimuth jumps.
        report: The bytes that were skipped.
    """

    def __init__(
        self,
        data: Array,
        path: Path | None,
        packets: Packets,
        index: SweepIndex,
        model: LidarModel,
        clock: str,
        frame: str,
        report: Report,
    ) -> None:
        self.model = model.name
        self.clock = clock
        self.report = report
        self.lost_packets = index.lost
        self.jumps = index.jumps
        self._data: Array | None = data
        self._path = path
        self._size = len(data)
        self._model = model
        self._frame = frame
        self._starts = packets.starts[index.order]
        self._dual = packets.dual[index.order]
        self._times = index.times
        self._sweeps = index.sweeps
        self._has_echoes = bool(packets.dual.any())

    @property
    def time(self) -> Array:
        """The int64 nanoseconds of each sweep's first firing."""
        return self._sweeps["time"].copy()

    @property
    def complete(self) -> Array:
        """True for each sweep that is a whole turn with no packet missing. The first and the last are not."""
        return self._sweeps["complete"].copy()

    @property
    def columns(self) -> dict[str, Column]:
        return {"complete": Column(self.complete, "bool")}

    def __len__(self) -> int:
        return len(self._sweeps)

    @overload
    def __getitem__(self, index: int) -> PointCloud: ...
    @overload
    def __getitem__(self, index: slice | Array) -> Sweeps: ...
    def __getitem__(self, index: int | slice | Array) -> PointCloud | Sweeps:
        if isinstance(index, str):
            raise UsageError(f"a series is indexed by the number of a sweep; for a field use sweeps[0][{index!r}]")
        chosen = self._sweeps[index]
        if not chosen.ndim:
            return self._decode(*chosen.item()[:4])
        part = copy.copy(self)
        part._sweeps = chosen
        part._data = self._data
        return part

    def _decode(self, first: int, stop: int, time: int, shift: int) -> PointCloud:
        packets = slice(first // BLOCKS, -(-stop // BLOCKS))
        names = ("blocks.azimuth", "blocks.returns.distance", "blocks.returns.reflectivity", "timestamp")
        data = self._bytes()
        with guard([data]):
            azimuths, distances, reflectivities, stamps = read_fields(data, self._starts[packets], *names)
        times = self._times[packets]
        dual = self._dual[packets]
        model = self._model
        if ((times // 1000 - stamps) % 3_600_000_000).any():
            raise self._changed()
        first, stop = first - BLOCKS * packets.start, stop - BLOCKS * packets.start
        most = np.count_nonzero(distances.reshape(BLOCKS * len(times), -1)[first:stop])
        xyz = np.empty((3, most), np.float32)
        labels = np.empty((3, most), np.uint8)
        point_times = np.empty(most, np.int64)
        firings = (azimuths, distances, reflectivities, times + shift, dual, azimuth_steps(azimuths, dual, model))
        count = place(
            *firings, first, stop, model.block_time, channel_table(model), azimuth_table(), xyz, labels, point_times
        )
        fields = dict(zip(_FIELDS, (*xyz[:, :count], *labels[:, :count]), strict=True))
        if not self._has_echoes:
            del fields["echo"]
        return PointCloud(fields, frame=self._frame, time=time, point_times=point_times[:count])

    def _bytes(self) -> Array:
        if self._data is None:
            assert self._path
            with open_input(self._path) as opened:
                data = opened.everything()
            if len(data) < self._size:
                raise self._changed()
            self._data = data
        return self._data

    def _changed(self) -> DecodeError:
        return DecodeError(
            "the capture has changed since it was opened; read it again", file=str(self._path or "<bytes>")
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_data": None} if self._path else self.__dict__

    def __repr__(self) -> str:
        return f"<Sweeps of a {self.model}: {plural(len(self), 'sweep')}, {self.complete.sum():,} complete; time on clock {self.clock}>"


def read_sweeps(
    source: InputLike,
    model: str | None = None,
    *,
    cut_angle: float = 0,
    port: int | None = None,
    sender: str | None = None,
    time: Literal["capture", "device"] = "capture",
    frame: str = "lidar",
    on_damage: OnDamage = "warn",
) -> Sweeps:
    """Index a pcap or pcapng of a Velodyne VLP-16 or HDL-32E.

    Each sweep has x (forward), y (left) and z (up) in metres, intensity, ring (0 is the lowest) and a time for each
    point. With dual returns it also has echo: 0 for the last return, and 1 for the strongest other one.

    Args:
        source: A path, a URL, bytes or a binary file. A plain local file is mapped; anything else is held in memory.
        model: "VLP-16" or "HDL-32E". By default the packets tell.
        cut_angle: Where a sweep begins, in degrees clockwise from the front, as the sensor counts them.
        port: The UDP port that the lidar sends to, if the capture holds several.
        sender: Its IP address, likewise.
        time: "capture" for the clock of the recording computer, or "device" for the sensor's own. Either way, times
            within a sweep are spaced by the sensor.
        frame: The name of the clouds' frame.
        on_damage: What to do about skipped bytes and lost packets: "warn", "raise" a DecodeError, or "ignore".

    Returns:
        The sweeps, each decoded when it is asked for.

    Raises:
        DecodeError: The capture holds no such lidar, or several that fit.
    """
    check_on_damage(on_damage)
    if time not in ("capture", "device"):
        raise UsageError(f"time is {time!r}; use 'capture' for the recording computer's clock, or 'device'")
    with open_input(source) as opened:
        reader = VelodyneReader(opened, model, cut_angle, port, sender, time, frame)
        reader.announce_damage(on_damage)
        return reader.sweeps


class VelodyneReader(Reader):
    """One stream of clouds, and a table with a row for each. The arguments are those of `read_sweeps`."""

    def __init__(
        self,
        source: Input,
        model: str | None = None,
        cut_angle: float = 0,
        port: int | None = None,
        sender: str | None = None,
        time: str = "capture",
        frame: str = "lidar",
    ) -> None:
        super().__init__(source)
        if not isinstance(cast(object, cut_angle), numbers.Real) or not math.isfinite(cut_angle):
            raise UsageError(f"cut_angle is {cut_angle!r}; give degrees, such as 180 to cut behind the sensor")
        self._model = None if model is None else named_model(model)
        self._cut = round(cut_angle % 360 * 100) % TURN
        self._port = port
        self._sender = sender
        self._time = time
        self._frame = frame

    @cached_property
    def sweeps(self) -> Sweeps:
        source = self.source
        if not is_pcap(source.head):
            raise DecodeError("this is no pcap or pcapng; for a file of points use read_cloud", file=source.name)
        ledger = Ledger()
        data = source.everything()
        packets = find_packets(data, self._port, self._sender, ledger, source.name)
        fix = gps_fix(data, packets) if self._time == "device" else None
        model = identify(self._model, packets.stamps, packets.dual, packets.products, source.name)
        index = index_sweeps(packets, device_times(packets, fix), model, self._cut, self._time == "capture")
        if source.cut_off:
            ledger.skip(len(data), 0, source.cut_off)
        ledger.notes["repeated packets, which are read once"] = len(packets.starts) - len(index.order)
        if index.overlaps:
            other = "device" if self._time == "capture" else "capture"
            problem = f"the {self._time} clock stalls or steps back, so sweeps overlap in time"
            warn(f"{source.name}: {problem}; try time={other!r}")
        clock = "utc" if fix or self._time == "capture" else "velodyne"
        return Sweeps(data, source.path, packets, index, model, clock, self._frame, ledger.close(len(data), True))

    def streams(self) -> Mapping[str, StreamInfo]:
        return {SWEEPS: StreamInfo("clouds", self.sweeps.clock, self._frame)}

    def series(self, name: str) -> Series:
        return self.sweeps if name == SWEEPS else super().series(name)

    def parts(self, select: Choice, chunk_size: int | None) -> Iterator[Log]:
        sweeps = self.sweeps
        table = Table(SWEEPS, sweeps.columns, len(sweeps), sweeps.time, sweeps.clock)
        report = copy.copy(sweeps.report)
        report.counts = {SWEEPS: len(sweeps)}
        losses = {"the capture lacks a data packet": sweeps.lost_packets, f"{_JUMPS}, which ends a sweep": sweeps.jumps}
        report.warnings = {text: count for text, count in losses.items() if count}
        yield Log(select_tables({SWEEPS: table}, select), report)

    def announce_damage(self, on_damage: OnDamage) -> None:
        sweeps = self.sweeps
        if on_damage == "ignore":
            return
        if error := describe(sweeps.report, None, self.source):
            announce(error, on_damage, "sweeps.report.gaps")
        problems = [f"the capture lacks {plural(sweeps.lost_packets, 'data packet')}"] if sweeps.lost_packets else []
        if sweeps.jumps:
            problems.append(f"{_JUMPS} {plural(sweeps.jumps, 'time')}, which ends a sweep")
        if problems:
            announce(DecodeError(f"{', and '.join(problems)}.", file=self.source.name), on_damage, "sweeps.complete")
