"""A generated drive for the demo and the samples: an IMU that logs C structs, and a u-blox receiver on a noisy line."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from sensorio.decode.encode.encoder import encode

IMU_HEAD = """\
sensorio: 1
name: imu
endian: little
layout: arm
fields:
"""
_IMU_FIELDS = """\
  - t: {type: u32, unit: ms}
  - accel: {type: i16, count: 3, scale: 0.005, unit: m/s^2}
  - mode: {type: u8, enum: {0: parked, 1: driving}}
  - temp: {type: i16, scale: 0.01, unit: degC, missing: -32768, range: [-40, 125]}
time: {field: t, wrap: 604800000, clock: gps-week}
"""
PRESS_SPEC = """\
sensorio: 1
name: press
plc: {protocol: modbus, addressing: modicon, order: ABCD, unit_id: 1, every: 100ms}
tags:
  - pressure: {address: 40001, type: REAL, unit: bar, range: [0, 250]}
  - strokes: {address: 40003, type: DINT, order: CDAB}
  - oil: {address: 30010, type: INT, scale: 0.1, unit: degC, missing: -32768}
  - running: {address: 00001, type: BOOL}
"""
_START = 345_600_000


def write_yaml(path: Path, text: str) -> Path:
    """Write the same bytes on every system."""
    path.write_text(text, encoding="utf-8", newline="\n")
    return path


def write_drive(folder: Path, seconds: int) -> None:
    """Write `imu.yaml`, `imu.bin` at 100 Hz and `gnss.ubx` at 5 Hz, in which one frame is damaged; and `press.yaml`."""
    write_yaml(folder / "press.yaml", PRESS_SPEC)
    random = np.random.default_rng(1)
    write_yaml(folder / "imu.yaml", IMU_HEAD + _IMU_FIELDS)
    t = np.arange(0, 1000 * seconds, 10)
    accel = random.normal([0, 0, 9.81], 0.05, (len(t), 3))
    accel[:, 0] += 1.5 * np.sin(t / 4000)
    temp = np.where(t < 20, np.nan, 21.5 + t / 1e5)
    columns = {"t": _START + t, "accel": accel, "mode": t >= 30, "temp": temp}
    (folder / "imu.bin").write_bytes(encode(folder / "imu.yaml", columns))

    t = np.arange(3, 1000 * seconds, 200)
    speed, distance = 6 * (1 - np.cos(t / 4000)), 6 * (t / 1000 - 4 * np.sin(t / 4000))
    fix = {"iTOW": _START + t, "fixType": 3, "gnssFixOK": 1, "numSV": 14, "gSpeed": np.rint(1000 * speed)}
    fix |= {"lat": 47.3769 + distance / 111_180, "lon": 8.5417}
    dop = {"iTOW": _START + t[::5], "hDOP": 0.9, "pDOP": 1.4}
    data = bytearray(encode("ubx", {"NAV-PVT": fix, "NAV-DOP": dop}, fill=True))
    data[data.index(b"\xb5\x62\x01\x07", len(data) // 2) + 30] ^= 0x10
    (folder / "gnss.ubx").write_bytes(data)
