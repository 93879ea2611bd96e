import json

import cv2
import numpy as np
import pytest
from PIL import Image

from sensorio.base.errors import GeometryError, SpecError
from tests.recording import scene_rig as rig
from tests.recording.scene_rig import K, describe, load, pixels, project, spots

POINTS = {"stream": "lidar", "to_frame": "base", "min_range": 1}
NEAREST = {"match": "nearest", "within": "30ms"}
ONE, BOTH = {"stream": "eye0"} | NEAREST, {"streams": ["eye0", "eye1"]} | NEAREST
TERMS = [-0.25, 0.05, 0.002, -0.001]
LENS = {"cam0": {"intrinsics": [90, 92, 79, 58], "model": "plumb_bob", "distortion": TERMS}}


@pytest.fixture
def folder(tmp_path):
    return rig.write_rig(tmp_path)


def fill(folder, frame, image):
    for path in (folder / frame).iterdir():
        Image.fromarray(image).save(path)


@pytest.mark.parametrize("frame", ["lidar", "base", "world"])
def test_matrices_follow_the_motion_between_the_sensors(folder, frame):
    batch = load(folder, {"points": POINTS | {"to_frame": frame, "sweeps": 2, "dtype": "float64"}, "images": BOTH})
    calibration = batch["calibration"]["images"]
    assert batch["images"].shape == (5, 2, 3, 120, 160)
    assert batch["age"]["images"].tolist() == [[17 * rig.MS, -23 * rig.MS]] * 5
    assert {own.dtype for own in calibration.values()} == {np.dtype(np.float64)}
    for points, matrices, ms in zip(batch["points"], calibration["lidar_to_image"], batch["ms"], strict=True):
        for matrix, camera, shot in zip(matrices, rig.SHOTS, (ms - 17, ms + 23), strict=True):
            assert project(matrix, points) == pytest.approx(np.tile(pixels(camera, shot), (2, 1)), abs=1e-6, rel=0)


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize("size", ["101x53", "200x190"])
def test_points_land_on_their_spots_after_resizing(folder, fit, size):
    batch = load(folder, {"points": POINTS, "images": ONE | {"size": size, "fit": fit}})
    assert "x".join(map(str, batch["images"].shape[:1:-1])) == size
    matrix = batch["calibration"]["images"]["lidar_to_image"][2]
    assert project(matrix, batch["points"][2]) == pytest.approx(spots(batch["images"][2]), abs=0.03)


@pytest.mark.parametrize("undistort", [True, False])
def test_a_lens(folder, undistort):
    distorted = cv2.projectPoints(rig.seen("cam0", 583), np.zeros(3), np.zeros(3), K, np.array(TERMS))[0][:, 0]
    rig.write_image(folder, "cam0", 583, distorted)
    batch = load(folder, {"points": POINTS, "images": ONE | {"undistort": undistort}}, cameras=LENS)
    calibration = {key: own[-1] for key, own in batch["calibration"]["images"].items()}
    assert spots(batch["images"][-1]) == pytest.approx(pixels("cam0", 583) if undistort else distorted, abs=0.15)
    assert ("lidar_to_image" in calibration) == undistort
    if not undistort:
        assert (calibration["distortion"].tolist(), calibration["fisheye"]) == ([*TERMS, 0, 0, 0, 0], False)


@pytest.mark.parametrize(
    ("stored", "keys", "dtype", "expected"),
    [
        pytest.param(np.uint8([255, 51, 0]), {}, "float32", [1, 0.2, 0], id="default"),
        pytest.param(np.uint8([255, 51, 0]), {"dtype": "uint8"}, "uint8", [255, 51, 0], id="uint8"),
        pytest.param(
            np.uint8([255, 51, 0]),
            {"normalize": "imagenet"},
            "float32",
            [0.515 / 0.229, -0.256 / 0.224, -0.406 / 0.225],
            id="imagenet",
        ),
        pytest.param(
            np.uint8([255, 51, 0]),
            {"normalize": {"mean": 0.5, "std": [1, 0.5, 2]}},
            "float32",
            [0.5, -0.6, -0.25],
            id="own",
        ),
        pytest.param(np.uint16(60001), {}, "float32", [60001], id="depth-counts"),
        pytest.param(np.uint16(7500), {"scale": "1/5000"}, "float32", [1.5], id="depth-metres"),
    ],
)
def test_values(folder, stored, keys, dtype, expected):
    fill(folder, "cam0", np.full((120, 160, *stored.shape), stored))
    images = load(folder, {"images": ONE | keys})["images"]
    assert (images.dtype, images[0, :, 5, 5].tolist()) == (dtype, pytest.approx(expected))


def test_depths_are_never_blended(folder):
    fill(folder, "cam0", np.random.default_rng(0).choice(np.uint16([0, 1000, 9000]), (120, 160)))
    assert set(load(folder, {"depth": ONE | {"size": "70x50"}}, cameras=LENS)["depth"].ravel()) == {0, 1000, 9000}


