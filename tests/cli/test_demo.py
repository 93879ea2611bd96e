"""The demo's data, and the demo without extras. The whole of it runs in the test of the fusion guide."""

import sys
from pathlib import Path

import numpy as np
import pytest

import sensorio
from sensorio.demo import rig as demo_rig
from sensorio.recording.samples.samples import Samples


def test_without_extras_it_finds_the_clock_and_says_what_to_install(run, monkeypatch):
    for module in ("torch", "PIL.Image"):
        monkeypatch.setitem(sys.modules, module, None)
    Path("kept").mkdir()
    Path("kept/imu.bin").write_bytes(b"older")
    assert "--force" in run("demo", "-o", "kept").err
    result = run("demo", "-o", "kept", "--force")
    assert result.status == 0, result.err
    assert '".[torch]"' in result.err
    assert '".[vision]"' in result.err

    # The cart stamps its rows from 3 s before the capture, and runs 1.2 s ahead and 150 ppm fast.
    cart = sensorio.Recording("kept/cart/cart.yaml")
    for name, first, last in (("imu", 0, 95.99), ("lidar", 0.05, 95.95)):
        seconds = (cart[name].time[[0, -1]] - cart["plc"].time[0]) / 1e9
        assert seconds == pytest.approx(np.array([first, last]) * (1 - 150e-6) - 4.2, abs=0.002)

    assert len(sensorio.read_table("kept/imu.bin", "kept/imu.yaml")) == 6000
    assert len(sensorio.read("kept/gnss.ubx", "ubx", on_damage="ignore")["NAV-PVT"]) == 299
    assert "pressure" in sensorio.read_table("kept/run.sio").columns
    assert sensorio.load_spec("kept/press.yaml").name == "press"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """A short drive as stamped, and with the planted correction."""
    folder = tmp_path_factory.mktemp("demo") / "cart"
    demo_rig.write_rig(folder, camera=True, seconds=8)
    for name, clock in (("stamped", ""), ("corrected", "clock: {shift: -1.2s, drift: -150}")):
        (folder / f"{name}.yaml").write_text(demo_rig.recording_text(camera=True, clock=clock))
    return [sensorio.Recording(folder / f"{name}.yaml") for name in ("stamped", "corrected")]


def everything(recording, split=None):
    samples = Samples.of([recording], split, None)
    return samples.batch(np.arange(len(samples)))


@pytest.mark.parametrize("split", ["train", "val"])
def test_both_clocks_are_judged_on_the_same_targets(recordings, split):
    stamped, corrected = (everything(recording, split) for recording in recordings)
    for key in ("time", "position"):
        np.testing.assert_array_equal(stamped[key], corrected[key])


def test_the_sensors_see_one_motion(recordings, tmp_path):
    plc, imu = recordings[1]["plc"], recordings[1]["imu"]
    times = (plc.time - plc.time[0]) / 1e9
    speed = (plc["left"] + plc["right"]) / 2
    gained = np.interp(times, (imu.time - plc.time[0]) / 1e9, np.cumsum(imu["accel"][:, 0]) / 100)
    assert gained - gained[0] == pytest.approx(speed - speed[0], abs=0.06)
    assert np.gradient(plc["position"], times) == pytest.approx(speed, abs=0.12)

    # The end wall, at x = 7 m, is the furthest thing ahead of the lidar, which is 0.2 m before the axle.
    batch = everything(recordings[1])
    position = np.interp(batch["time"] - batch["age"]["lidar"], plc.time, plc["position"])
    ahead = np.where(abs(batch["lidar"][..., 1]) < 0.3, batch["lidar"][..., 0], 0).max(axis=1)
    assert ahead == pytest.approx(6.8 - position, abs=0.15)

    demo_rig.write_overlay(recordings[1], tmp_path / "overlay.png")
    assert (tmp_path / "overlay.png").read_bytes().startswith(b"\x89PNG")
