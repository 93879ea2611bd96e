import gzip
import io
import json
import struct
import tracemalloc

import laspy
import numpy as np
import pytest

import sensorio
from sensorio.base.errors import DecodeError, SensorioError, SensorioWarning, UsageError
from sensorio.formats.clouds.api import read_cloud
from tests.formats.clouds.support import listed, literals, packed, pcd, ply

POINT, XYZ = struct.pack("<3f", 1, 2, 3), {"x": [1], "y": [2], "z": [3]}
LITTLE, PACKED = "binary_little_endian", "binary_compressed"


def check_column(values, expected, label):
    assert (values.dtype.name, list(values.shape[1:])) == (expected["dtype"], expected.get("shape", [])), label
    assert values.flags.aligned, label
    assert values.flags.writeable, label
    assert np.isnan(values).sum() == expected["nan"], label
    assert np.nansum(values, dtype=np.float64) == pytest.approx(expected["sum"], rel=1e-12, abs=1e-12), label
    for end, key in ((0, "first"), (-1, "last")) if len(values) else ():
        np.testing.assert_array_equal(values[end], np.nan if expected[key] is None else expected[key], label)


@pytest.mark.parametrize("folder", ["pcd", "ply", "las"])
def test_real_files_match_established_readers(shared_data, folder):
    answers = sorted((shared_data / "fusion" / folder).glob("*.expected.json"))
    assert answers
    for answer in answers:
        expected = json.loads(answer.read_text())
        cloud = read_cloud(str(answer).removesuffix(".expected.json"))
        assert (len(cloud), cloud.fields) == (expected["count"], list(expected["columns"])), answer.name
        assert cloud.height == (expected.get("height") or 1)
        for name, column in expected["columns"].items():
            check_column(cloud[name], column, f"{answer.name}: {name}")
        for channel, name in enumerate("rgb") if "unpacked_colour" in expected else ():
            check_column(cloud.colors[:, channel], expected["unpacked_colour"][name], answer.name)
        if cloud.viewpoint:
            assert list(cloud.viewpoint) == expected["viewpoint"]
        counts = {name: len(next(iter(own.values()))) for name, own in cloud.elements.items()}
        assert counts | {"vertex": len(cloud)} == expected.get("elements", {"vertex": len(cloud)})
        for key in ("version", "point_format", "record_length", "scales", "offsets"):
            assert cloud.header.get(key) == expected.get(key)


