"""A simulated cart that shuttles along a warehouse aisle, the files that it records, and its recording file.

x runs along the aisle, y to the left and z up. Lengths are in metres. The PLC is captured on true UTC. The IMU, the lidar
and the camera are stamped by the cart's computer, whose clock is wrong by `SHIFT` and `DRIFT`. No file holds those two.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sensorio.analysis.draw.points import depth_overlay
from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.base.times import SECOND
from sensorio.capture.poller import Poller, devices_of
from sensorio.capture.row import Row
from sensorio.capture.writer import CaptureWriter
from sensorio.decode.encode.encoder import encode
from sensorio.demo.data import IMU_HEAD, write_yaml
from sensorio.formats.sio.layout import Reply, poll_frame
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples

_STEP = 0.001
_HALL = ((-9, -3, 0), (7, 3, 3.5))
_CRATES = (
    ((0.5, 1.3, 0), (1.7, 2.5, 1.2)),
    ((2.0, -2.5, 0), (3.2, -1.3, 1.6)),
    ((3.8, 1.0, 0), (5.0, 2.4, 2.0)),
    ((5.4, -0.9, 0), (6.4, 0.2, 0.9)),
)
_COLOURS = np.array([(225, 222, 210), (220, 70, 50), (50, 110, 210), (240, 190, 40), (60, 170, 90)])
"""Of the hall, then of each crate."""
_LIGHT = np.array([1.0, 0.75, 0.55])
"""On a face across x, y and z."""

SHIFT, DRIFT = -1_200_000_000, -150.0
"""The correction that the cart's clock needs, in nanoseconds and ppm, as `ClockEstimate` has them."""

_IMU_FIELDS = """\
  - t: {type: u64, unit: us}
  - accel: {type: i16, count: 3, scale: 0.005, unit: m/s^2}
  - gyro: {type: i16, count: 3, scale: 0.001, unit: rad/s}
time: {field: t, clock: utc}
"""
PLC_SPEC = """\
sensorio: 1
name: plc
plc: {protocol: modbus, addressing: modicon, order: ABCD, unit_id: 1, every: 50ms}
tags:
  - left: {address: 40001, type: REAL, unit: m/s}
  - right: {address: 40003, type: REAL, unit: m/s}
  - position: {address: 40005, type: REAL, unit: m}
"""
_RECORDING = """\
sensorio: 1
name: cart
streams:
  plc: {path: plc.sio}
  imu: {path: imu.bin, spec: imu.yaml[CLOCK]}
  lidar: {path: lidar/*.bin, spec: kitti-lidar, times: {from: filename, unit: ns}, clock: {same_as: imu}}
  camera: {path: camera/*.png, times: {from: filename, unit: ns}, clock: {same_as: imu}}
transforms:
  - {from: lidar, to: camera, translation: [0, -0.2, -0.1], quaternion_xyzw: [0.5, -0.5, 0.5, 0.5]}
cameras:
  camera: {intrinsics: [48, 48, 31.5, 23.5], size: 64x48}
sample:
  every: 100ms
  within: 100ms
  inputs:
    wheels: {stream: plc, columns: [left, right], normalize: standard}
    imu: {columns: [accel, gyro], window: {from: -190ms, to: 0ms, step: 10ms}, normalize: standard}
    lidar: {columns: [xyz], match: previous}
    camera: {match: previous}
  targets:
    position: {stream: plc, columns: [position], at: 500ms}
split: {by: time, train: 0.75, val: 0.25}
"""
_START = 1_772_352_000 * SECOND
_SPARE = 3
"""Seconds that the cart's sensors run before and after the capture, so that either clock gives the same samples."""
_TRACK, _GRAVITY = 0.6, 9.81
_LIDAR, _CAMERA = np.array([0.2, 0, 1.0]), np.array([0.3, 0, 0.8])
_WIDTH, _HEIGHT, _FOCAL = 64, 48, 48


