"""Import the packages of an extra where they are used."""

from __future__ import annotations

import importlib
from types import ModuleType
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


def import_or_stand_in(module: str) -> ModuleType:
    """Import a package of ours that needs an extra. Without the extra, give a stand-in whose public names raise.

    `hasattr` lets every error but AttributeError through, and no class can be both that and an ImportError.
    """
    try:
        return importlib.import_module(module)
    except MissingExtraError:
        return _StandIn(module)


class _StandIn(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect objects probe for such names.
            raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(self.__name__), name)
