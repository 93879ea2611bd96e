import pickle

import numpy as np
import pytest
import torch
from PIL import Image

import sensorio
from sensorio import SpecError
from sensorio.base.errors import UsageError
from sensorio.torch import SampleDataset
from sensorio.torch.images import ImageDataset
from tests.recording.signal_support import MS, write_csv, write_recording

SAMPLE = (
    "on: a, within: 5ms, inputs: {a: {columns: [at], window: 3}, b: {columns: [at], match: previous, within: 9ms}}, "
    "targets: {y: {stream: b, columns: [at]}}"
)
SPLIT = "split: {by: time, train: 0.5, val: 0.5}"
ALL = [{"noise": {"std": 0.5, "p": 0.7}}, {"time_shift": {"by": "40ms"}}, {"sensor_dropout": {"p": 0.2}}]


@pytest.fixture
def open_set(tmp_path):
    """Each row holds its own time, in milliseconds."""
    for name, step in (("a", 10), ("b", 2)):
        write_csv(tmp_path / f"{name}.csv", times := np.arange(0, 4000, step), at=times + 0.0)

    def open_set(rest="", sample=SAMPLE, copies=1, **options):
        return SampleDataset([write_recording(tmp_path, sample, rest=rest)] * copies, **options)

    return open_set


def same(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    return torch.equal(first, second)


def lags(dataset, name):
    batch = dataset[:]
    return (batch[name].flatten(1)[:, -1] - batch["time"] // MS).numpy()


def test_a_sample_depends_only_on_seed_epoch_and_index(open_set):
    dataset = open_set(augment=ALL, copies=2)
    whole, order = dataset[:], np.random.default_rng(0).permutation(len(dataset))[:50]
    assert same(dataset[order]["a"], whole["a"][order])
    assert same(dataset[7]["b"], whole["b"][7])
    assert same(pickle.loads(pickle.dumps(dataset))[:], whole)
    assert same(next(iter(torch.utils.data.DataLoader(dataset, 40)))["a"], whole["a"][:40])
    assert not same(*whole["a"].chunk(2))
    assert not same(open_set(augment=ALL, copies=2, seed=1)[:], whole)
    dataset.set_epoch(1)
    assert not same(dataset[:], whole)


@pytest.mark.parametrize(
    ("rest", "options", "changed"),
    [
        pytest.param(SPLIT, {"split": "train"}, True, id="train"),
        pytest.param(SPLIT, {"split": "val"}, False, id="val"),
        pytest.param(SPLIT, {"split": "val", "augment": ALL}, False, id="val-asked"),
        pytest.param(SPLIT, {}, False, id="all-splits"),
        pytest.param("", {}, True, id="no-split-declared"),
        pytest.param("split: train", {}, True, id="wholly-train"),
        pytest.param("split: test", {}, False, id="wholly-test"),
    ],
)
def test_only_training_samples_change(open_set, rest, options, changed):
    declared = f"{rest}\naugment: [noise: {{std: 1}}]"
    assert same(open_set(declared, **options)[:], open_set(declared, **options | {"augment": False})[:]) != changed


def test_noise_is_in_physical_units_and_spares_statistics_and_targets(open_set):
    sample = SAMPLE.replace("window: 3", "window: 20, normalize: standard")
    plain, noisy = (
        open_set("split: train", sample=sample),
        open_set("split: train", sample=sample, augment=[{"noise": {"std": 30, "inputs": "a"}}]),
    )
    noise = noisy.statistics.restore("a", noisy[:]["a"]) - plain.statistics.restore("a", plain[:]["a"])
    assert noisy.statistics == plain.statistics
    assert (noise.mean(), noise.std()) == pytest.approx((0, 30), abs=1)
    assert (abs(noise) > 60).mean() == pytest.approx(0.0455, abs=0.01)
    assert abs(np.corrcoef(noise[..., 0].T) - np.eye(20)).max() < 0.25
    assert same(noisy[:]["y"], plain[:]["y"])
    assert same(noisy[:]["b"], plain[:]["b"])


def test_noise_leaves_codes(tmp_path):
    write_csv(tmp_path / "a.csv", range(9), speed=np.ones(9), gear=[3] * 9)
    path = write_recording(tmp_path, "on: a, inputs: {a: [speed, gear]}", {"a": "codes: [gear]"})
    values = SampleDataset(path, augment=[{"noise": {"std": 1}}])[:]["a"]
    assert (values != torch.tensor([1, 3])).all(dim=0).tolist() == [True, False]


@pytest.mark.parametrize(("causal", "latest"), [("false", 40), ("true", 0)])
def test_a_time_shift_moves_inputs_together_and_no_target(open_set, causal, latest):
    dataset = open_set(f"causal: {causal}", augment=[{"time_shift": {"by": "40ms"}}])
    ours, theirs = lags(dataset, "a"), lags(dataset, "b")
    assert (ours.min(), ours.max()) == (-40, latest)
    assert abs(ours - theirs).max() <= 7
    assert theirs.max() <= latest
    assert not lags(dataset, "y").any()
    assert dataset[:]["valid"]["a"].all()


def test_a_time_shift_stays_in_its_split_and_out_of_excluded_intervals(open_set):
    options = {"sample": SAMPLE + ", exclude: [{from: 1s, to: 1.2s}]", "split": "train"}
    rest = "split: {by: time, val: 0.1, train: 0.5, test: 0.4}"
    plain, dataset = open_set(rest, **options)[:], open_set(rest, augment=[{"time_shift": {"by": "500ms"}}], **options)
    for epoch in range(5):
        dataset.set_epoch(epoch)
        read = torch.cat([dataset[:][name].flatten() for name in "ab"])
        assert plain["a"].min() <= read.min() < read.max() <= plain["a"].max()
        assert not ((read >= 1000) & (read <= 1200)).any()
        assert np.mean(lags(dataset, "b") != 0) > 0.5


def test_an_aligned_result_can_be_augmented():
    times = np.arange(0, 400, 10)
    aligned = sensorio.align({"a": sensorio.Table.from_columns({"at": times + 0.0}, time=times * MS)}, on="a")
    dataset = SampleDataset(aligned, inputs={"a": ["at"]}, augment=[{"time_shift": {"by": ["-20ms", "-20ms"]}}])
    assert lags(dataset, "a").tolist() == [0, 0, *[-20] * 38]


def test_a_dropped_signal_is_zero_and_not_valid(open_set):
    plain, batch = open_set()[:], open_set(augment=[{"sensor_dropout": {"p": 0.25}}])[:]
    kept = batch["valid"]["a"]
    assert kept.float().mean() == pytest.approx(0.75, abs=0.07)
    assert same(batch["a"], plain["a"] * kept[..., None])
    assert (batch["age"]["a"][~kept] == -(2**63)).all()
    assert not same(kept[:, 0], batch["valid"]["b"])
    assert batch["valid"]["y"].all()


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        pytest.param("augment: [noise: {std: 1, inputs: [y]}]", "not targets, and 'y' is not one", id="noisy-target"),
        pytest.param("augment: [time_shift: {by: 1ms, inputs: y}]", "'y' is not one", id="shifted-target"),
        pytest.param("causal: true\naugment: [time_shift: {by: [0ms, 5ms]}]", "into the future", id="causal"),
        pytest.param("augment: [noise: {std: [1, 2]}]", "one for each channel of 'a'", id="channels"),
        pytest.param("augment:\n  - flip\n", r"drive.yaml:7:5: the augmentation 'flip' is for images", id="place"),
    ],
)
def test_refusals(open_set, rest, message):
    with pytest.raises(SpecError, match=message):
        open_set(rest)


