import json
import struct

import numpy as np
import pytest

import sensorio
from sensorio.formats.raw.points import cloud_from_records
from tests.support import make_spec

KITTI = "kitti_object/velodyne/000002.bin"
NUSCENES = "nuscenes/LIDAR_TOP__1532402927647951.pcd.bin"
XYZ = "fields: [x: f32, y: f32, z: f32, {}]\npoints: {{xyz: [x, y, z], {}}}\n"


def cloud(data, spec, **options):
    return cloud_from_records(np.frombuffer(data, np.uint8), spec, "scan.bin", **options)


@pytest.mark.parametrize(("name", "spec"), [(KITTI, "kitti-lidar"), (NUSCENES, "nuscenes-lidar")])
def test_real_scans(shared_data, name, spec):
    found = cloud((shared_data / "fusion" / name).read_bytes(), spec)
    expected = json.loads((shared_data / "fusion" / f"{name}.expected.json").read_text())
    assert (len(found), found.fields) == (expected["count"], list(expected["columns"]))
    for field, facts in expected["columns"].items():
        values = found[field]
        assert (values.dtype, values[0], values[-1]) == (facts["dtype"], facts["first"], facts["last"])
        assert values.sum(dtype=np.float64) == pytest.approx(facts["sum"], abs=1e-6)


@pytest.mark.parametrize("size", [1280, 1600, 80 * 320, 80 * 8000])
@pytest.mark.parametrize(
    ("name", "right", "wrong"), [(KITTI, "kitti-lidar", "nuscenes-lidar"), (NUSCENES, "nuscenes-lidar", "kitti-lidar")]
)
def test_the_two_built_in_layouts_are_told_apart_by_their_values(shared_data, name, right, wrong, size):
    data = (shared_data / "fusion" / name).read_bytes()[:size]
    assert len(cloud(data, right)) == size // sensorio.load_spec(right).size
    with pytest.raises(sensorio.DecodeError, match=f"scan.bin: these values fit the spec '{right}'"):
        cloud(data, wrong)


@pytest.mark.parametrize("spec", ["kitti-lidar", "nuscenes-lidar"])
@pytest.mark.parametrize(
    "values",
    [np.zeros(2000), np.arange(2000), np.linspace(0, 1, 2000), np.linspace(-90, 90, 2000), np.full(2000, np.nan), []],
    ids=["zeros", "count", "fractions", "wide", "nan", "empty"],
)
def test_made_up_values_pass_as_either(spec, values):
    data = np.array(values, "<f4").tobytes()
    assert len(cloud(data, spec)) == len(data) // sensorio.load_spec(spec).size


def test_values_are_physical_and_the_extrinsics_come_along():
    spec = make_spec(
        """
header: [magic: {type: char, count: 2, const: PC}, serial: u16]
fields: [at: {type: i16, count: 3, scale: 0.01}, speed: {type: i8, count: 3}, a: i8, b: i8, c: i8]
points: {xyz: at, frame: lidar, vectors: [speed, [a, b, c]]}
transforms: [{from: lidar, to: base, translation: [1, 0, 2], quaternion_wxyz: [0, 0, 0, 1]}]
""",
        endian="big",
    )
    found = cloud(b"PC\0\7" + struct.pack(">3h6b", 100, -250, 3, 1, 2, 3, 4, 5, 6), spec)
    assert (found.xyz.tolist(), found.frame, found.header["serial"]) == ([[1, -2.5, 0.03]], "lidar", 7)
    moved = found.to_frame("base")
    assert moved.xyz[0] == pytest.approx([0, 2.5, 2.03])
    assert [*moved["speed"][0], *(moved[name][0] for name in "abc")] == [-1, -2, 3, -4, -5, 6]


@pytest.mark.parametrize(
    ("origin", "stamp", "expected"),
    [("stamp", 10**18, [10**18 - 6000]), ("epoch", None, [-6000]), ("stamp", None, None)],
    ids=["from the stamp", "from the epoch", "no stamp yet"],
)
def test_point_times(origin, stamp, expected):
    spec = make_spec(XYZ.format("t: {type: i32, scale: 2}", f"time: {{field: t, unit: us, origin: {origin}}}"))
    times = cloud(struct.pack("<3fi", 1, 2, 3, -3), spec, time=stamp).point_times
    assert (None if times is None else times.tolist()) == expected


@pytest.mark.parametrize(
    ("data", "spec", "text"),
    [
        pytest.param(bytes(35), "kitti-lidar", r"byte 32 .*2 points of 16 bytes and 3 over", id="cut off"),
        pytest.param(b"# .PCD v0.7".ljust(20), "nuscenes-lidar", "PCD file", id="a PCD"),
        pytest.param(bytes(3), make_spec("header: 8\n" + XYZ.format("", "")), "header alone", id="cut header"),
        pytest.param(bytes(13), make_spec(XYZ.format("m: {type: u8, const: 9}", "")), "'m' is not 0x9", id="constant"),
        pytest.param(
            bytes(13), make_spec("header: [m: {type: u8, const: 9}]\n" + XYZ.format("", "")), "scan.bin", id="magic"
        ),
        pytest.param(bytes(16), "ubx", "describes no cloud", id="no points"),
    ],
)
def test_refusals(data, spec, text):
    with pytest.raises(sensorio.SensorioError, match=text):
        cloud(data, spec)


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize(
    "extra",
    [
        "a: u8, _: u16, b: f64",
        "a: {type: u16, count: [2, 2]}",
        "a: u24",
        "a: {type: u8, bits: 3}",
        "a: {type: u32, order: CDAB}",
        "a: {type: u8, missing: 14}",
        "a: {fields: [b: i16]}",
        "a: bool",
        "a: {type: char, count: 2}",
    ],
)
def test_fields_are_those_of_a_table_and_own_their_memory(extra, endian):
    spec = make_spec(XYZ.format(extra, ""), endian)
    data = bytearray(range(2, 2 + 3 * spec.size))
    found, table = cloud(data, spec), sensorio.read_table(data, spec)
    data[:] = bytes(len(data))
    assert found.fields == table.columns
    for name in table:
        np.testing.assert_array_equal(found[name], table[name], strict=True)
        assert found[name].flags.aligned
