import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.transform import Rotation, Slerp

import sensorio
from sensorio.recording.inputs.signals import channels
from tests.recording.signal_support import MS, dataset_of, write_csv


@pytest.fixture
def ramp(tmp_path):
    """`fast` holds its own time in ms, every 10 ms. `slow` is 3 ms after every tenth of its rows."""
    write_csv(tmp_path / "fast.csv", np.arange(0, 1000, 10), v=np.arange(0, 1000, 10))
    write_csv(tmp_path / "slow.csv", np.arange(3, 1000, 100), w=np.arange(10))
    return tmp_path


@pytest.mark.parametrize("ahead", [True, False], ids=["converted-ahead", "converted-on-demand"])
@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ("match: previous", [300]),
        ("match: nearest, at: 4ms", [310]),
        ("match: linear", [303]),
        ("at: -100ms", [200]),
        ("window: 3", [280, 290, 300]),
        ("window: {from: -40ms, to: 0ms, step: 20ms}", [260, 280, 300]),
        ("window: {from: -5ms, to: 5ms, step: 5ms}, match: linear", [298, 303, 308]),
        ("window: {from: -30ms, to: 0ms}, aggregate: [mean, min, max]", [290, 280, 300]),
        ("window: {from: -20ms, to: 0ms, step: 20ms}, aggregate: mean", [275, 295]),
        ("window: 2, aggregate: rms", [((290**2 + 300**2) / 2) ** 0.5]),
        ("normalize: {mean: 100, std: 50}", [4]),
    ],
)
def test_what_the_sample_at_303_ms_holds(ramp, monkeypatch, ahead, keys, values):
    monkeypatch.setattr(channels, "_LARGEST_MATRIX", 10**6 * ahead)
    dataset = dataset_of(ramp, f"on: slow, incomplete: mask, inputs: {{x: {{stream: fast, within: 10ms, {keys}}}}}")
    sample = dataset[3]
    assert (sample["time"], sample["x"].dtype, bool(sample["valid"]["x"].all())) == (303 * MS, torch.float32, True)
    np.testing.assert_allclose(sample["x"].flatten(), values, rtol=1e-7)
    assert sample["x"].shape[-1] == len(dataset.channels["x"])


def test_targets_look_ahead_and_incomplete_samples_are_counted(ramp):
    sample = "on: slow, within: 9ms, inputs: {fast: {window: 5}}, targets: {later: {stream: fast, at: 200ms}}"
    dataset = dataset_of(ramp, sample)
    assert dataset[:]["later"][:, 0].tolist() == list(range(300, 1000, 100))
    assert (dataset.dropped, dataset.counts["dropped"]) == (3, {"incomplete in fast": 1, "incomplete in later": 2})
    masked = dataset_of(ramp, f"incomplete: mask, {sample}")
    assert (len(masked), masked.counts["masked"]) == (10, dataset.counts["dropped"])
    assert (masked[9]["later"].isnan().item(), masked[9]["valid"]["later"].item()) == (True, False)


