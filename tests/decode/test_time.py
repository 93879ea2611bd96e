"""Row times: exact nanoseconds from one field or several, through wraps."""

import random
import struct
from fractions import Fraction

import numpy as np
import pytest

import sensorio
from sensorio.decode.wraps import Stamps, Unwrapper
from sensorio.spec.messages import Wrap
from tests.support import frame, framed_spec, make_spec, read_in_every_way, summary

NO_TIME = -(2**63)
SECOND = 10**9


def pack(code, *values):
    return b"".join(struct.pack(f"<{code}", value) for value in values)


@pytest.mark.parametrize(
    ("field", "time", "data", "expected"),
    [
        pytest.param("type: u32, unit: us", "t", pack("I", 0, 2**32 - 1), [0, (2**32 - 1) * 1000], id="microseconds"),
        pytest.param("type: i16", "{field: t, unit: ms}", pack("h", -5), [-5_000_000], id="unit-in-the-time"),
        pytest.param("type: u64, unit: ns", "t", pack("Q", 2**62 + 1), [2**62 + 1], id="finer-than-a-float"),
        pytest.param("type: u16, unit: s, scale: 0.1", "t", pack("H", 3), [300_000_000], id="scale"),
        pytest.param("type: u8, unit: s, scale: 0.5, bias: 10", "t", b"\x03", [11_500_000_000], id="bias"),
        pytest.param("type: u32, unit: 1/32768 s", "t", pack("I", 1, 32768 * 99999), [30518, 99999 * SECOND], id="crystal"),
        pytest.param("type: u64, unit: s, scale: 2^-32", "t", pack("Q", 3 << 62 | 1 << 31), [(3 << 30) * SECOND + SECOND // 2], id="ntp"),
        pytest.param("type: u64, unit: s, scale: 2^-64", "t", pack("Q", 1 << 63, 1 << 62), [SECOND // 2, SECOND // 4], id="tiny-step"),
        pytest.param("type: i32, unit: ps", "t", pack("i", 1499, -1501), [1, -2], id="picoseconds"),
        pytest.param("type: f64, unit: s", "t", pack("d", 1.7e9 + 0.25, -0.5), [1_700_000_000_250_000_000, -SECOND // 2], id="f64"),
        pytest.param("type: f32, unit: s", "t", pack("f", 2**24 - 1), [(2**24 - 1) * SECOND], id="f32"),
        pytest.param("type: f32, unit: s", "t", pack("f", float("nan"), 1), [NO_TIME, SECOND], id="nan"),
        pytest.param("type: u8, unit: s, missing: 255", "t", b"\xff\x02", [NO_TIME, 2 * SECOND], id="marker"),
        pytest.param("type: u8, unit: d", "{field: t, epoch: 1969-12-30}", b"\x03", [86400 * SECOND], id="epoch"),
        pytest.param("type: u8, unit: ns", "{field: t, wrap: 256}", bytes([200, 10, 130, 250, 3]), [200, 266, 386, 506, 515], id="wraps"),
        pytest.param("type: i8, unit: ns", "{field: t, wrap: 256}", pack("b", 120, -120), [120, 136], id="signed-wrap"),
        pytest.param("type: u8, unit: ns", "{field: t, wrap: 100}", bytes([98, 1, 99, 2]), [98, 101, 99, 102], id="late-row"),
        pytest.param("type: u8, unit: ns", "{field: t, wrap: 100}", bytes([50, 48, 51]), [50, 48, 51], id="jitter-is-no-wrap"),
        pytest.param(
            "type: u8, unit: ns, missing: 0", "{field: t, wrap: 256}", bytes([250, 0, 251, 0, 4]),
            [250, NO_TIME, 251, NO_TIME, 260], id="missing-is-no-wrap",
        ),
    ],
)  # fmt: skip
def test_the_time_of_one_field(field, time, data, expected):
    spec = make_spec(f"fields: [t: {{{field}}}]\ntime: {time}")
    for chunk_size in (1, 2, 3, 100):
        found = summary(*sensorio.iter_read(data, spec, chunk_size=chunk_size))
        assert (found["tables"]["rec"]["<time>"], found["notes"]) == (expected, {})


@pytest.mark.parametrize(
    ("field", "data"),
    [
        pytest.param("type: u64, unit: us", pack("Q", 2**63 // 1000 + 1), id="integer"),
        pytest.param("type: u64, unit: ns", pack("Q", 2**64 - 1), id="all-ones"),
        pytest.param("type: f64, unit: s", pack("d", 1e10), id="float"),
        pytest.param("type: f64, unit: ps", pack("d", 1e20), id="float-of-too-many-counts"),
        pytest.param("type: f32, unit: s", pack("f", float("inf")), id="infinite"),
    ],
)
def test_a_time_too_large_is_missing_and_reported(field, data):
    with pytest.warns(sensorio.DamageWarning, match="too large"):
        log = sensorio.read(data, make_spec(f"fields: [t: {{{field}}}]\ntime: t"))
    assert log["rec"].time.tolist() == [NO_TIME]
    assert log["rec"].to_pandas()["time"].isna().all()
    assert list(log.report.notes.values()) == [1]


@pytest.mark.parametrize("seed", range(20))
def test_any_step_is_right_to_the_nanosecond(seed):
    rng = random.Random(seed)
    top, bottom = rng.randint(1, 1000), rng.getrandbits(rng.randint(8, 70)) + 1
    step = Fraction(top, bottom) * SECOND
    counts = [rng.randrange(min(2**63, int(2**62 / step))) * rng.choice([1, -1]) for _ in range(50)]
    spec = make_spec(f"fields: [t: {{type: i64, unit: s, scale: {top}/{bottom}}}]\ntime: t")
    times = sensorio.read_table(pack("q", *counts), spec).time.tolist()
    assert max(abs(time - count * step) for time, count in zip(times, counts, strict=True)) < 0.501


def test_several_fields_are_added():
    spec = make_spec(
        "fields: [week: {type: u16, unit: week}, tow: {type: u32, unit: ms}, fine: {type: i32, unit: ns}]\n"
        "time: {fields: [week, tow, fine], wrap: 1024, clock: GPS}"
    )
    table = sensorio.read_table(struct.pack("<HIiHIi", 1023, 5, -7, 0, 6, 8), spec)
    assert table.time.tolist() == [1023 * 604800 * SECOND + 4_999_993, 1024 * 604800 * SECOND + 6_000_008]
    assert (table.clock, table.time.dtype) == ("gps", "int64")


def two_messages(clock):
    return framed_spec(
        f"time: {{field: t, unit: ns, wrap: 256{clock}}}\n"
        "messages:\n"
        "  often: {key: 1, fields: [t: u8]}\n"
        "  rare: {key: 2, fields: [t: u8, x: {type: u8, count: rest}]}\n"
        "  timeless: {key: 3, fields: [x: u8]}"
    )


STREAM = b"".join(
    frame(1, bytes([t % 256])) + frame(2, bytes([t % 256, 7, 8])) * (t in (300, 900)) for t in range(0, 1000, 50)
)


@pytest.mark.parametrize("messages", [None, "rare"])
def test_a_rare_message_gets_the_wraps_that_others_on_its_clock_saw(messages):
    tables = read_in_every_way(STREAM, two_messages(", clock: boot"), messages=messages)["tables"]
    assert tables["rare"]["<time>"] == [300, 900]
    assert tables["rare.x"] == {"parent": [0, 0, 1, 1], "x": [7, 8, 7, 8], "<time>": [300, 300, 900, 900]}


def test_messages_that_name_no_clock_wrap_on_their_own():
    log = sensorio.read(STREAM + frame(3, b"\0"), two_messages(""))
    assert log["often"].time.tolist() == list(range(0, 1000, 50))
    assert log["rare"].time.tolist() == [44, 132]
    assert (log["rare"].clock, log["timeless"].time) == (None, None)


def test_encode_writes_frames_in_order_of_time():
    data = b"".join(frame(1 + t // 50 % 2, bytes([t % 256])) for t in range(0, 1000, 50))
    spec = two_messages(", clock: boot")
    assert sensorio.encode(spec, sensorio.read(data, spec)) == data


def test_wraps_of_long_tables_are_followed_across_messages():
    true = np.cumsum(np.random.default_rng(0).integers(0, 9, 200_000))
    rare = np.arange(len(true)) % 5003 == 7
    tables = [Stamps(true[rows] % 100_000, np.flatnonzero(rows)) for rows in (~rare, rare)]
    Unwrapper(Wrap((Fraction(100_000),))).apply(tables)
    assert [times.tolist() for times, _ in tables] == [true[~rare].tolist(), true[rare].tolist()]
