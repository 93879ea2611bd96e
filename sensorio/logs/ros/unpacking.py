"""Decompress the chunks and messages of bags, no further than they may go."""

from __future__ import annotations

import bz2
from typing import Any

from sensorio.base.errors import DecodeError
from sensorio.base.optional import require


def unpack(compression: str, data: memoryview, most: int) -> bytes:
    """Give up to `most` bytes. These codecs work on streams, so they give the start of data that is cut off."""
    if compression == "zstd":
        reader = require("zstandard", "ros").ZstdDecompressor().stream_reader(data, read_across_frames=True)
        return bytes(reader.read(most))
    if compression not in ("lz4", "bz2"):
        raise DecodeError(f"its compression is {compression!r}, and only bz2, lz4 and zstd are read")
    codec: Any = require("lz4.frame", "ros").LZ4FrameDecompressor() if compression == "lz4" else bz2.BZ2Decompressor()
    return bytes(codec.decompress(data, most))
