"""PLC tables: addresses, byte orders and bits, decoded from images of the memory."""

import math
import pickle
import random
import struct
import subprocess

import jsonschema
import pytest
import yaml

import sensorio
from sensorio.spec.compile.c_header import c_header
from sensorio.spec.schema import json_schema
from tests.spec.plc_support import modbus, offsets, row, s7, table_text
from tests.support import compile_c, make_spec

ORDERS = ("ABCD", "CDAB", "BADC", "DCBA")
AS_SENT = [
    ("UINT", 0x1234, "1234|1234|3412|3412"),
    ("int", -2, "FFFE|FFFE|FEFF|FEFF"),
    ("DInt", -123456789, "F8A4 32EB|32EB F8A4|A4F8 EB32|EB32 A4F8"),
    ("REAL", pytest.approx(123.456), "42F6 E979|E979 42F6|F642 79E9|79E9 F642"),
    ("i48", -2, "FFFF FFFF FFFE|FFFE FFFF FFFF|FFFF FFFF FEFF|FEFF FFFF FFFF"),
    ("ULINT", 0x0102030405060708, "0102 0304 0506 0708|0708 0506 0304 0102|0201 0403 0605 0807|0807 0605 0403 0201"),
    ("LREAL", math.pi, "4009 21FB 5444 2D18|2D18 5444 21FB 4009|0940 FB21 4454 182D|182D 4454 FB21 0940"),
    ("STRING(5)", "ABCDE", "4142 4344 4500|4142 4344 4500|4241 4443 0045|4241 4443 0045"),
    ("WSTRING(2)", "A€", "0041 20AC|0041 20AC|4100 AC20|4100 AC20"),
]
MIXED = [
    "flags: {address: 40001, type: WORD}",
    "ready: {address: 40001.0, type: BOOL}",
    "step: {address: 40002, type: UINT, bit: 0, bits: 4}",
    "odd: {address: 40002.0, type: BOOL}",
    "lamps: {address: 40003.6, type: BOOL, count: 4}",
    "flow: {address: 40004, type: REAL, order: CDAB, count: 1..2, unit: l/s}",
    "label: {address: 40008, type: STRING(4), order: BADC}",
    "energy: {address: 30001, type: u48, missing: 0, every: 1s, unit_id: 2}",
    "pair: {address: 30010, count: 2, fields: [a: INT, b: DTL]}",
    "coils: {address: 00003, type: BOOL, count: 100}",
]


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(("name", "value", "wires"), AS_SENT)
def test_the_four_orders(order, name, value, wires):
    wire, tag = wires.split("|")[ORDERS.index(order)], f"address: 40001, type: {name}"
    assert row(modbus(f"v: {{{tag}}}", settings=f"addressing: modicon, order: {order}"), wire) == {"v": value}
    own = modbus(f"v: {{{tag}, order: {order.lower()}, count: 2}}", settings="addressing: modicon, order: BADC")
    assert row(own, wire * 2) == {"v": [value, value]}


def sent(data, order):
    """Put big-endian bytes into an order, the way its definition reads."""
    if order not in ORDERS:
        return bytes(data[ord(letter) - ord("A")] for letter in order)
    words = [data[at : at + 2][:: -1 if order in ("BADC", "DCBA") else 1] for at in range(0, len(data), 2)]
    return b"".join(words[::-1] if order in ("CDAB", "DCBA") else words)


@pytest.mark.parametrize("seed", range(40))
def test_random_tables(seed):
    rng, table_order = random.Random(seed), ORDERS[seed % 4]
    tags, expected, image = [], {}, b""
    for number in range(8):
        kind, size = rng.choice([(kind, size) for kind in "uif" for size in (2, 4, 6, 8) if (kind, size) != ("f", 6)])
        shuffled = "".join(rng.sample("ABCDEFGH"[:size], size)) if size != 6 else None
        order, count = rng.choice([None, rng.choice(ORDERS), shuffled]), rng.randint(1, 3)
        stored = [bytes([rng.randrange(256) & 0xBF]) + rng.randbytes(size - 1) for _ in range(count)]
        image += bytes(2 * rng.randrange(3) * bool(number))
        keys = f"address: {100 + len(image) // 2}, type: {kind}{8 * size}, count: {count}"
        tags.append(f"t{number}: {{{keys}{f', order: {order}' if order else ''}}}")
        image += b"".join(sent(data, order or table_order) for data in stored)
        expected[f"t{number}"] = [
            struct.unpack(">" + {2: "e", 4: "f", 8: "d"}[size], data)[0]
            if kind == "f"
            else int.from_bytes(data, "big", signed=kind == "i")
            for data in stored
        ]
    rng.shuffle(tags)
    assert row(modbus(*tags, settings=f"addressing: zero-based, area: input, order: {table_order}"), image) == expected


