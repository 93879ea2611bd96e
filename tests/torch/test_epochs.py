"""Epochs advance in any loop, each sample comes once in each, and one can be resumed in the middle."""

import io
import multiprocessing

import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, DataLoader, Subset, SubsetRandomSampler, WeightedRandomSampler

import sensorio
from sensorio.torch import SampleDataset

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will create")

COUNT = 50


def noisy(**options):
    """Sample n has the time n, and a value that shows the epoch."""
    table = sensorio.Table.from_columns({"v": np.zeros(COUNT)}, time=np.arange(COUNT))
    return SampleDataset(sensorio.align({"a": table}, on="a"), augment=[{"noise": {"std": 1}}], **options)


def values_in(epoch):
    dataset = noisy()
    dataset.set_epoch(epoch)
    return dataset[:]["a"].flatten().tolist()


def pairs_of(batches):
    return [
        pair for batch in batches for pair in zip(batch["time"].tolist(), batch["a"].flatten().tolist(), strict=True)
    ]


LOADERS = {
    "ours": lambda dataset: dataset.loader(8, shuffle=True),
    "ours-workers": lambda dataset: dataset.loader(8, shuffle=True, num_workers=2, persistent_workers=True),
    "stock": lambda dataset: DataLoader(dataset, 8, shuffle=True),
    "stock-workers": lambda dataset: DataLoader(dataset, 8, shuffle=True, num_workers=2),
    "stock-persistent": lambda dataset: DataLoader(dataset, 8, num_workers=2, persistent_workers=True),
    "stock-nested": lambda dataset: DataLoader(
        ConcatDataset([Subset(dataset, range(20)), Subset(dataset, range(20, COUNT))]), 8
    ),
}


@pytest.mark.parametrize("kept", [True, False], ids=["kept", "made-anew"])
@pytest.mark.parametrize("kind", LOADERS)
def test_each_pass_is_the_next_epoch(kind, kept):
    dataset = noisy()
    loader = LOADERS[kind](dataset)
    for epoch in range(3):
        batches = list(loader if kept else LOADERS[kind](dataset))
        assert sorted(pairs_of(batches)) == list(enumerate(values_in(epoch)))
        assert dataset.epoch == epoch


@pytest.mark.parametrize("kind", ["ours", "stock-persistent"])
def test_set_epoch_chooses_the_next_pass(kind):
    dataset = noisy()
    loader = LOADERS[kind](dataset)
    for epoch in (7, 7, 2):
        dataset.set_epoch(epoch)
        assert sorted(pairs_of(loader)) == list(enumerate(values_in(epoch)))


def run_one_epoch(dataset):
    assert sorted(pairs_of(dataset.loader(8))) == list(enumerate(values_in(0)))


def test_processes_that_inherit_a_dataset_count_apart():
    dataset = noisy()
    for _ in range(2):
        process = multiprocessing.get_context("fork").Process(target=run_one_epoch, args=(dataset,))
        process.start()
        process.join()
        assert process.exitcode == 0
    run_one_epoch(dataset)


def saved_and_loaded(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("stop", [0, 3, 7])
@pytest.mark.parametrize(
    "options",
    [
        pytest.param({}, id="in-order"),
        pytest.param({"shuffle": True}, id="torch-seed"),
        pytest.param({"shuffle": True, "seed": 4, "num_workers": 2}, id="workers"),
        pytest.param({"sampler": WeightedRandomSampler(range(COUNT), COUNT)}, id="weighted"),
    ],
)
def test_an_epoch_goes_on_from_its_state(options, stop):
    loader = noisy().loader(8, **options)
    list(loader)
    batches = iter(loader)
    for _ in range(stop):
        next(batches)
    state, random_state = saved_and_loaded(loader.state_dict()), torch.get_rng_state()
    rest = list(batches) or list(loader)
    resumed = noisy().loader(8, **options)
    resumed.load_state_dict(state)
    if stop in (0, 7):  # An epoch that has not begun follows torch's generator.
        torch.set_rng_state(random_state)
    assert (state["epoch"], state["done"]) == divmod(7 + stop, 7)
    assert pairs_of(resumed) == pairs_of(rest)
    assert len(pairs_of(resumed)) == COUNT


def test_the_middle_of_an_epoch_needs_the_same_batches():
    loader = noisy().loader(8)
    next(iter(loader))
    with pytest.raises(sensorio.UsageError, match=r"batch_size 8 to 4.*set_epoch\(0\)"):
        noisy().loader(4).load_state_dict(loader.state_dict())


def test_a_sampler_draws_as_in_a_stock_loader():
    def sampler():
        return WeightedRandomSampler(np.arange(COUNT) % 2, 30, generator=torch.Generator().manual_seed(1))

    ours, stock = noisy().loader(8, sampler=sampler()), DataLoader(noisy(), 8, sampler=sampler())
    assert len(ours) == 4
    assert [pairs_of(ours) for _ in range(2)] == [pairs_of(stock) for _ in range(2)]


@pytest.fixture
def as_rank(monkeypatch):
    def become(rank, ranks):
        for name, value in (("is_initialized", True), ("get_rank", rank), ("get_world_size", ranks)):
            monkeypatch.setattr(torch.distributed, name, lambda value=value: value)

    return become


@pytest.mark.parametrize(
    "options",
    [
        pytest.param(lambda rank: {}, id="in-order"),
        pytest.param(lambda rank: {"shuffle": True, "seed": rank}, id="other-seeds"),
        pytest.param(lambda rank: {"sampler": SubsetRandomSampler(range(COUNT)), "seed": rank}, id="sampler"),
    ],
)
def test_ranks_share_an_epoch_though_one_has_looked_at_a_batch(as_rank, options):
    loaders = [noisy(seed=rank).loader(4, **options(rank)) for rank in range(3)]
    as_rank(0, 3)
    next(iter(loaders[0]))
    for _ in range(2):
        times = []
        for rank, loader in enumerate(loaders):
            as_rank(rank, 3)
            batches = list(loader)
            assert len(batches) == len(loader) == 5
            times += [time for time, _ in pairs_of(batches)]
        assert sorted(times) == list(range(COUNT))


def test_a_transform_gets_each_sample_in_any_loader():
    dataset = noisy(with_index=True, transform=lambda sample: (sample["index"], sample["time"] * 2))
    for loader in (dataset.loader(COUNT), DataLoader(dataset, COUNT)):
        [(indices, doubled)] = loader
        assert (indices.tolist(), doubled.tolist()) == (list(range(COUNT)), list(range(0, 2 * COUNT, 2)))
    assert dataset[3] == (3, 6)
