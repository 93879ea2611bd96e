"""The built-in Xsens spec against what xsens-go made of real logs, and on hand-made frames."""

import json
import random
import struct

import numpy as np
import pytest

import sensorio
from tests.support import read_in_every_way, summary


def frame(*items, key=0x36):
    payload = b"".join(items)
    length = bytes([len(payload)]) if len(payload) < 255 else struct.pack(">BH", 255, len(payload))
    body = bytes([255, key]) + length + payload
    return b"\xfa" + body + bytes([-sum(body) % 256])


def item(identifier, value):
    return struct.pack(">HB", identifier, len(value)) + value


def stamp(ticks):
    return item(0x1060, struct.pack(">I", ticks))


def real(number_format, *values):
    if number_format == 1:
        return b"".join(struct.pack(">i", round(value * 2**20)) for value in values)
    if number_format == 2:
        return b"".join(struct.pack(">Ih", round(value % 1 * 2**32), int(value // 1)) for value in values)
    return struct.pack(f">{len(values)}{'d' if number_format else 'f'}", *values)


@pytest.fixture(params=["mtdata2_1.bin", "mtdata2_4.bin"])
def path(shared_data, request):
    return shared_data / "logs" / "xsens" / request.param


def test_expected_values(path):
    """Names and scales are the same. The table of all items is ours alone."""
    streams = json.loads(path.with_name(f"{path.name}.expected.json").read_text(encoding="utf-8"))["streams"]
    log = sensorio.read(path)
    assert set(log) == {*streams, "MTData2.items"}
    for name, facts in streams.items():
        assert len(log[name]) == facts["count"]
        for column, expected in facts.get("columns", {}).items():
            values = log[name][column].astype(float)
            found = {"first": values[0], "last": values[-1], "sum": values.sum()}
            assert found == pytest.approx(expected, rel=1e-12), f"{name} {column}"
    assert log["MTData2"].time.tolist() == [
        ticks * 100_000 for ticks in log["MTData2.SampleTimeFine"]["value"].tolist()
    ]


def test_the_receiver_agrees_with_the_filter(path):
    log = sensorio.read(path)
    receiver, position = log["MTData2.GNSSPVTData"], log["MTData2.LatLon"]
    assert receiver["lat"][-1] == pytest.approx(position["Lat"][-1], abs=1e-3)
    assert receiver["lon"][-1] == pytest.approx(position["Lon"][-1], abs=1e-3)
    assert receiver["year"][-1] == log["MTData2.UTCTime"]["year"][-1] == 2019
    assert not log.report.notes


def test_number_formats_and_axes():
    values = (-9.8125, 1234.5 + 2**-12, -(2**-20))
    order = [(3, 0), (2, 1), (0, 2), (1, 0), (2, 0)]
    data = b"".join(frame(item(0x4020 | axes << 2 | kind, real(kind, *values))) for kind, axes in order)
    read_in_every_way(data, "xsens")
    table = sensorio.read(data, "xsens")["MTData2.Acceleration"]
    assert [table[name].tolist() for name in "XYZ"] == [[value] * 5 for value in values]
    assert table.to_pandas()["axes"].tolist() == ["ENU", "NED", "NWU", "ENU", "ENU"]


@pytest.mark.parametrize("size", [254, 255, 256, 400])
def test_long_frames(size):
    filler = item(0xF000, bytes(120)) + item(0xF000, bytes(size - 138)) if size < 390 else item(0xF000, bytes(191)) * 2
    data = b"".join(frame(stamp(n), filler * (n % 2), item(0x1020, bytes([0, n]))) for n in range(4))
    found = read_in_every_way(data + frame(key=0x31), "xsens")
    assert not found["gaps"]
    assert found["tables"]["MTData2.PacketCounter"]["value"] == [0, 1, 2, 3]
    assert found["tables"]["MTData2.PacketCounter"]["<time>"] == [0, 100_000, 200_000, 300_000]
    parsed = sensorio.load_spec("xsens").construct.parse(frame(stamp(7), filler, item(0x1020, b"\0\5")))
    assert (parsed.message, parsed.fields["items"][-1].value.value) == ("MTData2", 5)


def test_time_wraps_and_may_be_absent():
    counter = item(0x1020, b"\0\1")
    data = frame(stamp(2**32 - 1), counter) + frame(counter) + frame(counter, stamp(1))
    times = read_in_every_way(data, "xsens")["tables"]["MTData2.PacketCounter"]["<time>"]
    assert times == [(2**32 - 1) * 100_000, -(2**63), (2**32 + 1) * 100_000]
    only = sensorio.read(data, "xsens", messages=["MTData2.PacketCounter"])
    assert only["MTData2.PacketCounter"].time.tolist() == times


def test_construct_builds_what_it_parsed(path):
    data, construct = path.read_bytes(), sensorio.load_spec("xsens").construct
    for first in (data[: data[3] + 5], frame(item(0x5046, real(2, 57.25, -11.125)))):
        assert construct.build({"message": "MTData2", "fields": construct.parse(first).fields}) == first


def test_cut_and_damaged_copies_keep_their_sound_frames(path):
    data, rng, damaged, sound = path.read_bytes(), random.Random(1), [], []
    while data:
        size = data[3] + 5 if data[3] < 255 else int.from_bytes(data[4:6], "big") + 7
        spoilt = bytearray(data[:size])
        if len(damaged) % 9 == 0:
            spoilt[rng.randrange(size)] ^= 1 << rng.randrange(8)
        elif len(damaged) % 9 == 5:
            del spoilt[rng.randrange(1, size) :]
        else:
            sound.append(spoilt)
        damaged.append(spoilt)
        data = data[size:]
    found = read_in_every_way(b"".join(damaged) + sound[0][:-1], "xsens", chunk_sizes=[1000])
    np.testing.assert_equal(found["tables"], summary(sensorio.read(b"".join(sound), "xsens"))["tables"])


@pytest.mark.parametrize("period", [864_000_000, 2**32])
def test_the_counter_wraps_after_a_day_or_at_its_width(period):
    data = b"".join(frame(stamp(ticks % period)) for ticks in range(period - 3, period + 4, 2))
    assert np.diff(sensorio.read(data, "xsens")["MTData2"].time).tolist() == [200_000] * 3


def test_what_the_receiver_flags_as_unknown_is_missing():
    def solution(valid, fix_type, flags):
        return item(
            0x7010,
            struct.pack(">IH6BIi4B2i62x", 19000, 2020, 3, 22, 0, 0, 19, valid, 0, 0, fix_type, flags, 0, 0, 0, 10**7),
        )

    def utc(flags):
        return item(0x1010, struct.pack(">IH6B", 0, 1970, 1, 1, 0, 0, 19, flags))

    log = sensorio.read(frame(solution(0xF0, 0, 0), utc(0xF0)) + frame(solution(0x37, 3, 1), utc(0x37)), "xsens")
    receiver = log["MTData2.GNSSPVTData"]
    np.testing.assert_equal(
        [receiver[name] for name in ("iTOW", "year", "lat")], [[np.nan, 19000], [np.nan, 2020], [np.nan, 1]]
    )
    assert (receiver.valid("headVeh").tolist(), receiver["valid"].tolist()) == ([False, False], [0xF0, 0x37])
    np.testing.assert_equal(log["MTData2.UTCTime"]["second"], [np.nan, 19])
