"""The `kernel` decorator: a numba function with one signature, no GIL, and a cache that can be trusted.

numba's own cache misses edits to a helper in another file, ignores `NUMBA_BOUNDSCHECK`, and raises on a read-only
install or a damaged file. This one is keyed on every kernel source, verifies what it loads, and is skipped when no
folder can be written. Kernels live in modules or folders named `kernels`, which is how their sources are found. They allocate nothing:
without reference counts, passing an array to a helper is free.

A cached kernel is pickled machine code, so it is loaded only from a folder and a file that no other user can write.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler, serialize, types
from numba.core.types.misc import unliteral

from sensorio.base.atomic import atomic

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

_UNSAVED = "the kernels cannot be kept, so each run compiles them; set NUMBA_CACHE_DIR to a folder of your own"

LOADERS: list[Callable[[], object]] = []
"""For each kernel that has been imported, a call that compiles it or loads it."""


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, into each of its callers."""
    dispatcher = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    template = dispatcher.get_call_template
    # numba would compile it again for every constant argument. Inlining folds those anyway.
    dispatcher.get_call_template = lambda arguments, keywords: template(tuple(map(unliteral, arguments)), keywords)
    return cast(Function, dispatcher)


def kernel(signature: str) -> Callable[[Function], Function]:
    """Compile a function on its first call, or load it from the cache.

    Args:
        signature: The argument types, such as `uint8[] int64 out:int64[,]`. Arrays are C-contiguous, with one comma
            for each further axis, and read-only unless marked `out:`.
    """

    def decorate(function: Function) -> Function:
        lock = threading.Lock()

        @functools.cache
        def compiled() -> Any:
            dispatcher = numba.njit(**_OPTIONS)(function)
            dispatcher._cache = _Cache(f"{function.__module__}.{function.__name__}")
            dispatcher.compile(tuple(map(_argument_type, signature.split())))
            dispatcher.disable_compile()
            return dispatcher

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            if compiled.cache_info().currsize:
                return compiled()(*arguments)
            with lock:
                dispatcher = compiled()
            return dispatcher(*arguments)

        LOADERS.append(compiled)
        return cast(Function, call)

    return decorate


def _argument_type(text: str) -> Any:
    name, bracket, commas = text.removeprefix("out:").partition("[")
    item = getattr(types, name)
    return types.Array(item, len(commas), "C", readonly=not text.startswith("out:")) if bracket else item


def kernel_sources() -> list[Path]:
    """Return the files whose edits make cached kernels stale."""
    shared = [_PACKAGE / "base/kernel.py", _PACKAGE / "base/words.py"]
    return sorted([*_PACKAGE.rglob("kernels/*.py"), *_PACKAGE.rglob("kernels.py"), *shared])


@functools.cache
def _source_digest() -> str:
    return hashlib.sha256(b"".join(file.read_bytes() for file in kernel_sources())).hexdigest()


def _folders() -> list[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen) / "sensorio" / "kernels"]
    folders = [_PACKAGE / "__pycache__"]
    with contextlib.suppress(RuntimeError):  # A service account may have no home.
        base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or Path.home() / ".cache"
        folders.append(Path(base) / "sensorio" / "kernels")
    return folders


def _is_private(status: os.stat_result) -> bool:
    """Root and whoever installed the package can change its code anyway. On Windows, a folder's ACL has to serve."""
    if sys.platform == "win32":
        return True
    return status.st_uid in (0, os.geteuid(), Path(__file__).stat().st_uid) and not status.st_mode & 0o022


class _Cache(caching.NullCache):  # type: ignore[misc]
    """One file a kernel: a SHA-256 and numba's own serialisation. Processes that race write equal, whole files."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _paths(self, context: Any) -> list[Path]:
        machine = (context.codegen().magic_tuple(), sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        key = hashlib.sha256(repr((_source_digest(), machine)).encode()).hexdigest()[:24]
        return [folder / f"{self._name}.{key}.kernel" for folder in _folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for path in self._paths(context):
            with contextlib.suppress(OSError):
                if not _is_private(path.parent.stat()):
                    continue
                with path.open("rb") as file:
                    data = file.read() if _is_private(os.fstat(file.fileno())) else b""
                if hashlib.sha256(data[32:]).digest() == data[:32]:
                    return compiler.CompileResult._rebuild(context, *pickle.loads(data[32:]))
        logging.getLogger("sensorio.kernel").info("compiling %s", self._name)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        data = serialize.dumps(result._reduce())
        for path in self._paths(result.target_context):
            with contextlib.suppress(OSError):
                path.parent.mkdir(0o755, parents=True, exist_ok=True)
                if not _is_private(path.parent.stat()):
                    continue
                with atomic(path) as scratch:
                    scratch.touch(0o644, exist_ok=False)
                    scratch.write_bytes(hashlib.sha256(data).digest() + data)
                return
        logging.getLogger("sensorio.kernel").info(_UNSAVED)
