"""Read an address cell. What its number means is decided later, for the whole table."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

from sensorio.importers.register_maps.numbers import normalized


@dataclass(frozen=True)
class WrittenAddress:
    """A Modbus address as written.

    Attributes:
        digits: Its decimal digits with their leading zeros; empty if it was in hex.
        last: The end of a range of registers.
        reference: Its form can only be a Modicon reference.
        shape: The `[2][3]` of an array.
        text: The length and byte order of a Kepware string, as in `40001.20H`.
    """

    number: int
    digits: str = ""
    last: int | None = None
    bit: int | None = None
    bits: int | None = None
    reference: bool = False
    shape: tuple[int, ...] = ()
    text: tuple[int, str] | None = None


_NUMBER = r"(?:0?x|16#|\$|&h|#)?[\da-f]{1,8}h?"
_FORM = re.compile(
    rf"(?P<first>{_NUMBER})(?: ?(?:-|~|\.\.+|to|bis) ?(?P<last>{_NUMBER})| ?[/&+] ?(?P<next>\w{{3,8}})"
    r"|\.(?P<length>\d{1,3})(?P<half>[hl])"
    r"|(?:[.,:]|[.:_ ]*(?:bit|\.b|\.x) ?)(?P<bit>\d{1,2})(?:(?:-|~|\.\.)(?P<top>\d{1,2}))?)?"
    r"(?P<shape>(?: ?\[\d{1,4}\]){0,2})"
)
_S7 = re.compile(r"%?(?:DB ?\d+[.,] ?[A-Z_]*|P?[MIQEA][XBWDLF]? ?)\d+(?:[.,]\d+)?(?::P|\[\d+\])?", re.IGNORECASE)


@functools.lru_cache(1 << 14)
def location(cell: str, hexadecimal: bool = False) -> WrittenAddress | None:
    text = normalized(cell).lower()
    text = re.sub(r"^%(mw|mf|m)(?=\d)", "", text)
    if re.fullmatch(r"[1-9]\d{0,2}[.,' ]\d{3}", text):
        text = re.sub(r"\D", "", text)
    if both := re.fullmatch(r"(\w+) ?\((\w+)\)", text):  # Such as 16 (0x10).
        first, second = location(both[1], hexadecimal), location(both[2])
        return first if first and second and first.number == second.number else None
    if prefixed := re.fullmatch(r"([134])(?:x ?:?|:(?=\d{4}))(\d{1,5})(.*)", text):
        text = f"{prefixed[1]}{prefixed[2]:0>4}{prefixed[3]}"
    found = _FORM.fullmatch(text)
    if not found:
        return None
    hexadecimal = hexadecimal or bool(re.search(r"[x#$h]", found["first"]))
    end = found["last"] or found["next"]
    number, last = _value(found["first"], hexadecimal), _value(end, hexadecimal) if end else None
    if number is None or (end and (last is None or not 0 <= last - number <= (1 if found["next"] else 2000))):
        return None
    digits = "" if hexadecimal else found["first"]
    bits = sorted(int(bit) for bit in (found["bit"], found["top"]) if bit)
    return WrittenAddress(
        number,
        digits,
        last,
        bits[0] if bits else None,
        bits[1] - bits[0] + 1 if bits[1:] else None,
        bool(prefixed) or (len(digits) == 6 and digits[0] in "134" and int(digits[1:]) <= 65536),
        tuple(map(int, re.findall(r"\d+", found["shape"]))),
        (int(found["length"]), found["half"]) if found["half"] else None,
    )


def _value(text: str, hexadecimal: bool) -> int | None:
    digits = re.sub(r"^(0?x|16#|\$|&h|#)|h$", "", text)
    if hexadecimal or digits != text:
        return int(digits, 16) if re.fullmatch(r"[\da-f]+", digits) and re.search(r"\d|^[a-f]{4}$", text) else None
    return int(digits) if digits.isdecimal() else None


def is_plc_address(cell: str) -> bool:
    """Tell an address such as %MW10 or DB1.DBD4."""
    return bool(_S7.fullmatch(cell))


def is_address(cell: str) -> bool:
    return len(cell) < 40 and bool(location(cell) or is_plc_address(cell) or (len(cell) > 2 and location(cell, True)))


def is_bare_hex(cell: str) -> bool:
    """Tell hex with no prefix, such as 001A, which makes its whole column hex."""
    return location(cell) is None and location(cell, True) is not None and not re.fullmatch(r"(?i)[a-f]+|.{1,2}", cell)