@pytest.mark.parametrize("order", ORDERS)
def test_bits_count_from_the_lowest_of_the_register(order):
    rng = random.Random(order)
    for _ in range(25):
        word, cut = rng.randrange(1 << 16), rng.randrange(1, 15)
        tags = [f"flags: {{address: 40001.0, type: BOOL, count: {cut}}}", "top: {address: 40001.15, type: BOOL}"]
        tags += [f"n: {{address: 40001, bit: {cut}, type: INT, bits: {15 - cut}}}"]
        tags += ["low: {address: 40002.0, type: BYTE}", "high: {address: 40002.8, type: SINT}"]
        spec = modbus(*tags, settings=f"addressing: modicon, order: {order}")
        digits = f"{word:016b}"
        assert row(spec, sent(word.to_bytes(2, "big"), order) + sent(b"\xfe\x07", order)) == {
            "flags": [digit == "1" for digit in digits[::-1][:cut]],
            "top": digits[0] == "1",
            "n": int(digits[1:-cut], 2) - (int(digits[1]) << 15 - cut),
            "low": 7,
            "high": -2,
        }


def test_an_alias_brings_its_order_to_bits():
    spec = modbus("v: {address: 40001.0, type: swapped, bits: 4}", more="types: {swapped: {type: UINT, order: BADC}}")
    assert row(spec, "05 00") == {"v": 5}


@pytest.mark.parametrize(
    ("settings", "keys", "area", "wire"),
    [
        ("modicon", "00001", "coil", 0),
        ("modicon", "000010", "coil", 9),
        ("modicon", "10001", "discrete", 0),
        ("modicon", "30010", "input", 9),
        ("modicon", "49999", "holding", 9998),
        ("modicon", "465536", "holding", 65535),
        ("modicon", "040001", "coil", 40000),
        ("zero-based, area: holding", "40001", "holding", 40001),
        ("zero-based, area: holding", "010, area: input", "input", 10),
        ("zero-based, area: holding", "0x4000", "holding", 16384),
        ("zero-based, area: coil", "4000H", "coil", 16384),
        ("one-based, area: holding", "501", "holding", 500),
    ],
)
def test_modbus_addresses(settings, keys, area, wire):
    name = "BOOL" if area in ("coil", "discrete") else "INT"
    [tag] = modbus(f"v: {{type: {name}, address: {keys}}}", settings=f"addressing: {settings}").plc.tags
    assert (tag.area.name, tag.address) == (area, wire)


def test_the_image_has_each_area_of_each_unit_from_its_first_tag():
    spec = modbus(
        "a: {address: 00004, type: BOOL, count: -1..7}",
        "b: {address: 40011, type: INT}",
        "c: {address: 10001, type: BOOL}",
        "d: {address: 40010, type: INT}",
        "e: {address: 40010, type: INT, unit_id: 2}",
        "f: {address: 30001, type: INT}",
    )
    flags = [False, True, *[False] * 6, True]
    assert row(spec, "0201 0001 0002 01 0003 0004") == {"a": flags, "b": 2, "c": True, "d": 1, "e": 3, "f": 4}
    assert list(offsets(spec))[:2] == ["a[-1]", "a[0]"]


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_applies_to_each_member_of_a_struct(order):
    members = "[n: INT, x: DINT, s: STRING(2), lo: {type: UINT, bits: 4}, hi: {type: UINT, bits: 12}]"
    spec = modbus(f"m: {{address: 40001, count: 1..2, order: {order}, fields: {members}}}")
    wire = b"".join(sent(part, order) for part in (b"\0\1", b"\xff\xff\xff\xfe", b"ok", b"\x01\x23"))
    assert row(spec, wire * 2) == {"m.n": [1, 1], "m.x": [-2, -2], "m.s": ["ok"] * 2, "m.lo": [3, 3], "m.hi": [18, 18]}


def test_a_missing_marker_is_tested_in_order_and_before_scaling():
    spec = modbus("v: {address: 40001, type: DINT, order: CDAB, scale: 0.5, missing: -2147483648}")
    assert sensorio.read_table(bytes.fromhex("0000 8000  8000 0000"), spec).to_arrow()["v"].to_pylist() == [None, 16384]


