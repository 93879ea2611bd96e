"""Rotated files read as the one file that they were cut from, and separate runs stay in step."""

import gzip
import io
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sensorio
from sensorio.files.discovery import natural_order
from tests.cli.conftest import run as run

PLAIN = """{sensorio: 1, name: imu, endian: little, layout: packed, %s
  fields: [t: {type: u32, unit: us}, v: i16, x: f32, y: f32, m: u8], time: {field: t, wrap: 0x100000000, clock: boot}}"""
FRAMED = """{sensorio: 1, name: link, endian: little, layout: packed,
  framing: {sync: aa 55, header: [id: u8, n: u8], key: id, length: {field: n, of: payload}%s},
  messages: {imu: {key: 1, fields: [t: {type: u32, unit: us}, items: {type: u8, count: rest}],
                   time: {field: t, wrap: 0x100000000, clock: boot}}}}"""
VARYING = """{sensorio: 1, name: imu, endian: little, layout: packed,
  fields: [t: {type: u32, unit: us}, n: u8, items: {type: u8, count: n}], time: {field: t, wrap: 0x100000000}}"""
SECOND = 10**9


def records(seconds, level=2150):
    random = np.random.default_rng(len(seconds))
    rows = np.zeros(len(seconds), [("t", "<u4"), ("v", "<i2"), ("x", "<f4"), ("y", "<f4"), ("m", "u1")])
    rows["t"], rows["m"] = np.array(seconds) * 10**6 % 2**32, 3
    rows["v"], rows["x"], rows["y"] = random.normal([[level], [0], [9.8]], [[9], [1], [0.1]], (3, len(rows)))
    return rows.tobytes()


def frames(seconds, checksum=False):
    bodies = [struct.pack("<BBI", 1, 4 + n % 3, n * 10**6 % 2**32) + bytes([7] * (n % 3)) for n in seconds]
    return b"".join(b"\xaa\x55" + body + bytes([sum(body) % 256] * checksum) for body in bodies)


def varying(seconds):
    return b"".join(struct.pack("<IB", n * 10**6 % 2**32, n % 4) + bytes([200] * (n % 4)) for n in seconds)


KINDS = {
    "records": (PLAIN % "", records),
    "frames": (FRAMED % ", checksum: {algorithm: sum8, from: id}", lambda seconds: frames(seconds, True)),
    "unchecked-frames": (FRAMED % "", frames),
    "varying-records": (VARYING, varying),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    Path("s.yaml").write_text(PLAIN % "")


def rotate(data, size):
    """Write log0.bin, log1.bin.gz, log2.bin..."""
    for number, start in enumerate(range(0, len(data), size)):
        piece = data[start : start + size]
        Path(f"logs/log{number}.bin{'.gz' * (number % 2)}").write_bytes(gzip.compress(piece) if number % 2 else piece)


def seconds_of(table):
    return (np.asarray(table.time) / SECOND).tolist()


@pytest.mark.parametrize(
    "names",
    [
        pytest.param(["log2.bin.gz", "log9.bin", "Log10.bin"], id="numbers"),
        pytest.param(["app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log"], id="logrotate"),
        pytest.param(["app.log.2.gz", "app.log.1"], id="logrotate-without-the-live-file"),
        pytest.param(["a.bin.1", "a.bin.0", "a.bin", "b.bin.1", "b.bin"], id="two-logs"),
        pytest.param(["a.bin-20261231.gz", "a.bin-20270101", "a.bin"], id="dateext"),
        pytest.param(["a.bin.2026-12-31_23", "a.bin.2027-01-01_00", "a.bin"], id="timed-handler"),
        pytest.param(["a.bin.1", "a.bin.2", "a.bin.10"], id="counting-up"),
        pytest.param(["a.pcap", "a.pcap1", "a.pcap2", "a.pcap10"], id="tcpdump"),
    ],
)
def test_the_order_is_oldest_first(names):
    assert natural_order(sorted(names)) == natural_order(names[::-1]) == names


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", [4096, 7001])
def test_cut_files_read_as_one(kind, size):
    text, make = KINDS[kind]
    spec, data = sensorio.parse_spec(text), make(range(9000))
    rotate(data, size)
    Path("logs/log3a.bin").touch()
    whole = sensorio.read(data, spec)
    for source in ("logs", "logs/*", natural_order(Path("logs").iterdir())):
        log = sensorio.read(source, spec, on_damage="raise")
        assert seconds_of(log["imu"]) == list(range(9000))
        assert log.report == whole.report
        assert all(log[name].to_pandas().equals(whole[name].to_pandas()) for name in whole)
    parts = [part["imu"] for part in sensorio.iter_read("logs", spec, chunk_size=999) if "imu" in part]
    assert [second for part in parts for second in seconds_of(part)] == list(range(9000))
    assert [part.first_row for part in parts] == np.cumsum([0, *map(len, parts)])[:-1].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [4, 300])