@dataclass(frozen=True)
class Motion:
    """The middle of the cart's axle at each of some times. Angles are in radians, to the left."""

    x: Array
    y: Array
    heading: Array
    speed: Array
    turn_rate: Array
    acceleration: Array


class Cart:
    """It rolls without slipping, at a speed and a heading that wander and never repeat. Times are in true seconds."""

    def __init__(self, random: np.random.Generator, start: float, stop: float) -> None:
        self._times = times = np.arange(start, stop, _STEP)

        def wander(lowest: float, highest: float, spread: float) -> Array:
            rates = np.geomspace(lowest, highest, 9) * random.uniform(0.93, 1.07, 9)
            sizes = spread * np.sqrt(2 / (rates**-2).sum()) / rates
            return np.asarray(np.sin(2 * np.pi * (np.outer(times, rates) + random.random(9))) @ sizes)

        heading, speed = wander(0.6, 1.2, 0.05), np.gradient(wander(0.08, 0.45, 0.7), _STEP)
        x, y = (np.cumsum(speed * part(heading)) * _STEP for part in (np.cos, np.sin))
        rates = (np.gradient(values, _STEP) for values in (heading, speed))
        self._columns = (x - x.mean(), y - y.mean(), heading, speed, *rates)

    def at(self, times: Array) -> Motion:
        return Motion(*(np.interp(times, self._times, column) for column in self._columns))

    def look(self, time: float, mount: Array, rays: Array) -> tuple[Array, Array]:
        """Return the length and the RGB colour of (N, 3) unit rays from `mount`, both in the cart's axes."""
        now = self.at(np.asarray(time))
        cos, sin = np.cos(now.heading), np.sin(now.heading)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        with np.errstate(divide="ignore"):  # A ray along a face meets it at infinity.
            inverse = 1 / (turn @ rays.T).astype(np.float32)
        corners = (np.array([_HALL, *_CRATES]) - turn @ mount - (now.x, now.y, 0)).astype(np.float32)
        low, high = corners[:, 0, :, None] * inverse, corners[:, 1, :, None] * inverse
        entries, exits = np.minimum(low, high), np.maximum(low, high)
        entered, left = entries.max(axis=1), exits.min(axis=1)
        lengths = np.where((entered > 0) & (entered < left), entered, np.inf)
        lengths[0], entries[0] = left[0], exits[0]  # The hall is seen from inside.
        box, length = lengths.argmin(axis=0), lengths.min(axis=0)
        face = (entries[box, :, np.arange(len(rays))] == length[:, None]).argmax(axis=1)
        return length, (_COLOURS[:, None] * _LIGHT[:, None]).astype(np.uint8)[box, face]


def recording_text(*, camera: bool, clock: str = "") -> str:
    """Return the recording file, with the printed estimate `clock` for the IMU, which the cart's other streams follow."""
    lines = [
        line for line in _RECORDING.splitlines(keepends=True) if camera or not re.search("camera|^transforms", line)
    ]
    return "".join(lines).replace("[CLOCK]", clock and f",\n    {clock.partition('  #')[0]}")


