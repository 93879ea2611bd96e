"""What a new user is likely to get wrong gives the right answer, a warning or a clear error."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import sensorio
from sensorio import Camera, FrameTree, GeometryError, PointCloud, SensorioError, Trajectory, Transform
from sensorio.base.errors import SensorioWarning

S = 10**9
MOUNT = Transform.from_parts(source="lidar", target="base", translation=(1, 0, 0), roll_pitch_yaw=(0, 0, np.pi / 2))
MIRROR = np.diag([1.0, 1, -1, 1])
CLOUD = PointCloud.from_xyz([[1.0, 0, 0], [2, 0, 0]], {"t": np.float32([0, 0.1])}, frame="lidar", time=0)


def drive(source, target, time=(0, S)):
    return Trajectory.from_parts(
        time, [[0, 0, 0], [10, 0, 0]], quaternions_xyzw=[[0, 0, 0, 1]] * 2, source=source, target=target
    )


@pytest.mark.parametrize(
    ("action", "words"),
    [
        pytest.param(lambda: Transform(MIRROR, "a", "b"), "reflection", id="transform-constructor"),
        pytest.param(lambda: Trajectory([0], [MIRROR], "a", "b", S), "reflection", id="trajectory-constructor"),
        pytest.param(lambda: CLOUD.replace(time=1.5), r"round\(seconds", id="float-time"),
        pytest.param(lambda: CLOUD.replace(time=2**63), "292 years", id="time-would-wrap"),
        pytest.param(lambda: drive("a", "b").at(np.datetime64("NaT", "ns")), "missing", id="no-time"),
        pytest.param(lambda: CLOUD.replace(viewpoint=(1, 2, 3)), "7 numbers", id="short-viewpoint"),
        pytest.param(lambda: PointCloud.from_xyz(np.eye(3), {"x": [7, 8, 9]}), "called x", id="field-hides-position"),
        pytest.param(lambda: PointCloud({0: [1]}), "name: array", id="numbered-field"),
        pytest.param(lambda: sensorio.read_cloud("."), "one file of points", id="folder-for-file"),
        pytest.param(lambda: MOUNT.apply(CLOUD), "transformed", id="cloud-for-array"),
        pytest.param(lambda: CLOUD.to_frame("base", np.eye(4)), "holds Transforms", id="matrix-for-tree"),
        pytest.param(lambda: sensorio.merge_sweeps(CLOUD, FrameTree()), "list of clouds", id="cloud-for-list"),
        pytest.param(lambda: Camera(np.eye(3), frame="c").unproject([[1]], scale="1mm"), "metres", id="text-scale"),
    ],
)
def test_a_mistake_is_named(action, words):
    with pytest.raises(SensorioError, match=words):
        action()


def test_a_long_chain_of_rounded_rotations_is_not_checked_again():
    links = [Transform(np.diag([1.0009, 1, 1, 1]), str(n), str(n + 1)) for n in range(4)]
    chain = pickle.loads(pickle.dumps(FrameTree(links).transform("0", "4").inverse()))
    assert chain.matrix[0, 0] == pytest.approx(1.0009**-4)


def test_poses_of_a_wheel_do_not_pass_for_the_vehicle_standing_still():
    cloud, wheels = CLOUD.with_point_times("t", unit="s", origin="stamp"), FrameTree([MOUNT, drive("wheel", "base")])
    with pytest.raises(GeometryError, match="no timed poses move 'lidar'"):
        cloud.deskew(wheels)
    np.testing.assert_allclose(cloud.deskew(wheels, fixed="lidar").xyz, cloud.xyz)
    np.testing.assert_allclose(cloud.deskew(drive("lidar", "map")).xyz, [[1, 0, 0], [3, 0, 0]], atol=1e-6)
    assert not FrameTree([drive("lidar", "map")]).transform("map", "map", 0, target_time=S).translation.any()


@pytest.mark.parametrize(
    ("values", "unit", "origin", "words"),
    [
        pytest.param([0, 0.1], "ns", "stamp", "is it in seconds", id="seconds-as-nanoseconds"),
        pytest.param([1.7e9, 1.7e9], "s", "epoch", "only to 128 s", id="epoch-in-float32"),
    ],
)
def test_point_times_that_cannot_deskew_warn(values, unit, origin, words):
    with pytest.warns(SensorioWarning, match=words):
        CLOUD.with_fields({"t": np.float32(values)}).with_point_times("t", unit=unit, origin=origin)


def test_dates_are_times_and_a_missing_stamp_is_none():
    assert CLOUD.replace(time=pd.Timestamp("1970-01-01 01:00:01.000000001+01:00")).time == S + 1
    assert CLOUD.with_point_times("t", unit="s", origin=np.datetime64(2, "s")).point_times[0] == 2 * S
    assert CLOUD.replace(time=np.datetime64("NaT", "ns")).time is None


def test_a_trajectory_and_a_copied_cloud_keep_their_own_values():
    time = np.array([0, S])
    poses = drive("a", "b", time)
    time += S
    assert poses.time.tolist() == [0, S]
    cloud = PointCloud.from_xyz(np.eye(3))
    block = cloud.xyz
    copy.copy(cloud).xyz[:] = 5
    np.testing.assert_array_equal(cloud["x"], block[:, 0])


def test_covariances_and_a_viewpoint_of_any_length_turn():
    cloud = CLOUD.with_fields({"covariances": [np.diag([4.0, 1, 9])] * 2}).replace(viewpoint=(0, 0, 0, 0, 0, 0, 2))
    moved = cloud.to_frame("base", MOUNT)
    np.testing.assert_allclose(moved["covariances"][0], np.diag([1, 4, 9]), atol=1e-12)
    np.testing.assert_allclose(moved.viewpoint, [1, 0, 0, 0.5**0.5, 0, 0, -(0.5**0.5)], atol=1e-12)


def test_float_colours_may_pass_one_by_rounding():
    assert PointCloud({"red": [1.0000002], "green": [0.2], "blue": [0.0]}).colors.tolist() == [[255, 51, 0]]
