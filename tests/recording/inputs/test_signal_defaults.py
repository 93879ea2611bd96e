"""What a sample holds by default. Unless a test says otherwise, x is its row's time in milliseconds."""

import struct
from fractions import Fraction

import numpy as np
import pytest

import sensorio
from sensorio.alignment.instants import grid_offsets
from sensorio.base.errors import AlignError, SensorioWarning, SpecError
from sensorio.recording.inputs.columns import default_columns
from sensorio.recording.inputs.signals import channels
from sensorio.torch import SampleDataset
from tests.recording import scene_rig
from tests.recording.signal_support import MS, dataset_of, write_csv

TIMES = np.arange(0, 100, 10)


def recording(folder, streams, sample):
    (folder / "r.yaml").write_text(f"sensorio: 1\nstreams: {{{streams}}}\nsample: {{{sample}}}\n")
    return folder / "r.yaml"


def test_times_and_counters_are_known_by_name():
    left_out = (
        "timestamp timestamp_sample TimeUS time_boot_ms time_usec log_time iTOW header.stamp.sec gps.time received "
        "header.seq packet_seq sequence_count SeqNo frame_index MsgCnt AliveCounter parent"
    )
    kept = "T t_s cycle_time LockTime part_count count encoder_ticks frame_id sequence_step runtime stamp_force"
    table = sensorio.Table.from_columns({name: [1] for name in f"{left_out} {kept}".split()})
    assert default_columns(table) == kept.split()


@pytest.mark.parametrize("cached", [False, True])
def test_the_time_and_counter_of_a_spec_are_no_default_columns(tmp_path, cached):
    (tmp_path / "spec.yaml").write_text(
        "sensorio: 1\nname: it\nendian: little\nlayout: packed\ntime: clk\n"
        "framing: {header: [id: u8, n: u8, size: u8], key: id, counter: n, length: {field: size, of: payload}}\n"
        "messages: {row: {key: 1, fields: [clk: {type: u32, unit: ms}, host: u32, x: f32]}}\n"
    )
    (tmp_path / "log.bin").write_bytes(b"".join(struct.pack("<3B2If", 1, n, 12, n, n + 1, n) for n in range(20)))
    stream = "v: {path: log.bin, spec: spec.yaml, rename: {clk: c}, clock: {received: {column: host, unit: ms}}}"
    path = recording(tmp_path, stream, "on: v, inputs: {v: , named: {stream: v, columns: [c, n]}}")
    for _ in range(2):
        assert SampleDataset(path, cache=cached and tmp_path / "cache").channels == {"v": ["x"], "named": ["c", "n"]}
    table = sensorio.read_table(tmp_path / "log.bin", tmp_path / "spec.yaml")
    assert SampleDataset(sensorio.align({"v": table}, on="v")).channels == {"v": ["host", "x"]}


ALL = ["x", "y", "a[0]", "a[1]"]
WITHOUT_Y = ["x", "a[0]", "a[1]"]


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        pytest.param("stream: v, columns: [y]", WITHOUT_Y, id="same-instant"),
        pytest.param("stream: v, columns: ['a[1]']", ALL[:3], id="element"),
        pytest.param("stream: v, columns: [y], at: -10ms", WITHOUT_Y, id="in-the-inputs-window"),
        pytest.param("stream: v, columns: [y], window: {from: 0s, to: 20ms, step: 10ms}", WITHOUT_Y, id="window"),
        pytest.param("stream: twin, columns: [label]", WITHOUT_Y, id="same-file-renamed"),
        pytest.param("stream: other, columns: [y]", ALL, id="other-file"),
        pytest.param("stream: v, columns: [y], at: 10ms", ALL, id="future"),
        pytest.param("stream: v, columns: [y], at: 20ms, window: 2", ALL, id="future-rows"),
        pytest.param("stream: v, columns: [y], aggregate: max, window: {from: 0s, to: 20ms}", ALL, id="future-bin"),
        pytest.param("stream: v, at: 10ms", ALL, id="future-default"),
    ],
)
def test_default_columns_leave_out_targets(tmp_path, target, expected):
    for name in ("v.csv", "other.csv"):
        write_csv(tmp_path / name, TIMES, **dict.fromkeys(ALL, TIMES))
    streams = "v: v.csv, other: other.csv, twin: {path: 'v*.csv', rename: {y: label}}"
    path = recording(
        tmp_path, streams, f"on: v, within: 10ms, inputs: {{v: {{window: 2}}}}, targets: {{y: {{{target}}}}}"
    )
    assert SampleDataset(path).channels["v"] == expected


