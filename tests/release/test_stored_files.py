"""Files of release 0.1 open with their values. If one does not, mend the code: the files never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sensorio
import sensorio.torch
from sensorio.cache.image_folder.reader import open_images

FILES = Path(__file__).parents[1] / "fixtures" / "release-0.1"
ACCEL = [[0, 0, 0], [1, -2, 3], [2, -4, 6]]


@pytest.fixture
def copy(tmp_path):
    """Opening a cache writes to it. Like a checkout, the copy has new times and inodes."""
    return shutil.copytree(FILES, tmp_path / "copy", copy_function=shutil.copyfile)


def arrays_in(folder):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in folder.rglob("*.npy")}


@pytest.mark.parametrize("path", sorted(FILES.glob("specs/*.yaml")), ids=lambda path: path.stem)
def test_a_spec_loads(path):
    assert f"name: {sensorio.load_spec(path).name}\n" in path.read_text(encoding="utf-8")


def test_specs_give_the_values_that_they_gave():
    imu = sensorio.read_table(FILES / "imu.bin", FILES / "specs/imu.yaml")
    np.testing.assert_allclose(imu["accel"], ACCEL)
    np.testing.assert_allclose(imu["temp"], [np.nan, 21.5, 21.5])
    ack = sensorio.read_table(bytes.fromhex("b562 0501 0200 0601 0f38"), FILES / "specs/ubx.yaml")
    assert (ack.name, [ack[name][0] for name in ack]) == ("ACK-ACK", [6, 1])


def test_a_recording_cache_is_rebuilt_by_the_present_decoders(copy):
    before = arrays_in(copy)
    dataset = sensorio.torch.SampleDataset(
        copy / "drive.yaml", cache=copy / "drive-cache", statistics=copy / "statistics.json"
    )
    last = dataset[2]
    np.testing.assert_allclose(last["imu"], np.array([1, -1, 1]) * 1.5**0.5, rtol=1e-6)
    assert last["lidar"][:, :3].tolist() == [[2, 3, 6], [2.5, 3.5, 6.5]]
    assert last["front"].tolist() == [[[level] * 4] * 2 for level in (2, 100, 200)]
    recording = sensorio.Recording(copy / "drive.yaml", cache=copy / "drive-cache")
    np.testing.assert_allclose(recording["imu"]["accel"], ACCEL)
    assert recording.load("lidar", 1)["ring"].tolist() == [7, 65535]
    assert {path.parts[-3].partition("-")[0] for path in before} >= {"imu", "lidar", "front_images"}
    assert not any(path.exists() for path in before if "drive-cache" in path.parts)


def test_an_image_folder_cache_opens(copy):
    images = open_images(copy / "front-cache")
    assert (images.names, images.original_sizes.tolist()) == (["000.png", "100.png", "200.png"], [[8, 4]] * 3)
    assert images[1].tolist() == [[[1, 100, 200]] * 4] * 2


def test_statistics_load():
    entry = sensorio.Statistics.load(FILES / "statistics.json")["imu"]
    np.testing.assert_allclose([entry["mean"], entry["std"]], [np.mean(ACCEL, 0), np.std(ACCEL, 0)])


@pytest.mark.parametrize("name", ["noted.pcd", "noted.ply"])
def test_a_written_cloud_has_its_notes(name):
    cloud = sensorio.read_cloud(FILES / name)
    assert (cloud.frame, cloud.time, cloud.header["site"]) == ("lidar", 2**60 + 1, "Süd")
    assert (cloud.xyz.tolist(), cloud["ring"].tolist()) == ([[0, 1, 2], [0.5, 1.5, 2.5]], [7, 65535])
    assert cloud.point_times.tolist() == [2**60, 2**60 + 3]
    [mount] = cloud.transforms
    assert (mount.source, mount.target, mount.matrix[0].tolist()) == ("lidar", "base", [0, -1, 0, 1])


def test_a_capture_of_sensors_gives_the_samples_that_were_seen_live():
    log, times = sensorio.read(FILES / "run.sio"), np.arange(0, 400, 20)
    np.testing.assert_allclose(log["a/it"]["x"], np.sin(2 * times + 1), rtol=1e-6)
    assert len(log["b/it"]) == len(times)
    samples = list(sensorio.torch.SampleDataset(FILES / "cell.yaml"))
    seen = json.loads((FILES / "seen-live.json").read_text())
    assert [int(own["time"]) for own in samples] == seen["time"]
    assert [bool(own["valid"]["b"]) for own in samples] == seen["valid"]
    assert not all(seen["valid"])  # Only the deadlines tell that these rows came too late.
