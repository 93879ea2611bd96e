"""Read the word and byte order that a row states."""

from __future__ import annotations

import re

from sensorio.importers.register_maps.entries import MapEntry
from sensorio.importers.register_maps.numbers import flag, is_blank
from sensorio.importers.register_maps.vocabulary import normal

_LETTERS = {(False, False): "ABCD", (True, False): "CDAB", (False, True): "BADC", (True, True): "DCBA"}
_WHOLE = {
    "ABCD": r"ab|big( ?endian)?|be|msb( first)?|(high|hi) ?(word first|low?)|msw( first)?|no swap|normal|大端",
    "CDAB": r"words? ?swap(ped)?|swap(ped)? ?words?|(low|lo) word first|lsw( first)?",
    "BADC": r"ba|bytes? ?swap(ped)?|swap(ped)? ?bytes?",
}


def stated_order(entry: MapEntry) -> str | None:
    """Return the letters, "" if the row says nothing, or None if its words differ in meaning from tool to tool."""
    cells = {normal(entry.table.titles[column]): entry.row[column] for column in entry.table.columns("order")}
    cells = {title: cell for title, cell in cells.items() if not is_blank(cell)}
    swaps = {}
    for title, cell in cells.items():
        letters = re.sub(r"[\s_-]", "", cell).upper()
        if len(letters) in (4, 8) and "".join(sorted(letters)) == "ABCDEFGH"[: len(letters)]:
            return letters
        words = normal(cell)
        named = next((order for order, pattern in _WHOLE.items() if re.fullmatch(pattern, words)), None)
        part = "word" if re.search("wor[dt]|字序", title) else "byte" if "byte" in title else None
        little = re.fullmatch(r"little( ?endian)?|le|low? ?(high|hi)", words)
        if named and (named != "ABCD" or len(cells) == 1):
            return named
        if named or (re.search("swap|mixed", title) and flag(cell) is False):
            swaps[part] = False
        elif part and (flag(cell) if "swap" in title else little and (part == "word" or len(cells) > 1)):
            swaps[part] = True
        else:
            return None
    return _LETTERS[swaps.get("word", False), swaps.get("byte", False)] if swaps else ""
