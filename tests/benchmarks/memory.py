"""A recording larger than the memory allowed, and the memory of DataLoader workers. This needs Linux and 6 GB of disk."""

import multiprocessing
import os
import re
import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from sensorio.base.mapped import blocks
from tests.benchmarks.harness import MB, row

RECORD = np.dtype([("t", "<i8"), ("x", "<f4", 13), ("y", "<f4")])
SIZE = 2_000_000_000
LIMIT = 1_000_000_000

SPEC = """
sensorio: 1
name: rig
endian: little
layout: packed
fields: [t: {type: i64, unit: ms}, x: {type: f32, count: 13}, y: f32]
time: t
"""
RECORDING = """
sensorio: 1
streams:
  rig: {path: rig.bin, spec: rig.yaml}
sample:
  on: rig
  inputs:
    x: {stream: rig, columns: [x], within: 1ms, window: 2, normalize: standard}
  targets:
    y: {stream: rig, columns: [y], within: 1ms}
split: {by: time, train: 0.9, val: 0.1}
"""


def write_recording(folder, rows):
    """Give a recording with a row each millisecond, in which y is the sum of x."""
    folder.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    with (folder / "rig.bin").open("wb") as file:
        for part in blocks(rows):
            records = np.empty(part.stop - part.start, RECORD)
            records["t"], records["x"] = np.arange(part.start, part.stop), random.random((len(records), 13), "f4")
            records["y"] = records["x"].sum(axis=1)
            records.tofile(file)
    (folder / "rig.yaml").write_text(SPEC)
    (folder / "recording.yaml").write_text(RECORDING)
    return folder / "recording.yaml"


def private_memory():
    """Give the bytes that this process alone holds, and that no file backs."""
    total = 0
    for mapping in re.split(r"\n(?=[0-9a-f]+-)", Path("/proc/self/smaps").read_text()):
        sizes = dict(re.findall(r"(Private_Dirty|Anonymous):\s+(\d+)", mapping))
        total += 1024 * min(map(int, sizes.values()))
    return total


def with_memory(batch):
    return batch, os.getpid(), private_memory()


def _train(recording):
    import torch

    from sensorio.torch import SampleDataset

    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT, LIMIT))
    start = time.perf_counter()
    dataset = SampleDataset(recording, split="train", cache=True)
    opened = time.perf_counter() - start
    model = torch.nn.Linear(13, 1)
    optimiser = torch.optim.SGD(model.parameters(), 0.05)
    for _, batch in zip(range(300), dataset.loader(1024, shuffle=True), strict=False):
        loss = torch.nn.functional.mse_loss(model(batch["x"][:, -1]), batch["y"])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return opened, loss.item(), private_memory()


def run(folder):
    from sensorio.torch import SampleDataset

    recording = write_recording(folder, SIZE // RECORD.itemsize)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as limited:
        opened, loss, held = limited.submit(_train, recording).result()
    row(
        f"cache and train on {SIZE / 1e9:g} GB, limited to {LIMIT / 1e9:g} GB",
        f"{held / MB:.0f} MB",
        f"cached and opened in {opened:.0f} s; loss {loss:.1g}",
        target="trains",
        met=loss < 0.01,
    )
    dataset = SampleDataset(recording, split="train")
    row("private memory with no workers", f"{private_memory() / MB:.0f} MB")
    warnings.filterwarnings("ignore", "This DataLoader will create")  # Memory is measured here, not speed.
    for start in ("fork", "spawn"):
        for workers in (2, 4):
            options = {"num_workers": workers, "multiprocessing_context": start, "collate_fn": with_memory}
            batches = zip(range(100), dataset.loader(8192, shuffle=True, **options), strict=False)
            sizes = {process: size for _, (_, process, size) in batches}
            most = max(sizes.values())
            row(
                f"private memory of each of {workers} workers, {start}",
                f"{most / MB:.0f} MB",
                f"the recording {SIZE / MB:,.0f} MB",
                f"{most / SIZE:.2f}x",
            )
