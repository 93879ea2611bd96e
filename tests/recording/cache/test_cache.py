import errno
import gc
import itertools
import json
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from sensorio.base import mapped
from sensorio.base.errors import DamageWarning, DecodeError, FileError, SensorioWarning
from sensorio.base.mapped import share, unshare
from sensorio.recording import cache as recording_cache
from sensorio.recording.cache import open_cached
from sensorio.recording.config.file import load_recording
from sensorio.recording.streams.kinds import open_source
from tests.support import spec_text

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

FORK = multiprocessing.get_context("fork")
ROWS = 30_000
IMU = "imu: {path: imu.bin, spec: imu.yaml}"
LIDAR = "lidar: {path: 'lidar/*.bin', spec: lidar.yaml, times: {from: filename, unit: ms}}"


def points(number):
    return np.arange(3 * 1000 * number, dtype="<f4").reshape(-1, 3) + number


class Drive:
    """A recording in a folder."""

    def __init__(self, folder):
        self.folder, self.cache, self.said = folder, folder / "drive.cache", []

    def fill(self, first=0):
        (self.folder / "lidar").mkdir(parents=True)
        (np.arange(2 * ROWS, dtype="<u4") + first).tofile(self.folder / "imu.bin")
        self.write("base.yaml", spec_text("fields: [t: {type: u32, unit: ms}, v: {type: u32, scale: 0.5}]"))
        self.write("imu.yaml", "sensorio: 1\nname: imu\nextends: base.yaml\ntime: t\n")
        self.write("lidar.yaml", spec_text("fields: [x: f32, y: f32, z: f32]\npoints: {xyz: [x, y, z], frame: lidar}"))
        for number in range(1, 7):
            points(number).tofile(self.folder / "lidar" / f"{number}00.bin")
        return self.streams(IMU)

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        """Change a file, but not its time."""
        before = (path := self.folder / name).stat()
        path.write_bytes(path.read_bytes().replace(old, new, 1))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def streams(self, *streams):
        self.write("drive.yaml", f"sensorio: 1\nstreams: {{{', '.join(streams)}}}\n")
        return self

    @property
    def sources(self):
        return load_recording(self.folder / "drive.yaml").sources

    def open(self, watch=lambda step: None, **options):
        self.said = []

        def show(step):
            self.said += [] if step.unit else [step.text]
            watch(step)

        return open_cached(self.sources, self.cache, show, **options)

    @property
    def built(self):
        return sum(text.startswith("built") for text in self.said)

    def file(self, pattern):
        [found] = self.cache.glob(f"*/*/{pattern}")
        return found

    def check(self, opened=None):
        opened = opened or self.open()
        if "imu" in opened:
            np.testing.assert_array_equal(opened["imu"].table["v"], np.arange(ROWS) + 0.5)
            np.testing.assert_array_equal(opened["imu"].table.time, np.arange(ROWS) * 2_000_000)
        if "lidar" in opened:
            assert [(cloud.time, cloud.frame) for cloud in opened["lidar"].items] == [
                (n * 10**8, "lidar") for n in range(1, 7)
            ]
            for number, cloud in enumerate(opened["lidar"].items, 1):
                np.testing.assert_array_equal(cloud.xyz, points(number), strict=True)


@pytest.fixture
def drive(tmp_path):
    return Drive(tmp_path / "drive").fill()


