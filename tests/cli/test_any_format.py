"""The commands open every format in the same way, and take its options without naming them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import sensorio
from sensorio.cli import options as cli_options
from sensorio.formats.base import Option

SAMPLES = Path(__file__).parents[2] / "samples"


def test_info_describes_a_cloud(run):
    sensorio.write_cloud(sensorio.PointCloud.from_xyz([[1.0, 2, 3], [4, 5, 6]]), "scan.pcd")
    assert "2 points with x, y, z" in run("info", "-", stdin=Path("scan.pcd").read_bytes()).out
    assert json.loads(run("info", "scan.pcd", "--json").out)["series"]["points"]["kind"] == "clouds"


def test_an_image_takes_the_options_of_its_format(run):
    Image.new("RGB", (32, 24)).save("a.png")
    assert "32 x 24 pixels, 3 channels of uint8" in run("info", "a.png").out
    assert "1 channel of uint8" in run("info", "a.png", "--mode", "grey").out
    assert run("info", "a.png", "--mode", "sepia").status == 2
    assert "'port' is only for" in run("info", "a.png", "--port", "1").err
    assert run("report", "a.png", "-o", "a.html").err == "Wrote a.html: nothing wrong found\n"


def test_a_partial_first_sweep_does_not_skew_the_rate(run, shared_data):
    capture = shared_data / "logs/velodyne/vlp16_gps.pcap"
    sweeps = sensorio.read_sweeps(capture, on_damage="ignore")
    facts = json.loads(run("info", capture, "--json").out)["series"]["sweeps"]
    assert (facts["rows"], facts["start"]) == (len(sweeps), sweeps.time[0])
    assert facts["rate_hz"] == pytest.approx(1e9 / (sweeps.time[2] - sweeps.time[1]), rel=0.02)
    assert run("report", capture, "-o", "a.html").status == 0


@pytest.mark.parametrize("command", ["info", "check", "decode -o out/", "report -o a.html", "view -o a.png"])
def test_the_stated_format_overrides_detection(run, command):
    assert "did you mean 'ulog'" in run(*command.split(), SAMPLES / "gnss.ubx", "--input-format", "ulgo").err
    assert all(flag in run(*command.split(), "--help").out for flag in ("--port", "--time", "--cut-angle"))


def test_an_option_named_like_a_flag_of_the_command_gets_a_prefix(monkeypatch):
    options = {"force": {"scale": Option("Newtons.", float)}, "is_raw": {"scale": Option("No tare.", bool)}}
    monkeypatch.setattr("sensorio.formats.registry.all_options", lambda: options)
    flags = cli_options._make_flags({"--force"})
    assert (flags["force"].opts, flags["is_raw"].secondary_opts) == (["--input-force"], ["--no-is-raw"])


def test_the_main_help_loads_no_format():
    script = "import sys, atexit, sensorio.cli.app as app; atexit.register(lambda: print('numpy' in sys.modules)); app.main()"
    done = subprocess.run([sys.executable, "-c", script, "--help"], capture_output=True, text=True, check=True)
    assert done.stdout.split()[-1] == "False"
