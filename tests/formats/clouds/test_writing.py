import numpy as np
import plyfile
import pypcd4
import pytest

from sensorio.base.errors import EncodeError, FileError, UsageError
from sensorio.formats.clouds.api import read_cloud, write_cloud
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.transform import Transform
from tests.formats.clouds.support import listed

FORMS = [("pcd", "ascii"), ("pcd", "binary"), ("pcd", "compressed"), ("ply", "ascii"), ("ply", "binary")]
COUNT = 600


def ragged(*rows, dtype=np.int32):
    return np.fromiter((np.array(row, dtype) for row in rows), object, len(rows))


def random_fields(codes):
    random = np.random.default_rng(0)
    fields = {code: np.frombuffer(random.bytes(COUNT * int(code[1])), code).copy() for code in codes.split()}
    for code in ("f4", "f8"):
        fields[code][np.isnan(fields[code])] = 0
        fields[code][:5] = np.nan, -np.nan, np.inf, -np.inf, -0.0
    return fields


def everything():
    fields = random_fields("u1 f8 i1 u2 i2 u4 i4 u8 i8 f4")
    fields |= {"rgb": (np.arange(COUNT, dtype=np.uint32) * 27961 + 0xFF000000).view(np.float32)}
    fields |= {"one": np.ones((COUNT, 1), np.int16), "three": np.arange(3 * COUNT).reshape(3, -1).T - 2**60}
    return PointCloud(
        fields | {"point_time_ns": np.zeros(COUNT), "höhe": np.ones((COUNT, 300), np.uint8)},
        frame="roof lidar\n",
        time=1_700_000_000_123_456_789,
        xyz=("u1", "i1", "u2"),
        vectors=["three", ("i2", "u4", "i4")],
        height=20,
        viewpoint=(5412345.123456789, 1e-9, 0, 0, 1, 0, 0),
        point_times=1_700_000_000_123_456_789 + np.arange(COUNT),
        transforms=[Transform.from_parts(source="a", target="b", translation=(0.1, 0.2, 0.3))],
        header={"comments": ["TextureFile a b.png"], "wkt": "a long text " * 200},
    )


def facts(cloud):
    arrays = [(name, cloud[name].dtype, cloud[name].shape, cloud[name].tobytes()) for name in cloud.fields]
    links = [(own.source, own.target, own.matrix.tolist()) for own in cloud.transforms]
    times = None if cloud.point_times is None else cloud.point_times.tolist()
    viewpoint = cloud.viewpoint or (0, 0, 0, 1, 0, 0, 0)
    return (
        arrays,
        links,
        times,
        viewpoint,
        cloud.frame,
        cloud.time,
        cloud.xyz_fields,
        cloud.vectors,
        cloud.height,
        cloud.header,
    )


@pytest.mark.parametrize("rows", [None, 1, 0])
@pytest.mark.parametrize(("suffix", "encoding"), FORMS)
def test_round_trip_keeps_every_bit(tmp_path, suffix, encoding, rows):
    cloud = everything() if rows is None else everything()[:rows]
    write_cloud(cloud, path := tmp_path / f"a.{suffix}", encoding=encoding)
    assert facts(read_cloud(path)) == facts(cloud)