def test_other_rows_of_the_same_file_are_no_leak(tmp_path):
    write_csv(tmp_path / "v.csv", np.repeat(TIMES, 2), tag=["a", "b"] * 10, x=range(20))
    streams = "a: {path: v.csv, where: {tag: a}}, b: {path: v.csv, where: {tag: b}}"
    assert SampleDataset(recording(tmp_path, streams, "on: a, within: 0s, inputs: {a: }, targets: {b: [x]}")).channels[
        "a"
    ] == ["x"]


@pytest.mark.parametrize(("target", "advice"), [("", "add 'columns' to the target"), ("columns: x", "name its 'col")])
def test_an_input_that_would_be_its_target_is_refused(tmp_path, target, advice):
    write_csv(tmp_path / "v.csv", TIMES, x=TIMES)
    with pytest.raises(SpecError, match=advice):
        dataset_of(tmp_path, f"on: v, inputs: {{v: }}, targets: {{y: {{stream: v, {target}}}}}")


def test_clouds_keep_their_targets_apart(tmp_path):
    scene_rig.write_rig(tmp_path)
    labels = {"stream": "lidar", "columns": ["xyz", "intensity"]}
    batch = scene_rig.load(tmp_path, {"points": {"stream": "lidar"}}, sample={"targets": {"labels": labels}})
    assert (batch["points"].shape[-1], batch["labels"].shape[-1]) == (3, 4)
    soon = {"stream": "lidar", "at": "10ms", "match": "nearest", "within": "95ms"}
    batch = scene_rig.load(tmp_path, {"points": {"stream": "lidar"}}, sample={"targets": {"next": soon}})
    assert set(batch["age"]["next"].tolist()) == {-90 * MS}


NAN = np.nan


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        pytest.param("at: 4ms", [NAN], id="previous"),
        pytest.param("at: 4ms, match: nearest", [40], id="nearest"),
        pytest.param("at: 4ms, match: linear", [NAN], id="linear"),
        pytest.param("at: 14ms, match: linear", [44], id="linear-later"),
        pytest.param("at: 20ms, window: 3", [NAN, 40, 50], id="rows"),
        pytest.param("window: {from: -5ms, to: 10ms, step: 5ms}", [20, 30, NAN, 40], id="grid"),
        pytest.param("at: 10ms, aggregate: min, window: {from: -20ms, to: 0s}", [40], id="bin"),
        pytest.param("at: 20ms, aggregate: min, window: 3", [NAN], id="bin-of-rows"),
    ],
)
def test_a_future_target_takes_only_later_rows(tmp_path, target, expected):
    write_csv(tmp_path / "v.csv", TIMES, x=TIMES)
    sample = f"on: v, within: 50ms, incomplete: mask, inputs: {{v: [x]}}, targets: {{y: {{stream: v, {target}}}}}"
    np.testing.assert_array_equal(dataset_of(tmp_path, sample)[3]["y"].flatten(), expected)


def test_a_target_that_never_reaches_the_next_row_says_so(tmp_path):
    write_csv(tmp_path / "v.csv", TIMES, x=TIMES)
    with pytest.raises(AlignError, match="takes only rows after"):
        dataset_of(tmp_path, "on: v, within: 50ms, inputs: {v: }, targets: {y: {stream: v, at: 5ms}}")


@pytest.mark.parametrize("stored", [1 << 20, 0], ids=["converted-ahead", "converted-on-use"])
@pytest.mark.parametrize(
    ("bad", "keys", "expected"),
    [
        pytest.param("inf", "", [1, 2, NAN, 4, 5], id="value"),
        pytest.param("-inf", "match: linear, at: -5ms", [NAN, 1.5, NAN, NAN, 4.5], id="blend"),
        pytest.param("inf", "aggregate: max, window: 2", [NAN, 2, NAN, NAN, 5], id="bin"),
        pytest.param("1e39", "", [1, 2, NAN, 4, 5], id="overflow"),
        pytest.param("1e39", "match: linear, at: -5ms", [NAN, 1.5, NAN, NAN, 4.5], id="overflow-in-blend"),
        pytest.param("1e39", "aggregate: max, window: 2", [NAN, 2, NAN, NAN, 5], id="overflow-in-bin"),
        pytest.param("1e200", "aggregate: rms, window: 1, dtype: float64", [1, 2, NAN, 4, 5], id="overflow-in-sum"),
        pytest.param("2e38", "normalize: {mean: 0, std: 0.5}", [2, 4, NAN, 8, 10], id="overflow-in-scaling"),
    ],
)
@pytest.mark.filterwarnings("ignore:float32 merges")
def test_what_is_not_finite_is_missing(tmp_path, monkeypatch, stored, bad, keys, expected):
    monkeypatch.setattr(channels, "_LARGEST_MATRIX", stored)
    write_csv(tmp_path / "v.csv", TIMES[:5], x=["1.0", "2", bad, "4", "5"])
    sample = f"on: v, within: 10ms, inputs: {{v: {{{keys}}}}}"
    masked = dataset_of(tmp_path, f"{sample}, incomplete: mask")[:]
    np.testing.assert_array_equal(masked["v"].flatten(), expected)
    assert masked["valid"]["v"].tolist() == np.isfinite(expected).tolist()
    assert dataset_of(tmp_path, sample)[:]["v"].flatten().tolist() == [x for x in expected if x is not NAN]


