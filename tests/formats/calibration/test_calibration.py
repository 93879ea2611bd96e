import pickle

import numpy as np
import pytest
import yaml

from sensorio.base.errors import FileError, SensorioWarning, SpecError, UsageError
from sensorio.formats.calibration.api import read_calibration

CAMERAS = "P0: 500 0 320 0 0 500 240 0 0 0 1 0\nP1: 500 0 320 -250 0 500 240 0 0 0 1 0\n"
LIDAR = "0 -1 0 0 0 0 -1 0.5 1 0 0 -1"
OBJECT = f"{CAMERAS}R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: {LIDAR}\n"
LENS = """  camera_model: pinhole
  intrinsics: [400, 410, 320, 240]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.05, 1e-05, 0]
  resolution: [640, 480]
"""
KALIBR = f"""cam0:
{LENS}  T_cam_imu: [0, -1, 0, 1, 1, 0, 0, 2, 0, 0, 1, 3, 0, 0, 0, 1]
  timeshift_cam_imu: -1.5e-3
cam1:
{LENS}  T_cam_imu: [[0, -1, 0, 0.75], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
  T_cn_cnm1: [[1, 0, 0, -0.25], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
"""
ROS = """height: 480
width: 640
distortion_model: "rational_polynomial"
D: [0.1, 0.2, 0, 0, 0.3, 0.4, 0.5, 0.6, 0, 0, 0, 0, 0, 0]
K: [400, 0, 320, 0, 410, 240, 0, 0, 1]
R: [0.8, 0, 0.6, 0, 1, 0, -0.6, 0, 0.8]
P: [500, 0, 300, -50, 0, 500, 200, 0, 0, 0, 1, 0]
binning_x: 0
roi: {x_offset: 0, y_offset: 0, height: 0, width: 0}
---
"""


@pytest.fixture
def read(tmp_path):
    def read(text, *arguments, **options):
        (tmp_path / "calib.txt").write_bytes(text.encode())
        return read_calibration(tmp_path / "calib.txt", *arguments, **options)

    return read


def plain_yaml(path):
    return yaml.safe_load(path.read_text().replace("%YAML:1.0", ""))


@pytest.mark.parametrize("kind", [None, "kitti"])
@pytest.mark.parametrize(
    "text",
    [
        pytest.param(OBJECT, id="object"),
        pytest.param(OBJECT.replace("\n", " \r\n"), id="windows"),
        pytest.param(f"{OBJECT}P2:{' 0' * 12}\nTr_imu_to_velo:\n", id="placeholders"),
        pytest.param(OBJECT.replace("R0_rect:", "R_rect").replace("Tr_velo_to_cam:", "Tr_velo_cam"), id="tracking"),
        pytest.param(f"{CAMERAS}Tr: {LIDAR}", id="odometry"),
    ],
)
def test_kitti_kinds(read, text, kind):
    calibration = read(text, kind)
    assert list(calibration.cameras) == ["cam0", "cam1"]
    assert calibration.transform("lidar", "cam1").apply([11, 2, 3]).tolist() == [-2.5, -2.5, 10]


@pytest.mark.parametrize("name", ["", "calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt"])
def test_kitti_raw_agrees_with_the_object_file_of_its_day(shared_data, name):
    raw = read_calibration(shared_data / "fusion/kitti_raw" / name)
    other = read_calibration(shared_data / "fusion/kitti_object/calib/000002.txt")
    for frame in ("lidar", "rect", "cam0", "cam3"):
        assert raw.transform("imu", frame) == other.transform("imu", frame)
    camera = raw.cameras["cam1_raw"]
    assert (camera.size, camera.distortion[4], camera.matrix[0, 0]) == ((1392, 512), -5.314062e-02, 989.5267)
    assert raw.transform("cam0_raw", "cam1_raw").translation.tolist() == [-0.537, 4.822061e-03, -1.252488e-02]


