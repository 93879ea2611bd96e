"""Live samples from real servers and sensors on loopback equal the dataset of their capture."""

import itertools
import socket
import threading
import time

import pytest
import torch

import sensorio
from sensorio.base.errors import FileError, UsageError
from sensorio.capture.simulator import simulating
from sensorio.torch import LiveSamples, SampleDataset, collate
from tests.capture.rig import HOST, Rig, table, table_text, until, wait_for
from tests.formats.sio.test_sensors import FRAMED, level

TAGS = ("force 0 f32", "count 2 u16")
BOTH = "incomplete: mask, within: 1h, inputs: {press: {window: 3}, gauge: }"


class Cell(Rig):
    """A PLC and a UDP gauge, with their plant and recording files."""

    def prepare(self, folder, sample, url=None):
        self.recording, self.plant, self.capture = (folder / name for name in ("cell.yaml", "plant.yaml", "run.sio"))
        self._sender = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self._sender.bind((HOST, 0))
        with socket.socket(type=socket.SOCK_DGRAM) as spare:
            spare.bind((HOST, 0))
            self._address = spare.getsockname()
        url = url or self.enter_context(simulating(table(*TAGS)))
        (folder / "press.yaml").write_text(table_text(*TAGS))
        (folder / "gauge.yaml").write_text(FRAMED)
        self.plant.write_text(
            f"sensorio: 1\ndevices:\n  press: {{spec: press.yaml, url: '{url}'}}\n"
            f"  gauge: {{spec: gauge.yaml, url: 'udp://{HOST}:{self._address[1]}'}}\n"
        )
        self.recording.write_text(
            "sensorio: 1\nstreams:\n  press: {path: run.sio, message: press}\n"
            f"  gauge: {{path: run.sio, message: gauge/LEVEL}}\nsample: {{{sample}}}\n"
        )

    def live(self, **options):
        return LiveSamples(self.recording, self.plant, **options)

    def send(self, data):
        self._sender.sendto(data, self._address)

    def rows(self, name):
        return sensorio.read(self.capture, on_damage="ignore").report.counts.get(name, 0)

    def check(self, samples, part=slice(None)):
        torch.testing.assert_close(
            collate(samples), SampleDataset(self.recording)[part], rtol=0, atol=0, equal_nan=True
        )


@pytest.fixture
def cell():
    with Cell() as own:
        yield own


def take(live, count):
    return list(itertools.islice(live, count))


def rest(live):
    live.stop()
    return list(live)


def test_one_device_for_a_duration(tmp_path):
    recording = tmp_path / "cell.yaml"
    recording.write_text(
        "sensorio: 1\nstreams: {press: run.sio}\n"
        "sample: {on: press, deadline: 1h, incomplete: mask, inputs: {press: {window: 2}}}\n"
    )
    with simulating(table(*TAGS)) as url, LiveSamples(recording, table(*TAGS), url, duration="200ms") as live:
        samples = list(live)
    dataset = SampleDataset(recording)
    assert len(samples) == len(dataset) == 10
    assert live.channels == dataset.channels
    assert live.counts == dataset.counts | {"late": {}}
    torch.testing.assert_close(samples, [dataset[n] for n in range(10)], rtol=0, atol=0, equal_nan=True)


def test_a_sensor_that_is_silent_and_then_late_with_half_a_frame(tmp_path, cell):
    cell.prepare(tmp_path, f"on: press, deadline: 30ms, {BOTH}")
    with cell.live() as live:
        samples = take(live, 3)
        cell.send(level(7)[:5])
        wait_for(lambda: level(7)[:5] in cell.capture.read_bytes())
        arrived = time.time_ns()
        samples += until(live, lambda sample: sample["time"] > arrived + 10**8)
        cell.send(level(7)[5:] + level(8))  # With no checksum, a frame is sure only once the next begins.
        blind = len(samples)
        samples += until(live, lambda sample: sample["valid"]["gauge"]) + rest(live)
    cell.check(samples)
    assert live.counts["late"]["gauge"] >= blind
    assert not any(sample["valid"]["gauge"] for sample in samples[:blind])
    assert sensorio.read(cell.capture)["gauge/LEVEL"].time[0] < samples[blind - 1]["time"]


