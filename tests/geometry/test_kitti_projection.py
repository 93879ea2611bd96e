import json

import numpy as np
import pytest

from sensorio.formats.calibration.api import read_calibration


@pytest.fixture(scope="module")
def frame(shared_data):
    folder = shared_data / "fusion/kitti_object"
    points = np.fromfile(folder / "velodyne/000002.bin", "<f4").reshape(-1, 4)[:, :3]
    return folder, points, json.loads((folder / "000002.projection.expected.json").read_text())


@pytest.mark.parametrize("file", ["kitti_object/calib/000002.txt", "kitti_raw"])
def test_lidar_lands_on_the_expected_pixels(frame, file):
    folder, points, expected = frame
    size = expected["image_width"], expected["image_height"]
    calibration = read_calibration(folder.parent / file, image_size=None if file == "kitti_raw" else size)
    camera = calibration.cameras["cam2"]
    pixels, depth, _ = camera.project(calibration.transform("lidar", "cam2").apply(points))
    rectified = calibration.transform("lidar", "rect").apply(points)
    assert camera.size == size
    for point in expected["points"]:
        index = point["index"]
        assert pixels[index] == pytest.approx([point["u"], point["v"]], abs=1e-6)
        assert (depth[index], rectified[index, 2]) == pytest.approx((point["depth"], point["z_rect"]), abs=1e-9)
    assert ((pixels >= 0) & (pixels < size)).all(axis=1).sum() == expected["in_image"]


def test_boxes_hold_the_expected_points(frame):
    folder, points, expected = frame
    rectified = read_calibration(folder / "calib/000002.txt").transform("lidar", "rect").apply(points)
    counts = []
    for line in (folder / "label_2/000002.txt").read_text().splitlines():
        height, width, length, *bottom, angle = map(float, line.split()[8:])
        x, y, z = (rectified - bottom).T
        along, across = x * np.cos(angle) - z * np.sin(angle), x * np.sin(angle) + z * np.cos(angle)
        counts.append(((abs(along) <= length / 2) & (abs(across) <= width / 2) & (y <= 0) & (y >= -height)).sum())
    assert counts == [box["points_inside"] for box in expected["boxes"]]
