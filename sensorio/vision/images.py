"""Image files as arrays of (height, width, 3) RGB, or of (height, width) for grey levels, depths and labels."""

from __future__ import annotations

import io
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, FileError, UsageError, suggest
from sensorio.base.optional import require
from sensorio.files.input import Input, InputLike, open_input

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Mode: TypeAlias = Literal["rgb", "grey", "raw"]
Orientation: TypeAlias = Literal["exif", "stored", "refuse"]

MODES = ("rgb", "grey", "raw")
ORIENTATIONS = ("exif", "stored", "refuse")
EXTENSIONS = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm")

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
LARGEST = 1 << 30
_ORIENTATION_TAG = 0x0112
_TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}
"""For each EXIF orientation: whether to swap the axes, and then the step along the rows and along the columns."""


def read_image(source: InputLike, *, mode: Mode | None = None, orientation: Orientation = "exif") -> Array:
    """Read a JPEG, PNG, BMP, TIFF, WebP, PGM or PPM image. The content decides the format, not the name.

    Args:
        source: A path, a URL, bytes or a binary file. It may be compressed.
        mode: "rgb" gives uint8 of (height, width, 3), without any alpha. "grey" gives uint8 of (height, width). "raw"
            gives the stored values and channels, and a palette's indices. The default is "rgb" for files of up to
            8 bits a channel, and "raw" for deeper ones, such as depth images.
        orientation: For a file whose EXIF data says to turn or mirror it: "exif" does so, "stored" leaves the pixels
            as the sensor saw them, and "refuse" raises. A calibration fits only one of the two.

    Returns:
        The pixels, with rows from the top.

    Raises:
        DecodeError: The file is cut off, damaged or no image.
    """
    if mode not in (None, *MODES):
        raise UsageError(f"mode is {mode!r}; {suggest(str(mode), MODES)}")
    if orientation not in ORIENTATIONS:
        raise UsageError(f"orientation is {orientation!r}; {suggest(str(orientation), ORIENTATIONS)}")
    with open_input(source) as opened:
        return decode_image(image_bytes(opened), opened.name, mode, orientation)


def image_bytes(source: Input) -> bytes:
    """Read all of an input, within the limit for an image."""
    buffer = np.empty(min(source.length or LARGEST, LARGEST) + 1, np.uint8)
    size = 0 if (source.length or 0) > LARGEST else source.fill(buffer)
    if max(size, source.length or 0) > LARGEST:
        raise FileError(
            f"{source.name} is larger than {LARGEST >> 20} MiB, the limit for an image; is it the right one?"
        )
    return buffer[:size].tobytes()


def decode_image(data: bytes, name: str, mode: Mode | None = None, orientation: Orientation = "exif") -> Array:
    """Do what `read_image` does, for the bytes of the file `name`."""
    pillow = require("PIL.Image", "vision")
    try:
        with pillow.open(io.BytesIO(data), formats=_FORMATS) as image:
            tag = _orientation(image)
            is_turned = image.format == "TIFF"  # Its decoders turn a TIFF unasked.
            pixels = _pixels(image, data, mode)
    except pillow.UnidentifiedImageError:
        raise DecodeError(f"this is no {', '.join(_FORMATS)} image, or its start is damaged", file=name) from None
    except pillow.DecompressionBombError:
        raise DecodeError(
            f"the image has more than the limit of {2 * pillow.MAX_IMAGE_PIXELS:,} pixels; "
            "if it is valid, set PIL.Image.MAX_IMAGE_PIXELS higher",
            file=name,
        ) from None
    except UsageError:
        raise
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise DecodeError(f"the image is cut off or damaged ({error}); get another copy", file=name) from None
    if tag not in _TURNS or orientation == ("exif" if is_turned else "stored"):
        return pixels
    if orientation == "refuse":
        raise DecodeError(
            f"its EXIF data says to turn or mirror it (orientation {tag}), and a calibration fits only one way up; "
            "state orientation: exif if the camera was calibrated on images as viewers show them, or else stored",
            file=name,
        )
    swap, down, across = _TURNS[{6: 8, 8: 6}.get(tag, tag) if is_turned else tag]
    return (pixels.swapaxes(0, 1) if swap else pixels)[::down, ::across].copy()


