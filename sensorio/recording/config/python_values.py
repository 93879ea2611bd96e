"""Python values as a recording file would spell them."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np

from sensorio.base.times import Duration, parse_duration


def plain(value: object, *, keep_none: bool = False) -> Any:
    """Return dicts, lists and text. Keys that are None are left out, or with `keep_none` are empty as in YAML."""
    if isinstance(value, Mapping):
        kept = {key: item for key, item in value.items() if keep_none or item is not None}
        # PyYAML loads the key `on` as True.
        return {"on" if key is True else key: plain(item, keep_none=keep_none) for key, item in kept.items()}
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return f"{parse_duration(cast(Duration, value))}ns"
    if getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):
        return plain(cast(Any, value).item())
    if isinstance(value, Iterable):
        return [plain(item, keep_none=keep_none) for item in value]
    if value is None:
        return ""
    return value.__name__ if isinstance(value, type) else str(value).removeprefix("torch.")