def test_inf_is_missing_in_an_aligned_result():
    table = sensorio.Table.from_columns({"x": [1, np.inf, 3]}, time=[0, 2, 4])
    assert SampleDataset(sensorio.align({"v": table}, on="v"))[:]["v"].flatten().tolist() == [1, 3]
    blended = sensorio.align({"v": table}, every="1ns", match="linear", within="2ns")["v"]
    assert blended.valid("x").tolist() == [True, False, False, False, True]


@pytest.mark.parametrize("stored", [1 << 20, 0], ids=["converted-ahead", "converted-on-use"])
def test_a_masked_class_is_minus_one(tmp_path, monkeypatch, stored):
    monkeypatch.setattr(channels, "_LARGEST_MATRIX", stored)
    write_csv(tmp_path / "v.csv", TIMES[:3], k=["jam", "", "ok"], n=[0, "", 1])
    inputs = "k: {stream: v, columns: k, classes: [jam, ok], window: 2}, n: {stream: v, columns: n, dtype: int64}"
    targets = "y: {stream: v, columns: n, dtype: int64}"
    batch = dataset_of(tmp_path, f"on: v, incomplete: mask, inputs: {{{inputs}}}, targets: {{{targets}}}")[:]
    assert batch["k"][..., 0].tolist() == [[-1, 0], [0, -1], [-1, 1]]
    assert (batch["n"][:, 0].tolist(), batch["y"][:, 0].tolist()) == ([0, 0, 1], [0, -1, 1])


@pytest.mark.parametrize("place", ["on: v", "every: 1/30 s"])
def test_steps_of_a_thirtieth_meet_every_row(tmp_path, place):
    """Here x is the row's number."""
    write_csv(tmp_path / "v.csv", [f"{n / 0.03:.6f}" for n in range(300)], x=range(300))
    window = "window: {from: -2/30 s, to: 0s, step: 1/30 s}"
    inputs = f"v: {{{window}}}, bins: {{stream: v, aggregate: mean, within: 1/30 s, {window}}}"
    sample = f"{place}, within: 1us, inputs: {{{inputs}}}, targets: {{y: {{stream: v, at: 1/30 s}}}}"
    batch = dataset_of(tmp_path, sample)[:]
    assert batch["v"][..., 0].tolist() == batch["bins"][..., 0].tolist() == [[n - 2, n - 1, n] for n in range(2, 299)]
    assert batch["y"][:, 0].tolist() == list(range(3, 300))


def test_a_grid_does_not_drift():
    day = sensorio.Table.from_columns({"x": [0, 1]}, time=[0, 86_400 * 10**9])
    time = sensorio.align({"v": day}, every="1/30 s", within="1s").time
    assert np.array_equal(time[::30], np.arange(86_401) * 10**9)
    assert grid_offsets(np.array([2_000_010_000]), Fraction(1001 * 10**9, 30_000)).tolist() == [66_733_667 * 10**9]


def test_scaling_float32_data_gives_no_warning(tmp_path):
    tiny = (np.arange(100) * 1e-10).astype(np.float32)
    write_csv(tmp_path / "v.csv", range(100), x=tiny, lat=48 + np.arange(100) * 1e-7)
    assert len(dataset_of(tmp_path, "on: v, inputs: {v: {columns: x, normalize: {mean: 1}}}")) == 100
    with pytest.warns(SensorioWarning, match="merges distinct values of lat"):
        dataset_of(tmp_path, "on: v, inputs: {v: {normalize: {mean: 1}}}")
