"""Windows of rows stop at gaps and at breaks between files. Each row's value is its time in milliseconds."""

import numpy as np
import pytest

import sensorio
from sensorio.alignment.gaps import rows_after_gaps, typical_period
from sensorio.torch import SampleDataset
from tests.recording.signal_support import MS, dataset_of, write_csv

STEADY = np.arange(0, 200, 10)


def recording(folder, streams, sample):
    (folder / "r.yaml").write_text(f"sensorio: 1\nstreams: {{{streams}}}\nsample: {{{sample}}}\n")
    return folder / "r.yaml"


def ends(dataset):
    return (dataset[:]["time"] // MS).tolist()


@pytest.mark.parametrize(
    ("pause", "keys", "lost"),
    [
        pytest.param(30, "", 0, id="two-lost-rows"),
        pytest.param(1000, "", 3, id="gap"),
        pytest.param(1000, "aggregate: mean", 3, id="aggregate"),
        pytest.param(1000, "max_gap: 1s", 0, id="allowed"),
        pytest.param(1000, "max_gap: none", 0, id="any"),
        pytest.param(30, "max_gap: 15ms", 3, id="strict"),
    ],
)
def test_a_window_stops_at_a_gap(tmp_path, pause, keys, lost):
    after = STEADY + 190 + pause
    write_csv(tmp_path / "a.csv", [*STEADY, *after], v=[*STEADY, *after])
    assert ends(dataset_of(tmp_path, f"on: a, inputs: {{a: {{window: 4, {keys}}}}}")) == [*STEADY[3:], *after[lost:]]


def test_masked_and_aligned_windows_lack_the_steps_before_a_gap(tmp_path):
    ms = np.append(STEADY, STEADY + 5000)
    write_csv(tmp_path / "a.csv", ms, v=ms)
    aligned = sensorio.align({"a": sensorio.Table.from_columns({"v": ms}, time=ms * MS)}, on="a")
    for dataset in (
        dataset_of(tmp_path, "on: a, incomplete: mask, inputs: {a: {window: 4}}"),
        SampleDataset(aligned, window=4, incomplete="mask"),
    ):
        assert dataset[21]["valid"]["a"].tolist() == [False, False, True, True]
        np.testing.assert_array_equal(dataset[21]["a"][:, 0], [np.nan, np.nan, 5000, 5010])
    assert len(SampleDataset(aligned, inputs={"a": {"window": 4, "max_gap": "none"}})) == 37


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize(("start", "lost"), [pytest.param(200, 0, id="rotated"), pytest.param(220, 3, id="break")])
def test_a_window_stops_between_files_unless_they_run_on(tmp_path, start, lost, cache):
    for name, ms in (("1.csv", STEADY), ("2.csv", STEADY + start)):
        write_csv(tmp_path / name, ms, v=ms)
    dataset = SampleDataset(recording(tmp_path, "a: '*.csv'", "on: a, inputs: {a: {window: 4}}"), cache=cache)
    assert ends(dataset) == [*STEADY[3:], *(STEADY + start)[lost:]]


def test_files_with_no_times_do_not_run_on_unless_asked(tmp_path):
    for name in "12":
        (tmp_path / f"{name}.csv").write_text("v\n" + f"{name}\n" * 3)
    streams = "a: {path: '*.csv', time: none}"
    dataset = SampleDataset(recording(tmp_path, streams, "on: a, inputs: {a: {window: 3}}"))
    assert dataset[:]["a"][..., 0].tolist() == [[1, 1, 1], [2, 2, 2]]
    assert len(SampleDataset(recording(tmp_path, streams, "on: a, inputs: {a: {window: 3, max_gap: none}}"))) == 4
    with pytest.raises(sensorio.AlignError, match="max_gap"):
        SampleDataset(recording(tmp_path, streams, "on: a, inputs: {a: {window: 4}}"))


def test_sweeps_stop_at_a_gap(tmp_path):
    ms = [*range(0, 1000, 100), *range(1700, 2000, 100)]
    for time in ms:
        np.ones((1, 4), "f4").tofile(tmp_path / f"{time}.bin")
    streams = "c: {path: '*.bin', spec: kitti-lidar, times: {from: filename, unit: ms}}"
    rig = "transforms: [{from: lidar, to: world, translation: [0, 0, 0], quaternion_xyzw: [0, 0, 0, 1]}]"
    for keys, expected in (("", [*ms[1:10], *ms[11:]]), ("max_gap: 1s", ms[1:])):
        path = recording(tmp_path, streams, f"on: c, inputs: {{c: {{sweeps: 2, fixed: world, {keys}}}}}")
        path.write_text(path.read_text() + rig)
        assert ends(SampleDataset(path)) == expected


@pytest.mark.parametrize("live", [False, True])
def test_events_have_no_gaps_but_a_wild_one(live):
    steps = np.random.default_rng(0).exponential(1e9, 5000).astype(np.int64)
    steps[3000] = 10**14
    assert rows_after_gaps(np.cumsum(steps), steps[:0], None, live=live).tolist() == [3000]


def test_the_gaps_of_a_live_stream_never_change_as_it_grows():
    steps = np.random.default_rng(1).choice([10, 11, 12, 900], 300, p=[0.3, 0.3, 0.3, 0.1])
    steps[:9] = 10, 10, 900, 10, 10, 10, 10, 10, 10
    times = np.cumsum(steps)
    whole = rows_after_gaps(times, steps[:0], None, live=True)
    assert whole[0] == 2
    for count in range(9, len(times)):
        assert rows_after_gaps(times[:count], steps[:0], None, live=True).tolist() == whole[whole < count].tolist()


@pytest.mark.parametrize(
    ("times", "period"), [([], None), ([5, 5], None), ([0, 0, 7, 14, 900], 7), (np.arange(100_000) * 3, 3)]
)
def test_typical_period(times, period):
    assert typical_period(np.array(times, np.int64)) == period
