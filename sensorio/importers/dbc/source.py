"""Have cantools parse a DBC file, less the definitions that it would refuse the whole file for."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from sensorio.base.errors import Place, SpecError, listing
from sensorio.base.optional import require
from sensorio.files.encoding import read_text

_BLOCK = re.compile(r"^[ \t]*BO_[ \t]+(\d\S*)[ \t]*(\w*).*(?:\n\s*SG_[ \t].*)*", re.MULTILINE)
_TABLE = re.compile(r'^[ \t]*VAL_[ \t]+(\d+)\s+(\w+)(?:\s*-?\d+\s*"(?:\\.|[^"\\])*")*\s*;', re.MULTILINE)
_MOST_REPAIRS = 30


def load_database(path: Path, warnings: list[str]) -> tuple[Any, dict[int, int]]:
    """Give cantools' database, and for each id the number of signals that are marked as multiplexed."""
    cantools = require("cantools", "can")
    text = re.sub(r"\r\n?", "\n", read_text(path, 64 << 20))
    if not _BLOCK.search(text):
        raise SpecError.at(Place(str(path)), "there is no message (BO_) here; is this a DBC file?")

    if stray := _without_stray_tables(text)[1]:
        warnings.append(f"{path.name}: value tables for signals that do not exist are ignored: {listing(stray)}.")

    def load(source: str) -> Any:
        try:
            return cantools.database.load_string(
                _without_stray_tables(source)[0], "dbc", strict=False, sort_signals=None
            )
        except Exception as error:
            return error

    def leave_out(block: re.Match[str], why: object) -> str:
        warnings.append(f"{path.name}: the message {block[2] or block[1]} is left out: {_brief(why)}.")
        return "\n" * block[0].count("\n")

    def tried(block: re.Match[str]) -> str:
        alone = load(f'VERSION ""\n{block[0]}\n')
        return leave_out(block, alone) if isinstance(alone, Exception) else block[0]

    if isinstance(database := load(text), Exception):
        database = load(text := _BLOCK.sub(tried, text))
    for _ in range(_MOST_REPAIRS):
        if not isinstance(database, Exception) or not (where := re.search(r"at line (\d+)", str(database))):
            break
        lines, number = text.split("\n"), int(where[1])
        # Only what leaves the numbers as they are may be dropped alone.
        harmless = re.match(r"\s*(?:CM_|VAL_|VAL_TABLE_|BA_|BO_TX_BU_|SIG_GROUP_)\s", lines[number - 1])
        owner = re.match(r"\s*(?:SIG_VALTYPE_|SG_MUL_VAL_)\s+(\d+)\s", lines[number - 1])
        # The parser notices a missing semicolon on a later line, which is then not the broken one.
        if not (harmless or owner) or re.search(r'"\s*>>!<<', str(database)):
            break
        lines[number - 1] = ""
        text = "\n".join(lines)
        warnings.append(f"{path.name}: line {number} is not valid, and is left out.")
        for block in list(_BLOCK.finditer(text))[::-1] if owner else ():
            if owner and block[1] == owner[1]:
                text = text[: block.start()] + leave_out(block, f"it needs line {number}") + text[block.end() :]
        database = load(text)
    if isinstance(database, Exception):
        where = re.search(r"at line (\d+)", str(database))
        place = Place(str(path), int(where[1])) if where else Place(str(path))
        raise SpecError.at(place, f"not a valid DBC file ({_brief(database)}); mend it")
    blocks = [block for block in _BLOCK.finditer(text) if block[1].isdecimal()][::-1]
    return database, {int(block[1]): len(re.findall(r"SG_\s+\w+\s+m\d+M?\s*:", block[0])) for block in blocks}


def _brief(error: object) -> str:
    return re.sub(r"^DBC: \"| at line \d+, column \d+", "", str(error)).rstrip('."')[:160]


def _without_stray_tables(text: str) -> tuple[str, list[str]]:
    """Blank the value tables of signals that do not exist, and give those signals' names."""
    known = {(block[1], name) for block in _BLOCK.finditer(text) for name in re.findall(r"SG_\s+(\w+)", block[0])}
    stray = [table[2] for table in _TABLE.finditer(text) if table.groups() not in known]
    return _TABLE.sub(lambda table: table[0] if table.groups() in known else "\n" * table[0].count("\n"), text), stray
