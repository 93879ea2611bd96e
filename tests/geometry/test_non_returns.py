import numpy as np
import pytest

import sensorio

MOUNT = sensorio.Transform.from_parts(source="lidar", target="base", translation=[1, 0, 2])
EGO = sensorio.Trajectory.from_parts(
    [0, 10**9], [[0, 0, 0], [10, 0, 0]], quaternions_xyzw=[[0, 0, 0, 1]] * 2, source="base", target="world"
)
TREE = sensorio.FrameTree([MOUNT, EGO])


def scan(dtype="f4", **options):
    xyz = np.array([[0, 0, 0], [5, 0, 0], [-0.0, 0, 0], [-1, 0, -2]], dtype)
    return sensorio.PointCloud.from_xyz(xyz, frame="lidar", time=0, point_times=np.zeros(4, np.int64), **options)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.parametrize(
    "move",
    [
        pytest.param(lambda cloud: cloud.transformed(MOUNT), id="transformed"),
        pytest.param(lambda cloud: cloud.to_frame("base", TREE, "float32"), id="to_frame"),
        pytest.param(lambda cloud: cloud.deskew(TREE).to_frame("base", TREE), id="deskew first"),
        pytest.param(lambda cloud: cloud.to_frame("base", TREE).deskew(TREE), id="deskew last"),
        pytest.param(lambda cloud: cloud.to_frame("base", TREE)[:].to_frame("world", TREE), id="twice"),
        pytest.param(lambda cloud: sensorio.merge_sweeps([cloud.to_frame("base", TREE)], TREE), id="merged"),
    ],
)
def test_a_miss_stays_one_and_a_point_that_lands_on_the_origin_stays_a_point(move, dtype):
    assert move(scan(dtype)).drop_non_returns().xyz.tolist() == [[6, 0, 2], [0, 0, 0]]


def test_a_mesh_may_have_a_vertex_at_the_origin():
    mesh = scan(elements={"face": {"vertex_indices": np.array([[0, 1, 3]])}})
    assert mesh.transformed(MOUNT).xyz[0].tolist() == [1, 0, 2]


def test_withheld_points_are_dropped():
    assert scan().with_fields({"withheld": np.uint8([0, 0, 0, 1])}).drop_non_returns().xyz.tolist() == [[5, 0, 0]]
