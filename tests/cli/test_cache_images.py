import json
import os
import pickle
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from sensorio.base.errors import FileError, SensorioWarning, UsageError
from sensorio.cache.image_folder.build import Settings, cache_images
from sensorio.cache.image_folder.reader import open_images

NAMES = ["img1.JPG", "img2.png", "img10.jpeg", "sub/道路.png"]
FORMS = pytest.mark.parametrize("form", [(), ("--per-file",)], ids=["array", "per-file"])


def save(name, pixels):
    Path("in", name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(Path("in", name))


def noise(seed, shape=(12, 20, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def expected(names):
    return np.stack(
        [cv2.resize(np.array(Image.open(f"in/{name}")), (8, 6), interpolation=cv2.INTER_AREA) for name in names]
    )


def assert_holds(names):
    images = open_images("out")
    assert images.names == names
    np.testing.assert_array_equal(images[:], expected(names), strict=True)


@pytest.fixture
def cache(run):
    for seed, name in enumerate(NAMES):
        save(name, noise(seed))
    return lambda *options: run("cache", "in", "-o", "out", "--size", "8x6", *options)


@FORMS
def test_images_are_stored_in_natural_order(cache, form):
    Path("in/notes.txt").touch()
    Path("in/._img1.JPG").touch()
    Path("in/sub/loop").symlink_to("..")
    status, _, err = cache(*form)
    assert status == 0
    assert "1 .txt" in err
    assert_holds(NAMES)
    stored = np.load("out/sub/道路.npy") if form else np.load("out/images.npy")[3]
    np.testing.assert_array_equal(stored, expected(NAMES)[3])
    manifest = json.loads(Path("out/manifest.json").read_text())
    facts = [manifest[key] for key in ("sensorio_images", "size", "fit", "channel_order", "layout", "dtype")]
    assert facts == [1, [8, 6], "stretch", "RGB", "HWC" if form else "NHWC", "uint8"]
    assert manifest["original_sizes"] == [[20, 12]] * 4
    assert "up to date" in cache(*form).err
    assert "4 decoded" in cache(*form, "--force").err


@FORMS
@pytest.mark.parametrize("index", [-1, np.int64(2), [3, 0, 0], [], slice(1, None, 2), np.array([True, False] * 2)])
def test_indexing_is_that_of_an_array(cache, form, index):
    cache(*form)
    images = pickle.loads(pickle.dumps(open_images("out")))
    np.testing.assert_array_equal(images[index], expected(NAMES)[index], strict=True)
    for wrong in (4, [4], [-5], [0.5], "img2.png"):
        with pytest.raises(IndexError):
            images[wrong]


def test_a_batch_that_is_still_in_use_is_never_overwritten(cache):
    cache()
    images = open_images("out")
    view = images[[0, 1]][1].T
    address = images[[2, 3]].ctypes.data
    batch = images[[3, 2]]
    assert batch.ctypes.data == address
    np.testing.assert_array_equal(batch, expected(NAMES)[[3, 2]])
    np.testing.assert_array_equal(view.T, expected(NAMES)[1])


def test_letterbox_and_float32(cache):
    save("img2.png", np.full((2, 8, 3), [255, 0, 51], np.uint8))
    cache("--fit", "letterbox", "--dtype", "float32")
    picture = np.zeros((6, 8, 3), np.float32)
    picture[2:4] = [1, 0, 0.2]
    np.testing.assert_array_equal(open_images("out")[1], picture, strict=True)
    assert (open_images("out").matrix(1) @ [7, 1, 1]).tolist() == [7, 3, 1]


@pytest.mark.parametrize(
    ("stored", "options", "dtype"),
    [
        pytest.param(np.uint16([[7, 60000]]), (), "uint16", id="depth"),
        pytest.param(np.uint16([[7, 60000]]), ("--dtype", "float32"), "float32", id="depth-as-float"),
        pytest.param(np.uint8([[1, 9]]), ("--mode", "raw"), "uint8", id="mask"),
    ],
)
def test_depths_and_masks_keep_their_values(run, stored, options, dtype):
    save("a.png", stored)
    run("cache", "in", "-o", "out", "--size", "6x1", *options)
    np.testing.assert_array_equal(open_images("out")[0], stored.repeat(3, 1).astype(dtype), strict=True)


@FORMS
def test_unreadable_files_are_listed_and_left_out(cache, form):
    Path("in/img3.png").write_bytes(Path("in/img2.png").read_bytes()[:-30])
    Path("in/img0.jpg").touch()
    Path("in/img4.jpg").symlink_to("gone")
    for options in (form, form, ("--verify",)):
        status, _, err = cache(*options)
        assert (status, err.count("cannot be read")) == (0, 3)
        assert list(open_images("out").unreadable) == ["img0.jpg", "img3.png", "img4.jpg"]
        assert_holds(NAMES)
    save("img3.png", noise(9))
    assert "1 decoded" in cache(*form).err
    assert_holds([*NAMES[:2], "img3.png", *NAMES[2:]])


@pytest.mark.parametrize(
    "names", [("a.jpg", "a.png"), ("a.png", "A.png"), ("\u00e9.png", "e\u0301.png"), ("SUB/a.png", "sub/a.png")]
)
def test_colliding_names_are_refused(cache, names):
    for name in names:
        save(name, noise(0))
    status, _, err = cache()
    assert (status, "collide" in err, Path("out").exists()) == (1, True, False)


def edit_in_secret():
    before = Path("in/img2.png").stat()
    save("img2.png", noise(7))
    os.utime("in/img2.png", ns=(before.st_atime_ns, before.st_mtime_ns))


def flip_a_stored_bit():
    path = next(file for file in map(Path, ("out/images.npy", "out/img1.npy")) if file.exists())
    data = bytearray(path.read_bytes())
    data[130] ^= 1
    path.write_bytes(data)


@FORMS
@pytest.mark.parametrize(
    ("change", "said", "names"),
    [
        pytest.param(edit_in_secret, "1 changed: img2.png", NAMES, id="changed"),
        pytest.param(lambda: save("a.png", noise(5)), "1 added: a.png", ["a.png", *NAMES], id="added"),
        pytest.param(lambda: shutil.rmtree("in/sub"), "1 removed: sub/道路.png", NAMES[:3], id="removed"),
        pytest.param(flip_a_stored_bit, "1 damaged: img1.JPG", NAMES, id="damaged"),
    ],
)
def test_differences_are_found_and_fixed(cache, form, change, said, names):
    cache(*form)
    sent = pickle.dumps(open_images("out"))
    change()
    for options, wanted in ((("--verify",), 1), (form, 0)):
        status, _, err = cache(*options)
        assert (status, said in err) == (wanted, True)
    assert_holds(names)
    assert len(list(Path("out").rglob("*.npy"))) == (len(names) if form else 1)
    assert cache("--verify").status == 0
    if change is not flip_a_stored_bit:
        with pytest.raises(FileError, match="rebuilt while it was in use"):
            pickle.loads(sent)


@pytest.mark.parametrize("per_file", [False, True])
@pytest.mark.parametrize(("meanwhile", "most"), [(lambda: None, 2), (edit_in_secret, 3)], ids=["same", "edited"])
@pytest.mark.usefixtures("cache")
def test_a_stopped_build_goes_on(per_file, meanwhile, most):
    def stop(step):
        if step.done == 3:
            raise KeyboardInterrupt

    arguments = Path("in"), Path("out"), Settings((8, 6), per_file=per_file)
    with pytest.raises(KeyboardInterrupt):
        cache_images(*arguments, stop)
    for path in Path("out").glob(".*[tl]"):  # As a kill in the middle of a write would leave them.
        os.truncate(path, path.stat().st_size - 5)
    with pytest.raises(FileError, match="unfinished"):
        open_images("out")
    meanwhile()
    assert cache_images(*arguments).decoded == most
    assert_holds(NAMES)


def test_other_settings_replace_only_the_caches_own_files(cache):
    cache("--per-file")
    Path("out/mine.npy").touch()
    assert "settings: per_file" in cache().err
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["images.npy", "manifest.json", "mine.npy"]


def test_mixed_sizes_need_a_size_or_a_file_each(cache, run):
    save("img2.png", noise(0, (12, 16, 3)))
    cache()
    assert "add --size" in run("cache", "in", "-o", "out").err
    assert_holds(NAMES)
    assert run("cache", "in", "-o", "out", "--per-file").status == 0
    np.testing.assert_array_equal(open_images("out")[1], noise(0, (12, 16, 3)))
    with pytest.raises(UsageError, match="one by one"):
        open_images("out")[:2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("in", "-o OUT"),
        ("in -o in", "holds other files"),
        ("in -o in/img2.png", "it is a file"),
        ("in -o new --verify", "make a cache"),
        ("in -o out --verify --size 6x8", "size (8, 6), not (6, 8)"),
        ("in -o out --size 224", "such as"),
        ("in -o out --fit crop", "no size"),
        ("in -o out --dtype float", "float32"),
        ("out -o new", "has no images"),
        ("gone -o new --size 8x6", "not there"),
    ],
)
def test_mistakes(cache, run, words, said):
    cache()
    status, _, err = run("cache", *words.split())
    assert status
    assert said in err


@pytest.mark.parametrize(
    ("file", "content", "said"),
    [
        ("manifest.json", '{"sensorio_images": 2}', "upgrade"),
        ("manifest.json", "{", "damaged"),
        ("images.npy", "", "damaged"),
    ],
)
def test_a_cache_that_cannot_be_used_is_refused(cache, file, content, said):
    cache()
    Path("out", file).write_text(content)
    with pytest.raises(FileError, match=said):
        open_images("out")


@FORMS
def test_opening_brings_a_cache_up_to_date(cache, form):
    cache(*form)
    save("img2.png", noise(9))
    with pytest.warns(SensorioWarning, match="img2.png changed"):
        assert_holds(NAMES)
    save("z.png", noise(10))
    with pytest.warns(SensorioWarning, match="new images"):
        assert_holds([*NAMES, "z.png"])
    assert_holds([*NAMES, "z.png"])


def test_opening_drops_no_image_whose_source_is_gone(cache):
    cache()
    before = expected(NAMES)
    Path("in/img1.JPG").unlink()
    with pytest.warns(SensorioWarning, match="no longer has 1 image"):
        np.testing.assert_array_equal(open_images("out")[:], before)
    save("img2.png", noise(9))
    with pytest.raises(FileError, match="out of date"):
        open_images("out")
    shutil.rmtree("in")
    Path("in").mkdir()
    np.testing.assert_array_equal(open_images("out")[:], before)


def test_a_cache_of_another_release_is_decoded_again(cache):
    cache()
    path = Path("out/manifest.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"decoder": 1}))
    assert "4 decoded now" in cache()[2]
