"""TwinCAT and CODESYS types. ctypes gives the expected offsets of random ones."""

import ctypes
import random
import struct

import pytest

import sensorio
from sensorio.base.errors import SensorioWarning, SpecError, UsageError
from tests.spec.plc_support import offsets

XML = """<?xml version="1.0" encoding="utf-8"?>
<TcPlcObject Version="1.1.0.1">
  <{kind} Name="{name}" Id="{{1}}">
    <Declaration><![CDATA[{text}]]></Declaration>
  </{kind}>
</TcPlcObject>
"""


@pytest.fixture
def imported(tmp_path):
    def run(text, name="source.st", layout="twincat3", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return sensorio.import_spec(tmp_path / name, layout=layout, **options)

    return run


def record(members, name="T", pack=None):
    attribute = "" if pack is None else f"{{attribute 'pack_mode' := '{pack}'}}"
    return f"{attribute}TYPE {name} : STRUCT\n{members}\nEND_STRUCT END_TYPE\n"


def test_every_kind_of_type(imported):
    spec = imported("""
        {attribute 'qualified_only'}
        TYPE E_Mode : (Idle, Run := 16#10, Stop, Fault := Run * 2, Again := 0) USINT := Idle; END_TYPE
        TYPE E_Plain : (Off := -1, On); Percent : INT (0..100) := 5; Name : STRING(3); END_TYPE
        TYPE Pair : ARRAY[1..2] OF SINT; END_TYPE
        TYPE U_Word : UNION w : WORD; b : ARRAY[0..1] OF BYTE; END_UNION END_TYPE
        TYPE Base : STRUCT id : UDINT; END_STRUCT END_TYPE
        TYPE INTERNAL Top EXTENDS base :
        STRUCT
            mode : E_MODE := E_Mode.Run;
            x, y : BIT;
            // How full it is
            fill : Percent;
            plain : E_Plain;
            {attribute 'TcEncoding' := 'UTF-8'}
            type : Name := 'a';
            pairs : ARRAY[0..1] OF Pair := [[1, 2], [3, 4]];
            u : U_Word := (w := 1);
            input AT %I* : BOOL;
        END_STRUCT
        END_TYPE""")
    data = struct.pack("<IBBhh4s4bH?3x", 9, 17, 2, 50, -1, "é".encode(), 1, 2, 3, -4, 0x0102, True)
    assert sensorio.read_table(data, spec).to_pandas().iloc[0].to_dict() == {
        "id": 9, "mode": "Stop", "x": False, "y": True, "fill": 50, "plain": "Off", "type": "é", "pairs[0][1]": 1,
        "pairs[0][2]": 2, "pairs[1][1]": 3, "pairs[1][2]": -4, "u.w": 258, "u.b[0]": 2, "u.b[1]": 1, "input": True,
    }  # fmt: skip
    leaves = spec.messages["Top"].struct.leaves
    assert (leaves["fill"].field.meaning.range, leaves["fill"].field.meaning.description) == (
        (0, 100),
        "How full it is",
    )
    assert dict(leaves["mode"].field.meaning.enum) == {0: "Idle", 16: "Run", 17: "Stop", 32: "Fault"}


@pytest.mark.parametrize("seed", range(30))
def test_each_type_has_its_own_packing(imported, seed):
    rng = random.Random(seed)
    layout, given, default = rng.choice(
        [("twincat2", None, 1), ("twincat3", None, 8), ("codesys", 2, 2), ("twincat2", 4, 4)]
    )
    known = {"BYTE": ctypes.c_uint8, "INT": ctypes.c_int16, "REAL": ctypes.c_float, "LINT": ctypes.c_int64}
    text = ""
    for name in ("A", "B", "C"):
        pack, members = rng.choice([None, None, 0, 1, 2, 4, 8]), [*rng.choices(list(known), k=3), list(known)[-1]]
        text += record(" ".join(f"m{i} : {member};" for i, member in enumerate(members)), name, pack)
        fields = [(f"m{i}", known[member]) for i, member in enumerate(members)]
        keys = {"_layout_": "ms", "_pack_": default if pack is None else pack or 1, "_fields_": fields}
        known[name] = type(name, (ctypes.Structure,), keys)

    def walk(kind, prefix, base):
        for name, member in kind._fields_:
            at = base + getattr(kind, name).offset
            yield from walk(member, f"{prefix}{name}.", at) if hasattr(member, "_fields_") else [(prefix + name, at)]

    spec = imported(text, layout=layout, pack=given)
    assert (spec.size, offsets(spec)) == (ctypes.sizeof(known["C"]), dict(walk(known["C"], "", 0)))


@pytest.mark.parametrize(
    ("bound", "value"),
    [
        ("N", 4), ("gvl.n - 1", 3), ("Other.N2", 9), ("(N + 1) * 2", 10), ("-7 / 2 + 5", 2), ("7 MOD N", 3),
        ("UINT#16#0A", 10), ("2#1_01", 5), ("TO_INT(E.Last)", 6), ("010", 10),
    ],
)  # fmt: skip
def test_bounds_come_from_other_files(imported, tmp_path, bound, value):
    constants = "VAR_GLOBAL x AT %MW0 : INT; END_VAR VAR_GLOBAL CONSTANT s : STRING := 'x'; N : INT := 4; END_VAR"
    (tmp_path / "list.TcGVL").write_text(XML.format(kind="GVL", name="GVL", text=constants))
    (tmp_path / "Other.gvl").write_text("VAR_GLOBAL CONSTANT N2 : UDINT := GVL.N * 2 + 1; END_VAR")
    (tmp_path / "E.st").write_text("TYPE E : (First := 5, Last); END_TYPE TYPE Broken : STRUCT ? END_TYPE")
    text = XML.format(kind="DUT", name="T", text=record(f"a : ARRAY[1..{bound}] OF BYTE; s : STRING({bound});"))
    assert imported(text, "T.TcDUT", include=[tmp_path]).size == 2 * value + 1


def test_a_constant_of_another_list_is_not_taken_in_silence(imported, tmp_path):
    constants, text = "VAR_GLOBAL CONSTANT N : INT := {}; END_VAR", record("a : ARRAY[1..GVL.N] OF BYTE;")
    (tmp_path / "a.TcGVL").write_text(XML.format(kind="GVL", name="A", text=constants.format(1)))
    with pytest.raises(SpecError, match=r"'GVL\.N' is unknown"):
        imported(text, include=tmp_path)
    (tmp_path / "b.st").write_text(constants.format(2))
    with pytest.warns(SensorioWarning, match=r"GVL\.N is taken to be the constant at .*b\.st"):
        assert imported(text, include=tmp_path).size == 2
    with pytest.raises(SpecError, match=r"is 1 at .* and 2 at"):
        imported(text.replace("GVL.", ""), include=tmp_path)


def test_two_types_of_one_name_must_agree(imported, tmp_path):
    for name, pack in (("a.st", None), ("b.st", 1)):
        (tmp_path / name).write_text(record("x : BYTE; y : INT;", "Part", pack))
    with pytest.raises(SpecError, match="declared differently"):
        imported(record("p : Part;"), include=tmp_path)


def test_a_root_that_is_no_struct(imported):
    text = record("x : INT;") + "TYPE Rows : ARRAY[1..2] OF T; END_TYPE TYPE Same : T; END_TYPE"
    assert offsets(imported(text, struct="Rows")) == {"Rows[1].x": 0, "Rows[2].x": 2}
    assert offsets(imported(text, struct="Same")) == {"x": 0}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (record("p : POINTER TO T;"), 2, "UDINT for a 32-bit"),
        (record("p : __XWORD;"), 2, "pointer"),
        (record("a : T;"), 2, "contains itself"),
        (record("a : TON;"), 2, "unknown; pass --include"),
        (record("a : ARRAY[1..SIZEOF(INT)] OF BYTE;"), 2, "write the number itself"),
        (record("a : ARRAY[1..2.5] OF BYTE;"), 2, "whole number"),
        (record("a : ARRAY[2..1] OF BYTE;"), 2, "hold nothing"),
        (record("a : STRING(N);") + "VAR_GLOBAL CONSTANT N : INT := N + 1; END_VAR", 4, "defined by itself"),
        (record("a : STRING(N);") + "VAR_GLOBAL CONSTANT N : BYTE := 300; END_VAR", 4, "no BYTE"),
        (record("a : STRING(N);") + "VAR_GLOBAL N : INT := 3; END_VAR", 2, "'N' is unknown"),
        (record("a : (A := 70000);"), 2, "no INT"),
        (record("a : INT;\n{IF defined(X)} b : INT; {END_IF}"), 3, "compiler define"),
        (record("{attribute 'relative_offset' := '4'} a : INT;"), 2, "not supported"),
        (record("a : INT;", pack=3), 1, "pack_mode"),
        (record("a : DINT; b : BYTE;", "B") + record("c : BYTE;", "T EXTENDS B"), 4, "end padding"),
        (record("a : DINT;", "B", 1) + record("c : BYTE; d : INT;", "T EXTENDS B"), 4, "pack_mode"),
        (XML.format(kind="DUT", name="T", text=record("a : Nope;")), 5, "'Nope' is unknown"),
        (record("a : ARRAY[1.." + "(" * 500 + "1" + ")" * 500 + "] OF INT;"), 1, "too deeply"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_nothing_that_changes_a_number_is_guessed(imported, text, line, words):
    with pytest.raises(SpecError, match=words) as caught:
        imported(text)
    assert caught.value.line == line


def test_all_unknown_names_are_reported_together(imported):
    with pytest.raises(SpecError) as caught:
        imported(record("a : X;\nb : ARRAY[1..N] OF INT;\nc : PVOID;"))
    assert [problem.place.line for problem in caught.value.problems] == [2, 3, 4]


def test_the_runtime_must_be_named(imported):
    with pytest.raises(UsageError, match="--layout"):
        imported(record("a : INT;"), layout=None)
    with pytest.raises(UsageError, match="--pack"):
        imported(record("a : INT;"), layout="codesys")
    assert imported(record("a : BYTE; b : DINT;", pack=2), layout="codesys").size == 6
