"""Arrays that live in files, so that they may outgrow memory and be shared by processes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

BLOCK = 1 << 20


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    """Cut `range(count)` into slices, so that temporary arrays stay small."""
    return (slice(first, min(first + size, count)) for first in range(0, count, max(1, size)))


def allocate(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
    """Give an uninitialised array."""
    return np.empty(shape, dtype)