def test_kalibr_keeps_one_of_two_paths(read):
    calibration = read(KALIBR)
    assert [(link.source, link.target) for link in calibration.transforms] == [("imu", "cam0"), ("imu", "cam1")]
    assert calibration.transform("cam0", "cam1").translation.tolist() == [-0.25, 0, 0]
    assert calibration.time_shifts == {"cam0": -1_500_000}
    assert calibration.cameras["cam1"].distortion == (-0.2, 0.05, 1e-5, 0)


def test_kalibr_without_an_imu_follows_the_chain(read):
    text = "".join(line for line in KALIBR.splitlines(keepends=True) if "imu" not in line)
    assert read(text).transform("cam1", "cam0").translation.tolist() == [0.25, 0, 0]


def test_an_unknown_link_is_not_dropped_in_silence(read):
    with pytest.warns(SensorioWarning, match="'T_other' is left out"):
        read(KALIBR + "  T_other: []")


def test_real_kalibr_file(shared_data):
    path = shared_data / "fusion/calib/kalibr_uzhfpv_indoor.yaml"
    calibration = read_calibration(path)
    for name, expected in plain_yaml(path).items():
        camera = calibration.cameras[name]
        assert calibration.transform("imu", name).matrix.tolist() == expected["T_cam_imu"]
        assert camera.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist() == expected["intrinsics"]
        assert (camera.model, list(camera.distortion)) == ("fisheye", expected["distortion_coeffs"])
    assert calibration.time_shifts == {"cam0": -16684572, "cam1": -16591431}


@pytest.mark.parametrize(("name", "target"), [("", "imu"), ("cam0", "body"), ("cam0/sensor.yaml", "body")])
def test_euroc_equals_its_kalibr_file(shared_data, name, target):
    euroc = read_calibration(shared_data / "fusion/euroc" / name)
    kalibr = read_calibration(shared_data / "fusion/calib/kalibr_euroc_T_imu_cam.yaml")
    printed = plain_yaml(shared_data / "fusion/euroc/cam0/sensor.yaml")["T_BS"]["data"]
    assert euroc.transform("cam0", target).matrix.ravel().tolist() == printed
    assert kalibr.transform("cam0", "imu").matrix.ravel().tolist() == printed
    assert euroc.cameras["cam0"] == kalibr.cameras["cam0"]


def test_a_euroc_sequence_names_frames_by_folder(tmp_path):
    pose = "T_BS: {rows: 4, cols: 4, data: [1, 0, 0, 7, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]}"
    for name, text in {"imu0": f"sensor_type: imu\n{pose}", "leica0": pose, "pointcloud0": "comment: a"}.items():
        (tmp_path / "mav0" / name).mkdir(parents=True)
        (tmp_path / "mav0" / name / "sensor.yaml").write_text(text)
    assert sorted(read_calibration(tmp_path).tree.frames) == ["body", "imu", "leica0"]


def test_ros_has_a_raw_and_a_rectified_camera(read):
    calibration = read(ROS)
    raw, rectified = calibration.cameras["cam0"], calibration.cameras["cam0_rect"]
    assert (raw.model, len(raw.distortion), raw.size, raw.matrix[1, 1]) == ("rational", 8, (640, 480), 410)
    assert calibration.transform("cam0", "cam0_rect").apply([0, 0, 1]).tolist() == [0.6, 0, 0.8]
    assert rectified.project(calibration.transform("rect", "cam0_rect").apply([0, 0, 2])).pixels.tolist() == [275, 200]


def test_ros_files_from_before_models_had_names(read):
    text = ROS.replace("distortion_model", "# ").replace("K:", "camera_matrix:").replace("P:", "projection_matrix:")
    assert read(text.replace(", 0.4, 0.5, 0.6" + ", 0" * 6, "")).cameras["cam0"].model == "radial-tangential"
    with pytest.raises(SpecError, match="'distortion_model' is missing"):
        read(text)


def test_real_ros_file(shared_data):
    path = shared_data / "fusion/calib/ros_camera_info.yaml"
    cameras, expected = read_calibration(path).cameras, plain_yaml(path)
    assert cameras["cam0"].matrix.ravel().tolist() == expected["camera_matrix"]["data"]
    assert list(cameras["cam0"].distortion) == expected["distortion_coefficients"]["data"]
    assert cameras["cam0_rect"].model == "pinhole"


