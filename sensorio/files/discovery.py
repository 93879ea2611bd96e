"""List files in the order in which people number them. Hidden files are skipped, and extensions match in any case."""

from __future__ import annotations

import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from sensorio.files.order import natural_order, without_compression

_WILD = re.compile(r"[*?\[]")


def list_folder(folder: Path) -> list[Path]:
    """Return the files that lie directly in a folder. A broken link counts, so that it is reported and not passed over."""
    with os.scandir(folder) as entries:
        return natural_order(
            Path(entry.path) for entry in entries if not (entry.name.startswith(".") or entry.is_dir())
        )


def data_names(folder: Path) -> list[str]:
    """Return the names of a folder's files, as `distinct_names` lists them."""
    with os.scandir(folder) as entries:
        return distinct_names(entry.name for entry in entries if not entry.is_dir())


def distinct_names(names: Iterable[str]) -> list[str]:
    """Sort the names of a folder's files, and drop hidden ones. A file stands for its compressed twin."""
    visible = {name for name in names if not name.startswith(".")}
    twins = {name for name in visible if without_compression(name) != name and without_compression(name) in visible}
    return natural_order(visible - twins)


def files_in(paths: list[Path]) -> list[Path]:
    """Replace each folder by its files. None is repeated, though `**` matches folders as well as the files in them."""
    return list(dict.fromkeys(file for path in paths for file in (list_folder(path) if path.is_dir() else [path])))


def list_tree(folder: Path) -> list[Path]:
    """Return the files at any depth. Links to folders are followed, but for those that lead back up."""

    def walk(parent: Path, above: frozenset[Path]) -> Iterator[Path]:
        if (real := parent.resolve()) not in above:
            with os.scandir(parent) as entries:
                found = [(entry.name, entry.is_dir()) for entry in entries if not entry.name.startswith(".")]
            for name, is_folder in found:
                yield from walk(parent / name, above | {real}) if is_folder else [parent / name]

    return natural_order(walk(folder, frozenset(folder.resolve().parents)))


def find_paths(folder: Path, pattern: str) -> list[Path]:
    """Return the file or folder that `pattern` names within `folder`, or else all that it matches as a glob.

    Whatever exists under its own name is no pattern, so `run[1]/*.png` works. `**` stands for any depth of folders.
    """
    # macOS stores an accented letter as two characters, and editors type it as one.
    for spelling in dict.fromkeys([pattern, *(unicodedata.normalize(form, pattern) for form in ("NFC", "NFD"))]):
        root = folder
        parts = list(Path(spelling).parts)
        while parts and os.path.lexists(root / parts[0]):
            root /= parts.pop(0)
        if not parts:
            return [root]
        stem, dot, extension = parts[-1].rpartition(".")
        if dot and not _WILD.search(extension):
            parts[-1] = f"{stem}.{''.join(f'[{letter.lower()}{letter.upper()}]' for letter in extension)}"
        if found := glob.glob(str(Path(*parts)), root_dir=root, recursive=True):  # noqa: PTH207 - it skips hidden files.
            return natural_order(root / name for name in found)
    return []


def names_within(pattern: Path, files: Iterable[Path]) -> list[Path]:
    """Return the paths of a pattern's files within the folder that it names before any wildcard."""
    root = next(folder for folder in (pattern, *pattern.parents) if folder.is_dir())
    return [file.relative_to(root) for file in files]


def has_extension(path: Path, extensions: tuple[str, ...]) -> bool:
    """Tell whether a name ends in one of the lower-case `extensions`, before any such as `.gz`."""
    return without_compression(path.name).lower().endswith(extensions)
