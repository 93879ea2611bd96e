"""A file that does not fit its spec gets a message that names the likely cause."""

import binascii
import random
import struct

import pytest

import sensorio
from tests.support import make_spec

RECORD = "fields: [a: u8, b: u32]"
FRAMED = """
framing:
  sync: aa 55
  header: [id: u8, length: u16]
  length: {field: length, of: payload}
  checksum: {algorithm: crc-16/xmodem, from: id}
"""
UBX = bytes.fromhex("b562 0501 0200 0601 0f38")


def frames(sync=b"\xaa\x55", order="<", extra=0, init=0, skip=0, sum_order=None):
    bodies = [struct.pack(f"{order}BH", 1, 9 + extra) + bytes([n] * 9) for n in range(40)]
    return b"".join(sync + b + struct.pack(f"{sum_order or order}H", binascii.crc_hqx(b[skip:], init)) for b in bodies)


def in_parts(data, spec, **options):
    return list(sensorio.iter_read(data, spec, chunk_size=16, **options))


def complaint(data, body, read=sensorio.read):
    with pytest.raises(sensorio.DecodeError) as raised:
        read(data, make_spec(body), on_damage="raise")
    return str(raised.value)


@pytest.mark.parametrize(
    ("body", "data", "cause"),
    [
        pytest.param(RECORD, bytes(56), "56 bytes are 11 records of 5 bytes and 1 over", id="sizes"),
        pytest.param(RECORD, bytes(56), "records of 8 bytes fit exactly, with layout: arm", id="layout"),
        pytest.param(RECORD, bytes(53), "try header: 3", id="header"),
        pytest.param(f"header: 2\n{RECORD}", bytes(50), "the file has no header", id="no-header"),
        pytest.param(f"header: 20\n{FRAMED}", bytes(9), "The spec's header has 20 bytes", id="shorter-than-the-header"),
        pytest.param(RECORD, b"time,a,b\n1,2,3\n4,5,6\n", "plain text", id="csv"),
        pytest.param("fields: [a: u24]", UBX * 4, "fits the built-in spec 'ubx'", id="records-but-ubx"),
        pytest.param("fields: [a: {type: u8, const: 1}]", bytes(50), "most of the file", id="constant"),
        pytest.param(FRAMED, UBX * 4, "fits the built-in spec 'ubx'", id="frames-but-ubx"),
        pytest.param(FRAMED, bytes(500), "wrong baud rate", id="no-sync"),
        pytest.param(FRAMED, frames(sync=b"\x55\xaa"), "try sync: 55 aa", id="sync-reversed"),
        pytest.param(FRAMED, frames(order=">"), "valid with endian: big", id="byte-order"),
        pytest.param(FRAMED, frames(extra=7), "length: {field: length, of: frame}", id="length-of-frame"),
        pytest.param(FRAMED, frames(extra=2), "of: payload, add: -2", id="length-counts-the-checksum"),
        pytest.param(FRAMED, frames(sum_order=">"), "endian: big in the checksum", id="checksum-order"),
        pytest.param(FRAMED, frames(skip=3), "from: payload", id="checksum-start"),
        pytest.param(FRAMED, frames(init=0xFFFF), "algorithm: crc-16/ibm-3740", id="algorithm"),
        pytest.param(FRAMED, b"\xaa\x55" + random.Random(0).randbytes(500), "start no valid frame", id="no-idea"),
        pytest.param(
            "framing: {sync: 3a, length: {until: 2a}, checksum: {algorithm: sum8, hex: true}}",
            b":abd*67\n" * 9,
            "algorithm: xor8",
            id="text-is-no-surprise-for-text-frames",
        ),
    ],
)
def test_the_cause_is_named(body, data, cause):
    assert cause in complaint(data, body)


def test_a_stream_that_is_read_in_parts_gets_the_same_cause():
    assert "56 bytes are 11 records" in complaint(bytes(56), RECORD, in_parts)
    assert "valid with endian: big" in complaint(frames(order=">"), FRAMED, in_parts)


@pytest.mark.parametrize(
    ("body", "data"),
    [
        pytest.param(FRAMED, frames() + b"\xaa\x55\x01", id="frames"),
        pytest.param("fields: [a: {type: u8, const: 1}]", b"\x01" * 64 + b"\0", id="records"),
    ],
)
def test_a_damaged_last_part_does_not_put_the_spec_in_doubt(body, data):
    assert complaint(data, body, in_parts).endswith(
        'in 1 gap. Pass on_damage="warn" to keep the valid data and list the gaps.'
    )
