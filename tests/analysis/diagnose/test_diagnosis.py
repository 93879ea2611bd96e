"""`diagnose` names a planted mistake, and says so when it cannot tell."""

import gzip
import io
import pickle
import re
import struct

import numpy as np
import pytest

import sensorio
from tests.benchmarks import diagnosis as benchmark
from tests.support import frame, framed_spec, make_spec

FIELDS = "fields: [t: u32, mode: u8, x: i16, y: f32]\n"
TIMED = FIELDS + "time: {field: t, unit: ms}\n"
NOISE = np.random.default_rng(0).bytes(12 * 11 * 50)
HEADER = b"LOG1 rate=100 unit=north"


def rows(layout="<IBxhf", count=600):
    x = (900 * np.sin(np.arange(count) / 20)).astype(int).tolist()
    return [struct.pack(layout, 5000 + 10 * n, n // 200 % 256, x[n], 20 + x[n] / 77) for n in range(count)]


def log(layout="<IBxhf", count=600):
    return b"".join(rows(layout, count))


def arm(body=FIELDS):
    return make_spec(body, layout="arm")


@pytest.mark.parametrize(
    ("data", "spec", "changes"),
    [
        pytest.param(log(">IBxhf"), arm(), {"endian": "big"}, id="byte-order"),
        pytest.param(log(count=550), make_spec(FIELDS), {"layout": "arm"}, id="wrong-size-divides-the-file"),
        pytest.param(log("<IBhf"), arm(), {"layout": "packed"}, id="packed"),
        pytest.param(log(">IBhf"), arm(), {"endian": "big", "layout": "packed"}, id="two-mistakes"),
        pytest.param(log(), arm(FIELDS + "pack: 1"), {"pack": None}, id="pack-too-many"),
        pytest.param(HEADER[:10] + log()[:-5], arm(), {"header": 10}, id="header-and-cut-off"),
        pytest.param(HEADER + log(), arm(TIMED), {"header": 24}, id="header-of-whole-records"),
        pytest.param(b"LOG1".ljust(512, b"\0") + log(), arm(), {"header": 512}, id="header-of-mostly-zeros"),
        pytest.param(log()[5:], arm(), {"header": 7}, id="starts-in-mid-record"),
        pytest.param(log(), arm(FIELDS + "header: 24"), {"header": None}, id="no-header"),
        pytest.param(HEADER + log(), arm(FIELDS + "header: 16"), {"header": 24}, id="longer-header"),
        pytest.param(
            HEADER + log(),
            arm(FIELDS + "header: [magic: {type: char, count: 4, const: LOG1}]"),
            {
                "header": [
                    {"magic": {"type": "char", "count": "4", "const": "LOG1"}},
                    {"_": {"type": "u8", "count": 20}},
                ]
            },
            id="header-keeps-its-fields",
        ),
        pytest.param(b"".join(r + NOISE[n : n + 1] * 5 for n, r in enumerate(rows())), arm(), {"size": 17}, id="size"),
        pytest.param(b"".join(r + NOISE[-12:] for r in rows()), arm(TIMED), {"size": 24}, id="twice-the-size"),
        pytest.param(log(), arm(FIELDS + "size: 16"), {"size": 12}, id="size-too-large"),
        pytest.param(
            log(),
            arm("types: {part: {packed: true, fields: [mode: u8, x: i16]}}\nfields: [t: u32, p: part, y: f32]"),
            {"types.part.packed": None},
            id="nested-type",
        ),
        pytest.param(
            bytes(n // 7 % 3 << 6 for n in range(600)),
            make_spec("fields: [state: {type: u8, bits: 2, enum: {0: a, 1: b, 2: c}}]"),
            {"bit_order": "msb"},
            id="bit-order",
        ),
        pytest.param(
            b"".join(struct.pack(f">IB{n % 4}h", 9 * n, n % 4, *range(n, n + n % 4)) for n in range(300)),
            make_spec("fields: [t: u32, n: u8, v: {type: i16, count: n}]"),
            {"endian": "big"},
            id="counted-repeat",
        ),
        pytest.param(
            b"".join(frame(1, r) for r in rows()),
            framed_spec(f"messages:\n  m:\n    key: 1\n    {FIELDS}"),
            {"layout": "arm"},
            id="payload-layout",
        ),
        pytest.param(
            b"".join(frame(1, r) for r in rows()),
            make_spec(
                "framing: {sync: aa 55, header: [id: u8, n: u8], length: {field: n, of: payload}, checksum: xor8}"
            ),
            {"framing.checksum": "sum8"},
            id="checksum-in-short-form",
        ),
    ],
)
def test_the_mistake_is_named(data, spec, changes):
    diagnosis = sensorio.diagnose(data, spec)
    assert (diagnosis.verdict, diagnosis.candidates[0].changes) == ("change", changes)
    assert [candidate.spec for candidate in diagnosis.candidates if not candidate.changes] == [spec]


@pytest.mark.parametrize(
    ("data", "spec", "verdict"),
    [
        pytest.param(log(), arm(), "fits", id="right"),
        pytest.param(log()[:-3], arm(), "fits", id="cut-off"),
        pytest.param(
            b"".join(r[:5] + NOISE[n : n + 1] + r[6:] for n, r in enumerate(rows())), arm(), "fits", id="garbage"
        ),
        pytest.param(struct.pack("<I", 4990) + b"\x7f" * 8 + log(), arm(TIMED), "fits", id="odd-first-record"),
        pytest.param(
            b"".join(struct.pack("<Hh", n % 3, 7000 * (n % 3) + n // 9) for n in range(900)),
            arm("fields: [channel: u16, v: i16]"),
            "fits",
            id="channels-take-turns",
        ),
        pytest.param(bytes(36) + log(), arm(), "unclear", id="starts-with-zeros"),
        pytest.param(NOISE, arm("fields: [a: u8, b: u32, c: i16]"), "unclear", id="noise"),
        pytest.param(bytes(1100), arm(TIMED), "unclear", id="zeros"),
        pytest.param(log(">IBxhf", 3), arm(), "unclear", id="three-records"),
        pytest.param(b"\1\2", arm(), "unclear", id="less-than-a-record"),
        pytest.param(NOISE, arm(TIMED), "no-fit", id="time-is-noise"),
        pytest.param(log(), arm("fields: [t: u32, mode: u8, x: i16, y: f32, z: f64]"), "no-fit", id="field-too-many"),
        pytest.param(b"time,x\n" + b"12.5,7\n" * 99, arm(), "no-fit", id="text"),
        pytest.param(NOISE, framed_spec(""), "no-fit", id="no-frames"),
    ],
)
def test_the_verdict(data, spec, verdict):
    diagnosis = sensorio.diagnose(data, spec)
    assert diagnosis.verdict == verdict, str(diagnosis)
    assert str(diagnosis).startswith(diagnosis.summary)


def test_layouts_that_agree_are_one_candidate():
    diagnosis = sensorio.diagnose(log(), make_spec(FIELDS))
    assert [c.changes for c in diagnosis.candidates if list(c.changes) == ["layout"]] == [{"layout": "arm"}]
    assert "x86_64" in diagnosis.candidates[0].evidence[-1]
    assert sensorio.read_table(log(), diagnosis.candidates[0].spec)["t"][:2].tolist() == [5000, 5010]
    assert pickle.loads(pickle.dumps(diagnosis)) == diagnosis


def test_a_log_that_starts_at_rest_is_sampled_further_on():
    data = gzip.compress(bytes(12 * 20_000) + log(">IBxhf", 30_000))
    assert sensorio.diagnose(data, arm()).candidates[0].changes == {"endian": "big"}


def test_an_endless_stream_is_sampled():
    class Endless(io.RawIOBase):
        def read(self, size):
            return block

    block = log(">IBxhf", 50_000)
    assert sensorio.diagnose(Endless(), arm()).candidates[0].changes == {"endian": "big"}


def test_an_empty_input_is_an_error():
    with pytest.raises(sensorio.DecodeError, match="no data"):
        sensorio.diagnose(b"", arm())


def test_the_start_of_the_published_set_meets_both_targets():
    tally = benchmark.measure(benchmark.PUBLISHED_SEED, 20)
    assert tally["first"] >= 18
    assert tally["alarm"] <= 1


@pytest.mark.parametrize("timed", [False, True])
def test_a_waveform_does_not_pass_for_a_record_size(timed):
    records = np.zeros(40, [("t", "<u4"), ("wave", "<i2", 4096)])
    wave = 3000 * np.sin(np.arange(40 * 4096) / 30) + np.random.default_rng(0).normal(0, 5, 40 * 4096)
    records["t"], records["wave"] = 100 * np.arange(40), wave.reshape(40, -1)
    spec = arm("fields: [t: {type: u32, unit: ms}, wave: {type: i16, count: 4096}]\n" + "time: t" * timed)
    assert sensorio.diagnose(records.tobytes(), spec).verdict in ("fits", "unclear")


@pytest.mark.parametrize("seed", range(5))
def test_unordered_points_raise_no_alarm(seed):
    points = np.random.default_rng(seed).normal(0, 20, (5000, 4)).astype("<f4")
    diagnosis = sensorio.diagnose(points.tobytes(), arm("fields: [x: f32, y: f32, z: f32, w: f32]"))
    assert diagnosis.verdict in ("fits", "unclear")


@pytest.mark.parametrize(
    ("count", "at", "lost", "inserted", "said"),
    [
        pytest.param(600, 2405, 1, b"", "1 byte lost", id="lost"),
        pytest.param(600, 125, 1, b"", "1 byte lost", id="among-the-first-rows"),
        pytest.param(600, 6700, 3, b"", "3 bytes lost", id="near-the-end"),
        pytest.param(600, 1200, 0, b"\r", "1 byte inserted", id="inserted"),
        pytest.param(50_000, 123_457, 1, b"", "1 byte lost", id="between-two-windows"),
    ],
)
def test_a_slip_is_placed_and_no_header_is_offered(count, at, lost, inserted, said):
    data = log(count=count)
    diagnosis = sensorio.diagnose(data[:at] + inserted + data[at + lost :], arm(TIMED))
    assert (diagnosis.verdict, [c.changes for c in diagnosis.candidates]) == ("out-of-step", [{}])
    assert said in diagnosis.summary
    offset = int(re.search(r"near byte ([\d,]+),", diagnosis.summary)[1].replace(",", ""))
    assert abs(offset - at) <= 12


@pytest.mark.parametrize(
    ("data", "changes"),
    [(log(">IBxhf"), {"endian": "big"}), (HEADER[:10] + log(), {"header": 10}), (log("<IBhf"), {"layout": "packed"})],
    ids=["byte-order", "header", "layout"],
)
def test_a_mistake_in_the_spec_is_found_before_a_slip(data, changes):
    diagnosis = sensorio.diagnose(data[:5000] + data[5001:], arm())
    assert (diagnosis.verdict, diagnosis.candidates[0].changes) == ("out-of-step", changes)
