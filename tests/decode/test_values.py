"""Physical values, from bytes worked by hand."""

import math
import struct

import numpy as np
import pytest

import sensorio
from tests.support import make_spec

NAN = math.nan


@pytest.mark.parametrize(
    ("field", "endian", "wire", "dtype", "expected"),
    [
        pytest.param("type: INT", "big", "ff fe", "i2", [-2], id="sign-bit"),
        pytest.param("type: DINT", "little", "00 00 00 80", "i4", [-(2**31)], id="most-negative"),
        pytest.param("type: REAL", "big", "41 ac 00 00", "f4", [21.5], id="exact-float"),
        pytest.param("type: i24", "big", "ff ff fd", "i4", [-3], id="three-bytes"),
        pytest.param("type: u48", "little", "01 00 00 00 00 80", "u8", [2**47 + 1], id="six-bytes"),
        pytest.param("type: bool", "little", "00 01 80", "?", [False, True, True], id="any-bit-is-true"),
        pytest.param("type: i16, scale: 0.25, bias: -40", "big", "ff fc", "f8", [-41], id="scale-and-bias"),
        pytest.param("type: u8, scale: -1/2", "big", "c8", "f8", [-100], id="negative-scale"),
        pytest.param("type: u8, bias: 100", "big", "c8", "f8", [300], id="bias-does-not-overflow"),
        pytest.param("type: f32, scale: 0.1", "big", "3f 80 00 00", "f8", [0.1], id="scaled-in-float64"),
        pytest.param("type: u8, range: [0, 5]", "big", "09", "u1", [9], id="range-never-masks"),
        pytest.param("type: u8, enum: {1: run}", "big", "01 07", "u1", [1, 7], id="enum-gives-codes"),
        pytest.param("type: i16, missing: -32768", "big", "80 00 00 05", "f4", [NAN, 5], id="marker"),
        pytest.param("type: i16, missing: -32768", "big", "00 05", "f4", [5], id="dtype-follows-the-spec"),
        pytest.param("type: u32, missing: 0", "big", "ff ff ff ff", "f8", [2**32 - 1], id="wide-enough"),
        pytest.param("type: u8, missing: [254, 255], scale: 2", "big", "fe 7f ff", "f8", [NAN, 254, NAN], id="markers-are-stored"),
        pytest.param("type: f32, missing: -999.9", "big", struct.pack(">f", -999.9).hex(), "f4", [NAN], id="inexact-marker"),
        pytest.param("type: bool, missing: 255", "big", "ff 01 00", "f4", [NAN, 1, 0], id="missing-flag"),
        pytest.param("type: u8, count: 2, missing: 0", "big", "00 03", "f4", [[NAN, 3]], id="missing-element"),
        pytest.param("type: u64, missing: 0", "big", "ff ff ff ff ff ff ff fe", "u8", [2**64 - 2], id="64-bits-stay-exact"),
        pytest.param("type: char, count: 4", "big", "61 00 62 62 61 62 63 64", "U4", ["a", "abcd"], id="text-ends-at-zero"),
        pytest.param("type: char, count: 3", "big", "c2 b5 ff", "U3", ["µ\ufffd"], id="bad-utf-8"),
        pytest.param("type: char, count: 2, encoding: latin-1", "big", "b0 43", "U2", ["°C"], id="encoding"),
        pytest.param("type: char", "big", "41", "U1", ["A"], id="one-character"),
        pytest.param("type: i8, bits: 4, count: 2", "big", "f2", "i1", [[-1, 2]], id="nibbles-from-the-top"),
        pytest.param("type: u16, bits: 12, count: 2", "little", "21 43 65", "u2", [[0x321, 0x654]], id="twelve-bit-array"),
        pytest.param("type: u16, bits: 4, count: 4, bit_order: lsb", "big", "12 34", "u2", [[4, 3, 2, 1]], id="array-in-a-word"),
    ],
)  # fmt: skip
def test_a_field_decodes(field, endian, wire, dtype, expected):
    spec, data = make_spec(f"fields: [v: {{{field}}}]", endian), bytes.fromhex(wire)
    table = sensorio.read_table(data, spec)
    np.testing.assert_array_equal(table["v"], np.array(expected, dtype), strict=True)
    assert table.valid("v").tolist() == (table["v"] == table["v"]).tolist()
    assert sensorio.encode(spec, table) == data


@pytest.mark.parametrize("skip", range(1, 8))
@pytest.mark.parametrize("endian", ["little", "big"])
def test_64_bits_that_span_nine_bytes(endian, skip):
    spec = make_spec(f"fields: [a: {{type: u8, bits: {skip}}}, v: {{type: i64, bits: 64}}]", endian)
    bits, before = 0x8123456789ABCDEF, (1 << skip) - 1
    word = bits << skip | before if endian == "little" else (before << 64 | bits) << 8 - skip
    data, row = word.to_bytes(9, endian), {"a": before, "v": bits - 2**64}
    assert sensorio.read_table(data, spec)["v"].tolist() == [spec.construct.parse(data).v] == [row["v"]]
    assert sensorio.encode(spec, row) == spec.construct.build(row) == data


def test_a_missing_64_bit_integer_raises_and_points_to_raw():
    table = sensorio.read_table(struct.pack("<2q", 2**53 + 1, -1), make_spec("fields: [v: {type: i64, missing: -1}]"))
    with pytest.raises(sensorio.SensorioError, match=r"1 missing value.*raw.*valid"):
        table["v"]
    assert (table.raw("v").tolist(), table.valid("v").tolist()) == ([2**53 + 1, -1], [True, False])
    assert table.to_arrow()["v"].to_pylist() == [2**53 + 1, None]
    assert table.to_pandas()["v"][0] == 2**53 + 1


def test_the_members_of_a_union_share_their_bytes():
    spec = make_spec("fields: [tag: u8, u: {union: [f: f32, i: u32]}]", layout="arm")
    data = bytes.fromhex("01 000000 0000803f")
    table = sensorio.read_table(data, spec)
    assert (table["u.f"][0], table["u.i"][0], spec.construct.parse(data).u.f) == (1.0, 0x3F800000, 1.0)
    assert sensorio.encode(spec, {"tag": 1, "u.f": 1.0}) == spec.construct.build({"tag": 1, "u": {"f": 1.0}}) == data
