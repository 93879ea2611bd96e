"""Inputs that could give a plausible wrong number, or read what they should not."""

import math

import numpy as np
import pytest
import torch

import sensorio
from sensorio.base.errors import UsageError
from sensorio.torch import SampleDataset, collate
from tests.recording.signal_support import MS, dataset_of, write_csv, write_recording
from tests.recording.stream_support import write_images

HALVES = "split: {by: time, train: 0.5, val: 0.5}"


@pytest.mark.parametrize(
    ("unit", "turn"),
    [
        ("degheading", 360),
        ("deglongitude", 360),
        ("Deg", 360),
        ("cdeg", 36_000),
        ("0.01 deg", 36_000),
        ("degE7", 3_600_000_000),
        ("radians", math.tau),
        ("mrad", 1000 * math.tau),
        ("degC", None),
        ("cdegC", None),
        ("deg/s", None),
    ],
)
def test_angles_go_the_short_way_in_any_unit(tmp_path, unit, turn):
    whole = turn or 360
    write_csv(tmp_path / "a.csv", [0, 10], yaw=[0.98 * whole, 0.04 * whole])
    inputs = "x: {stream: a, at: -5ms, match: linear}, y: {stream: a, window: 2, aggregate: mean}"
    sample = dataset_of(tmp_path, f"on: a, within: 9ms, inputs: {{{inputs}}}", {"a": f"units: {{yaw: {unit}}}"})[0]
    np.testing.assert_allclose([sample["x"].item(), sample["y"].item()], (0.01 if turn else 0.51) * whole, rtol=1e-6)


@pytest.mark.parametrize(
    ("z", "w", "mean"),
    [([0.6, -0.8], [0.8, -0.6], [-(0.5**0.5), -(0.5**0.5)]), ([6, -8], [8, -6], [-1, 1])],
    ids=["rotations", "other-numbers"],
)
def test_the_mean_of_quaternions_survives_a_change_of_sign(tmp_path, z, w, mean):
    write_csv(tmp_path / "a.csv", [0, 10], v=[1, 2], qx=[0, 0], qy=[0, 0], qz=z, qw=w)
    sample = dataset_of(tmp_path, "on: a, inputs: {a: {window: 2, aggregate: mean}}")[0]
    np.testing.assert_allclose(sample["a"], [1.5, 0, 0, *mean], rtol=1e-6)


@pytest.mark.parametrize("window", ["{from: 0ms, to: 0ms, step: 1ms}", "{from: -10ms, to: 0ms}, aggregate: max"])
def test_a_causal_sample_reads_no_later_row_that_has_its_own_time(tmp_path, window):
    write_csv(tmp_path / "a.csv", [0, 10, 10, 10, 20], v=[1, 2, 3, 4, 5])
    dataset = dataset_of(tmp_path, f"on: a, causal: true, within: 10ms, inputs: {{a: {{window: {window}}}}}")
    assert dataset[:]["a"].flatten().tolist() == [1, 2, 3, 4, 5]


