"""Every checksum, in the kernels and in its plain definition, against the crccheck package or sums worked by hand."""

import random

import construct
import crccheck.crc
import numpy as np
import pytest

import sensorio
from sensorio.decode.checksum_tables import checksums
from sensorio.spec.checksums import catalogue, squeeze
from tests.support import make_spec, read_in_every_way

REFERENCES = {squeeze(name): crc for crc in crccheck.crc.ALLCRCCLASSES for name in crc._names}
REFERENCES |= {"crc16ibm": crccheck.crc.Crc16Arc, "crc24q": crccheck.crc.Crc24LteA}
CRC_NAMES = [name for name, algorithm in catalogue().items() if algorithm.family == "crc"]


def spec_with(checksum, endian="big"):
    framing = f"sync: aa, header: [n: u8], length: {{field: n, of: payload}}, checksum: {{from: payload, {checksum}}}"
    return make_spec(f"framing: {{{framing}}}\nmessages: {{m: {{fields: [s: {{type: char, count: rest}}]}}}}", endian)


def check(spec, reference, size):
    """The false start makes the frames after it be verified from prefix states."""
    rng = random.Random(size)
    payloads = [rng.randbytes(length).replace(b"\xaa", b"a") for length in (77, 100, 0, 1, 7, 8, 9, 16)]
    pieces = [b"\xaa" + bytes([len(p)]) + p + reference(p).to_bytes(size, "big") for p in payloads]
    data = b"".join(pieces)
    assert sensorio.encode(spec, {"s": payloads}) == data
    assert spec.construct.parse(pieces[0]).fields.s == payloads[0]
    claim = next(n for n in range(200, 240) if reference(data[:n]).to_bytes(size, "big") != data[n : n + size])
    table = sensorio.read_table(bytes([0xAA, claim]) + data, spec, on_damage="ignore")
    assert table.raw("s").tolist() == payloads


@pytest.mark.parametrize("name", CRC_NAMES)
def test_a_named_crc(name):
    reference = REFERENCES[squeeze(name)]
    check(spec_with(f"algorithm: {name}"), reference.calc, (reference.width() + 7) // 8)


@pytest.mark.parametrize("width", range(1, 65))
def test_a_crc_given_by_its_parameters(width):
    rng = random.Random(width)
    poly, init, xorout = rng.getrandbits(width) | 1, rng.getrandbits(width), rng.getrandbits(width)
    refin, refout = rng.random() < 0.5, rng.random() < 0.5
    spec = spec_with(f"width: {width}, poly: {poly}, init: {init}, xorout: {xorout}, refin: {refin}, refout: {refout}")
    check(
        spec,
        lambda data: crccheck.crc.Crc(width, poly, init, refin, refout, xorout).process(data).final(),
        (width + 7) // 8,
    )


@pytest.mark.parametrize("name", ["crc-8/darc", "crc-16/genibus", "crc-32/iso-hdlc", "crc-64/we", "crc-64/xz"])
def test_spans_of_every_length_and_start_around_those_that_are_folded(name):
    data = random.Random(0).randbytes(1100)
    spans = [(start, start + size) for start in (0, 15, 16, 21) for size in (*range(70), 1000)]
    found = checksums(catalogue()[name], np.frombuffer(data, np.uint8), *np.array(spans).T.copy())
    assert found.tolist() == [REFERENCES[squeeze(name)].calc(data[start:stop]) for start, stop in spans]


@pytest.mark.parametrize(
    ("checksum", "endian", "stored"),
    [
        pytest.param("algorithm: sum8", "big", "ef", id="sum"),
        pytest.param("algorithm: sum8, negate: true", "big", "11", id="negated"),
        pytest.param("algorithm: sum8, xorout: 0xff", "big", "10", id="complemented"),
        pytest.param("algorithm: sum16, init: 0x100", "little", "ef 02", id="initial-value"),
        pytest.param("algorithm: sum16, endian: big", "little", "01 ef", id="own-byte-order"),
        pytest.param("algorithm: xor8", "big", "61", id="xor"),
        pytest.param("algorithm: sum16, hex: true", "little", b"01EF".hex(), id="hex-digits"),
        pytest.param("algorithm: fletcher16", "big", "c8 f0", id="fletcher16"),
        pytest.param("algorithm: fletcher8", "little", "ef c3", id="fletcher8"),
        pytest.param("algorithm: fletcher8", "big", "ef c3", id="fletcher8-has-no-byte-order"),
        pytest.param("algorithm: SUM_8", "big", "ef", id="any-spelling"),
    ],
)
def test_the_checksum_of_abcde(checksum, endian, stored):
    spec, data = spec_with(checksum, endian), b"\xaa\x05abcde" + bytes.fromhex(stored)
    assert sensorio.read_table(data, spec)["s"].tolist() == ["abcde"]
    assert sensorio.encode(spec, {"s": ["abcde"]}) == data
    assert spec.construct.build({"message": "m", "fields": {"s": "abcde"}}) == data


def test_a_record_with_a_wrong_checksum_or_constant_costs_only_itself():
    spec = make_spec(
        "fields: [mark: {type: u8, const: 0x7e}, x: u16, sum: i8]\nchecksum: {algorithm: sum8, field: sum, from: x}"
    )
    data = bytes.fromhex("7e 0102 03   7e 0102 04   7e f001 f1   00 0100 01   7e 0500 05")
    found = read_in_every_way(data, spec)
    assert found["tables"]["rec"]["x"] == [0x201, 0x1F0, 5]
    assert found["gaps"] == [(4, 4, "the checksum in 'sum' does not match the record"), (12, 4, "'mark' is not 0x7e")]
    assert sensorio.encode(spec, {"x": [0x1F0]}) == spec.construct.build({"x": 0x1F0}) == data[8:12]
    with pytest.raises(construct.ChecksumError):
        spec.construct.parse(data[4:8])
