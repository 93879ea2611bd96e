import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from sensorio import FrameTree, GeometryError, SensorioWarning, Trajectory, Transform

S = 10**9
HALF = 0.5**0.5


def link(source, target, translation=(0, 0, 0), yaw=0):
    return Transform.from_parts(source=source, target=target, translation=translation, roll_pitch_yaw=(0, 0, yaw))


@pytest.mark.parametrize(
    "form",
    [
        {"rotation": [[0, -1, 0], [1, 0, 0], [0, 0, 1]]},
        {"quaternion_xyzw": [0, 0, HALF, HALF]},
        {"quaternion_wxyz": [HALF, 0, 0, HALF]},
        {"quaternion_wxyz": [0.707, 0, 0, 0.707]},
        {"rotation_vector": [[0], [0], [np.pi / 2]]},
        {"roll_pitch_yaw": [0, 0, np.pi / 2]},
    ],
    ids=str,
)
def test_a_quarter_turn_in_each_form(form):
    transform = Transform.from_parts(source="a", target="b", translation=[10, 20, 30], **form)
    np.testing.assert_allclose(transform.apply([1, 2, 3]), [8, 21, 33], atol=1e-14)


def test_rotations_agree_with_scipy():
    for rotation in [*Rotation.random(50, rng=0), *Rotation.from_rotvec(np.pi * 0.9999999 * np.eye(3))]:
        for form in (
            {"quaternion_xyzw": rotation.as_quat()},
            {"rotation_vector": rotation.as_rotvec()},
            {"roll_pitch_yaw": rotation.as_euler("xyz")},
        ):
            transform = Transform.from_parts(source="a", target="b", **form)
            np.testing.assert_allclose(transform.rotation, rotation.as_matrix(), atol=1e-12)
            np.testing.assert_allclose(transform.quaternion_wxyz, rotation.as_quat(True, scalar_first=True), atol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        pytest.param(np.diag([1, 1, -1, 1]), "reflection", id="mirror"),
        pytest.param(np.diag([2, 2, 2, 1]), "scales or shears", id="doubled"),
        pytest.param(np.diag([1.002, 1, 1, 1]), "scales or shears", id="slightly-scaled"),
        pytest.param([[700, 0, 600, 45], [0, 700, 170, 0], [0, 0, 1, 0]], "belongs in a Camera", id="projection"),
        pytest.param(link("a", "b", (1, 2, 3)).matrix.T, "transposed", id="transposed"),
        pytest.param(np.full((4, 4), np.nan), "NaN", id="nan"),
        pytest.param(np.full((3, 4), 1e300), "scales", id="huge"),
        pytest.param(np.eye(3), "4 x 4 or 3 x 4", id="no-translation"),
        pytest.param(None, "4 x 4", id="none"),
    ],
)
def test_what_is_not_rigid_is_refused(matrix, words):
    with pytest.raises(GeometryError, match=f"from 'a' to 'b'.*{words}"):
        Transform.from_matrix(matrix, source="a", target="b")


def test_a_quaternion_needs_an_order_and_unit_length():
    with pytest.raises(TypeError):
        Transform.from_parts(source="a", target="b", quaternion=[0, 0, 0, 1])
    with pytest.raises(GeometryError, match="length 2"):
        Transform.from_parts(source="a", target="b", quaternion_xyzw=[1, 1, 1, 1])
    with pytest.raises(GeometryError, match="exactly one"):
        Transform.from_parts(source="a", target="b", quaternion_xyzw=[0, 0, 0, 1], rotation=np.eye(3))


def test_transforms_compose_only_where_their_frames_meet():
    first, second = link("lidar", "base", (1, 0, 0)), link("base", "world", yaw=np.pi / 2)
    both = second @ first
    assert (both.source, both.target) == ("lidar", "world")
    np.testing.assert_allclose(both.apply([0, 0, 0]), [0, 1, 0], atol=1e-15)
    with pytest.raises(GeometryError, match="swap them"):
        first @ second
    with pytest.raises(GeometryError, match=r"inverse\(\) of the one on the right"):
        second @ first.inverse()
    assert pickle.loads(pickle.dumps(both)) == both


def test_a_rounded_rotation_is_kept_and_returns_from_utm_within_a_micrometre():
    matrix = np.eye(4)
    matrix[:3] = np.c_[Rotation.random(rng=1).as_matrix().round(3), [512_345.678, 5_412_345.678, 312]]
    to_utm = Transform.from_matrix(matrix, source="lidar", target="utm")
    points = np.random.default_rng(0).uniform(-100, 100, (1000, 3)).astype(np.float32)
    assert np.array_equal(to_utm.matrix, matrix)
    np.testing.assert_allclose(to_utm.apply(points), points.astype(float) @ matrix[:3, :3].T + matrix[:3, 3], 0, 1e-8)
    np.testing.assert_allclose(to_utm.inverse().apply(to_utm.apply(points)), points, 0, 1e-6)