def test_frames_are_renamed_everywhere_and_survive_pickling(read):
    calibration = pickle.loads(pickle.dumps(read(KALIBR, frames={"cam0": "cam1", "cam1": "right"})))
    assert [camera.frame for camera in calibration.cameras.values()] == list(calibration.cameras) == ["cam1", "right"]
    assert list(calibration.time_shifts) == ["cam1"]
    assert np.array_equal(calibration.transform("imu", "cam1").translation, [1, 2, 3])


@pytest.mark.parametrize(
    ("text", "old", "new", "line", "message"),
    [
        pytest.param(OBJECT, " 0 -1\n", " 0\n", 4, "11 numbers, but needs 12", id="cut-off"),
        pytest.param(OBJECT, "0.5", "0,5", 4, "holds '0,5'", id="decimal-comma"),
        pytest.param(OBJECT, "0.5", "1e999", 4, "write a number", id="infinite"),
        pytest.param(OBJECT, "R0_rect: 1", "R0_rect: -1", 3, "reflect|mirror", id="reflection"),
        pytest.param(OBJECT, "P1", "P0", 2, "already given on line 1", id="repeated-key"),
        pytest.param(OBJECT, "R0_rect", "R1_rect", 1, "'R0_rect' is missing", id="no-rectification"),
        pytest.param(KALIBR, "-0.25", "0.25", 16, "differ from this one by 0.5 m", id="inverted-link"),
        pytest.param(KALIBR, "pinhole", "omni", 2, "'omni', which is not supported", id="omni"),
        pytest.param(KALIBR, "radtan", "fov", 4, "'fov' is not supported", id="fov"),
        pytest.param(KALIBR, "[1, 0, 0, 2]", "[1, 0, 0]", 15, "this row has 3", id="ragged"),
        pytest.param(KALIBR, "640", "640.5", 6, "whole numbers", id="size"),
        pytest.param(KALIBR, "410,", "410, [", 3, "YAML", id="syntax"),
        pytest.param(ROS, "rational_polynomial", "plumb_bob", 4, "14 distortion terms", id="too-many-terms"),
        pytest.param(ROS, "400, 0, 320, 0, 410, 240, 0, 0, 1", "0," * 9, 5, "uncalibrated", id="uncalibrated"),
        pytest.param(ROS, "binning_x: 0", "binning_x: 2", 8, "not supported", id="binned"),
    ],
)
def test_mistakes_give_their_line(read, tmp_path, text, old, new, line, message):
    with pytest.raises(SpecError, match=message) as caught:
        read(text.replace(old, new, 1))
    assert caught.value.file == str(tmp_path / "calib.txt")
    assert caught.value.line in ((line, line + 1) if message == "YAML" else (line,))


@pytest.mark.parametrize(
    ("text", "options", "error", "message"),
    [
        ("a: 1", {}, UsageError, "cannot tell"),
        (KALIBR + "T_BS: []", {}, UsageError, "one of kalibr, euroc"),
        (KALIBR, {"format": "kitti"}, UsageError, "cannot tell"),
        (KALIBR, {"format": "kalibre"}, UsageError, "did you mean 'kalibr'"),
        (KALIBR, {"format": "ros"}, SpecError, "'image_width' is missing"),
        (KALIBR, {"format": "nuscenes"}, FileError, "not a folder of nuScenes tables"),
        (OBJECT, {"format": "kitti-odometry"}, SpecError, "read this one as kitti-object"),
        (KALIBR, {"frames": {"imu0": "a"}}, UsageError, "did you mean 'imu'"),
        (KALIBR, {"frames": {"cam0": "cam1"}}, UsageError, "both 'cam0' and 'cam1'"),
        (KALIBR, {"scene": "a"}, UsageError, "scene is for the format nuscenes"),
        (KALIBR, {"image_size": (1, 2)}, UsageError, "640 x 480"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_what_cannot_be_meant_is_refused(read, text, options, error, message):
    with pytest.raises(error, match=message):
        read(text, **options)
