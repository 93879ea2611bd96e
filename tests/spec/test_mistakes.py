"""A bad spec says where each mistake is and what to do. In the cases, » marks the place that the error must point to."""

import pytest

import sensorio
from tests.support import FRAMING, spec_text

FRAMED = FRAMING + "messages:\n  "
HEADER = "framing:\n  sync: aa\n  header: [n: u8, c: u8]\n  "


def cases(table):
    return pytest.mark.parametrize(("marked", "advice"), table.values(), ids=table)


def check(marked, advice):
    before = marked.partition("»")[0].split("\n")
    with pytest.raises(sensorio.SpecError) as raised:
        sensorio.parse_spec(marked.replace("»", ""))
    [problem] = raised.value.problems
    assert advice in problem.message
    assert (raised.value.line, raised.value.column) == (len(before), len(before[-1]) + 1)


@cases({
    "percent": ("fields:\n  - a:\n      type: u8\n      unit: »%", 'write "%" in quotes'),
    "plc-address": ("fields: [a: {type: u8, description: »%MW10}]", 'write "%MW10" in quotes'),
    "brackets-in-braces": ("fields: [a: {type: »STRING[20]}]", 'write "STRING[20]"'),
    "decimal-comma-in-braces": ("fields: [a: {type: u8, scale: »1,5}]", "write 1.5"),
    "decimal-comma-after-zero": ("fields: [a: {type: u8, scale: »0,5}]", "write 0.5"),
    "decimal-comma": ("fields:\n  - a:\n      type: u8\n      scale: »0,5", "write 0.5"),
    "duplicate-key": ("fields: [a: {type: u8, »type: u16}]", "already given on line 5"),
    "tab": ("fields:\n»\t- a: u8", "use spaces"),
    "no-space": ("fields: [a: {type: u8, »scale:2}]", "scale: 2"),
    "unclosed": ("fields: »[a: u8", "close this bracket"),
    "no-anchor": ("fields: »*x", "no anchor"),
    "tag": ("fields: [a: »!!python/name:u8 u8]", "YAML tags"),
    "two-documents": ("fields: [a: u8]\n---\n»a: 1", "one spec in a file"),
    "binary": ("fields: »\x01", "Is this a data file?"),
})  # fmt: skip
def test_where_yaml_trips(marked, advice):
    check(spec_text(marked), advice)


@cases({
    "no-endian": ("»sensorio: 1\nname: a\nlayout: packed\nfields: [a: u8]", "add endian: little"),
    "no-layout": ("»sensorio: 1\nname: a\nendian: big\nfields: [a: u8]", "add layout: packed"),
    "misspelt-key": ("sensorio: 1\nname: a\n»endain: big\nlayout: arm\nfields: [a: u8]", "did you mean 'endian'?"),
    "layout": ("sensorio: 1\nname: a\nendian: big\nlayout: »x86-64\nfields: [a: int]", "did you mean 'x86_64'?"),
    "newer": ("sensorio: »2\nanything: else", "upgrade it"),
    "no-break-space": ("sensorio:»\xa01\nname: a", "no-break space"),
    "no-space": ("»sensorio:1\nname: a", "space after the colon"),
    "markdown": ("»```yaml\nsensorio: 1\n```", "remove the line"),
    "no-mapping": ("»- a", "keys with values"),
    "no-base": ("sensorio: 1\nname: a\nextends: »ubxx", "did you mean 'ubx'?"),
})  # fmt: skip
def test_mistakes_at_the_top(marked, advice):
    check(marked, advice)


