import gc
import multiprocessing
import pickle
import tempfile

import numpy as np
import pytest

from sensorio.base import mapped
from sensorio.base.errors import FileError
from sensorio.base.locks import IN_USE
from sensorio.base.mapped import allocate, blocks, map_bytes, prefer_scratch, share, unshare

COUNT = 60_000


@pytest.fixture(autouse=True)
def _scratch_in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.setattr(mapped, "_preferred", [])
    monkeypatch.setattr(mapped, "LARGE", 1000)
    prefer_scratch(tmp_path)


def scratch_files(folder):
    return sorted(folder.glob(f"{mapped.SCRATCH}*/[!.]*"))


def in_scratch():
    array = allocate(COUNT, np.int64)
    array[:] = np.arange(COUNT)
    return array


def test_blocks_cover_the_range_once():
    assert list(blocks(5, 2)) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert list(blocks(2, 0)) == [slice(0, 1), slice(1, 2)]


def test_only_a_large_array_has_a_file_and_it_goes_with_the_last_view(tmp_path):
    small = allocate((10, 3), np.float32)
    assert (small.shape, scratch_files(tmp_path)) == ((10, 3), [])
    view = in_scratch()[5:]
    assert [file.stat().st_size for file in scratch_files(tmp_path)] == [8 * COUNT]
    del view
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("make", [in_scratch, lambda: np.arange(COUNT)], ids=["mapped", "in-memory"])
@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda a: a, id="whole"),
        pytest.param(lambda a: a[7::3], id="strided"),
        pytest.param(lambda a: a[::-1], id="reversed"),
        pytest.param(lambda a: a.reshape(-1, 3).T, id="transposed"),
        pytest.param(lambda a: a.view("M8[ns]"), id="dates"),
        pytest.param(lambda a: a.view([("a", "<i4"), ("b", ">u4")])["b"], id="field"),
        pytest.param(lambda a: np.lib.stride_tricks.sliding_window_view(a, 3), id="windows"),
    ],
)
def test_a_large_array_arrives_as_a_read_only_map(make, view):
    sent = view(make())
    data = share({"a": sent, "again": sent, "small": np.arange(3)})
    got = unshare(data)
    assert len(data) < 1000
    assert got["a"] is got["again"]
    assert not got["a"].flags.writeable
    np.testing.assert_array_equal(got["a"], view(np.arange(COUNT)), strict=True)
    assert got["small"].tolist() == [0, 1, 2]


def test_arrays_in_memory_are_written_once_unless_they_change(tmp_path):
    arrays = [np.full(COUNT, np.nan), np.arange(COUNT)]
    share(arrays)
    files = scratch_files(tmp_path)
    share(arrays)
    assert len(files) == 1
    assert scratch_files(tmp_path) == files
    arrays[1][-1] = -1
    assert unshare(share(arrays))[1][-1] == -1
    del arrays
    gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_strings_and_a_plain_pickle_hold_their_data():
    texts = np.array(["é" * 40] * 5000, np.dtypes.StringDType())
    assert unshare(share(texts)).tolist() == texts.tolist()
    assert pickle.loads(pickle.dumps(in_scratch())).tolist() == list(range(COUNT))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_removes_its_own_files_only(tmp_path):
    held = [in_scratch()]
    before = sorted(tmp_path.rglob("*"))
    child = multiprocessing.get_context("fork").Process(target=lambda: (held.clear(), held.append(in_scratch())))
    child.start()
    child.join()
    assert (child.exitcode, sorted(tmp_path.rglob("*"))) == (0, before)


def test_what_a_killed_process_left_is_removed(tmp_path):
    (orphan := tmp_path / f"{mapped.SCRATCH}dead").mkdir()
    (orphan / IN_USE).touch()
    (orphan / "0123").write_bytes(b"left")
    in_scratch()
    assert not orphan.exists()


def test_a_folder_that_cannot_be_used_gives_way_to_the_temporary_one(tmp_path, monkeypatch):
    prefer_scratch(tmp_path / "gone")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert in_scratch()[-1] == COUNT - 1
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone too"))
    with pytest.raises(FileError, match="set TMPDIR"):
        in_scratch()


def test_a_file_that_was_replaced_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(bytes(COUNT))
    (tmp_path / "b").write_bytes(b"1" * COUNT)
    data = share(map_bytes(tmp_path / "a"))
    (tmp_path / "b").replace(tmp_path / "a")
    with pytest.raises(FileError, match="removed or replaced"):
        unshare(data)