def test_a_grid_covers_the_overlap_and_a_stride_thins_the_rows(ramp):
    grid = dataset_of(ramp, "every: 300ms, within: 100ms, inputs: {fast: , slow: [w]}")
    assert (grid[:]["time"] // MS).tolist() == [3, 303, 603, 903]
    assert dataset_of(ramp, "on: slow, stride: 4, inputs: {slow: }")[:]["slow"][:, 0].tolist() == [0, 4, 8]


def test_no_window_touches_an_excluded_interval(ramp):
    exclude = "exclude: [{from: 250ms, to: 260ms}, {from: 703ms, to: 703ms}]"
    dataset = dataset_of(ramp, f"on: slow, {exclude}, inputs: {{fast: {{window: 5, within: 9ms}}}}")
    assert (dataset[:]["time"] // MS).tolist() == [103, 203, 403, 503, 603, 803, 903]
    assert dataset.counts["dropped"] == {"excluded": 2, "incomplete in fast": 1}


def test_aggregates_agree_with_pandas_and_a_hole_makes_a_bin_invalid(tmp_path):
    random = np.random.default_rng(0)
    ms = np.cumsum(random.integers(1, 4, 3000))
    ms, values = ms[(ms < 2020) | (ms > 2060)], random.normal(size=3000)
    write_csv(tmp_path / "fast.csv", ms, v=values[: len(ms)])
    keys = "aggregate: [mean, min, max, rms], window: {from: -100ms, to: 0ms}, within: 5ms, dtype: float64"
    batch = dataset_of(tmp_path, f"on: fast, incomplete: mask, inputs: {{fast: {{{keys}}}}}")[:]
    series = pd.Series(values[: len(ms)], pd.to_datetime(ms, unit="ms"))
    expected = np.c_[series.rolling("100ms").agg(["mean", "min", "max"]), (series**2).rolling("100ms").mean() ** 0.5]
    valid = batch["valid"]["fast"].numpy()
    np.testing.assert_allclose(batch["fast"][valid], expected[valid], atol=1e-12)
    assert valid[(ms > 110) & ((ms < 2020) | (ms > 2170))].all()
    assert not valid[(ms < 90) | ((ms > 2020) & (ms < 2150))].any()


def test_angles_and_quaternions_take_the_shorter_arc_and_codes_are_not_blended(tmp_path):
    turns = Rotation.from_euler("zx", [[170, 0], [-100, 40]], degrees=True)
    quaternions = dict(zip(("qx", "qy", "qz", "qw"), (turns.as_quat() * [[1], [-1]]).T, strict=True))
    write_csv(tmp_path / "pose.csv", [0, 100], yaw=[350, 30], state=[2, 8], **quaternions)
    write_csv(tmp_path / "tick.csv", [50, 100], n=[0, 1])
    inputs = (
        "pose: {columns: [yaw, state, qz, qw], match: linear, dtype: float64}, "
        "mean: {stream: pose, columns: yaw, aggregate: mean, window: 2}"
    )
    sample = f"on: tick, within: 1s, incomplete: mask, inputs: {{{inputs}}}"
    batch = dataset_of(tmp_path, sample, {"pose": "units: {yaw: deg}, codes: [state]"})[:]
    halfway = Slerp([0, 1], turns)(0.5).as_quat()
    np.testing.assert_allclose(
        batch["pose"][0], [10, 2, *halfway[2:] * np.sign(halfway @ turns[0].as_quat())], atol=1e-12
    )
    np.testing.assert_allclose(batch["mean"][1], [10], atol=1e-5)


def test_blending_what_looks_like_a_code_warns(ramp):
    write_csv(ramp / "gear.csv", np.arange(100) * 10, gear=np.arange(100) // 30)
    with pytest.warns(sensorio.SensorioWarning, match="blends gear.*'codes'"):
        dataset_of(ramp, "on: slow, inputs: {gear: {match: linear, within: 10ms}}")


def test_class_labels_are_int64(tmp_path):
    write_csv(tmp_path / "log.csv", [0, 1, 2], v=[1, 2, 3], activity=["run", "walk", "run"], state=[4, 0, 4])
    targets = "activity: {stream: log, columns: activity, classes: [walk, run]}, state: {stream: log, columns: state}"
    batch = dataset_of(tmp_path, f"on: log, inputs: {{log: [v]}}, targets: {{{targets}}}", {"log": "codes: [state]"})[:]
    assert (batch["activity"].tolist(), batch["state"].tolist()) == ([[1], [0], [1]], [[4], [0], [4]])
    assert batch["activity"].dtype == batch["state"].dtype == torch.int64


def test_index_pairs_the_rows_of_the_files(tmp_path):
    write_csv(tmp_path / "a.csv", [20, 0, 10], n=[0, 1, 2])
    write_csv(tmp_path / "b.csv", [25, 5, 15], n=[0, 1, 2])
    (tmp_path / "c.csv").write_text("n,m\n0,0\n1,0\n2,0\n")
    sample = "on: a, inputs: {a: , b: {match: index}, c: {match: index, columns: n}}"
    batch = dataset_of(tmp_path, sample, {"c": "time: none"})[:]
    assert batch["a"].tolist() == batch["b"].tolist() == batch["c"].tolist() == [[1], [2], [0]]
    assert batch["age"]["b"].tolist() == [-5 * MS] * 3


@pytest.fixture
def delayed(tmp_path):
    """100 Hz with 5 to 9 ms of latency, and now and then a row that later ones overtake. Each holds its own number."""
    random, ms = np.random.default_rng(0), np.arange(0, 20_000, 10)
    arrived = ms + random.uniform(5, 9, len(ms)).round(3) + 25 * (random.random(len(ms)) < 0.02)
    write_csv(tmp_path / "imu.csv", ms, n=np.arange(len(ms)), **{"arrived [ms]": arrived.round(3)})
    ticks = np.sort(random.uniform(200, 19_000, 1000)).round(3) + 0.0005
    write_csv(tmp_path / "tick.csv", ticks.round(4), n=np.arange(1000))
    return tmp_path, arrived, ticks


def test_a_causal_sample_uses_only_rows_that_had_arrived(delayed):
    folder, arrived, ticks = delayed
    inputs = (
        "now: {stream: imu, columns: n}, rows: {stream: imu, columns: n, window: 3}, "
        "top: {stream: imu, columns: n, aggregate: [max, mean], window: {from: -100ms, to: 0ms}}, "
        "grid: {stream: imu, columns: n, window: {from: -20ms, to: 0ms, step: 20ms}}"
    )
    sample, clock = f"on: tick, within: 60ms, inputs: {{{inputs}}}", {"imu": "clock: {received: arrived}"}
    leaky, causal = (dataset_of(folder, f"causal: {flag}, {sample}", clock)[:] for flag in ("false", "true"))
    assert 0.65 < np.mean(arrived[leaky["now"][:, 0].long()] > ticks) < 0.75
    for index, tick in enumerate(ticks):
        had = np.flatnonzero(arrived <= tick)
        assert causal["rows"][index, :, 0].tolist() == had[-3:].tolist()
        assert causal["now"][index].tolist() == [had[-1]]
        assert causal["grid"][index, :, 0].tolist() == [had[had * 10 <= tick - 20][-1], had[-1]]
        np.testing.assert_allclose(causal["top"][index], [had[-1], had[had * 10 > tick - 100].mean()], rtol=1e-6)


def test_a_sample_has_its_own_row_however_late_that_arrived(delayed):
    dataset = dataset_of(
        delayed[0], "on: imu, causal: true, inputs: {imu: {columns: n, window: 2}}", {"imu": "clock: {latency: 15ms}"}
    )
    assert dataset[:2]["imu"][..., 0].tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize("window", ["window: 3", "window: {from: -2s, to: 0s, step: 1s}", "window: 3, aggregate: min"])
@pytest.mark.parametrize(
    "clock", ["", "zero: [1970-01-01T00:00:00Z, 1970-01-01T00:00:05Z]"], ids=["unplaced", "placed"]
)
def test_no_window_crosses_a_reboot(tmp_path, window, clock):
    write_csv(tmp_path / "imu.csv", np.tile(np.arange(5) * 1000, 2), n=np.arange(10))
    sample = (
        f"on: imu, within: 9s, inputs: {{imu: {{{window}}}}}, targets: {{next: {{stream: imu, at: 1s, within: 0s}}}}"
    )
    batch = dataset_of(tmp_path, sample, {"imu": f"clock: {{{clock}}}"})[:]
    assert batch["imu"].reshape(4, -1)[:, 0].tolist() == [0, 1, 5, 6]
    assert (batch["time"] // 10**9).tolist() == ([2, 3, 7, 8] if clock else [2, 3, 2, 3])


@pytest.mark.parametrize(
    ("sample", "words"),
    [
        ("on: slow, causal: true, inputs: {fast: {match: nearest, within: 5ms}}", "use match: previous"),
        ("on: slow, causal: true, inputs: {fast: {match: linear, within: 5ms}}", "use match: previous"),
        ("on: slow, causal: true, inputs: {fast: {match: index}}", "use match: previous"),
        ("on: slow, causal: true, inputs: {fast: {at: 1ms, within: 5ms}}", "move it to 'targets'"),
        (
            "on: slow, causal: true, inputs: {fast: {window: {from: 0s, to: 1s, step: 1s}, within: 5ms}}",
            "into the future",
        ),
        ("on: slow, inputs: {fast: [v]}", "needs 'within'"),
        ("on: slow, inputs: {fast: {within: 50}}", "a unit"),
        ("on: slow, inputs: {fast: {match: index}}", "100 rows and 'slow' has 10"),
        ("on: sloe, inputs: {slow: }", "did you mean 'slow'"),
        ("on: slow, every: 1s, inputs: {slow: }", "either on"),
        ("on: slow", "needs inputs"),
        ("on: slow, inputs: {slow: [x]}", "no column 'x'"),
        ("on: slow, inputs: {slow: {sweeps: 3}}", "for a table, the keys are"),
        ("on: slow, inputs: {slow: {aggregate: mean}}", "a window"),
        ("on: slow, inputs: {slow: {classes: [0, 1]}}", "holds '2'"),
        ("on: slow, inputs: {age: {stream: slow}}", "reserved"),
        ("on: slow, inputs: {slow: }, targets: {slow: }", "has that name already"),
    ],
)
def test_a_mistake_is_shown_at_its_line(ramp, sample, words):
    with pytest.raises(sensorio.SpecError, match=words) as caught:
        dataset_of(ramp, sample)
    assert caught.value.line == 5


def test_a_setting_from_before_the_first_sample_holds_for_as_long_as_within_says(ramp):
    write_csv(ramp / "recipe.csv", [-60_000], number=[7])
    assert dataset_of(ramp, "on: slow, inputs: {recipe: {within: 1h}}")[:]["recipe"].tolist() == [[7]] * 10


def test_streams_that_never_meet_are_an_error_and_not_an_empty_dataset(ramp):
    with pytest.raises(sensorio.AlignError, match="do not overlap"):
        dataset_of(ramp, "on: slow, inputs: {fast: {within: 1s}}", {"fast": "clock: {shift: 1h}"})


@pytest.mark.parametrize(
    "clock", ["shift: 5s, drift: 1000", "zero: 2026-03-01T08:00:00Z, drift: -400", "fit: [[0s, 7s], [10s, 17.001s]]"]
)
def test_streams_of_one_clock_take_one_correction(ramp, clock):
    write_csv(ramp / "slow.csv", [500, 900], w=[0, 1])
    streams = {"fast": f"clock: {{{clock}}}", "slow": "clock: {same_as: fast}"}
    batch = dataset_of(ramp, "on: slow, inputs: {fast: {match: nearest, within: 1ns}}", streams)[:]
    assert (batch["fast"].tolist(), bool(batch["time"][0] > 5000 * MS)) == ([[500], [900]], True)