def test_steps_for_a_mix_of_splits_or_of_lists_are_refused(open_set, tmp_path):
    with pytest.raises(UsageError, match="pass split='train'"):
        open_set(SPLIT, augment=ALL)
    paths = [
        write_recording(tmp_path, SAMPLE, rest=f"augment: [noise: {{std: {own}}}]", name=f"{own}.yaml")
        for own in (1, 2)
    ]
    with pytest.raises(UsageError, match="differ in 'augment'"):
        SampleDataset(paths)


@pytest.fixture
def photos(tmp_path):
    """Each photo is a class of its own, and has its number times 20 in every pixel."""
    for number in range(10):
        (tmp_path / str(number)).mkdir()
        Image.new("RGB", (32, 24), (20 * number,) * 3).save(tmp_path / f"{number}/photo{number}.png")
    return tmp_path


def test_mixes_draw_only_from_the_training_split(photos):
    steps = [{"mosaic": {"epochs": {"until": 3}}}, {"mixup": {"p": 0.5, "epochs": {"until": 3}}}]
    options = {"shares": {"train": 0.5, "val": 0.5}, "weights": True, "dtype": "uint8", "augment": steps}
    train, val = (ImageDataset(photos, photos, split=split, **options) for split in ("train", "val"))
    for epoch in range(4):
        train.set_epoch(epoch)
        batch = train[:]
        assert not (batch["labels"].sum(dim=0) * val[:]["labels"].sum(dim=0)).any()
        assert (batch["labels"].max(dim=1).values == 1).all() == (epoch == 3)
        np.testing.assert_allclose(
            batch["image"].float().mean((1, 2, 3)), batch["labels"] @ torch.arange(0.0, 200, 20), atol=0.51
        )
    with pytest.raises(SpecError, match="give 'labels' weights: true"):
        ImageDataset(photos, photos, augment=["mixup"])


def test_workers_give_the_same_pictures(photos):
    dataset = ImageDataset(photos, augment=["mosaic", "rotate", "hsv", {"crop": {"size": "16x16"}}, "erase"])
    expected = dataset[:]["image"]
    loader = dataset.loader(3, num_workers=2, timeout=20)
    assert same(torch.cat([batch["image"] for batch in loader]), expected)
    assert expected.shape == (10, 3, 16, 16)
