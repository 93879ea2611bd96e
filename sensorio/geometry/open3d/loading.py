"""Import Open3D, or say what it lacks."""

from __future__ import annotations

from typing import Any

from sensorio.base.errors import MissingExtraError
from sensorio.base.optional import require

_DEBIAN_PACKAGES = "libusb-1.0-0 libgl1 libegl1 libx11-6 libudev1 libidn2-0 libgomp1"


def load_open3d() -> Any:
    try:
        return require("open3d", "open3d")
    except (MissingExtraError, OSError) as error:  # Some releases load their libraries through ctypes.
        cause = error.__cause__ if isinstance(error, MissingExtraError) else error
        if isinstance(cause, ModuleNotFoundError):
            raise
        raise MissingExtraError(
            f"Open3D is installed but cannot load ({cause}). It needs system libraries, even without a display. "
            f"On Debian or Ubuntu, run: sudo apt-get install {_DEBIAN_PACKAGES}"
        ) from cause
