"""Inputs named by a path, a pattern or an fsspec URL, in a form that another process can open."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.errors import FileError, SensorioError, UsageError
from sensorio.base.optional import require
from sensorio.decode.arrays import Array
from sensorio.logs.sources import Source, open_source


def is_url(name: str) -> bool:
    return bool(re.match(r"(\w+::)*\w[\w+.-]+://", name))


@dataclass(frozen=True)
class Location:
    """`name` is for people. `path` is within the fsspec file system `system` if there is one."""

    name: str
    path: str
    system: Any = None

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        with contextlib.ExitStack() as stack:
            with self._blamed():
                if self.system:
                    source = Source(stack.enter_context(self.system.open(self.path, "rb")), self.name)
                else:
                    Path(self.path).stat()  # So that a missing file is called by its name.
                    source = stack.enter_context(open_source(self.path))
            source.name = self.name
            yield source

    def is_folder(self) -> bool:
        with self._blamed():
            return bool(self.system.isdir(self.path)) if self.system else Path(self.path).is_dir()

    def size(self) -> int:
        """Give the bytes as stored, or 0 for a folder, a pipe or a server that does not say."""
        with self._blamed():
            if self.system:
                return int(self.system.size(self.path) or 0)
            return Path(self.path).stat().st_size if Path(self.path).is_file() else 0

    def fetch(self, start: int, stop: int) -> Array:
        """Give a range of the stored bytes."""
        with self._blamed():
            if self.system:
                data = np.frombuffer(self.system.cat_file(self.path, start=start, end=stop), np.uint8)
            else:
                data = np.fromfile(self.path, np.uint8, stop - start, offset=start)
        if len(data) != stop - start:
            raise FileError(
                f"{self.name} gave {len(data):,} bytes from byte {start:,}, not {stop - start:,}; it was changed while "
                "it was read, or its server cannot give ranges. Read it again, or from a copy"
            )
        return data

    def stamp(self) -> str | None:
        """Give a text that changes with the content, or None if the storage tells nothing that would."""
        with self._blamed():
            if self.system:
                info = self.system.info(self.path)
                telling = re.compile("(?i)etag|mtime|modif|created|updated|md5|generation")
                marks = sorted((key, str(value)) for key, value in info.items() if telling.search(key) and value)
                return repr([info.get("size"), marks]) if marks else None
            root = Path(self.path)
            stats = [(str(path), path.stat()) for path in (sorted(root.rglob("*")) if root.is_dir() else [root])]
            return repr([(path, own.st_size, own.st_mtime_ns, own.st_ctime_ns) for path, own in stats])

    @contextlib.contextmanager
    def local(self) -> Iterator[Path]:
        """Give a folder, or a file among its neighbours, on this computer. What is remote is copied for the while."""
        if not self.system:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="sensorio-") as scratch:
            with self._blamed():
                is_folder = self.system.info(self.path)["type"] == "directory"  # Unlike `isdir`, it raises.
                folder, _, name = (self.path, "", "") if is_folder else self.path.rpartition("/")
                self.system.get(f"{folder.rstrip('/')}/", scratch, recursive=True)
            yield Path(scratch, name)

    def _blamed(self) -> contextlib.AbstractContextManager[None]:
        return _blamed(self.name)


@contextlib.contextmanager
def _blamed(name: str) -> Iterator[None]:
    try:
        yield
    except SensorioError:
        raise
    except Exception as error:  # Each file system has errors of its own.
        reason = "it is not there" if isinstance(error, FileNotFoundError) else getattr(error, "strerror", None)
        raise FileError(f"cannot open {name}: {reason or error}") from error


def locate(names: Any, storage_options: Mapping[str, Any] | None = None) -> list[Location]:
    """List the inputs in the given order, and the matches of each pattern by name.

    A pattern that matches nothing stands for itself, so that it is reported like any other missing file.
    """
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]
    if not listed or not all(isinstance(name, str | os.PathLike) for name in listed):
        raise UsageError(f"give a path, a pattern, a URL or a list of those, not {names!r:.60}")
    return [found for name in listed for found in _matches(os.fspath(name), storage_options or {})]


def _matches(name: str, options: Mapping[str, Any]) -> list[Location]:
    if not is_url(name):
        paths = [] if os.path.lexists(name) else sorted(glob.glob(name, recursive=True))  # noqa: PTH207
        return [Location(path, str(Path(path).absolute())) for path in paths or [name]]
    fsspec = require("fsspec", "dask")
    shown = re.sub(r"(://)[^/]*:[^/]*@", r"\1", name)  # A password must not end up in a column or a message.
    with _blamed(shown):
        system, pattern = fsspec.core.url_to_fs(name, **options)
        paths = sorted(system.glob(pattern)) if "*" in pattern or "[" in pattern else []
    named = {system.unstrip_protocol(path): path for path in paths} or {shown: pattern}
    return [Location(own, path, None if name.startswith("file:") else system) for own, path in named.items()]