PADDED = {"fields": "x _ y _ _ z", "size": "4 1 4 1 4 4", "kind": "F U F U F F", "count": "1 2 1 0 1 1"}
PADDED_POINT = struct.pack("<f2xf4xf", 1, 2, 3)
BYTES = {"fields": "v", "size": "1", "kind": "U"}
WIDE = {"fields": "i u", "size": "8 8", "kind": "I U"}
ROWS = "element vertex 2; property short a; property list uchar int b; property uchar c"
READABLE = {
    "surplus-bytes": (pcd(POINT + bytes(99), "binary"), XYZ),
    "lower-case-types": (pcd(POINT, "binary", kind="f f f"), XYZ),
    "crlf-header": (pcd(b"", "binary").replace(b"\n", b"\r\n") + POINT, XYZ),
    "first-byte-is-lf": (pcd(b"\n", "binary", **BYTES), {"v": [10]}),
    "oldest-header": (b"# old\nCOLUMNS x y z\nPOINTS 1\nDATA ascii\n1 2 3", XYZ),
    "width-left-at-0": (pcd(b"1 2 3").replace(b"WIDTH 1", b"WIDTH 0"), XYZ),
    "padding-binary": (pcd(PADDED_POINT, "binary", **PADDED), XYZ),
    "padding-ascii": (pcd(b"1 0 0 2 0 3\n", **PADDED), XYZ),
    "padding-left-out-of-blocks": (pcd(literals(POINT), PACKED, **PADDED), XYZ),
    "padding-kept-in-blocks": (pcd(literals(PADDED_POINT), PACKED, **PADDED), XYZ),
    "stored-raw": (pcd(packed(POINT, 12), PACKED), XYZ),
    "count-is-one-block": (pcd(literals(b"\1\2\3\4"), PACKED, **BYTES, count="2", points=2), {"v": [[1, 2], [3, 4]]}),
    "reference-overlaps": (
        pcd(packed(b"\2\7\5\6\xe0\x12\2\x0b" + bytes(12), 42), PACKED, **BYTES, points=42),
        {"v": [7, 5, 6] * 10 + [0] * 12},
    ),
    "compressed-and-empty": (pcd(b"", PACKED, points=0), {"x": [], "y": [], "z": []}),
    "loose-spacing": (pcd(b"\r\n  1\t\t+2   3e0 \r\n\r\n# end\n\x1a"), XYZ),
    "utf-8-mark": (b"\xef\xbb\xbf" + pcd(b"1 2 3"), XYZ),
    "utf-16": (pcd(b"1 2 3").decode().encode("utf-16"), XYZ),
    "64-bit": (pcd(b"-9223372036854775807 18446744073709551615", **WIDE), {"i": [1 - 2**63], "u": [2**64 - 1]}),
    "integers-as-floats": (pcd(b"9007199254740993.000 2.55e+02", **WIDE), {"i": [2**53 + 1], "u": [255]}),
    # Through float64, the first would land on a tie and round down.
    "rounded-once": (
        pcd(b"1.00000005960464477539062500001 1e-45 -1.#INF00"),
        {"x": [1 + 2**-23], "y": [2**-149], "z": [-np.inf]},
    ),
    "ply-lists-ascii": (ply(b"-1 2 5 6 7\n2 0 8\n", ROWS), {"a": [-1, 2], "b": [[5, 6], []], "c": [7, 8]}),
    "ply-lists-big-endian": (
        ply(struct.pack(">hB2iBhBB", -1, 2, 5, 6, 7, 2, 0, 8), ROWS, "binary_big_endian"),
        {"a": [-1, 2], "b": [[5, 6], []], "c": [7, 8]},
    ),
    "ply-list-before-vertex": (
        ply(b"\1\4\2\5\6\x09", "element f 2; property list uchar uchar i; element vertex 1; property uint8 v", LITTLE),
        {"v": [9]},
    ),
    "ply-element-without-properties": (ply(b"9\n", "element vertex 1; property int v; element face 0"), {"v": [9]}),
    "ply-last-ending-is-crlf": (ply(b"", "element vertex 1; property uchar v", LITTLE)[:-1] + b"\r\n\n", {"v": [10]}),
    "ply-cr-endings": (
        ply(b"", "element vertex 1; property uchar v", LITTLE).replace(b"\n", b"\r") + b"\n",
        {"v": [10]},
    ),
    "ply-name-with-space": (ply(b"9", "element vertex 1; property int Scalar field"), {"Scalar field": [9]}),
}


@pytest.mark.parametrize(("data", "expected"), READABLE.values(), ids=READABLE)
def test_files_made_by_hand(data, expected):
    assert listed(read_cloud(data)) == expected


REFUSED = {
    "short-line": (pcd(b"1.0 2.0 3.0\r\n\r\n4 5\n", points=2), "line 11: it ends before the field 'z'"),
    "long-line": (pcd(b"1 2 3 4"), "line 9: it has more values"),
    "word": (pcd(b"1 2 3\n4 five 6\n7 8 9", points=3), "line 10: the field 'y' is float32.*'five'"),
    "not-text": (pcd(b"\xff\xfe", **BYTES), "line 9: the field 'v'"),
    "decimal-comma": (pcd(b"1,5 2 3"), "use a decimal point"),
    "float-overflow": (pcd(b"1 inf 1e39"), "'z' is float32, which cannot hold '1e39'"),
    "integer-overflow": (pcd(b"256", **BYTES), "uint8, which cannot hold '256'"),
    "fraction": (pcd(b"1.5", **BYTES), "cannot hold '1.5'"),
    "sizes-missing": (pcd(POINT, "binary", size="4 4"), "line 3: there must be one value for each of 3 fields"),
    "unknown-type": (pcd(POINT, "binary", size="4 4 3"), "TYPE F and SIZE 3"),
    "negative-points": (pcd(b"", points=-1), "not a whole number"),
    "grid-disagrees": (pcd(POINT, "binary").replace(b"HEIGHT 1", b"HEIGHT 2"), "WIDTH x HEIGHT claims 2 points"),
    "header-cut": (pcd(b"")[:-11], "no DATA line"),
    "reference-before-start": (pcd(packed(b"\0\1\xe0\2\5", 12), PACKED), "do not unpack"),
    "ply-type": (ply(b"", "element vertex 0; property flaot x"), "line 4.*did you mean 'float'"),
    "ply-no-vertex": (ply(b"", "element face 0"), "no 'vertex' element"),
    "ply-list-too-long": (ply(b"1 200 1 2\n1 0 2\n", ROWS), "line 8: the list 'b' cannot have 200"),
    "ply-list-cut": (ply(b"\0\0\0\0\0\0\x09\0", ROWS, LITTLE), "claims 2 points, but the file holds 1"),
    "newer-notes": (b"# sensorio 2 {}\n" + pcd(b"1 2 3"), "upgrade sensorio"),
    "gzip-cut": (gzip.compress(pcd(b"1 2 3.25"))[:-6], "cut off"),
    "bare-records": (bytes(80), "kitti-lidar.*nuscenes-lidar"),
    "empty": (b"", "empty"),
    "pcap": (bytes.fromhex("d4c3b2a1") + bytes(20), "read_sweeps"),
    "bag": (b"#ROSBAG V2.0\n", "open_bag"),
    "mcap": (b"\x89MCAP0\r\n", "open_bag"),
}


