"""How far compressed data may unpack. Every codec shares one rule, which docs/reference/limits.md lists with the other limits."""

from __future__ import annotations

import os

from sensorio.base.errors import DecodeError, UsageError

MAX_UNPACKED_MIB = 512
MAX_RATIO = 200
"""Measurements shrink up to a few dozen times. A run of one byte shrinks a thousand times in gzip, and more in others."""


def _allowance() -> int:
    chosen = os.environ.get("SENSORIO_MAX_UNPACKED_MIB") or str(MAX_UNPACKED_MIB)
    if not chosen.isdecimal() or not 1 <= len(chosen.lstrip("0")) <= 12:
        raise UsageError(f"SENSORIO_MAX_UNPACKED_MIB is {chosen!r}; set it to a whole number from 1, or unset it")
    return int(chosen)


def most_unpacked(packed: int) -> int:
    """Return the bytes that `packed` bytes may unpack to."""
    return max(_allowance() << 20, MAX_RATIO * packed)


def check_unpacked(what: str, unpacked: int, packed: int, file: str | None = None) -> None:
    """Refuse `what` if it is both large and implausibly well compressed. Sizes are in bytes."""
    if unpacked > MAX_RATIO * packed and unpacked > most_unpacked(packed):
        raise DecodeError(
            f"{what} unpacks to more than the limit of {_allowance():,} MiB and {MAX_RATIO} times its size; "
            "if the file is valid, set SENSORIO_MAX_UNPACKED_MIB higher",
            file=file,
        )
