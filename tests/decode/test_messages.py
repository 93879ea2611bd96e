"""Which message a sound frame belongs to, and what becomes of a payload of the wrong size."""

import functools
import operator
import random
import struct

import pytest

import sensorio
from tests.support import frame, framed_spec, make_spec, read_in_every_way

VARIANTS = """
messages:
  any: {key: 1, fields: [x: u8]}
  v2: {key: 1, fields: [version: {type: u8, const: 2}, y: u8]}
  long: {key: 1, length: 4, fields: [z: u32]}
  named: {key: 2, fields: [tag: {type: char, count: 10, const: abcdefghij}, x: u8]}
  list: {key: 3, fields: [n: i8, item: {type: u16, count: n}, end: u8]}
  tail: {key: 4, fields: [x: u8, item: {type: u16, count: rest}]}
  ping: {key: 5}
"""
NMEA = """
framing:
  sync: "24"
  peek: [kind: {type: char, count: 3}]
  length: {until: 2a, max: 12}
  checksum: {algorithm: xor8, hex: true}
  trailer: 0d 0a
  key: kind
messages:
  GGA: {key: GGA, fields: [_: {type: u8, count: 3}, text: {type: char, count: rest}]}
"""


@pytest.mark.parametrize(
    ("key", "payload", "counted", "remark"),
    [
        pytest.param(1, b"\x07", "any", None, id="plain"),
        pytest.param(1, b"\x02\x09", "v2", None, id="by-constant"),
        pytest.param(1, b"\x07\0\0\0", "long", None, id="by-length"),
        pytest.param(1, b"\x07\0", "any", "longer than its fields", id="newer-firmware"),
        pytest.param(1, b"", "any", "as in a poll", id="poll"),
        pytest.param(1, b"\x02", None, "shorter than its fields", id="too-short"),
        pytest.param(2, b"abcdefghij1", "named", None, id="long-constant"),
        pytest.param(2, b"abcdefghiJ1", "rec:2", None, id="long-constant-differs-late"),
        pytest.param(3, b"\x01abc", "list", None, id="repeat"),
        pytest.param(3, b"\x02abc", None, "does not fit its counts", id="count-too-high"),
        pytest.param(3, b"\x01ab", None, "does not fit its counts", id="nothing-after-the-repeat"),
        pytest.param(3, b"\xffabc", None, "does not fit its counts", id="negative-count"),
        pytest.param(3, b"\x00abc", "list", "longer than its fields", id="count-too-low"),
        pytest.param(4, b"xabc", None, "does not fit its counts", id="half-an-element"),
        pytest.param(5, b"", "ping", None, id="no-fields"),
        pytest.param(9, b"abc", "rec:9", None, id="unknown-key"),
    ],
)
def test_a_sound_frame_is_counted_or_is_a_gap(key, payload, counted, remark):
    spec, data = framed_spec(VARIANTS), frame(key, payload)
    found = read_in_every_way(data, spec)
    assert found["counts"] == ({counted: 1} if counted else {})
    remarks = [*found["notes"], *(reason for _, _, reason in found["gaps"])]
    assert [remark in text for text in remarks] == [True] * bool(remark)
    assert [gap[:2] for gap in found["gaps"]] == ([] if counted else [(0, len(data))])
    if counted in spec.messages:
        assert spec.construct.parse(data).message == counted


@pytest.mark.parametrize("seed", range(10))
def test_optional_fields_are_missing_from_where_the_payload_ends(seed):
    rng = random.Random(seed)
    codes = rng.choices("BHIQ", k=4)
    sizes = [struct.calcsize(f"<{code}") for code in codes]
    fields = [f"f{i}: {{type: u{8 * size}, optional: {i == 1}}}" for i, size in enumerate(sizes)]
    repeat, before = ("n: u8, r: {type: u8, count: n}, ", b"\x02ab") if seed % 2 else ("", b"")
    spec = framed_spec(f"messages: {{m: {{key: 1, fields: [{repeat}{', '.join(fields)}]}}}}", "big")
    whole = rng.randbytes(sum(sizes))
    values = struct.unpack(f">{''.join(codes)}", whole)
    ends = range(sizes[0], len(whole) + 1)
    log = sensorio.read(b"".join(frame(1, before + whole[:end]) for end in ends), spec)
    for i, value in enumerate(values):
        expected = [value if end >= sum(sizes[: i + 1]) else None for end in ends]
        assert log["m"].to_arrow()[f"f{i}"].to_pylist() == expected
        assert [spec.messages["m"].construct.parse(before + whole[:end])[f"f{i}"] for end in ends] == expected
    clean = [before + whole[: sum(sizes[:count])] for count in range(1, 5)]
    data = b"".join(frame(1, payload) for payload in clean)
    assert sensorio.encode(spec, sensorio.read(data, spec)) == data
    parser = spec.messages["m"].construct
    assert [parser.build(parser.parse(payload)) for payload in clean] == clean


