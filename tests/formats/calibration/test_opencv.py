import cv2
import numpy as np
import pytest

from sensorio.base.errors import SensorioWarning, SpecError
from sensorio.formats.calibration.api import read_calibration

MATRIX = np.array([[400.1, 0, 320.2], [0, 410.3, 240.4], [0, 0, 1]])
TERMS = np.array([-0.2, 0.05, 1e-5, -2e-4, 0.01, 0.02, 0.003, 0.004, 0, 0, 0, 0, 0, 0])
TURN = np.array([[0.01], [-0.03], [0.02]])
POINTS = np.array([[0.3, -0.2, 2.0], [-0.5, 0.4, 3.0]])
ORB = "%YAML:1.0\nCamera.width: 640\nCamera.height:480\n" + "".join(
    f"Camera{side}.{key}: {value}\n"
    for side in "12"
    for key, value in {"fx": 400, "fy": 410, "cx": 3, "cy": 2, "k1": 0.1, "k2": 0.2, "k3": 0.3, "k4": 0}.items()
)
OLD_ORB = "".join(line.replace("Camera1", "Camera") + "\n" for line in ORB.splitlines() if "Camera2" not in line)
SHIFT = "!!opencv-matrix\n  rows: 3\n  cols: 4\n  dt: f\n  data:[1,0,0,0.1, 0,1,0,0, 0,0,1,0]\n"


