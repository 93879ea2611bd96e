"""Finding, reading, extending and pickling specs."""

import pickle

import pytest

import sensorio
from tests.support import FRAMING, frame, make_spec, spec_text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param("scale: 1e-3", 0.001, id="exponent-without-a-point"),
        pytest.param("scale: 010", 10, id="leading-zero-is-decimal"),
        pytest.param("scale: 0x10", 16, id="hex"),
        pytest.param("scale: 1_000", 1000, id="underscore"),
        pytest.param("scale: 1/16", 0.0625, id="ratio"),
        pytest.param("scale: 180/2^8", 0.703125, id="power"),
        pytest.param("scale: '.5'", 0.5, id="quoted"),
        pytest.param("<<: {scale: 2, bias: 9}, bias: 1", 3, id="merge-key"),
        pytest.param("<<: [{scale: 2}, {scale: 5, bias: 1}]", 3, id="merged-list"),
    ],
)
def test_numbers_mean_what_they_say(keys, expected):
    assert sensorio.read_table(b"\x01", make_spec(f"fields: [v: {{type: u8, {keys}}}]"))["v"].tolist() == [expected]


def test_words_that_yaml_takes_for_flags_stay_words():
    table = sensorio.read_table(b"\x01\x02", make_spec("fields: [on: {type: u8, enum: {0: off, 1: yes}}, null: u8]"))
    assert table.to_arrow().to_pydict() == {"on": ["yes"], "null": [2]}


def test_an_unused_type_may_have_a_counted_repeat():
    assert make_spec("types: {t: {fields: [n: u8, x: {type: u8, count: n}]}}\nfields: [a: u16]").size == 2


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
def test_a_file_as_any_editor_saves_it(tmp_path, encoding, newline):
    text = spec_text("fields:\n  - t: {type: u8, unit: °C}\n")
    (tmp_path / "a.yaml").write_text(text, encoding, newline=newline)
    assert sensorio.load_spec(tmp_path / "a.yaml") == sensorio.parse_spec(text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        pytest.param(lambda: sensorio.load_spec("UBX"), "did you mean 'ubx'", id="built-in"),
        pytest.param(lambda: sensorio.load_spec("x" * 5000), "there is no spec", id="long-name"),
        pytest.param(lambda: sensorio.load_spec("."), "cannot open", id="folder"),
        pytest.param(lambda: sensorio.load_spec("sensorio: 1\n"), "use parse_spec", id="text-for-a-path"),
        pytest.param(lambda: sensorio.load_spec({}), "not dict", id="mapping"),
        pytest.param(lambda: sensorio.parse_spec(b"sensorio: 1"), "use load_spec", id="bytes-for-text"),
        pytest.param(lambda: sensorio.load_spec("ubx").dtype, r"use spec.messages\[name\]", id="framed-has-no-dtype"),
    ],
)
def test_a_wrong_use_is_explained(call, message):
    with pytest.raises(sensorio.SensorioError, match=message):
        call()


def extended(folder, base, added):
    (folder / "base.yaml").write_text(spec_text(base))
    (folder / "more.yaml").write_text(f"sensorio: 1\nname: more\nextends: base.yaml\n{added}")
    return sensorio.load_spec(folder / "more.yaml")


def test_extends_adds_fields_and_replaces_those_of_the_same_name(tmp_path):
    spec = extended(tmp_path, "fields: [a: u8, _: u8, b: u8]", "endian: big\nfields: [_: u8, c: u8, a: u16]")
    assert sensorio.read(bytes(range(1, 7)), spec)["more"].to_arrow().to_pydict() == {"a": [0x102], "b": [4], "c": [6]}


def test_extends_adds_to_messages_and_replaces_those_of_the_same_key(tmp_path):
    base = FRAMING + "messages: {A: {key: 1, fields: [a: u8]}, B: {key: 2, fields: [b: u8]}, C: {key: 3}}"
    added = "messages: {A: {fields: [x: u8]}, D: {key: 3, fields: [d: u8]}, E: {key: 4, fields: [e: u8]}}"
    spec = extended(tmp_path, base, added)
    log = sensorio.read(frame(1, b"12") + frame(2, b"1") + frame(3, b"1") + frame(4, b"1"), spec)
    assert {name: table.columns for name, table in log.items()} == {"A": ["a", "x"], "B": ["b"], "D": ["d"], "E": ["e"]}


def test_extending_a_built_in_spec_leaves_it_alone():
    spec = sensorio.parse_spec(
        "sensorio: 1\nname: mine\nextends: ubx\nmessages: {X: {key: [0x99, 1], fields: [a: u8]}}"
    )
    assert spec.messages.keys() - sensorio.load_spec("ubx").messages.keys() == {"X"}
    assert spec.messages["NAV-PVT"].size == 92


def test_a_mistake_in_the_base_is_located_there(tmp_path):
    with pytest.raises(sensorio.SpecError, match=r"base.yaml:5:13: .*'u9'"):
        extended(tmp_path, "fields: [a: u9]", "fields: [b: u8]")


def test_a_circle_of_extends_is_refused(tmp_path):
    with pytest.raises(sensorio.SpecError, match="extending itself"):
        extended(tmp_path, "extends: more.yaml", "")


def test_a_spec_pickles_after_use():
    spec, data = make_spec(FRAMING + "messages: {A: {key: 1, fields: [a: u8]}}"), frame(1, b"\x07")
    spec.construct.parse(data)
    sensorio.read(data, spec)
    copy = pickle.loads(pickle.dumps(spec))
    assert (copy, hash(copy)) == (spec, hash(spec))
    assert sensorio.read_table(data, copy)["a"].tolist() == [copy.construct.parse(data).fields.a] == [7]


def test_another_kind_of_description_is_sent_to_the_importer(tmp_path):
    (tmp_path / "imu.h").write_text("struct imu { int x; };\n")
    with pytest.raises(sensorio.SpecError, match="`sensorio import`"):
        sensorio.load_spec(tmp_path / "imu.h")
