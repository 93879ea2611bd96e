"""The JSON Schema for editors agrees with the loader."""

import json
import random
from pathlib import Path

import jsonschema
import pytest
import yaml

import sensorio
from sensorio.spec.load.api import builtin_specs
from sensorio.spec.plant import load_plant
from sensorio.spec.schema import json_schema, plant_schema
from tests.decode.generating import Generator
from tests.support import spec_text

VALIDATOR = jsonschema.Draft7Validator(json_schema())
RECORD = """
description: every key of a record
header: [magic: {type: char, count: 2, const: LG}]
types:
  byte: u8
  pair: {fields: [x: byte, y: i16], pack: 1, size: 4, aligned: 2}
  either: {union: [a: u8, b: u16], packed: true}
fields:
  - t: {type: u32, unit: 1/32768 s}
  - p: {type: pair, count: [2, 3]}
  - e: either
  - v: {type: i16, scale: 1e-3, bias: -40, missing: [-1, 0x7fff], range: [-40, .inf], endian: big}
  - m: {type: u8, bits: 3, bit_order: msb, enum: {0: off, 1: 2}}
  - s: {type: char, count: 4, encoding: latin-1, at: 40}
  - sum: u16
checksum: {algorithm: crc, width: 16, poly: 0x1021, init: 0, refin: true, refout: true, xorout: 1, field: sum, from: p}
time: {fields: [t], wrap: 2^32, clock: utc, epoch: "2000-01-01"}
"""
FRAMED = """
header: 4
framing:
  - name: binary
    sync: [0xb5, 0x62]
    header: [id: u8, n: u8]
    length: {field: n, of: frame, scale: 2, add: 1, max: 100}
    checksum: {algorithm: sum16, negate: true, endian: big}
    key: [id]
  - {name: text, sync: 24, peek: [k: char], length: {until: 2a}, checksum: {algorithm: xor8, hex: true}, trailer: 0d 0a, key: k}
messages:
  A: {key: 1, length: 3, fields: [t: u8, x: {type: u16, optional: true}], time: {field: t, unit: s}}
  B: {key: B, framing: text, fields: [s: {type: char, count: rest}]}
"""


def accepts(text):
    try:
        sensorio.parse_spec(text)
    except sensorio.SpecError:
        return False
    return True


def test_the_shipped_file_is_current_and_is_a_schema():
    shipped = Path(__file__).parents[2] / "specs/sensorio.schema.json"
    assert shipped.read_text(encoding="utf-8") == json.dumps(json_schema(), indent=1) + "\n", "run: make schema"
    VALIDATOR.check_schema(json_schema())


@pytest.mark.parametrize("name", builtin_specs())
def test_built_in_specs_pass(name):
    VALIDATOR.validate(yaml.safe_load(builtin_specs()[name].read_text(encoding="utf-8")))


@pytest.mark.parametrize("seed", range(5))
def test_generated_specs_pass(seed):
    generator = Generator(random.Random(seed))
    fields, _ = generator.struct("big", 2, repeats=True)
    VALIDATOR.validate(yaml.safe_load(spec_text("")) | {"types": generator.types, "fields": fields})


def places(value):
    """Give every container in a document with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("body", [RECORD, FRAMED], ids=["record", "framed"])
def test_both_accept_every_key_and_refuse_an_unknown_key_or_a_wrong_shape_anywhere(body):
    document = yaml.safe_load(spec_text(body))
    sensorio.parse_spec(spec_text(body))
    VALIDATOR.validate(document)
    for container, key in list(places(document)):
        good = container[key]
        for bad in [[[good]], None, *([good | {"nonsense": [[]]}] if isinstance(good, dict) else [])]:
            container[key] = bad
            text = yaml.safe_dump(document, sort_keys=False).replace(" null", "")
            assert (VALIDATOR.is_valid(document), accepts(text)) == (False, False), (key, bad)
        container[key] = good


@pytest.mark.parametrize("key", ["sensorio", "name", "endian", "layout"])
def test_both_need_the_same_keys(key):
    document = yaml.safe_load(spec_text("fields: [a: u8]"))
    del document[key]
    assert not VALIDATOR.is_valid(document)
    assert not accepts(json.dumps(document))


def test_the_plant_schema_is_current_and_agrees_with_the_loader(tmp_path):
    shipped = Path(__file__).parents[2] / "specs/plant.schema.json"
    assert shipped.read_text(encoding="utf-8") == json.dumps(plant_schema(), indent=1) + "\n", "run: make schema"
    jsonschema.Draft7Validator.check_schema(plant_schema())
    device = {"spec": "ubx", "url": "udp://127.0.0.1:5000", "description": "roof"}
    plant = {"sensorio": 1, "name": "line", "description": "hall 2", "devices": {"gps": device}}

    def verdicts(document):
        (tmp_path / "plant.yaml").write_text(json.dumps(document))
        try:
            loads = bool(load_plant(tmp_path / "plant.yaml"))
        except sensorio.SpecError:
            loads = False
        return jsonschema.Draft7Validator(plant_schema()).is_valid(document), loads

    assert verdicts(plant) == (True, True)
    bad_devices = [{"spec": "ubx"}, {"url": "x"}, device | {"rate": 1}, device | {"url": ["x"]}, "ubx"]
    changes = [{"sensorio": 2}, {"nonsense": 1}, {"devices": {}}, {"devices": [device]}]
    for change in [*changes, *({"devices": {"gps": bad}} for bad in bad_devices)]:
        assert verdicts(plant | change) == (False, False), change
