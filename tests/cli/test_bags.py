import json

import pandas as pd
import pytest

from tests.formats.ros.support import EARLIER, START, header, write_bag

MESSAGES = [("/imu/joints", "sensor_msgs/msg/JointState", header() | {"name": ["a", "b"], "position": [1.5, 2.5]})]


@pytest.mark.parametrize(
    ("options", "start"), [([], START), (["--time", "header"], EARLIER), (["--time", "/imu/joints=header"], EARLIER)]
)
def test_info_says_which_time_it_shows(run, tmp_path, options, start):
    path = write_bag(tmp_path, MESSAGES, "folder")
    facts = json.loads(run("info", path, "--json", *options).out)
    assert (facts["tables"]["/imu/joints"]["start"], facts["total_bytes"]) == (start, None)
    assert ("header" in facts["time"].values()) == bool(options)
    assert "Time: " in run("info", path, *options).out


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "npz"])
def test_decode_writes_a_file_for_each_table(run, tmp_path, kind):
    assert run("decode", write_bag(tmp_path, MESSAGES), "-o", "out/", "--format", kind, "--time", "header").status == 0
    names = {f"imu_joints{child}.{kind}" for child in ("", ".name", ".position", ".velocity", ".effort")}
    assert {file.name for file in (tmp_path / "out").iterdir()} == names
    if kind == "parquet":
        frame = pd.read_parquet(tmp_path / "out/imu_joints.position.parquet")
        assert frame.to_dict("list") == {
            "time": [pd.Timestamp(EARLIER, tz="UTC")] * 2,
            "parent": [0, 0],
            "position": [1.5, 2.5],
        }


def test_an_unknown_kind_of_time_is_bad_usage(run, tmp_path):
    assert run("info", write_bag(tmp_path, MESSAGES), "--time", "log").status == 2
