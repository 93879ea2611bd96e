import numpy as np
import pytest

from sensorio.base.errors import GeometryError, SensorioWarning
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.open3d.icp import refine_extrinsic
from sensorio.geometry.transform import Transform

NUDGE = Transform.from_parts(
    source="left", target="left", translation=(0.1, -0.05, 0.08), rotation_vector=(0.01, 0, -0.02)
)


def scene(seed, walls=3, shift=(1, 2, 0.5)):
    """Two samplings of a room's corner, each in its own frame, and the true transform between them."""
    rng = np.random.default_rng(seed)
    source, target = rng.uniform(0.5, 4, (2, 1500, 3))
    for points in (source, target):
        points[np.arange(1500), np.arange(1500) % walls] = rng.normal(-0.5, 0.002, 1500)
    truth = Transform.from_parts(source="left", target="top", translation=shift, rotation_vector=(0.1, 0.2, 1))
    misses = [[0, 0, 0]] * 3000 + [[np.nan] * 3]
    return (
        PointCloud.from_xyz(np.vstack([source, misses]), frame="left"),
        PointCloud.from_xyz(np.vstack([truth.apply(target), misses]), frame="top"),
        truth,
    )


@pytest.mark.parametrize("shift", [(1, 2, 0.5), (5e5, 5.4e6, 300)], ids=["local", "utm"])
def test_the_true_transform_is_found(shift):
    source, target, truth = scene(0, shift=shift)
    found = refine_extrinsic(source, target, truth @ NUDGE, max_distance=0.4)
    assert (found.transform.source, found.transform.target) == ("left", "top")
    np.testing.assert_allclose(found.transform.matrix, truth.matrix, rtol=0, atol=2e-3)
    assert found.fitness > 0.99
    assert 0.05 < found.error < 0.12


def test_two_halves_of_a_real_sweep_come_together(shared_data):
    xyz = np.fromfile(shared_data / "fusion/kitti_object/velodyne/000002.bin", "<f4").reshape(-1, 4)[:, :3]
    found = refine_extrinsic(PointCloud.from_xyz(xyz[::30]), PointCloud.from_xyz(xyz[1::6]), NUDGE, max_distance=0.5)
    np.testing.assert_allclose(found.transform.matrix, np.eye(4), atol=0.02)


@pytest.mark.parametrize("walls", [1, 2], ids=["floor", "corridor"])
def test_a_scene_that_leaves_a_motion_free_warns(walls):
    source, target, truth = scene(1, walls)
    with pytest.warns(SensorioWarning, match="leave a motion free"):
        refine_extrinsic(source, target, truth @ NUDGE, max_distance=0.4)


def test_an_unfinished_search_warns():
    source, target, truth = scene(1)
    turn = Transform.from_parts(source="left", target="left", rotation_vector=(0.1, 0.1, -0.1))
    with pytest.warns(SensorioWarning, match="raise iterations"):
        refine_extrinsic(source, target, truth @ turn, max_distance=0.4, iterations=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        pytest.param(lambda a, b, t: (a, b, t.inverse()), "source cloud is in 'left'", id="wrong-direction"),
        pytest.param(lambda a, b, t: (a, b.replace(frame="map"), t), "target cloud is in 'map'", id="wrong-target"),
        pytest.param(lambda a, b, t: (a, b.with_fields({"z": b["z"] + 50}), t), "overlap too little", id="apart"),
        pytest.param(lambda a, b, t: (a[1500:], b, t), "0 usable points", id="only-misses"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(GeometryError, match=message):
        refine_extrinsic(*change(*scene(2)), max_distance=0.4)