@pytest.mark.parametrize(("data", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_files_are_refused(data, message):
    with pytest.raises(DecodeError, match=f"^<bytes>: .*{message}"):
        read_cloud(data)


def las(claim=100, compress=False, version="1.2", point_format=3):
    made, stream = laspy.create(point_format=point_format, file_version=version), io.BytesIO()
    made.x = np.random.default_rng(0).integers(0, 1000, 100) if point_format < 6 else np.zeros(100)
    if version == "1.4":
        made.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.vlrs.known.WktCoordinateSystemVlr("LOCAL_CS[]" * 9)])
    made.write(stream, do_compress=compress, laz_backend=laspy.LazBackend.Lazrs)
    data = bytearray(stream.getvalue())
    struct.pack_into(*(("<Q", data, 247) if version == "1.4" else ("<I", data, 107)), claim)
    return bytes(data)


MANY = 300_000_000
CLAIMS = {
    "ascii": lambda n: pcd(b"1.0 2.0 3.0\n" * 100, points=n),
    "binary": lambda n: pcd(POINT * 100, "binary", points=n),
    "compressed": lambda n: pcd(literals(POINT * 100), PACKED, points=n),
    "compressed-size-too": lambda n: pcd(packed(literals(POINT * 100)[8:], 12 * n), PACKED, points=n),
    "ply-ascii": lambda n: ply(b"1.0\n" * 100, f"element vertex {n}; property float x"),
    "ply-binary": lambda n: ply(bytes(400), f"element vertex {n}; property float x", LITTLE),
    "ply-lists": lambda n: ply(b"\1\1" * 100, f"element vertex {n}; property list uchar uchar x", LITTLE),
    "las": las,
    "las-1.4": lambda n: las(n, False, "1.4", 6),
    "laz": lambda n: las(n, True),
    "laz-1.4": lambda n: las(n, True, "1.4", 6),
}


