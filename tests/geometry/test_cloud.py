import numpy as np
import pytest

import sensorio
from sensorio import FrameTree, GeometryError, PointCloud, Trajectory, Transform

S = 10**9
QUARTER = Transform.from_parts(source="lidar", target="base", translation=(10, 0, 0), roll_pitch_yaw=(0, 0, np.pi / 2))
UTM = Transform.from_parts(source="lidar", target="utm", translation=(512_000, 5_400_000, 300))


def cloud_of(xyz, fields=None, **options):
    return PointCloud.from_xyz(np.array(xyz, np.float32), fields, **{"frame": "lidar"} | options)


def test_positions_move_vectors_turn_and_the_rest_stays():
    one, zero, ring = np.ones(1, np.float32), np.zeros(1, np.float32), np.array([7], np.uint16)
    fields = {
        "nx": one,
        "ny": zero,
        "nz": zero,
        "vx_comp": 2 * one,
        "vy_comp": zero,
        "velocity": [[0.0, 3, 1]],
        "ring": ring,
    }
    moved = cloud_of([[1, 2, 3]], fields, viewpoint=(0, 0, 0, 1, 0, 0, 0)).transformed(QUARTER)
    assert (moved.frame, moved.xyz.dtype, moved["nx"].dtype, moved["ring"] is ring) == ("base", "f8", "f4", True)
    scalars = [moved[name][0] for name in ("x", "y", "z", "nx", "ny", "nz", "vx_comp", "vy_comp", "vz_comp")]
    np.testing.assert_allclose(scalars, [8, 1, 3, 0, 1, 0, 0, 2, 0], atol=1e-14)
    np.testing.assert_allclose(moved["velocity"], [[-3, 0, 1]], atol=1e-14)
    np.testing.assert_allclose(moved.viewpoint, [10, 0, 0, 0.5**0.5, 0, 0, 0.5**0.5], atol=1e-14)
    with pytest.raises(GeometryError, match=r"cloud is in 'base'.*inverse"):
        moved.transformed(QUARTER)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", ">f4"])
@pytest.mark.parametrize("stacked", [False, True])
def test_a_large_cloud_moves_as_numpy_says(dtype, stacked):
    xyz = np.random.default_rng(0).uniform(-99, 99, (200_001, 3)).astype(dtype)
    cloud = PointCloud({"Z": xyz[:, 2], "X": xyz[:, 0], "Y": xyz[:, 1]})
    assert not stacked or np.array_equal(cloud.xyz, xyz)
    expected = np.where(xyz.any(axis=1, keepdims=True), xyz @ QUARTER.rotation.T + (10, 0, 0), np.nan)
    np.testing.assert_allclose(cloud.transformed(QUARTER).xyz, expected, 0, 1e-12)


def test_narrowing_warns_only_where_it_costs_over_a_millimetre():
    cloud = cloud_of([[1.2, 2.2, 3], [np.nan, 0, 0]])
    assert cloud.transformed(QUARTER, dtype="float32").xyz.dtype == np.float32
    with pytest.warns(sensorio.SensorioWarning, match=r"0\.2 m.*local origin.*\[512001, 5400002, 303\]"):
        cloud.transformed(UTM, dtype=np.float32)
    np.testing.assert_allclose(cloud.transformed(UTM).transformed(UTM.inverse()).xyz[0], cloud.xyz[0], 0, 1e-6)


def test_non_returns_leave_every_field_and_the_grid():
    xyz = [[0, 0, 0], [0, 0, 5], [np.nan, 1, 1], [0.5, 0, 0]]
    cloud = cloud_of(xyz, {"id": np.arange(4)}, height=2, point_times=[10, 11, 12, 13])
    kept = cloud.drop_non_returns()
    assert (kept["id"].tolist(), kept.point_times.tolist(), kept.height) == ([1, 3], [11, 13], 1)
    assert cloud.drop_non_returns(min_range=1)["id"].tolist() == [1]


