import datetime
import functools
import pickle
import re

import numpy as np
import pytest

from sensorio import AlignError, SpecError, Table
from sensorio.alignment.clocks import arrivals, segments
from sensorio.alignment.clocks import correct as placing
from sensorio.alignment.clocks import scales as clocks
from sensorio.alignment.clocks import sort as ordering
from sensorio.alignment.clocks.timeline import RawStream, timeline
from sensorio.base import mapped
from sensorio.base.times import NO_TIME
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import parse_yaml
from sensorio.recording.config.clock import load_clock
from sensorio.table.column import Column
from sensorio.table.table import columns_of
from tests.alignment.motions import motion

S, MS = 10**9, 10**6
ZERO = "2026-03-01T08:00:00Z"
REBOOTED = [10, 11, 12, 13, 1, 2, 3]


def date(text):
    return int(datetime.datetime.fromisoformat(text).timestamp()) * S


T0 = date(ZERO)


def plan(text, folder=None):
    reader = ConfigReader()
    result = load_clock(reader, parse_yaml(text, "r.yaml", reader.problems), "the clock of 'a'", folder)
    reader.finish()
    return result


def source(times, keys="{}", clock=None, *, unit=S, wrap=None, file=None, received=None, **columns):
    time = np.array([NO_TIME if t is None else round(t * unit) for t in np.array(times, object)], np.int64)
    table = Table.from_columns(columns, time=time, clock=clock)
    if received is not None:
        columns_of(table)["received"] = Column.of_instants(np.array(received))
    return RawStream(table, plan(keys), wrap, file)


def placed(one, **options):
    return timeline({"a": one}, **{"causal": False} | options).streams["a"]


