"""Outputs appear whole or not at all, and never replace an input."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sensorio.base.atomic import atomic, atomic_output, check_output
from sensorio.base.errors import FileError


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def write_and_fail(path):
    with atomic(path) as scratch:
        scratch.write_text("half")
        raise OSError(28, "No space left")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(FileError, match=r"cannot write .*No space left"):
        write_and_fail(tmp_path / "out")
    assert contents(tmp_path) == {"out": "old"}


def test_a_folder_keeps_the_files_that_are_not_replaced(tmp_path):
    for name in ("old", "new"):
        with atomic(tmp_path / "a/out") as scratch:
            scratch.mkdir()
            (scratch / name).write_text(name)
    assert contents(tmp_path) == {"a/out/old": "old", "a/out/new": "new"}


def test_an_existing_output_needs_force_and_an_input_is_never_replaced(tmp_path):
    path = tmp_path / "file"
    check_output(path, force=False)
    path.write_text("")
    check_output(path, force=True)
    with pytest.raises(FileError, match="--force"):
        check_output(path, force=False)
    for output in (path, tmp_path / ".." / tmp_path.name / "file"):
        with pytest.raises(FileError, match="would replace the input"):
            check_output(output, force=True, inputs=[path])


def fill(scratch, text, *, folder=False):
    if folder:
        scratch.mkdir()
    (scratch / text if folder else scratch).write_text(text)


def write(path, text, *, folder=False, force=False):
    with atomic_output(path, force=force) as scratch:
        fill(scratch, text, folder=folder)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(("folder", "expected"), [(False, {"out": "first"}), (True, {"out/first": "first"})])
def test_a_second_writer_is_refused_and_leaves_the_first_alone(tmp_path, folder, expected, force):
    with atomic_output(tmp_path / "out", force=False) as scratch:
        fill(scratch, "first", folder=folder)
        for _ in range(2):
            with pytest.raises(FileError, match="another run is writing"):
                write(tmp_path / "out", "second", folder=folder, force=force)
    assert contents(tmp_path) == expected


@pytest.mark.parametrize("folder", [False, True])
def test_one_of_many_writers_succeeds(tmp_path, folder):
    start = threading.Barrier(6)

    def attempt(path, text):
        start.wait()
        write(path, text, folder=folder)

    with ThreadPoolExecutor(6) as pool:
        for number in range(20):
            attempts = {text: pool.submit(attempt, tmp_path / str(number) / "out", text) for text in "abcdef"}
            (winner,) = [text for text, result in attempts.items() if result.exception() is None]
            assert list(contents(tmp_path / str(number)).values()) == [winner]


def write_beside_another_program(path):
    with atomic_output(path, force=False) as scratch:
        scratch.write_text("ours")
        path.write_text("theirs")


def test_an_output_that_appears_meanwhile_is_kept(tmp_path):
    with pytest.raises(FileError, match="exists"):
        write_beside_another_program(tmp_path / "out")
    assert contents(tmp_path) == {"out": "theirs"}


KILLED_WRITER = """
import os, pathlib, sys
from sensorio.base.atomic import atomic_output
with atomic_output(pathlib.Path(sys.argv[1]), force=False) as scratch:
    scratch.mkdir()
    (scratch / "half").write_text("half")
    os._exit(9)
"""


@pytest.mark.parametrize("name", ["out[1]", "é" * 125], ids=["brackets", "long"])
def test_the_next_writer_clears_what_a_killed_one_left(tmp_path, name):
    subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path / name], check=False)
    assert "half" in contents(tmp_path).values()
    with atomic_output(tmp_path / f"{name}.csv", force=False) as neighbour:
        neighbour.write_text("live")
        write(tmp_path / name, "new")
    assert contents(tmp_path) == {name: "new", f"{name}.csv": "live"}


def test_an_output_is_written_where_there_are_no_locks(tmp_path, monkeypatch):
    def no_locks(_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr("sensorio.base.locks.try_lock", no_locks)
    write(tmp_path / "out", "new")
    assert contents(tmp_path) == {"out": "new"}