def test_streams_are_decoded_once(drive, monkeypatch):
    drive.streams(IMU, LIDAR).check()
    assert drive.built == 2
    monkeypatch.setattr(recording_cache, "open_source", None)
    monkeypatch.setattr(recording_cache, "table_parts", None)
    drive.check()
    assert [text.partition(":")[0] for text in drive.said] == ["up to date", "up to date"]
    assert np.load(drive.file("*raw_v.npy"), mmap_mode="r", allow_pickle=False)[:3].tolist() == [1, 3, 5]


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param("a: {path: imu.bin, spec: wraps.yaml, rename: {v: w}}", id="wrapped-counter"),
        pytest.param("a: {path: imu.bin, spec: imu.yaml, where: {t: 4}}", id="where"),
        pytest.param("a: {path: notes.csv, time: {column: t, unit: s}}", id="csv"),
        pytest.param("a: {path: poses.txt, format: tum, pose: {from: base, to: world}}", id="poses"),
        pytest.param(LIDAR, id="clouds"),
    ],
)
def test_a_cached_stream_equals_the_opened_one(drive, stream):
    drive.write(
        "wraps.yaml", "sensorio: 1\nname: w\nextends: base.yaml\ntime: {field: t, wrap: 0x100000000, clock: boot}\n"
    )
    drive.write("notes.csv", "t,n,note\n1,2,größe\n2,,\n")
    drive.write("poses.txt", "1 0 0 0 0 0 0 1\n2 1 0 0 0 0 1 0\n")
    [source] = drive.streams(stream).sources.values()
    drive.open()
    [got], expected = drive.open().values(), open_source(source, {})
    assert got.table.to_pandas().equals(expected.table.to_pandas())
    assert (got.table.name, got.table.clock) == (expected.table.name, expected.table.clock)
    for fact in vars(expected).keys() - {"table", "items", "pose"}:
        assert repr(getattr(got, fact)) == repr(getattr(expected, fact))
    assert repr(got.pose and vars(got.pose)) == repr(expected.pose and vars(expected.pose))


def test_images_pass_through(drive):
    from PIL import Image

    Image.new("RGB", (2, 1), (1, 2, 3)).save(drive.folder / "100.png")
    drive.streams("front: {path: '*.png', times: {from: filename, unit: ms}}")
    assert drive.open()["front"].items[0].tolist() == [[[1, 2, 3]] * 2]
    assert not list(drive.cache.rglob("*.npy"))


def test_damage_is_warned_of_each_time(drive):
    with (drive.folder / "imu.bin").open("ab") as file:
        file.write(b"cut")
    for builds in (1, 0):
        with pytest.warns(DamageWarning, match=f"byte {8 * ROWS}") as heard:
            drive.check()
        assert (len(heard), drive.built) == (1, builds)


def test_a_cloud_that_cannot_be_read_fails_only_when_it_is_asked_for(drive):
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii\n"
    for name, text in {"1.pcd": header + "1 2 3\n", "2.pcd": "nonsense\n", "3.pcd": header + "4 5 6\n"}.items():
        drive.write(name, text)
    with pytest.warns(SensorioWarning, match="cloud 1 cannot be read"):
        clouds = drive.streams("a: {path: '*.pcd', times: {from: filename, unit: s}}").open()["a"].items
    assert clouds[-1].xyz.tolist() == [[4, 5, 6]]
    with pytest.raises(DecodeError, match=r"2\.pcd"):
        clouds[1]


@pytest.mark.parametrize(
    ("change", "why", "first"),
    [
        pytest.param(
            lambda d: d.edit("imu.bin", b"\1\0\0\0", b"\7\0\0\0"), "imu.bin was changed", 3.5, id="same-size-and-time"
        ),
        pytest.param(lambda d: d.edit("base.yaml", b"0.5", b"2.5"), "base.yaml was changed", 2.5, id="extended-spec"),
        pytest.param(lambda d: d.streams(IMU[:-1] + ", where: {t: 2}}"), "'where' was changed", 1.5, id="setting"),
    ],
)
def test_a_change_rebuilds_its_stream_alone_and_says_why(drive, change, why, first):
    drive.streams(IMU, LIDAR).open()
    change(drive)
    assert drive.open()["imu"].table["v"][0] == first
    assert (drive.built, drive.said[0]) == (1, f"rebuilding, because {why}")
    assert len(list(drive.cache.glob("imu*/[!.]*"))) == 1


