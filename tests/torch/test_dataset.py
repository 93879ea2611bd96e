import io

import numpy as np
import pytest
import pyubx2
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset

import sensorio
from sensorio.torch import SampleDataset

MS = 1_000_000
GRID = {"from": "-20ms", "to": "0ms", "step": "10ms"}


@pytest.fixture
def aligned():
    """`fast` holds its own time in ms, and minus that; `slow` is 3 ms after every second row of it."""
    t = np.arange(0, 100, 10)
    fast = sensorio.Table.from_columns(
        {"v": np.stack([t, -t], 1).astype(">i2"), "label": t // 50, "name": ["x"] * 10}, time=t * MS
    )
    slow = sensorio.Table.from_columns({"w": [0.5, 1.5, 2.5, 3.5, 4.5]}, time=(t[::2] + 3) * MS)
    return sensorio.align({"fast": fast, "slow": slow}, on="slow", within="9ms")


def test_defaults_take_every_number(aligned):
    dataset = SampleDataset(aligned)
    assert dataset.channels == {"fast": ["v[0]", "v[1]", "label"], "slow": ["w"]}
    sample = dataset[-1]
    assert (sample["time"].dtype, sample["fast"].dtype) == (torch.int64, torch.float32)
    assert (sample["time"], sample["fast"].tolist(), sample["slow"].tolist()) == (83 * MS, [80, -80, 1], [4.5])
    assert (sample["valid"]["fast"], sample["age"]["fast"], sample["age"]["slow"]) == (True, 3 * MS, 0)


@pytest.mark.parametrize(
    ("options", "values", "ages"),
    [
        pytest.param({"window": GRID}, [0, 10, 20], [3, 3, 3], id="grid"),
        pytest.param({"window": 3}, [0, 10, 20], [23, 13, 3], id="rows"),
        pytest.param({"window": GRID, "match": "linear"}, [3, 13, 23], [3, 3, 3], id="linear-grid"),
    ],
)
def test_windows_include_both_ends(aligned, options, values, ages):
    dataset = SampleDataset(aligned, inputs={"x": {"stream": "fast", "columns": ["v"], **options}})
    assert (len(dataset), dataset.dropped) == (4, 1)
    batch = dataset[[0, 3]]
    assert batch["x"].shape == (2, 3, 2)
    assert batch["x"][0].tolist() == [[v, -v] for v in values]
    assert batch["x"][1, :, 0].tolist() == [v + 60 for v in values]
    assert batch["age"]["x"][0].tolist() == [age * MS for age in ages]


@pytest.mark.parametrize("window", [GRID, 3])
def test_masked_samples_hold_nan(aligned, window):
    inputs = {"fast": ["v[1]"], "y": {"stream": "fast", "columns": "label", "dtype": "int64", "window": None}}
    sample = SampleDataset(aligned, inputs=inputs, window=window, incomplete="mask")[0]
    assert sample["valid"]["fast"].tolist() == [False, False, True]
    assert sample["fast"].isnan().flatten().tolist() == [True, True, False]
    assert (sample["y"].dtype, sample["y"].shape) == (torch.int64, (1,))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}])
def test_the_fast_loader_equals_a_stock_one(aligned, options):
    dataset = SampleDataset(aligned, inputs={"fast": {"window": GRID}, "slow": None})
    fast, stock = dataset.loader(batch_size=3, **options), DataLoader(dataset, batch_size=3)
    assert isinstance(fast, DataLoader)
    assert len(fast) == 2
    torch.testing.assert_close(list(fast), list(stock), rtol=0, atol=0)


def test_stock_wrappers_work(aligned):
    dataset = SampleDataset(aligned)
    [batch] = DataLoader(ConcatDataset([Subset(dataset, [4, 1]), dataset]), batch_size=7)
    assert batch["slow"][:, 0].tolist() == [4.5, 1.5, 0.5, 1.5, 2.5, 3.5, 4.5]


