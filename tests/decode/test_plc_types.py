"""IEC 61131-3 types in each PLC layout, from bytes written by hand to pandas and back."""

import datetime
import random
import struct

import construct
import numpy as np
import pandas as pd
import pytest

import sensorio
from sensorio.base.errors import EncodeError
from tests.spec.plc_support import offsets, record, row

LITTLE = ("twincat2", "twincat3", "codesys")
NUMBERS = {
    "SINT": ("b", -2), "USINT": ("B", 254), "BYTE": ("B", 129), "INT": ("h", -300), "UINT": ("H", 65000),
    "WORD": ("H", 258), "DINT": ("i", -(2**31)), "UDINT": ("I", 2**32 - 2), "DWORD": ("I", 0x01020304),
    "LINT": ("q", 1 - 2**63), "ULINT": ("Q", 2**64 - 2), "LWORD": ("Q", 2**63 + 1), "REAL": ("f", 21.5),
    "LREAL": ("d", -0.1),
}  # fmt: skip
INSTANT = np.datetime64("2024-03-15T13:45:30.123456789")
S7_TIMES = [
    ("DT", "24 03 15 13 45 30 12 36", np.datetime64("2024-03-15T13:45:30.123")),
    ("Date_And_Time", "90 01 01 00 00 00 00 02", np.datetime64("1990-01-01")),
    ("DT", "89 12 31 23 59 59 99 97", np.datetime64("2089-12-31T23:59:59.999")),
    ("dtl", "07E8 03 0F 06 0D 2D 1E 075BCD15", INSTANT),
    ("S5Time", "2127", np.timedelta64(127, "s")),
    ("S5TIME", "0999", np.timedelta64(9990, "ms")),
    ("S5TIME", "3999", np.timedelta64(9990, "s")),
    ("Time", "FFFFFC18", np.timedelta64(-1, "s")),
    ("Time_Of_Day", "02F3C58B", np.timedelta64((13 * 3600 + 45 * 60 + 30) * 1000 + 251, "ms")),
    ("Date", "30CC", np.datetime64("2024-03-15")),
    ("LTime", "FFFFFFFFFFFFFFFE", np.timedelta64(-2, "ns")),
    ("LTOD", "0000000100000001", np.timedelta64(2**32 + 1, "ns")),
    ("LDT", "000000003B9ACA01", np.datetime64("1970-01-01T00:00:01.000000001")),
]
LITTLE_TIMES = [
    ("TIME", "FFFFFFFF", np.timedelta64(2**32 - 1, "ms")),
    ("tod", "8BC5F302", np.timedelta64(49530251, "ms")),
    ("DATE", "80510100", np.datetime64("1970-01-02")),
    ("DT", "FFFFFFFF", np.datetime64("2106-02-07T06:28:15")),
    ("LTIME", "0100000000000000", np.timedelta64(1, "ns")),
    ("LDT", "01CA9A3B00000000", np.datetime64("1970-01-01T00:00:01.000000001")),
]


@pytest.mark.parametrize("layout", ["s7", *LITTLE])
@pytest.mark.parametrize("spell", [str.upper, str.lower, str.title])
def test_numbers(layout, spell):
    for name, (code, value) in NUMBERS.items():
        spec, data = (
            record(layout, spell(name), name),
            struct.pack(f"{'>' if layout == 's7' else '<'}2{code}", value, 1),
        )
        assert row(spec, data) == {"a": value, "b": 1}
        assert np.frombuffer(data, spec.dtype).tolist() == [(value, 1)]


@pytest.mark.parametrize(
    ("layout", "name", "wire", "value"),
    [("s7", *case) for case in S7_TIMES] + [(layout, *case) for layout in LITTLE for case in LITTLE_TIMES],
)
def test_dates_and_durations(layout, name, wire, value):
    spec, data = record(layout, name, f"ARRAY[1..2] OF {name}"), bytes.fromhex(wire) * 3
    row(spec, data)
    table = sensorio.read_table(data, spec)
    assert (table["a"].dtype, table["a"][0]) == (f"{value.dtype.kind}8[ns]", value)
    assert table.to_pandas()["b[2]"].to_numpy()[0] == table.to_arrow()["b[1]"].to_numpy()[0] == value
    assert sensorio.encode(spec, table) == data
    for given in (value, table.to_pandas()["a"][0]):
        assert sensorio.encode(spec, {"a": [given], "b": [[given, given]]}) == data


