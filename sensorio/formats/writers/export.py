"""Send the tables of one or more inputs to one file, or to a folder with a file a table."""

from __future__ import annotations

import contextlib
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.base.threads import thread_count
from sensorio.formats.writers.tables import WRITERS, Writer
from sensorio.spec.model import PARENT
from sensorio.spec.structs import Meaning
from sensorio.table.column import Column
from sensorio.table.log import Log
from sensorio.table.quality import NOT_CAPTURED
from sensorio.table.table import Table, columns_of

SUFFIXES = {f".{name}": name for name in WRITERS} | {".pq": "parquet", ".ndjson": "jsonl"}


class Tables(contextlib.ExitStack):
    """Opens a writer when a table first appears, and finishes them all on leaving.

    Attributes:
        rows: Rows written so far, by table.
        timeless: The tables among them that have no time.
        uncaptured: Their columns with addresses that a capture did not poll.
    """

    def __init__(
        self, kind: str, opener: Callable[[str], contextlib.AbstractContextManager[IO[bytes]]], inputs: list[str]
    ) -> None:
        super().__init__()
        self._kind, self._opener, self._inputs = kind, opener, inputs
        self._writers: dict[str, Writer] = {}
        self._shapes: dict[str, object] = {}
        self.rows: Counter[str] = Counter()
        self.timeless: set[str] = set()
        self.uncaptured: set[str] = set()

    def write(self, number: int, parts: Iterable[Log], only: str | None = None) -> None:
        """Append the tables of input `number`. With several inputs, a `file` column tells their rows apart.

        Encoding takes far longer than decoding, so a part's tables are written side by side while the next is decoded.
        """
        before = self.rows.copy()
        writes: list[Future[None]] = []
        with ThreadPoolExecutor(thread_count()) as pool:
            for part in parts:
                _finish(writes)
                for name, table in part.items():
                    if only in (None, name) and (writer := self._writer(name, table, number)):
                        shown = self._labelled(table, number, before) if len(self._inputs) > 1 else table
                        writes.append(pool.submit(writer.write, shown))
                        self._count(name, table)
            _finish(writes)

    def _count(self, name: str, table: Table) -> None:
        self.rows[name] += len(table)
        if table.time is None:
            self.timeless.add(name)
        for own, column in columns_of(table).items():
            if column.quality is not None and NOT_CAPTURED in column.quality:
                self.uncaptured.add(own)

    def _writer(self, name: str, table: Table, number: int) -> Writer | None:
        """Give None if the table would add nothing."""
        if not (table.columns or table.time is not None) or (name in self._writers and not len(table)):
            return None
        if name not in self._writers:
            self._writers[name] = WRITERS[self._kind](self.enter_context(self._opener(name)))
            self.callback(self._writers[name].close)
        shape = [(own, column.raw.dtype, column.shape[1:]) for own, column in columns_of(table).items()]
        if self._shapes.setdefault(name, shape) != shape:
            advice = "decode the inputs one by one" if number else "decode it from a file, which can be read twice"
            raise UsageError(f"'{name}' has other columns in {self._inputs[number]} than before; {advice}")
        return self._writers[name]

    def _labelled(self, table: Table, number: int, before: Counter[str]) -> Table:
        columns = dict(columns_of(table))
        if PARENT in columns and (rows := before[table.name.rpartition(".")[0]]):
            columns[PARENT] = replace(columns[PARENT], raw=columns[PARENT].raw + rows)
        name = "file"
        while name in columns:
            name += "_"
        source = Column(np.full(len(table), number, np.int32), meaning=Meaning(enum=tuple(enumerate(self._inputs))))
        return Table(table.name, {name: source} | columns, len(table), table.time, table.clock)


def _finish(writes: list[Future[None]]) -> None:
    while writes:
        writes.pop(0).result()


def one_file(stream: IO[bytes]) -> Callable[[str], contextlib.AbstractContextManager[IO[bytes]]]:
    """Give an opener that takes a single table."""
    seen: list[str] = []

    def opener(table: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        seen.append(table)
        if len(seen) > 1:
            raise UsageError(
                f"the input has several tables ({seen[0]}, {table}...), and a file holds one; "
                "choose it with --message, or give a folder as the output"
            )
        return contextlib.nullcontext(stream)

    return opener


def file_name(table: str, kind: str, taken: Iterable[Path]) -> str:
    """Make a table's name safe as a file name on every system, and distinct even where case is ignored."""
    stem = re.sub(r"[^\w.@+-]|^\.|^$", "_", table)[:120].encode()[:200].decode(errors="ignore")
    stem = f"_{stem}" if re.fullmatch(r"(?i)(con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³])(\..*)?", stem) else stem
    names = {_folded(path.name) for path in taken}
    while _folded(f"{stem}.{kind}") in names:
        stem += "_"
    return f"{stem}.{kind}"


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
