import datetime
import itertools
import json
import multiprocessing
import os
import pickle
import shutil
import sys

import numpy as np
import pytest
import torch

import sensorio
from sensorio.torch import SampleDataset
from tests.benchmarks.memory import RECORD, with_memory, write_recording

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and names the loopback interface"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:This DataLoader will create"),
]

LARGE, BATCH = 600_000, 10_000


def cached_and_not(folder, rows):
    path = write_recording(folder, rows)
    return SampleDataset([sensorio.Recording(path, cache=cache) for cache in (True, False)], split="train")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return cached_and_not(tmp_path_factory.mktemp("large"), LARGE)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """It has clouds too, of 1 to 20 points."""
    path = write_recording(folder := tmp_path_factory.mktemp("small"), 2100)
    for number in range(1, 21):
        np.full((number, 4), number, "<f4").tofile(folder / f"scan{100 * number}.bin")
    lidar = "  lidar: {path: 'scan*.bin', spec: kitti-lidar, times: {from: filename, unit: ms}}\n"
    text = path.read_text().replace(
        "sample:\n  on: rig\n  inputs:\n", lidar + "sample:\n  on: lidar\n  inputs:\n    lidar:\n"
    )
    path.write_text(text)
    return SampleDataset([sensorio.Recording(path, cache=cache) for cache in (True, False)])


class Both(torch.utils.data.Dataset):
    """Lets one set of workers, which are slow to start, serve two datasets."""

    def __init__(self, small, large):
        self.small, self.large = small, large

    def __len__(self):
        return 6

    def __getitem__(self, number):
        for first in range(number * BATCH, len(self.large), len(self) * BATCH):
            batch = self.large[first : first + BATCH]
        return {"small": self.small[number :: len(self)], "large": batch}


def through_workers(dataset, start, workers):
    options = {"num_workers": workers, "multiprocessing_context": start, "collate_fn": with_memory, "timeout": 120}
    results = list(torch.utils.data.DataLoader(dataset, batch_size=None, **options))
    return [batch for batch, _, _ in results], max(size for _, _, size in results)


@pytest.mark.parametrize(("start", "workers"), [("fork", 2), ("spawn", 1)])
def test_workers_give_the_same_batches_and_hold_no_copy_of_the_data(small, large, tmp_path, start, workers):
    both = Both(small, large)
    batches, with_large = through_workers(both, start, workers)
    torch.testing.assert_close(batches, [both[number] for number in range(len(both))], rtol=0, atol=0)
    _, with_little = through_workers(Both(small, cached_and_not(tmp_path, 6 * BATCH)), start, 1)
    assert with_large - with_little < LARGE * RECORD.itemsize / 2


def test_a_shuffled_loader_is_the_same_with_workers(small):
    def two_epochs(workers):
        small.set_epoch(0)
        loader = small.loader(7, shuffle=True, seed=3, num_workers=workers, persistent_workers=workers > 0)
        return [list(loader), list(loader)]

    alone, helped = two_epochs(0), two_epochs(2)
    torch.testing.assert_close(helped, alone, rtol=0, atol=0)
    assert alone[0][0]["time"].tolist() != alone[1][0]["time"].tolist()


def test_a_plain_pickle_needs_no_files(tmp_path):
    dataset = cached_and_not(tmp_path / "gone", 5000)
    data, expected = pickle.dumps(dataset), dataset[:]
    shutil.rmtree(tmp_path / "gone")
    torch.testing.assert_close(pickle.loads(data)[:], expected, rtol=0, atol=0)


def train(rank, recording):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = torch.distributed.FileStore(str(recording.with_name("store")), 2)
    torch.distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=datetime.timedelta(seconds=60)
    )
    dataset = SampleDataset(recording, cache=True)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(13, 1))
    loader, epochs = dataset.loader(8, shuffle=True), [[], []]
    for seen in epochs:
        for batch in loader:
            torch.nn.functional.mse_loss(model(batch["x"][:, -1]), batch["y"]).backward()
            seen += (batch["time"] // 10**6).tolist()
    result = {"epochs": epochs, "gradient": model.module.weight.grad.tolist()}
    recording.with_name(f"{rank}.json").write_text(json.dumps(result))
    torch.distributed.destroy_process_group()


def test_two_ranks_build_one_cache_and_see_each_sample_once_an_epoch(tmp_path):
    # The first row has no window. The other 33 would make three batches for one rank, and two for the other.
    recording = write_recording(tmp_path, 34)
    ranks = [multiprocessing.get_context("spawn").Process(target=train, args=(rank, recording)) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
        rank.kill()
    assert [rank.exitcode for rank in ranks] == [0, 0]
    results = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for epoch in range(2):
        assert sorted(itertools.chain(*(result["epochs"][epoch] for result in results))) == list(range(1, 34))
    assert results[0]["epochs"][0] != results[0]["epochs"][1]
    assert results[0]["gradient"] == results[1]["gradient"]
    assert len(list(tmp_path.glob("recording.cache/*/*/manifest.json"))) == 1
