import json
import pickle

import numpy as np
import pytest
from PIL import Image

from sensorio.base.errors import DecodeError, FileError, SensorioWarning
from sensorio.formats.registry import format_named
from sensorio.recording import cache
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples
from tests.formats.ros.support import write_bag
from tests.recording.scene_rig import SHOTS, K, describe, write_rig
from tests.recording.streams.test_open import rig_messages

NEAR = {"match": "nearest", "within": "40ms"}
EYE = {"stream": "eye0", "size": "64x32", **NEAR}
BENT = {
    frame: {"matrix": K.tolist(), "size": "160x120", "model": "radtan", "distortion": [-0.2, 0.05, 0, 0, 0]}
    for frame in SHOTS
}


@pytest.fixture
def folder(tmp_path):
    return write_rig(tmp_path)


@pytest.fixture
def reads(monkeypatch):
    """The images that are decoded. An input always reads the first of each stream."""
    images = format_named("images")
    paths, load = [], images.load
    monkeypatch.setattr(images, "load", lambda path, **options: paths.append(path) or load(path, **options))
    return paths


def samples(path, cache=True):
    return Samples.of([Recording(path, cache=cache)])


def assert_same(got, expected):
    if isinstance(expected, dict):
        assert got.keys() == expected.keys()
        for key in expected:
            assert_same(got[key], expected[key])
    else:
        np.testing.assert_array_equal(got, expected, strict=True)


def assert_cached_equals_uncached(path):
    cached, plain, rows = pickle.loads(pickle.dumps(samples(path))), samples(path, False), np.array([5, 0, 2, 2])
    assert_same(cached.batch(rows), plain.batch(rows))
    assert_same(cached.items(rows)[0], plain.items(rows)[0])


@pytest.mark.parametrize("clouds", [{}, {"lidar": {}}], ids=["alone", "with-points"])
@pytest.mark.parametrize(
    "keys",
    [
        pytest.param(EYE | {"dtype": "uint8"}, id="uint8"),
        pytest.param(EYE | {"dtype": "uint8", "at": "100ms", "calibrated": False}, id="one-missing"),
        pytest.param(EYE | {"fit": "letterbox", "normalize": "imagenet", "undistort": False}, id="distorted"),
        pytest.param({"streams": ["eye0", "eye1"], "at": "100ms", **NEAR}, id="two-at-full-size"),
    ],
)
def test_a_cached_sample_equals_an_uncached_one(folder, keys, clouds):
    assert_cached_equals_uncached(describe(folder, clouds | {"eye": keys}, cameras=BENT, sample={"incomplete": "mask"}))


def test_depths(folder):
    for number, path in enumerate((folder / "cam0").iterdir()):
        Image.fromarray(np.arange(19200, dtype=np.uint16).reshape(120, 160) + number).save(path)
    assert_cached_equals_uncached(describe(folder, {"eye": EYE | {"scale": 0.001}}))


def test_images_are_decoded_once_for_inputs_that_agree(folder, reads):
    path = describe(folder, {"now": EYE, "before": EYE | {"at": "-100ms", "dtype": "uint8"}})
    samples(path)
    assert len(reads) == 6 + 2
    samples(path).batch(np.arange(5))
    assert len(reads) == 6 + 4
    [file] = folder.glob("drive.cache/*/*/*pixels.npy")
    assert np.load(file).shape == (6, 3, 32, 64)
    assert Recording(path).load("eye0", 0).shape == (120, 160, 3)


@pytest.mark.parametrize("change", ["file", "fit", "lens"])
def test_changes_rebuild(folder, change):
    samples(describe(folder, {"eye": EYE}))
    if change == "file":
        Image.new("RGB", (160, 120), "red").save(max((folder / "cam0").iterdir()))
    top = {"cameras": BENT} if change == "lens" else {}
    assert_cached_equals_uncached(
        describe(folder, {"eye": EYE | {"fit": "crop" if change == "fit" else "stretch"}}, **top)
    )


def test_an_unreadable_image_fails_only_its_samples(folder):
    max((folder / "cam0").iterdir()).write_bytes(b"nothing")
    for _ in range(2):
        with pytest.warns(SensorioWarning, match="image 5 cannot be used"):
            cached = samples(describe(folder, {"eye": EYE | {"dtype": "uint8"}}))
        assert cached.batch(np.arange(5))["eye"].any()
        with pytest.raises(DecodeError, match=r"\.png"):
            cached.batch(np.array([0, 5]))


def test_a_stopped_build_goes_on(folder, reads, monkeypatch):
    def stop(_, step):
        if (step.unit, step.done) == ("image", 4):
            raise KeyboardInterrupt

    path = describe(folder, {"eye": EYE})
    with monkeypatch.context() as patch:
        patch.setattr(cache, "CHECKPOINT_EVERY", 0)
        patch.setattr(cache.StreamEntries, "_step", stop)
        with pytest.raises(KeyboardInterrupt):
            samples(path)
    reads.clear()
    samples(path)
    assert len(reads) == 1 + 2
    monkeypatch.undo()
    assert_cached_equals_uncached(path)


def test_a_cache_that_cannot_take_the_images_still_serves(folder, monkeypatch):
    def full(*_, **__):
        raise FileError("no space")

    monkeypatch.setattr(cache, "_write_pictures", full)
    with pytest.warns(SensorioWarning, match="read from their source"):
        assert_cached_equals_uncached(describe(folder, {"eye": EYE}))


@pytest.mark.parametrize("caches", [(True, True), (True, False)], ids=["both", "one"])
def test_several_recordings(folder, caches):
    path, rows = describe(folder, {"lidar": {}, "eye": EYE | {"dtype": "uint8"}}), np.array([7, 0, 11, 3])
    cached = Samples.of([Recording(path, cache=cache) for cache in caches])
    assert_same(cached.batch(rows), samples(path, False).batch(rows % 6))


@pytest.mark.parametrize("top", [{}, {"augment": ["flip"]}], ids=["plain", "augmented"])
def test_labels_follow_cached_images_of_any_size(tmp_path, top):
    for number in range(6):
        pixels = np.random.default_rng(number).integers(0, 256, (20, 10 + 7 * number, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        (tmp_path / f"{number}.txt").write_text("0 0.4 0.5 0.5 0.5\n")
    streams = {"eye": {"path": "*.png"}, "boxes": {"path": ".", "of": "eye", "format": "yolo", "classes": ["car"]}}
    sample = {"on": "eye", "inputs": {"eye": {"size": "16x16", "fit": "letterbox"}}, "targets": {"boxes": {}}}
    (tmp_path / "set.yaml").write_text(json.dumps({"sensorio": 1, "streams": streams, "sample": sample} | top))
    assert_cached_equals_uncached(tmp_path / "set.yaml")


def test_an_image_topic(tmp_path):
    write_bag(tmp_path, [message for step in range(6) for message in rig_messages(step)], "mcap", "run")
    (tmp_path / "run.yaml").write_text(
        "sensorio: 1\nstreams: {eye: {path: run.mcap, topic: /front/image, time: header}}\n"
        "sample: {on: eye, inputs: {eye: {size: 4x2}}}"
    )
    assert_cached_equals_uncached(tmp_path / "run.yaml")
    assert list(tmp_path.glob("run.cache/*/*/*pixels.npy"))