def test_a_field_of_a_record_takes_an_order():
    assert row(make_spec("fields: [a: {type: u32, order: CDAB}, b: u16]"), "0304 0102 0100") == {
        "a": 0x01020304,
        "b": 1,
    }


@pytest.mark.parametrize(
    ("address", "name", "place"),
    [
        ("DB1.DBX2.3", "BOOL", ("DB1", 2, 3)),
        ("DB1,X2.3", "Bool", ("DB1", 2, 3)),
        ("%db10.dbd4", "REAL", ("DB10", 4, None)),
        ("DB2.DBX6.0", "DTL", ("DB2", 6, 0)),
        ("DB 2.DBW 6", "INT", ("DB2", 6, None)),
        ("%MW11", "WORD", ("M", 11, None)),
        ("E0.1", "BOOL", ("I", 0, 1)),
        ("AB3", "BYTE", ("Q", 3, None)),
    ],
)
def test_s7_addresses(address, name, place):
    [tag] = s7(f'v: {{address: "{address}", type: {name}}}').plc.tags
    assert (tag.area.name, tag.address, tag.bit) == place


def test_a_data_block_starts_at_byte_0_and_memory_at_its_first_tag():
    tags = [
        "a: {address: DB1.DBX2.3, type: BOOL}",
        "b: {address: DB1.DBW3, type: INT}",
        "c: {address: MW11, type: INT}",
    ]
    assert row(s7(*tags), "0000 08 FFFE 00  0102") == {"a": True, "b": -2, "c": 258}


def test_tags_may_overlap():
    spec = s7("a: {address: MW10, type: WORD}", "b: {address: MW11, type: WORD}", "c: {address: M10.0, type: BOOL}")
    assert row(spec, "01 02 03") == {"a": 0x0102, "b": 0x0203, "c": True}


def test_a_table_extends_another(tmp_path):
    (tmp_path / "base.yaml").write_text(
        table_text(["a: {address: 40001, type: DINT}", "b: {address: 40003, type: INT}"])
    )
    tags = ["c: {address: 40004, type: INT}", "b: {address: 40003, type: UINT}"]
    (tmp_path / "mine.yaml").write_text(table_text(tags, "order: CDAB, unit_id: 7", "extends: base.yaml"))
    spec = pickle.loads(pickle.dumps(sensorio.load_spec(tmp_path / "mine.yaml")))
    assert list(row(spec, "0001 0000 FFFF FFFF").items()) == [("a", 1), ("b", 65535), ("c", -1)]
    assert {tag.unit for tag in spec.plc.tags} == {7}


def test_the_json_schema_knows_tables():
    validator = jsonschema.Draft7Validator(json_schema())
    validator.validate(yaml.safe_load(table_text(MIXED)))
    for tag in ("v: {type: INT}", "v: {address: 1, type: INT, at: 2}", "v: {address: 1, type: INT, area: output}"):
        assert not validator.is_valid(yaml.safe_load(table_text([tag])))


def test_exported_headers_compile(tmp_path):
    members = "[b: BOOL, g: {type: BOOL, count: [2, 3]}, s: {type: STRING(3), count: 2}, w: WSTRING(2), t: S5TIME]"
    specs = [
        modbus(*MIXED),
        s7(f"m: {{address: DB1.2, count: 2, fields: {members}}}", "i: {address: I0.3, type: BOOL}"),
    ]
    specs += [make_spec("fields: [a: BIT, b: BIT, s: STRING, t: LTIME, d: DT]", layout="twincat3")]
    for spec in specs:
        (tmp_path / "plc.c").write_text(c_header(spec))
        compile_c(["gcc", "-Wall", "-Werror", "-fsyntax-only", "plc.c"], cwd=tmp_path, check=True)


def test_bits_written_from_c_read_back(tmp_path):
    spec = modbus("a: {address: 40001.1, type: BOOL}", "n: {address: 40001.6, type: INT, bits: 5}", MIXED[-1])
    main = "int main(void) { rec_t r = {.a = 1, .n = -3, .coils_9 = 1}; fwrite((char *)&r, sizeof r, 1, stdout); }"
    (tmp_path / "plc.c").write_text(f"{c_header(spec)}#include <stdio.h>\n{main}")
    compile_c(["gcc", "-w", "plc.c", "-o", "plc"], cwd=tmp_path, check=True)
    assert row(spec, subprocess.check_output(tmp_path / "plc")) == {
        "a": True,
        "n": -3,
        "coils": [i == 9 for i in range(100)],
    }