def test_a_new_file_in_a_folder_is_noticed_and_logged(drive, caplog):
    drive.streams(LIDAR).open()
    points(1).tofile(drive.folder / "lidar/700.bin")
    assert len(open_cached(drive.sources, drive.cache)["lidar"].items) == 7
    assert "stream 'lidar': rebuilding, because 700.bin was added" in caplog.text


def test_a_source_that_changes_during_the_build_is_read_again(drive):
    drive.open(lambda step: step.unit == "row" and drive.edit("imu.bin", b"\1\0\0\0", b"\7\0\0\0"))
    assert drive.open()["imu"].table["v"][0] == 3.5


@pytest.mark.parametrize("with_cache", [True, False])
def test_a_copied_folder_is_not_rebuilt(drive, tmp_path, with_cache):
    drive.streams(IMU, LIDAR).open()
    copy = Drive(shutil.copytree(drive.folder, tmp_path / "copy", copy_function=shutil.copyfile))
    copy.cache = copy.cache if with_cache else drive.cache
    copy.check()
    assert copy.built == 0


def test_recordings_may_share_a_cache(drive, tmp_path):
    other = Drive(tmp_path / "other").fill(first=2)
    other.cache = drive.cache
    for builds in (1, 0):
        assert [(each.open()["imu"].table["v"][0], each.built) for each in (drive, other)] == [
            (0.5, builds),
            (1.5, builds),
        ]


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("pattern", "damage", "why"),
    [
        pytest.param("*raw_v.npy", lambda path: os.truncate(path, 5000), "has 5,000 bytes", id="truncated"),
        pytest.param("*raw_v.npy", lambda path: os.truncate(path, 0), "has 0 bytes", id="emptied"),
        pytest.param("*raw_v.npy", lambda path: flip(path, 99_999), "is damaged", id="data"),
        pytest.param("*raw_v.npy", lambda path: flip(path, 22), "is damaged", id="header"),
        pytest.param("*raw_v.npy", Path.unlink, "is missing", id="missing"),
        pytest.param("manifest.json", lambda path: os.truncate(path, 300), "manifest is damaged", id="manifest-cut"),
        pytest.param(
            "manifest.json",
            lambda path: path.write_text(path.read_text().replace('"denominator": 2', '"denominator": 3')),
            "manifest is damaged",
            id="manifest-digit",
        ),
    ],
)
def test_a_damaged_entry_is_rebuilt(drive, pattern, damage, why):
    drive.open()
    damage(drive.file(pattern))
    drive.check()
    assert why in drive.said[0]
    assert drive.built == 1


@pytest.mark.parametrize("pattern", ["sensorio-cache.json", "*/*/manifest.json"])
def test_a_newer_format_is_refused_and_left_alone(drive, pattern):
    drive.open()
    [path] = drive.cache.glob(pattern)
    path.write_text(text := json.dumps(json.loads(path.read_text()) | {"sensorio_cache": 2}))
    with pytest.raises(FileError, match=r"cache format 2.*upgrade"):
        drive.open()
    assert path.read_text() == text


@pytest.mark.parametrize(("name", "why"), [("lidar", "is no sensorio cache"), ("imu.bin", "it is a file")])
def test_what_is_not_a_cache_is_never_touched(drive, name, why):
    before, drive.cache = sorted(drive.folder.rglob("*")), drive.folder / name
    with pytest.raises(FileError, match=why):
        drive.open(force=True)
    assert sorted(drive.folder.rglob("*")) == before


def test_a_read_only_cache_works_until_it_is_stale(drive, monkeypatch):
    drive.open()
    (drive.folder / "imu.bin").touch()
    real = Path.open

    def refusing(path, mode="r", *rest, **named):  # Permissions would not stop a test that runs as root.
        if drive.cache in path.parents and mode not in ("r", "rb"):
            raise OSError(errno.EROFS, "Read-only file system")
        return real(path, mode, *rest, **named)

    monkeypatch.setattr(Path, "open", refusing)
    drive.check()
    drive.edit("base.yaml", b"0.5", b"2.5")
    with pytest.raises(FileError, match=r"base.yaml was changed.*Read-only.*cache=False"):
        drive.open()


