"""Table, Log and Report, and their ways out to pandas and Arrow."""

import pickle
import struct

import numpy as np
import pandas as pd
import pytest

import sensorio
from tests.support import make_spec, summary

SPEC = """
fields:
  - t: {type: u8, unit: ms}
  - mode: {type: u8, enum: {0: idle, 1: run}, missing: 255}
  - volts: {type: u8, scale: 0.1, unit: V}
  - level: {type: i16, missing: -1}
  - wheel: {count: 2, fields: [rpm: u8]}
  - name: {type: char, count: 2}
time: {field: t, clock: boot}
"""
ROWS = [(1, 1, 3, 10, 5, 6, b"a"), (2, 7, 20, -1, 7, 8, b"bc"), (3, 255, 3, 30, 9, 10, b"")]
DATA = b"".join(struct.pack("<BBBhBB2s", *row) for row in ROWS)
FLAT = {
    "time": [10**6, 2 * 10**6, 3 * 10**6],
    "t": [1, 2, 3],
    "mode": ["run", "7", None],
    "volts": [0.3, 2.0, 0.3],
    "level": [10, None, 30],
    "wheel[0].rpm": [5, 7, 9],
    "wheel[1].rpm": [6, 8, 10],
    "name": ["a", "bc", ""],
}


@pytest.fixture
def table():
    return sensorio.read_table(DATA, make_spec(SPEC))


def test_a_table_describes_itself(table):
    assert table.columns == list(table) == ["t", "mode", "volts", "level", "wheel.rpm", "name"]
    assert (len(table), table.clock, table.units) == (3, "boot", {"t": "ms", "volts": "V"})
    assert table["wheel.rpm"].tolist() == [[5, 6], [7, 8], [9, 10]]
    assert table["wheel[1].rpm"].tolist() == [6, 8, 10]
    assert "3 rows" in repr(table)


def test_to_pandas(table):
    frame = table.to_pandas()
    assert {name: [None if pd.isna(item) else item for item in frame[name]] for name in frame} == FLAT
    assert list(frame) == list(FLAT)
    assert [str(dtype) for dtype in frame.dtypes[:5]] == ["int64", "uint8", "category", "float64", "Int16"]


def test_to_arrow(table):
    arrow = table.to_arrow()
    assert arrow.to_pydict() == FLAT
    assert arrow.schema.field("time").metadata == {b"unit": b"ns", b"clock": b"boot"}


def test_writing_to_the_data_frame_leaves_the_table_alone(table):
    frame = table.to_pandas()
    for name in frame:
        frame.loc[0, name] = frame.loc[1, name]
    frame["t"] += 1
    assert table.to_arrow().to_pydict() == FLAT
    assert table.to_pandas()["t"].tolist() == [1, 2, 3]


def test_a_data_frame_may_be_written_after_its_table_is_gone():
    frame = sensorio.read_table(DATA, make_spec(SPEC)).to_pandas()
    frame.loc[0, "t"] = 9
    assert frame["t"].tolist() == [9, 2, 3]


def test_an_empty_table_has_the_same_columns_and_types(table):
    empty = sensorio.read_table(b"", make_spec(SPEC))
    assert [empty[name].dtype for name in empty] == [table[name].dtype for name in table]
    assert empty.to_arrow().schema == table.to_arrow().schema
    assert list(empty.to_pandas()) == list(FLAT)


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        pytest.param({"t": 2}, [2], id="number"),
        pytest.param({"t": [1, 3, 300]}, [1, 3], id="several"),
        pytest.param({"mode": "run"}, [1], id="enum-name"),
        pytest.param({"volts": 0.3}, [1, 3], id="scaled"),
        pytest.param({"level": -1}, [], id="missing-equals-nothing"),
        pytest.param({"name": "bc"}, [2], id="text"),
        pytest.param({"volts": 0.3, "wheel[0].rpm": 9}, [3], id="all-must-hold"),
    ],
)
def test_where(table, conditions, rows):
    chosen = table.where(**conditions)
    assert (chosen["t"].tolist(), (chosen.time // 10**6).tolist(), chosen.clock) == (rows, rows, "boot")


@pytest.mark.parametrize("rows", [slice(None, None, 2), [0, -1], np.array([True, False, True])])
def test_rows_are_chosen_like_those_of_an_array(table, rows):
    assert table[rows]["level"].tolist() == [10, 30]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        pytest.param(lambda table: table["vots"], "did you mean 'volts'", id="misspelt"),
        pytest.param(lambda table: table["wheel"], "its members are wheel.rpm", id="struct"),
        pytest.param(lambda table: table[[5]], "cannot choose those rows", id="no-such-row"),
        pytest.param(lambda table: table.where(mode="rnu"), "did you mean 'run'", id="no-such-name"),
        pytest.param(lambda table: table.where(**{"wheel.rpm": 1}), "is an array", id="array"),
        pytest.param(lambda table: table.from_columns({"a": [1], "b": [1, 2]}), "same number of rows", id="unequal"),
        pytest.param(lambda table: table.from_columns({"a": [1]}, time=[0.5]), "int64 nanoseconds", id="float-time"),
    ],
)
def test_a_wrong_use_is_explained(table, use, message):
    with pytest.raises(sensorio.SensorioError, match=message):
        use(table)


def test_from_columns_copies():
    values = np.array([1, 2], ">i2")
    table = sensorio.Table.from_columns({"v": values}, time=np.array([1, 2], "datetime64[s]"))
    values[0] = 9
    assert table.to_arrow().to_pydict() == {"time": [10**9, 2 * 10**9], "v": [1, 2]}


def test_a_field_called_time_keeps_its_name():
    table = sensorio.read_table(b"\x02", make_spec("fields: [time: {type: u8, unit: us}]\ntime: time"))
    assert table.to_arrow().to_pydict() == {"time_ns": [2000], "time": [2]}


def test_a_log_is_a_mapping_with_a_report_and_pickles():
    log = sensorio.read(DATA + b"x", make_spec(SPEC), on_damage="ignore")
    assert (list(log), "other" in log, log.get("other")) == (["rec"], False, None)
    assert (log.report.total_bytes, log.report.decoded_bytes, log.report.counts) == (28, 27, {"rec": 3})
    assert log.report.gaps == [sensorio.Gap(27, 1, "the last record is cut off")]
    with pytest.raises(KeyError, match="did you mean 'rec'"):
        log["rce"]
    log["rec"].to_pandas()
    copy = pickle.loads(pickle.dumps(log))
    assert (summary(copy), copy.report) == (summary(log), log.report)
    assert copy["rec"].to_arrow().to_pydict() == FLAT


@pytest.mark.filterwarnings("ignore:The .future.infer_string. option")
def test_column_names_follow_the_string_option_of_pandas():
    table = sensorio.read_table(DATA, make_spec(SPEC))
    with pd.option_context("future.infer_string", False):
        assert table.to_pandas().columns.dtype == pd.Index(["t"]).dtype


def test_a_table_from_columns_takes_units():
    assert sensorio.Table.from_columns({"u": [1.5], "n": [2]}, units={"u": "V"}).units == {"u": "V"}
    with pytest.raises(sensorio.UsageError, match="units names 'i', which is no column"):
        sensorio.Table.from_columns({"u": [1.5]}, units={"i": "A"})