@cases({
    "unknown-type": ("fields: [a: »f23]", "did you mean 'f32'?"),
    "numpy-type": ("fields: [a: »uint16]", "did you mean 'u16'?"),
    "c-type-when-packed": ("fields: [a: »int]", "depends on the C compiler"),
    "lower-case-iec": ("fields: [a: »dint]", "upper case"),
    "c-array": ("fields:\n  - a: »u8[3]", "{type: u8, count: 3}"),
    "offset": ("fields: [a: {type: u8, »offset: 1}]", "'at' for a byte position, or 'bias'"),
    "mapping-of-fields": ("fields: »{a: u8}", "fields are a list"),
    "no-fields": ("»fields: []", "at least one field"),
    "same-name": ("fields: [a: u8, »a: u8]", "already a field 'a'"),
    "dot-in-name": ("fields: [»a.b: u8]", "cannot name a field"),
    "too-many-bits": ("fields: [a: {type: u8, bits: »9}]", "from 1 to 8"),
    "float-bits": ("fields: [a: {type: f32, »bits: 9}]", "a bit field is an integer"),
    "overlap": ("fields: [a: u16, »b: {type: u8, at: 1}]", "overlaps 'a'"),
    "small-size": ("fields: [a: u16]\nsize: »1", "take 2 bytes"),
    "huge": ("fields: [»a: {type: u64, count: 60000000}]", "limit of 64 MiB"),
    "zero-scale": ("fields: [a: {type: u8, scale: »0}]", "would erase it"),
    "marker-of-other-sign": ("fields: [a: {type: i16, missing: »0x8000}]", "the same bits read as -32768"),
    "physical-marker": ("fields: [a: {type: i16, scale: 0.1, missing: »-99.9}]", "as stored"),
    "enum-code": ("fields: [a: {type: u8, bits: 1, enum: »{2: b}}]", "stores 0 to 1"),
    "enum-reversed": ("fields: [a: {type: u8, enum: {»idle: 0}}]", "before its name"),
    "range-reversed": ("fields: [a: {type: u8, range: »[5, 1]}]", "[lowest, highest]"),
    "encoding": ("fields: [a: {type: char, encoding: »utf-16}]", "superset of ASCII"),
    "recursive-type": ("types: {t: {fields: [x: »t]}}\nfields: [a: t]", "contains itself"),
    "unused-type": ("types: {t: {fields: [x: »u9]}}\nfields: [a: u8]", "unknown type 'u9'"),
    "later-counter": ("fields: [k: u8, »a: {type: u8, count: n}, n: u8]", "no earlier integer field"),
    "rest-of-a-record": ("fields: [k: u8, »a: {type: u8, count: rest}]", "where a payload ends"),
    "repeat-inside-padding": ("fields: [n: u8, _: u64, »a: {type: u8, count: n, at: 4}]", "must start in a byte after"),
    "text-called-parent": ("fields: [n: u8, »a: {count: n, fields: [k: u8, parent: {type: char, count: k}]}]", "its own column 'parent'"),
    "time-field": ("fields: [tick: u8]\ntime: »tikc", "did you mean 'tick'?"),
    "time-without-unit": ("fields: [t: u8]\ntime: »t", "needs a unit of time"),
    "two-units": ("fields: [t: {type: u8, unit: ms}]\ntime: {field: t, unit: »us}", "keep one unit"),
    "wrap-off-by-one": ("fields: [t: {type: u16, unit: s}]\ntime: {field: t, wrap: »65535}", "wraps at 0x10000"),
    "epoch": ("fields: [t: {type: u8, unit: s}]\ntime: {field: t, epoch: »1/2/2000}", "ISO date"),
    "checksum-without-field": ("fields: [a: u8]\nchecksum: »sum8", "add field: crc"),
})  # fmt: skip
def test_mistakes_in_records(marked, advice):
    check(spec_text(marked), advice)


