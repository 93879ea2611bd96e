"""`encode` stores what it is given, or says why it cannot."""

import math

import numpy as np
import pandas as pd
import pytest

import sensorio
from tests.support import frame, framed_spec, make_spec

ENUM = "type: u8, enum: {0: idle, 1: run}"


@pytest.mark.parametrize(
    ("field", "values", "wire"),
    [
        pytest.param("type: i16, scale: 0.1, bias: -40", [-39.7, -40.26], "0003 fffd", id="rounds-to-nearest"),
        pytest.param("type: u8", np.array([3.0]), "03", id="whole-float"),
        pytest.param("type: u64", [1, 2**64 - 1], "0000000000000001 ffffffffffffffff", id="mixed-sizes"),
        pytest.param("type: i64, missing: -1", [2**53 + 1, math.nan], "0020000000000001 ffffffffffffffff", id="exact-beside-nan"),
        pytest.param("type: u8, missing: 255", [None, math.nan, pd.NA, 4], "ff ff ff 04", id="missing"),
        pytest.param("type: u8, missing: 255", pd.array([None, 4], "Int64"), "ff 04", id="nullable-pandas"),
        pytest.param("type: u8, missing: 255", np.ma.array([9, 4], mask=[1, 0]), "ff 04", id="masked-array"),
        pytest.param("type: f16", np.array([1, math.nan], "f2"), "3c00 7e00", id="nan"),
        pytest.param(ENUM, ["run", 0, 7], "01 00 07", id="names-among-codes"),
        pytest.param(ENUM, pd.Series(["run", "idle"], dtype="category"), "01 00", id="categories"),
        pytest.param("type: bool, missing: 2", [np.True_, None], "01 02", id="numpy-flag"),
        pytest.param("type: char, count: 3", ["µ", b"ab"], "c2b500 616200", id="text"),
        pytest.param("type: u8, count: 2", 7, "07 07", id="one-value-for-all"),
        pytest.param("type: u8", [], "", id="no-rows"),
    ],
)  # fmt: skip
def test_values_are_stored(field, values, wire):
    assert sensorio.encode(make_spec(f"fields: [v: {{{field}}}]", "big"), {"v": values}) == bytes.fromhex(wire)


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        pytest.param("type: u8", [0, 256], "row 1, comes to 256, outside 0 to 255", id="too-high"),
        pytest.param("type: u64", [-1], "outside 0 to", id="negative"),
        pytest.param("type: i64", [2.0**63], "outside", id="float-just-too-high"),
        pytest.param("type: i24", [2**23], "outside", id="odd-size"),
        pytest.param("type: i8, bits: 3", [4], "outside -4 to 3", id="bit-field"),
        pytest.param("type: u8, scale: 0.1", [25.6], "another scale", id="scaled-too-high"),
        pytest.param("type: u8, scale: 0.1", [1e308], "row 0", id="scaling-overflows"),
        pytest.param("type: f64", [10**400], "no field holds", id="beyond-float"),
        pytest.param("type: u8", [1.5], "no whole number", id="fraction"),
        pytest.param("type: u8", [math.inf], "no whole number", id="infinite"),
        pytest.param("type: f32", [1e39], "more than f32 holds", id="float-too-high"),
        pytest.param("type: u8", [math.nan], "give the field a 'missing' marker", id="no-marker"),
        pytest.param("type: u8, missing: 9", [9], "stored as its missing marker", id="value-is-the-marker"),
        pytest.param(ENUM, ["rnu"], "did you mean 'run'", id="unknown-name"),
        pytest.param("type: u8", [{}], "no number", id="object"),
        pytest.param("type: f64", [1j], "give numbers", id="complex"),
        pytest.param("type: char, count: 2", ["µs"], "longer than its 2 bytes", id="long-text"),
        pytest.param("type: char, count: 2", ["a", 5], "no text", id="number-among-text"),
        pytest.param("type: u8, count: 2", [1, 2], r"has shape \(2,\), but needs \(2, 2\)", id="shape"),
        pytest.param("type: u8, count: 2", [[1, 2], [3]], "different lengths", id="ragged"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(field, values, message):
    with pytest.raises(sensorio.EncodeError, match=f"'v' of 'rec'.*{message}"):
        sensorio.encode(make_spec(f"fields: [v: {{{field}}}]"), {"v": values})


REPEAT = "n: u8, r: {type: u8, count: n}"
PADDED = "n: i64, _: {type: u16, count: n}"
OPTIONAL = "a: {type: u8, optional: true}, b: u8"
NIBBLES = "a: {type: u8, bits: 4, optional: true}, b: {type: u8, bits: 4}"


def message_spec(fields):
    return framed_spec(f"messages: {{m: {{key: 1, fields: [{fields}]}}}}")


@pytest.mark.parametrize(
    ("fields", "columns", "payloads"),
    [
        pytest.param("a: u8, s: {fields: [x: u8]}", {"a": [1, 2], "s": {"x": 9}}, ["0109", "0209"], id="nested-mapping"),
        pytest.param("a: u8, b: u8", pd.DataFrame({"b": [2], "a": [1]}), ["0102"], id="data-frame"),
        pytest.param("a: u8", np.array([(5,)], [("a", "i4")]), ["05"], id="structured-array"),
        pytest.param(
            f"x: u8, {REPEAT}", {"m": {"x": [5, 6]}, "m.r": {"parent": [1, 1], "r": [7, 8]}},
            ["0500", "06020708"], id="count-filled-in",
        ),
        pytest.param(PADDED, {"n": [1]}, ["0100000000000000 0000"], id="counted-padding"),
        pytest.param(OPTIONAL, {"a": [1, 1, None], "b": [2, None, None]}, ["0102", "01", ""], id="optional"),
    ],
)  # fmt: skip
def test_tables_are_stored(fields, columns, payloads):
    assert sensorio.encode(message_spec(fields), columns) == b"".join(frame(1, bytes.fromhex(p)) for p in payloads)


@pytest.mark.parametrize(
    ("fields", "columns", "message"),
    [
        pytest.param("speed: u8", {"sped": [1]}, "did you mean 'speed'", id="unknown-column"),
        pytest.param("a: u8, b: u8", {"a": [1]}, "'b' of 'm' is not given", id="absent-column"),
        pytest.param("a: u8, b: u8", {"a": [1], "b": [1, 2]}, "has shape", id="unequal-columns"),
        pytest.param("a: u8", [1], "must be a mapping", id="no-mapping"),
        pytest.param("a: u8", {7: {"a": 1}}, "has no message '7'", id="unknown-table"),
        pytest.param(REPEAT, {"m": {"n": [2]}, "m.r": {"parent": [0], "r": [1]}}, "is 2, but 1 are given", id="wrong-count"),
        pytest.param(REPEAT, {"m": {"n": [1]}, "m.r": {"r": [1]}}, "needs a column 'parent'", id="no-parent"),
        pytest.param(REPEAT, {"m": {"n": [1]}, "m.r": {"parent": [1], "r": [1]}}, "below 1", id="no-such-parent"),
        pytest.param("s: {type: char, count: rest}", {"s": ["x" * 256]}, "cannot describe a payload of 256", id="too-long"),
        pytest.param(PADDED, {"n": [3, -2]}, "counts padding", id="negative-padding"),
        pytest.param(PADDED, {"n": [2**62]}, "counts padding", id="endless-padding"),
        pytest.param(OPTIONAL, {"a": [None], "b": [2]}, "'b' of 'm', row 0, has a value", id="hole"),
        pytest.param(NIBBLES, {"a": [1], "b": [None]}, "'a' of 'm', row 0, has a value", id="half-a-byte"),
    ],
)  # fmt: skip
def test_tables_that_do_not_fit_are_refused(fields, columns, message):
    with pytest.raises(sensorio.SensorioError, match=message):
        sensorio.encode(message_spec(fields), columns)


@pytest.mark.parametrize("messages", [None, "m"])
def test_a_message_that_is_only_a_repeat_is_written_back(messages):
    spec, data = message_spec("r: {type: u8, count: rest}"), frame(1, b"ab") + frame(1, b"") + frame(1, b"c")
    assert sensorio.encode(spec, sensorio.read(data, spec, messages=messages)) == data


def test_fill_stores_zeros():
    assert sensorio.encode(make_spec("fields: [a: u8, b: u16]"), {"a": [1]}, fill=True) == b"\x01\0\0"


def test_a_table_is_converted_to_another_spec_by_its_physical_values():
    table = sensorio.read_table(b"\x03\xff", make_spec("fields: [v: {type: u8, scale: 0.5, missing: 255}]"))
    assert sensorio.encode(make_spec("fields: [v: {type: u8, scale: 0.25, missing: 0}]"), table) == b"\x06\x00"
