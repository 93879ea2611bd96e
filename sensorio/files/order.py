"""The one order in which files are read: as people number them, and oldest first where a log was rotated."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import TypeVar

Name = TypeVar("Name", str, Path)

_COMPRESSED = re.compile(r"\.(?:gz|xz|bz2|zstd?)\Z", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)")
_AGED = re.compile(r"(.+)\.(0|[1-9]\d{0,2})")
_DATED = re.compile(r"(.+?)[-._](\d{4}-?\d\d-?\d\d[-_T\d]*)")


def natural_order(paths: Iterable[Name]) -> list[Name]:
    """Sort so that `img2` comes before `img10`, and the time `1.175` before `1.2`. An ending like `.gz` does not count.

    logrotate's numbers count down to the live file: `app.log.2.gz`, `app.log.1`, `app.log`. Its dated files, such as
    `app.log-20260131`, also come before the live one.
    """
    names = {path: without_compression(str(path)) for path in paths}
    listed = set(names.values())

    def key(path: Name) -> tuple[list[str | Decimal], int, list[str | Decimal], str]:
        name = names[path]
        if (aged := _AGED.fullmatch(name)) and _is_live_file(aged[1], listed):
            return _pieces(aged[1]), -1 - int(aged[2]), [], str(path)
        if (dated := _DATED.fullmatch(name)) and dated[1] in listed:
            return _pieces(dated[1]), -1, _pieces(dated[2]), str(path)
        return _pieces(name), 0, [], str(path)

    return sorted(names, key=key)


def without_compression(name: str) -> str:
    return _COMPRESSED.sub("", name)


def live_name(name: str) -> str:
    """Return the name that a file had before it was rotated and compressed."""
    name = without_compression(name)
    rotated = _DATED.fullmatch(name) or re.fullmatch(r"(.+)\.\d+", name)
    return rotated[1] if rotated else name


def _is_live_file(name: str, listed: set[str]) -> bool:
    """With no live file, numbers at the end of a name count up, as `split` and most firmware write them."""
    return name in listed or name.endswith(".log") or os.path.isfile(name)  # noqa: PTH113 - it never raises.


def _pieces(name: str) -> list[str | Decimal]:
    pieces = _NUMBER.split(name.casefold())
    return [Decimal(piece) if index % 2 else piece for index, piece in enumerate(pieces)]