def test_a_read_only_cache_of_another_release_gives_way_to_its_sources(drive, monkeypatch):
    drive.open()

    def refusing(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr("sensorio.cache.store.DECODER_REVISION", 10**6)
    monkeypatch.setattr("sensorio.cache.entries.locked", refusing)
    with pytest.warns(UserWarning, match="read from its source.*another release"):
        drive.check(open_cached(drive.sources, drive.cache))


def test_a_reader_and_its_later_workers_outlast_a_rebuild(drive):
    old = drive.open()
    drive.edit("imu.bin", b"\1\0\0\0", b"\7\0\0\0")
    assert drive.open()["imu"].table["v"][0] == 3.5
    drive.check(unshare(share(old)))
    del old
    gc.collect()
    drive.open()
    assert len(list(drive.cache.glob("imu*/[!.]*"))) == 1


def test_hundreds_of_caches_open_under_a_low_limit_of_open_files(drive, monkeypatch):
    drive.open()
    caches = [drive.folder / f"{number}.cache" for number in range(200)]
    for cache in caches:
        shutil.copytree(drive.cache, cache)
    monkeypatch.setattr(mapped, "LARGE", 1000)
    sources = drive.sources

    def open_all():
        limits = (len(list(Path("/dev/fd").iterdir())) + 100, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        held = [(open_cached(sources, cache), mapped.allocate(ROWS, np.int64)) for cache in caches]
        for opened, _ in unshare(share(held)):
            drive.check(opened)
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == limits

    child = FORK.Process(target=open_all)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_of_processes_that_start_together_one_builds(drive):
    open_source(drive.sources["imu"], {})  # Load the kernels once.
    start, builds = FORK.Barrier(3), FORK.SimpleQueue()

    def rank():
        start.wait()
        drive.check(drive.open(lambda step: step.unit == "row" and time.sleep(0.1)))
        builds.put(drive.built)

    ranks = [FORK.Process(target=rank) for _ in range(3)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    assert [process.exitcode for process in ranks] == [0, 0, 0]
    assert sorted(builds.get() for _ in ranks) == [0, 0, 1]


def test_a_kill_before_any_file_operation_leaves_nothing_that_passes_for_whole(drive):
    def build(left):
        def count(event, arguments):
            writes = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.utime")
            if (writes or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))) and next(left) == 0:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        drive.open(force=True)

    drive.open()
    for step in itertools.count():
        (builder := FORK.Process(target=build, args=(itertools.count(step, -1),))).start()
        builder.join()
        drive.check()
        if builder.exitcode != -signal.SIGKILL:
            break
    assert (builder.exitcode, step > 15) == (0, True)
    assert len(list(drive.cache.glob("imu*/[!.]*"))) == 1


@pytest.mark.parametrize(("damaged", "expected"), [(False, [4, 5, 6]), (True, [1, 2, 3, 4, 5, 6])])
def test_a_cloud_stream_resumes_part_way(drive, monkeypatch, damaged, expected):
    def interrupt(step):
        if (step.unit, step.done) == ("cloud", 3):
            raise KeyboardInterrupt

    monkeypatch.setattr(recording_cache, "CHECKPOINT_EVERY", 0)
    with pytest.raises(KeyboardInterrupt):
        drive.streams(IMU, LIDAR).open(interrupt)
    with drive.file("*_x.npy").open("ab") as file:
        file.write(b"half of the next cloud")
    if damaged:
        flip(drive.file("*_y.npy"), 1000)
    steps = []
    drive.check(drive.open(steps.append))
    assert (drive.built, [step.done for step in steps if step.unit == "cloud"]) == (1, expected)
