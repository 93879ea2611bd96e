"""The size of an image, from its header."""

from __future__ import annotations

from pathlib import Path

from sensorio.base.errors import DecodeError
from sensorio.base.optional import require
from sensorio.vision.images import _FORMATS, _TURNS, _orientation
from sensorio.vision.resizing import Size


def read_size(path: Path) -> Size:
    """Give the width and height that `read_image` would give, so after any turn that the EXIF data asks for."""
    pillow = require("PIL.Image", "vision")
    try:
        with pillow.open(path, formats=_FORMATS) as image:
            width, height = image.size
            # Pillow reports the size of a TIFF as it is after turning.
            swap = image.format != "TIFF" and _TURNS.get(_orientation(image) or 0, (0,))[0]
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise DecodeError(f"this is no image, or it is damaged ({type(error).__name__})", file=str(path)) from None
    return (height, width) if swap else (width, height)