def test_a_torn_end_leaves_the_next_file_in_step(kind, count):
    text, make = KINDS[kind]
    spec, first, second = sensorio.parse_spec(text), make(range(count)), make(range(count, 2 * count))
    for lost in range(1, 5):
        Path("logs/1.bin").write_bytes(first[:-lost])
        Path("logs/2.bin").write_bytes(second)
        with pytest.warns(sensorio.DamageWarning, match="1.bin"):
            log = sensorio.read("logs/*.bin", spec)
        assert seconds_of(log["imu"]) == [*range(count - 1), *range(count, 2 * count)]
        assert [gap.offset + gap.length for gap in log.report.gaps] == [len(first) - lost]


def test_separate_runs_of_one_size_are_not_joined():
    for number, level in enumerate([2150, -3000, 17]):
        Path(f"logs/run{number}.bin").write_bytes(records(range(100 * number, 100 * number + 300), level)[:4096])
    with pytest.warns(sensorio.DamageWarning, match="run0.bin.*also damage in .*run1.bin"):
        table = sensorio.read_table("logs", "s.yaml")
    assert table["m"].tolist() == [3] * 273 * 3


def test_a_reboot_between_files_is_no_wrap():
    Path("logs/1.bin").write_bytes(records(range(3000)))
    Path("logs/2.bin").write_bytes(records(range(100)))
    assert seconds_of(sensorio.read_table("logs", "s.yaml", on_damage="ignore")) == [*range(3000), *range(100)]


def test_a_missing_file_is_refused():
    rotate(records(range(2000)), 4096)
    Path("logs/log2.bin").unlink()
    with pytest.raises(sensorio.DecodeError, match=r"log3.bin.gz.*is a file missing"):
        sensorio.read("logs", "s.yaml")


def test_each_file_has_its_header_and_the_counter_runs_on():
    Path("logs/1.bin").write_bytes(b"\1" + records(range(4000, 4400))[:-2])
    Path("logs/2.bin").write_bytes(b"\2" + records(range(4400, 4500)))
    log = sensorio.read("logs", sensorio.parse_spec(PLAIN % "header: [id: u8],"), on_damage="ignore")
    assert (seconds_of(log["imu"]), log.header) == ([*range(4000, 4399), *range(4400, 4500)], {"id": 1})


def test_a_folder_of_captures_has_its_gzipped_ones_once():
    data = (Path(__file__).parents[1] / "fixtures/capture-v1.sio").read_bytes()
    Path("logs/1.sio.gz").write_bytes(gzip.compress(data))
    Path("logs/2.sio.gz").write_bytes(gzip.compress(data))
    Path("logs/2.sio").write_bytes(data)
    assert sensorio.read("logs").report.counts == sensorio.read(data * 2).report.counts


def test_commands_and_recordings_read_one_stream(run):
    rotate(records(range(6000)), 4096)
    as_a_shell_expands = sorted(map(str, Path("logs").iterdir()))
    assert run("decode", *as_a_shell_expands, "-s", "s.yaml", "-o", "o.parquet", "--strict").status == 0
    frame = pd.read_parquet("o.parquet")
    assert (frame.time / SECOND).tolist() == list(range(6000))
    assert frame.file[[0, 272, 273]].tolist() == ["logs/log0.bin", "logs/log0.bin", "logs/log1.bin.gz"]
    for path in ("logs", "logs/*"):
        Path("r.yaml").write_text(f"sensorio: 1\nstreams: {{a: {{path: '{path}', spec: s.yaml}}}}")
        assert seconds_of(sensorio.Recording("r.yaml")["a"]) == list(range(6000))


def test_info_and_check_read_one_stream(run):
    rotate(records(range(6000)), 4096)
    facts = json.loads(run("info", "logs/*", "-s", "s.yaml", "--json").out)
    assert (facts["tables"]["imu"]["end"], facts["gaps"]) == (5999 * SECOND, [])
    assert run("check", "logs", "-s", "s.yaml").status == 0
    assert sensorio.check("logs/*", "s.yaml").rows == {"imu": 6000}


