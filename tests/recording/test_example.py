"""A whole drive, from bytes written by hand to batches. Expected values come from the formulas that made the files.

Times are milliseconds from `START`. The vehicle drives along x and turns, past landmarks that stand still.
"""

import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation
from torch.utils.data import ConcatDataset, DataLoader, Subset

import sensorio
from sensorio.torch import SampleDataset, collate
from tests.formats.sio.test_capture import frame, start

MS, START = 10**6, 1_772_352_000 * 10**9
SWEEPS, CAMERA_DELAY, POLL, FAULT = range(3, 12_000, 100), 20, 250, (3000, 3200)
LANDMARKS = np.array([[60.0, 20, 1], [70, 15, 3], [65, 30, 0], [80, 25, 2], [75, 10, 4]])

RECORDING = """
sensorio: 1
name: drive
streams:
  imu: {path: imu.bin, spec: imu.yaml, clock: {zero: "2026-03-01T08:00:00Z"}}
  attitude: {path: flight.tlog, spec: common.xml, message: ATTITUDE, where: {sysid: 1}}
  press: {path: run.sio}
  ego: {path: poses.txt, format: tum, pose: {from: base, to: world}}
  lidar: {path: "lidar/*.bin", spec: roof-lidar.yaml, times: lidar/timestamps.txt}
  front: {path: "front/*.jpg", times: {from: filename, unit: ns}, frame: cam0}
calibration: [{path: camchain.yaml, format: kalibr}]
transforms: [{from: imu, to: base, translation: [0, 0, 0.3], quaternion_xyzw: [0, 0, 0, 1]}]
sample:
  on: lidar
  inputs:
    points: {stream: lidar, to_frame: base, sweeps: 3}
    images: {streams: [front], match: nearest, within: 50ms}
    motion: {stream: imu, columns: [accel], within: 20ms, window: {from: -490ms, to: 0ms, step: 10ms}}
    load: {stream: press, columns: [pressure, oil], within: 300ms, normalize: standard}
  targets:
    next_load: {stream: press, columns: [pressure], at: 1s, within: 300ms}
  exclude: faults.csv
split: {by: time, train: 0.8, val: 0.2}
"""
TEXTS = {
    "drive.yaml": RECORDING,
    "packed.yaml": RECORDING.replace("sweeps: 3", "sweeps: 3, collate: packed"),
    "faults.csv": "start,end\n2026-03-01T08:00:03Z,2026-03-01T08:00:03.2Z\n",
    "imu.yaml": """
sensorio: 1
name: imu
endian: little
layout: packed
fields: [t: {type: u32, unit: us}, accel: {type: i16, count: 3, scale: 0.01, unit: m/s^2}]
time: {field: t, clock: boot}
""",
    "roof-lidar.yaml": """
sensorio: 1
name: roof-lidar
endian: little
layout: packed
fields: [x: f32, y: f32, z: f32, intensity: u8]
points: {xyz: [x, y, z], frame: lidar}
transforms: [{from: lidar, to: base, translation: [1.2, 0, 1.8], quaternion_xyzw: [0, 0, 1, 0]}]
""",
    "camchain.yaml": """
cam0:
  T_cam_imu: [[0, -1, 0, 0.1], [0, 0, -1, 0.2], [1, 0, 0, -0.5], [0, 0, 0, 1]]
  camera_model: pinhole
  distortion_model: radtan
  distortion_coeffs: [0, 0, 0, 0]
  intrinsics: [20, 21, 8, 4]
  resolution: [16, 8]
""",
    "common.xml": '<mavlink><messages><message id="30" name="ATTITUDE"><field type="uint32_t" name="time_boot_ms"/>'
    + "".join(
        f'<field type="float" name="{axis}{kind}"/>' for kind in ("", "speed") for axis in ("roll", "pitch", "yaw")
    )
    + "</message></messages></mavlink>",
}


