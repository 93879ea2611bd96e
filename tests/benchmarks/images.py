"""The image cache against OpenCV, on JPEGs of 640x480 that are brought to 224x224."""

import itertools

import cv2
import numpy as np

from sensorio.cache.image_folder.build import Settings, cache_images
from sensorio.cache.image_folder.reader import open_images
from sensorio.torch import SampleDataset
from tests.benchmarks.harness import best_times, row

COUNT = 1024
BATCH = 64
SIZE = (224, 224)
METHODS = {"area": cv2.INTER_AREA, "linear": cv2.INTER_LINEAR}
"""The cache averages areas, so that is the same work. Linear is OpenCV's default: it is faster, and aliases."""

RECORDING = """
sensorio: 1
streams: {image: {path: photos}}
sample: {on: image, inputs: {image: {size: 224x224, dtype: uint8}}}
"""


def write_photos(folder):
    """Windows on noise that has detail at every scale, which gives files of about 75 kB as photographs do."""
    random = np.random.default_rng(0)
    layers = [
        cv2.resize(random.normal(0, strength, (side, side, 3)), (1600, 1600), interpolation=cv2.INTER_CUBIC)
        for side, strength in ((20, 45), (100, 18), (400, 9), (1600, 4))
    ]
    world = (128 + sum(layers)).clip(0, 255).astype(np.uint8)
    folder.mkdir()
    paths = [str(folder / f"{number}.jpg") for number in range(COUNT)]
    for path, (top, left) in zip(paths, random.integers(0, 960, (COUNT, 2)), strict=True):
        cv2.imwrite(path, world[top : top + 480, left : left + 640], [cv2.IMWRITE_JPEG_QUALITY, 90])
    return paths


def by_opencv(paths, method, result):
    for path, image in zip(paths, result, strict=True):
        cv2.cvtColor(cv2.resize(cv2.imread(path), SIZE, interpolation=method), cv2.COLOR_BGR2RGB, dst=image)
    return result


def report(work, ours, peers, target):
    """Speeds are in images a second. The target is held against the peer that gives the same pixels."""
    for name, theirs in zip(METHODS, peers, strict=True):
        goal = (f">= {target}x", ours / theirs >= target) if name == "area" else ()
        row(work, f"{ours:,.0f} /s", f"OpenCV loop, {name} resize {theirs:,.0f} /s", f"{ours / theirs:,.2f}x", *goal)


def building(folder, paths):
    numbers = itertools.count()

    def ours():
        cache_images(folder / "photos", folder / f"cache{next(numbers)}", Settings(SIZE))

    def theirs(method):
        return lambda: np.save(
            folder / f"peer{next(numbers)}.npy", by_opencv(paths, method, np.empty((COUNT, *SIZE, 3), np.uint8))
        )

    speeds = [COUNT / time for time in best_times(ours, *map(theirs, METHODS.values()), rounds=2)]
    report("images: building the cache", speeds[0], speeds[1:], 1.6)


def reading(folder, paths):
    images, batches = open_images(folder / "cache0"), np.random.default_rng(0).permutation(COUNT).reshape(-1, BATCH)
    (folder / "photos.yaml").write_text(RECORDING)
    loader = SampleDataset(folder / "photos.yaml", cache=True).loader(BATCH, shuffle=True)

    def theirs(method):
        return lambda: by_opencv(paths[:BATCH], method, np.empty((BATCH, *SIZE, 3), np.uint8))

    assert np.array_equal(images[:BATCH], theirs(cv2.INTER_AREA)())
    bare, loaded, *peers = best_times(
        lambda: sum(len(images[batch]) for batch in batches),
        lambda: sum(len(batch["image"]) for batch in loader),
        *map(theirs, METHODS.values()),
    )
    peers = [BATCH / time for time in peers]
    report(f"images: open_images, batches of {BATCH}", COUNT / bare, peers, 100)
    report(f"images: dataset.loader, batches of {BATCH}", COUNT / loaded, peers, 100)


def run(folder):
    paths = write_photos(folder / "photos")
    building(folder, paths)
    reading(folder, paths)