@pytest.mark.parametrize("claim", [101, MANY])
@pytest.mark.parametrize("make", CLAIMS.values(), ids=CLAIMS)
def test_claiming_too_many_points_is_refused_without_allocating(make, claim):
    assert len(read_cloud(make(100))) == 100
    data = make(claim)
    with pytest.raises(DecodeError, match="header claims"):
        read_cloud(data)
    tracemalloc.start()  # Only now, when the kernels are loaded.
    with pytest.raises(DecodeError):
        read_cloud(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


@pytest.mark.parametrize(
    ("data", "message", "expected"),
    [
        pytest.param(pcd(b"1 2 3\n4 5 6\n"), "line 10 and later", XYZ, id="more-lines"),
        pytest.param(
            pcd(b"1 2 3", fields="x y x"), "repeats the name", {"x": [1], "y": [2], "x_2": [3]}, id="same-name"
        ),
        pytest.param(
            ply(b"\1\2", "element vertex 1; property uchar v", LITTLE), "1 byte after", {"v": [1]}, id="more-bytes"
        ),
        pytest.param(b'# sensorio 1 {"point_times":"t"}\n' + pcd(b"1 2 3"), "do not fit", XYZ, id="stale-notes"),
    ],
)
def test_doubtful_files_warn(data, message, expected):
    with pytest.warns(SensorioWarning, match=message):
        assert listed(read_cloud(data)) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        pytest.param(b"4294901761 4278256131", [[255, 0, 1], [1, 2, 3]], id="opaque"),
        pytest.param(b"-65535 -16711165", [[255, 0, 1], [1, 2, 3]], id="signed"),
        pytest.param(b"16711681 0", [[255, 0, 1], [0, 0, 0]], id="no-alpha"),
        pytest.param(b"4.2108e+06 0", [[0x80, 0x80, 0xE0], [0, 0, 0]], id="whole-float"),
        pytest.param(b"2.3418052e-38 0", [[255, 0, 0], [0, 0, 0]], id="float"),
    ],
)
def test_float_colours_may_be_written_as_integers(tmp_path, words, expected):
    data = pcd(b"".join(b"0.5 %b 7\n" % word for word in words.split()), fields="x rgb z", points=2)
    cloud = read_cloud(data)
    sensorio.write_cloud(cloud, tmp_path / "a.pcd", encoding="ascii")
    for own in (cloud, read_cloud(tmp_path / "a.pcd")):
        assert (own["rgb"].dtype, own.colors.tolist()) == (np.float32, expected)


def test_colours_that_may_be_floats_or_integers_are_refused():
    with pytest.raises(DecodeError, match="make its TYPE U"):
        read_cloud(pcd(b"0.5 2147483648 7\n", fields="x rgb z", points=1))


def las_with_extra(kind, values, options, no_data, scale=0.0):
    """The descriptor has its options at byte 3, `no_data` at 40 and the scale at 112, and its name starts at 4."""
    header = laspy.LasHeader(point_format=6, version="1.4")
    header.add_extra_dim(laspy.ExtraBytesParams("echo", kind))
    made = laspy.LasData(header, laspy.ScaleAwarePointRecord.zeros(len(values), header=header))
    made.points.array["echo"] = values
    made.write(stream := io.BytesIO())
    data = bytearray(stream.getvalue())
    at = data.index(b"echo") - 4
    data[at + 3], data[at + 40 : at + 40 + len(no_data)] = options, no_data
    struct.pack_into("<d", data, at + 112, scale)
    return bytes(data)


@pytest.mark.parametrize(
    ("kind", "values", "options", "no_data", "expected"),
    [
        pytest.param("i2", [-3, -32768], 0b1001, struct.pack("<q", -32768), [-1.5, np.nan], id="scaled"),
        pytest.param("u1", [7, 255], 1, struct.pack("<Q", 255), [7, np.nan], id="integer"),
        pytest.param("u4", [2**32 - 1, 0], 1, bytes(8), [2**32 - 1, np.nan], id="wide"),
        pytest.param("f4", [2, -9999.9], 1, struct.pack("<d", -9999.9), [2, np.nan], id="float"),
        pytest.param("2u1", [[1, 2], [2, 1]], 1, struct.pack("<2Q", 1, 2), [[np.nan] * 2, [2, 1]], id="array"),
        pytest.param("u1", [7, 255], 0, struct.pack("<Q", 255), [7, 255], id="not declared"),
    ],
)
def test_las_no_data_is_missing(tmp_path, kind, values, options, no_data, expected):
    cloud = read_cloud(las_with_extra(kind, values, options, no_data, 0.5))
    sensorio.write_cloud(cloud, tmp_path / "a.pcd")
    np.testing.assert_array_equal(read_cloud(tmp_path / "a.pcd")["echo"], expected)


def test_las_no_data_rounds_no_large_integer():
    cloud = read_cloud(las_with_extra("u8", [2**60 + 1, 0], 1, bytes(8)))
    assert (cloud["echo"].tolist(), cloud["echo_valid"].tolist()) == ([2**60 + 1, 0], [1, 0])