def test_rows_paired_by_index_are_split_and_excluded_with_their_samples(tmp_path):
    write_csv(tmp_path / "a.csv", np.arange(0, 110, 10), v=np.arange(11))
    write_csv(tmp_path / "b.csv", np.arange(5000, 5011), w=np.arange(11))
    sample = "on: a, inputs: {b: {match: index, window: 2}}"
    train, val = (dataset_of(tmp_path, sample, rest=HALVES, split=name)[:]["b"] for name in ("train", "val"))
    assert (train.unique().tolist(), val.unique().tolist()) == ([0, 1, 2, 3, 4, 5], [6, 7, 8, 9, 10])
    kept = dataset_of(tmp_path, sample + ", exclude: [{from: 29ms, to: 81ms}]")
    assert (kept[:]["time"] // MS).tolist() == [10, 20, 100]


def test_images_paired_by_index_are_split_with_their_samples(tmp_path):
    write_csv(tmp_path / "a.csv", np.arange(5000, 5040, 10), v=np.arange(4))
    write_images(tmp_path / "cam", [f"{number}.png" for number in range(4)])
    (path := tmp_path / "drive.yaml").write_text(
        "sensorio: 1\nstreams: {a: {path: a.csv}, cam: {path: cam, times: {rate: 10Hz}}}\n"
        f"sample: {{on: a, inputs: {{cam: {{match: index}}}}}}\n{HALVES}"
    )
    assert (SampleDataset(path, split="val")[:]["time"] // MS).tolist() == [5020, 5030]


@pytest.mark.parametrize(
    ("keys", "rest", "what"),
    [
        ("inputs: {a: {within: 1s, aggregate: mean, window: {from: -1s, to: 0s}}}", "", "the window of 'a'"),
        ("inputs: {a: }, exclude: [{from: 0s, to: 1s}]", "", "'exclude'"),
        ("inputs: {a: }", "split: {by: time, train: 0.5, val: 0.5, margin: 1s}", "'margin'"),
    ],
)
def test_durations_are_refused_on_a_stream_with_no_times(tmp_path, keys, rest, what):
    write_csv(tmp_path / "a.csv", [0, 10, 20], v=[1, 2, 3])
    with pytest.raises(sensorio.SpecError, match=f"{what} needs times, and 'a' has none"):
        dataset_of(tmp_path, f"on: a, {keys}", {"a": "time: none"}, rest)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["v1.0", "v1"], "[v1, v1.0]"),
        ([1.0, 0.5], "[0.5, 1.0]"),
        ([1.0, 0.5], "[0.5, 1]"),
        ([True, False], "[False, True]"),
    ],
)
def test_classes_are_found_as_they_are_spelled(tmp_path, cells, classes):
    write_csv(tmp_path / "a.csv", [0, 10], kind=cells)
    assert dataset_of(tmp_path, f"on: a, inputs: {{a: {{classes: {classes}}}}}")[:]["a"].tolist() == [[1], [0]]


def test_recordings_of_one_dataset_number_their_classes_alike(tmp_path):
    write_csv(tmp_path / "a.csv", [0, 10], kind=["walk", "run"])
    paths = [
        write_recording(tmp_path, f"on: a, inputs: {{a: {{classes: [{order}]}}}}", name=f"{order[0]}.yaml")
        for order in ("walk, run", "run, walk")
    ]
    with pytest.raises(UsageError, match=r"differ in a;.*classes"):
        SampleDataset(paths)


@pytest.fixture
def pairs(tmp_path):
    write_csv(tmp_path / "a.csv", [0, 10], v=[1, 3], w=[10, 30])
    return dataset_of(tmp_path, "on: a, inputs: {a: {normalize: standard}}", rest="split: train")


def test_a_prediction_is_restored_straight_from_a_model(pairs):
    assert pairs.statistics.restore("a", torch.ones(1, 2, requires_grad=True)).tolist() == [[3, 30]]


def test_a_loader_accepts_the_collate_that_it_does_not_need(pairs):
    assert next(iter(pairs.loader(2, collate_fn=collate)))["a"].tolist() == [[-1, -1], [1, 1]]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda pairs: pairs.statistics.restore("a", np.ones((5, 1))), "has 2 channels"),
        (lambda pairs: pairs.loader(None), "batch_size is None"),
        (lambda pairs: pairs.loader(2, batch_sampler=[[0]]), "use a stock DataLoader"),
        (lambda pairs: collate([(pairs[0], 1)]), "each a dict"),
        (lambda _: collate([]), "one or more samples"),
    ],
    ids=["channels", "batch-size", "sampler", "tuples", "no-samples"],
)
def test_misuse_is_explained(pairs, misuse, message):
    with pytest.raises(UsageError, match=message):
        misuse(pairs)


def test_a_loader_uses_up_torchs_random_numbers_as_a_stock_one_does(pairs):
    following = []
    for loader in (pairs.loader(2), torch.utils.data.DataLoader(pairs, 2)):
        torch.manual_seed(0)
        list(loader)
        following.append(torch.rand(1).item())
    assert following[0] == following[1]