def test_a_grid_goes_on_while_the_plc_stalls(tmp_path, cell):
    proxy, released = cell.proxy(cell.modbus()), threading.Event()
    cell.prepare(tmp_path, f"every: 15ms, deadline: 30ms, {BOTH}", proxy.url)
    with cell.live() as live:
        cell.send(level(1) + level(2))
        samples = take(live, 3)
        proxy.fault = lambda _, reply: [reply] * released.wait(30)
        samples += until(live, lambda sample: sample["age"]["press"][-1] > 10**8)
        released.set()
        samples += take(live, 5) + rest(live)
    cell.check(samples)
    assert live.counts["late"]["press"]
    assert set(collate(samples)["time"].diff().tolist()) == {15_000_000}


def test_devices_that_are_dead_throughout(tmp_path, cell):
    cell.prepare(
        tmp_path, f"on: press, deadline: 10ms, {BOTH}", f"modbus://{HOST}:{cell.closed_port().getsockname()[1]}"
    )
    with cell.live() as live:
        samples = take(live, 3) + rest(live)
    cell.check(samples)
    assert not any(valid.any() for valid in collate(samples)["valid"].values())


def test_appending_and_replacing(tmp_path, cell):
    cell.prepare(tmp_path, f"on: press, stride: 2, deadline: 10ms, {BOTH}")
    samples = []
    for number in range(2):
        with cell.live(append=True) as live:
            cell.send(level(number))
            samples += take(live, 3) + rest(live)
    cell.check(samples)
    with pytest.raises(FileError, match="exists"), cell.live():
        pass
    with cell.live(force=True) as live:
        samples = take(live, 2) + rest(live)
    cell.check(samples)


def test_appending_with_an_edited_spec(tmp_path, cell):
    cell.prepare(tmp_path, f"on: press, deadline: 10ms, {BOTH}")
    with cell.live() as live:
        earlier = take(live, 2) + rest(live)
    (tmp_path / "press.yaml").write_text(table_text("other 0 u16", "count 2 u16"))
    with cell.live(append=True) as live:
        samples = take(live, 2) + rest(live)
    cell.check(samples, slice(len(earlier), None))


def test_a_consumer_that_stalls_and_then_fails_costs_no_data(tmp_path, cell):
    cell.prepare(tmp_path, f"on: press, deadline: 10ms, {BOTH}")
    with pytest.raises(ZeroDivisionError), cell.live() as live:  # noqa: PT012
        samples = take(live, 2)
        for number in range(50):
            cell.send(level(number))
        wait_for(lambda: cell.rows("press") > 10)
        raise ZeroDivisionError
    assert sensorio.read(cell.capture)["gauge/LEVEL"]["a"].tolist() == list(range(50))
    cell.check(samples, slice(2))
    with pytest.raises(UsageError, match="not running"):
        next(live)
    with pytest.raises(UsageError, match="runs once"), live:
        pass


MISTAKES = {
    "no deadline": ("deadline: 1s, ", "", "need a 'sample' with a 'deadline'"),
    "no capture": ("run.sio", "press.yaml", "must come from the .sio capture"),
    "two captures": ("gauge: {path: run", "gauge: {path: other", "must name one .sio file"),
    "unknown table": ("gauge/LEVEL", "gauge/LEVL", "no table 'gauge/LEVL'"),
    "no table": (", message: press", "", "several tables"),
    "unknown column": ("window: 3", "columns: [farce]", "no column 'farce'"),
    "index": ("window: 3", "}, other: {stream: gauge, match: index", "no common row count"),
    "images": ("streams:\n", "streams:\n  camera: {path: '*.png'}\n", "images cannot be sampled live"),
    "no statistics": ("window: 3", "normalize: standard", "pass statistics="),
    "sorting": ("message: press", "message: press, clock: {unsorted: sort}", "cannot wait for later rows"),
    "fit": ("message: press", "message: press, clock: {fit: received}", "fit"),
}


@pytest.mark.parametrize(("old", "new", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, cell, old, new, message):
    cell.prepare(tmp_path, f"on: press, deadline: 1s, {BOTH}", f"modbus://{HOST}:{cell.closed_port().getsockname()[1]}")
    (tmp_path / "0.png").touch()
    cell.recording.write_text(cell.recording.read_text().replace(old, new))
    with pytest.raises(sensorio.SensorioError, match=message):
        cell.live()
    assert not cell.capture.exists()
