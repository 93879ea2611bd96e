"""Recordings from dicts, and streams from memory and from whatever `read` opens."""

import bz2
import datetime
import gzip
import lzma
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import yaml

from sensorio import Recording, SensorioError, SpecError, Table, UsageError
from sensorio.torch import SampleDataset
from tests.recording.stream_support import write_images

SAMPLES = Path(__file__).parents[2] / "samples"
SECOND = 10**9
CSV = b"t [s],v\n1,10\n2,20\n"


def table(values=(10, 20, 30)):
    return Table.from_columns({"v": values}, time=np.arange(len(values)) * SECOND)


def test_a_dict_reads_like_its_file():
    file = SAMPLES / "drive.yaml"
    ours, theirs = Recording(yaml.safe_load(file.read_text()), folder=SAMPLES), Recording(file)
    assert (list(ours), ours.plan.sample.on) == (list(theirs), theirs.plan.sample.on)
    assert all(np.array_equal(ours[name].time, theirs[name].time) for name in theirs)


def test_tables_take_a_clock_and_the_steps_on_rows():
    keys = {"where": {"v": [20, 30]}, "rename": {"v": "w"}, "clock": {"shift": datetime.timedelta(seconds=5)}}
    recording = Recording({"streams": {"s": {"table": table(), **keys}}})
    assert (recording["s"]["w"].tolist(), recording["s"].time.tolist()) == ([20, 30], [6 * SECOND, 7 * SECOND])
    with pytest.raises(UsageError, match="in memory"):
        recording.file_of("s", 0)


@pytest.mark.parametrize(
    ("time", "clock"),
    [
        pytest.param(pd.to_timedelta([2, 1], unit="s"), None, id="durations"),
        pytest.param(pd.to_datetime([2, 1], unit="s", utc=True).tz_convert("Asia/Tokyo"), "utc", id="zone"),
        pytest.param(pd.to_datetime([2, 1], unit="s"), "local", id="no-zone"),
    ],
)
@pytest.mark.parametrize("as_index", [False, True])
def test_data_frames_keep_their_times_and_missing_values(time, clock, as_index):
    frame = pd.DataFrame(
        {
            "time": time,
            "count": pd.array([None, 7], "Int32"),
            "level": [0.5, np.nan],
            "note": [None, "ok"],
            "mode": pd.Categorical(["run", None]),
        }
    )
    found = Recording({"streams": {"s": frame.set_index("time") if as_index else frame}})["s"]
    assert (found.time.tolist(), found.clock) == ([SECOND, 2 * SECOND], clock)
    assert [found.valid(name).tolist() for name in found] == [[True, False], [False, True]] * 2
    assert (found["count"][0], found["level"][1], found["note"][0], found["mode"][1]) == (7, 0.5, "ok", "run")


@pytest.mark.parametrize(
    ("stream", "words"),
    [
        (pd.DataFrame({"time": [1, 2]}), "has no unit"),
        ({"table": [1, 2]}, "give a Table or a DataFrame"),
        ({"table": table(), "path": "a.csv"}, "it has a 'table'"),
        ({"table": table(), "delimiter": ";"}, "no meaning for a table in memory"),
    ],
)
def test_mistakes_with_tables(stream, words):
    with pytest.raises(SensorioError, match=words):
        Recording({"streams": {"s": stream}})


def test_a_dataset_of_a_dict_with_a_file_and_a_table(tmp_path):
    (tmp_path / "torch.csv").write_bytes(CSV)
    streams = {"a": tmp_path / "torch.csv", "b": table()}
    keys = {"streams": streams, "sample": {"on": "a", "inputs": {"a": None, "b": {"within": "1s"}}}}
    for cache in (None, tmp_path / "cache"):
        dataset = SampleDataset(keys, cache=cache)
        assert (dataset[1]["a"].tolist(), dataset[1]["b"].tolist()) == ([20], [30])
    assert dataset.trace(0).files == {"a": tmp_path / "torch.csv"}
    with pytest.raises(UsageError, match="no default cache"):
        Recording(keys, cache=True)


