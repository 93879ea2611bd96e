"""The vector kernel against the plain one, which other tests hold against construct."""

import numpy as np
import pytest

import sensorio
from sensorio.decode import rows
from sensorio.decode.kernels import planes
from tests.support import frame, framed_spec, make_spec, stored_columns

TYPES = ["u8", "i8", "u16", "i16", "u24", "i24", "u32", "i32", "u64", "i64"]


def fields(random):
    listed = []
    for number in range(random.integers(8, 25)):
        kind = random.choice(TYPES)
        bits = f"bits: {random.integers(1, int(kind[1:]))}" if kind[1:] in ("8", "16", "32") else "count: 2"
        listed.append(f"f{number}: {{type: {kind}, {random.choice([bits, 'count: 3', '', ''])}}}")
    return f"[{', '.join(listed)}]"


def both_ways(monkeypatch, data, spec):
    plain = stored_columns(sensorio.read_table(data, spec))
    done, kernel = [], planes.gather_planes
    monkeypatch.setattr(rows, "_MANY_ROWS", 1)
    monkeypatch.setattr(planes, "gather_planes", lambda *arguments: done.append(kernel(*arguments)) or done[-1])
    for uncached in (0, 1 << 30):
        done.clear()
        monkeypatch.setattr(rows, "_UNCACHED", uncached)
        assert stored_columns(sensorio.read_table(data, spec)) == plain
    return done


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize("seed", range(20))
def test_records_read_the_same(monkeypatch, seed, endian):
    random = np.random.default_rng(seed)
    spec = make_spec(f"fields: {fields(random)}", endian)
    assert both_ways(monkeypatch, random.bytes(spec.size * 200), spec) == [192]


def test_it_hands_over_at_a_short_frame(monkeypatch):
    spec = framed_spec("messages: {m: {key: 1, fields: [a: u8, b: i16, c: u32, d: {type: u16, optional: true}]}}")
    random = np.random.default_rng(0)
    data = b"".join(frame(1, random.bytes(7 if row == 150 else 9)) for row in range(300))
    assert both_ways(monkeypatch, data, spec) == [128]


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize("lead", [1, 2, 3, 37])
def test_fields_far_apart_and_after_padding_are_what_numpy_reads(monkeypatch, lead, endian):
    kinds = ["u8", "i4", "i2", "u2", "i8", "u1", "i4"] * 2
    offsets = np.cumsum([lead, *(int(kind[1]) for kind in kinds[:-1])]) + np.repeat([0, 100], 7)
    listed = [f"f{n}: {{type: {kind[0]}{8 * int(kind[1])}, at: {offsets[n]}}}" for n, kind in enumerate(kinds)]
    spec = make_spec(f"fields: [{', '.join(listed)}]", endian)
    data = np.random.default_rng(lead).bytes(spec.size * 200)
    assert both_ways(monkeypatch, data, spec) == [192]
    table = sensorio.read_table(data, spec)
    for number, kind in enumerate(kinds):
        stored = np.ndarray(200, "<>"[endian == "big"] + kind, data, offsets[number], spec.size)
        assert table.raw(f"f{number}").tobytes() == stored.astype(kind).tobytes()
