"""Streams of several files, and streams of different files. Each file holds its own number."""

import struct

import numpy as np
import pytest

import sensorio
from sensorio import AlignError, Recording, SpecError
from sensorio.torch import SampleDataset
from tests.formats.ros.support import START, header, write_bag
from tests.recording.inputs.test_gaps import recording
from tests.recording.signal_support import write_csv
from tests.recording.stream_support import write_images

SPEC = "sensorio: 1\nname: log\nendian: little\nlayout: packed\ntime: {field: t, unit: ms}\nfields: [t: u32, v: u32]\n"
DATED = 1_800_000_000_000
cached = pytest.mark.parametrize("cache", [False, True])


def write_log(path, ms, value=0):
    (path.parent / "log.yaml").write_text(SPEC)
    path.write_bytes(b"".join(struct.pack("<II", time, value) for time in ms))


@cached
@pytest.mark.parametrize("stream", ["'*.csv'", "{path: '*.bin', spec: log.yaml}"])
def test_short_runs_are_taken_in_turn_and_traced(tmp_path, stream, cache):
    for run in range(3):
        write_csv(tmp_path / f"{run}.csv", range(4), v=[run] * 4)
        write_log(tmp_path / f"{run}.bin", range(4), run)
    path = recording(tmp_path, f"a: {stream}", "on: a, inputs: {a: {columns: [v], window: 4}}")
    assert SampleDataset(path, cache=cache)[:]["a"][..., 0].tolist() == [[0] * 4, [1] * 4, [2] * 4]
    opened = Recording(path, cache=cache)
    assert [int(opened.file_of("a", row).stem) for row in range(12)] == opened["a"]["v"].tolist()


@cached
def test_parallel_machines_are_refused_unless_merged(tmp_path, cache):
    for machine in range(2):
        write_csv(tmp_path / f"{machine}.csv", DATED + machine + np.arange(0, 6, 2), v=[machine] * 3)
    with pytest.raises(AlignError, match=r"0\.csv and .*1\.csv cover the same time.*unsorted: sort"):
        Recording(recording(tmp_path, "a: '*.csv'", "on: a, inputs: {a: }"), cache=cache)
    merged = Recording(
        recording(tmp_path, "a: {path: '*.csv', clock: {unsorted: sort}}", "on: a, inputs: {a: }"), cache=cache
    )
    assert [merged.file_of("a", row).stem for row in range(6)] == list("010101")


def test_dated_files_may_be_named_out_of_order(tmp_path):
    write_csv(tmp_path / "february.csv", [DATED + 2, DATED + 3], v=[2, 3])
    write_csv(tmp_path / "january.csv", [DATED, DATED + 1], v=[0, 1])
    opened = Recording(recording(tmp_path, "a: '*.csv'", "on: a, inputs: {a: }"))
    assert (opened["a"]["v"].tolist(), opened.file_of("a", 0).stem) == ([0, 1, 2, 3], "january")


def test_the_folders_of_two_cameras_are_not_interleaved(tmp_path):
    write_images(tmp_path, [f"cam{time % 2}/{DATED + time}.png" for time in range(6)])
    streams = "a: {path: 'cam*/*.png', times: {from: filename, unit: ms}}"
    with pytest.raises(AlignError, match=r"cam0 and .*cam1 cover the same time"):
        Recording(recording(tmp_path, streams, "on: a, inputs: {a: }"))


@pytest.mark.parametrize("keys", ["", ", pose: {from: base, to: world}"])
def test_bags_that_overlap_are_refused(tmp_path, keys):
    for bag in range(2):
        poses = [header(START + bag + 2 * row) | {"pose": {"orientation": {"w": 1.0}}} for row in range(3)]
        write_bag(tmp_path, [("/p", "geometry_msgs/msg/PoseStamped", pose) for pose in poses], name=str(bag))
    with pytest.raises(sensorio.SensorioError, match=r"0\.bag and .*1\.bag cover the same time"):
        Recording(recording(tmp_path, f"a: {{path: '*.bag', time: header{keys}}}", "on: a, inputs: {a: }"))


