import datetime
import pickle

import numpy as np
import pandas as pd
import pytest

import sensorio
from sensorio import AlignError, Table, align

MS = 1_000_000
NAN = np.nan
NAT = np.iinfo(np.int64).min


def table(times, clock=None, **columns):
    return Table.from_columns(columns or {"v": np.zeros(len(times))}, time=np.array(times, np.int64) * MS, clock=clock)


@pytest.mark.parametrize(
    ("match", "within", "values", "ages"),
    [
        pytest.param("previous", "5ms", [NAN, 1, 1, NAN, 3, 3], [None, 0, 5, None, 0, 2], id="previous-inclusive"),
        pytest.param("nearest", "5ms", [1, 1, 1, 3, 3, 3], [-2, 0, 5, -3, 0, 2], id="nearest-tie-goes-earlier"),
        pytest.param("linear", "7ms", [NAN, 1, 2, 2.4, 3, NAN], [None, 0, 5, 7, 0, None], id="linear-no-extrapolation"),
        pytest.param("linear", "5ms", [NAN, 1, 2, NAN, 3, NAN], [None, 0, 5, None, 0, None], id="linear-needs-both"),
        pytest.param("previous", 0, [NAN, 1, NAN, NAN, 3, NAN], [None, 0, None, None, 0, None], id="exact"),
    ],
)
def test_matches_worked_by_hand(match, within, values, ages):
    streams = {"a": table([8, 10, 15, 17, 20, 22]), "b": table([10, 20], v=np.array([1, 3], np.int16))}
    aligned = align(streams, on="a", match=match, within=within)
    np.testing.assert_allclose(aligned["b"]["v"], values)
    assert aligned.age("b").tolist() == [NAT if age is None else age * MS for age in ages]
    assert aligned.valid("b").tolist() == aligned["b"].valid("v").tolist() == [age is not None for age in ages]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(("match", "direction"), [("previous", "backward"), ("nearest", "nearest")])
def test_agrees_with_merge_asof_on_unsorted_and_repeated_times(seed, match, direction, monkeypatch):
    monkeypatch.setattr("sensorio.base.threads.SHARE", 64)
    random, base = np.random.default_rng(seed), 1_700_000_000 * 10**9
    left, right = (base + random.integers(0, 2000, random.integers(50, 900)) for _ in range(2))
    streams = {
        "a": Table.from_columns({}, time=left),
        "b": Table.from_columns({"row": np.arange(len(right), dtype="i4")}, time=right),
    }
    aligned = align(streams, on="a", match=match, within="3ns")
    others = pd.DataFrame({"t": right, "row": np.arange(len(right))}).sort_values("t", kind="stable")
    expected = pd.merge_asof(pd.DataFrame({"t": np.sort(left)}), others, on="t", direction=direction, tolerance=3)
    np.testing.assert_array_equal(aligned.time, expected["t"])
    np.testing.assert_array_equal(aligned["b"]["row"], expected["row"])


def test_linear_agrees_with_numpy_at_epoch_times():
    random, base = np.random.default_rng(0), 1_700_000_000 * 10**9
    times, values = np.cumsum(random.integers(1, 90, 300)), random.normal(size=(300, 2))
    aligned = align(
        {"b": Table.from_columns({"v": values}, time=base + times)}, every="7ns", match="linear", within="1us"
    )
    np.testing.assert_array_equal(aligned.time - base, np.arange(times[0], times[-1] + 1, 7))
    np.testing.assert_allclose(aligned["b"]["v"][:, 1], np.interp(aligned.time - base, times, values[:, 1]), atol=1e-12)


def test_linear_never_blends_codes_and_takes_angles_the_short_way():
    spec = sensorio.parse_spec("""
        {sensorio: 1, name: s, endian: little, layout: packed, time: {field: t, unit: ms}, fields: [
          t: u8, mode: {type: u8, enum: {0: a, 1: b, 2: c}}, ok: bool, flag: {type: u8, bits: 1}, big: u64,
          name: {type: char, count: 2}, heading: {type: f32, unit: deg}, yaw: {type: f32, unit: deg},
          v: {type: u8, missing: 255}]}""")
    columns = {"t": [0, 4], "mode": [0, 2], "ok": [1, 0], "flag": [1, 0], "big": [2**60 + 1, 0], "name": ["x", "y"]}
    columns |= {"heading": [350, 10], "yaw": [-170, 170], "v": [7, NAN]}
    got = align(
        {"s": sensorio.read_table(sensorio.encode(spec, columns), spec)}, every="1ms", match="linear", within="1s"
    )["s"]
    assert [got[name][3] for name in ("mode", "ok", "flag", "big", "name")] == [0, 1, 1, 2**60 + 1, "x"]
    assert got["heading"].tolist() == [350, 355, 0, 5, 10]
    assert got["yaw"].tolist() == [-170, -175, -180, 175, 170]
    np.testing.assert_array_equal(got["v"], [7, NAN, NAN, NAN, NAN])


