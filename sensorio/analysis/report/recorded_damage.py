"""Find the damage in the logs of a recording, and place it on the recording's clock.

A recording keeps no account of bytes, least of all in a cache, so its logs are decoded again. A gap lies between two
rows of a stream, and takes their corrected times. That holds across files, wraps, reboots and drift.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sensorio.analysis.report.damage import Damage, place
from sensorio.analysis.report.page import Page
from sensorio.base.arrays import Array
from sensorio.base.errors import SensorioError
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME
from sensorio.formats.chunks import FeedReader
from sensorio.formats.file_reader import FileReader
from sensorio.formats.registry import open_file
from sensorio.formats.streams import FileStream
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.recording import Recording
from sensorio.recording.streams.files import StreamFiles, locate
from sensorio.recording.streams.row_steps import kept_rows
from sensorio.recording.streams.tables import job_of
from sensorio.table.log import Log


def damage_in(page: Page, recording: Recording) -> list[Damage]:
    """Return the damage of each log, whatever its `on_damage` says, and add it to the problems."""
    # Of the streams that share their files, the one with the most rows comes last, and stays.
    names = sorted(recording, key=lambda name: (name in recording.timeline.streams, len(recording.opened[name].table)))
    sources = (recording.plan.sources[name] for name in names if not recording.plan.sources[name].is_labels)
    found: list[Damage] = []
    by_files = {(source.path, source.reading.spec, source.identity().get("port")): source for source in sources}
    for source in by_files.values():
        try:
            files = locate(source) if source.may_be_log else None
            if files and not files.format.indexed:
                found += _in_files(recording, source, files)
            elif source.reading.on_damage == "ignore":
                page.left_out.append(f"Any damage in {source.pattern} is not reported, because of on_damage: ignore.")
        except SensorioError as error:
            page.left_out.append(f"The damage of {source.name} is not on the timeline: {error}")
    page.problems += map(str, found)
    page.damage_listed |= {(Path(damage.file).name, damage.error.offset) for damage in found}
    return found


def _in_files(recording: Recording, source: StreamPlan, files: StreamFiles) -> Iterator[Damage]:
    rows = _Rows(recording, source)
    job = job_of(source, files.format, None)
    lane = f"damage in {Path(source.pattern).name}"
    with FileStream(files.files, apart=True) as stream:
        for reader in stream.readers(job):
            first = rows.seen
            for part in reader.parts():
                rows.count(part)
            if not (error := reader.damage()):
                continue
            path = files.paths[stream.number]
            file = path.relative_to(source.folder) if path.is_relative_to(source.folder) else path
            damage = Damage(reader.report, error, str(file), lane, source.name, recording.clock)
            if reader.report.total_bytes and source.name in recording.timeline.streams:
                last, rows.seen = rows.seen, first
                with open_file(files.files[stream.number]) as opened:
                    again = FileReader(opened, job, reader.before).reader
                    if isinstance(again, FeedReader):
                        place(opened, again.new_decoder(job.choice), rows.times, damage.placed)
                rows.seen = last
            yield damage


class _Rows:
    """Follows one stream through the parts of its files."""

    def __init__(self, recording: Recording, source: StreamPlan) -> None:
        self._recording = recording
        self._source = source
        self.seen = 0
        self._times: Array | None = None

    def count(self, part: Log) -> slice:
        """Return the stream's rows that the next part holds."""
        first = self.seen
        # With no message stated, the log has one table, beside those of its repeats.
        if table := part.get(self._source.message or min(part, key=len, default="")):
            kept = kept_rows(self._source, table)
            self.seen += len(table if kept is None else kept)
        return slice(first, self.seen)

    def times(self, part: Log) -> Array:
        """Return their corrected times. Rows that the recording left out have none."""
        timeline = self._recording.timeline
        if self._times is None:
            stream = timeline.streams[self._source.name]
            self._times = stream.times
            if stream.order is not None:
                self._times = allocate(len(stream.table), np.int64)
                self._times[:] = NO_TIME
                for rows in blocks(len(stream.order)):
                    self._times[stream.order[rows]] = stream.times[rows]
        return timeline.shown(self._times[self.count(part)])