def test_a_packed_colour_is_reinterpreted():
    assert cloud_of([[0, 0, 0]], {"rgb": np.array([4.2108e06], np.float32)}).colors.tolist() == [[128, 128, 224]]


@pytest.mark.parametrize(
    ("values", "unit", "origin", "expected"),
    [
        (np.array([99_000_001], np.uint32), "ns", "stamp", 1_700_000_000_099_000_001),
        (np.array([-0.0625], np.float32), "s", "stamp", 1_699_999_999_937_500_000),
        (np.array([1_700_000_000.25]), "s", "epoch", 1_700_000_000_250_000_000),
    ],
)
def test_point_times_are_exact(values, unit, origin, expected):
    cloud = cloud_of([[1, 0, 0]], {"t": values}, time=1_700_000_000 * S)
    assert cloud.with_point_times("t", unit=unit, origin=origin).point_times.tolist() == [expected]


def test_epoch_times_are_not_taken_for_offsets():
    with pytest.raises(GeometryError, match="check its unit and origin"):
        cloud_of([[1, 0, 0]], {"t": [1.7e9]}, time=0).with_point_times("t", unit="s", origin="stamp")


def seen_from_a_turning_car(landmarks, times):
    """The car drives at 20 m/s at UTM scale and yaws at 1 rad/s; its lidar is a metre ahead of its origin."""
    yaw = times / S
    east, north = landmarks[:, 0] - 20 * yaw, landmarks[:, 1]
    return np.c_[
        np.cos(yaw) * east + np.sin(yaw) * north - 1, np.cos(yaw) * north - np.sin(yaw) * east, landmarks[:, 2]
    ]


@pytest.fixture
def car():
    seconds = np.arange(11) / 10
    poses = Trajectory.from_parts(
        np.arange(11) * S // 10,
        np.c_[512_000 + 20 * seconds, np.full(11, 5.4e6), np.zeros(11)],
        source="base",
        target="utm",
        quaternions_wxyz=np.c_[np.cos(seconds / 2), np.zeros((11, 2)), np.sin(seconds / 2)],
    )
    return FrameTree([poses, Transform.from_parts(source="lidar", target="base", translation=(1, 0, 0))])


LANDMARKS = np.random.default_rng(0).uniform(-50, 50, (100, 3))


def sweep(stamp, step=0):
    times = stamp + np.arange(100) * step
    xyz = seen_from_a_turning_car(LANDMARKS, times)
    xyz[0] = 0
    return PointCloud.from_xyz(xyz, frame="lidar", time=stamp, point_times=times)


def test_a_deskewed_sweep_is_what_one_instant_would_have_shown(car):
    skewed = sweep(S // 4, step=S // 1000)
    assert abs(skewed.xyz - sweep(S // 4).xyz).max() > 1
    np.testing.assert_allclose(skewed.deskew(car).xyz, sweep(S // 4).xyz, 0, 1e-6)
    np.testing.assert_allclose(skewed.deskew(car).deskew(car, S // 2).xyz, sweep(S // 2).xyz, 0, 1e-6)


@pytest.mark.parametrize("step", [0, S // 1000])
def test_merged_sweeps_put_each_landmark_in_one_place(car, step):
    merged = sensorio.merge_sweeps([sweep(S // 2, step), sweep(S // 4, step)], car, frame="base", deskew=bool(step))
    np.testing.assert_allclose(merged.xyz, np.tile(sweep(S // 2).xyz[1:] + np.array([1, 0, 0]), (2, 1)), 0, 1e-6)
    assert (merged.frame, merged.time, merged["lag"][[0, -1]].tolist()) == ("base", S // 2, [0, 0.25])


def test_sweeps_with_different_fields_are_not_merged(car):
    with pytest.raises(GeometryError, match="differ in the fields ring"):
        sensorio.merge_sweeps([sweep(0), sweep(1).with_fields({"ring": np.zeros(100)})], car)
