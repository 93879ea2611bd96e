"""Inputs named by a path, a pattern or an fsspec URL, in a form that another process can open."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, SensorioError, UsageError
from sensorio.files.discovery import distinct_names, list_folder
from sensorio.files.fingerprint import stamp_of
from sensorio.files.order import natural_order
from sensorio.files.remote import Remote, RemoteStream, reason_of, without_secrets

_IN_LOCAL_ARCHIVE = re.compile(r"(.*)::(?![\w:]*\]|.*://)(.+)")
"""As in `zip://a.bin::logs.zip`. The colons of an IPv6 host are no such link."""


def is_url(name: str) -> bool:
    return bool(re.match(r"(\w+::)*\w[\w+.-]+://", name))


@dataclass(frozen=True)
class Location:
    """`name` is for people. `path` is within the fsspec file system `system` if there is one.

    `problem` is why a URL could not be resolved. It is raised on any use, so that it costs this input alone.
    """

    name: str
    path: str
    system: Any = None
    problem: str = ""

    @contextlib.contextmanager
    def stream(self) -> Iterator[RemoteStream]:
        """Open a remote file."""
        with contextlib.ExitStack() as stack:
            with self._naming_errors():
                stream = stack.enter_context(self._remote.stream())
            yield stream

    @property
    def is_local(self) -> bool:
        return not (self.system or self.problem)

    def files(self) -> dict[str, Location]:
        """Return the files that lie directly in a folder, by name and in order."""
        with self._naming_errors():
            if self.system:
                paths = {name: path for name, path in self._remote.files(depth=1).items() if "/" not in name}
            else:
                paths = {file.name: str(file) for file in list_folder(Path(self.path))}
        folder, separator, archive = (self.name, "", "") if self.is_local else self.name.partition("::")
        return {
            name: Location(f"{folder.rstrip('/')}/{name}{separator}{archive}", paths[name], self.system)
            for name in distinct_names(paths)
        }

    @contextlib.contextmanager
    def copied(self, files: Mapping[str, Location]) -> Iterator[Path]:
        """Return a folder with copies of some of a remote folder's `files`, which lasts as long as the context."""
        with _scratch() as scratch:
            with self._naming_errors():
                self._remote.copy((file.path, scratch / name) for name, file in files.items())
            yield scratch

    def is_folder(self) -> bool:
        if self.is_local:
            return os.path.isdir(self.path)  # noqa: PTH112 - Path.is_dir raises on a long name.
        with self._naming_errors(), contextlib.suppress(FileNotFoundError):
            return bool(self._remote.info()["type"] == "directory")
        return False

    def size(self) -> int:
        """Return the bytes as stored, or 0 for a folder, a pipe or a server that does not say."""
        with self._naming_errors():
            if self.system:
                info = self._remote.info()
                return 0 if info["type"] == "directory" else int(info.get("size") or 0)
            return Path(self.path).stat().st_size if Path(self.path).is_file() else 0

    def has_ranges(self) -> bool:
        """Tell whether `fetch` costs no more than the bytes that it returns."""
        with self._naming_errors():
            return not self.system or self._remote.has_ranges()

    def fetch(self, start: int, stop: int) -> Array:
        """Return a range of the stored bytes."""
        with self._naming_errors():
            if self.system:
                data = np.frombuffer(self.system.cat_file(self.path, start=start, end=stop), np.uint8)
            else:
                data = np.fromfile(self.path, np.uint8, stop - start, offset=start)
        if len(data) != stop - start:
            raise FileError(
                f"{self.name} returned {len(data):,} bytes from byte {start:,}, not {stop - start:,}; it was changed while "
                "it was read, or its server does not serve ranges. Read it again, or from a copy"
            )
        return data

    def stamp(self) -> str | None:
        """Return a text that changes with the content, or None if the storage tells nothing that would."""
        with self._naming_errors():
            if self.system:
                info = self._remote.info()
                versioning = re.compile("(?i)etag|mtime|modif|created|updated|md5|generation|crc")
                marks = sorted((key, str(value)) for key, value in info.items() if versioning.search(key) and value)
                return repr([info.get("size"), marks]) if marks and info["type"] != "directory" else None
            root = Path(self.path)
            paths = sorted(root.rglob("*")) if root.is_dir() else [root]
            return repr([(str(path), stamp_of(path)) for path in paths])

    @contextlib.contextmanager
    def local(self) -> Iterator[Path]:
        """Return a folder, or a file among its neighbours, on this computer. What is remote is copied for the while."""
        if self.is_local:
            yield Path(self.path)
            return
        with _scratch() as scratch:
            with self._naming_errors():
                is_folder = self._remote.info()["type"] == "directory"
                folder, _, name = (self.path, "", "") if is_folder else self.path.rpartition("/")
                name = unquote(name) if self._remote.is_web else name
                files = Remote(self.system, folder).files()
                if name and name not in files:
                    raise FileError(
                        f"cannot list the files beside {self.name}; copy its folder here, and name the copy"
                    )
                self._remote.copy((path, scratch / relative) for relative, path in files.items())
            yield scratch / name

    @property
    def _remote(self) -> Remote:
        return Remote(self.system, self.path)

    @contextlib.contextmanager
    def _naming_errors(self) -> Iterator[None]:
        if self.problem:
            raise FileError(f"cannot open {self.name}: {self.problem}")
        try:
            yield
        except SensorioError:
            raise
        except Exception as error:  # Each file system has errors of its own.
            raise FileError(f"cannot open {self.name}: {reason_of(error)}") from error


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sensorio-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def locate(names: Any, storage_options: Mapping[str, Any] | None = None) -> list[Location]:
    """List the inputs in the given order, and the matches of each pattern in natural order.

    A pattern that matches nothing stands for itself, so that it is reported like any other missing file.
    """
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str | bytes) else [names]
    if not listed or not all(isinstance(name, str | os.PathLike) for name in listed):
        raise UsageError(f"give a path, a pattern, a URL or a list of those, not {names!r:.60}")
    if not isinstance(storage_options, Mapping | None):
        raise UsageError(f"storage_options is a {type(storage_options).__name__}; give a dict, as fsspec takes it")
    return [found for name in listed for found in _matches(os.fspath(name), dict(storage_options or {}))]


