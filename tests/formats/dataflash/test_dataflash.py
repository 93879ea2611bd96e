import struct
from collections import defaultdict

import numpy as np
import pytest
from pymavlink import DFReader

import sensorio
from sensorio.formats.dataflash import reader as dataflash
from tests.formats.support import check_commands, check_damage, check_stream, expected_streams, in_every_way, read


def record(number, layout, *values):
    return b"\xa3\x95" + struct.pack(f"<B{layout}", number, *values)


def fmt(number, size, name, codes, columns):
    return record(128, "BB4s16s64s", number, size + 3, name.encode(), codes.encode(), columns.encode())


def rows(numbers, code="i"):
    return b"".join(record(1, f"Q{code}", 10**6 * n, n) for n in numbers)


def units(number, labels, multipliers):
    data = fmt(200, 41, "FMTU", "QBNN", "TimeUS,FmtType,UnitIds,MultIds") + fmt(
        201, 73, "UNIT", "QbZ", "TimeUS,Id,Label"
    )
    data += fmt(202, 17, "MULT", "Qbd", "TimeUS,Id,Mult") + record(201, "Qc64s", 0, b"A", b"A")
    for code, value in {b"-": 0, b"?": 1, b"0": 1, b"B": 0.01}.items():
        data += record(202, "Qcd", 0, code, value)
    return data + record(200, "QB16s16s", 0, number, labels, multipliers)