@pytest.mark.parametrize("size", [15_000, 16_384])
@pytest.mark.parametrize("blocksize", [None, 5000])
def test_dask_reads_one_stream(size, blocksize):
    rotate(records(range(6000)), size)
    frame = sensorio.dask.read("logs", "s.yaml", blocksize=blocksize, on_damage="raise").compute()
    assert (frame.time / SECOND).tolist() == list(range(6000))
    frame = sensorio.dask.read("logs/*", "s.yaml", blocksize=blocksize, between=("-2s", None)).compute()
    assert (frame.time / SECOND).tolist() == [5997, 5998, 5999]


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        pytest.param(("-2s", None), [5997, 5998, 5999], id="last"),
        pytest.param(("-1h", "-3599s"), [2399, 2400], id="both"),
        pytest.param(("5997s", "-1s"), [5997, 5998], id="mixed"),
    ],
)
def test_a_negative_limit_counts_back_from_the_last_row(between, expected):
    data = records(range(6000))
    rotate(data, 16_384)
    for source in (lambda: "logs", lambda: data, lambda: io.BytesIO(gzip.compress(data))):
        assert seconds_of(sensorio.read_table(source(), "s.yaml", between=between)) == expected
        parts = sensorio.iter_read(source(), "s.yaml", between=between, chunk_size=5000)
        assert [second for part in parts for second in seconds_of(part["imu"])] == expected


@pytest.mark.parametrize(("bad", "expected"), [(0, [97, 98, 99]), (2000, [97, 98, 99, 2000])])
def test_a_bad_last_stamp_is_not_the_end_to_count_back_from(bad, expected):
    data = records([*range(1, 100), bad])
    assert seconds_of(sensorio.read_table(data, "s.yaml", between=("-2s", None), on_damage="ignore")) == expected


def test_a_stale_topic_is_not_the_end_to_count_back_from(shared_data):
    path = shared_data / "logs/ulog/sample_log_small.ulg"
    times = sensorio.read_table(path, message="sensor_combined/0", between=("-2s", None)).time
    assert (times[[0, -1]] / SECOND).tolist() == pytest.approx([24.83, 26.83], abs=0.02)


def test_last_counts_back_and_a_bare_duration_is_refused_on_a_calendar(run):
    Path("utc.yaml").write_text((PLAIN % "").replace("wrap: 0x100000000, clock: boot", "epoch: 2026-01-01"))
    Path("a.bin").write_bytes(records(range(100)))
    for limit in (["--last", "2s"], ["--from=-2s"]):
        assert run("decode", "a.bin", "-s", "utc.yaml", "-o", "o.csv", "--force", *limit).status == 0
        assert pd.read_csv("o.csv").t.tolist() == [97e6, 98e6, 99e6]
    with pytest.raises(sensorio.UsageError, match=r"ISO time.*or -2s to count back"):
        sensorio.read("a.bin", "utc.yaml", between=("2s", None))


def test_reports_read_one_stream(run):
    rotate(records(range(6000)), 4096)
    Path("r.yaml").write_text("sensorio: 1\nstreams: {a: {path: logs, spec: s.yaml}}")
    for arguments in (["logs", "-s", "s.yaml"], ["r.yaml"]):
        assert run("report", *arguments, "-o", "page.html", "--force").status == 0
        page = Path("page.html").read_text()
        assert ("6,000" in page, "cut off" in page) == (True, False)


def test_a_recording_does_not_warn_of_the_reboot_that_it_places():
    Path("logs/1.bin").write_bytes(records([*range(3000), *range(100)]))
    stream = "{path: logs/1.bin, spec: s.yaml, on_damage: raise, clock: {segment: 2}}"
    Path("r.yaml").write_text(f"sensorio: 1\nstreams: {{a: {stream}}}")
    assert seconds_of(sensorio.Recording("r.yaml")["a"]) == list(range(100))


@pytest.mark.parametrize("path", ["tables", "tables/log.csv*"])
def test_rotated_text_tables_are_one_stream(tmp_path, path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/log.csv.2.gz").write_bytes(gzip.compress(b"time_ms,v\n1,10\n"))
    (tmp_path / "tables/log.csv.1").write_text("time_ms,v\n2,20\n")
    (tmp_path / "tables/log.csv").write_text("time_ms,v\n3,30\n")
    (tmp_path / "r.yaml").write_text(f"sensorio: 1\nstreams: {{a: {{path: {path}}}}}")
    assert sensorio.Recording(tmp_path / "r.yaml")["a"]["v"].tolist() == [10, 20, 30]
