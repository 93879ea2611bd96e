import gzip

import pytest

import sensorio
from sensorio.base.errors import DamageWarning
from sensorio.files.cut_lines import is_cut
from sensorio.formats.tabular import reader as reading
from sensorio.formats.tabular.options import TextOptions
from sensorio.formats.tabular.reader import iter_text_table
from sensorio.formats.trajectories.time_lists import read_times
from tests.formats.support import read_text_table

CSV = b"t [s],p\n1,1013.25\n2,1013.50\n"
JSON = b'{"t_s":1,"p":1013.25}\n{"t_s":2,"p":1013.5}\n'
MANY = [f"{row}.{row % 9 + 1}37" for row in range(100, 160)]
DATES = ["2026-03-01 08:00:00", "2026-03-01 08:00:01"]


@pytest.mark.parametrize(
    ("above", "cell", "cut"),
    [
        pytest.param(["1013.25", "1013.5"], "10", True, id="start-of-the-number-above"),
        pytest.param(["9.25", "10.50"], "10.2", True, id="fixed-decimals"),
        pytest.param(["9,25", "10,50"], "10,2", True, id="decimal-comma"),
        pytest.param(["1.5", "2.5"], "3.", True, id="bare-point"),
        pytest.param(["1.5e-03", "2.5e-03"], "3.5e-", True, id="exponent"),
        pytest.param(["1.5e-03", "2.5e-03"], "3.5e-1", True, id="short-exponent"),
        pytest.param(["0.61067", "0.2534"], "0.4", True, id="far-fewer-decimals"),
        pytest.param(["1013.25", "998.57"], "10", True, id="fewer-digits-and-decimals"),
        pytest.param(["True", "True"], "Fa", True, id="flag"),
        pytest.param(["-15", "-16"], "-", True, id="bare-sign"),
        pytest.param(MANY, "98.1", True, id="fewer-decimals-than-many"),
        pytest.param(MANY, "", True, id="empty-after-many"),
        pytest.param(["running", "idle"], "runn", True, id="start-of-a-word"),
        pytest.param(DATES, "2026-03-01 08:00", True, id="date"),
        pytest.param(DATES, "2026-03-01 08:00:02", False, id="whole-date"),
        pytest.param(["10:58", "10:59"], "9:05", False, id="short-hour"),
        pytest.param(["1.5", "2.25"], "3", False, id="as-spreadsheets-write"),
        pytest.param(["20.1", "20.2"], "20", False, id="round-number"),
        pytest.param(["10.25", "11.50"], "9.75", False, id="all-its-decimals"),
        pytest.param(["100", "200"], "50", False, id="smaller-number"),
        pytest.param(["10", "1", "10"], "1", False, id="seen-before"),
        pytest.param(["running", "idle"], "off", False, id="new-word"),
        pytest.param(["1", "2"], "", False, id="empty-after-few"),
        pytest.param([], "1", False, id="only-row"),
    ],
)
def test_the_column_tells_a_cut_cell_from_a_whole_one(above, cell, cut):
    assert is_cut(cell, above) == cut


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("a.csv", CSV + b"3,10", id="cut-number"),
        pytest.param("a.csv", CSV + b"3", id="lacking-cell"),
        pytest.param("a.csv", CSV + b'3,"1013.7', id="open-quote"),
        pytest.param("a.csv", CSV + bytes(512), id="zeros"),
        pytest.param("a.csv", CSV + b"3,1013.75" + bytes(300_000), id="zeros-after-a-row"),
        pytest.param("a.csv", CSV + b"3,1" + b"\xff" * 512, id="erased-flash"),
        pytest.param("a.csv", CSV.decode().encode("utf-16") + bytes(512), id="utf-16-and-zeros"),
        pytest.param("a.csv", "# Störung\n".encode() + CSV + b"3,1013.75 \xc2", id="half-a-character"),
        pytest.param("a.csv.gz", gzip.compress(CSV + b"3,1013.75\n", 0)[:-10], id="cut-gzip"),
        pytest.param("a.jsonl", JSON + b'{"t_s":3,"p":10', id="json"),
        pytest.param("a.jsonl", JSON + b"\xff" * 100, id="json-erased-flash"),
    ],
)
def test_a_torn_end_costs_its_line(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.warns(DamageWarning, match=rf"{name}:{content.count(10) + 1}: "):
        assert read_text_table(tmp_path / name)["p"].tolist() == [1013.25, 1013.5]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        pytest.param("a.csv", CSV + b"3,998.75", id="csv"),
        pytest.param("a.csv", CSV + b"3,998.75\0", id="c-string"),
        pytest.param("a.csv", (CSV + b"3,998.75").decode().encode("utf-16"), id="utf-16"),
        pytest.param("a.csv", CSV + b"3,998.75\nEnd of report", id="note"),
        pytest.param("a.jsonl", JSON + b'{"t_s":3,"p":998.75}', id="json"),
    ],
)
def test_a_whole_last_line_needs_no_line_feed(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_text_table(tmp_path / name)["p"].tolist() == [1013.25, 1013.5, 998.75]


def test_a_table_that_is_read_twice_warns_once(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "KEPT_BYTES", 0)
    (tmp_path / "a.csv").write_bytes(CSV + b"3,10")
    with pytest.warns(DamageWarning) as warnings:
        assert sum(map(len, iter_text_table(tmp_path / "a.csv", TextOptions()))) == 2
    assert len(warnings) == 1


def recording(folder, stream):
    (folder / "r.yaml").write_text(f"sensorio: 1\nstreams:\n  s: {{{stream}}}\n")
    return sensorio.Recording(folder / "r.yaml")


def test_on_damage_applies_to_a_table(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV + b"3,10")
    assert len(recording(tmp_path, "path: a.csv, on_damage: ignore")["s"]) == 2
    with pytest.raises(sensorio.DecodeError, match=r"a.csv.*line 4:.*cut off"):
        recording(tmp_path, "path: a.csv, on_damage: raise")["s"]


@pytest.mark.parametrize("end", [b"13050311", b"1305031102.2", b"1305031102.250" + bytes(64), b"\xff" * 64])
def test_a_torn_time_list(tmp_path, end):
    (tmp_path / "times.txt").write_bytes(b"1305031102.150\n1305031102.200\n" + end)
    with pytest.warns(DamageWarning, match="times.txt:3: "):
        assert read_times(tmp_path / "times.txt").tolist() == [1305031102150000000, 1305031102200000000]


def test_a_torn_time_list_costs_the_last_file(tmp_path):
    for number in range(3):
        sensorio.write_cloud(sensorio.PointCloud({axis: [1.0] for axis in "xyz"}), tmp_path / f"{number}.pcd")
    (tmp_path / "times.txt").write_text("10.150\n10.200\n10.2")
    with pytest.warns(DamageWarning, match="times.txt:3: "):
        assert recording(tmp_path, "path: '*.pcd', times: times.txt")["s"].time.tolist() == [10150000000, 10200000000]


@pytest.mark.parametrize("end", ["3.0 0 0", "3.0 0 0 0 0 0 0 1.0"])
def test_a_torn_trajectory(tmp_path, end):
    (tmp_path / "poses.txt").write_text(f"1.0 0 0 0 0 0 0 1.000\n2.0 0 0 0 0 0 0 1.000\n{end}")
    with pytest.warns(DamageWarning, match="poses.txt:3: "):
        poses = sensorio.read_trajectory(tmp_path / "poses.txt", "tum", source="body", target="map")
    assert poses.time.tolist() == [10**9, 2 * 10**9]
    assert len(recording(tmp_path, "path: poses.txt, format: tum, on_damage: ignore")["s"].time) == 2


def test_a_gzip_that_was_cut_and_appended_to(tmp_path):
    cut = gzip.compress(CSV + b"3,1013.75\n", 0)[:-12]
    (tmp_path / "a.csv.gz").write_bytes(cut + gzip.compress(b"t [s],p\n4,998.25\n"))
    with pytest.warns(DamageWarning, match="a.csv.gz:4: "):
        assert read_text_table(tmp_path / "a.csv.gz")["p"].tolist() == [1013.25, 1013.5, 998.25]


@pytest.mark.parametrize("end", [b"0 0.500 0.500 0.250 0.2", b"0 0.500 0.500 0.250 0.250" + bytes(64)])
def test_a_torn_label_file(tmp_path, end):
    (tmp_path / "a.txt").write_bytes(b"0 0.250 0.500 0.250 0.500\n0 0.500 0.500 0.250 0.125\n" + end)
    labels = sensorio.read_labels(tmp_path, "yolo", classes=["car"], size=(640, 480), on_problem="ignore")
    assert len(labels.find("a").boxes) == 2
    assert [(problem.line, "cut off" in problem.what) for problem in labels.problems] == [(3, True)]
