"""The first bytes of PCD, PLY and LAS files."""

import codecs
import re

from sensorio.files.encoding import ascii_only

PCD_KEYS = ("VERSION", "FIELDS", "COLUMNS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA")
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_STARTS = {
    "PCD": re.compile(rb"(?i)(?:\s|#[^\r\n]*[\r\n])*+(?:%b)[ \t]" % "|".join(PCD_KEYS).encode()),
    "PLY": re.compile(rb"(?i)\s*ply[ \t]*[\r\n]"),
    "LAS": re.compile(rb"LASF"),
}


def cloud_kind(head: bytes) -> str | None:
    """Return PCD, PLY or LAS, by a file's first bytes."""
    start = ascii_only(head).encode() if head.startswith(UTF16_MARKS) else head.removeprefix(codecs.BOM_UTF8)
    return next((kind for kind, pattern in _STARTS.items() if pattern.match(start)), None)
