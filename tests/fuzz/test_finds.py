"""What the fuzzer found, each made again as small as it can be."""

import json
import tracemalloc

import pytest

import sensorio
from sensorio.base.text import read_bytes
from sensorio.recording.cache_folder import MANIFEST, read_document, write_document


def test_a_small_file_does_not_allocate_its_limit(tmp_path):
    (tmp_path / "small").write_bytes(b"abc")
    tracemalloc.start()
    try:
        assert read_bytes(tmp_path / "small", 1 << 30) == b"abc"
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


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
        pytest.param('"wrap": null', '"wrap": "1s"', id="wrap-is-text"),
        pytest.param('"kind": "number"', '"kind": "number", "text": "utf-8"', id="numbers-as-text"),
        pytest.param('"rows": 2', '"rows": 3', id="more-rows-than-values"),
    ],
)
def test_a_wrong_manifest_with_a_right_checksum_is_rebuilt(tmp_path, caplog, old, new):
    (tmp_path / "speed.csv").write_text("time [ms],v\n0,1\n10,2\n")
    (drive := tmp_path / "drive.yaml").write_text("sensorio: 1\nstreams: {speed: {path: speed.csv}}\n")
    sensorio.Recording(drive, cache=True)
    [path] = tmp_path.rglob(MANIFEST)
    write_document(path, json.loads(json.dumps(read_document(path)).replace(old, new)))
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
