"""Write the files in this folder again."""

from pathlib import Path

from sensorio.demo.data import write_drive

DRIVE = """\
sensorio: 1
name: drive
streams:
  imu: {path: imu.bin, spec: imu.yaml}
  gnss: {path: gnss.ubx, spec: ubx, message: NAV-PVT, on_damage: ignore}   # one frame has a flipped bit
sample:
  every: 100ms
  inputs:
    imu: {columns: [accel], within: 20ms, window: {from: -490ms, to: 0ms, step: 10ms}, normalize: standard}
  targets:
    speed: {stream: gnss, columns: [gSpeed], at: 500ms, match: linear, within: 200ms}
split: {by: time, train: 0.7, val: 0.3}
"""

write_drive(Path(__file__).parent, seconds=10)
Path(__file__).with_name("drive.yaml").write_text(DRIVE, encoding="utf-8", newline="\n")