@pytest.mark.parametrize(("at", "value"), [(131, 0.0), (139, np.nan), (147, np.inf), (155, np.nan)])
def test_las_with_no_usable_scale_or_offset_is_refused(at, value):
    data = bytearray(las())
    struct.pack_into("<d", data, at, value)
    with pytest.raises(DecodeError, match="cannot be known"):
        read_cloud(data)
    with pytest.raises(DecodeError, match="'echo' the scale"):
        read_cloud(las_with_extra("u1", [1], 0b1000, b"", value))


def test_las_keeps_its_coordinate_system_and_tells_of_unclaimed_points():
    assert read_cloud(las(100, True, "1.4", 6)).header["wkt"] == "LOCAL_CS[]" * 9
    with pytest.warns(SensorioWarning, match="room for 40 more"):
        assert len(read_cloud(las(60))) == 60


def test_las_that_is_cut_in_its_last_record_is_refused():
    with pytest.raises(DecodeError, match="claims 1 extended record"):
        read_cloud(las(100, False, "1.4", 6)[:-9])


def test_text_in_many_blocks_keeps_its_order_and_line_numbers():
    lines = [b"%d -%d.5 %d" % (n, n, n) for n in range(120_000)]
    cloud = read_cloud(pcd(b"\n".join(lines), points=len(lines)))
    np.testing.assert_array_equal(cloud["y"], -np.arange(len(lines)) - 0.5)
    lines[100_000] = b"1 2 x"
    with pytest.raises(DecodeError, match="line 100009:"):
        read_cloud(pcd(b"\n".join(lines), points=len(lines)))


def test_content_decides_whatever_the_source(tmp_path):
    (path := tmp_path / "scan.ply").write_bytes(gzip.compress(pcd(POINT, "binary")))
    for source in (path, str(path), io.BytesIO(path.read_bytes())):
        cloud = read_cloud(source, frame="lidar")
        assert (listed(cloud), cloud.frame) == (XYZ, "lidar")


def test_a_spec_describes_bare_records_or_overrides_a_binary_header():
    spec = sensorio.parse_spec(
        "sensorio: 1\nname: p\nendian: little\nlayout: packed\nfields: [z: f32, y: f32, x: f32]\npoints: {xyz: [x, y, z], frame: lidar}"
    )
    for data in (POINT, pcd(POINT + bytes(5), "binary")):
        assert listed(read_cloud(data, spec)) == {"z": [1], "y": [2], "x": [3]}
    with pytest.raises(DecodeError, match="claims 1 point"):
        read_cloud(pcd(POINT, "binary"), "kitti-lidar")
    with pytest.warns(SensorioWarning, match="18 bytes by its header"):
        read_cloud(pcd(PADDED_POINT, "binary", **PADDED), spec)
    for data in (pcd(b"1 2 3"), ply(b"", ROWS)):
        with pytest.raises(UsageError, match="leave"):
            read_cloud(data, spec)


@pytest.mark.filterwarnings("ignore::sensorio.SensorioWarning")
def test_damage_gives_only_sensorio_errors():
    random, refused = np.random.default_rng(0), 0
    for whole in [data for data, _ in READABLE.values()]:
        for place in random.integers(0, len(whole), 30):
            for data in (whole[:place], whole[:place] + random.bytes(1) + whole[place + 1 :]):
                try:
                    read_cloud(data)
                except SensorioError:
                    refused += 1
    assert refused > 30 * len(READABLE)


@pytest.mark.parametrize("count", [1, 37, 200_003])
@pytest.mark.parametrize("words", [2, 3, 4, 5, 6])
def test_rows_of_words_become_columns(words, count):
    rows = np.arange(count * words, dtype="<u4").reshape(count, words)
    cloud = read_cloud(
        pcd(rows.tobytes(), "binary", " ".join("abcdef"[:words]), "4 " * words, "U " * words, points=count)
    )
    np.testing.assert_array_equal([cloud[name] for name in cloud.fields], rows.T, strict=True)


def test_a_binary_pcd_tells_unclaimed_points_from_padding():
    point = struct.pack("<3f", 1, 2, 3)
    assert read_cloud(pcd(point + bytes(4000), "binary")).xyz.tolist() == [[1, 2, 3]]
    with pytest.warns(SensorioWarning, match="claims 1 point, so the last 24 bytes are not read"):
        assert read_cloud(pcd(point * 3, "binary")).xyz.tolist() == [[1, 2, 3]]