def write_rig(folder: Path, *, camera: bool, seconds: int = 90, seed: int = 0) -> None:
    """Write what each sensor saw of one motion. `camera` needs the vision extra."""
    random = np.random.default_rng(seed)
    cart = Cart(random, -2 * _SPARE, seconds + 2 * _SPARE)
    stamps = np.arange(-_SPARE * SECOND, (seconds + _SPARE) * SECOND, SECOND // 100)
    times = (stamps + SHIFT + DRIFT * 1e-6 * (stamps - stamps[0])) / SECOND
    folder.mkdir()
    _write_plc(folder, cart, random, seconds)
    _write_imu(folder, cart, random, _START + stamps, times)
    shots = dict(zip((_START + stamps[5::10]).tolist(), times[5::10], strict=True))
    _write_lidar(folder / "lidar", cart, random, shots)
    if camera:
        _write_camera(folder / "camera", cart, shots)


def _write_plc(folder: Path, cart: Cart, random: np.random.Generator, seconds: int) -> None:
    """Store the polls as a capture does. Polling a simulator would take as long as the drive."""
    spec = write_yaml(folder / "plc.yaml", PLC_SPEC)
    (source,) = Poller(devices_of(spec, "modbus://127.0.0.1")).sources()  # It is never started, so it never connects.
    times = np.arange(0, seconds * SECOND, source.layout.every)
    motion = cart.at(times / SECOND)
    swing = motion.turn_rate * _TRACK / 2
    tags = random.normal(np.column_stack([motion.speed - swing, motion.speed + swing, motion.x]), [0.005, 0.005, 0.002])
    with CaptureWriter(folder / "plc.sio", [source], append=False, force=False, rotate=None) as writer:
        for time, values in zip((_START + times).tolist(), tags, strict=True):
            reply = Reply(0, SECOND // 500, struct.pack(">3f", *values))
            writer.write(Row(source, time, poll_frame(source.layout, time, 0, [reply])))


def _write_imu(folder: Path, cart: Cart, random: np.random.Generator, stamps: Array, times: Array) -> None:
    spec = write_yaml(folder / "imu.yaml", IMU_HEAD + _IMU_FIELDS)
    motion, zero = cart.at(times), np.zeros(len(times))
    accel = np.column_stack([motion.acceleration, motion.speed * motion.turn_rate, zero + _GRAVITY])
    gyro = np.column_stack([zero, zero, motion.turn_rate])
    columns = {"t": stamps // 1000, "accel": random.normal(accel, 0.05), "gyro": random.normal(gyro, 0.003)}
    (folder / "imu.bin").write_bytes(encode(spec, columns))


def _write_lidar(folder: Path, cart: Cart, random: np.random.Generator, shots: dict[int, float]) -> None:
    """A flash lidar, which takes all its points at once. A few of them give no echo."""
    folder.mkdir()
    around, up = (
        angles.ravel() for angles in np.radians(np.meshgrid(np.linspace(-45, 45, 40), np.linspace(-16, 12, 8)))
    )
    rays = np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    for stamp, time in shots.items():
        lengths, colours = cart.look(time, _LIDAR, rays)
        points = np.column_stack([rays * random.normal(lengths, 0.01)[:, None], colours.mean(axis=1) / 255])
        points[random.random(len(rays)) > 0.02].astype("<f4").tofile(folder / f"{stamp}.bin")


def _write_camera(folder: Path, cart: Cart, shots: dict[int, float]) -> None:
    folder.mkdir()
    right, down = (grid.ravel() - grid.mean() for grid in np.meshgrid(np.arange(_WIDTH), np.arange(_HEIGHT)))
    rays = np.column_stack([np.full(len(right), _FOCAL), -right, -down])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    for stamp, time in shots.items():
        _save(cart.look(time, _CAMERA, rays)[1].reshape(_HEIGHT, _WIDTH, 3), folder / f"{stamp}.png")


def write_overlay(recording: Recording, path: Path, zoom: int = 12) -> None:
    """Draw the first sample's lidar points on its picture, enlarged, through the sample's own matrix."""
    (sample,) = Samples.of([recording], None, None).items(np.zeros(1, np.int64))
    matrix = sample["calibration"]["camera"]["lidar_to_image"]
    seen = sample["lidar"] @ matrix[:3, :3].T + matrix[:3, 3]
    image = np.rint(255 * sample["camera"]).astype(np.uint8).transpose(1, 2, 0).repeat(zoom, 0).repeat(zoom, 1)
    # Dimmed, because the crates have the colours of the depth scale.
    _save(depth_overlay(image // 2, (seen[:, :2] / seen[:, 2:] + 0.5) * zoom - 0.5, seen[:, 2]), path)


def _save(pixels: Array, path: Path) -> None:
    require("PIL.Image", "vision").fromarray(pixels).save(path)
