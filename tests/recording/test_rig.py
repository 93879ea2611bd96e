import numpy as np
import pytest
import yaml

from sensorio.base.errors import SpecError
from tests.recording import scene_rig as rig

INPUTS = {
    "points": {"stream": "lidar", "min_range": 1, "dtype": "float64"},
    "image": {"stream": "eye0", "match": "nearest", "within": "30ms"},
}
CHAIN = {"path": "camchain.yaml", "format": "kalibr", "frames": {"imu": "base"}}
LIDAR = [rig.mount("lidar")]


@pytest.fixture
def folder(tmp_path):
    turn, place = rig.MOUNTS["cam0"]
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = turn.inv().as_matrix(), -turn.inv().apply(place)
    camera = {"camera_model": "pinhole", "intrinsics": [90, 92, 79, 58], "resolution": [160, 120]}
    lens = {"distortion_model": "radtan", "distortion_coeffs": [0, 0, 0, 0]}
    chain = {"cam0": camera | lens | {"T_cam_imu": matrix.tolist(), "timeshift_cam_imu": -0.008}}
    (tmp_path / "camchain.yaml").write_text(yaml.safe_dump(chain))
    return rig.write_rig(tmp_path)


def test_a_kalibr_chain_with_its_time_shift_and_a_mount_in_the_spec(folder):
    (folder / "scan.yaml").write_text(rig.SPEC + yaml.safe_dump({"transforms": LIDAR}))
    batch = rig.load(folder, INPUTS, calibration=[CHAIN], transforms=None, cameras=None)
    assert batch["age"]["image"].tolist() == [25 * rig.MS] * 6
    found = rig.project(batch["calibration"]["image"]["lidar_to_image"][1], batch["points"][1])
    assert found == pytest.approx(rig.pixels("cam0", 175), abs=1e-6, rel=0)


@pytest.mark.parametrize(
    ("options", "message", "line"),
    [
        pytest.param({"calibration": CHAIN, "cameras": None}, "close a cycle", "from: cam0", id="cycle-with-a-file"),
        pytest.param(
            {"transforms": [*LIDAR, rig.mount("lidar", "world")]}, "close a cycle", "from: lidar", id="cycle-with-poses"
        ),
        pytest.param({"calibration": CHAIN, "transforms": LIDAR}, "already calibrated", "cam0", id="camera-twice"),
        pytest.param({"calibration": "lost.yaml"}, "no calibration at", "lost", id="no-file"),
        pytest.param({"calibration": CHAIN | {"frames": {"imu0": "a"}}}, "did you mean 'imu'", "camchain", id="rename"),
        pytest.param({"calibration": CHAIN | {"scene": "a"}}, "for the format nuscenes", "camchain", id="other-option"),
        pytest.param({"calibration": CHAIN | {"format": "kalbr"}}, "did you mean 'kalibr'", "kalbr", id="format"),
        pytest.param({"cameras": {"cam0": {"intrinsics": [1, 2, 3]}}}, "has 3 numbers", "intrinsics", id="intrinsics"),
        pytest.param(
            {"cameras": {"cam0": {"intrinsics": [1] * 4, "distortion": [1] * 4}}},
            "which model",
            "intrinsics",
            id="no-model",
        ),
    ],
)
def test_mistakes_have_their_line(folder, options, message, line):
    with pytest.raises(SpecError, match=message) as caught:
        rig.samples_of(rig.describe(folder, INPUTS, **options))
    assert caught.value.file.endswith("drive.yaml")
    assert line in caught.value.problems[0].place.source
