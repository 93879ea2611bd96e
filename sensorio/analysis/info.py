"""What an input holds: its tables, clouds and images and its damage, or the streams and samples of a recording."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING

from sensorio.analysis.scan import Scan, recording_in, untimed_if_partial
from sensorio.analysis.summary import TableSummary, describe_item, summarise
from sensorio.base.errors import DecodeError
from sensorio.decode.selection import Choice
from sensorio.formats.base import Series
from sensorio.formats.convert import Progress
from sensorio.formats.job import Job
from sensorio.formats.streams import FileStream, StreamLike
from sensorio.table.log import Report
from sensorio.table.table import Table

if TYPE_CHECKING:
    from sensorio.recording.recording import Recording


@dataclass(frozen=True)
class StreamSummary:
    """A stream of a recording, or a series of clouds or images. `first` describes the first item of a series."""

    kind: str
    table: TableSummary
    first: str = ""

    def facts(self) -> dict[str, object]:
        facts = {"kind": self.kind, **self.table.facts()}
        return facts | {"first": self.first} if self.first else facts


@dataclass
class FileInfo:
    """What a file, or several read as one, holds.

    Attributes:
        spec: The name of its spec or format.
        title: Its format in words, such as "an image".
        report: None for a single cloud or image, which is read whole or not at all.
        damage: The summary of the report's damage. If there is no data, this says why.
        assumed: Options that the format chose for this overview. `remarks` has them in words.
    """

    file: str
    spec: str
    title: str
    assumed: dict[str, object]
    remarks: list[str]
    tables: dict[str, TableSummary] = field(default_factory=dict)
    series: dict[str, StreamSummary] = field(default_factory=dict)
    report: Report | None = None
    damage: DecodeError | None = None

    @property
    def has_data(self) -> bool:
        return bool(self.series or (self.report and self.report.counts))

    def facts(self) -> dict[str, object]:
        """Return what `info --json` prints."""
        facts: dict[str, object] = {"file": self.file, "spec": self.spec}
        if report := self.report:
            facts |= {
                "total_bytes": report.total_bytes,
                "decoded_bytes": report.decoded_bytes,
                "tables": {name: table.facts() for name, table in self.tables.items()},
                "counts": report.counts,
                "notes": report.notes,
                "warnings": report.warnings,
                "gaps": [asdict(gap) for gap in report.gaps],
            }
        if self.series:
            facts["series"] = {name: series.facts() for name, series in self.series.items()}
        return facts | self.assumed


class RecordingInfo:
    """The streams of a recording, on its common clock."""

    def __init__(self, file: str, recording: Recording) -> None:
        self.file = file
        self.notes = recording.notes
        self._recording = recording
        self.streams = {
            name: StreamSummary(recording.opened[name].kind, TableSummary.of(table))
            for name, table in recording.items()
        }

    def count_samples(self) -> dict[str, int]:
        """Count the samples. This is a step of its own, since it may raise where the streams are still worth showing."""
        from sensorio.recording.samples.samples import count_samples

        return count_samples(self._recording) if self._recording.plan.sample else {}

    def facts(self) -> dict[str, object]:
        """Return what `info --json` prints."""
        return {
            "file": self.file,
            "clock": self._recording.clock,
            "streams": {name: stream.facts() for name, stream in self.streams.items()},
            "notes": self.notes,
            "samples": self.count_samples(),
        }


def describe(source: StreamLike, job: Job, progress: Progress | None = None) -> FileInfo | RecordingInfo:
    """Summarise an input of any format in one pass."""
    with FileStream(source) as stream:
        if (recording := recording_in(stream, job)) is not None:
            return RecordingInfo(stream.name, recording)
        scan = Scan(stream, replace(job, choice=Choice(None, ["time"])), progress, overview=True)
        info = FileInfo(stream.name, scan.reader.name, scan.reader.format.title, scan.assumed, scan.describe_assumed())
        format = scan.reader.format
        if not scan.is_one_item or scan.reader.spec:
            info.tables = summarise(scan.parts(), scan.reader.spec)
            info.report = stream.report
            info.damage = stream.damage()
        # Where a format has tables too, they list the items, which is not worth a second pass.
        if info.report is None or ("table" not in format.kinds and not format.one_item and stream.is_one_file):
            info.series = {name: _summarise_series(kind, series) for name, kind, series in scan.series()}
            info.tables = {name: table for name, table in info.tables.items() if name not in info.series}
        return info


def _summarise_series(kind: str, series: Series) -> StreamSummary:
    items = Table("", dict(series.columns), len(series), series.time, series.clock)
    summary = replace(TableSummary.of(untimed_if_partial(items)), start=TableSummary.of(items).start)
    return StreamSummary(kind, summary, describe_item(series[0]) if len(series) else "")
