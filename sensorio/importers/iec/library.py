"""Read a source and the files that it needs, and find types in them. Names match in any letter case."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from sensorio.base.errors import FileError, Place, SpecError, UsageError
from sensorio.importers.draft import read_source
from sensorio.importers.iec.declarations import Declaration, Named, SourceFile
from sensorio.importers.iec.parsing import parse

SUFFIXES = (".db", ".udt", ".scl", ".awl", ".s7dcl", ".st", ".iecst", ".exp", ".dut", ".tcdut")
_INCLUDED = (*SUFFIXES, ".gvl", ".tcgvl")
_MAX_BYTES = 16 << 20
_DECLARATION = re.compile(r"<Declaration>\s*(?:<!\[CDATA\[(.*?)\]\]>\s*|([^<]*))</Declaration>", re.DOTALL)


class Library:
    """The declarations of one file, and behind them those of the included files and folders."""

    def __init__(self, path: Path, include: Sequence[Path]) -> None:
        self.main = _read(path)
        self.sources = [self.main]
        self.warnings: list[str] = []
        self._unread: list[Path] = []
        for file in dict.fromkeys(_files(include)):
            try:
                if file.resolve() != path.resolve():
                    self.sources.append(_read(file))
            except (SpecError, FileError):
                self._unread.append(file)
        self._types: dict[str, list[Declaration]] = {}
        for source in self.sources:
            for declaration in source.declarations:
                if declaration.kind != "DATA_BLOCK":
                    self._types.setdefault(declaration.name.upper(), []).append(declaration)

    @property
    def type_names(self) -> list[str]:
        return [found[0].name for found in self._types.values()]

    @property
    def advice(self) -> str:
        """What to do about a name that is not declared."""
        unread = f" ({self._unread[0]} could not be read)" if self._unread else ""
        return f"pass --include with the file or folder that declares it{unread}"

    def find(self, named: Named) -> Declaration | None:
        found = self._types.get(named.parts[-1].upper())
        if not found:
            return None
        first, *others = [each for each in found if each in self.main.declarations] or found
        for other in others:
            if other.words != first.words:
                message = f"'{first.name}' is declared differently at {first.place} and {other.place}; include only one"
                raise SpecError.at(named.place, message)
        if named.parts[:-1] not in ([], ["_"]):
            self.warnings.append(f"{'.'.join(named.parts)} is taken to be the '{first.name}' at {first.place}.")
        return first


def _files(include: Sequence[Path]) -> Iterator[Path]:
    for path in include:
        if path.is_dir():
            yield from sorted(file for file in path.rglob("*") if file.suffix.lower() in _INCLUDED and file.is_file())
        elif path.exists():
            yield path
        else:
            raise UsageError(f"the included file or folder {path} does not exist; check the path")


def _read(path: Path) -> SourceFile:
    text = read_source(path, _MAX_BYTES)
    if "\0" in text.rstrip("\0"):
        raise SpecError.at(Place(str(path)), "this is no text; export the block or type as a source file")
    if not text.lstrip().startswith("<"):
        return parse(text, str(path), path.name.partition(".")[0], certain=False)
    found = _DECLARATION.search(text)
    if not found:
        raise SpecError.at(
            Place(str(path)), "this XML has no <Declaration>, as a .TcDUT has; export the type as Structured Text"
        )
    before = text[: found.start(found.lastindex or 0)]
    name = re.search(r"<GVL\b[^>]*\bName=[\"']([^\"']+)", before)
    body = html.unescape(found[2]) if found[1] is None else found[1]
    # Blank lines in place of the wrapper keep the line numbers.
    return parse("\n" * before.count("\n") + body, str(path), name[1] if name else path.stem, certain=bool(name))
