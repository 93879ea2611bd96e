"""A file or folder on an fsspec file system, with what sets web servers and archives apart from the others."""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from sensorio.base.optional import require

_PATIENCE = 300
"""The seconds for which a web server may stay silent."""

_ONE_MEMBER = threading.RLock()
"""The members of a tar file share one position in it."""

_SECRET = re.compile(r"(?i)([?&][\w-]*(?:sig|signature|token|credential|password|secret|api[_-]?key|keyid)=)[^&\s':]+")


def without_secrets(text: str) -> str:
    """Keep the password or signature of a URL out of a column or a message."""
    return _SECRET.sub(r"\1...", re.sub(r"(://)[^/\s]*:[^/\s]*@", r"\1", text))


def reason_of(error: BaseException) -> str:
    """Say why a file system failed. For HTTP, fsspec calls every failure a missing file, and keeps the truth as its cause."""
    if isinstance(error, FileNotFoundError):
        if not isinstance(cause := error.__cause__, Exception) or not _is_of_the_web(cause):
            return "it is not there"
        return reason_of(cause)
    if _is_of_the_web(error):
        if (status := getattr(error, "status", 0)) > 400:
            advice = "; give credentials in the URL or as storage options" if status in (401, 403) else ""
            answer = f"the server answers {status} {getattr(error, 'message', '')}{advice}"
            return "it is not there" if status == 404 else answer
        if isinstance(error, require("aiohttp", "dask").ClientPayloadError):
            return "the server broke off its answer; try again"
        return without_secrets(str(error)) or type(error).__name__
    return without_secrets(str(getattr(error, "strerror", None) or error)) or type(error).__name__


def _is_of_the_web(error: BaseException) -> bool:
    return type(error).__module__.startswith("aiohttp") or isinstance(error, TimeoutError)


@dataclass(frozen=True)
class Remote:
    """`path` is within `system`. Errors are those of the file system."""

    system: Any
    path: str

    @classmethod
    def of(cls, url: str, options: dict[str, Any]) -> Remote:
        if url.startswith(("http:", "https:")):
            require("aiohttp", "dask")
        found = cls(*require("fsspec", "dask").core.url_to_fs(url, **options))
        found.system.invalidate_cache()  # File systems live as long as the process, and so would their listings.
        if not found.is_web:
            return found
        # By default a whole answer must come within five minutes, which is too soon for a large file.
        timeout = require("aiohttp", "dask").ClientTimeout(sock_connect=30, sock_read=_PATIENCE)
        client = {"timeout": timeout} | found.system.client_kwargs
        return cls(type(found.system)(**found.system.storage_options | {"client_kwargs": client}), found.path)

    @property
    def is_web(self) -> bool:
        return "http" in type(self.system).protocol

    @property
    def is_archived(self) -> bool:
        return isinstance(self.system, require("fsspec.archive", "dask").AbstractArchiveFileSystem)

    def matches(self) -> list[str]:
        """Return the paths that fit, if this is a pattern. On the web, a question mark starts the query."""
        if self.is_web:
            is_pattern = bool(re.search(r"[*[]", self.path.partition("?")[0].split("/", 3)[-1]))
        else:
            is_pattern = bool(re.search(r"[*?[]", self.path)) and not self.system.exists(self.path)
        return list(self.system.glob(self.path)) if is_pattern else []

    def info(self) -> dict[str, Any]:
        """A web server shows a folder as a page whose address ends in a slash."""
        info = dict(self.system.info(self.path))
        if self.is_web and info.get("mimetype") == "text/html" and info.get("url", "").endswith("/"):
            info["type"] = "directory"
        return info

    def has_ranges(self) -> bool:
        """Tell whether a range can be had without reading all that comes before it."""
        if not self.is_web:
            return not self.is_archived
        # Unlike `cat_file`, this does not take the whole file from a server that ignores the range.
        with contextlib.suppress(ValueError), self.system.open(self.path, "rb", cache_type="none") as file:
            file.seek(1)
            return len(file.read(1)) == 1
        return False

    @contextlib.contextmanager
    def stream(self) -> Iterator[RemoteStream]:
        """Read from the start to the end. On the web that is one plain request."""
        size = self.info().get("size")
        lock = _ONE_MEMBER if self.is_archived else contextlib.nullcontext()
        with lock:
            file = self.system.open(self.path, "rb", **({"block_size": 0} if self.is_web else {}))
        with file:
            yield RemoteStream(file, size, self.is_web, lock)

    def files(self, depth: int | None = None) -> dict[str, str]:
        """Return the paths of a folder's files, by their names within it."""
        folder = f"{self.path.rstrip('/')}/"
        self.system.invalidate_cache()
        found = {path.removeprefix(folder): path for path in self.system.find(folder, maxdepth=depth)}
        if self.is_web:  # A listing also links to itself in other orders.
            found = {unquote(name): path for name, path in found.items() if not re.search("[?#]", name)}
        # Neither a link that leads out of the folder nor the mark of an empty folder is one of its files.
        return {name: path for name, path in found.items() if not {"", ".."} & set(re.split(r"[/\\]", name))}

    def copy(self, files: Iterable[tuple[str, Path]]) -> None:
        """Copy each of these paths of the file system to its place on this computer."""
        if pairs := dict(files):
            for target in pairs.values():
                target.parent.mkdir(parents=True, exist_ok=True)
            self.system.get(list(pairs), [str(target) for target in pairs.values()])


@dataclass
class RemoteStream:
    """An open remote file. It is an error if it ends before its stated `size`."""

    file: IO[bytes]
    size: int | None
    is_web: bool
    lock: contextlib.AbstractContextManager[object]
    position: int = 0

    def read(self, size: int) -> bytes:
        try:
            with self.lock:
                block: bytes = self.file.read(size)
        except Exception as error:  # Each file system has errors of its own.
            raise OSError(reason_of(error)) from error
        self.position += len(block)
        missing = (self.size or 0) - self.position
        if not block and missing > 0:
            raise OSError(f"it ends {missing:,} bytes before its stated size; try again")
        return block
