"""An aligned result and a recording of the same table take the same arguments, and give the same samples."""

import datetime

import numpy as np
import pytest
import torch

import sensorio
from sensorio.torch import SampleDataset

ROWS = 40


@pytest.fixture(params=["aligned", "recording"])
def source(request, tmp_path):
    """Row n is at n seconds, with x = n and y = 2 n. It is in a.csv up to 19, and then in b.csv."""
    for name, rows in (("a", range(20)), ("b", range(20, ROWS))):
        (tmp_path / f"{name}.csv").write_text("time_s,x,y\n" + "".join(f"{n},{n},{2 * n}\n" for n in rows))
    (tmp_path / "r.yaml").write_text("sensorio: 1\nstreams: {v: '*.csv'}\nsample: {on: v, inputs: {v: }}")
    recording = sensorio.Recording(tmp_path / "r.yaml")
    return recording if request.param == "recording" else sensorio.align({"v": recording["v"]}, on="v")


def test_window_dtype_and_incomplete(source):
    batch = SampleDataset(source, window=2, dtype=torch.float64, incomplete="mask")[:2]
    assert batch["v"].dtype == torch.float64
    np.testing.assert_equal(batch["v"].numpy(), [[[np.nan, np.nan], [0, 0]], [[0, 0], [1, 2]]])
    assert SampleDataset(source)[:]["v"].shape == (ROWS, 2)


def test_a_target_is_no_input_and_lies_in_the_future(source):
    later = {"stream": "v", "columns": "x", "at": datetime.timedelta(seconds=3), "within": "5s"}
    dataset = SampleDataset(source, targets={"now": {"stream": "v", "columns": ["y"]}, "later": later})
    assert dataset.channels["v"] == ["x"]
    assert [dataset[4][name].item() for name in ("v", "now", "later")] == [4, 8, 7]
    assert len(dataset) == ROWS - 1


def test_shares_split_by_time_and_statistics_come_from_training(source):
    options = {"inputs": {"v": {"columns": ["x"], "normalize": "minmax"}}, "shares": {"train": 0.75, "val": 0.25}}
    train, val = (SampleDataset(source, split=split, **options) for split in ("train", "val"))
    assert (len(train), val.statistics["v"]["max"].tolist()) == (30, [29])
    np.testing.assert_allclose(val[:]["v"].flatten(), np.arange(30, ROWS) / 29, rtol=1e-6)


def test_one_seed_is_one_order(source):
    [batch] = SampleDataset(source).loader(ROWS, shuffle=True, seed=5)
    assert batch["v"][:, 0].tolist() == np.random.default_rng([5, 0]).permutation(ROWS).tolist()


def test_a_shuffled_sample_is_traced(source):
    dataset = SampleDataset(source, window=3, with_index=True)
    [batch] = dataset.loader(ROWS, shuffle=True)
    for index, values in zip(batch["index"], batch["v"], strict=True):
        trace, row = dataset.trace(index), int(values[-1, 0])
        assert trace.time == row * 10**9
        if isinstance(source, sensorio.Recording):
            assert (trace.recording.name, trace.files["v"].name) == ("r.yaml", "a.csv" if row < 20 else "b.csv")
