import re
import tracemalloc
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

import sensorio
from sensorio.base.markup import table, tag
from sensorio.table.column import Column

SAMPLES = Path(__file__).parents[2] / "samples"
HOSTILE = '<script>alert("&\'$x$")</script>'


def cells(shown):
    """An XML parser is strict, so it also shows that all was escaped."""
    return [[cell.text or "" for cell in row] for row in ET.fromstring(shown._repr_html_()).iter("tr")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param(HOSTILE, HOSTILE, id="markup"),
        pytest.param("a\x1b[2J\u202eb\0", r"a\x1b[2J\u202eb\x00", id="controls"),
        pytest.param("\udcff.bin", r"\udcff.bin", id="undecodable-file-name"),
    ],
)
def test_text_stays_text(text, expected):
    element = ET.fromstring(tag("p", text, title=text).encode())
    assert (element.text, element.get("title"), len(element)) == (expected, expected, 0)


def test_an_endless_table_is_cut():
    assert "Only the first 3 are shown" in table(["a"], iter(lambda: ["x"], None), 3)


def test_a_table_shows_units_enums_and_missing_values():
    rows = cells(sensorio.read_table(SAMPLES / "imu.bin", SAMPLES / "imu.yaml"))
    assert rows[0] == ["", "time", "t (ms)", "accel (m/s^2)", "mode", "temp (degC)"]
    assert rows[1][:3] + rows[1][4:] == ["0", "345600 s", "345600000", "parked", "missing"]
    assert (len(rows), rows[-1][4]) == (12, "driving")


def test_a_huge_table_is_not_read():
    columns = {f"c{n}": Column(np.broadcast_to(np.float32(0.1), (10**12, 500))) for n in range(1000)}
    tracemalloc.start()
    rows = cells(sensorio.Table("huge", columns, 10**12))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows[-1] == ["999,999,999,999", *["[0.1, 0.1, 0.1, 0.1, …]"] * 30]
    assert peak < 5e6


def test_hostile_names_and_values_stay_text():
    hostile = sensorio.Table.from_columns({HOSTILE: [HOSTILE], ">": [True]}, time=[0], clock=HOSTILE)
    assert cells(hostile) == [["", "time", HOSTILE, ">"], ["0", "0 s", HOSTILE, "True"]]
    assert cells(sensorio.PointCloud({HOSTILE: [1.5]})) == [["", HOSTILE], ["0", "1.5"]]
    assert cells(sensorio.align({HOSTILE: hostile}, on=HOSTILE))[1][0] == HOSTILE


@pytest.mark.parametrize(
    ("spec", "row"),
    [
        pytest.param(SAMPLES / "imu.yaml", r"accel\|4\|i16\[3\]\|m/s\^2\|scale 0.005", id="record"),
        pytest.param(SAMPLES / "press.yaml", r"pressure\|holding.* 0\|100 ms\|\w+\|bar\|from 0 to 250", id="plc"),
        pytest.param("ubx", r"NAV-DOP\|18\|iTOW, gDOP", id="framed"),
    ],
)
def test_a_spec_shows_its_parts(spec, row):
    assert any(re.match(row, "|".join(own)) for own in cells(sensorio.load_spec(spec)))


def test_a_log_shows_its_tables_and_gaps():
    rows = cells(sensorio.read(SAMPLES / "gnss.ubx", on_damage="ignore"))
    assert ["NAV-PVT", "49"] in [row[:2] for row in rows]
    assert rows[-1] == ["2,630", "100", "the checksum does not match"]
