"""Datasets of several recordings: what may be shared between splits, what must agree, and runs with no sample."""

import shutil

import cv2
import numpy as np
import pytest

import sensorio
from sensorio.recording.samples.samples import Samples
from tests.recording.signal_support import write_csv

ON_LOG = "on: log, inputs: {log: [x]}"
WHOLE = ("split: train", "split: val")


def samples_of(folder, streams, sample=ON_LOG, rests=("", ""), split=None):
    """Make one recording for each entry of `streams`."""
    recordings = []
    for name, listed, rest in zip("ab", streams, rests, strict=True):
        (folder / f"{name}.yaml").write_text(f"sensorio: 1\nstreams: {{{listed}}}\nsample: {{{sample}}}\n{rest}")
        recordings.append(sensorio.Recording(folder / f"{name}.yaml"))
    return Samples.of(recordings, split)


@pytest.fixture
def logs(tmp_path):
    """Logs 1 to 3 follow each other, and are of one size."""
    for number in (1, 2, 3):
        rows = 100 * number + np.arange(100)
        write_csv(tmp_path / f"{number}.csv", rows, x=rows, unit=rows % 2)
    write_csv(tmp_path / "weather.csv", np.arange(400), rain=np.arange(400))
    shutil.copy(tmp_path / "1.csv", tmp_path / "copy.csv")
    (tmp_path / "link.csv").symlink_to("1.csv")
    return tmp_path


@pytest.mark.parametrize(
    ("streams", "rests"),
    [
        pytest.param(("log: 1.csv", "log: ./1.csv"), WHOLE, id="same-file"),
        pytest.param(("log: 1.csv", "log: link.csv"), WHOLE, id="link"),
        pytest.param(("log: 1.csv", "log: copy.csv"), WHOLE, id="copy"),
        pytest.param(("log: '[12].csv'", "log: '[23].csv'"), WHOLE, id="patterns"),
        pytest.param(("log: 1.csv", "log: {path: 1.csv, clock: {shift: 1h}}"), WHOLE, id="shifted"),
        pytest.param(("log: 1.csv", "log: {path: 1.csv, where: {unit: 0}}"), WHOLE, id="some-rows"),
        pytest.param(
            ("log: 1.csv", "log: copy.csv"),
            ("split: {by: time, train: 0.8, val: 0.2}", "split: {by: time, train: 0.5, val: 0.5}"),
            id="other-borders",
        ),
        pytest.param(
            ("log: 1.csv", "log: 1.csv"),
            ("split: {by: time, train: 0.8, val: 0.2}", "split: test"),
            id="part-and-whole",
        ),
    ],
)
@pytest.mark.parametrize("sample", [ON_LOG, "every: 2ms, within: 2ms, inputs: {log: [x]}"])
def test_the_same_rows_cannot_be_in_two_splits(logs, streams, rests, sample):
    with pytest.raises(sensorio.UsageError, match="would put the same data in both"):
        samples_of(logs, streams, sample, rests, "train")


@pytest.mark.parametrize(
    ("streams", "sample", "rests", "count"),
    [
        pytest.param(("log: 1.csv", "log: 2.csv"), ON_LOG, WHOLE, 100, id="equal-sizes"),
        pytest.param(
            ("log: 1.csv, weather: weather.csv", "log: 2.csv, weather: weather.csv"),
            "on: log, inputs: {log: [x], weather: {within: 1ms}}",
            WHOLE,
            100,
            id="one-weather-table",
        ),
        pytest.param(
            ("log: {path: 1.csv, where: {unit: 0}}", "log: {path: 1.csv, where: {unit: 1}}"),
            ON_LOG,
            WHOLE,
            50,
            id="units",
        ),
        pytest.param(
            ("log: 1.csv, weather: weather.csv", "log: 2.csv, weather: weather.csv"),
            "on: log, inputs: {weather: {within: 1ms}}, targets: {log: [x]}",
            WHOLE,
            100,
            id="other-times-of-one-input",
        ),
        pytest.param(
            ("log: 1.csv", "log: 1.csv"), ON_LOG, ["split: {by: time, train: 0.8, val: 0.2}"] * 2, 40, id="same-borders"
        ),
    ],
)
def test_files_may_be_shared_if_the_samples_are_not(logs, streams, sample, rests, count):
    assert len(samples_of(logs, streams, sample, rests, "val")) == count


