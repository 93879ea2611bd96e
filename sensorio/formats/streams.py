"""Read a file, or the files of a pattern, list or folder, as one stream."""

from __future__ import annotations

import contextlib
import copy
import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from sensorio.base.errors import DecodeError, UsageError, listing, plural
from sensorio.files.input import CaptureChain, Opener, Source, SourceLike, is_capture_name, open_source
from sensorio.files.locations import Location, locate_logs
from sensorio.formats.chunks import CHUNK_SIZE
from sensorio.formats.damage import describe_no_table
from sensorio.formats.file_reader import FileReader, Handover
from sensorio.formats.job import Job
from sensorio.formats.joining import Numbering
from sensorio.table.log import Log, Report, sum_reports

StreamLike: TypeAlias = SourceLike | list[Any] | tuple[Any, ...]


def openers_of(source: StreamLike, *, twice: bool = False) -> list[Opener]:
    """Return a way to open each file of a stream, in order. With `twice`, a file object is copied so that it can be."""
    if isinstance(source, list | tuple):
        return openers_at(locate_logs(source))
    if isinstance(source, str | os.PathLike):
        is_pattern = re.search(r"[*?[]", os.fspath(source)) and not os.path.lexists(source)
        if is_pattern or os.path.isdir(source):  # noqa: PTH112 - Path.is_dir raises on a long name.
            return openers_at(locate_logs(source))
    elif twice and isinstance(source, io.RawIOBase | io.BufferedIOBase):
        return [partial(_open_copy, source)]
    return [partial(open_source, source)]


@contextlib.contextmanager
def _open_copy(file: Any) -> Iterator[Source]:
    with tempfile.TemporaryFile() as scratch:
        shutil.copyfileobj(file, scratch)
        scratch.seek(0)
        with open_source(scratch) as source:
            yield source


def openers_at(locations: Sequence[Location]) -> list[Opener]:
    """Local capture files become one input, as in a folder, since later ones may change the columns of earlier ones."""
    paths = [Path(location.path) for location in locations if not location.system]
    if len(paths) == len(locations) > 1 and all(is_capture_name(path.name) and path.is_file() for path in paths):
        return [partial(CaptureChain, paths, listing([location.name for location in locations], 2))]
    return [location.open for location in locations]


class Stream(contextlib.ExitStack):
    """One pass over files, each of which goes on from the one before. Empty ones, as rotation leaves, are passed over.

    Attributes:
        name: For messages.
        source: The file that is being read. At first, the one that will be.
        number: Its place among the openers.
        reader: That of the file that is being read.
    """

    def __init__(self, openers: Sequence[Opener]) -> None:
        super().__init__()
        self._openers = openers
        self._files: dict[int, tuple[Source, contextlib.ExitStack]] = {}
        self._reports: list[Report] = []
        self._damages: list[DecodeError] = []
        self._counted: set[str] = set()
        self._has_table = False
        self.callback(self._close_all)

    def __enter__(self) -> Stream:
        first = self._next_filled(0)
        self.number = len(self._openers) - 1 if first is None else first
        self.source = self._open(self.number)
        self.name = self.source.name
        if not self.is_one_file:
            self.name += f" and {plural(len(self._openers) - 1, 'more file')}"
        return self

    @property
    def is_one_file(self) -> bool:
        return len(self._openers) == 1

    def readers(self, job: Job) -> Iterator[FileReader]:
        """Yield a reader for each file. Use up its parts before asking for the next."""
        if job.counts_back:
            job = job.with_ends(self._first_pass(job))
        handover = Handover()
        while True:
            self.reader = FileReader(self.source, job, handover, self._following)
            yield self.reader
            handover = self.reader.after
            self._close(self.number)
            if (number := self._next_filled(self.number + 1)) is None:
                return
            self.number, self.source = number, self._open(number)

    def parts(self, job: Job, chunk_size: int | None = CHUNK_SIZE, *, keep_reports: bool = True) -> Iterator[Log]:
        """Yield the parts of all files, with gap offsets and row numbers that count from the start of the first.

        Without `keep_reports`, only `reader` tells of damage, and only in the latest part.
        """
        choice, numbering = copy.copy(job.choice), Numbering(same_columns=job.same_columns)
        seen: dict[str, list[str]] = {}
        choice.seen = None if self.is_one_file else seen
        for reader in self.readers(replace(job, choice=choice)):
            for part in reader.parts(chunk_size, keep_reports=keep_reports):
                numbered = numbering.renumber(part, reader.source.name)
                self._has_table |= bool(part) or job.choice.named == []
                self._counted |= part.report.counts.keys()
                if keep_reports:
                    self._reports.append(numbered.report)
                yield numbered
            numbering.end_input(reader.numbering.rows)
            if keep_reports and (damage := reader.damage()):
                self._damages.append(damage)
        if seen and job.choice.names_something:
            job.choice.check(seen)

    @property
    def report(self) -> Report:
        """The account of what `parts` has yielded."""
        return sum_reports(self._reports)

    def damage(self) -> DecodeError | None:
        """Once all is read, describe the first damaged file and name the others, or else say if there was no table."""
        if not self._damages:
            return None if self._has_table else describe_no_table(self._counted, self.name)
        if len(self._damages) == 1:
            return self._damages[0]
        first, others = self._damages[0], listing([str(error.file) for error in self._damages[1:]], 4)
        return DecodeError(f"{first.message} There is also damage in {others}.", first.offset, first.file)

    def _following(self) -> Source | None:
        number = self._next_filled(self.number + 1)
        return None if number is None else self._open(number)

    def _next_filled(self, start: int) -> int | None:
        for number in range(start, len(self._openers)):
            if self.is_one_file or not self._open(number).is_empty:
                return number
            self._close(number)
        return None

    def _open(self, number: int) -> Source:
        if number not in self._files:
            stack = contextlib.ExitStack()
            self._files[number] = stack.enter_context(self._openers[number]()), stack
        return self._files[number][0]

    def _close(self, number: int) -> None:
        self._files.pop(number)[1].close()

    def _close_all(self) -> None:
        for number in list(self._files):
            self._close(number)

    def _first_pass(self, job: Job) -> Iterator[Log]:
        openers = [self.source.reopen or self._openers[self.number], *self._openers[self.number + 1 :]]
        _check_rereadable(self.source)
        with Stream(openers) as again:
            for reader in again.readers(job.times_only()):
                _check_rereadable(reader.source)
                yield from reader.parts(keep_reports=False)


def _check_rereadable(source: Source) -> None:
    if not source.reopen:
        raise UsageError(
            f"counting back from the last row reads {source.name} twice, and it is a pipe; save it to a file"
        )
