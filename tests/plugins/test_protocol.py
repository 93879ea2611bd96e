"""A protocol from another package works wherever a built-in one does."""

import contextlib
import re
import socketserver
import threading
from pathlib import Path

import pytest

import sensorio
from sensorio.capture.simulator import simulating

pytestmark = pytest.mark.usefixtures("plugin")

OVEN = """
sensorio: 1
name: oven
plc: {protocol: hexline, every: 20ms, timeout: 5s, max_names: 2}
tags:
  - heat: {address: Main.Heat, type: REAL, range: [200, 210]}
  - zones: {address: Main.Zones, type: INT, count: 2}
  - door: {address: Main.Door, fields: [open: BOOL, count: UINT]}
"""
# 21.5 as a little-endian float; -2 and 258; true and 0x0304.
DEVICE = {"Main.Heat": "0000ac41", "Main.Zones": "feff0201", "Main.Door": "010403"}
RAMP = """
sensorio: 1
name: ramp
plc: {protocol: ramp, every: 20ms}
tags:
  - first: {address: W100000000, type: UDINT}
  - rest: {address: W100000002, type: UDINT, count: 3}
"""


@contextlib.contextmanager
def serving(values):
    """Serve fixed values, which owe nothing to sensorio's encoder. A value of None is never answered."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                words = [values.get(name, "?") for name in line.decode().split()]
                if None not in words:
                    self.wfile.write(" ".join(words).encode() + b"\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"hexline://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def first_row(spec, url):
    with sensorio.connect(sensorio.parse_spec(spec.replace("20ms", "1h")), url) as device:
        return next(device.poll())


def good_rows(path, spec=None):
    table = sensorio.read_table(path, spec)
    return table[table["quality"] == 0]


def lines(text):
    return {re.sub(r"\s+", " ", line).strip() for line in text.splitlines()}


@pytest.fixture
def oven(tmp_path):
    (tmp_path / "oven.yaml").write_text(OVEN)
    return tmp_path / "oven.yaml"


@pytest.fixture
def capture(oven):
    with serving(DEVICE) as url:
        sensorio.record(oven, url, output=oven.with_suffix(".sio"), duration="300ms", margin=3)
    return oven.with_suffix(".sio")


def test_connect_reads_by_name():
    with serving(DEVICE) as url:
        row = first_row(OVEN, url)
    assert (row["heat"], row["zones"].tolist(), row["door.open"], row["door.count"]) == (21.5, [-2, 258], True, 0x304)


def test_an_unknown_name_costs_only_its_tag(caplog):
    with serving({name: value for name, value in DEVICE.items() if name != "Main.Heat"}) as url:
        row = first_row(OVEN, url)
    assert (row["heat"], row.quality("heat"), row["door.count"]) == (None, "refused", 0x304)
    assert "rejects 'heat' at Main.Heat (refused: no such variable)" in caplog.text


@pytest.mark.parametrize(
    ("heat", "timeout", "quality"),
    [
        pytest.param("0000000000803540", "5s", "bad reply", id="another-size"),
        pytest.param("hot", "5s", "bad reply", id="garbage"),
        pytest.param(None, "50ms", "timeout", id="silence"),
    ],
)
def test_a_failed_request_is_no_value(heat, timeout, quality):
    with serving(DEVICE | {"Main.Heat": heat}) as url:
        row = first_row(OVEN.replace("5s", timeout), url)
    assert (row["heat"], row.quality("heat")) == (None, quality)


def test_a_capture_reads_back(capture):
    table = good_rows(capture)
    assert (table["heat"][0], table["zones"][0].tolist(), table["door.count"][0]) == (21.5, [-2, 258], 0x304)


def test_a_corrected_spec_cannot_take_part_of_a_named_value(capture):
    assert good_rows(capture, sensorio.parse_spec(OVEN.replace("REAL", "UDINT")))["heat"][0] == 0x41AC0000
    assert not sensorio.read_table(capture, sensorio.parse_spec(OVEN.replace("REAL", "INT"))).valid("heat").any()


def test_without_the_plugin_it_is_named(capture, oven, plugin):
    plugin()
    with pytest.raises(sensorio.DecodeError, match="protocol 'hexline', which is not installed; install the plug-in"):
        sensorio.read(capture)
    with pytest.raises(sensorio.SpecError, match=r"oven.yaml:4:.*'hexline', which no installed plug-in adds"):
        sensorio.load_spec(oven)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("max_names: 2", "max_names: 0", "from 1 to 100"),
        ("max_names: 2", "max_name: 2", "did you mean 'max_names'"),
        ("max_names: 2", "slot: 2", "that is for S7"),
        ("max_names: 2", "order: CDAB", "HexLine is little-endian"),
        ("type: REAL", "type: BOOL, bit: 3", "whole bytes"),
        ("Main.Door", "Main.Heat", "has 3 bytes, but an earlier tag reads Main.Heat as 4"),
    ],
)
def test_mistakes_in_a_table(old, new, words):
    with pytest.raises(sensorio.SpecError, match=words):
        sensorio.parse_spec(OVEN.replace(old, new))


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("modbus://127.0.0.1", "speaks modbus, but 'oven' is a hexline table"),
        ("hexlin://127.0.0.1", r"hexline://HOST\[:7000\]"),
        ("hexline://127.0.0.1?unit=1", "unknown option 'unit'"),
    ],
)
def test_mistakes_in_a_url(oven, url, words):
    with pytest.raises(sensorio.UsageError, match=words):
        sensorio.connect(oven, url)


def test_the_commands(run, oven):
    shown = lines(run("explain", oven).out)
    assert {"Main.Zones zones i16[2]", "table oven: 2 requests every 20 ms", "1 Main.Door 3", "2 Main.Zones 4"} <= shown
    assert re.fullmatch(r"hexline://127.0.0.1:\d+\n", run("simulate", oven, "--port", 0, "--duration", "1ms").out)
    with simulating(sensorio.load_spec(oven)) as url:
        assert run("capture", oven, url, "-o", "run.sio", "--duration", "300ms").status == 0
        assert "HexLine cannot be probed" in run("probe", url, "Main.Heat").err
    assert 200 <= good_rows("run.sio")["heat"][0] <= 210
    assert "oven" in run("info", "run.sio").out


def test_ranges_of_memory_in_a_plant(run, oven, tmp_path):
    (tmp_path / "ramp.yaml").write_text(RAMP)
    assert {"1 W100000000 to 100000003 16", "2 W100000004 4"} <= lines(run("explain", "ramp.yaml").out)
    assert "Ramp has no simulator" in run("simulate", "ramp.yaml", "--port", 0).err
    with serving(DEVICE) as url:
        devices = f"a: {{spec: ramp.yaml, url: 'ramp://a?offset=7'}}, b: {{spec: oven.yaml, url: '{url}'}}"
        Path("plant.yaml").write_text(f"devices: {{{devices}}}")
        sensorio.record("plant.yaml", output="run.sio", duration="300ms")
    log = sensorio.read("run.sio")
    ramp = log["a"][log["a"]["quality"] == 0]
    assert (ramp["first"][0], ramp["rest"][0].tolist()) == (100000007, [100000009, 100000010, 100000011])
    assert 21.5 in log["b"]["heat"]


def test_the_docs_show_this_protocol():
    source = Path(__file__).with_name("package").joinpath("sensorio_example/hexline.py").read_text()
    [page] = Path(__file__).parents[2].glob("docs/**/plugins.md")
    assert source in page.read_text(encoding="utf-8")