def test_shuffling_covers_each_sample_once_and_follows_the_seed(aligned):
    def epochs():
        loader = SampleDataset(aligned).loader(2, shuffle=True, seed=3)
        return [torch.cat([batch["time"] for batch in loader]).tolist() for _ in range(4)]

    orders = epochs()
    assert all(sorted(order) == aligned.time.tolist() for order in orders)
    assert len(set(map(tuple, orders))) > 1
    assert orders == epochs()
    assert [len(batch["time"]) for batch in SampleDataset(aligned).loader(2, drop_last=True)] == [2, 2]


def test_narrowing_that_merges_values_warns():
    lat = 53.45 + np.arange(50) * 1e-7
    aligned = sensorio.align({"gnss": sensorio.Table.from_columns({"lat": lat}, time=np.arange(50))}, on="gnss")
    with pytest.warns(sensorio.SensorioWarning, match="float32 merges distinct values of lat"):
        SampleDataset(aligned)
    assert SampleDataset(aligned, dtype=torch.float64)[:]["gnss"][:, 0].tolist() == lat.tolist()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"window": 50}, "all 5 samples are incomplete in input 'fast'"),
        ({"window": {"from": "-25ms", "to": 0, "step": "10ms"}}, "whole steps"),
        ({"window": "1s"}, "a number of rows"),
        ({"inputs": {"fast": ["lable"]}}, "did you mean 'label'"),
        ({"inputs": {"fast": ["name"]}}, "no text"),
        ({"inputs": {"fast": {"colums": ["v"]}}}, "did you mean 'columns'"),
        ({"inputs": {"age": {"stream": "fast"}}}, "reserved"),
        ({"dtype": "int64"}, "does not fit int64"),
    ],
)
def test_refusals(aligned, options, words):
    with pytest.raises(sensorio.SensorioError, match=words):
        SampleDataset(aligned, **options)


def by_pyubx2(path, name):
    return [parsed for _, parsed in pyubx2.UBXReader(io.BytesIO(path.read_bytes())) if parsed.identity == name]


def test_windows_of_dop_aligned_to_pvt_in_a_real_log(shared_data):
    path = shared_data / "logs/ubx/mixed_nav.ubx"
    log = sensorio.read(path, "ubx")
    aligned = sensorio.align({"pvt": log["NAV-PVT"], "dop": log["NAV-DOP"]}, on="pvt", within="2s")
    window = {"from": "-3s", "to": "0s", "step": "1s"}
    dataset = SampleDataset(aligned, inputs={"pvt": ["gSpeed"], "dop": ["hDOP"]}, window=window, incomplete="mask")
    got = torch.cat([batch["dop"] for batch in dataset.loader(batch_size=8)])

    dops, fixes = by_pyubx2(path, "NAV-DOP"), by_pyubx2(path, "NAV-PVT")
    assert (len(dops), len(fixes)) == (17, 39)
    expected = [
        [
            [[np.nan, *(dop.hDOP for dop in dops if 0 <= fix.iTOW - back - dop.iTOW <= 2000)][-1]]
            for back in (3000, 2000, 1000, 0)
        ]
        for fix in fixes
    ]
    np.testing.assert_allclose(got, expected, rtol=1e-6)


def test_windows_of_attitude_in_a_real_log(shared_data):
    path = shared_data / "logs/ubx/sensor_fusion.ubx"
    aligned = sensorio.align({"att": sensorio.read_table(path, "ubx", message="NAV-ATT")}, on="att")
    dataset = SampleDataset(aligned, inputs={"att": ["roll", "pitch", "heading"]}, window=16)
    got = torch.cat([batch["att"] for batch in DataLoader(dataset, batch_size=64)])
    rows = [[message.roll, message.pitch, message.heading] for message in by_pyubx2(path, "NAV-ATT")]
    np.testing.assert_allclose(got, [rows[first : first + 16] for first in range(527 - 15)], rtol=1e-6)
