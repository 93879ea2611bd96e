"""A case: files, and the call that reads them. It is saved as a folder, from which it can be run again."""

import contextlib
import json
import os
import pkgutil
import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from tests.fuzz import uses
from tests.fuzz.mutation import Input

ROOT = Path(__file__).parents[2]
CALL = ".call.json"


@dataclass
class Case:
    """`files` holds bytes, which stay as they are, and Inputs, of which a mutant spoils one."""

    use: str
    files: dict
    arguments: list
    options: dict

    def save(self, folder, rng=None):
        shutil.rmtree(folder, ignore_errors=True)
        spoilt = rng and rng.choice([name for name, file in self.files.items() if isinstance(file, Input)])
        for name, file in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            data = file.mutant(rng) if name == spoilt else file.valid() if isinstance(file, Input) else file
            (folder / name).write_bytes(data)
        threaded = bool(rng and rng.random() < 0.2)
        (folder / CALL).write_text(json.dumps([self.use, self.arguments, self.options, threaded]))


def case(use, files, *arguments, **options):
    """The first file is the first argument, unless others are given."""
    return Case(
        f"{use.__module__.rpartition('.')[2]}:{use.__name__}", files, list(arguments or [next(iter(files))]), options
    )


def draw(seeds, folder, target, seed, number):
    """Save the case of this number. The valid inputs come first."""
    rng = random.Random(f"{target} {seed} {number}")
    seeds[number].save(folder) if number < len(seeds) else rng.choice(seeds).save(folder, rng)


def run(folder):
    """Give whether the input was accepted."""
    from sensorio.base import threads

    use, arguments, options, threaded = json.loads((folder / CALL).read_text())
    function = pkgutil.resolve_name(f"tests.fuzz.{use}")
    share, threads.SHARE = threads.SHARE, 256 if threaded else threads.SHARE
    try:
        with contextlib.chdir(folder), uses.refusable():
            function(*arguments, **options)
            return True
        return False
    finally:
        threads.SHARE = share


def real(*patterns, most=40_000):
    """Give the starts of real files by name, if those are at hand."""
    folder = Path(os.environ.get("SENSORIO_TEST_DATA") or ROOT.parent / "shared" / "data")
    paths = [path for pattern in patterns for path in sorted(folder.glob(pattern)) if "expected" not in path.name]
    return {path.name: path.read_bytes()[:most] for path in paths}


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()
    }