@pytest.mark.parametrize(
    ("layout", "name", "wire"),
    [
        ("s7", "DT", "00 00 00 00 00 00 00 00"),
        ("s7", "DT", "24 03 1A 13 45 30 12 36"),
        ("s7", "DT", "24 03 15 13 45 30 12 A6"),
        ("s7", "DT", "23 02 29 13 45 30 12 36"),
        ("s7", "DT", "24 03 15 24 00 00 00 06"),
        ("s7", "DTL", "07E8 0D 01 06 00 00 00 00000000"),
        ("s7", "DTL", "07E8 03 0F 06 0D 2D 1E 3B9ACA00"),
        ("s7", "DTL", "FFFF FF FF FF FF FF FF FFFFFFFF"),
        ("s7", "DTL", "0BB8 01 01 01 00 00 00 00000000"),
        ("s7", "S5TIME", "20A0"),
        ("s7", "TOD", "05265C00"),
        ("s7", "LTOD", "FFFFFFFFFFFFFFFF"),
        ("s7", "STRING[2]", "02 03 41 42"),
        ("twincat3", "LTIME", "0100000000000080"),
    ],
)
def test_unsound_bytes_are_missing(layout, name, wire):
    table = sensorio.read_table(bytes.fromhex(wire), record(layout, name))
    assert table.valid("a").tolist() == [False]
    assert table["a"].tolist() in ([None], [""])
    assert table.to_pandas()["a"].isna().all()
    assert table.to_arrow()["a"].to_pylist() == [None]


def test_calendars_agree_with_datetime():
    rng = random.Random(1)
    times = [
        datetime.datetime(1990, 1, 1) + datetime.timedelta(milliseconds=rng.randrange(3 * 10**12)) for _ in range(500)
    ]
    data = b"".join(
        bytes.fromhex(f"{t:%y%m%d%H%M%S}{t.microsecond // 1000:03}{t.isoweekday() % 7 + 1}")
        + struct.pack(
            ">H6BI", t.year, t.month, t.day, t.isoweekday() % 7 + 1, *t.timetuple()[3:6], t.microsecond * 1000
        )
        for t in times
    )
    spec = record("s7", "DT", "DTL")
    frame = sensorio.read_table(data, spec).to_pandas()
    assert frame["a"].tolist() == frame["b"].tolist() == times
    assert sensorio.encode(spec, {"a": times, "b": frame["b"]}) == data


@pytest.mark.parametrize(
    ("layout", "name", "wire", "text"),
    [
        ("s7", "String[4]", "04 02 48 E9 00 00", "Hé"),
        ("s7", "STRING[3]", "03 03 61 62 63 00", "abc"),
        ("s7", "WString[3]", "0003 0003 20AC D83D DE00", "€😀"),
        ("s7", "WChar", "20AC", "€"),
        ("s7", "ARRAY[1..2] OF STRING[1]", "01 01 61 00 01 00 00 00", ["a", ""]),
        ("s7", "ARRAY[1..2] OF CHAR", "61 62", "ab"),
        ("twincat3", "string(3)", "61 62 63 00", "abc"),
        ("twincat2", "WSTRING(2)", "AC20 4100 0000", "€A"),
        ("codesys", "ARRAY[0..1] OF STRING(2)", "61 00 00 62 63 00", ["a", "bc"]),
    ],
)
def test_strings(layout, name, wire, text):
    assert row(record(layout, name), wire) == {"a": text}


