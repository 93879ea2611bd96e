"""Stored values that mean "no value": single ones, ranges, a float's bits, and those of arrays."""

import math
import struct

import numpy as np
import pytest

import sensorio
from tests.support import make_spec

NAN = math.nan


def one_field(keys):
    return make_spec(f"fields: [v: {{{keys}}}]")


@pytest.mark.parametrize(
    ("keys", "code", "stored", "valid"),
    [
        pytest.param("type: u16, missing: 0xfb00..0xffff", "H", [0xFAFF, 0xFB00, 0xFFFF], [1, 0, 0], id="range"),
        pytest.param("type: i8, missing: [-128..-126, 0]", "b", [-128, -126, -125, 0], [0, 0, 1, 0], id="negative"),
        pytest.param("type: u64, missing: 2^63..0xffffffffffffffff", "Q", [2**63 - 1, 2**63], [1, 0], id="wide"),
        pytest.param("type: f32, missing: -inf..-1e9", "f", [-2e10, -1e9, -0.5], [0, 0, 1], id="float-range"),
        pytest.param("type: f32, missing: 0x7F7FFFFF", "I", [0x7F7FFFFF, 0x4EFF0000], [0, 1], id="float-bits"),
        pytest.param("type: f32, missing: 0x80000000", "f", [-0.0, 0.0], [0, 1], id="bits-of-negative-zero"),
        pytest.param("type: f64, missing: 0xc212a05f20000000", "d", [-2e10, 1], [0, 1], id="double-bits"),
        pytest.param("type: f32, missing: 0xffff", "f", [65535, 1], [0, 1], id="short-hex-is-a-number"),
        pytest.param("type: f32, count: 2, missing: {first: nan}", "f", [NAN, 1, 2, NAN], [0, 0, 1, 0], id="first"),
        pytest.param("type: u8, count: 2, missing: {all: 0}", "B", [0, 0, 1, 0, 0, 1], [0, 0, 1, 1, 1, 1], id="all"),
        pytest.param("type: i8, count: 3, missing: {0: 0, 2: -1}", "b", [0, 0, 0, -1, -1, -1], [0, 1, 1, 1, 1, 0], id="index"),
    ],
)  # fmt: skip
def test_markers_are_missing_and_raw_keeps_them(keys, code, stored, valid):
    spec, data = one_field(keys), struct.pack(f"<{len(stored)}{code}", *stored)
    table = sensorio.read_table(data, spec)
    assert table.valid("v").ravel().tolist() == valid
    assert table.raw("v").tobytes() == data
    assert sensorio.encode(spec, table) == data


@pytest.mark.parametrize(
    ("keys", "values", "wire"),
    [
        pytest.param("type: u8, missing: 251..255", [7, NAN], "07 ff", id="highest-of-a-range"),
        pytest.param("type: f32, missing: 0x7f7fffff", [NAN], "ffff7f7f", id="float-bits"),
        pytest.param("type: u8, count: 2, missing: {first: 9}", [[NAN, NAN], [1, 9]], "0900 0109", id="first"),
        pytest.param("type: u8, count: 2, missing: {all: 9}", [[NAN, NAN], [9, 1]], "0909 0901", id="all"),
        pytest.param("type: u8, count: 2, missing: {1: 9}", [[9, NAN]], "0909", id="index"),
    ],
)
def test_encode_writes_the_marker(keys, values, wire):
    assert sensorio.encode(one_field(keys), {"v": np.array(values)}) == bytes.fromhex(wire)


@pytest.mark.parametrize(
    ("keys", "values", "message"),
    [
        pytest.param("type: u8, missing: 251..255", [252], "stored as its missing marker", id="inside-a-range"),
        pytest.param("type: u8, count: 2, missing: {first: 9}", [[9, 1]], "stored as its missing marker", id="first"),
        pytest.param("type: u8, count: 2, missing: {all: 9}", [[1, NAN]], "row 0, is missing", id="half-an-array"),
    ],
)
def test_encode_refuses_what_would_read_back_otherwise(keys, values, message):
    with pytest.raises(sensorio.EncodeError, match=message):
        sensorio.encode(one_field(keys), {"v": np.array(values)})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        pytest.param("type: u8, missing: 255..251", "from low to high", id="backwards"),
        pytest.param("type: u8, missing: 251..256", "stores 0 to 255", id="too-high"),
        pytest.param("type: u8, missing: {first: 0}", "no array", id="scalar"),
        pytest.param("type: u8, count: 2, missing: {2: 0}", "index from 0 to 1", id="index"),
    ],
)
def test_bad_markers_are_refused(keys, message):
    with pytest.raises(sensorio.SpecError, match=message):
        one_field(keys)


def test_a_selector_inside_a_missing_range_chooses_nothing():
    spec = make_spec("fields: [mode: {type: u8, missing: 251..255}, v: {type: u8, when: {mode: 1..255}}]")
    assert sensorio.read_table(bytes([250, 7, 252, 7]), spec).valid("v").tolist() == [True, False]
    assert [spec.construct.parse(bytes([mode, 7])).v for mode in (250, 252)] == [7, None]
