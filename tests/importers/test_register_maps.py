"""Real maps against their expected tags, through the YAML that the import writes."""

import functools
import json
import re
import warnings

import pytest

import sensorio
from sensorio.importers.api import import_text

WIRE = {"addressing": "zero-based"}
ORDER = {"order": "ABCD"}
STIEBEL = {"addressing": "one-based", "area": "input", "type_map": {2: "INT/10", 6: "UINT", 7: "INT/100"}}
VICTRON = WIRE | ORDER | {"area": "holding", "unit_id": 100, "factor": "divide", "string_length": "registers"}
ANSWERS = {
    "kepware/api_modbus_tags.csv": ORDER,
    "modbus/catalyst371_struct_codes.csv": WIRE | {"area": ["holding", "coil"]},
    "modbus/ems_points_chinese.xlsx": ORDER | {"type_map": {"0x41": "DINT"}},
    "modbus/ion6200_40001.csv": ORDER | {"addressing": "modicon"},
    "modbus/pace_bms_holding_semicolon.csv": {"area": "holding"},
    "modbus/sdm630_no_header.csv": ORDER | {"area": "input", "type": "REAL"},
    "modbus/solarfocus_registers.csv": ORDER | WIRE | {"factor": "divide"},
    "modbus/srne_holding_hex_bits.csv": ORDER | WIRE | {"area": "holding", "type": "UINT", "type_map": "8SMBIT=skip"},
    "modbus/stiebel_lwz_system_values.csv": STIEBEL,
    "modbus/stiebel_wpm_system_values.csv": STIEBEL,
    "modbus/thessla_registers.csv": ORDER | {"type": "UINT"},
    "modbus/victron_register_list.xlsx": VICTRON | {"type_map": {"unit32": "UDINT", "in16": "INT"}},
    "tia_tags/ckk275_PLCTags.xlsx": {},
    "tia_tags/fendtastic_PLCTags.xlsx": {},
}
UNLABELLED = ("modbus/pace_bms_holding_semicolon.csv", "modbus/srne_holding_hex_bits.csv")
LEFT_OUT = {
    # Modulo-10000 counters, which a plain uint32 would misread.
    "modbus/ion6200_40001.csv": {"kwh_del", "kwh_rec"},
    # Hours and minutes in BCD, as only their notes say.
    "modbus/thessla_registers.csv": {
        "schedule_summer_mon_1",
        "schedule_winter_mon_1",
        "airing_summer_mon",
        "airing_winter_mon",
    },
    # Bits 1 and 2 of coil 256: as expected, they would all repeat the value of bit 0.
    "modbus/ems_points_chinese.xlsx": {"PCS_FAULT", "PCS_CHARGE", "BMS_FAULT"},
}
RESERVED = {"modbus/victron_register_list.xlsx": 21}  # Single reserved registers, which the expected count includes.
TYPES = {">l": "i32", "Bool": "bool", "Int": "i16", "Real": "f32"}


@functools.cache
def imported(folder, name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        text, _ = import_text(folder / "plc" / name, **ANSWERS[name])
    return {tag.name: tag for tag in sensorio.parse_spec(text).plc.tags}, "\n".join(str(w.message) for w in caught)


def type_name(written):
    if text := re.fullmatch(r"string\[(\d+)\]", written):
        return f"STRING[{2 * int(text[1])}]"
    return TYPES.get(written) or re.sub(r"(uint|int|float)(?=\d)", lambda found: found[1][0], written)


@pytest.mark.parametrize("name", [name for name in ANSWERS if name not in UNLABELLED])
def test_tags_are_as_expected(shared_data, name):
    expected = json.loads((shared_data / "plc" / f"{name}.expected.json").read_text(encoding="utf-8"))
    tags, warned = imported(shared_data, name)
    left_out = LEFT_OUT.get(name, set())
    assert len(tags) == expected["count"] - len(left_out) - RESERVED.get(name, 0)
    for key, want in expected["tags"].items():
        if key in left_out:
            assert key not in tags
            assert f"({key})" in warned
            continue
        title = " ".join(re.sub(r"^com\.victronenergy\.\w+/", "", key).split()).translate(str.maketrans(".[]", "_()"))
        address = want.get("address", want.get("offset"))
        tag = tags.get(title) or tags[f"{title}_{address}"]
        assert (tag.area.name, tag.address, tag.bit) == (want.get("area", tag.area.name), address, want.get("bit")), key
        assert "type" not in want or tag.field.type.name == type_name(want["type"]), key


@pytest.mark.parametrize("name", [name for name, answers in ANSWERS.items() if answers])
def test_one_message_names_every_option_needed(shared_data, name):
    with pytest.raises(sensorio.SensorioError) as raised:
        sensorio.import_spec(shared_data / "plc" / name)
    named = {option.replace("-", "_") for option in re.findall(r"--([a-z-]+)", str(raised.value))}
    assert named - {"order", "column"} == set(ANSWERS[name]) - {"order"}


@pytest.mark.parametrize(
    ("name", "tag", "address", "bit", "kind", "scale"),
    [
        (UNLABELLED[0], "Current", 0, None, "i16", 10),
        (UNLABELLED[0], "Status Flag", 11, 8, "u8", 1),
        (UNLABELLED[0], "Serial Number", 170, None, "STRING[20]", 1),
        (UNLABELLED[1], "Battery voltage", 0x101, None, "u16", 0.1),
        (UNLABELLED[1], "Load Status", 0x120, 7, "bool", 1),
        (UNLABELLED[1], "Total discharging amp hrs of the Battery", 0x11A, None, "u32", 1),
        ("modbus/solarfocus_registers.csv", "Vorlaufsolltemperatur Heizen", 32600, None, "i16", 0.1),
        ("modbus/solarfocus_registers.csv", "Kesseltemperatur", 2400, None, "i16", 0.1),
        ("modbus/thessla_registers.csv", "outside_temperature", 16, None, "i16", 0.1),
        ("modbus/thessla_registers.csv", "airingCoef", 4230, None, "u16", 1),
        ("modbus/victron_register_list.xlsx", "Latitude", 2800, None, "i32", 1e-7),
    ],
)
def test_scales_and_bits(shared_data, name, tag, address, bit, kind, scale):
    found = imported(shared_data, name)[0][tag]
    assert (found.address, found.bit, found.field.type.name) == (address, bit, kind)
    assert float(found.field.meaning.scale or 1) == scale


def test_a_marker_in_a_description_is_missing(shared_data):
    tags, _ = imported(shared_data, "modbus/thessla_registers.csv")
    assert list(tags["outside_temperature"].field.meaning.missing) == [-32768]