def test_unmatched_64_bit_integers_stay_exact():
    aligned = align({"a": table([0, 10]), "b": table([10], n=[2**62 + 1])}, on="a", within="1ms")
    with pytest.raises(sensorio.SensorioError, match=r"raw.*valid"):
        aligned["b"]["n"]
    frame = pickle.loads(pickle.dumps(aligned)).to_pandas()
    assert list(frame) == ["time", "a.v", "b.n", "valid.a", "age.a", "valid.b", "age.b"]
    assert frame["b.n"].tolist() == [pd.NA, 2**62 + 1]
    assert frame["age.b"].tolist() == [pd.NA, 0]


def test_rules_by_stream_and_by_index():
    streams = {
        "a": table([20, 10]),
        "near": table([11, 21], v=[1.0, 2.0]),
        "same": Table.from_columns({"v": [5.0, 6.0]}),
    }
    aligned = align(
        streams, on="a", match={"near": "nearest", "same": "index"}, within={"near": datetime.timedelta(milliseconds=1)}
    )
    assert aligned["near"]["v"].tolist() == [1, 2]
    assert aligned["same"]["v"].tolist() == [6, 5]


def test_rows_without_a_time_are_left_out():
    stream = Table.from_columns({"v": [1.0, 2.0, 3.0]}, time=np.array([5, "NaT", 7], "datetime64[ns]"))
    assert align({"a": stream}, on="a")["a"]["v"].tolist() == [1, 3]


@pytest.mark.parametrize(
    ("gps_seconds", "utc"),
    [(0, "1980-01-06"), (1167264016, "2016-12-31T23:59:59"), (1167264018, "2017-01-01"), (630720013, "2000-01-01")],
)
def test_gps_converts_to_utc(gps_seconds, utc):
    streams = {
        "gps": table([gps_seconds * 1000], "gps"),
        "pc": Table.from_columns({}, time=np.array([utc], "M8[s]"), clock="utc"),
    }
    aligned = align(streams, on="pc", within=0)
    assert (aligned.clock, aligned.age("gps").tolist()) == ("utc", [0])


def test_a_stream_that_never_matches_warns_with_the_spans():
    with pytest.warns(sensorio.SensorioWarning, match="'b' runs from 5 s to 6 s"):
        aligned = align({"a": table([0, 1]), "b": table([5000, 6000])}, on="a", within="1ms")
    assert np.isnan(aligned["b"]["v"]).all()


@pytest.mark.parametrize(
    ("streams", "options", "words"),
    [
        ({"b": table([1], "boot")}, {"on": "a", "within": "1s"}, "different clocks"),
        ({}, {"on": "a"}, "needs within"),
        ({}, {"on": "a", "within": 50}, "a unit"),
        ({}, {"on": "a", "within": "-1s"}, "leave out the sign"),
        ({}, {"on": "a", "within": "1s", "match": "neerest"}, "did you mean 'nearest'"),
        ({}, {"within": "1s"}, "either on="),
        ({}, {"on": "c", "within": "1s"}, "no stream"),
        ({"time": table([1])}, {"on": "a", "within": "1s"}, "reserved"),
        ({"b": Table.from_columns({"v": [1]})}, {"on": "a", "within": "1s"}, "has no time"),
        ({"b": table([1, 2, 3])}, {"on": "a", "match": "index"}, "3 rows for 2 samples"),
        ({"b": table([9000])}, {"every": "1ms", "within": "1s"}, "do not overlap"),
    ],
)
def test_refusals_say_what_to_do(streams, options, words):
    with pytest.raises(sensorio.SensorioError, match=words):
        align({"a": table([1, 2], "utc"), "b": table([1])} | streams, **options)


def test_an_empty_stream_gives_missing_values():
    with pytest.warns(sensorio.SensorioWarning, match="no timed row"):
        aligned = align({"a": table([1]), "b": table([])}, on="a", match="linear", within="1s")
    assert np.isnan(aligned["b"]["v"]).tolist() == [True]
    with pytest.raises(AlignError, match="do not overlap"):
        align({"b": table([])}, every="1s", within="1s")


def test_unmatched_floats_are_nan_and_store_zero():
    ticks = sensorio.Table.from_columns({}, time=[0, 10, 20])
    floats = sensorio.Table.from_columns({"v": [[1.5, np.nan]]}, time=[10])
    table = sensorio.align({"ticks": ticks, "f": floats}, on="ticks", within="0s")["f"]
    np.testing.assert_array_equal(table["v"], [[np.nan] * 2, [1.5, np.nan], [np.nan] * 2])
    assert table.to_pandas()["v[0]"].isna().tolist() == [True, False, True]
    np.testing.assert_array_equal(table.raw("v"), [[0, 0], [1.5, np.nan], [0, 0]])
    assert (table.valid("v").sum(), table[1:]["v[0]"][0]) == (1, 1.5)