START = fmt(128, 86, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")
HEAD = START + fmt(1, 12, "IMU", "Qi", "TimeUS,n")


@pytest.fixture(autouse=True)
def short_wait_for_units(monkeypatch):
    """Else these small logs would never be read in chunks."""
    monkeypatch.setattr(dataflash, "_UNITS_WITHIN", 200)


def test_units_that_come_after_the_first_rows_reach_every_part(monkeypatch):
    monkeypatch.undo()
    data = HEAD + rows(range(2000)) + units(1, b"-A", b"-B") + rows(range(150_000))
    parts = list(sensorio.iter_read(data, chunk_size=10_000))
    assert len(parts) > 2
    assert {part["IMU"].units.get("n") for part in parts} == {"0.01 A"}


def test_a_real_log_gives_the_values_of_pymavlink(shared_data):
    path = shared_data / "logs" / "dataflash" / "ardusub_small.bin"
    log, expected, theirs = sensorio.read(path), expected_streams(path), defaultdict(list)
    with DFReader.DFReader_binary(str(path)) as reader:
        for entry in iter(reader.recv_msg, None):
            theirs[entry.get_type()].append(entry.to_dict())
    assert set(log) == set(expected) == set(theirs)
    for name, table in log.items():
        check_stream(table, expected[name])
        for column in table:
            values = [entry[column] for entry in theirs[name]]
            if table[column].dtype.kind == "f":
                np.testing.assert_allclose(table[column], values, rtol=1e-15)
            elif (name, column) != ("FILE", "Data"):  # pymavlink leaves this one as bytes.
                assert table[column].tolist() == values, (name, column)
    assert (log["AHR2"].clock, log["AHR2"].units["Roll"], log["AHR2"].units["Alt"]) == ("boot", "deg", "m")


def test_every_format_character():
    data = START + fmt(1, 87, "ALL", "cCeELgMna", "c,C,e,E,L,g,M,n,a")
    table = read(
        data + record(1, "hHiIieB4s32h", -150, 65535, -1, 2**32 - 1, -123456789, 1.5, 200, b"full", *range(32))
    )["ALL"]
    assert [table[name][0] for name in "cCeELgM"] == pytest.approx(
        [-1.5, 655.35, -0.01, 42949672.95, -12.3456789, 1.5, 200], rel=1e-15
    )
    assert (table["n"][0], table["a"][0].tolist(), table.time) == ("full", list(range(32)), None)


def test_units_say_what_the_values_are_in():
    data = START + fmt(1, 10, "BAT", "hcchc", "raw,centi,whole,open,none") + units(1, b"AAAAA", b"BB0?-")
    table = read(data + record(1, "5h", *[100] * 5))["BAT"]
    assert table.units == {"raw": "0.01 A", "centi": "A", "whole": "A", "none": "A"}
    assert [table[name][0] for name in table] == [100, 1, 1, 100, 1]


@pytest.mark.parametrize("number", [1, 2])
def test_joined_logs_with_other_multipliers_state_no_unit(number):
    first = HEAD + units(1, b"-A", b"-B") + rows([1])
    second = START + fmt(number, 12, "IMU", "Qi", "TimeUS,n") + units(number, b"-A", b"-0") + record(number, "Qi", 9, 7)
    log = read(first + second)
    assert (log["IMU"]["n"].tolist(), log["IMU"].units) == ([1, 7], {"TimeUS": "us"})
    assert "IMU has no units, since the log states different ones" in log.report.warnings
    assert read(first + first)["IMU"].units["n"] == "0.01 A"


def test_instances_must_be_chosen_before_aligning():
    data = START + fmt(1, 13, "IMU", "QBi", "TimeUS,I,n") + units(1, b"-#-", b"---")
    table = read(data + b"".join(record(1, "QBi", 1000 * n, n % 2, n) for n in range(8)))["IMU"]
    with pytest.raises(sensorio.SensorioError, match="where"):
        sensorio.align({"imu": table}, on="imu")
    sensorio.align({"imu": table.where(I=1)}, on="imu")


def test_old_logs_never_take_the_time_of_week_for_the_time_since_boot():
    data = (
        START
        + fmt(1, 4, "ATT", "I", "TimeMS")
        + fmt(2, 10, "GPS", "IHI", "TimeMS,Week,T")
        + fmt(3, 6, "GPS2", "IH", "TimeMS,Week")
    )
    log = in_every_way(data + record(1, "I", 5) + record(2, "IHI", 400_000, 1800, 6) + record(3, "IH", 400_000, 1800))
    assert (log["ATT"].time.tolist(), log["GPS"].time.tolist(), log["GPS2"].time) == ([5 * 10**6], [6 * 10**6], None)


def test_a_definition_may_come_in_mid_file():
    log = in_every_way(HEAD + rows([0]) + fmt(2, 1, "NEW", "b", "x") + record(2, "b", -3) + rows([1]))
    assert (log["IMU"]["n"].tolist(), log["NEW"]["x"].tolist(), log.report.gaps) == ([0, 1], [-3], [])


@pytest.mark.parametrize("name", ["IMU", "IMU "])
def test_joined_logs_keep_their_own_definitions(name):
    second = START + fmt(1, 12, name, "Qf", "TimeUS,n") + rows([7], "f")
    log = in_every_way(HEAD + units(1, b"-A", b"-B") + rows([0, 1]) + second + HEAD + rows([2]))
    assert (log["IMU"]["n"].tolist(), log["IMU#2"]["n"].tolist()) == ([0, 1, 2], [7])
    assert (log["IMU"].units["n"], log["IMU#2"].units) == ("0.01 A", {"TimeUS": "us"})


@pytest.mark.parametrize("codes", ["x", "I", ""])
def test_a_broken_definition_costs_only_its_message(codes):
    log = in_every_way(HEAD + fmt(2, 1, "BAD", codes, "x") + rows([0]) + record(2, "b", 1) + rows([1]))
    assert (list(log), log["IMU"]["n"].tolist(), log.report.counts["BAD"]) == (["FMT", "IMU"], [0, 1], 1)
    assert "BAD has no table" in str(log.report.warnings)


def test_damage_keeps_the_sound_rows():
    check_damage(HEAD + rows(range(40)), None, "IMU", "n", len(HEAD), 3)


def test_choosing_messages_columns_and_times():
    log = in_every_way(HEAD + rows(range(9)), messages="IMU", columns="n", between=("2s", "4s"))
    assert (list(log), log["IMU"].columns, log["IMU"]["n"].tolist()) == (["IMU"], ["n"], [2, 3, 4])


def test_commands(monkeypatch, capfd, tmp_path):
    check_commands(monkeypatch, capfd, tmp_path, HEAD + rows(range(9)), "IMU")
