"""A spec means what it says, or is refused."""

import pytest

import sensorio
from sensorio.base.errors import Place
from sensorio.spec.load.api import compile_keys
from tests.support import make_spec

NIBBLE_AND_BYTE = "a: {type: u8, bits: 4}, b: {type: u8, bits: 8}"
ITEMS = "fields: [n: u8, it: {{count: n, fields: [tag: u8, size: u8, {}_: {{type: u8, count: size}}], key: tag, cases: {}}}]"


def framed(header, more="", key="", length=""):
    framing = f"{{sync: aa, header: [{header}], length: {{field: n, of: payload{length}}}{more}}}"
    return f"framing: {framing}\nmessages: {{m: {{{key}fields: [v: u8]}}}}"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        pytest.param("fields: [n: {type: u8, scale: 0.5}, r: {type: u16, count: n}]", "'n' counts 'r'", id="scale"),
        pytest.param("fields: [n: {type: u8, bias: 1}, r: {type: char, count: n}]", "'n' counts 'r'", id="bias"),
        pytest.param(
            "fields: [n: u8, s: {type: u8, scale: 4}, r: {count: n, stride: s, fields: [v: u8]}]",
            "'s' is the stride of 'r'",
            id="stride",
        ),
        pytest.param(framed("n: {type: u8, scale: 4}"), "under the framing's 'length'", id="length"),
        pytest.param(f"fields: [p: {{count: 2, fields: [{NIBBLE_AND_BYTE}]}}]", "has 12 bits.*size: 2", id="bit-array"),
        pytest.param(f"fields: [n: u8, p: {{count: n, fields: [{NIBBLE_AND_BYTE}]}}]", "has 12 bits", id="bit-repeat"),
        pytest.param(framed("n: u8, x: {type: u8, when: {n: 2}}"), "no column of the header", id="header-selector"),
        pytest.param("header: [x: {type: u8, when: {y: 2}}]\nfields: [v: u8]", "depends on 'y'", id="file-header"),
        pytest.param(
            """framing:
              - &first {sync: aa, header: [n: u8, y: u8, x: {type: u8, when: {y: 2}}], length: {field: n, of: payload}}
              - {<<: *first, sync: ab}\nmessages: {m: {fields: [v: u8]}}""",
            "framings share its messages",
            id="shared-header",
        ),
    ],
)
def test_refused(body, message):
    with pytest.raises(sensorio.SpecError, match=message):
        make_spec(body)


@pytest.mark.parametrize(
    ("body", "layout", "size"),
    [
        pytest.param(f"fields: [p: {{count: 2, size: 2, fields: [{NIBBLE_AND_BYTE}]}}]", "packed", 4, id="size"),
        pytest.param(f"fields: [p: {{count: 2, fields: [{NIBBLE_AND_BYTE}]}}]", "arm", 4, id="c-target"),
        pytest.param(f"fields: [p: {{fields: [{NIBBLE_AND_BYTE}]}}]", "packed", 2, id="no-array"),
        pytest.param("fields: [p: {count: 2, fields: [x: u8, ok: {type: u8, bits: 1}]}]", "packed", 4, id="plain-first"),
        pytest.param("fields: [n: {type: u8, scale: 1}, r: {type: u8, count: n}]", "packed", 1, id="scale-of-1"),
        pytest.param(
            "fields: [_: {union: [n: u8, ms: {type: u8, scale: 5}]}, r: {type: u8, count: n}]", "packed", 1, id="union"
        ),
    ],
)  # fmt: skip
def test_what_has_one_reading_is_accepted(body, layout, size):
    assert make_spec(body, layout=layout).size == size


def test_a_length_that_states_its_scale_is_accepted():
    spec = make_spec(framed("n: {type: u8, scale: 4}", length=", scale: 4"))
    assert sensorio.read_table(bytes.fromhex("aa 01 07000000"), spec)["v"].tolist() == [7]


def test_the_spec_in_an_old_capture_still_compiles():
    fields = [{"n": {"type": "u8", "scale": 2}}, {"r": {"type": "u8", "count": "n"}}]
    keys = {"sensorio": 1, "name": "old", "endian": "big", "layout": "packed", "fields": fields}
    assert compile_keys(keys, Place("<capture>")).size == 1


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(framed("n: u8, k: {type: u32, order: CDAB}", ", key: k", "key: 0x01020304, "), id="key"),
        pytest.param(framed("n: u8, k: {type: u32, order: CDAB, const: 0x01020304}"), id="const"),
    ],
)
def test_order_applies_to_keys_and_constants(body):
    spec, data = make_spec(body), bytes.fromhex("aa 01 03040102 07")
    assert sensorio.read_table(data, spec)["v"].tolist() == [7]
    assert spec.construct.parse(data).fields.v == 7
    assert spec.construct.build({"message": "m", "fields": {"v": 7}}) == sensorio.encode(spec, {"v": [7]}) == data


def test_a_constant_in_peek_must_match():
    spec = make_spec(framed("n: u8", ", peek: [p: {type: u8, const: 9}]"))
    assert sensorio.read_table(bytes.fromhex("aa0109 aa0107"), spec)["v"].tolist() == [9]
    assert spec.construct.parse(bytes.fromhex("aa0107")).message is None


def test_a_constant_in_a_case_must_match():
    spec = make_spec(ITEMS.format("", "{p: {key: 1, fields: [c: {type: u8, const: 9}, v: u8]}}"))
    log = sensorio.read(bytes.fromhex("02 01020905 01020806"), spec, on_damage="ignore")
    assert log["rec.p"]["v"].tolist() == [5]


def test_a_field_of_an_item_may_depend_on_its_tag():
    spec = make_spec(ITEMS.format("q: {type: u8, when: {tag: 2}}, ", "{p: {key: 1, fields: [v: u8]}}"))
    table = sensorio.read(bytes.fromhex("01 01010509"), spec)["rec.p"]
    assert (table.valid("q").tolist(), table["v"].tolist()) == ([False], [9])
