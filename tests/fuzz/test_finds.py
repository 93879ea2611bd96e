"""What the fuzzer found, each made again as small as it can be."""

import json
import struct
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sensorio
from sensorio.cache.items import MappedClouds
from sensorio.cache.store import MANIFEST, read_manifest, write_manifest
from sensorio.files.encoding import read_bytes
from sensorio.importers.register_maps.cells import SheetRow
from sensorio.vision.labels.model import dense
from tests.formats.support import read_text_table
from tests.fuzz.seeds_libraries import blf_file, blf_object, las_file
from tests.fuzz.seeds_logs import DBC


def test_a_small_file_does_not_allocate_its_limit(tmp_path):
    (tmp_path / "small").write_bytes(b"abc")
    tracemalloc.start()
    try:
        assert read_bytes(tmp_path / "small", 1 << 30) == b"abc"
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


def test_a_dbc_range_too_large_for_a_float(tmp_path):
    signal = f' SG_ v : 0|8@1+ (1,0) [0|{"9" * 400}] "" A'
    (tmp_path / "a.dbc").write_text(f'VERSION ""\nBS_:\nBU_: A\nBO_ 1 M: 8 A\n{signal}\n')
    assert sensorio.read_table(b"(1.000000) can0 001#0500000000000000\n", tmp_path / "a.dbc")["v"].tolist() == [5]


def test_utf_16_that_lacks_the_mark_which_its_codec_needs():
    with pytest.raises(sensorio.SensorioError, match="utf-16"):
        sensorio.read("a,b\n1,2\n".encode("utf-16-le"), format="csv", encoding="utf-16")


def test_a_translation_too_large_for_a_float():
    with pytest.raises(sensorio.GeometryError, match="the translation"):
        sensorio.Transform.from_parts(source="a", target="b", translation=[10**400, 0, 0], quaternion_wxyz=[1, 0, 0, 0])


@pytest.mark.parametrize("text", [pytest.param("[" * 100_000, id="deep"), pytest.param(f"[{'9' * 5000}]", id="digits")])
def test_a_nuscenes_table_that_json_gives_up_on(tmp_path, text):
    for table in ("sensor", "calibrated_sensor", "sample_data", "ego_pose"):
        (tmp_path / f"{table}.json").write_text(text)
    with pytest.raises(sensorio.SpecError, match="nested too deeply or has a number"):
        sensorio.read_calibration(tmp_path, "nuscenes")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param('"sha256"', '"sha"', id="key-missing"),
        pytest.param('"dtype": "', '"dtype": "?!', id="no-dtype"),
        pytest.param('"shape": [', '"shape": [Infinity, ', id="endless-shape"),
        pytest.param('"stream": {', '"stream": 1, "was": {', id="stream-is-a-number"),
        pytest.param('"warnings": {', '"warnings": 1, "was": {', id="warnings-are-a-number"),
        pytest.param('"scale": null', '"scale": "2"', id="scale-is-text"),
        pytest.param('"kind": "number"', '"kind": []', id="no-kind-of-column"),
        pytest.param('"kind": "table"', '"kind": "tables"', id="no-kind-of-stream"),
        pytest.param('"lacking": {', '"lacking": "x", "was": {', id="lacking-is-text"),
        pytest.param('"wrap": null', '"wrap": "1s"', id="wrap-is-text"),
        pytest.param('"kind": "number"', '"kind": "number", "text": "utf-8"', id="numbers-as-text"),
        pytest.param('"wrap": null', '"wrap": null, "pose": "x"', id="pose-is-text"),
        pytest.param('"wrap": null', '"wrap": null, "camera": 1', id="camera-is-a-number"),
        pytest.param('"wrap": null', '"wrap": null, "links": [1]', id="link-is-a-number"),
        pytest.param('"rows": 2', '"rows": 3', id="more-rows-than-values"),
    ],
)
def test_a_wrong_manifest_with_a_right_checksum_is_rebuilt(tmp_path, caplog, old, new):
    (tmp_path / "speed.csv").write_text("time [ms],v\n0,1\n10,2\n")
    (drive := tmp_path / "drive.yaml").write_text("sensorio: 1\nstreams: {speed: {path: speed.csv}}\n")
    sensorio.Recording(drive, cache=True)
    [path] = tmp_path.rglob(MANIFEST)
    write_manifest(path, json.loads(json.dumps(read_manifest(path)).replace(old, new)))
    assert sensorio.Recording(drive, cache=True)["speed"]["v"].tolist() == [1, 2]
    assert "its manifest is damaged" in caplog.text


@pytest.mark.parametrize("suffix", ["yaml", "dbc"])
def test_a_spec_name_too_long_for_the_file_system(tmp_path, suffix):
    (tmp_path / "imu.bin").write_bytes(bytes(4))
    (tmp_path / "drive.yaml").write_text(
        f"sensorio: 1\nstreams: {{imu: {{path: imu.bin, spec: {'x' * 300}.{suffix}}}}}\n"
    )
    with pytest.raises(sensorio.SensorioError):
        sensorio.Recording(tmp_path / "drive.yaml", cache=False)


