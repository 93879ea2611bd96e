"""TIA Portal and STEP 7 sources. Every spec goes through the YAML that the importer writes."""

import json
import re
import struct

import pytest

import sensorio
from sensorio.base.errors import SensorioWarning, SpecError, UsageError
from sensorio.config.nodes import to_python
from tests.spec.plc_support import offsets

STANDARD = "{ S7_Optimized_Access := 'FALSE' }"
TIA = f"""TYPE "Drive unit"
TITLE = The operator's drive
VERSION : 0.1
   STRUCT
      "on" {{ ExternalWritable := 'False'}} : Bool := TRUE;   // Lüfter läuft
      rpm : Int := -5;
   END_STRUCT;
END_TYPE

FUNCTION_BLOCK "Control"
   VAR  step : Int;  END_VAR
BEGIN
   #step := 1; // TYPE x
END_FUNCTION_BLOCK

DATA_BLOCK "Line 1"
{STANDARD}
AUTHOR : 'A. B.'
VERSION : 0.1
NON_RETAIN
   VAR
      ready : Bool;
      "Bool" : Bool;
      (* gone : DInt; (* nested *) *)
      level : Real := 1.5e-3;   // m: above the floor
      "no.1" : String[3] := 'a;$'//';
   END_VAR
   VAR RETAIN
      drives : Array[1..2] of "Drive unit" := [2(())];
      since {{InstructionName := 'DTL'; LibVersion := '1.0'}} : DTL := DTL#1970-01-01-00:00:00;
      grid : Array[-1..0, 1..2] of Struct   // cells
         n : USInt;
      END_STRUCT;
      shift : Time_Of_Day := TOD#06:00:00.000;
   END_VAR
BEGIN
   drives[1].rpm := 16#10;
END_DATA_BLOCK
"""
STEP7 = """TYPE UDT 5
  STRUCT
   a : BYTE  := B#16#1;\t//first
  END_STRUCT ;
END_TYPE
DATA_BLOCK DB 12
TITLE =Tank's values
//More about it
AUTHOR : me
VERSION : 0.1
  STRUCT
   w : ARRAY  [1 .. 3 ] OF //words
   WORD  := W#16#1, 2 (W#16#0);
   u : UDT 5;
   s : STRING  [2 ] := 'x';
   t : S5TIME  := S5T#2S;
  END_STRUCT ;
BEGIN
END_DATA_BLOCK
DATA_BLOCK DB13
 UDT 5
BEGIN
END_DATA_BLOCK
"""


@pytest.fixture
def imported(tmp_path):
    def run(text, encoding="utf-8", **options):
        (tmp_path / "source.db").write_bytes(text.encode(encoding))
        return sensorio.import_spec(tmp_path / "source.db", **options)

    return run


def block(members, attributes=STANDARD):
    return f'DATA_BLOCK "B"\n{attributes}\nSTRUCT\n{members}\nEND_STRUCT;\nBEGIN\nEND_DATA_BLOCK\n'


@pytest.mark.parametrize("options", [{"db": 7}, {"layout": "s7"}], ids=["table", "record"])
def test_real_sources_have_their_recorded_offsets(shared_data, options):
    paths = sorted(shared_data.glob("plc/s7/*.db"))
    assert paths
    for path in paths:
        expected = json.loads(path.with_name(f"{path.name}.expected.json").read_text(encoding="utf-8"))
        found = {}
        for name, size in expected["sizes"].items():
            spec = sensorio.import_spec(path, struct=name, **options)
            assert spec.size == size
            found |= {f"{name}.{column}": at for column, at in offsets(spec).items()}
        wanted = {}
        for name, tag in expected["tags"].items():  # An array of CHAR is one text, and names lose their brackets.
            column = (name.partition("[")[0] if tag["type"] == "CHAR" else name).replace("[n]", "_n_")
            wanted.setdefault(column, f"{tag['offset']}.{tag['bit']}" if "bit" in tag else tag["offset"])
        assert found == wanted


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("cp1252", "\r"), ("utf-16", "\r\n")]
)
def test_a_data_block_becomes_a_table(imported, encoding, newline):
    spec = imported(TIA.replace("\n", newline), encoding, db=3)
    keys = to_python(spec.document)
    tags = {name: tag for entry in keys["tags"] for name, tag in entry.items()}
    assert {name: tag["address"].removeprefix("DB3.") for name, tag in tags.items()} == {
        "ready": "DBX0.0", "Bool": "DBX0.1", "level": "DBD2", "no_1": "6", "drives": "12", "since": "20", "grid": "32",
        "shift": "DBD40",
    }  # fmt: skip
    assert (tags["level"]["description"], tags["grid"]["description"]) == ("m: above the floor", "cells")
    assert keys["types"]["Drive_unit"]["fields"][0] == {"on": {"type": "BOOL", "description": "Lüfter läuft"}}
    dump = struct.pack(">Bxf5sxBxhBxh12x8BI", 2, 1.5, b"\3\2okX", 0, 1, 1, -2, *range(8), 0)
    row = sensorio.read_table(dump, spec).to_pandas().iloc[0]
    names = ["Bool", "level", "no_1", "drives[2].on", "drives[2].rpm", "grid[0][1].n"]
    assert row[names].tolist() == [True, 1.5, "ok", True, -2, 4]


