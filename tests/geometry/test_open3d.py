import importlib

import numpy as np
import open3d as o3d
import pandas as pd
import pytest

from sensorio.base.errors import MissingExtraError, SensorioWarning, UsageError
from sensorio.geometry.cloud import PointCloud

XYZ = np.array([[1, 2, 3], [np.nan, 5, 6], [7, 8, 9]], np.float32)
UTM = np.array([500_000.25, 5_400_000.5, 300])
COLORS = np.array([[255, 0, 1], [2, 128, 3], [4, 5, 6]], np.uint8)
PACKED = np.array([0xFFFF0001, 0xFF028003, 0xFF040506], np.uint32)
RGB = dict(zip(("red", "green", "blue"), COLORS.T, strict=True))
NORMALS = dict(zip(("normal_x", "normal_y", "normal_z"), np.eye(3, dtype=np.float32), strict=True))
STAMP = 1_700_000_000_123_456_789


def stored(cloud):
    return {name: (cloud[name].dtype, cloud[name].shape, cloud[name].tobytes()) for name in cloud.fields}


def normals_of(cloud):
    return np.column_stack([cloud[name] for name in NORMALS])


def slope(count=20):
    """A grid on the plane z = x."""
    x, y = np.indices((count, count)).reshape(2, -1) * 0.01
    return np.column_stack([x, y, x])


@pytest.mark.parametrize("rows", [slice(None), slice(1), slice(0)], ids=["three", "one", "empty"])
@pytest.mark.parametrize(
    "fields",
    [
        pytest.param({kind: np.array([0, 1, np.iinfo(kind).max], kind) for kind in "bBhHiIqQ"}, id="integers"),
        pytest.param({"flag": np.array([True, False, True]), "stamp": np.full(3, 1.7e9 + 1e-6)}, id="bool-and-double"),
        pytest.param({"histogram": np.arange(15, dtype="f4").reshape(3, 5)}, id="array"),
        pytest.param(NORMALS | RGB, id="normals-and-colours"),
        pytest.param({"rgb": PACKED.view(np.float32)}, id="packed-as-nan"),
        pytest.param({name: values * np.uint16(256) for name, values in RGB.items()}, id="16-bit-colours"),
        pytest.param({f"diffuse_{name}": values for name, values in RGB.items()}, id="diffuse"),
    ],
)
def test_a_round_trip_keeps_names_types_and_bits(fields, rows):
    cloud = PointCloud.from_xyz(XYZ, fields, point_times=STAMP + np.arange(3))[rows]
    back = PointCloud.from_open3d(cloud.to_open3d(), "lidar")
    assert stored(back) == stored(cloud)
    assert (back.frame, back.point_times.tolist()) == ("lidar", cloud.point_times.tolist())


def test_open3d_finds_what_it_knows_under_its_own_names():
    fields = {"nx": [1.0] * 3, "ny": [0.0] * 3, "nz": [0.0] * 3, "rgb": PACKED, "ring": np.array([1, 2, 3], ">u2")}
    point = PointCloud.to_open3d(PointCloud.from_xyz(XYZ + UTM, fields)).point
    np.testing.assert_array_equal(point.positions.numpy(), XYZ + UTM, strict=True)
    np.testing.assert_array_equal(point.colors.numpy(), COLORS, strict=True)
    np.testing.assert_array_equal(point.ring.numpy(), np.array([[1], [2], [3]], "u2"), strict=True)
    assert point.normals.numpy().tolist() == [[1, 0, 0]] * 3


@pytest.mark.parametrize("colours", [RGB, {"rgb": PACKED}], ids=["three-fields", "packed"])
def test_a_legacy_round_trip_keeps_points_normals_and_colours(colours):
    legacy = PointCloud.to_open3d(PointCloud.from_xyz(XYZ + UTM, NORMALS | colours), legacy=True)
    assert np.asarray(legacy.colors)[0].tolist() == [1, 0, 1 / 255]
    back = PointCloud.from_open3d(legacy)
    np.testing.assert_array_equal(back.xyz, XYZ + UTM)
    np.testing.assert_array_equal(normals_of(back), np.eye(3))
    np.testing.assert_array_equal(back["green"], COLORS[:, 1], strict=True)


@pytest.mark.parametrize("legacy", [False, True])
def test_one_warning_names_all_that_is_left_behind(legacy):
    fields = {"lists": np.array([[1], [], [2, 3]], object), "items": [1, 2, 3], "normals": [1, 2, 3], "ring": [1, 2, 3]}
    with pytest.warns(SensorioWarning) as caught:
        PointCloud.to_open3d(PointCloud.from_xyz(XYZ, fields, elements={"face": {}}), legacy=legacy)
    (message,) = [str(each.message) for each in caught]
    assert [f"'{name}'" in message for name in [*fields, "face"]] == [True, True, True, legacy, True]


@pytest.mark.parametrize("legacy", [False, True])
def test_no_memory_is_shared(legacy):
    cloud = PointCloud.from_xyz(np.ones((4, 3)))
    theirs = cloud.to_open3d(legacy=legacy)
    back = PointCloud.from_open3d(theirs)
    theirs.translate([5, 5, 5])
    assert (cloud.xyz.max(), back.xyz.max(), PointCloud.from_open3d(theirs).xyz.min()) == (1, 1, 6)


