import shutil
from pathlib import Path

import pytest
from PIL import Image

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture(autouse=True)
def _recordings(tmp_path):
    for name in ("imu.bin", "imu.yaml"):
        shutil.copy(SAMPLES / name, tmp_path)
    (tmp_path / "drive.yaml").write_text("sensorio: 1\nstreams: {imu: {path: imu.bin, spec: imu.yaml}}\n")
    (tmp_path / "broken.yaml").write_text("sensorio: 1\nstreams: {imu: {path: gone.bin, spec: imu.yaml}}\n")


def test_it_says_what_it_built_and_why(run, tmp_path):
    status, out, err = run("cache", "drive.yaml")
    assert (status, out) == (0, "")
    assert "imu: built" in err
    assert "ready in drive.cache" in err
    assert "imu: up to date" in run("cache", "drive.yaml").err
    assert "imu: built" in run("cache", "drive.yaml", "--force").err
    (tmp_path / "imu.yaml").write_text((SAMPLES / "imu.yaml").read_text().replace("0.005", "0.004"))
    assert "imu: rebuilding, because imu.yaml was changed" in run("cache", "drive.yaml").err


def test_a_bad_recording_does_not_stop_the_others(run, tmp_path):
    status, _, err = run("cache", "broken.yaml", "drive.yaml", "-o", "all")
    assert status == 1
    assert "gone.bin" in err
    assert len(list(tmp_path.glob("all/*/*/manifest.json"))) == 1


def test_a_folder_that_is_no_cache_is_refused(run):
    status, _, err = run("cache", "drive.yaml", "-o", ".", "--force")
    assert status == 1
    assert "is no sensorio cache" in err


def test_images_are_cached_as_the_sample_takes_them(run, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "1.png")
    (tmp_path / "drive.yaml").write_text(
        "sensorio: 1\nstreams: {eye: {path: '*.png'}, spare: {path: '*.png'}}\n"
        "sample: {on: eye, inputs: {eye: {size: 4x2}}}\n"
    )
    err = run("cache", "drive.yaml").err
    assert "eye: built: 1 image of 4x2" in err
    assert "spare: no input" in err
    assert "eye: up to date" in run("cache", "drive.yaml").err
