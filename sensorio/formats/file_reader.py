"""Decode one file of a stream, with what the file before it hands over."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from sensorio.base.errors import DecodeError
from sensorio.decode.decoder import Decoder, Feedable
from sensorio.decode.selection import Choice
from sensorio.files.input import CUT_GZIP, Source
from sensorio.formats.can.candump import CandumpDecoder
from sensorio.formats.chunks import CHUNK_SIZE, marked_parts
from sensorio.formats.damage import describe
from sensorio.formats.job import Job
from sensorio.formats.joining import Numbering, with_gaps
from sensorio.formats.raw.seams import Seam
from sensorio.formats.registry import any_spec
from sensorio.formats.ros.tables import BagDecoder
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
    unwrappers: dict[Any, Any] = field(default_factory=dict)


class FileReader:
    """One pass over an open file. Row numbers count from its start, and gap offsets from that of `before.tail`.

    Attributes:
        after: Once all is read, what the next file needs.
    """

    def __init__(
        self,
        source: Source,
        job: Job,
        before: Handover | None = None,
        following: Callable[[], Source | None] | None = None,
    ) -> None:
        """`following` opens the next file. It is called only if this one ends in bytes that gave no row."""
        self.source, self._job, self._following = source, job, following
        self.before = self.after = before or Handover()
        self.numbering = Numbering()
        self._reports: list[Report] = []
        if self.before.tail:
            source.put_back(self.before.tail)
            self._job = replace(job, spec=job.spec or self.before.spec)
        self.decoder = self._job.decoder(source)

    def parts(self, chunk_size: int | None = CHUNK_SIZE, *, keep_reports: bool = True) -> Iterator[Log]:
        """Decode the file, in one part if there is no `chunk_size`. A gzip member after a cut gets a new decoder.

        Without `keep_reports`, `report` is that of the latest part, and memory stays bounded however many gaps come.
        """
        unwrappers = copy.deepcopy(self.before.unwrappers)
        tail = b""
        while True:
            _unwrappers(self.decoder).update(unwrappers)
            size = 0
            for part, is_final in marked_parts(self.source, self.decoder, chunk_size):
                size += part.report.total_bytes or 0
                tail = self._tail_to_hand_over(part.report, size) if is_final else b""
                kept = _ending_at(part, size - len(tail)) if tail else part
                numbered = self.numbering.renumber(kept, self.source.name)
                if not keep_reports:
                    self._reports.clear()
                self._reports.append(numbered.report)
                yield numbered
            unwrappers = unwrappers | _unwrappers(self.decoder)
            self.numbering.end_input(self.decoder.tabulator.rows_before if isinstance(self.decoder, Decoder) else {})
            if isinstance(self.decoder, BagDecoder) or not self.source.resume():
                break
            self.decoder = replace(self._job, spec=self.decoder.spec or self._job.spec).decoder(self.source)
        self.after = Handover(tail, self.decoder.spec if tail else None, unwrappers)

    @property
    def may_hand_over(self) -> bool:
        """False if it is known without reading that the file leaves nothing to the next."""
        if not isinstance(self.decoder, Decoder):
            return isinstance(self.decoder, CandumpDecoder) or hasattr(self.decoder, "unwrappers")
        spec, length = self.decoder.spec, self.source.length
        if any(message.time and message.time.period for message in spec.messages.values()):
            return True
        if spec.header or spec.framings or spec.record.struct.repeats:
            return not spec.header
        return length is None or (len(self.before.tail) + length) % spec.size > 0

    @property
    def report(self) -> Report:
        """The account of the parts so far."""
        return sum_reports(self._reports)

    def damage(self, *, whole: bool = True) -> DecodeError | None:
        """Describe what `report` has lost. The offset counts from the file's own first byte."""
        error = describe(self.report, self.decoder.spec, self.source, whole=whole, expected=self._job.expected)
        if error is None or error.offset is None:
            return error
        is_cut = CUT_GZIP in gaps_of(self.report).reasons and CUT_GZIP not in error.message.lower()
        message = f"{error.message} {CUT_GZIP.capitalize()}." if is_cut and whole else error.message
        return DecodeError(message, max(0, error.offset - len(self.before.tail)), error.file)

    def _tail_to_hand_over(self, report: Report, size: int) -> bytes:
        """Return the gap at the end of the file's `size` bytes, if the next file goes on with it."""
        gaps, decoder = gaps_of(report), self.decoder
        if not (self._following and len(gaps) and isinstance(decoder, Decoder | CandumpDecoder)) or self.source.cut_off:
            return b""
        offset, length, _ = gaps.rows[-1].tolist()
        if offset + length != size or not (after := self._following()):
            return b""
        if isinstance(decoder, Decoder) and not (decoder.spec.framings or decoder.spec.record.struct.repeats):
            length %= decoder.spec.size  # Damaged whole records before it stay where they are.
        if not (tail := self.source.recent[-length:] if length else b""):
            return b""
        seam = Seam(self.source, tail, after)
        if isinstance(decoder, Decoder):
            return tail if seam.runs_on(decoder.spec) else b""
        spec = any_spec(self._job.spec or "")
        return tail if seam.lines_run_on(lambda: CandumpDecoder(spec, Choice([], None))) else b""


def _unwrappers(decoder: Feedable | BagDecoder) -> dict[Any, Any]:
    return decoder.tabulator.unwrappers if isinstance(decoder, Decoder) else getattr(decoder, "unwrappers", {})


def _ending_at(part: Log, end: int) -> Log:
    """Take the bytes from `end` on, which lie in the last gap, out of the report."""
    gaps = gaps_of(part.report)
    rows = gaps.rows.copy()
    rows[-1, 1] = end - rows[-1, 0]
    kept = Gaps(rows if rows[-1, 1] else rows[:-1], gaps.reasons)
    return Log(dict(part), with_gaps(part.report, kept), part.header)
