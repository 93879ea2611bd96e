"""Damaged streams against a scanner that tries one byte at a time, for any chunks and any threads."""

import json
import random

import pytest

import sensorio
from sensorio.base import threads
from sensorio.decode import frames
from tests.decode.wires import CHECKSUMS, Wire, scan
from tests.support import read_in_every_way, summary

FORMATS = {
    **{name: {"a": Wire(checksum=name)} for name in CHECKSUMS},
    "length-of-frame": {"a": Wire(length="frame", trailer=b"\x03")},
    "length-in-words": {"a": Wire(scale=4, add=2)},
    "frame-length-in-words": {"a": Wire(length="frame", scale=2, add=-3)},
    "no-length": {"a": Wire(length="")},
    "no-key": {"a": Wire(keyed=False)},
    "no-length-or-key": {"a": Wire(length="", keyed=False)},
    "no-sync": {"a": Wire(sync=b"", checksum="crc-32")},
    "no-sync-or-length": {"a": Wire(sync=b"", length="")},
    "no-checksum": {"a": Wire(checksum="")},
    "no-checksum-or-length": {"a": Wire(checksum="", length="")},
    "trailer-alone": {"a": Wire(checksum="", trailer=b"\r\n")},
    "checksum-in-header": {"a": Wire(sum_first=True, length="frame")},
    "sync-overlaps-itself": {"a": Wire(sync=b"\xaa\xaa\xaa")},
    "long-sync": {"a": Wire(sync=bytes(range(1, 12)), trailer=bytes(range(20, 30)))},
    "several": {"a": Wire(), "b": Wire(b"\xaa", "crc-32", "frame"), "c": Wire(b"$", "", "")},
}


def spec_of(wires):
    messages = {key: message for name, wire in wires.items() for key, message in wire.messages(name).items()}
    head = {"sensorio": 1, "name": "wire", "endian": "little", "layout": "packed"}
    framings = [wire.framing(name) for name, wire in wires.items()]
    return sensorio.parse_spec(json.dumps(head | {"framing": framings, "messages": messages}))


def random_frame(rng, wires, nest=True):
    wire = rng.choice(list(wires.values()))
    key = rng.choice([1, 1, 2, 2, 9]) if wire.keyed else 1
    payload = rng.randbytes(rng.choice([0, 1, 4, 9, 30, 90]))
    if nest and rng.random() < 0.3:
        payload += random_frame(rng, wires, nest=False) + random_frame(rng, wires, nest=False)
    return wire.build(key, rng.randrange(256), wire.fit(key, payload))


def flood(rng, wires):
    """Headers that claim long payloads, and so cover one another and the frames that follow."""
    wire = rng.choice(list(wires.values()))
    header = wire.build(2, 0, wire.fit(2, bytes(rng.randint(70, 300))))[: wire.head]
    return header * rng.randint(2, 8)


def damaged_stream(rng, wires):
    pieces = []
    for _ in range(40):
        piece = bytearray(random_frame(rng, wires))
        at, fate = rng.randrange(len(piece)), rng.randrange(14)
        if fate == 0:
            piece[at] ^= 1 << rng.randrange(8)
        elif fate == 1:
            del piece[at:]
        elif fate == 2:
            del piece[at]
        elif fate == 3:
            piece[:0] = rng.randbytes(at)
        elif fate == 4:
            piece[:0] = flood(rng, wires)
        pieces.append(piece)
    return b"".join(pieces)[rng.randrange(5) : -rng.randrange(1, 5)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", FORMATS)
def test_damage_costs_what_a_bytewise_scan_loses(name, seed, monkeypatch):
    wires, rng = FORMATS[name], random.Random(f"{name}{seed}")
    spec, data = spec_of(wires), damaged_stream(rng, wires)
    found = read_in_every_way(data, spec, chunk_sizes=[rng.randint(1, 40), 333, len(data)])
    assert (found["tables"], found["counts"], [gap[:2] for gap in found["gaps"]]) == scan(wires, data)
    assert sum(found["counts"].values()) > 5

    monkeypatch.setattr(threads, "SHARE", 16)
    for count, longest in ((1, 5), (2, 61), (5, 1000)):
        monkeypatch.setenv("SENSORIO_THREADS", str(count))
        monkeypatch.setattr(frames, "LONGEST_RANGE", longest)
        assert read_in_every_way(data, spec, chunk_sizes=[700]) == found


@pytest.mark.parametrize("name", CHECKSUMS)
def test_a_frame_under_a_flood_of_long_claims_is_found(name):
    wires, rng = FORMATS[name], random.Random(name)
    sound = [wires["a"].build(1, seq, rng.randbytes(60 + 7 * seq)) for seq in range(8)]
    data = b"".join(flood(rng, wires) + rng.randbytes(seq) + frame for seq, frame in enumerate(sound)) + bytes(400)
    found = read_in_every_way(data, spec_of(wires), chunk_sizes=[100])
    assert (found["tables"], found["counts"], [gap[:2] for gap in found["gaps"]]) == scan(wires, data)
    assert found["counts"]["a1"] >= 6  # A checksum of 8 bits lets one false frame in 256 pass.


@pytest.mark.parametrize("name", ["crc-32", "no-checksum", "no-length", "trailer-alone"])
def test_a_stream_cut_at_every_byte(name):
    wires = FORMATS[name]
    spec, data = spec_of(wires), b"".join(wires["a"].build(1, seq, b"abcd") for seq in range(2))
    for end in range(len(data) + 1):
        found = read_in_every_way(data[:end], spec, chunk_sizes=[1])
        assert (found["tables"], found["counts"], [gap[:2] for gap in found["gaps"]]) == scan(wires, data[:end])


@pytest.mark.parametrize("name", FORMATS)
def test_encode_and_construct_build_the_same_frames(name):
    spec, wire = spec_of(FORMATS[name]), FORMATS[name]["a"]
    payloads = [wire.fit(1, payload) for payload in (b"", b"abc\0", bytes(range(200)))]
    pieces = [wire.build(1, seq, payload) for seq, payload in enumerate(payloads)]
    assert sensorio.encode(spec, {"seq": [0, 1, 2], "body": payloads}, message="a1") == b"".join(pieces)
    for seq, (payload, piece) in enumerate(zip(payloads, pieces, strict=True)):
        assert spec.construct.build({"message": "a1", "header": {"seq": seq}, "fields": {"body": payload}}) == piece
        parsed = spec.construct.parse(piece)
        assert (parsed.message, parsed.header.seq, parsed.fields.body) == ("a1", seq, payload)


def test_tiny_frames_outnumber_the_first_guess_at_their_count():
    wires = {"a": Wire(b"$", "xor8", keyed=False)}
    data = b"".join(wires["a"].build(1, seq % 256, b"") for seq in range(3000))
    assert summary(sensorio.read(data, spec_of(wires)))["tables"] == scan(wires, data)[0]