def read_size(path: Path) -> tuple[int, int]:
    """Return the width and height that `read_image` would return, so after any turn that the EXIF data asks for."""
    pillow = require("PIL.Image", "vision")
    try:
        with pillow.open(path, formats=_FORMATS) as image:
            width, height = image.size
            # Pillow reports the size of a TIFF as it is after turning.
            swap = image.format != "TIFF" and _orientation(image) in (5, 6, 7, 8)
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise DecodeError(f"this is no image, or it is damaged ({type(error).__name__})", file=str(path)) from None
    return (height, width) if swap else (width, height)


def in_mode(pixels: Array, mode: Mode | None) -> Array:
    """Convert grey, RGB or RGBA pixels as `read_image` does. Of 16 bits, "rgb" and "grey" keep the upper 8."""
    if mode == "raw" or (mode is None and pixels.dtype != np.uint8):
        return pixels
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise UsageError(f"{pixels.dtype} pixels of the shape {pixels.shape} are no colours; use the mode raw")
    if pixels.ndim == 2:
        return pixels if mode == "grey" else np.stack([pixels] * 3, axis=-1)
    if mode == "grey":
        return np.array(require("PIL.Image", "vision").fromarray(pixels).convert("L"))
    return np.ascontiguousarray(pixels[..., :3])


def _orientation(image: ImageFile) -> int | None:
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it to look behind the pixels.
        return None
    tag: int | None = image.getexif().get(_ORIENTATION_TAG)
    return tag


def _pixels(image: ImageFile, data: bytes, mode: Mode | None) -> Array:
    if image.format == "PNG":  # The decoders skip or only log the checksums.
        with require("PIL.Image", "vision").open(io.BytesIO(data), formats=["PNG"]) as twin:
            twin.verify()
    if _is_narrowed(image):
        stored = _by_opencv(data, "UNCHANGED")
        return in_mode(stored if stored.ndim == 2 else stored[..., [2, 1, 0, 3][: stored.shape[2]]].copy(), mode)
    # OpenCV is two to four times as fast, but some versions fill a cut-off JPEG with grey.
    is_whole = image.format == "PNG" or (image.format == "JPEG" and data.endswith(b"\xff\xd9"))
    if is_whole and image.mode == "RGB" and mode != "grey":
        if hasattr(require("cv2", "vision"), "IMREAD_COLOR_RGB"):
            return _by_opencv(data, "COLOR_RGB", "IGNORE_ORIENTATION")
        return _by_opencv(data, "COLOR", "IGNORE_ORIENTATION")[..., ::-1].copy()
    if image.mode.startswith(("I", "F")):
        pixels = np.array(image)
        return in_mode(pixels.astype(pixels.dtype.newbyteorder("="), copy=False), mode)
    if mode == "raw":
        return np.array(image).astype(np.uint8, copy=False)
    if image.mode == "P":
        image.info.pop("transparency", None)
    wanted = "L" if mode == "grey" else "RGB"
    return np.array(image if image.mode == wanted else image.convert(wanted))


def _is_narrowed(image: ImageFile) -> bool:
    """Tell whether Pillow would cut 16-bit colours to 8 bits, or stretch the values of a PGM to fill their type."""
    layout = image.tile[0].args if image.tile else ""
    if image.format == "PPM":
        return image.mode == "I" or (isinstance(layout, tuple) and isinstance(layout[-1], int) and layout[-1] > 255)
    return image.format in ("PNG", "TIFF") and not image.mode.startswith(("I", "F")) and ";16" in str(layout)


def _by_opencv(data: bytes, *flags: str) -> Array:
    """Decoding alone does not use OpenCV's thread pool, which can hang a forked worker. Its conversions would."""
    cv2 = require("cv2", "vision")
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), sum(getattr(cv2, f"IMREAD_{flag}") for flag in flags))
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    return np.asarray(pixels)