def test_a_nuscenes_pose_too_large_for_a_float(tmp_path):
    pose = {"translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}
    rows = {
        "sensor": {"channel": "LIDAR", "modality": "lidar"},
        "calibrated_sensor": pose | {"sensor_token": "a", "camera_intrinsic": []},
        "sample_data": {"calibrated_sensor_token": "a", "ego_pose_token": "a", "sample_token": "a", "timestamp": 1},
        "ego_pose": pose | {"rotation": [10**400, 0, 0, 0]},
    }
    for table, row in rows.items():
        (tmp_path / f"{table}.json").write_text(json.dumps([row | {"token": "a"}]))
    with pytest.raises(sensorio.SensorioError, match="ego_pose"):
        sensorio.read_calibration(tmp_path, "nuscenes")


FRAME = blf_object(1, struct.pack("<IHHQHBBI8s", 2, 0, 0, 0, 1, 0, 3, 0x100, b"\0\x16\1"))


@pytest.mark.parametrize(
    ("data", "gaps"),
    [
        pytest.param(blf_file(FRAME[:7], FRAME[7:]), 0, id="sound-across-containers"),
        pytest.param(blf_file(FRAME + blf_object(1, FRAME[16:], size=0)), 1, id="object-of-no-size"),
        pytest.param(blf_file(FRAME + FRAME[:30]), 1, id="last-object-cut"),
        pytest.param(blf_file(FRAME) + blf_object(10, b"\7".ljust(16, b"\0") + FRAME), 1, id="unknown-compression"),
    ],
)
def test_a_blf_file_ends_and_says_what_it_lost(tmp_path, data, gaps):
    (tmp_path / "bus.dbc").write_bytes(DBC)
    log = sensorio.read(data, tmp_path / "bus.dbc", on_damage="ignore")
    assert (log["Motor"]["speed"].tolist(), len(log.report.gaps)) == ([1], gaps)


def test_a_laz_layer_larger_than_its_file():
    data = bytearray(las_file("1.4", 6, packed=True))
    start, length = struct.unpack_from("<I5xH", data, 96)
    struct.pack_into("<I", data, start + 8 + length + 4, 4_000_000_000)
    with pytest.raises(sensorio.DecodeError, match=r"4,000,000,\d+ compressed bytes"):
        sensorio.read_cloud(bytes(data))


@pytest.mark.parametrize(
    ("values", "old", "new"),
    [
        pytest.param([1], b"\x25\x02\x18\x04mine", b"\x25\x00\x18\x04mine", id="levels-unlike-the-schema"),
        pytest.param([[1]], b"\x35\x02\x18\x04mine", b"\x35\x00\x18\x04mine", id="levels-of-a-list"),
        pytest.param([1], b"mine", b"m\xffne", id="name-is-no-text"),
    ],
)
def test_a_damaged_parquet_footer(tmp_path, values, old, new):
    pq.write_table(pa.table({"mine": values}), path := tmp_path / "it.parquet", store_schema=False)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(sensorio.DecodeError, match="cannot read this as Parquet"):
        read_text_table(path)


def test_a_parquet_code_outside_its_dictionary(tmp_path):
    words = pa.array(["a", "b"] + ["c"] * 14).dictionary_encode()
    pq.write_table(pa.table({"word": words}), path := tmp_path / "it.parquet", compression="none")
    eight_twos = bytes([8 << 1, 2])
    assert path.read_bytes().count(eight_twos) == 1
    path.write_bytes(path.read_bytes().replace(eight_twos, bytes([8 << 1, 3])))
    with pytest.raises(sensorio.DecodeError, match="'word' is damaged"):
        read_text_table(path)


def test_parquet_text_that_is_not_utf8(tmp_path):
    words = pa.array([b"\xff\xfe"]).view(pa.string())
    pq.write_table(pa.table({"word": words}), tmp_path / "it.parquet")
    with pytest.raises(sensorio.DecodeError, match=r"cannot read 'word'.*UTF8"):
        read_text_table(tmp_path / "it.parquet")


def test_a_wide_row_of_a_register_map_is_sifted_once():
    """Every column asks for it, so the time grew with the square of their number."""
    row = SheetRow(1, ("a", "", "b"))
    assert row.filled == ["a", "b"]
    assert row.filled is row.filled


def test_a_polygon_far_outside_its_image():
    with pytest.raises(sensorio.GeometryError, match="1,000,000 pixels"):
        dense([np.array([[1, 1], [5, 1], [5, -1e19]])], (8, 8))


@pytest.mark.parametrize("line", [b'{"rows": ["gone.npy", 0, 1]}', b"{"])
def test_a_cached_cloud_that_cannot_be_put_together(line):
    arrays = {"lines": np.frombuffer(line, np.uint8), "offsets": np.array([0, len(line)])}
    with pytest.raises(sensorio.DecodeError, match="cloud 0 is damaged in the cache"):
        MappedClouds({"lines": "lines", "offsets": "offsets"}, arrays)[0]


def test_a_wide_array_is_exported_in_order():
    values = np.arange(2 * 131_000).reshape(2, 1000, 131)
    table = sensorio.Table.from_columns({"x": values})
    frame = table.to_pandas()
    np.testing.assert_array_equal(frame, values.reshape(2, -1))
    assert frame["x[999][7]"].tolist() == values[:, 999, 7].tolist()