def test_colours_painted_in_open3d_win():
    theirs = PointCloud.to_open3d(PointCloud.from_xyz(XYZ, {"rgb": PACKED}))
    theirs.paint_uniform_color([0.0, 1.0, 0.0])
    with pytest.warns(SensorioWarning, match="take the place of rgb"):
        assert PointCloud.from_open3d(theirs).colors.tolist() == [[0, 255, 0]] * 3


@pytest.mark.parametrize("kind", [o3d.geometry.PointCloud, o3d.t.geometry.PointCloud], ids=["legacy", "tensor"])
def test_a_blank_open3d_cloud_is_empty(kind):
    assert PointCloud.from_open3d(kind()).xyz.shape == (0, 3)


@pytest.mark.parametrize("origin", [0, UTM], ids=["local", "utm"])
def test_voxels_average_positions_and_nothing_else(origin):
    xyz = np.random.default_rng(0).uniform(-1, 1, (2000, 3)) + origin
    xyz[::7, 1] = np.nan
    row = np.arange(2000)
    thinned = PointCloud.voxel_down_sample(
        PointCloud.from_xyz(xyz, {"row": row}, point_times=STAMP + row, frame="map"), 0.3
    )
    table = pd.DataFrame(xyz).assign(row=row).dropna()
    groups = table.groupby([table[axis] // 0.3 for axis in range(3)], sort=False)
    assert thinned["row"].tolist() == groups["row"].first().tolist() == (thinned.point_times - STAMP).tolist()
    np.testing.assert_allclose(thinned.xyz, groups.mean()[[0, 1, 2]], rtol=0, atol=1e-8)
    assert thinned.frame == "map"


@pytest.mark.parametrize("origin", [0, UTM], ids=["local", "utm"])
@pytest.mark.parametrize("side", [1, -1])
def test_normals_face_the_viewpoint(origin, side):
    viewpoint = (*(np.array([0, 0, 10 * side]) + origin), 1, 0, 0, 0)
    cloud = PointCloud.with_normals(PointCloud.from_xyz(slope() + origin, viewpoint=viewpoint, height=20, vectors=[]))
    np.testing.assert_allclose(normals_of(cloud), np.tile([-side, 0, side], (400, 1)) / 2**0.5, atol=1e-6)
    assert (cloud.height, cloud.vectors) == (20, (tuple(NORMALS),))


@pytest.mark.parametrize(
    "others",
    [
        pytest.param([[np.nan, 0, 0], [np.inf, 0, 0]], id="not-finite"),
        pytest.param([[0, 0, 0]] * 5, id="misses"),
        pytest.param([[9, 9, 9], [9, 9, 9.01]], id="too-few"),
        pytest.param([[90.1, 9.7, 9.3]] * 7, id="one-spot"),
        pytest.param(9 + np.outer(np.arange(9), [0.001, 0.002, 0.003]), id="line"),
    ],
)
def test_no_normal_is_made_up(others):
    normals = normals_of(PointCloud.with_normals(PointCloud.from_xyz(np.vstack([slope() + 0.01, others])), radius=0.05))
    assert np.isfinite(normals[:400]).all()
    assert np.isnan(normals[400:]).all()


def test_normals_replace_those_that_are_there():
    cloud = PointCloud.from_xyz(slope(), {name: np.zeros(400) for name in ("nx", "ny", "nz")})
    result = cloud.with_normals(towards=(0, 0, 9))
    assert result.fields == cloud.fields
    np.testing.assert_allclose(result["nz"], 0.5**0.5, atol=1e-6)


def test_empty_clouds_stay_empty():
    cloud = PointCloud.from_xyz(np.empty((0, 3)), {"ring": np.empty(0, "u2")})
    assert stored(cloud.voxel_down_sample(1)) == stored(cloud)
    assert normals_of(cloud.with_normals()).shape == (0, 3)
    assert PointCloud.to_open3d(PointCloud.from_xyz(XYZ, RGB | NORMALS)[:0], legacy=True).is_empty()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        pytest.param(lambda cloud: cloud.voxel_down_sample(0), "size must be", id="no-size"),
        pytest.param(lambda cloud: cloud.voxel_down_sample(np.nan), "size must be", id="nan-size"),
        pytest.param(lambda cloud: cloud.voxel_down_sample(1e-12), "too many voxels", id="overflow"),
        pytest.param(lambda cloud: cloud.with_normals(neighbours=2), "from 3 up", id="neighbours"),
        pytest.param(lambda cloud: cloud.with_normals(radius=-1), "radius must be", id="radius"),
        pytest.param(PointCloud.from_open3d, "give an Open3D point cloud", id="not-open3d"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(UsageError, match=message):
        call(PointCloud.from_xyz(XYZ))


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        pytest.param(ModuleNotFoundError("No module named 'open3d'"), r'pip install "\.\[open3d\]"', id="absent"),
        pytest.param(ImportError("libusb-1.0.so.0: cannot open"), "apt-get install libusb-1.0-0", id="linker"),
        pytest.param(OSError("libGL.so.1: cannot open"), "apt-get install .*libgl1", id="ctypes"),
    ],
)
def test_a_failed_import_says_what_to_install(monkeypatch, error, advice):
    def fail(name):
        raise error

    with monkeypatch.context() as patch, pytest.raises(MissingExtraError, match=advice):  # noqa: PT012
        patch.setattr(importlib, "import_module", fail)
        PointCloud.to_open3d(PointCloud.from_xyz(XYZ))
