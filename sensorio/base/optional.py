"""Import the packages of an extra where they are used."""

from __future__ import annotations

import importlib
from typing import Any

from sensorio.base.errors import MissingExtraError


def require(module: str, extra: str) -> Any:
    """Import `module`, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs the '{extra}' extra ({error}). In a checkout of sensorio, run: pip install \".[{extra}]\""
        ) from error