@pytest.fixture(params=[3, 1 << 20], ids=["small-blocks", "one-block"])
def _any_blocks(request, monkeypatch):
    for module in (arrivals, clocks, ordering, placing, segments):
        monkeypatch.setattr(
            module, "blocks", functools.partial(lambda size, n, _=0: mapped.blocks(n, size), request.param)
        )


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    ("times", "keys", "clock", "expected"),
    [
        pytest.param([1, 2], f"{{zero: {ZERO}, shift: 1ns}}", "boot", [T0 + S + 1, T0 + 2 * S + 1], id="zero"),
        pytest.param([100], f"{{zero: {ZERO}, drift: 50}}", None, [T0 + 100 * S + 5 * MS], id="drift-from-zero"),
        pytest.param(
            [T0 // S, T0 // S + 10], "{drift: -100 ppm}", "utc", [T0, T0 + 10 * S - MS], id="drift-from-first"
        ),
        pytest.param([6, 7, 0, None, 1], "{wrap: 2^3 s}", None, [6 * S, 7 * S, 8 * S, 9 * S], id="wrap"),
        pytest.param([604799, 0], "{week: 2}", "gps-week", [1814399 * S, 1814400 * S], id="week-rolls-over"),
        pytest.param([T0 // S + 19800], "{zone: +05:30}", "local", [T0], id="offset"),
        pytest.param([T0 // S + 3600], "{zone: Europe/Berlin}", "local", [T0], id="zone"),
        pytest.param(REBOOTED, "{zero: [0, 20s]}", "boot", [t * S for t in (10, 11, 12, 13, 21, 22, 23)], id="zeros"),
        pytest.param(REBOOTED, "{segment: 2, zero: 5s}", "boot", [6 * S, 7 * S, 8 * S], id="one-segment"),
        pytest.param([5], "{fit: [[0, 10s], [10s, 20.001s]]}", "boot", [15 * S + MS // 2], id="two-pairs"),
    ],
)
def test_times_are_corrected_exactly(times, keys, clock, expected):
    assert placed(source(times, keys, clock)).times.tolist() == expected


@pytest.mark.parametrize(
    ("seconds", "keys", "clock"),
    [
        pytest.param(2408 * 604800 + 28818, "gps", None, id="count"),
        pytest.param(28818, "{week: 2408}", "gps-week", id="week"),
        pytest.param(28818, "{week: 2408, name: utc}", "gps-week", id="asked-for"),
        pytest.param(T0 // S + 18, "gps", "local", id="date"),
    ],
)
def test_gps_time_is_18_seconds_ahead_in_2026(seconds, keys, clock):
    line = timeline({"a": source([seconds], keys, clock), "b": source([T0], clock="utc", unit=1)}, causal=True)
    assert (line.clock, line.streams["a"].times.tolist()) == ("utc", [T0])


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize("minutes", [10, 30, 60])
def test_the_repeated_hour_follows_row_order(minutes):
    true = date("2025-10-25T22:00Z") // S + np.arange(0, 6 * 3600, minutes * 60)
    wall = true + np.where(true < date("2025-10-26T01:00Z") // S, 7200, 3600)
    assert placed(source(wall, "{zone: Europe/Berlin}", "local")).times.tolist() == (true * S).tolist()


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    ("keys", "rows", "note"),
    [
        ("{}", [6, 0, 3, 1, 4, 5], "2 rows out of order sorted"),
        ("{unsorted: drop}", [0, 1, 4, 5], "2 rows out of order dropped"),
        ("{duplicates: first}", [6, 0, 3, 1, 5], "1 row with a duplicate time dropped"),
        ("{duplicates: last}", [6, 0, 3, 4, 5], "1 row with no time left out"),
    ],
)
def test_rows_are_ordered_by_the_stated_rule(keys, rows, note):
    line = timeline({"a": source([1, 3, None, 2, 3, 4, -1], keys, unit=MS)}, causal=False)
    assert line.streams["a"].order.tolist() == rows
    assert f"'a': {note}" in line.notes


@pytest.mark.usefixtures("_any_blocks")
@pytest.mark.parametrize(
    ("times", "keys", "wrap", "starts", "shown"),
    [
        pytest.param(REBOOTED, "{}", None, (4,), REBOOTED, id="reboot"),
        pytest.param(REBOOTED, "{reboot: never}", None, (), sorted(REBOOTED), id="never"),
        pytest.param(REBOOTED, "{reboot: 20s}", None, (), sorted(REBOOTED), id="threshold"),
        pytest.param([10, 11, 0, 12, 13], "{}", None, (), [0, 10, 11, 12, 13], id="stray-zero"),
        pytest.param([10, 11, 99, 12, 13], "{}", None, (), [10, 11, 12, 13, 99], id="spike"),
        pytest.param([60, 61, 62, 1, 2], "{wrap: 100 s}", None, (3,), [60, 61, 62, 1, 2], id="no-wrap"),
        pytest.param([60, 61, 62, 101, 102], "{reboot: 5s}", 100 * S, (3,), [60, 61, 62, 1, 2], id="taken-for-a-wrap"),
        pytest.param(
            [60, 61, 62, 1, 2], "{reboot: never}", 100 * S, (), [60, 61, 62, 101, 102], id="taken-for-a-reboot"
        ),
        pytest.param([94, 96, 98, 100, 102], "{}", 100 * S, (), [94, 96, 98, 100, 102], id="true-wrap"),
        pytest.param([110, 111, 112, 101, 102], "{}", 100 * S, (3,), [110, 111, 112, 1, 2], id="after-a-wrap"),
    ],
)
def test_reboots_start_segments(times, keys, wrap, starts, shown):
    line = timeline({"a": source(times, keys, "boot", wrap=wrap)}, causal=True)
    stream = line.streams["a"]
    assert stream.starts == starts
    assert (np.diff(stream.times) > 0).all()
    assert line.shown(stream.times).tolist() == [t * S for t in shown]


def test_a_shuffled_table_is_sorted_or_refused_but_never_cut():
    for seed in range(40):
        try:
            assert placed(source(np.random.default_rng(seed).permutation(12 + seed))).starts == ()
        except AlignError as error:
            assert "reboot: never" in str(error)  # noqa: PT017


def test_a_mapped_time_passes_through(tmp_path):
    np.save(tmp_path / "t.npy", np.arange(100))
    time = np.load(tmp_path / "t.npy", mmap_mode="r")
    stream = placed(RawStream(Table("a", {}, 100, time, "boot")))
    assert stream.times is time
    assert stream.order is stream.received is None


def test_live_rules_give_a_prefix_the_same_rows():
    times = [10, 11, 10.5, 11, 12, None, 13, 1, 2, 2, 1.5, 3]
    whole = placed(source(times, "{duplicates: first, drift: 30}"), live=True).times.tolist()
    for count in range(len(times)):
        part = placed(source(times[:count], "{duplicates: first, drift: 30}"), live=True).times.tolist()
        assert part == whole[: len(part)]


@pytest.mark.parametrize(
    ("keys", "delay", "expected"),
    [
        pytest.param("{}", 7 * MS, 7 * MS, id="column"),
        pytest.param("{latency: 9ms}", 7 * MS, 9 * MS, id="later-of-both"),
        pytest.param("{latency: 2ms, received: false}", 7 * MS, 2 * MS, id="latency"),
        pytest.param("{shift: -2s}", 7 * MS, 7 * MS, id="moves-with-its-clock"),
        pytest.param("{shift: 2h}", 7200 * S + MS, MS, id="already-on-the-common-clock"),
        pytest.param("{received: {column: at, unit: us}}", 7 * MS, 3 * MS, id="named"),
        pytest.param("{}", 55 * 86400 * S, None, id="another-clock"),
    ],
)
def test_arrival(keys, delay, expected):
    time = T0 + np.arange(4) * S
    stream = placed(source(time, keys, "utc", unit=1, received=time + delay, at=time // 1000 + 3000))
    assert stream.received is None if expected is None else (stream.received - stream.times == expected).all()


def delayed(seed):
    """Give a counter that rebooted, the true times, and host times with delays, stalls and garbage."""
    rng = np.random.default_rng(seed)
    device = np.tile(np.arange(3000) * 20 * MS + 5 * S, 2)
    true = T0 + np.repeat([0, 100 * S], 3000) + device + device // np.repeat([12_500, -25_000], 3000)
    host = true + rng.exponential(4 * MS, 6000).astype(int) + (rng.random(6000) < 0.05) * S
    host[rng.integers(0, 6000, 20)] -= 1000 * S
    return device, true, host


@pytest.mark.parametrize("seed", range(3))
def test_fit_follows_the_least_delayed_pairs_of_each_segment(seed):
    device, true, host = delayed(seed)
    stream = placed(source(device, "{fit: received}", "boot", unit=1, received=host))
    assert stream.starts == (3000,)
    assert abs(stream.times - true).max() < 150_000


def test_fit_reads_a_file_of_pairs(tmp_path):
    (tmp_path / "sync.csv").write_text("ms;host\n0;1772352000,000000001\n10000;1772352010,001000001\n")
    keys = "{fit: {path: sync.csv, device: {column: ms, unit: ms}, host: {column: host, unit: s}}}"
    line = timeline({"a": RawStream(source([5], clock="boot").table, plan(keys, tmp_path))}, causal=False)
    assert (line.clock, line.streams["a"].times.tolist()) == ("utc", [T0 + 5 * S + MS // 2 + 1])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        pytest.param(lambda host: host + (np.arange(3000) > 1500) * 200 * MS, "straight line", id="host-was-set"),
        pytest.param(lambda host: host - (np.arange(3000) > 2700) * 200 * MS, "straight line", id="set-near-the-end"),
        pytest.param(lambda host: T0 + (host - T0) * 1000, "1000 times as fast", id="unit"),
        pytest.param(lambda host: np.full(3000, NO_TIME), "no row has both", id="missing"),
    ],
)
def test_a_wrong_fit_is_refused(spoil, message):
    device, _, host = (array[:3000] for array in delayed(0))
    with pytest.raises(AlignError, match=message):
        placed(source(device, "{fit: received}", unit=1, received=spoil(host)))


@pytest.mark.parametrize(
    "keys", ["fit: received", "like: {stream: b, columns: v}", f"zero: {ZERO}, like: {{stream: b, columns: v}}"]
)
def test_causal_prints_constants_that_give_the_same_times(keys):
    waves, t = motion(np.random.default_rng(1), "scalar", 4), 5 + np.arange(2000) / 50
    true = T0 + np.rint((1.234 + t * 1.0002) * S).astype(int)

    def line(keys, *, causal):
        own = source(t, f"{{{keys}}}", "boot", received=true, v=waves((true - T0) / S))
        reference = source(T0 + np.rint(t * S).astype(int), clock="utc", unit=1, v=waves(t))
        return timeline({"a": own, "b": reference}, causal=causal).streams["a"].times

    with pytest.raises(SpecError, match=r"r\.yaml:1:\d+: .*later rows") as caught:
        line(keys, causal=True)
    found = line(keys, causal=False)
    assert abs(found - true).max() < 200_000
    assert (line(re.search(r"replace it with (.*)", str(caught.value))[1], causal=True) == found).all()


@pytest.mark.parametrize(
    ("one", "other", "clock"),
    [
        pytest.param(source([1], clock="boot", file="x"), source([1], clock="boot", file="x"), "boot", id="one-file"),
        pytest.param(source([1], clock="boot"), source([1], "boot", "boot"), "boot", id="declared"),
        pytest.param(source([1], clock="utc"), source([1], "{name: utc, shift: 1s}", "boot"), "utc", id="renamed"),
        pytest.param(source([1], clock="utc"), source([1]), "utc", id="unnamed"),
    ],
)
def test_clocks_that_join(one, other, clock):
    assert timeline({"a": one, "b": other}, causal=True).clock == clock


UTC = source([T0 // S, T0 // S + 60], clock="utc")


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (source([1], clock="boot"), source([1], clock="boot"), "different files.*name: boot"),
        (source([1], clock="boot"), UTC, "clock of 'a', write zero"),
        (source([1], clock="local"), UTC, "write zone"),
        (source([1], clock="gps-week"), UTC, "write week"),
        (source(REBOOTED), UTC, "rebooted at row 4, where its time goes from 13 s to 1 s"),
        (source(REBOOTED, f"{{zero: {ZERO}}}"), UTC, "each of its 2 segments"),
        (source(REBOOTED, "{zero: [0, 5s]}"), UTC, "would start 7 s before"),
        (source(REBOOTED, "{segment: 3}"), UTC, "only 2 segments"),
        (source([*range(10, 20), *range(10)]), UTC, "runs up to an earlier row"),
        (source([2, 1], "{unsorted: error}"), UTC, "row 1 of 'a' is 1 s before"),
        (source([1, 2, 2], "{duplicates: error}"), UTC, "row 2 of 'a' has the time"),
        (source([date("2025-10-26T02:30Z") // S], "{zone: Europe/Berlin}"), UTC, "came twice"),
        (source([date("2026-03-29T02:30Z") // S], "{zone: Europe/Berlin}"), UTC, "skipped"),
        (source([T0 // S, T0 // S + 60], unit=MS), UTC, "cause is the unit.*1,000 times"),
        (source([0, 60]), UTC, f"'a' runs from 0 s to 60 s; 'b' runs from {ZERO}.*cause is the epoch.*zero"),
        (source([2408 * 604800 + 28818]), UTC, "name: gps"),
        (source([T0 // S + 7200, T0 // S + 7250]), UTC, r"time zone.*\+02:00"),
        (source([T0 // S + 100]), UTC, "starts 40 s after"),
        (source([]), UTC, "has no timed row"),
    ],
)
def test_streams_that_cannot_be_placed_say_what_to_write(one, other, message):
    with pytest.raises(AlignError, match=message):
        timeline({"a": one, "b": other}, causal=False).check_overlap("ab")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("{shift: 5}", "1:9: .*unit"),
        ("{offset: 5s}", "did you mean 'shift'"),
        ("{zero: 2026-03-01 08:00}", "names no zone"),
        ("{zero: 20260301}", "names no zone"),
        (f"{{zero: {ZERO}}}", "not on a counter"),
        ("{zone: Berlin}", "choose from Europe/Berlin"),
        ("{zone: CET}", "not in local time"),
        ("{wrap: 65536}", "with its unit"),
        ("{latency: -1ms}", "negative"),
        ("{fit: v, drift: 3}", "cannot have 'drift'"),
        ("{fit: v}", "has no unit"),
        ("{fit: w}", "no column 'w'"),
        ("{fit: [1s, 2s]}", "a device time and a host time"),
        ("{fit: {path: none.csv, device: a, host: b}}", "none.csv"),
        ("{like: {stream: a, columns: v}}", "depend on itself"),
        ("{unsorted: sort}", "write unsorted: drop"),
        ("[1]", "keys with values"),
    ],
)
def test_mistakes_are_located(keys, message):
    with pytest.raises(SpecError, match=message):
        placed(source([1], keys, "utc", v=[1]), live=True)


def test_a_plan_survives_pickling():
    original = plan("{fit: [[0, 1s]], latency: 1ms}")
    assert pickle.loads(pickle.dumps(original)) == original
