"""The recordings in docs/reference/streams.md, on real times and calibrations with stand-in images and scans."""

import io
import json
import re
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples
from tests.recording.stream_support import write_images

PAGE = (Path(__file__).parents[2] / "docs/reference/streams.md").read_text(encoding="utf-8")


def documented(heading):
    return re.search(r"```yaml\n(.*?)```", PAGE.partition(f"# {heading}\n")[2], re.DOTALL)[1]


def samples_of(folder, text):
    (folder / "recording.yaml").write_text(text)
    return Samples.of([Recording(folder / "recording.yaml")])


def rows(path):
    return [re.split("[ ,]", line) for line in path.read_text().splitlines() if not line.startswith("#")]


def fill(folder, names, data):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).write_bytes(data)


def blank(size, mode):
    stream = io.BytesIO()
    Image.new(mode, size).save(stream, "PNG")
    return stream.getvalue()


def test_kitti_raw(shared_data, tmp_path):
    real, drive = shared_data / "fusion/kitti_raw", tmp_path / "drive_0001_sync"
    record, numbers = (real / "oxts/data/0000000000.txt").read_bytes(), [f"{own:010}" for own in range(108)]
    point = np.float32([10, 1, -1, 0.5])
    for name, suffix, data in (
        ("velodyne_points", "bin", point.tobytes()),
        ("image_02", "png", blank((1242, 375), "RGB")),
        ("oxts", "txt", record),
    ):
        fill(drive / name / "data", [f"{own}.{suffix}" for own in numbers], data)
        shutil.copy(real / name / "timestamps.txt", drive / name)
    values = {}
    for path in real.glob("calib_*.txt"):
        shutil.copy(path, tmp_path)
        values |= {(path.stem[6:9], row[0][:-1]): row[1:] for row in rows(path)}
    samples = samples_of(drive, documented("KITTI raw"))
    batch = samples.batch(np.array([len(samples) - 1]))
    last = "T".join(rows(real / "velodyne_points/timestamps.txt")[-1])
    assert len(samples) >= 107
    assert batch["time"][0] == np.datetime64(last).astype(int)
    np.testing.assert_allclose(batch["speed"][0], np.float64(record.split())[[8, 22]], rtol=1e-6)

    def matrix(*key):
        return np.float64(values[key]).reshape(3, -1)

    in_camera = matrix("cam", "R_rect_00") @ (matrix("vel", "R") @ point[:3] + matrix("vel", "T")[:, 0])
    found = batch["calibration"]["image"]["lidar_to_image"].reshape(-1, 4)[:3] @ [*point[:3], 1]
    np.testing.assert_allclose(found, matrix("cam", "P_rect_02") @ [*in_camera, 1], rtol=1e-9)


def test_euroc(shared_data, tmp_path):
    real = shared_data / "fusion/euroc"
    frames, imu = rows(real / "cam0/data.csv"), rows(real / "imu0/data.csv")
    fill(tmp_path / "cam0/data", [name for _, name in frames], blank((752, 480), "L"))
    truth = "".join(f"{row[0]},{number},0,0,1,0,0,0{',0' * 9}\n" for number, row in enumerate(imu))
    fill(tmp_path / "state_groundtruth_estimate0", ["data.csv"], truth.encode())
    (tmp_path / "imu0").mkdir()
    for path in real.glob("*/*"):
        shutil.copy(path, tmp_path / path.relative_to(real))
    samples = samples_of(tmp_path, documented("EuRoC"))
    batch = samples.batch(np.array([0]))
    row = [int(own[0]) for own in imu].index(batch["time"][0])
    assert (len(samples), batch["time"][0]) == (len(frames) - 1, int(frames[1][0]))
    np.testing.assert_allclose(batch["motion"][0, -1], np.float64(imu[row][1:]), rtol=1e-6)
    assert batch["pose"][0].tolist() == [row, 0, 0, 0, 0, 0, 1]
    assert batch["calibration"]["image"]["intrinsics"].flat[0] == 458.654


def test_tum(shared_data, tmp_path):
    for name, dtype in (("rgb", np.uint8), ("depth", np.uint16)):
        lines = (shared_data / f"fusion/tum/freiburg1_xyz-{name}.txt").read_text().splitlines()[:43]
        (tmp_path / f"{name}.txt").write_text("\n".join(lines))
        write_images(tmp_path, [line.split()[1] for line in lines[3:]], dtype)
    shutil.copy(shared_data / "fusion/tum/freiburg1_xyz-groundtruth.txt", tmp_path / "groundtruth.txt")
    samples = samples_of(tmp_path, documented("TUM RGB-D"))
    batch = samples.batch(np.arange(len(samples)))
    rgb, depth = (
        np.array([int(Decimal(row[0]) * 10**9) for row in rows(tmp_path / f"{own}.txt")]) for own in ("rgb", "depth")
    )
    distances = np.abs(rgb[:, None] - depth)
    near = distances.min(axis=1) <= 20 * 10**6
    assert batch["time"].tolist() == rgb[near].tolist()
    assert batch["range"].reshape(len(samples), -1)[:, 0].tolist() == distances.argmin(axis=1)[near].tolist()


ASSOCIATION = """
sensorio: 1
streams:
  slam: {path: FOLDER/freiburg1_xyz-rgbdslam.txt, format: tum}
  truth: {path: FOLDER/freiburg1_xyz-groundtruth.txt, format: tum, pose: {from: camera, to: world}}
sample:
  on: slam
  inputs:
    pose: {stream: truth, dtype: float64, RULE}
"""


@pytest.fixture
def tum(shared_data, tmp_path):
    folder = shared_data / "fusion/tum"

    def matched(rule):
        samples = samples_of(tmp_path, ASSOCIATION.replace("FOLDER", str(folder.resolve())).replace("RULE", rule))
        return samples.batch(np.arange(len(samples)))

    return matched, json.loads((folder / "association.expected.json").read_text()), folder


def test_the_tum_associations_match(tum):
    matched, expected, folder = tum
    batch, truth = matched("match: nearest, within: 10ms"), rows(folder / expected["reference"])
    nearest = [truth[row] for row in expected["nearest"] if row is not None]
    assert len(batch["time"]) == expected["matched"]
    assert (batch["time"] - batch["age"]["pose"]).tolist() == [int(Decimal(row[0]) * 10**9) for row in nearest]
    np.testing.assert_array_equal(batch["pose"][:, :3], np.float64(nearest)[:, 1:4])


def test_the_tum_poses_match(tum):
    matched, expected, _ = tum
    batch = matched("match: linear, within: 1s")
    for own in expected["interpolated"]:
        [pose] = batch["pose"][batch["time"] == own["t_ns"]]
        np.testing.assert_allclose(pose[:3], own["position"], atol=1e-9, rtol=0)
        np.testing.assert_allclose(pose[3:] * np.sign(pose[6]), own["quaternion_xyzw"], atol=1e-9, rtol=0)
