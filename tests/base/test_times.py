"""Durations and instants are exact."""

import datetime

import numpy as np
import pandas as pd
import pytest

import sensorio
from sensorio.base.times import format_duration, format_time, parse_duration, parse_instant


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        pytest.param("50ms", 50_000_000, id="plain"),
        pytest.param(" -0.49 s", -490_000_000, id="negative"),
        pytest.param("1000000000.000000001s", 10**18 + 1, id="finer-than-a-float"),
        pytest.param("1/3 µs", 333, id="ratio"),
        pytest.param("1e3min", 60 * 10**12, id="exponent"),
        pytest.param(0, 0, id="zero-needs-no-unit"),
        pytest.param(datetime.timedelta(days=-1, microseconds=1), -86400 * 10**9 + 1000, id="timedelta"),
        pytest.param(pd.Timedelta(-1001), -1001, id="pandas"),
        pytest.param(np.timedelta64(5, "m"), 300 * 10**9, id="numpy"),
    ],
)
def test_a_duration(value, expected):
    assert parse_duration(value) == expected


@pytest.mark.parametrize(
    "value", [50, 0.5, "50", "5m", "0,5s", "", None, "1/0 s", "9e99s", pytest.param("9" * 5000 + "s", id="digits")]
)
def test_what_is_no_duration(value):
    with pytest.raises(sensorio.SensorioError, match="within is"):
        parse_duration(value, "within")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("1980-01-06", 315964800 * 10**9, id="date"),
        pytest.param("1970-01-01T00:00:01.000000001Z", 10**9 + 1, id="nanosecond"),
        pytest.param("1970-01-01 01:00:00,5+01:00", 500_000_000, id="zone-and-comma"),
        pytest.param("19691231T235959.25", -750_000_000, id="compact-before-1970"),
        pytest.param("1970-01-01T00:00.5", None, id="half-a-minute-is-not-half-a-second"),
        pytest.param("1970-01-01.5", None, id="half-a-day"),
        pytest.param("01/02/2024", None, id="ambiguous"),
    ],
)
def test_an_instant(text, expected):
    assert parse_instant(text) == expected


def test_times_are_shown():
    assert [format_duration(value) for value in (5, 1_500_000, 90 * 10**9)] == ["5 ns", "1.5 ms", "90 s"]
    assert format_time(10**10 + 1, "utc") == "1970-01-01T00:00:10.000000001Z"
    assert [format_time(value, "boot") for value in (-500_000_000, 10**10)] == ["-0.5 s", "10 s"]
