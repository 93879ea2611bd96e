"""Tell a last line that was cut off from one that only lacks its line feed, and report what is left out."""

from __future__ import annotations

import re
from collections.abc import Sequence

from sensorio.base.errors import DamageWarning, Place, SpecError, plural, warn
from sensorio.files.encoding import FILLER, detect_encoding

CELLS_COMPARED = 200
"""How many of the cells above a last one are worth comparing with it."""

_MANY_CELLS = 50
_FLAGS = ("true", "false")
_NUMBER = re.compile(r"[-+]?(\d*)(?:[.,](\d*(?:[eE][-+]?\d*)?))?")
_UNFINISHED = re.compile(r"[-+]?[\d.,]*\d(?:[.,]|[eE][-+]?)")


def is_cut(cell: str, above: Sequence[str]) -> bool:
    """Tell whether the last cell of a file is only the start of a value, by the cells above it in its column."""
    if not cell:
        return len(above) >= _MANY_CELLS and all(above)
    above = [other for other in above if other]
    if not above or cell in above:
        return False
    if _UNFINISHED.fullmatch(cell):
        return not any(map(_UNFINISHED.fullmatch, above))
    number = _NUMBER.fullmatch(cell) if any(map(str.isdigit, cell)) else None
    numbers = [found for other in above if (found := _NUMBER.fullmatch(other))]
    if number and numbers:
        return _is_cut_number(number, numbers)
    if re.match(r"\d{2}\S*[-:/.]|\d{8}", above[-1]):  # A date or a time of day.
        return len(cell) < min(map(len, above)) and _is_cut_date(cell, above)
    if above[-1].lower() in _FLAGS:
        return any(flag.startswith(cell.lower()) for flag in _FLAGS) and cell.lower() not in _FLAGS
    return any(other.startswith(cell) for other in above)


def _is_cut_date(cell: str, above: Sequence[str]) -> bool:
    """Compare the signs between the digits. A whole date may be short too, as with `9:05` after `10:59`."""
    shape, full = (re.sub(r"\d", "0", date) for date in (cell, above[-1]))
    if re.fullmatch(r"\.0+", full.removeprefix(shape)):  # Python leaves out a fraction of zero.
        return len(above) >= _MANY_CELLS
    return full.startswith(shape)


def _is_cut_number(number: re.Match[str], above: Sequence[re.Match[str]]) -> bool:
    digits, decimals = number[1], number[2] or ""
    fractions = [other[2] or "" for other in above]
    lacking_decimals = min(map(len, fractions)) - len(decimals)
    lacks_digits = not decimals and len(digits) < min(len(other[1]) for other in above)
    if len(above) >= _MANY_CELLS:
        return lacking_decimals > 0 or lacks_digits
    if len(above) < 2:
        return False
    same_length = len(set(map(len, fractions))) == 1
    padded = same_length and any(fraction.endswith("0") or "e" in fraction.lower() for fraction in fractions)
    if lacking_decimals >= (1 if padded else 3):
        return True
    return lacks_digits and (lacking_decimals >= 2 or above[-1][1].startswith(digits))


def split_filler(data: bytes) -> tuple[bytes, int]:
    """Return a text file without the 00 or FF bytes at its end, and their number."""
    size = len(data.rstrip(FILLER))
    if size % 2 and size < len(data) and detect_encoding(data).lower().startswith("utf-16"):
        size += 1
    return data[:size], len(data) - size


def is_filled(filler: int) -> bool:
    """Tell whether this many bytes of filler show that writing stopped. One is the end of a C string."""
    return filler > 1


def describe_end(torn: str, filler: int) -> str | None:
    """Say what is wrong with the end of a file: a `torn` last line, bytes of filler, both, or None."""
    filled = f"the file ends in {plural(filler, 'byte')} of filler (00 or FF)"
    if not torn:
        return filled if is_filled(filler) else None
    shown = torn if len(torn) <= 60 else f"...{torn[-57:]}"
    if is_filled(filler):
        return f"{filled}, and its last line, {shown!r}, is cut off"
    return f"the last line, {shown!r}, is cut off (if it is whole, end it with a line feed)"


def report_end(place: Place, damage: str, on_damage: str) -> None:
    """Warn or raise about the damaged end of a file, as `on_damage` says."""
    if on_damage == "raise":
        raise SpecError.at(place, f"{damage}. To go on without it, use on_damage: warn")
    if on_damage == "warn":
        warn(f"{place.file}:{place.line}: {damage}; all whole lines are kept", DamageWarning)
