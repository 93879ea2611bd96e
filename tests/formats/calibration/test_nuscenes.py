import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sensorio.base.errors import SpecError, UsageError
from sensorio.formats.calibration.api import read_calibration


@pytest.fixture
def tables(tmp_path):
    """Two scenes of two logs. In scene n, the lidar is n metres up and the vehicle 10 n metres east, at n seconds."""
    still = [1, 0, 0, 0]
    makers = {
        "log": lambda n: {"logfile": f"drive-{n}"},
        "scene": lambda n: {"name": f"scene-000{n}", "log_token": f"log{n}"},
        "sample": lambda n: {"scene_token": f"scene{n}"},
        "sensor": lambda n: {"channel": "LIDAR_TOP"},
        "calibrated_sensor": lambda n: {"sensor_token": "sensor1", "translation": [0, 0, n], "rotation": still},
        "ego_pose": lambda n: {"translation": [10 * n, 0, 0], "rotation": still},
        "sample_data": lambda n: (
            {"timestamp": n * 10**6, "width": 0, "height": 0}
            | {f"{table}_token": f"{table}{n}" for table in ("sample", "calibrated_sensor", "ego_pose")}
        ),
    }
    (folder := tmp_path / "v1.0-mini").mkdir()
    for table, make in makers.items():
        lines = [json.dumps({"token": f"{table}{n}"} | make(n)) for n in (1, 2)]
        (folder / f"{table}.json").write_text("[\n" + ",\n".join(lines) + "\n]")
    return folder


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("choice", "n"),
    [({"scene": "scene-0001"}, 1), ({"scene": "scene2"}, 2), ({"log": "drive-2"}, 2), ({"sample": "sample1"}, 1)],
)
def test_a_choice_gives_its_calibration_and_poses(tables, choice, n):
    calibration = read_calibration(tables.parent, frames={"world": "map"}, **choice)
    assert calibration.poses.time.tolist() == [n * 10**9]
    assert calibration.transform("LIDAR_TOP", "map", n * 10**9).translation.tolist() == [10 * n, 0, n]


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({}, "several calibrations of LIDAR_TOP.*scene-0001, scene-0002"),
        ({"scene": "scene-001"}, "did you mean 'scene-0001'"),
        ({"sample": "other"}, "nothing of 'other'"),
        ({"scene": "scene1", "log": "log1"}, "only one of"),
    ],
)
def test_an_unclear_choice_is_refused(tables, choice, message):
    with pytest.raises(UsageError, match=message):
        read_calibration(tables, **choice)


def test_equal_calibrations_need_no_choice(tables):
    edit(tables / "calibrated_sensor.json", "[0, 0, 2]", "[0, 0, 1]")
    assert len(read_calibration(tables).poses) == 2


@pytest.mark.parametrize(
    ("table", "old", "new", "message"),
    [
        ("calibrated_sensor", "[0, 0, 2]", "[0, 2]", "translation"),
        ("calibrated_sensor", '"translation": [0, 0, 2], ', "", "no valid 'translation'"),
        pytest.param(
            "calibrated_sensor", "[0, 0, 2]", f'[0, 0, 2], "camera_intrinsic": [{10**400}]', "too large", id="huge"
        ),
        ("ego_pose", "[20, 0, 0]", '[20, "a", 0]', "cannot be used"),
        ("ego_pose", "[20, 0, 0]", "[20, 0, 0", "not valid JSON"),
        ("sample_data", "ego_pose2", "ego_pose3", "has no record 'ego_pose3'"),
        ("sample_data", "2000000", "null", "is no time"),
    ],
)
def test_mistakes_give_their_table_and_line(tables, table, old, new, message):
    edit(tables / f"{table}.json", old, new)
    with pytest.raises(SpecError, match=message) as caught:
        read_calibration(tables, scene="scene2")
    assert (caught.value.file, caught.value.line) == (str(tables / f"{table}.json"), 3)


def test_lyft_gives_each_recording_its_own_pose(shared_data):
    folder = shared_data / "fusion/lyft_tables"
    calibration = read_calibration(folder)
    tables = {path.stem: {row["token"]: row for row in json.loads(path.read_text())} for path in folder.glob("*.json")}
    for row in tables["sample_data"].values():
        mount = tables["calibrated_sensor"][row["calibrated_sensor_token"]]
        channel, point = tables["sensor"][mount["sensor_token"]]["channel"], np.array([1.0, 2, 3])
        for link in (mount, tables["ego_pose"][row["ego_pose_token"]]):
            point = Rotation.from_quat(link["rotation"], scalar_first=True).apply(point) + link["translation"]
        time = int(str(row["timestamp"]).replace(".", "")) * 100
        np.testing.assert_allclose(calibration.transform(channel, "world", time).apply([1, 2, 3]), point, atol=1e-9)
        if mount["camera_intrinsic"]:
            camera = calibration.cameras[channel]
            assert (camera.matrix.tolist(), camera.size) == (mount["camera_intrinsic"], (1920, 1080))
    assert (len(calibration.cameras), len(calibration.poses)) == (7, 7)