def test_a_masked_camera_is_zero_with_nan_matrices(folder):
    images = BOTH | {"within": "20ms", "normalize": "imagenet"}
    batch = load(folder, {"points": POINTS, "images": images}, sample={"incomplete": "mask"})
    assert batch["valid"]["images"].tolist() == batch["images"].any(axis=(2, 3, 4)).tolist() == [[True, False]] * 6
    for matrices in batch["calibration"]["images"].values():
        assert np.isfinite(matrices[:, 0]).all()
        assert np.isnan(matrices[:, 1]).all()


def test_an_image_with_no_pose_is_incomplete(folder):
    rig.write_poses(folder, range(90, 611, 10))
    assert load(folder, {"points": POINTS, "images": BOTH})["ms"] == [200, 300, 400, 500]


def test_choosing_the_points(folder):
    inputs = {"points": POINTS, "raw": {"stream": "lidar", "min_range": 1}, "a": ONE | {"points": "raw"}}
    batch = load(folder, inputs | {"b": ONE | {"points": "none"}, "c": ONE | {"calibrated": False}})
    assert project(batch["calibration"]["a"]["lidar_to_image"][0], batch["raw"][0]) == pytest.approx(pixels("cam0", 83))
    assert list(batch["calibration"]["b"]) == ["intrinsics"]
    assert "c" not in batch["calibration"]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        pytest.param(
            {"i": ONE},
            {"cameras": {"cam0": {"matrix": K.tolist(), "size": "320x240"}}},
            "calibrated for 320x240",
            id="size",
        ),
        pytest.param({"i": ONE}, {"streams": {"eye0": {"frame": "cam_0"}}}, "did you mean 'cam0'", id="no-such-camera"),
        pytest.param(
            {"i": ONE, "p": POINTS}, {"transforms": [rig.mount("lidar")]}, "under 'transforms'", id="unconnected"
        ),
        pytest.param({"i": ONE, "p": POINTS, "q": POINTS}, {}, "choose with points: p", id="two-clouds"),
        pytest.param({"i": ONE | {"points": "x"}}, {}, "no cloud input 'x'", id="no-such-cloud"),
        pytest.param({"i": ONE | {"fit": "crop"}}, {}, "no 'size'", id="fit-without-size"),
        pytest.param({"i": ONE | {"size": 224}}, {}, "such as 704x256", id="one-side"),
        pytest.param(
            {"i": ONE | {"dtype": "uint8", "normalize": "imagenet"}}, {}, "uint8 cannot", id="uint8-normalized"
        ),
        pytest.param({"i": ONE | {"normalize": {"mean": 123, "std": 58}}}, {}, "by 255", id="mean-of-bytes"),
        pytest.param({"i": ONE | {"normalize": {"mean": [0, 0], "std": 1}}}, {}, "3 channels", id="two-means"),
        pytest.param({"i": {"streams": ["eye0", "lidar"]} | NEAREST}, {}, "lidar|one kind", id="mixed-kinds"),
    ],
)
def test_mistakes_show_on_opening(folder, inputs, options, message):
    with pytest.raises(SpecError, match=message):
        rig.samples_of(describe(folder, inputs, **options))


def test_a_later_image_of_another_size_is_an_error(folder):
    Image.new("RGB", (80, 60)).save(max((folder / "cam0").iterdir()))
    with pytest.raises(GeometryError, match="image 5 of stream 'eye0' is 80x60"):
        load(folder, {"images": ONE | {"size": "32x32"}})


def test_kitti(shared_data, tmp_path):
    data = shared_data / "fusion" / "kitti_object"
    (tmp_path / "kitti.yaml").write_text(f"""
sensorio: 1
streams:
  lidar: {{path: "{data.as_posix()}/velodyne/*.bin", spec: kitti-lidar}}
  image: {{path: "{data.as_posix()}/image_2/*.png", frame: cam2}}
calibration: {{path: "{data.as_posix()}/calib/000002.txt"}}
sample: {{on: lidar, inputs: {{points: {{stream: lidar}}, image: {{match: index, dtype: uint8}}}}}}
""")
    batch, expected = (
        rig.batch_of(tmp_path / "kitti.yaml"),
        json.loads((data / "000002.projection.expected.json").read_text()),
    )
    points, matrix = batch["points"][0], batch["calibration"]["image"]["lidar_to_image"][0]
    found, depth = project(matrix, points), points[:, :3] @ matrix[2, :3] + matrix[2, 3]
    for point in expected["points"]:
        assert [*found[point["index"]], depth[point["index"]]] == pytest.approx(
            [point["u"], point["v"], point["depth"]], abs=1e-8, rel=0
        )
    assert ((depth > 0) & ((found >= 0) & (found < (1242, 375))).all(axis=1)).sum() == expected["in_image"]
    assert np.array_equal(batch["image"][0], cv2.imread(str(data / "image_2/000002.png"))[..., ::-1].transpose(2, 0, 1))
