"""What a page says, without the time that it takes to draw."""

import struct

import numpy as np
import pytest

import sensorio
from sensorio.analysis.check import check_parts
from sensorio.analysis.report import plots, timeline
from sensorio.analysis.report.api import add_log
from sensorio.analysis.report.collector import MOST_SENDERS, Collector
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.problems import add_problems
from sensorio.analysis.report.recording import damage_in
from sensorio.table.log import Gaps, Log, Report

MS = 10**6
STEADY = np.arange(400) * 10
PAUSED = np.delete(STEADY, slice(100, 150))
SPEC = """sensorio: 1
name: rig
endian: little
layout: packed
fields:
  - t: {type: u32, unit: ms}
  - id: {type: u8, instance: true}
  - end: {type: u8, const: 7}
time: {field: t, clock: boot}
"""


def surveyed(parts, spec=None):
    collector, page = Collector(), Page("")
    collector.finish(check_parts(collector.watch(parts), spec).findings)
    add_problems(page, collector)
    return collector, page.problems


def timed(clock="boot", value=0.0, **tables):
    made = {
        name: sensorio.Table.from_columns({"x": np.full(len(ms), value)}, time=np.int64(ms) * MS, clock=clock)
        for name, ms in tables.items()
    }
    return surveyed([Log(made, Report(0, Gaps(), dict.fromkeys(made, 1), {}))])


def records(times, ids, damaged=()):
    rows = enumerate(zip(times, ids, strict=True))
    return b"".join(struct.pack("<IBB", time, sender, 7 * (row not in damaged)) for row, (time, sender) in rows)


@pytest.mark.parametrize(
    ("tables", "endings"),
    [
        pytest.param(
            {"a": PAUSED, "b": PAUSED + 1, "c": PAUSED + 2, "d": np.delete(STEADY, slice(300, 350))},
            ["3 tables at once, by 510 ms or more, from 0.99 s to 1.5 s: a, b, c.", "It goes from 2.99 s to 3.5 s."],
            id="one-pause-is-one-problem",
        ),
        pytest.param({"a": np.tile(STEADY, 2)}, ["The device may have rebooted."], id="reboot"),
        pytest.param({"a": np.tile(STEADY, 2), "clock": "gps"}, ["from 3.99 s to 0 s."], id="gps-does-not-reboot"),
        pytest.param({"a": np.where(STEADY == 500, 10**7, STEADY)}, ["That is a single stray row."] * 2, id="stray"),
        pytest.param({"a": STEADY * 100, "b": [*range(50), *range(9000, 9020)]}, [], id="bursts"),
        pytest.param(dict.fromkeys("abc", STEADY) | {"value": np.nan}, ["unused: a.x, b.x, c.x."], id="unused-floats"),
    ],
)
def test_problems(tables, endings):
    _, problems = timed(**tables)
    assert [text[-len(end) :] for text, end in zip(problems, endings, strict=True)] == endings


def test_a_stray_row_is_no_gap_on_the_timeline():
    stream = timed(a=np.where(STEADY == 500, 10**7, STEADY))[0].stats["a"]
    rows, gaps, _, marks = timeline._lane(stream, timeline.axis_of(stream))
    assert (rows[0].tolist(), rows[1].tolist(), len(gaps[0]), marks[0].tolist()) == ([0], [3990 * MS], 0, [490 * MS])


def test_a_gap_does_not_flatten_the_jitter():
    assert timeline._uneven_steps(timed(a=PAUSED + PAUSED // 10 % 2)[0].stats["a"]).bounds == (9 * MS, 11 * MS)


@pytest.mark.parametrize(
    ("ids", "rows"),
    [
        pytest.param([3] * 40, {"rig": 40}, id="one"),
        pytest.param([0] * 20 + [0, 1] * 10, {"rig (id=0)": 30, "rig (id=1)": 10}, id="a-second-comes-late"),
        pytest.param(
            [*range(20)] * 2,
            {f"rig (id={sender})": 2 for sender in range(MOST_SENDERS)} | {"rig (others)": 8},
            id="many",
        ),
    ],
)
def test_senders_are_timed_apart(tmp_path, ids, rows):
    (tmp_path / "rig.yaml").write_text(SPEC)
    collector, _ = surveyed(sensorio.iter_read(records(range(40), ids), tmp_path / "rig.yaml", chunk_size=60))
    assert {name: stats.summary.rows for name, stats in collector.stats.items()} == rows


@pytest.mark.parametrize(
    ("clock", "second", "expected"),
    [
        pytest.param("{shift: 2s}", 100, (2120, 2160), id="shifted"),
        pytest.param("{zero: [1s, 90s]}", -5000, (90020, 90060), id="rebooted"),
        pytest.param("{unsorted: sort, reboot: never}", -1000, (4020, 4060), id="sorted"),
    ],
)
def test_damage_takes_the_corrected_times_of_the_kept_rows_around_it(tmp_path, clock, second, expected):
    start = 5000 * (second < 0)
    (tmp_path / "rig.yaml").write_text(SPEC)
    (tmp_path / "1.bin").write_bytes(records(range(start, start + 100, 10), [0, 1] * 5))
    (tmp_path / "2.bin").write_bytes(records(range(start + second, start + second + 100, 10), [0, 1] * 5, [4]))
    stream = f"{{path: '*.bin', spec: rig.yaml, where: {{id: 0}}, on_damage: ignore, clock: {clock}}}"
    (tmp_path / "r.yaml").write_text(f"sensorio: 1\nstreams: {{a: {stream}}}")
    [damage] = damage_in(Page(""), sensorio.Recording(tmp_path / "r.yaml"))
    [placed] = damage.placed
    assert (damage.file, placed.gap.offset, placed.before / MS, placed.after / MS) == ("2.bin", 24, *expected)


@pytest.mark.parametrize(
    ("low", "high", "texts"),
    [
        pytest.param(47.3769005, 47.3769035, ["47.376901", "47.376902", "47.376903"], id="a-latitude"),
        pytest.param(-0.11, 0.21, ["-0.1", "0", "0.1", "0.2"], id="around-zero"),
    ],
)
def test_ticks_are_written_in_full(low, high, texts):
    assert plots._ticks(low, high, 5)[1] == texts


def test_long_ticks_neither_overlap_nor_leave_the_picture():
    assert plots._ticks_across(0, 4.01e9, 480, whole=True)[1] == ["0", "2,000,000,000"]


def test_notebooks_show_repeats_and_notes():
    assert "<td>items[…]</td>" in sensorio.load_spec("xsens")._repr_html_()
    assert "<td>A: it gives no row</td>" in Log({}, Report(0, Gaps(), {}, {"A: it gives no row": 3}))._repr_html_()


def test_a_warning_of_the_reader_is_a_problem_and_a_note_is_none():
    page = Page("")
    add_log(page, Collector(), Report(0, Gaps(), {}, {"a is longer": 1}, {"b has no table": 3}), [])
    assert page.problems == ["b has no table (3 times)"]