def test_header_fields_that_carry_data_are_columns_of_every_table():
    spec = make_spec(
        """
framing:
  header:
    - version: {type: u8, bits: 3, const: 5}
    - id: {type: u16, bits: 11}
    - flags: {type: u8, bits: 2}
    - t: {type: u8, unit: s}
    - size: u8
  length: {field: size, of: payload, add: 1}
  key: id
time: t
messages: {m: {key: 0x401, fields: [x: u16]}}
""",
        "big",
    )
    data = bytes.fromhex("b006 09 01 1234   b005 0a 01 5678")
    assert read_in_every_way(data, spec)["tables"] == {
        "m": {"flags": [2, 1], "t": [9, 10], "x": [0x1234, 0x5678], "<time>": [9 * 10**9, 10**10]}
    }
    assert sensorio.encode(spec, {"flags": [2, 1], "t": [9, 10], "x": [0x1234, 0x5678]}) == data


def test_many_keys_longer_than_a_word_find_their_messages():
    keys = [(first, second) for first in range(0, 2000, 100) for second in range(3)]
    spec = make_spec(
        "framing: {sync: aa, header: [a: u64, b: u8], key: [a, b], trailer: bb}\nmessages:\n"
        + "".join(f"  m{a}-{b}: {{key: [{a}, {b}], fields: [x: u8]}}\n" for a, b in keys)
    )
    log = sensorio.read(b"".join(struct.pack("<BQBBB", 0xAA, a, b, x, 0xBB) for x, (a, b) in enumerate(keys)), spec)
    assert [log[f"m{a}-{b}"]["x"].tolist() for a, b in keys] == [[x] for x in range(len(keys))]


def sentence(text):
    return b"$%s*%02X\r\n" % (text, functools.reduce(operator.xor, text))


@pytest.mark.parametrize(
    ("first", "counts", "lost"),
    [
        pytest.param(sentence(b"GGA,12345678"), {"GGA": 2}, False, id="longest"),
        pytest.param(b"$GGA,*6d\r\n", {"GGA": 2}, False, id="lower-case-digits"),
        pytest.param(sentence(b"RMC,1"), {"GGA": 1, "rec:RMC": 1}, False, id="unknown"),
        pytest.param(sentence(b"GGA,123456789"), {"GGA": 1}, True, id="too-long"),
        pytest.param(sentence(b"GGA,\x01"), {"GGA": 1}, True, id="not-text"),
        pytest.param(b"$GGA,", {"GGA": 1}, True, id="broken-off"),
        pytest.param(b"$GGA,*6E\r\n", {"GGA": 1}, True, id="wrong-checksum"),
        pytest.param(b"$GGA,*6G\r\n", {"GGA": 1}, True, id="no-hex-digit"),
        pytest.param(b"$GGA,*6D\n", {"GGA": 1}, True, id="wrong-trailer"),
    ],
)
def test_text_frames(first, counts, lost):
    found = read_in_every_way(first + sentence(b"GGA,9"), make_spec(NMEA))
    assert (found["counts"], found["tables"]["GGA"]["text"][-1]) == (counts, b",9")
    assert [gap[:2] for gap in found["gaps"]] == [(0, len(first))] * lost


def test_text_frames_are_written_only_if_they_can_be_read():
    spec = make_spec(NMEA)
    assert sensorio.encode(spec, {"text": [",1", ""]}) == sentence(b"GGA,1") + sentence(b"GGA")
    for text in ("a*b", "a$", "é", "\n"):
        with pytest.raises(sensorio.EncodeError, match="row 1: a text frame cannot hold"):
            sensorio.encode(spec, {"text": [",1", text]})


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        pytest.param(b"xyz", "no frame starts here", id="noise"),
        pytest.param(frame(1, b"a")[:-1] + b"\0", "the checksum does not match", id="checksum"),
        pytest.param(frame(1, b"a")[:-1], "the frame is cut off, or its length is damaged", id="cut"),
    ],
)
def test_a_gap_has_the_reason_of_its_first_byte(data, reason):
    assert read_in_every_way(frame(1, b"a") + data, framed_spec(VARIANTS))["gaps"] == [(6, len(data), reason)]
