"""Every place that reads a date reads it alike."""

import datetime

import numpy as np
import pytest

import sensorio
from sensorio.base.dates import parse_date
from sensorio.base.times import parse_instant
from sensorio.formats.trajectories.time_lists import read_times

EIGHT = 1772352000 * 10**9  # 2026-03-01 08:00:00
HOUR = 3600 * 10**9
SPELLINGS = {
    "2026-03-01T08:00:00Z": (0, "utc"),
    "2026-03-01 08:00:00 UTC": (0, "utc"),
    "2026-03-01T08:00:00+0100": (-HOUR, "utc"),
    "2026-03-01T08:00:00-0500": (5 * HOUR, "utc"),
    "2026-03-01 08:00:00 +05:30": (-11 * HOUR // 2, "utc"),
    "2026-03-01T08:00:00+01": (-HOUR, "utc"),
    "2026-03-01T08:00:00.25Z": (250_000_000, "utc"),
    "2026-03-01T08:00:00.5": (500_000_000, "local"),
    "2026-03-01T08:00:00-250": (250_000_000, "local"),
    "2026-03-01 08:00": (0, "local"),
    "2026.03.01 08:00:00.123456789": (123_456_789, "local"),
    "01.03.2026 08:00:00": (0, "local"),
    "1 Mar 2026 8:00:00 PM": (12 * HOUR, "local"),
    "Sun, 01 Mar 2026 12:00:00 am GMT": (-8 * HOUR, "utc"),
    "March 1, 2026 08:00:00": (0, "local"),
    "13-03-2026 08:00:00": (12 * 24 * HOUR, "local"),
    "20260301T080000": (0, "local"),
    "20260301_080000_250": (250_000_000, "local"),
    "2026-03-01-08-00-00-250": (250_000_000, "local"),
    "2026_03_01_08_00_00": (0, "local"),
    "2026-03-01 08.00.00": (0, "local"),
}


@pytest.fixture
def stream(tmp_path):
    def stream(place, words, more=""):
        cloud = sensorio.PointCloud({axis: [1.0] for axis in "xyz"})
        for number, word in enumerate(words):
            sensorio.write_cloud(
                cloud, tmp_path / (f"top_{word}.pcd" if place == "name" else f"{number}.pcd"), force=True
            )
        (tmp_path / "a.csv").write_text("time;v\n" + "".join(f"{word};1\n" for word in words))
        (tmp_path / "times.txt").write_text("".join(f"{word} 7\n" for word in words))
        entry = {
            "table": f"path: a.csv, time: {{column: time{more}}}",
            "list": f"path: '*.pcd', times: {{path: times.txt{more}}}",
            "name": f"path: '*.pcd', times: {{from: filename, unit: date{more}}}",
            "start": f"path: '*.pcd', times: {{rate: 1Hz, start: '{words[0]}'}}",
        }[place]
        (tmp_path / "r.yaml").write_text(f"sensorio: 1\nstreams:\n  s: {{{entry}}}\n")
        found = sensorio.Recording(tmp_path / "r.yaml")["s"]
        return (found.time - EIGHT).tolist(), found.clock

    return stream


@pytest.mark.parametrize("place", ["table", "list", "name", "start"])
@pytest.mark.parametrize("word", SPELLINGS)
def test_a_spelling_means_the_same_everywhere(stream, place, word):
    offset, clock = SPELLINGS[word]
    assert stream(place, [word]) == ([offset], clock)
    assert parse_instant(word) == EIGHT + offset


@pytest.mark.parametrize("place", ["table", "list", "name"])
def test_the_order_of_day_and_month_is_shown_or_stated(stream, place):
    with pytest.raises(sensorio.SensorioError, match='format: "%d-%m-%Y %H:%M:%S" or format: "%m-%d-%Y %H:%M:%S"'):
        stream(place, ["01-03-2026 08:00:00"])
    assert stream(place, ["01-03-2026 08:00:00"], ", format: '%d-%m-%Y %H:%M:%S'")[0] == [0]
    assert stream(place, ["01-03-2026 08:00:00", "13-03-2026 08:00:00"])[0] == [0, 12 * 24 * HOUR]


@pytest.mark.parametrize("place", ["table", "list", "name"])
def test_dates_with_and_without_a_zone_do_not_mix(stream, place):
    with pytest.raises(sensorio.SensorioError, match="write all alike"):
        stream(place, ["2026-03-01T08:00:00Z", "2026-03-01T08:00:01"])


def test_a_counter_in_a_name_is_no_zone(stream):
    assert stream("name", ["20260301_080000-0029", "20260301_080001-0030"]) == ([0, 10**9], "local")


def test_milliseconds_after_a_comma_are_not_taken_for_a_column(stream):
    with pytest.raises(sensorio.SensorioError, match="decimal comma"):
        stream("list", ["2026-03-01 08:00:00,250"])


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2024",
        "2026-02-29",
        "2026-13-01",
        "2026-03-01 25:00",
        "2026-03-01 12:30.5",
        "2026-03-01T08:00+01:75",
        "1.5",
    ],
)
def test_what_is_no_certain_date(text):
    assert parse_date(text) is None


def test_the_calendar_agrees_with_python():
    for ordinal in np.random.default_rng(0).integers(1, datetime.date.max.toordinal(), 2000):
        day = datetime.date.fromordinal(int(ordinal))
        assert parse_instant(day.isoformat()) == (day - datetime.date(1970, 1, 1)).days * 24 * HOUR


@pytest.mark.parametrize("place", ["table", "list"])
def test_times_of_day_run_on_past_midnight(stream, place):
    times, clock = stream(place, ["23:00:00", "00:00:00", "13:00:00", "12:00:00", "23:00:00", "01:00:00"])
    assert ([(time + EIGHT) // HOUR for time in times], clock) == ([23, 24, 36, 37, 47, 49], None)


@pytest.mark.parametrize(
    ("text", "times"),
    [
        pytest.param("t [ms]\n12.5\n", [12_500_000], id="short-heading"),
        pytest.param("2026-03-01 08:00:00,\n2026-03-01 08:00:01,1\n", [EIGHT, EIGHT + 10**9], id="empty-second-cell"),
    ],
)
def test_lists_of_times(tmp_path, text, times):
    (tmp_path / "times.csv").write_text(text)
    assert read_times(tmp_path / "times.csv").tolist() == times
