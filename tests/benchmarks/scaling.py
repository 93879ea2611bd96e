"""Time and memory at ten times the size. Memory is the peak of what Python and numpy allocate; a mapped file is not in it."""

import tracemalloc

import numpy as np

import sensorio
from tests.benchmarks import frames, records, training
from tests.benchmarks.harness import MB, best_times, row

SMALL = 60_000_000
"""Larger than the processor's caches, so that both sizes run from memory."""


def of_records(folder, size):
    records.make(size).tofile(folder / "log")
    spec = sensorio.parse_spec(records.SPEC)
    return lambda: sensorio.read_table(folder / "log", spec).to_pandas()


def of_frames(folder, size, damage=lambda pairs: pairs):
    damage(frames.make(size)).tofile(folder / "log")
    return frames.reader(folder / "log", sensorio.parse_spec(frames.spec_text("fletcher8")))


def of_damaged_frames(folder, size):
    return of_frames(folder, size, frames.damaged)


def in_parts(folder, size):
    frames.make(size).tofile(folder / "log")
    return lambda: sum(part.report.total_bytes for part in sensorio.iter_read(folder / "log", "ubx"))


def of_cloud(folder, size):
    cloud = sensorio.PointCloud.from_xyz(np.random.default_rng(0).random((size // 12, 3), np.float32))
    sensorio.write_cloud(cloud, folder / "cloud.pcd", force=True)
    transform = sensorio.Transform.from_parts(source="a", target="b", roll_pitch_yaw=(1, 2, 3))
    return lambda: sensorio.read_cloud(folder / "cloud.pcd").transformed(transform)


def aligning(folder, size):
    random, count = np.random.default_rng(0), size // 24
    on, time = (np.cumsum(random.integers(1, 2000, count)) for _ in range(2))
    tables = {
        "on": sensorio.Table.from_columns({}, time=on),
        "imu": sensorio.Table.from_columns({"v": random.random(count)}, time=time),
    }
    return lambda: sensorio.align(tables, on="on", within="1us")["imu"]["v"]


def opening_a_dataset(folder, size):
    path = training.write_recording(folder, size // 128)[0]
    return lambda: sensorio.torch.SampleDataset(path)


def peak(work):
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most


def run(folder):
    works = {
        "records": of_records,
        "frames": of_frames,
        "frames, 1% damaged": of_damaged_frames,
        "frames, with iter_read": in_parts,
        "PCD, read and transformed": of_cloud,
        "align": aligning,
        "opening a dataset of windows": opening_a_dataset,
    }
    for name, prepare in works.items():
        figures = []
        for size in (SMALL, 10 * SMALL):
            work = prepare(folder, size)
            figures.append((*best_times(work, rounds=3), peak(work)))
        (time, memory), (longer, more) = figures
        ratios = f"{longer / time:.1f}x time, {more / memory:.1f}x memory ({more / MB:,.0f} MB)"
        row(
            f"ten times the size: {name}",
            f"{longer:.2f} s",
            ratios,
            "",
            "<= 13x",
            max(longer / time, more / memory) <= 13,
        )
