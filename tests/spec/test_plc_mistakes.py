"""What is wrong or ambiguous in a PLC table or a plant file is refused, with its place and what to write."""

import pytest

import sensorio
from sensorio.base.errors import SpecError
from sensorio.spec.plant import load_plant
from tests.spec.plc_support import modbus, s7, table_text
from tests.support import make_spec


def only_problem(build, *arguments, **options):
    with pytest.raises(SpecError) as caught:
        build(*arguments, **options)
    [problem] = caught.value.problems
    return problem


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("address: 1, type: BOOL", "Write coil 1 as 00001"),
        ("address: 40000, type: INT", "wire address -1"),
        ("address: 465536, type: DINT, order: ABCD", "past the last address"),
        ("address: 40001, type: INT, area: input", "area holding, not input"),
        ("address: 40001.16, type: BOOL", "bits 0 to 15"),
        ("address: 40001.1, type: BOOL, bit: 2", "its address has one"),
        ("address: 40001, type: BOOL", "say where with bit"),
        ("address: 40001, type: BYTE", "which half"),
        ("address: 40001.0, type: INT", "type: BOOL, or an integer type and 'bits'"),
        ("address: 40001.14, type: UINT, bits: 3", "past bit 15"),
        ("address: 40001.0, type: UDINT, bits: 3, order: ABCD", "use UINT or INT"),
        ("address: 00001, type: INT", "single bits"),
        ("address: 40001, type: REAL", "add order: ABCD"),
        ("address: 40001, type: REAL, order: little", "write ABCD"),
        ("address: 40001, type: REAL, order: CDABGHEF", "does not fit"),
        ("address: 40001, type: STRING", "give its length"),
        ("address: 40001, type: DATE", "name yours as the layout"),
        ("address: 40001, type: INT, count: n", "fixed size"),
        ("address: 40001, type: INT, count: 3..1", "lower bound first"),
        ("address: 40001, type: BYTE, count: 2, order: BADC", "swapped registers"),
        ("address: 40001, fields: [on: BOOL, n: INT]", "does not fill its register"),
        ("address: 40001, fields: [n: INT, b: BYTE]", "does not fill its register"),
        ("address: 40001, order: CDAB, fields: [n: {type: UDINT, bits: 4}]", "16-bit type"),
        ("address: 40001, type: TIME, order: ABCD, scale: 2", "meaning of its own"),
        ("address: 40001, type: INT, every: 0s", "0.1ms to 7d"),
        ("type: INT", "needs 'address'"),
    ],
)
def test_modbus_tags(keys, words):
    problem = only_problem(modbus, f"v: {{{keys}}}", settings="addressing: modicon")
    assert problem.place.line == 5
    assert words in problem.message


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("address: DB1.DBD0, type: INT", "contradicts itself"),
        ("address: DB1.DBW0, type: BOOL", "is one bit"),
        ("address: DB1.DBW0, type: BOOL, bit: 3", "counts bits in bytes"),
        ("address: DB1.DBX0.8, type: BOOL", "no S7 address"),
        ("address: DB1.DBX0.1, type: INT", "remove the bit"),
        ("address: DB0.DBW0, type: INT", "1 to 65535"),
        ("address: DB1.0, type: STRING(255)", "at most 254"),
        ("address: MW0, type: INT, unit_id: 1", "for Modbus"),
    ],
)
def test_s7_tags(keys, words):
    problem = only_problem(s7, f"v: {{{keys}}}")
    assert problem.place.line == 5
    assert words in problem.message


@pytest.mark.parametrize(
    ("settings", "more", "words"),
    [
        ("order: ABCD", "", "needs 'addressing'"),
        ("addressing: one-based", "", "add area"),
        ("addressing: modicon, area: output", "", "'area'"),
        ("addressing: modicon, slot: 2", "", "for S7"),
        ("addressing: modicon", "endian: big", "write order"),
        ("addressing: modicon", "pack: 1", "name the layout"),
        ("addressing: modicon", "bit_order: msb", "put that on a type"),
        ("addressing: modicon", "layout: codesys", "add pack"),
        ("addressing: modicon", "layout: codesys\npack: 3", "'pack'"),
        ("addressing: modicon", "  - v: {address: 40002, type: INT}", "already a field 'v'"),
        ("addressing: modicon", "  - w: {address: 40002, type: t}\ntypes: {t: {type: INT, at: 2}}", "cannot have 'at'"),
        ("addressing: modicon, order: ABCD, max_registers: 1", "  - w: {address: 40002, type: REAL}", "raise that"),
        (
            "addressing: modicon, order: CDAB",
            "  - w: {address: 40002, fields: [b: BOOL, x: REAL]}\nlayout: twincat3",
            "little-endian runtime",
        ),
    ],
)
def test_settings(settings, more, words):
    assert words in only_problem(modbus, "v: {address: 40001, type: INT}", settings=settings, more=more).message


def test_all_mistakes_come_at_once():
    tags = ["a: {address: 40001, type: RAEL}", "b: {address: 4, type: INT, unit_id: 300}"]
    with pytest.raises(SpecError) as caught:
        modbus(*tags, settings="addressing: modicon, timeout: soon")
    assert [problem.place.line for problem in caught.value.problems] == [3, 5, 6, 6]
    with pytest.raises(SpecError, match=r"(?s)needs 'addressing'.*did you mean 'REAL'"):
        modbus(*tags, settings="order: ABCD")


def test_plc_types_need_a_plc_layout():
    assert "name yours as the layout" in only_problem(make_spec, "fields: [a: DT]").message


def test_a_plant_file(tmp_path):
    (tmp_path / "press.yaml").write_text(table_text(["v: {address: 40001, type: INT}"]))
    plant = tmp_path / "plant.yaml"
    plant.write_text("devices:\n  one: {spec: press.yaml, url: 'modbus://127.0.0.1'}")
    [device] = load_plant(plant)
    assert (device.name, device.spec.name, device.url) == ("one", "rec", "modbus://127.0.0.1")
    assert load_plant(tmp_path / "press.yaml") is None
    plant.write_text("devices:\n  a: {spec: none.yaml, url: x}\n  b: {spec: press.yaml}\n  c@d: {}")
    with pytest.raises(sensorio.SpecError) as caught:
        load_plant(plant)
    assert [problem.place.line for problem in caught.value.problems] == [2, 3, 4]
