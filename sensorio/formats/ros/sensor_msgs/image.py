"""Image and CompressedImage messages as arrays: colour as RGB or RGBA, and anything else with its stored values."""

from __future__ import annotations

import re
import struct
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, plural
from sensorio.base.optional import require

_NAMED = re.compile(r"(mono|rgba?|bgra?|bayer_(?:rggb|bggr|gbrg|grbg))(8|16)")
_MATRIX = re.compile(r"(8[us]|16[us]|32s|(?:16|32|64)f)c(\d{0,3})")
_PACKED_YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
_PLANAR_YUV = ("nv12", "nv21")
_PNG = b"\x89PNG"
_DEPTH_HEADER = struct.Struct("<iff")


def decode_image(message: dict[str, Any], data: Array) -> Array:
    """Return (height, width), or (height, width, channels). `data` is the message's payload."""
    if "format" in message:
        return _decompressed(message["format"], data)
    encoding, height = message["encoding"].lower(), message["height"]
    if encoding in _PACKED_YUV:
        return _converted(_pixels(message, data, "u1", 2, height), f"YUV2RGB_{_PACKED_YUV[encoding]}")
    if encoding in _PLANAR_YUV:
        return _converted(_pixels(message, data, "u1", 1, height * 3 // 2), f"YUV2RGB_{encoding.upper()}")
    if found := _MATRIX.fullmatch(encoding):
        dtype = f"{found[1][-1].replace('s', 'i')}{int(found[1][:-1]) // 8}"
        return _pixels(message, data, dtype, int(found[2] or 1), height)
    if not (found := _NAMED.fullmatch(encoding)):
        raise DecodeError(f"its encoding is {message['encoding']!r}, which is not read; convert it to rgb8 or mono8")
    channels = len(found[1]) if found[1].startswith(("rgb", "bgr")) else 1
    return _in_colour(_pixels(message, data, f"u{int(found[2]) // 8}", channels, height), found[1])


def _pixels(message: dict[str, Any], data: Array, kind: str, channels: int, height: int) -> Array:
    dtype = np.dtype(kind).newbyteorder(">" if message["is_bigendian"] else "<")
    width = message["width"]
    row = width * channels * dtype.itemsize
    # Where the rows fill the data exactly, there is no padding, whatever a careless driver put in `step`.
    step = row if len(data) == row * height else message["step"]
    if step < row or len(data) < step * (height - 1) + row:
        raise DecodeError(
            f"it claims {width:,} x {height:,} pixels of {message['encoding']} in rows of {plural(step, 'byte')}, "
            f"but holds {len(data):,} bytes"
        )
    shape, strides = (height, width, channels), (step, channels * dtype.itemsize, dtype.itemsize)
    stored = np.ndarray(shape, dtype, data, 0, strides) if row * height else np.empty(shape, dtype)
    return (stored[..., 0] if channels == 1 else stored).astype(dtype.newbyteorder("="), order="C")


def _in_colour(pixels: Array, order: str) -> Array:
    if order.startswith("bayer"):
        return _converted(pixels, f"Bayer{order[6:10].upper()}2RGB")
    if order.startswith("bgr"):
        blue = pixels[..., 0].copy()
        pixels[..., 0] = pixels[..., 2]
        pixels[..., 2] = blue
    return pixels


def _converted(pixels: Array, conversion: str) -> Array:
    cv2 = require("cv2", "vision")
    try:
        return np.asarray(cv2.cvtColor(pixels, getattr(cv2, f"COLOR_{conversion}")))
    except cv2.error:
        raise DecodeError(f"OpenCV cannot convert {conversion} for an image of the shape {pixels.shape}") from None


def _decompressed(form: str, data: Array) -> Array:
    """The format is "jpeg", or "ENCODING; jpeg compressed ORDER", where ORDER is that of what OpenCV was given."""
    original, _, rest = (part.strip() for part in form.lower().partition(";"))
    if "compresseddepth" in original + rest:
        return _depth(form, data)
    pixels = _decoded(form, data)
    if pixels.ndim == 2:
        # A mosaic that was converted to mono8 is an ordinary grey image.
        mosaic = original.startswith("bayer") and _NAMED.fullmatch(original) and "mono" not in rest
        return _in_colour(pixels, original) if mosaic else pixels
    # The first publishers gave OpenCV RGB and named no order, and ROS's subscriber still reads them so.
    unnamed = rest.endswith("compressed") and original.startswith(("rgb", "bgr"))
    return pixels if unnamed or "compressed rgb" in rest or _MATRIX.fullmatch(original) else _in_colour(pixels, "bgr")


def _depth(form: str, data: Array) -> Array:
    if "rvl" in form.lower():
        raise DecodeError("its depth is compressed as RVL, which is not read; republish it as PNG or raw")
    bare = data[: len(_PNG)].tobytes() == _PNG
    stored = _decoded(form, data if bare else data[_DEPTH_HEADER.size :])
    if not form.upper().startswith("32F"):
        return stored
    if bare:
        raise DecodeError("its inverse depths come without the header that scales them")
    _, scale, shift = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(
            stored == 0, np.float32("nan"), np.float32(scale) / (stored.astype(np.float32) - np.float32(shift))
        )


def _decoded(form: str, data: Array) -> Array:
    cv2 = require("cv2", "vision")
    try:
        pixels = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise DecodeError(
            f"OpenCV cannot decode its {plural(len(data), 'byte')} of {form!r}; they are damaged, or video"
        )
    return np.asarray(pixels)