def stored(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for key, value in values.items():
        storage.write(key, value)
    storage.release()
    return path


@pytest.mark.parametrize(
    ("name", "count", "extra", "options", "model"),
    [
        ("a.yml", 5, {}, {}, "radial-tangential"),
        ("a.json", 5, {}, {}, "radial-tangential"),
        ("a.yml", 14, {}, {}, "rational"),
        ("a.yml", 4, {"fisheye_model": 1}, {}, "fisheye"),
        ("a.yml", 4, {"fisheye_model": 0}, {}, "radial-tangential"),
        ("a.yml", 4, {}, {"distortion": "fisheye"}, "fisheye"),
    ],
)
def test_one_camera_projects_like_opencv(tmp_path, name, count, extra, options, model):
    terms = TERMS[:count]
    values = {"calibration_time": "Fri 12:00", "image_width": 640, "image_height": 480, "points": np.ones((2, 2, 2))}
    path = stored(tmp_path / name, camera_matrix=MATRIX, distortion_coefficients=terms, **values, **extra)
    camera = read_calibration(path, **options).cameras["cam0"]
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    expected = project(POINTS[:, None], np.zeros(3), np.zeros(3), MATRIX, terms)[0][:, 0]
    assert (camera.model, camera.size) == (model, (640, 480))
    np.testing.assert_allclose(camera.project(POINTS).pixels, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("a.yml", {"K": MATRIX, "D": TERMS[:4]}, "two models of four terms"),
        ("a.yml", {"K": MATRIX, "D": TERMS + 0.1}, "thin-prism"),
        ("a.yml", {"K": MATRIX, "D": TERMS[:5], "dist": TERMS[:5]}, "the same thing"),
        ("a.yml", {"K": MATRIX}, "'distortion_coefficients' is missing"),
        ("a.yml", {"K": MATRIX.T.copy(), "D": TERMS[:5]}, "the matrix of camera"),
        ("a.xml", {"K": MATRIX}, "XML"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, name, values, message):
    with pytest.raises(SpecError, match=message):
        read_calibration(stored(tmp_path / name, **values))


@pytest.mark.parametrize(("unit", "scale"), [(None, 1), ("mm", 1000)])
def test_the_stereo_sample(tmp_path, unit, scale):
    terms, rotation, shift = TERMS[None, :5], cv2.Rodrigues(TURN)[0], np.array([[-0.12], [0.002], [0.001]])
    r1, r2, p1, p2, *_ = cv2.stereoRectify(MATRIX, terms, MATRIX, terms, (640, 480), rotation, shift * scale)
    stored(tmp_path / "intrinsics.yml", M1=MATRIX, D1=terms, M2=MATRIX, D2=terms)
    stored(tmp_path / "extrinsics.yml", R=rotation, T=shift * scale, R1=r1, R2=r2, P1=p1, P2=p2)
    calibration = read_calibration(tmp_path, length_unit=unit)
    raw = cv2.projectPoints(POINTS, TURN, shift, MATRIX, terms)[0][:, 0]
    rectified = np.c_[POINTS @ r1.T * scale, [1, 1]] @ p2.T
    for frame, expected in (("cam1", raw), ("cam1_rect", rectified[:, :2] / rectified[:, 2:])):
        pixels = calibration.cameras[frame].project(calibration.transform("cam0", frame).apply(POINTS)).pixels
        np.testing.assert_allclose(pixels, expected, rtol=0, atol=1e-9)
    if unit:
        with pytest.raises(SpecError, match="length_unit"):
            read_calibration(tmp_path)


def test_real_orb_slam_file_equals_what_opencv_reads(shared_data):
    path = shared_data / "fusion/calib/opencv_euroc_stereo.yaml"
    calibration, storage = read_calibration(path), cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    for side, frame in (("LEFT", "cam0"), ("RIGHT", "cam1")):
        k, d, r, p = (storage.getNode(f"{side}.{key}").mat() for key in "KDRP")
        camera, rectified = calibration.cameras[frame], f"{frame}_rect"
        assert (camera.matrix.tolist(), [list(camera.distortion)], camera.size) == (k.tolist(), d.tolist(), (752, 480))
        assert np.array_equal(calibration.transform(frame, rectified).rotation, r)
        rebuilt = calibration.cameras[rectified].matrix @ calibration.transform("rect", rectified).matrix[:3]
        np.testing.assert_allclose(rebuilt, p, rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "model", "terms", "links"),
    [
        pytest.param(
            f'{ORB}Camera.type: "KannalaBrandt8"\nStereo.T_c1_c2: {SHIFT}IMU.T_b_c1: {SHIFT}',
            *("fisheye", (0.1, 0.2, 0.3, 0), [("cam1", "cam0"), ("cam0", "imu")]),
            id="fisheye-inertial",
        ),
        pytest.param(f"{ORB}Camera.type: Rectified\nStereo.b: 0.1", "pinhole", (), [("cam1", "cam0")], id="rectified"),
        pytest.param(
            f"{OLD_ORB}Camera.p1: 0.4\nCamera.p2: 0.5\nCamera.bf: 40",
            *("radial-tangential", (0.1, 0.2, 0.4, 0.5, 0.3), [("cam1", "cam0")]),
            id="baseline-times-fx",
        ),
        pytest.param(
            f"{OLD_ORB}Camera.p1: 0.4\nCamera.p2: 0.5\nCamera.bf: 40\nDepthMapFactor: 5000",
            *("radial-tangential", (0.1, 0.2, 0.4, 0.5, 0.3), []),
            id="depth-camera",
        ),
    ],
)
def test_orb_slam_settings(tmp_path, text, model, terms, links):
    (tmp_path / "a.yaml").write_text(text)
    calibration = read_calibration(tmp_path / "a.yaml")
    cameras = [(camera.model, camera.distortion, camera.size) for camera in calibration.cameras.values()]
    assert cameras == [(model, terms, (640, 480))] * (2 if links else 1)
    assert [(link.source, link.target) for link in calibration.transforms] == links
    assert all(link.translation.tolist() == [0.1, 0, 0] for link in calibration.transforms)


def test_an_autoware_camera_is_read_without_its_doubtful_extrinsic(tmp_path):
    values = {"CameraMat": MATRIX, "DistCoeff": TERMS[:4], "DistModel": "equidistant", "ImageSize": np.int32([64, 48])}
    with pytest.warns(SensorioWarning, match="CameraExtrinsicMat.*direction"):
        camera = read_calibration(stored(tmp_path / "a.yml", CameraExtrinsicMat=np.eye(4), **values)).cameras["cam0"]
    assert (camera.model, camera.size, camera.matrix.tolist()) == ("fisheye", (64, 48), MATRIX.tolist())


def test_a_rational_term_counts_when_k4_is_zero(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(OLD_ORB + "\t# by hand\nCamera.p1: 0\nCamera.p2: 0\nCamera.k5: 0.5\nCamera.k6: 0\n")
    assert read_calibration(path).cameras["cam0"].distortion == (0.1, 0.2, 0, 0, 0.3, 0, 0.5, 0)


@pytest.mark.parametrize(("model", "terms"), [("plumb_bob", []), ("rational_polynomial", [0] * 5)])
def test_a_ros_camera_with_no_terms_is_a_pinhole(tmp_path, model, terms):
    path = tmp_path / "a.yaml"
    path.write_text(f"width: 64\nheight: 48\ndistortion_model: {model}\nD: {terms}\nK: {MATRIX.ravel().tolist()}\n")
    assert read_calibration(path, "ros").cameras["cam0"].model == "pinhole"