def _matches(name: str, options: dict[str, Any]) -> list[Location]:
    if not is_url(name):
        return _local_matches(name)
    if name.startswith("file:"):
        path = re.sub(r"^file://(localhost(?=/))?(/(?=[A-Za-z]:/))?", "", name)
        found = _local_matches(path if os.path.lexists(path) else unquote(path))
        is_literal = len(found) == 1 and found[0].name in (path, unquote(path))
        return [replace(match, name=name if is_literal else f"file://{match.name}") for match in found]
    if chain := _IN_LOCAL_ARCHIVE.fullmatch(name):  # A worker has a working directory of its own.
        outer, archive = chain.groups()
        chains = [(f"{outer}::{match.path}", f"{outer}::{match.name}") for match in _local_matches(archive)]
        return [found for url, shown in chains for found in _remote_matches(url, shown, options)]
    return _remote_matches(name, name, options)


def _local_matches(name: str) -> list[Location]:
    if os.path.lexists(name):
        return [Location(name, str(Path(name).absolute()))]
    paths = _innermost(glob.glob(os.path.expanduser(name), recursive=True))  # noqa: PTH111, PTH207
    return [Location(path, str(Path(path).absolute())) for path in paths or [name]]


def _remote_matches(url: str, shown: str, options: dict[str, Any]) -> list[Location]:
    shown = without_secrets(shown)
    try:
        remote = Remote.of(url, options)
        paths = _innermost(remote.matches())
    except SensorioError:
        raise
    except Exception as error:  # Each file system has errors of its own.
        return [Location(shown, shown, problem=reason_of(error))]
    # Members of different archives may have the same path.
    within = f"::{shown.partition('::')[2]}" if remote.is_archived and "::" in shown else ""
    named = [(without_secrets(remote.system.unstrip_protocol(path)) + within, path) for path in paths]
    return [Location(name, path, remote.system) for name, path in named or [(shown, remote.path)]]


def _innermost(paths: list[str]) -> list[str]:
    """Sort a pattern's matches, and drop folders that hold others, or a folder of captures would be read twice."""
    holders = {parent for path in paths for parent in Path(path).parents}
    return natural_order(path for path in paths if Path(path) not in holders)