@cached
@pytest.mark.parametrize("name", ["{:06}.png", "cam2_frame{}.png", "{0}_17000{0}9.png"])
@pytest.mark.parametrize("images", [[1, 2, 3, 4, 6], [0, 1, 2, 3, 4, 6]])
def test_index_pairs_files_by_number(tmp_path, name, images, cache):
    for number in (1, 3, 4, 5, 6):
        np.full((1, 4), number, "f4").tofile(tmp_path / f"{number:06}.bin")
    write_images(tmp_path / "front", [name.format(number) for number in images])
    streams = "lidar: {path: '*.bin', spec: kitti-lidar}, front: front"
    path = recording(tmp_path, streams, "on: lidar, inputs: {lidar: , front: {match: index, dtype: uint8}}")
    batch = SampleDataset(path, cache=cache)[:]
    assert batch["lidar"][:, 0, 0].tolist() == [images[place] for place in batch["front"][:, 0, 0, 0]] == [1, 3, 4, 6]
    opened = Recording(path, cache=cache)
    assert opened.file_of("lidar", 1) == tmp_path / "000003.bin"
    assert opened.file_of("front", -1) == tmp_path / "front" / name.format(6)


@cached
def test_files_may_differ_in_columns_that_are_not_used(tmp_path, cache):
    write_csv(tmp_path / "1.csv", [0, 1], v=[0, 1], old=[7, 7], note=[1, 2])
    write_csv(tmp_path / "2.csv", [2, 3], note=["x", "y"], new=["on", "on"], v=[2, 3])
    path = recording(tmp_path, "a: '*.csv'", "on: a, inputs: {a: [v]}")
    assert SampleDataset(path, cache=cache)[:]["a"][:, 0].tolist() == [0, 1, 2, 3]
    opened = Recording(path, cache=cache)
    assert (opened["a"].valid("old").tolist(), len(opened.notes)) == ([True, True, False, False], 3)
    for columns in ("[old]", "[note]", ""):
        with pytest.raises(SpecError, match=r"2\.csv lacks"):
            SampleDataset(recording(tmp_path, "a: '*.csv'", f"on: a, inputs: {{a: {columns}}}"), cache=cache)
    masked = recording(tmp_path, "a: '*.csv'", "on: a, incomplete: mask, inputs: {a: [old]}")
    assert SampleDataset(masked, cache=cache)[:]["valid"]["a"].tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    ("first", "second", "joins"),
    [
        pytest.param("a.bin, spec: log.yaml", "b.bin, spec: log.yaml", False, id="two-logs"),
        pytest.param("a.bin, spec: log.yaml", "a.bin, spec: log.yaml", True, id="one-log"),
        pytest.param("a.bin, spec: log.yaml", "b.bin, spec: log.yaml, clock: boot", True, id="named"),
        pytest.param("a.bin, spec: log.yaml", "b.bin, spec: log.yaml, clock: {shift: 0s}", True, id="shifted"),
        pytest.param("a.bin, spec: log.yaml", "late.csv", False, id="log-and-table"),
        pytest.param("early.csv", "late.csv", False, id="tables-apart"),
        pytest.param("early.csv", "late.csv, clock: boot", True, id="tables-named"),
        pytest.param("early.csv", "together.csv", True, id="tables-together"),
        pytest.param("early.csv", "events.csv", True, id="events"),
    ],
)
def test_unnamed_counters(tmp_path, first, second, joins):
    ms = np.arange(0, 10_000, 100)
    for name in "ab":
        write_log(tmp_path / f"{name}.bin", ms)
    for name, times in {"early": ms, "together": ms + 30, "late": ms + 3000, "events": [4000, 4100, 9000]}.items():
        write_csv(tmp_path / f"{name}.csv", times, v=times)
    path = recording(tmp_path, f"a: {{path: {first}}}, b: {{path: {second}}}", "on: a, within: 1s, inputs: {b: [v]}")
    if joins:
        assert len(SampleDataset(path))
    else:
        with pytest.raises(AlignError, match=r"give 'b' clock: \{name: boot\}"):
            Recording(path)


def test_align_refuses_the_counters_of_two_files(tmp_path):
    tables = {}
    for name in "ab":
        write_log(tmp_path / f"{name}.bin", range(5))
        tables[name] = sensorio.read_table(tmp_path / f"{name}.bin", tmp_path / "log.yaml")[1:]
    with pytest.raises(AlignError, match="different files"):
        sensorio.align(tables, on="a", within="1ms")
    tables["b"].clock = "rig"
    assert sensorio.align(tables, on="a", within="1ms").valid("b").all()


def test_a_causal_sample_refuses_rows_that_came_late(tmp_path):
    write_csv(tmp_path / "a.csv", [0, 20, 10, 30], v=[0, 20, 10, 30])
    sample = "every: 10ms, within: 10ms, causal: true, inputs: {a: }"
    with pytest.raises(AlignError, match=r"latency: or received:, or unsorted: drop"):
        SampleDataset(recording(tmp_path, "a: a.csv", sample))
    dropped = SampleDataset(recording(tmp_path, "a: {path: a.csv, clock: {unsorted: drop}}", sample))
    assert dropped[:]["a"][:, 0].tolist() == [0, 0, 20, 30]