@pytest.mark.parametrize(("layout", "wire"), [("s7", "04 02 48 69 58 58"), ("twincat3", "48 69 00 58 58")])
def test_old_text_after_the_end_is_cut(layout, wire):
    assert sensorio.read_table(bytes.fromhex(wire), record(layout, "STRING[4]")).to_pandas()["a"].tolist() == ["Hi"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("S5TIME", np.timedelta64(127_010, "ms")),
        ("S5TIME", np.timedelta64(-1, "s")),
        ("TOD", np.timedelta64(24, "h")),
        ("TIME", np.timedelta64(25, "D")),
        ("TIME", 5),
        ("TIME", "5"),
        ("TIME", INSTANT),
        ("DATE", INSTANT),
        ("DATE", np.datetime64("1989-12-31")),
        ("DT", np.datetime64("2090-01-01")),
        ("DTL", np.datetime64("9999-01-01")),
        ("DTL", datetime.date(9999, 1, 1)),
        ("DTL", pd.Timestamp("2024-01-01", tz="UTC")),
        ("DTL", None),
        ("LDT", np.timedelta64(1, "s")),
        ("STRING[2]", "abc"),
        ("STRING[2]", "ł"),
        ("WSTRING[1]", "😀"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(name, value):
    with pytest.raises(EncodeError):
        sensorio.encode(record("s7", name), {"a": [value]})


def test_a_table_is_converted_for_a_spec_with_other_types():
    table = sensorio.read_table(bytes.fromhex("80510100"), record("twincat3", "DT"))
    assert sensorio.encode(record("twincat3", "LDT"), table) == struct.pack("<q", 86400 * 10**9)
    with pytest.raises(EncodeError):
        sensorio.encode(record("twincat3", "TIME"), table)


def test_construct_does_not_build_a_string_without_its_header():
    with pytest.raises(construct.StringError):
        record("s7", "STRING[4]").construct.build({"a": "Hi"})


@pytest.mark.parametrize(
    ("types", "starts", "size"),
    [
        (
            ["BOOL", "BYTE", "BYTE", "REAL", "ARRAY[0..2] OF BOOL", "BYTE"],
            ["0.0", 1, 2, 4, "8.0", "8.1", "8.2", 10],
            12,
        ),
        (["BOOL"] * 9 + ["CHAR"], [*(f"0.{bit}" for bit in range(8)), "1.0", 2], 4),
        (["BYTE", "LREAL", "BYTE", "ARRAY[1..1] OF BYTE", "BOOL"], [0, 2, 10, 12, "14.0"], 16),
        (["ARRAY[0..2, 0..1] OF BOOL", "BOOL"], ["0.0", "0.1", "1.0", "1.1", "2.0", "2.1", "4.0"], 6),
        (["BYTE", "STRING[1]", "BYTE", "WCHAR", "BOOL", "DT"], [0, 2, 6, 8, "10.0", 12], 20),
        (["STRING", "WSTRING"], [0, 256], 768),
    ],
)
def test_s7_packing(types, starts, size):
    spec = record("s7", *types)
    assert (list(offsets(spec).values()), spec.size) == (starts, size)


@pytest.mark.parametrize(
    ("layout", "more", "size"),
    [("twincat2", "", 8), ("twincat2", "pack: 4", 12), ("twincat3", "", 12)]
    + [("codesys", f"pack: {pack}", size) for pack, size in ((1, 8), (2, 10), (4, 12), (8, 12))],
)
def test_twincat_and_codesys_packing(layout, more, size):
    assert record(layout, "BYTE", "DINT", "BYTE", "INT", more=more).size == size


def test_twincat_bits_and_strings():
    spec = record("twincat3", "BIT", "BIT", "BOOL", "STRING", "WSTRING", "T_MaxString", "LREAL")
    assert list(offsets(spec).values()) == ["0.0", "0.1", 1, 2, 84, 246, 504]


def test_s7_bits_start_at_the_lowest():
    spec = record("s7", "BOOL", "BOOL", "ARRAY[0..1, 0..2] OF BOOL")
    assert row(spec, "02 00 01 06") == {"a": False, "b": True, "c": [[True, False, False], [False, True, True]]}
