"""Decode one file of a stream, with what the file before it hands over."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from sensorio.base.errors import DecodeError
from sensorio.decode.wraps import Unwrapper
from sensorio.files.input import Input
from sensorio.formats.base import CHUNK_SIZE
from sensorio.formats.chunks import FeedReader
from sensorio.formats.damage import describe
from sensorio.formats.job import Job
from sensorio.formats.joining import Numbering, with_gaps
from sensorio.spec.model import Spec
from sensorio.table.log import Gaps, Log, Report, gaps_of, sum_reports


@dataclass(frozen=True)
class Handover:
    """What one file leaves to the next.

    Attributes:
        tail: The start of a record or frame that the next file finishes. It counts among that file's bytes.
        spec: The spec of that record, since the next file may be too short to recognise.
        unwrappers: The state of each wrapping clock.
    """

    tail: bytes = b""
    spec: Spec | None = None
    unwrappers: dict[object, Unwrapper] = field(default_factory=dict)


class FileReader:
    """One pass over an open file. Row numbers count from its start, and gap offsets from that of `before.tail`.

    Attributes:
        reader: The format's reader.
        after: Once all is read, what the next file needs.
    """

    def __init__(
        self,
        source: Input,
        job: Job,
        before: Handover | None = None,
        following: Callable[[], Input | None] | None = None,
    ) -> None:
        """`following` opens the next file. It is called only if this one ends in bytes that gave no row."""
        self.source = source
        self._job = job
        self._following = following
        self.before = self.after = before or Handover()
        self.numbering = Numbering()
        self._reports: list[Report] = []
        if self.before.tail:
            source.put_back(self.before.tail)
            self._job = replace(job, spec=job.spec or self.before.spec)
        self.reader = self._job.open(source)

    def parts(self, chunk_size: int | None = CHUNK_SIZE, *, keep_reports: bool = True) -> Iterator[Log]:
        """Decode the file, in one part if there is no `chunk_size`. A compressed member after a cut gets a new reader.

        Without `keep_reports`, `report` is that of the latest part, and memory stays bounded however many gaps come.
        """
        unwrappers = copy.deepcopy(self.before.unwrappers)
        tail = b""
        while True:
            reader = self.reader
            if isinstance(reader, FeedReader):
                reader.unwrappers = unwrappers
            size = 0
            for part in reader.parts(self._job.choice, chunk_size):
                size += part.report.total_bytes or 0
                tail = self._tail_to_hand_over(part.report, size)
                kept = _ending_at(part, size - len(tail)) if tail else part
                numbered = self.numbering.renumber(kept, self.source.name)
                if not keep_reports:
                    self._reports.clear()
                self._reports.append(numbered.report)
                yield numbered
            if isinstance(reader, FeedReader):
                unwrappers = reader.unwrappers
            self.numbering.end_input(reader.row_counts() if isinstance(reader, FeedReader) else {})
            if not (self.source.cut_off and self.source.resume()):
                break
            self.reader = replace(self._job, spec=reader.spec or self._job.spec).open(self.source)
        self.after = Handover(tail, reader.spec if tail else None, unwrappers)

    @property
    def may_hand_over(self) -> bool:
        """False if it is known without reading that the file leaves nothing to the next."""
        return isinstance(self.reader, FeedReader) and self.reader.may_hand_over(len(self.before.tail))

    @property
    def report(self) -> Report:
        """The account of the parts so far."""
        return sum_reports(self._reports)

    def damage(self, *, whole: bool = True) -> DecodeError | None:
        """Describe what `report` has lost. The offset counts from the file's own first byte."""
        error = describe(self.report, self.reader.spec, self.source, whole=whole, expected=self._job.expected)
        if error is None or error.offset is None:
            return error
        return DecodeError(error.message, max(0, error.offset - len(self.before.tail)), error.file)

    def _tail_to_hand_over(self, report: Report, size: int) -> bytes:
        """Return the gap at the end of the file's `size` bytes, if the next file goes on with it."""
        reader = self.reader
        gaps = gaps_of(report)
        is_final = isinstance(reader, FeedReader) and reader.is_done
        if not (is_final and self._following and len(gaps)) or self.source.cut_off:
            return b""
        assert isinstance(reader, FeedReader)
        offset, length, _ = gaps.rows[-1].tolist()
        return reader.unfinished_tail(length, self._following) if offset + length == size else b""


def _ending_at(part: Log, end: int) -> Log:
    """Take the bytes from `end` on, which lie in the last gap, out of the report."""
    gaps = gaps_of(part.report)
    rows = gaps.rows.copy()
    rows[-1, 1] = end - rows[-1, 0]
    kept = Gaps(rows if rows[-1, 1] else rows[:-1], gaps.reasons)
    return Log(dict(part), with_gaps(part.report, kept), part.header)