@cases({
    "sync-as-number": ("framing: {sync: »0xb562}", "b5 62 or 62 b5"),
    "sync-in-decimal": ("framing: {sync: »[181, 98]}", "bytes in hex"),
    "sync-of-commas": ('framing: {sync: »","}', "bytes in hex"),
    "no-mark": ("framing: »{header: [a: u8]}", "nothing marks the start"),
    "bare-length": (HEADER + "length: »n", "say what the length counts"),
    "length-of-what": (HEADER + "length: »{field: n}", "add of: payload"),
    "ambiguous-crc": (HEADER + "checksum: »CRC16", "several checksums"),
    "unknown-crc": (HEADER + "checksum: »crc-16/xmodme", "did you mean 'crc-16/xmodem'?"),
    "narrow-holder": (HEADER + "checksum: {algorithm: crc-32, field: »c, from: payload}", "use u32"),
    "covers-itself": (HEADER + "checksum: »{algorithm: sum8, field: c}", "cover its own field"),
    "same-key": (FRAMED + "A: {key: 1}\n  »B: {key: 1}", "same key as 'A'"),
    "key-too-high": (FRAMED + "A: {key: »256}", "stores 0 to 255"),
    "key-too-long": (FRAMED + "A: {key: »[1, 2]}", "one for each of [id]"),
    "too-long": (FRAMED + "»A: {key: 1, fields: [a: {type: u8, count: 256}]}", "longest payload of 255"),
    "length-below-fields": (FRAMED + "A: {key: 1, length: »1, fields: [a: u16]}", "take 2 bytes"),
    "rest-not-last": (FRAMED + "A: {key: 1, fields: [»a: {type: u8, count: rest}, b: u8]}", "must come last"),
    "optional-half-byte": (
        FRAMED + "A: {key: 1, fields: [a: {type: u8, bits: 4}, »b: {type: u8, bits: 4, optional: true}]}",
        "must start in a byte after",
    ),
    "optional-before-required": (
        FRAMED + "A: {key: 1, fields: [a: {type: u8, at: 4}, »b: {type: u8, at: 0, optional: true}]}",
        "must start in a byte after",
    ),
    "name-in-header": (HEADER + "key: n\nmessages: {A: {key: 1, fields: [»c: u8]}}", "header has a field 'c' too"),
    "inline-name-in-header": (HEADER + "key: n\nmessages: {A: {key: 1, fields: [_: {fields: [»c: u8]}]}}", "header has a field 'c' too"),
})  # fmt: skip
def test_mistakes_in_framings(marked, advice):
    check(spec_text(marked), advice)


def test_all_mistakes_come_at_once_in_order_with_their_lines(tmp_path):
    path = tmp_path / "imu.yaml"
    path.write_text(
        spec_text("fields:\n  - gyro: f23\n  - b: {type: u8, scael: 2}\n  - c: {type: u8, bits: x}\nfoo: 1", "litle")
    )
    with pytest.raises(sensorio.SpecError) as raised:
        sensorio.load_spec(path)
    assert [problem.place.line for problem in raised.value.problems] == [3, 6, 7, 8, 9]
    assert raised.value.file == str(path)
    assert str(raised.value).splitlines()[3:6] == [
        f"{path}:6:11: field 'gyro' has unknown type 'f23'; did you mean 'f32'?",
        "    6 |   - gyro: f23",
        "      |           ^^^",
    ]


def nested_types(depth, names):
    types = [f"  t{i}: {{fields: [{', '.join(f'{name}: t{i + 1}' for name in names)}]}}" for i in range(depth)]
    return "\n".join(["types:", *types, f"  t{depth}: u8", "fields: [a: t0]"])


@pytest.mark.parametrize(
    "body",
    [
        pytest.param("fields: " + "[" * 5000, id="brackets"),
        pytest.param(nested_types(400, "a"), id="chain"),
        pytest.param(nested_types(20, "abc"), id="multiplying"),
        pytest.param(f"fields: [t: {{type: u8, unit: {'9' * 5000} s}}]\ntime: t", id="digits"),
    ],
)  # fmt: skip
def test_a_spec_beyond_all_bounds_is_refused(body):
    with pytest.raises(sensorio.SpecError):
        sensorio.parse_spec(spec_text(body))
