"""A capture stays one table when its spec is edited between runs."""

import io
import struct
import types

import pandas as pd
import pytest

import sensorio
from sensorio.formats.sio import descriptions as capture_survey
from tests.formats.sio.test_capture import frame, start


def one_poll(tags, *registers, second=1):
    """Return a run with one poll of holding registers from 0. Each tag is (name, its keys)."""
    plc = {"protocol": "modbus", "addressing": "zero-based", "area": "holding", "order": "ABCD"}
    listed = [{name: {"address": "0", "type": "INT"} | keys} for name, keys in tags]
    spec = frame(1, {"sensorio": "1", "name": "press", "plc": plc, "tags": listed})
    keys = {"device": "press", "table": "press", "spec": int.from_bytes(spec[3:7], "little"), "every": 10**9}
    layout = frame(2, keys | {"unit": None, "blocks": [[1, "holding", 0, len(registers)]]})
    payload = struct.pack("<qBI", second * 10**9, 0, 250) + struct.pack(f">{len(registers)}H", *registers)
    return start() + spec + layout + frame(3, payload, int.from_bytes(layout[3:7], "little"))


def tags_in(frame):
    frame = frame.drop(columns=["time", "quality", "received"]).astype(object)
    return frame.where(frame.notna(), None).to_dict("list")


def read_every_way(data):
    table = sensorio.read_table(data, on_damage="ignore")
    for size in (1, 100):
        parts = [part["press"] for part in sensorio.iter_read(data, chunk_size=size, on_damage="ignore") if part]
        assert [part.first_row for part in parts] == list(range(len(table)))
        assert len({part.to_arrow().schema for part in parts}) == 1
        assert tags_in(pd.concat([part.to_pandas() for part in parts])) == tags_in(table.to_pandas())
    return table


A, B = ("a", {}), ("b", {"address": "1"})
ADDED = one_poll([A], 7) + one_poll([A, B], 8, 9, second=2)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param([A], [A, B], {"a": [-1, 2], "b": [None, 3]}, id="added"),
        pytest.param([A, B], [B], {"a": [-1, None], "b": [1, 3]}, id="removed"),
        pytest.param([A], [("z", {})], {"a": [-1, None], "z": [None, 2]}, id="renamed"),
        pytest.param([A, B], [B, A], {"a": [-1, 2], "b": [1, 3]}, id="reordered"),
    ],
)
def test_a_tag_is_missing_where_it_was_not_polled(before, after, expected):
    table = read_every_way(one_poll(before, 0xFFFF, 1) + one_poll(after, 2, 3))
    assert tags_in(table.to_pandas()) == expected
    assert table.columns == [*expected, "quality", "received"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param({}, {"type": "UINT"}, {"a": [-1, 0x41AC]}, id="sign"),
        pytest.param({"type": "UINT"}, {"type": "REAL"}, {"a": [65535, 21.5]}, id="float"),
        pytest.param({"type": "DINT"}, {"type": "UDINT"}, {"a": [-65535, 0x41AC0000]}, id="wide"),
        pytest.param({"scale": "0.1"}, {"scale": "0.01"}, {"a": [-0.1, 168.12]}, id="scale"),
        pytest.param({"missing": "-1"}, {}, {"a": [None, 0x41AC]}, id="marker-removed"),
        pytest.param({}, {"missing": "-1"}, {"a": [-1, 0x41AC]}, id="marker-added"),
        pytest.param({}, {"unit": "bar"}, {"a": [-1, 0x41AC]}, id="unit-stated"),
        pytest.param({"count": "1"}, {"count": "2"}, {"a[0]": [-1, 0x41AC], "a[1]": [None, 0]}, id="count"),
        pytest.param({"enum": {"-1": "off"}}, {"enum": {"16812": "on"}}, {"a": ["off", "on"]}, id="enum-extended"),
    ],
)
def test_each_row_keeps_the_value_that_its_spec_gave(before, after, expected):
    data = one_poll([("a", before)], 0xFFFF, 1) + one_poll([("a", after)], 0x41AC, 0)
    assert tags_in(read_every_way(data).to_pandas()) == expected
    assert not sensorio.read(data).report.warnings


def test_a_longer_text_stays_one_column():
    short, long = ([("a", {"type": "char", "count": count})] for count in "24")
    assert read_every_way(one_poll(short, 0x4142) + one_poll(long, 0x4142, 0x4344))["a"].tolist() == ["AB", "ABCD"]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param({"unit": "bar"}, {"unit": "psi"}, {"a": [1, None], "a#2": [None, 1]}, id="unit"),
        pytest.param({}, {"unit": "V", "scale": "0.1"}, {"a": [1, None], "a#2": [None, 0.1]}, id="unit-and-scale"),
        pytest.param(
            {"enum": {"1": "on"}}, {"enum": {"1": "off"}}, {"a": ["on", None], "a#2": [None, "off"]}, id="enum"
        ),
        pytest.param({}, {"count": "1"}, {"a": [1, None], "a#2[0]": [None, 1]}, id="array"),
    ],
)
def test_values_that_are_not_comparable_get_another_column(before, after, expected):
    data = one_poll([("a", before)], 1) + one_poll([("a", after)], 1)
    assert tags_in(read_every_way(data).to_pandas()) == expected
    with pytest.warns(sensorio.DamageWarning, match="a#2"):
        assert sensorio.read_table(data, columns="a").columns == ["a", "a#2"]


def test_a_tag_that_was_not_polled_does_not_fail_its_row():
    table = sensorio.read_table(ADDED)
    assert table.quality("b").tolist() == ["not captured", "good"]
    assert table.to_pandas()["quality"].tolist() == ["good", "good"]


def test_a_new_tag_may_be_called_quality():
    table = sensorio.read_table(one_poll([A], 7) + one_poll([("quality", {})], 8))
    assert table.columns == ["a", "quality", "quality_", "received"]
    assert table.valid("quality").tolist() == [False, True]


def test_a_stream_that_cannot_be_read_twice_gains_columns_as_it_goes():
    pipe = types.SimpleNamespace(read=io.BytesIO(ADDED).read)
    parts = [part["press"] for part in sensorio.iter_read(pipe, chunk_size=50) if part]
    assert [tags_in(part.to_pandas()) for part in parts] == [{"a": [7]}, {"a": [8], "b": [9]}]


@pytest.mark.parametrize("chunk", [1, 7, 64, 300])
def test_later_specs_are_found_across_chunks(monkeypatch, chunk):
    monkeypatch.setattr(capture_survey, "_CHUNK", chunk)
    assert read_every_way(ADDED).columns == ["a", "b", "quality", "received"]


def test_a_recording_has_all_rows(tmp_path):
    (tmp_path / "run.sio").write_bytes(ADDED)
    (tmp_path / "cell.yaml").write_text("sensorio: 1\nstreams: {press: {path: run.sio}}\n")
    table = sensorio.Recording(tmp_path / "cell.yaml")["press"]
    assert tags_in(table.to_pandas()) == {"a": [7, 8], "b": [None, 9]}