@pytest.mark.parametrize(("suffix", "encoding"), FORMS)
def test_other_readers_see_the_same_values(tmp_path, suffix, encoding):
    fields = random_fields("f4 f8 u1 i1 u2 i2 u4 i4" + (" u8 i8" if suffix == "pcd" else ""))
    fields |= {"runs": np.arange(COUNT, dtype=np.int32) // 100, "cycle": np.arange(COUNT, dtype=np.uint8) % 3}
    cloud = PointCloud(fields, frame="lidar", header=everything().header)
    write_cloud(cloud, path := tmp_path / f"a.{suffix}", encoding=encoding)
    theirs = pypcd4.PointCloud.from_path(path).pc_data if suffix == "pcd" else plyfile.PlyData.read(path)["vertex"].data
    for name, values in fields.items():
        np.testing.assert_array_equal(theirs[name], values, strict=True)


def test_compression_shrinks_and_agrees_with_liblzf(tmp_path):
    random = np.random.default_rng(0)
    values = np.concatenate([np.resize(random.integers(0, 256, period, np.uint8), 700) for period in range(1, 70)])
    write_cloud(PointCloud({"v": values}), ours := tmp_path / "a.pcd", encoding="compressed")
    assert ours.stat().st_size < len(values) / 8
    theirs = pypcd4.PointCloud.from_path(ours)
    theirs.save(tmp_path / "b.pcd", pypcd4.Encoding.BINARY_COMPRESSED)
    assert theirs.pc_data["v"].tolist() == read_cloud(tmp_path / "b.pcd")["v"].tolist() == values.tolist()


@pytest.mark.parametrize(("suffix", "encoding"), FORMS)
def test_open3d_reads_points_and_colours(tmp_path, suffix, encoding):
    import open3d

    xyz, colours = np.float32([[0.5, 2, 3], [4, 5, -6.25]]), np.uint8([[200, 2, 3], [4, 5, 6]])
    fields = dict(zip(("red", "green", "blue"), colours.T, strict=True))
    fields = fields if suffix == "ply" else {"rgb": np.uint32([0xFFC80203, 0xFF040506]).view(np.float32)}
    cloud = PointCloud.from_xyz(xyz, fields, frame="lidar", point_times=[2**60, 5], header=everything().header)
    write_cloud(cloud, path := tmp_path / f"a.{suffix}", encoding=encoding)
    theirs = open3d.io.read_point_cloud(str(path))
    np.testing.assert_array_equal(theirs.points, xyz)
    np.testing.assert_allclose(np.asarray(theirs.colors) * 255, colours)


@pytest.mark.parametrize("encoding", ["ascii", "binary"])
@pytest.mark.filterwarnings("ignore:loadtxt")  # plyfile, at an empty list.
def test_ply_keeps_faces_and_lists(tmp_path, encoding):
    face = {"vertex_indices": ragged([0, 1, 2], [2, 1, 0, 1]), "flag": np.uint8([7, 8])}
    elements = {"face": face, "edge": {"ends": np.array([[0, 1]])}}
    cloud = PointCloud({"seen": ragged([0.5], [], [1, 2], dtype=np.float32), "x": np.arange(3.0)}, elements=elements)
    write_cloud(cloud, path := tmp_path / "a.ply", encoding=encoding)
    ours, theirs = read_cloud(path), plyfile.PlyData.read(path)
    assert ours["seen"][0].dtype == np.float32
    for name, own in {"vertex": cloud, **elements}.items():
        assert listed(ours.elements.get(name, ours)) == listed(own) == listed({key: theirs[name][key] for key in own})


PLAIN = {"x": np.zeros(2)}
REFUSED = {
    "faces": (PointCloud(PLAIN, elements={"face": {"i": np.zeros((1, 3), "i4")}}), "a.pcd", "binary", r"write a \.ply"),
    "lists": (PointCloud({"v": ragged([1], [])}), "a.pcd", "binary", r"write a \.ply"),
    "bool": (PointCloud({"v": np.zeros(2, bool)}), "a.ply", "binary", "convert it first"),
    "text": (PointCloud({"v": np.array(["a"], object)}), "a.ply", "binary", "list of numbers"),
    "three-axes": (PointCloud({"v": np.zeros((2, 2, 2))}), "a.pcd", "binary", "reshape"),
    "space-in-name": (PointCloud({"a b": np.zeros(2)}), "a.pcd", "binary", "rename"),
    "nan-payload": (PointCloud({"v": np.uint32([0x7FC00001]).view("f4")}), "a.pcd", "ascii", "encoding='binary'"),
    "wide-index": (PointCloud(PLAIN, elements={"face": {"i": np.array([[2**40]])}}), "a.ply", "binary", "32 bits"),
    "header": (PointCloud(PLAIN, header={"a": object()}), "a.pcd", "binary", "header=None"),
    "suffix": (PointCloud(PLAIN), "a.las", "binary", r"\.pcd or \.ply"),
    "encoding": (PointCloud(PLAIN), "a.ply", "compressed", "PLY has no encoding"),
}


@pytest.mark.parametrize(("cloud", "name", "encoding", "advice"), REFUSED.values(), ids=REFUSED)
def test_what_cannot_be_held_is_refused_and_leaves_no_file(tmp_path, cloud, name, encoding, advice):
    with pytest.raises((EncodeError, UsageError), match=advice):
        write_cloud(cloud, tmp_path / name, encoding=encoding)
    assert not list(tmp_path.iterdir())


def test_a_file_is_replaced_only_by_force(tmp_path):
    (path := tmp_path / "a.pcd").write_text("old")
    with pytest.raises(FileError, match="exists"):
        write_cloud(PointCloud(PLAIN), path)
    assert path.read_text() == "old"
    write_cloud(PointCloud(PLAIN), path, force=True)
    assert listed(read_cloud(path)) == {"x": [0, 0]}