@pytest.mark.parametrize("rows", [table(), pd.DataFrame({"v": [1, 2]}, pd.to_timedelta([0, 1], unit="s"))])
def test_one_table_cannot_be_in_two_splits(rows):
    keys = {"streams": {"a": rows}, "sample": {"on": "a", "inputs": {"a": None}}}
    with pytest.raises(SensorioError, match="same data in both"):
        SampleDataset([keys | {"split": "train"}, keys | {"split": "val"}], split="val")
    other = keys | {"streams": {"a": table([1, 2])}, "split": "val"}
    assert len(SampleDataset([keys | {"split": "train"}, other], split="val")) == 2


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("xz", lzma), ("bz2", bz2)])
def test_compressed_files(tmp_path, suffix, module):
    (tmp_path / f"a.csv.{suffix}").write_bytes(module.compress(CSV))
    for path in (f"a.csv.{suffix}", ".", (tmp_path / f"a.csv.{suffix}").as_uri()):
        assert Recording({"streams": {"s": path}}, folder=tmp_path)["s"]["v"].tolist() == [10, 20]


def test_npz(tmp_path):
    np.savez(tmp_path / "a.npz", t=[1, 2], v=[10, 20])
    stream = {"path": tmp_path / "a.npz", "time": {"column": "t", "unit": "s"}}
    assert Recording({"streams": {"s": stream}})["s"].time.tolist() == [SECOND, 2 * SECOND]


def test_urls(tmp_path):
    write_images(tmp_path, ["0.png", "1.png"])
    files = {"logs/a.csv": CSV, "logs/b.csv": b"t [s],v\n3,30\n"}
    files |= {f"cam/{image.name}": image.read_bytes() for image in tmp_path.iterdir()}
    root = f"memory:///{tmp_path.name}"
    for name, data in files.items():
        fsspec.filesystem("memory").pipe(f"{root}/{name}", data)
    streams = {
        "folder": f"{root}/logs",
        "pattern": f"{root}/logs/*.csv",
        "cam": {"path": f"{root}/cam", "mode": "grey"},
    }
    recording = Recording({"streams": streams}, cache=tmp_path / "cache")
    assert recording["folder"]["v"].tolist() == recording["pattern"]["v"].tolist() == [10, 20, 30]
    assert recording.file_of("folder", 2) == f"{root}/logs/b.csv"
    assert recording.load("cam", 1).tolist() == [[1] * 3] * 2
    with pytest.raises(SpecError, match=r"none\.csv"):
        Recording({"streams": {"s": f"{root}/none.csv"}})


def test_a_message_that_a_table_file_lacks_is_refused(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV)
    with pytest.raises(SpecError, match="imu"):
        Recording({"streams": {"s": {"path": "a.csv", "message": "imu"}}}, folder=tmp_path)


@pytest.mark.parametrize("write", ["to_csv", "to_parquet", "to_json"])
def test_intervals_and_clock_samples_are_recognised_by_content(tmp_path, write):
    options = {"orient": "records", "lines": True} if write == "to_json" else {"index": False}
    getattr(pd.DataFrame({"start_s": [0, 10], "end_s": [5, 15]}), write)(tmp_path / "export", **options)
    clock = {"fit": {"path": "export", "device": "start_s", "host": "end_s"}}
    streams = {"s": {"table": table(), "clock": clock}, "i": {"path": "export", "format": "intervals"}}
    recording = Recording({"streams": streams}, folder=tmp_path)
    assert recording["s"].time.tolist() == [5 * SECOND, 6 * SECOND, 7 * SECOND]
    assert [ends.tolist() for ends in recording.opened["i"].labels.on_clock(None)] == [
        [0, 10 * SECOND],
        [5 * SECOND, 15 * SECOND],
    ]


def test_intervals_that_are_no_table_are_refused(tmp_path):
    write_images(tmp_path, ["0.png"])
    with pytest.raises(SpecError, match="image; give a CSV"):
        Recording({"streams": {"i": {"path": "0.png", "format": "intervals"}}}, folder=tmp_path)
