"""A list is a vector. The bags are written by rosbags."""

import numpy as np
import pytest

from sensorio import Recording
from sensorio.torch import SampleDataset
from tests.formats.ros.support import START, header, write_bag
from tests.recording.inputs.test_gaps import recording

pytestmark = pytest.mark.parametrize("cache", [False, True])


def write_joints(folder, positions, name="run", first=0):
    states = [
        header(START + row * 10**7) | {"name": list(joints), "position": list(joints.values())}
        for row, joints in enumerate(positions, first)
    ]
    write_bag(folder, [("/j", "sensor_msgs/msg/JointState", state) for state in states], name=name)


def test_joints_are_placed_by_name(tmp_path, cache):
    write_joints(tmp_path, [{"hip": 1.0, "knee": 2.0}], "1")
    write_joints(tmp_path, [{"knee": 4.0, "hip": 3.0}, {"hip": 5.0, "knee": 6.0}], "2", first=1)
    path = recording(tmp_path, "j: {path: '*.bag', topic: /j.position, time: header}", "on: j, inputs: {j: }")
    dataset = SampleDataset(path, cache=cache)
    assert dataset.channels["j"] == ["position.hip", "position.knee"]
    assert dataset[:]["j"].tolist() == [[1, 2], [3, 4], [5, 6]]
    assert [Recording(path, cache=cache).file_of("j", row).stem for row in range(3)] == ["1", "2", "2"]


def test_where_chooses_the_joints_of_one_publisher(tmp_path, cache):
    write_joints(tmp_path, [{"hip": 1.0, "knee": 2.0}, {"grip": 9.0}, {"hip": 3.0, "knee": 4.0}])
    streams = "j: {path: run.bag, topic: /j.position, time: header, where: {name: [hip, knee]}}"
    dataset = SampleDataset(recording(tmp_path, streams, "on: j, inputs: {j: }"), cache=cache)
    assert dataset[:]["j"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(("last", "expected"), [([4.0, 5.0, 6.0], [4, 5, 6]), ([4.0], [4, np.nan, np.nan])])
def test_a_short_list_is_masked(tmp_path, cache, last, expected):
    scans = [header(START + row) | {"ranges": ranges} for row, ranges in enumerate([[1.0, 2.0, 3.0], last])]
    write_bag(tmp_path, [("/scan", "sensor_msgs/msg/LaserScan", scan) for scan in scans])
    streams = "s: {path: run.bag, topic: /scan.ranges, time: header}"
    batch = SampleDataset(recording(tmp_path, streams, "on: s, incomplete: mask, inputs: {s: }"), cache=cache)[:]
    np.testing.assert_array_equal(batch["s"], [[1, 2, 3], expected])
    assert batch["valid"]["s"].tolist() == [True, len(last) == 3]
