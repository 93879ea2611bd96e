"""Outputs that appear whole or not at all, and never take the place of an input."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from sensorio.base.errors import FileError


def check_output(path: Path, *, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that is an input, and an existing one unless `force` is set."""
    if not path.exists():
        return
    for source in inputs:
        if source.exists() and path.samefile(source):
            raise FileError(f"{path}: the output would replace the input {source}; choose another output")
    if not force and not (path.is_dir() and not any(path.iterdir())):
        raise FileError(f"{path} exists; pass --force to replace it, or force=True in Python")


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, and move it to `path` if the block succeeds.

    A folder that exists keeps whatever the new one does not replace by name.
    """
    target = path.resolve()
    scratch = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise FileError(f"cannot write {path}: it is a device or a pipe; name a file")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("r+b") as stream:
                    os.fsync(stream.fileno())
        if scratch.is_dir() and target.is_dir():
            for file in list(scratch.iterdir()):
                file.replace(target / file.name)
        else:
            scratch.replace(target)
    except OSError as error:
        if isinstance(error, FileError):
            raise
        raise FileError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        _remove(scratch)


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