def test_step_7_states_its_numbers(imported):
    spec = imported(STEP7, struct="db 12")
    assert (spec.description, {tag.area.name for tag in spec.plc.tags}) == ("Tank's values More about it", {"DB12"})
    assert offsets(spec) == {"w[1]": 0, "w[2]": 2, "w[3]": 4, "u.a": 6, "s": 8, "t": 12}
    assert [(tag.name, tag.area.name) for tag in imported(STEP7, struct="DB13").plc.tags] == [("a", "DB13")]
    with pytest.warns(SensorioWarning, match="declares DB13, but the addresses are in DB4"):
        assert imported(STEP7, struct="DB13", db=4).plc.tags[0].area.name == "DB4"


def test_a_type_is_a_record_unless_it_gets_a_number(imported):
    assert imported(TIA, struct="drive unit").plc is None
    assert [tag.address for tag in imported(TIA, struct='"Drive unit"', db=2).plc.tags] == [0, 2]


def test_types_come_from_included_files_and_may_be_named_like_built_in_ones(imported, tmp_path):
    (tmp_path / "int.udt").write_text('TYPE "Int" STRUCT x : LReal; END_STRUCT; END_TYPE')
    spec = imported(block('a : "Int"; b : Int; "b.c" : Byte; b_c : Byte; "_" : Byte;'), db=1, include=tmp_path)
    assert offsets(spec) == {"a.x": 0, "b": 8, "b_c_": 10, "b_c": 11, "__": 12}


def test_a_block_that_may_be_optimised_is_a_warning(imported):
    with pytest.warns(SensorioWarning, match="S7_Optimized_Access"):
        imported(block("a : Int;", ""), db=1)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (block("a : Int;", STANDARD.replace("FALSE", "TRUE")), 2, "optimised block.*clear 'Optimized block access'"),
        ('{ S7_Optimized := "TRUE" }\n' + block("a : Int;", ""), 1, "optimised"),
        (block('a : Int;\nb : "Motor";'), 5, "'Motor' is unknown; pass --include"),
        (block("a : Strin;"), 4, "did you mean 'STRING'"),
        (block('a : Array[0.."MAX"] of Int;'), 4, "constant 'MAX' is unknown"),
        (block("a : Array[*] of Int;"), 4, "no fixed size"),
        (block("a : Any;"), 4, "pointer"),
        (block("a : String[300];"), 4, r"no STRING\[300\]"),
        (block("a : Int := 5\nb : Int;"), 5, "expected ';'"),
        (block("a : Int\nb : Int;"), 5, "expected ';'"),
        (block("a : Int;\nA : Int;"), 5, "already a member"),
        (block("a : Word;\nb AT a : Int;"), 5, "stored elsewhere"),
        (block("a : Int; (* b : Int;"), 4, "never ends"),
        (block(""), 3, "no members"),
        (block("a : Int;\nb : Int;").partition("b :")[0], 4, "the end of the file"),
        (f'FUNCTION_BLOCK "F" END_FUNCTION_BLOCK\nDATA_BLOCK "I" {STANDARD} "F" BEGIN', 2, "function block"),
        (STEP7, 1, "--struct: DB12, DB13"),
        ("", 1, "no DATA_BLOCK or TYPE"),
    ],
)
def test_what_cannot_be_placed_names_its_line(imported, text, line, words):
    with pytest.raises(SpecError) as caught:
        imported(text, db=1)
    assert caught.value.line == line
    assert re.search(words, caught.value.problems[0].message)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "--db"), ({"db": 0}, "1 to 65535"), ({"layout": "twincat3"}, "layout s7"), ({"db": 1, "pack": 1}, "--pack")],
)
def test_options_that_do_not_fit(imported, options, words):
    with pytest.raises(UsageError, match=words):  # A name in quotes is a symbol, whatever it looks like.
        imported(block("a : Int;").replace('"B"', '"DB5"'), **options)