def heading(ms):
    return Rotation.from_euler("z", 0.05 * ms / 1000)


def in_base(world, ms):
    return heading(ms).inv().apply(world - [2 * ms / 1000, 0, 0])


def seen(ms):
    return LANDMARKS[: 2 + ms // 100 % 4]


def readings(ms):
    """The pressure and the oil temperature of the last poll."""
    return [(ms // POLL) ** 2, (400 - ms // POLL) / 10]


def attitude_packet(ms, sysid):
    body = struct.pack("<5BI6f", 28, 0, sysid, 1, 30, ms, 0, 0, sysid * ms / 8192, 0, 0, 0)
    crc = 0xFFFF
    for byte in body + bytes([39]):  # MAVLink's extra byte for ATTITUDE.
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x8408 * (crc & 1)
    return struct.pack(">Q", (START + ms * MS) // 1000) + b"\xfe" + body + struct.pack("<H", crc)


def capture():
    plc = {"protocol": "modbus", "addressing": "zero-based", "area": "holding", "order": "ABCD", "every": "250ms"}
    tags = [{"pressure": {"address": "0", "type": "REAL"}}, {"oil": {"address": "2", "type": "INT", "scale": "0.1"}}]
    spec = frame(1, {"sensorio": "1", "name": "press", "plc": plc, "tags": tags})
    keys = {"device": "press", "table": "press", "spec": zlib.crc32(spec[11:-4]), "every": POLL * MS, "unit": None}
    layout = frame(2, keys | {"blocks": [[1, "holding", 0, 3]]})
    polls = [struct.pack("<qBI", START + n * POLL * MS, 0, 250) + struct.pack(">fh", n * n, 400 - n) for n in range(49)]
    return start() + spec + layout + b"".join(frame(3, poll, zlib.crc32(layout[11:-4])) for poll in polls)


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    for name in ("lidar", "front"):
        (folder / name).mkdir()
    poses = (
        [f"{START // 10**9 + ms // 1000}.{ms % 1000:03}", ms / 500, 0, 0, *heading(ms).as_quat()]
        for ms in range(0, 12_100, 50)
    )
    texts = TEXTS | {
        "poses.txt": "".join(" ".join(map(str, pose)) + "\n" for pose in poses),
        "lidar/timestamps.txt": "".join(f"2026-03-01T08:00:{ms / 1000:06.3f}Z\n" for ms in SWEEPS),
    }
    files = {name: text.encode() for name, text in texts.items()} | {
        "imu.bin": b"".join(struct.pack("<I3h", n * 10_000, n, -n, 981) for n in range(1200)),
        "flight.tlog": b"".join(attitude_packet(ms, sysid) for ms in range(0, 12_000, 1000) for sysid in (1, 2)),
        "run.sio": capture(),
    }
    for number, ms in enumerate(SWEEPS):
        points = (in_base(seen(ms), ms) - [1.2, 0, 1.8]) * [-1, -1, 1]
        files[f"lidar/{number:06}.bin"] = b"".join(struct.pack("<3fB", *point, number) for point in points)
        Image.new("L", (16, 8), 2 * number).save(folder / f"front/{START + (ms + CAMERA_DELAY) * MS}.jpg", quality=100)
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def sample_times():
    """A sample reads from the IMU row before its window up to its target, 1 s ahead. The last poll is at 12 s."""
    spans = {ms: (ms - 493, ms + 1000) for ms in SWEEPS if 493 <= ms <= 11_300}
    kept = [ms for ms, (first, last) in spans.items() if last < FAULT[0] or first > FAULT[1]]
    border = kept[round(0.8 * len(kept))]
    return {"train": [ms for ms in kept if spans[ms][1] < border], "val": [ms for ms in kept if spans[ms][0] >= border]}


def check(batch, times):
    assert batch["time"].tolist() == [START + ms * MS for ms in times]
    training = np.array([readings(ms) for ms in sample_times()["train"]])
    for index, ms in enumerate(times):
        rows = np.arange(ms // 10 - 49, ms // 10 + 1)
        expected = {
            "motion": np.column_stack([rows, -rows, np.full(50, 981)]) / 100,
            "load": (readings(ms) - training.mean(axis=0)) / training.std(axis=0),
            "next_load": readings(ms + 1000)[:1],
            "images": np.full((1, 3, 8, 16), 2 * (ms // 100) / 255),
        }
        for name, values in expected.items():
            torch.testing.assert_close(batch[name][index], torch.tensor(values, dtype=torch.float32))
        ages = {"motion": [3 * MS] * 50, "load": ms % POLL * MS, "images": [-CAMERA_DELAY * MS], "points": 0}
        assert {name: batch["age"][name][index].tolist() for name in ages} == ages
        check_scene(batch, index, ms)
    assert all(valid.all() for valid in batch["valid"].values())


def check_scene(batch, index, ms):
    if "points_offsets" in batch:
        points = batch["points"][slice(*batch["points_offsets"][index : index + 2])].numpy()
    else:
        points = batch["points"][index][batch["points_mask"][index]].numpy()
    world = np.vstack([seen(ms - lag) for lag in (0, 100, 200)])
    others = [[(ms - lag) // 100, lag / 1000] for lag in (0, 100, 200) for _ in seen(ms - lag)]
    np.testing.assert_allclose(points, np.hstack([in_base(world, ms), others]), atol=2e-5)
    forward, left, up = (in_base(world, ms + CAMERA_DELAY) - [0, 0, 0.3]).T
    pixels = [8 + 20 * (0.1 - left) / (forward - 0.5), 4 + 21 * (0.2 - up) / (forward - 0.5)]
    matrix = batch["calibration"]["images"]["lidar_to_image"][index, 0]
    projected = matrix.numpy() @ np.vstack([points[:, :3].T, np.ones(len(points))])
    assert matrix.dtype == torch.float64
    np.testing.assert_allclose(projected[:2] / projected[2], pixels, atol=1e-4)


@pytest.fixture(scope="module", params=["drive", "packed", "drive-cached", "packed-cached"])
def splits(request, drive):
    name, _, cached = request.param.partition("-")
    recording = sensorio.Recording(drive / f"{name}.yaml", cache=drive / "cache" if cached else False)
    return {split: SampleDataset(recording, split=split) for split in ("train", "val")}


def test_the_loader_gives_each_split_its_samples(splits):
    for name, times in sample_times().items():
        batches = list(splits[name].loader(16))
        assert len(splits[name]) == len(times)
        for first, batch in zip(range(0, len(times), 16), batches, strict=True):
            check(batch, times[first : first + 16])


def test_stock_torch_classes_give_the_same(splits):
    times, picked = sample_times(), [30, 2, 17]
    subset = Subset(splits["train"], picked)
    check(next(iter(DataLoader(subset, 3, collate_fn=collate))), [times["train"][index] for index in picked])
    joined = ConcatDataset([subset, splits["val"]])
    check(
        next(iter(DataLoader(joined, 5, sampler=[4, 0, 3], collate_fn=collate))),
        [times["val"][1], times["train"][30], times["val"][0]],
    )


def test_every_sweep_that_is_no_sample_is_counted(splits):
    dropped = splits["train"].counts["dropped"]
    assert (dropped["excluded"], dropped["incomplete in next_load"], splits["train"].dropped) == (17, 7, 12)
    assert sum(dropped.values()) + sum(map(len, splits.values())) == len(SWEEPS)


def test_a_stream_that_no_input_uses_is_still_a_table(drive):
    attitude = sensorio.Recording(drive / "drive.yaml")["attitude"]
    assert attitude["yaw"].tolist() == [ms / 8192 for ms in range(0, 12_000, 1000)]
    assert (attitude.time[1], attitude.clock) == (START + 1000 * MS, "utc")