def test_images_are_compared_one_by_one_but_blank_frames_are_no_leak(tmp_path):
    for folder, levels in (("a", (0, 0, 1)), ("b", (0, 0, 2)), ("c", (3, 1))):
        (tmp_path / folder).mkdir()
        for number, level in enumerate(levels):
            cv2.imwrite(str(tmp_path / folder / f"{number}.bmp"), np.full((64, 64, 3), level, np.uint8))
    sample = "on: front, inputs: {front: }"
    assert len(samples_of(tmp_path, ("front: a", "front: b"), sample, WHOLE, "val")) == 3
    with pytest.raises(sensorio.UsageError, match=r"c.1.bmp is the same as .*a.2.bmp"):
        samples_of(tmp_path, ("front: a", "front: c"), sample, WHOLE, "val")
    with pytest.raises(sensorio.UsageError, match=r"both read .*0.bmp"):
        samples_of(tmp_path, ("front: a", "front: a/0*"), sample, WHOLE, "val")


STEPS = np.arange(1000)


@pytest.mark.parametrize(
    ("ms", "window", "refused"),
    [
        pytest.param(STEPS * 10, "20", True, id="a-quarter"),
        pytest.param(STEPS * 2, "20", True, id="a-fifth-faster"),
        pytest.param(STEPS * 2.55, "20", False, id="drift"),
        pytest.param(STEPS * 2.5 + np.random.default_rng(0).uniform(-1, 1, 1000), "2", False, id="jitter"),
        pytest.param(np.floor(STEPS * 2.5), "2", False, id="coarse-stamps"),
        pytest.param(STEPS * 10, "{from: -40ms, to: 0ms, step: 10ms}, within: 10ms", False, id="in-time"),
    ],
)
def test_row_windows_need_one_rate(tmp_path, ms, window, refused):
    write_csv(tmp_path / "1.csv", STEPS * 2.5, x=STEPS)
    write_csv(tmp_path / "2.csv", ms, x=STEPS)
    arguments = tmp_path, ("log: 1.csv", "log: 2.csv"), f"on: log, inputs: {{log: {{window: {window}}}}}", WHOLE, "val"
    if refused:
        with pytest.raises(sensorio.SpecError, match=r"400 Hz in .*a.yaml.*a window in time"):
            samples_of(*arguments)
    else:
        assert len(samples_of(*arguments)) > 950


@pytest.mark.parametrize(("rows", "cause"), [(5, "all 5 samples are incomplete"), (0, "stream 'log' has no rows")])
def test_a_run_with_no_sample_is_skipped_unless_a_split_needs_it(logs, rows, cause):
    write_csv(logs / "short.csv", np.arange(rows), x=np.arange(rows))
    streams, sample = ("log: short.csv", "log: 1.csv"), "on: log, inputs: {log: {columns: x, window: 10}}"
    with pytest.warns(sensorio.SensorioWarning, match=rf"skipped 1 recording .*\n.*a.yaml: {cause}") as warned:
        samples = samples_of(logs, streams, sample)
    assert (len(samples), len(warned), samples.counts["skipped"]) == (91, 1, {str(logs / "a.yaml"): 1})
    assert samples.batch(np.array([0]))["log"].ravel().tolist() == list(range(100, 110))
    with pytest.raises(sensorio.AlignError, match=f"a.yaml: {cause}"):
        samples_of(logs, streams, sample, WHOLE, "train")
    with pytest.raises(sensorio.AlignError, match=f"a.yaml: {cause}"):
        samples_of(logs, streams, sample.replace("window", "normalize: standard, window"), WHOLE, "val")
