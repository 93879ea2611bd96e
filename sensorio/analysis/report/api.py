"""Write the report of an input of any kind."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path

from sensorio.analysis.report.collector import Collector
from sensorio.analysis.report.log import add_files, add_item
from sensorio.analysis.report.page import Page
from sensorio.analysis.report.recording import add_recording
from sensorio.analysis.scan import Scan, recording_in
from sensorio.base.atomic import atomic_output
from sensorio.base.errors import DamageWarning, SensorioWarning, UsageError
from sensorio.base.optional import require
from sensorio.decode.selection import Choice
from sensorio.formats.convert import Progress
from sensorio.formats.job import Job
from sensorio.formats.streams import FileStream, StreamLike


def write_report(source: StreamLike, job: Job, output: Path, *, force: bool, progress: Progress | None = None) -> Page:
    """Write one HTML page, and return it. The job's `choice` selects what is plotted; everything is checked."""
    require("matplotlib", "plot")
    collector = Collector(job.choice)
    job = replace(job, choice=Choice(None, None))
    with FileStream(source) as stream, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SensorioWarning)
        page = Page(stream.name)
        if (recording := recording_in(stream, job)) is not None:
            add_recording(page, collector, recording)
        else:
            scan = Scan(stream, job, progress, overview=True)
            if not scan.is_one_item:
                add_files(page, collector, scan)
            elif collector.chosen:
                raise UsageError(f"{stream.name} is {scan.reader.format.title}; leave out --message and --column")
            else:
                add_item(page, scan)
    _add_warnings(page, [record.message for record in caught if isinstance(record.message, SensorioWarning)])
    with atomic_output(output, force=force) as scratch:
        scratch.write_text(page.html(), encoding="utf-8", newline="\n")
    return page


def _add_warnings(page: Page, caught: list[SensorioWarning]) -> None:
    """List damage first and other warnings last, each once."""
    damage: list[str] = []
    others: list[str] = []
    for warning in caught:
        if not isinstance(warning, DamageWarning):
            others.append(str(warning))
        elif (error := warning._error) is None:
            damage.append(str(warning))
        elif (Path(error.file or "").name, error.offset) not in page.damage_listed:
            damage.append(str(error))
    page.problems = [*dict.fromkeys(damage), *page.problems, *dict.fromkeys(others)]
