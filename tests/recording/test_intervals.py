import pytest

from sensorio.base.errors import SpecError
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import parse_yaml
from sensorio.recording.intervals import load_intervals

MARCH = 1709280000  # 2024-03-01 08:00
DATES = "start,end,reason\n2024-03-01 08:00,2024-03-01 08:01,jam\n"
BERLIN = "{path: f.csv, zone: Europe/Berlin}"


@pytest.fixture
def plan(tmp_path):
    def load(text, content):
        (tmp_path / "f.csv").write_text(content)
        reader = ConfigReader()
        loaded = load_intervals(reader, parse_yaml(text, "r.yaml", reader.problems), tmp_path)
        reader.finish()
        return loaded

    return load


@pytest.mark.parametrize(
    ("text", "content", "clock", "seconds"),
    [
        pytest.param("f.csv", DATES, "local", [(MARCH, MARCH + 60)], id="local"),
        pytest.param(BERLIN, DATES, "utc", [(MARCH - 3600, MARCH - 3540)], id="zone"),
        pytest.param("f.csv", "From (s);To (s)\n1,5;2\n", None, [(1.5, 2)], id="units"),
        pytest.param(
            "f.csv", "start_time,duration_ms\n2024-03-01T08:00Z,2000\n", "utc", [(MARCH, MARCH + 2)], id="duration"
        ),
        pytest.param(
            "f.csv", "Date,Begin,Stop\n1.3.2024,08:00,08:01\n", "local", [(MARCH, MARCH + 60)], id="date-apart"
        ),
        pytest.param("{path: f.csv, from: a, to: b, unit: ms}", "a,b\n1000,3000\n", "boot", [(1, 3)], id="named"),
        pytest.param("f.csv", "start,end\n", "utc", [], id="no-rows"),
        pytest.param("[{from: 0, to: 2s}, f.csv]", "start_s,end_s\n5,6\n", None, [(0, 2), (5, 6)], id="list"),
        pytest.param(
            "{from: 2024-03-01T08:00:00Z, duration: 1min}", "", "utc", [(MARCH, MARCH + 60)], id="inline-date"
        ),
    ],
)
def test_intervals(plan, text, content, clock, seconds):
    starts, stops = plan(text, content).read(clock)
    assert list(zip(starts.tolist(), stops.tolist(), strict=True)) == [(a * 10**9, b * 10**9) for a, b in seconds]


def test_other_columns_are_kept(plan):
    table = plan("f.csv", DATES).parts[0].read().table
    assert {name: table[name].tolist() for name in table} == {"reason": ["jam"]}


@pytest.mark.parametrize(
    ("text", "content", "clock", "message"),
    [
        pytest.param("f.csv", DATES, "utc", r"f\.csv:2:.*zone:", id="no-zone"),
        pytest.param("f.csv", DATES, None, r"f\.csv:2:.*no stated date", id="dates-against-counts"),
        pytest.param("f.csv", "start_s,end_s\n5,6\n\n9,8\n", None, r"f\.csv:4:.*ends 1 s before", id="backwards"),
        pytest.param("f.csv", "start_s,end_s\n5,6\n9,\n", None, r"f\.csv:3:.*no end", id="open"),
        pytest.param("f.csv", "start_s,end_s\n5,6\n", "utc", "1970s", id="counts-against-dates"),
        pytest.param("f.csv", "start,end\n5,6\n", None, r"f\.csv:2:.*\{path: f\.csv, unit:", id="no-unit"),
        pytest.param("f.csv", "a,b\n5,6\n", None, "no start", id="other-names"),
        pytest.param(
            BERLIN, DATES + "2024-10-27 02:30,2024-10-27 04:00,x\n", "utc", r":3:.*came twice", id="repeated-hour"
        ),
        pytest.param("{from: 5, to: 6s}", "", None, r"r\.yaml:1:8.*unit", id="inline-no-unit"),
        pytest.param("[5s, 6s]", "", None, "two times such as", id="bare-pair"),
    ],
)
def test_mistakes(plan, text, content, clock, message):
    with pytest.raises(SpecError, match=message):
        plan(text, content).read(clock)
