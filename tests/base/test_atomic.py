"""Outputs appear whole or not at all, and never replace an input."""

import pytest

from sensorio.base.atomic import atomic, check_output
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