def drive(source="base", target="world"):
    """Ten metres a second along x for two seconds, and one more pose after a long gap."""
    positions = [[0, 0, 0], [10, 0, 0], [20, 0, 0], [99, 0, 0]]
    return Trajectory.from_parts(
        [0, S, 2 * S, 9 * S], positions, source=source, target=target, quaternions_xyzw=[[0, 0, 0, 1]] * 4
    )


def test_poses_blend_as_scipy_does_whatever_their_signs():
    random, turns = np.random.default_rng(0), Rotation.random(40, rng=2)
    start, positions = 1_700_000_000 * S, random.normal(size=(40, 3))
    quaternions = turns.as_quat() * random.choice([-1, 1], (40, 1))
    poses = Trajectory.from_parts(
        start + np.arange(40) * 1000, positions, source="a", target="b", quaternions_xyzw=quaternions
    )
    offsets = random.integers(0, 39_001, 300)
    got = poses.matrices_at(start + offsets)
    np.testing.assert_allclose(got[:, :3, :3], Slerp(np.arange(40) * 1000, turns)(offsets).as_matrix(), atol=1e-12)
    np.testing.assert_allclose(got[:, 0, 3], np.interp(offsets, np.arange(40) * 1000, positions[:, 0]), atol=1e-12)


def test_poses_are_sorted_and_the_last_of_a_stamp_is_kept():
    matrices = [link("a", "b", (x, 0, 0)).matrix for x in (5, 1, 2)]
    poses = Trajectory.from_matrices([20, 10, 10], matrices, source="a", target="b")
    assert (poses.time.tolist(), poses.at(15).translation[0]) == ([10, 20], 3.5)


def test_poses_whose_clock_restarts_are_not_mixed_in_silence():
    with pytest.warns(SensorioWarning, match="steps back by 19 s at pose 20"):
        Trajectory.from_matrices(np.tile(np.arange(20) * S, 2), [np.eye(4)] * 40, source="a", target="b")


@pytest.mark.parametrize(
    ("time", "words"),
    [(-1, "1 ns before"), (9 * S + 1, "1 ns after"), (3 * S, "gap of 7 s"), (0.5, "integer nanoseconds")],
)
def test_no_pose_is_made_up(time, words):
    with pytest.raises(GeometryError, match=words):
        drive().at(time)
    assert drive().covers([-1, 0, 2 * S, 3 * S, 9 * S]).tolist() == [False, True, True, False, True]


def test_a_tree_answers_across_frames_and_times():
    tree = FrameTree([link("lidar", "base", (1, 0, 2)), link("base", "camera", yaw=np.pi / 2), drive()])
    for arguments, expected in [
        ({"target": "camera"}, [0, 1, 2]),
        ({"target": "world", "time": S // 2}, [6, 0, 2]),
        ({"target": "lidar", "time": 0, "target_time": S}, [-10, 0, 0]),
        ({"target": "camera", "time": 0, "target_time": S // 10}, [0, 0, 2]),
        ({"target": "lidar", "time": 0, "target_time": S, "fixed": "base"}, [0, 0, 0]),
    ]:
        np.testing.assert_allclose(tree.transform("lidar", **arguments).apply([0, 0, 0]), expected, atol=1e-14)


def test_the_still_frame_is_the_last_in_a_chain_of_poses():
    tree = FrameTree([drive("base", "odom"), drive("odom", "map")])
    assert tree.transform("base", "base", 0, target_time=S).translation.tolist() == [-20, 0, 0]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda tree: tree.add(link("world", "lidar")), "close a cycle.*world - base - lidar"),
        (lambda tree: tree.add(link("lidar", "base", (9, 9, 9))), "close a cycle"),
        (lambda tree: tree.add(link("x", "x")), "itself"),
        (lambda tree: tree.transform("lidar", "radar"), "not connected"),
        (lambda tree: tree.transform("lidr", "base"), "did you mean 'lidar'"),
        (lambda tree: tree.transform("lidar", "world"), "needs a time"),
        (lambda tree: tree.transform("radar", "radar", 0, target_time=1), "no timed poses"),
        (lambda tree: (tree.add(drive("base", "map")), tree.transform("base", "base", 0, target_time=1)), "fixed="),
    ],
)
def test_a_tree_says_why_it_cannot_answer(action, words):
    tree = FrameTree([link("lidar", "base"), link("lidar", "base"), drive(), link("radar", "trailer")])
    with pytest.raises(GeometryError, match=words):
        action(tree)
