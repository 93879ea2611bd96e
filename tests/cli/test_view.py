import json
import sys
from unittest import mock

import numpy as np
import pytest
from PIL import Image

PLY = (
    "ply\nformat ascii 1.0\nelement vertex 3\n"
    + "".join(f"property double {name}\n" for name in "xyz")
    + "".join(f"property uchar {name}\n" for name in ("red", "green", "blue", "ring"))
    + "end_header\n0 0 2 255 0 0 1\n1 0.5 4 0 255 0 2\nnan 0 0 0 0 255 3\n"
)
CAMERA = """image_width: 64
image_height: 48
camera_name: front
camera_matrix: {rows: 3, cols: 3, data: [40, 0, 32, 0, 40, 24, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0, 0, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [40, 0, 32, 0, 0, 40, 24, 0, 0, 0, 1, 0]}
"""
OVERLAY = "a.ply --image front.png --calibration front.yaml -o out.png"
NEAR, FAR = [90, 80, 230], [250, 60, 40]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    (tmp_path / "a.ply").write_text(PLY)
    (tmp_path / "a.bin").write_bytes(bytes(80))
    (tmp_path / "front.yaml").write_text(CAMERA)
    Image.fromarray(np.full((48, 64), 4095, np.uint16)).save(tmp_path / "front.png")
    Image.new("RGB", (32, 24)).save(tmp_path / "small.png")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)


def written():
    with Image.open("out.png") as picture:
        return np.asarray(picture)


@pytest.mark.parametrize(
    ("arguments", "has_rgb"),
    [("a.ply", True), ("-", True), ("a.ply --color rgb", True), ("a.ply --color ring", False)],
)
def test_a_picture_needs_no_open3d(run, monkeypatch, arguments, has_rgb):
    monkeypatch.setitem(sys.modules, "open3d", None)
    assert run("view", *arguments.split(), "-o", "out.png", stdin=PLY.encode()) == (
        0,
        "",
        "Wrote out.png: 3 points from above\n",
    )
    assert [(written() == color).all(axis=2).any() for color in ([255, 0, 0], FAR)] == [has_rgb, not has_rgb]


def test_points_land_on_their_pixels(run):
    assert run("view", *OVERLAY.split(), "--frame", "cam0", "--camera", "cam0").status == 0
    assert (written()[24, 32].tolist(), written()[29, 42].tolist()) == (NEAR, FAR)


def test_the_kitti_overlay_covers_the_expected_pixels(run, shared_data):
    folder = shared_data / "fusion/kitti_object"
    image = folder / "image_2/000002.png"
    options = ("--image", image, "--calibration", folder / "calib/000002.txt", "--camera", "cam2", "-o", "out.png")
    assert run("view", folder / "velodyne/000002.bin", "--spec", "kitti-lidar", *options).status == 0
    with Image.open(image) as original:
        changed = (written() != np.asarray(original)).any(axis=2)
    points = json.loads((folder / "000002.projection.expected.json").read_text())["points"]
    assert all(changed[round(point["v"]), round(point["u"])] for point in points)
    assert not changed[60:90].any()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        pytest.param("logs/velodyne/vlp16_gps.pcap --index 0", "Wrote out.png: cloud 0 of", id="pcap"),
        pytest.param("logs/velodyne/vlp16_gps.pcap --index 99", "give an --index from 0 to", id="past-the-end"),
        pytest.param("fusion/mcap/ouster_os1_excerpt.mcap", "cloud 0 of", id="mcap"),
        pytest.param("fusion/mcap/tf_example.bag", "has no topic of point clouds", id="no-clouds"),
    ],
)
def test_one_cloud_of_a_series(run, shared_data, arguments, message):
    file, *options = arguments.split()
    assert message in run("view", shared_data / file, *options, "-o", "out.png").err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        pytest.param("a.ply -o small.png", 1, "--force", id="exists"),
        pytest.param(OVERLAY.replace("out.png", "front.png --force"), 1, "would replace the input", id="over-an-input"),
        pytest.param("a.ply -o out.jpg", 2, "PNG", id="not-png"),
        pytest.param("a.ply -o out.png --color rnig", 1, "did you mean 'ring'", id="no-such-field"),
        pytest.param("a.ply -o out.png --index 1", 1, "leave out --index", id="not-a-series"),
        pytest.param("a.bin -o out.png", 1, "--spec kitti-lidar", id="no-spec"),
        pytest.param("a.ply --image front.png", 2, "--calibration", id="half-an-overlay"),
        pytest.param(f"{OVERLAY} --camera cma0", 1, "did you mean 'cam0'", id="no-such-camera"),
        pytest.param(f"{OVERLAY} --camera cam0", 1, "--frame", id="no-such-frame"),
        pytest.param(OVERLAY.replace("front.png", "small.png --camera cam0"), 1, "calibrated at 64 x 48", id="resized"),
        pytest.param(OVERLAY.replace("front.png", "a.bin"), 1, "a.bin: this is no JPEG", id="not-a-picture"),
    ],
)
def test_refusals(run, tmp_path, arguments, status, message):
    result = run("view", *arguments.split())
    assert (result.status, message in result.err) == (status, True)
    assert not (tmp_path / "out.png").exists()


def test_without_a_display_it_suggests_a_picture(run, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    result = run("view", "a.ply")
    assert (result.status, "no display" in result.err, "-o out.png" in result.err) == (1, True, True)


def test_a_display_that_cannot_be_opened_is_not_waited_for(run, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("DISPLAY", "mocked:0")
    monkeypatch.setattr(
        "sensorio.geometry.open3d.viewer.ctypes", mock.Mock(**{"CDLL.return_value.XOpenDisplay.return_value": None})
    )
    monkeypatch.setattr("sensorio.geometry.open3d.viewer.load_open3d", mock.Mock())
    assert "DISPLAY=mocked:0 cannot be opened" in run("view", "a.ply").err


def test_the_window_gets_finite_points_about_their_middle(run, monkeypatch):
    window = mock.Mock(**{"poll_events.side_effect": [True, False]})
    monkeypatch.setattr("open3d.visualization.Visualizer", lambda: window)
    monkeypatch.setattr("sensorio.geometry.open3d.viewer.check_display", lambda: None)
    assert run("view", "a.ply").status == 0
    (shown,) = window.add_geometry.call_args.args
    assert np.asarray(shown.points).tolist() == [[-0.5, -0.25, -1], [0.5, 0.25, 1]]
    assert np.asarray(shown.colors).tolist() == [[1, 0, 0], [0, 1, 0]]
    window.destroy_window.assert_called_once()
