"""A format from another package works wherever a built-in one does, with its option."""

import gzip
import json
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import sensorio
from tests.plugins.conftest import PACKAGE

pytestmark = pytest.mark.usefixtures("plugin")

START = 1_700_000_000
DATA = b"THM1" + b"".join(struct.pack("<Ih", START + n, 2000 + 25 * n) for n in range(8))
CELSIUS = [20 + n / 4 for n in range(8)]
CORRECTED = [degrees + 1.5 for degrees in CELSIUS]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "oven.thm").write_bytes(DATA)
    return tmp_path / "oven.thm"


def command(*words):
    """The flags are made when the command line is loaded, so this takes a process of its own."""
    done = subprocess.run([sys.executable, "-m", "sensorio", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_docs_show_this_format():
    module = (PACKAGE / "sensorio_example" / "thermo.py").read_text()
    assert module in (Path(__file__).parents[2] / "docs/development/plugins.md").read_text()


def test_read(log):
    table = sensorio.read_table(log, probe_offset=1.5)
    assert (table["celsius"].tolist(), table.time[1], table.clock) == (CORRECTED, (START + 1) * 10**9, "utc")
    assert sensorio.read_table(gzip.compress(DATA), between=("-2s", None))["celsius"].tolist() == CELSIUS[-3:]
    assert sensorio.read_table([log, log.as_uri()])["celsius"].tolist() == CELSIUS * 2


def test_damage_is_announced():
    with pytest.warns(sensorio.DamageWarning, match="byte 46 .*cut off. Skipped 5 bytes of 51 in 1 gap"):
        assert sensorio.read_table(DATA[:-1])["celsius"].tolist() == CELSIUS[:-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        pytest.param({"probe_offset": "warm"}, "probe_offset is 'warm'; give a number", id="value"),
        pytest.param({"probe_ofset": 1}, "did you mean 'probe_offset'", id="misspelt"),
        pytest.param({"port": 1}, "is a thermometer log, and 'port' is only for", id="of-another-format"),
    ],
)
def test_a_bad_option_is_refused(options, message):
    with pytest.raises(sensorio.UsageError, match=message):
        sensorio.read(DATA, **options)


def test_it_is_unknown_without_the_package(plugin):
    plugin()
    with pytest.raises(sensorio.DecodeError, match="fits no known format"):
        sensorio.read(DATA)


def test_a_broken_package_costs_only_its_format(tmp_path, monkeypatch):
    info = tmp_path / "broken-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sensorio.formats]\nbroken = not_installed:Format\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.warns(sensorio.SensorioWarning, match="the format 'broken' cannot be loaded"):
        assert len(sensorio.read_table(DATA)) == 8


def test_dask(log):
    frame = sensorio.dask.read(log, probe_offset=1.5)
    assert frame.compute(scheduler="synchronous")["celsius"].tolist() == CORRECTED


def test_a_recording(log):
    path = log.with_name("oven.yaml")
    path.write_text("sensorio: 1\nstreams:\n  oven: {path: oven.thm, probe_offset: 1.5}\n")
    assert sensorio.Recording(path)["oven"]["celsius"].tolist() == CORRECTED


def test_the_commands(log):
    assert "readings" in command("info", log, "--probe-offset", 1.5)
    command("check", log, "--probe-offset", 1.5)
    command("decode", log, "--probe-offset", 1.5, "-o", log.with_suffix(".jsonl"))
    assert [json.loads(line)["celsius"] for line in log.with_suffix(".jsonl").read_text().splitlines()] == CORRECTED
    command("report", log, "--probe-offset", 1.5, "-o", log.with_suffix(".html"))
    assert "celsius" in log.with_suffix(".html").read_text(encoding="utf-8")
