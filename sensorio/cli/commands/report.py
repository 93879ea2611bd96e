"""`sensorio report`."""

from __future__ import annotations

import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import DamageWarning, SensorioError, SensorioWarning, UsageError, listing, plural
from sensorio.base.optional import require
from sensorio.cli.inputs import (
    ForceOption,
    PortOption,
    Reading,
    SpecOption,
    TimeOption,
    locate_files,
    open_file,
    open_stream,
    time_choice,
)
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.analysis.report.collector import Collector
    from sensorio.analysis.report.page import Page
    from sensorio.files.input import Input
    from sensorio.formats.streams import FileStream

_MOST_CLOUD_TOPICS = 6
_PYTHON_ADVICE = re.compile(r" See [\w.]+\.gaps\.$")


def report(
    file: Annotated[
        str,
        typer.Argument(metavar="RECORDING|FILE", help="A recording, log, capture or cloud, or - for standard input."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="HTML", help="The page to write.")],
    spec: SpecOption = None,
    port: PortOption = None,
    time: TimeOption = None,
    messages: Annotated[
        list[str] | None, typer.Option("--message", "-m", metavar="NAME", help="Plot only this table. Repeatable.")
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", "-c", metavar="NAME", help="Plot only this column. Repeatable.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Write one HTML page: what is wrong, a timeline, rates, signals and pictures."""
    if output.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"the output is a web page; end its name with .html, unlike {output}")
    times = time_choice(time)
    check_output(output, force=force, inputs=[Path(name) for name in (file, spec) if name])
    require("matplotlib", "plot")
    from sensorio.analysis.report.collector import Collector
    from sensorio.analysis.report.page import Page
    from sensorio.analysis.report.recording import add_recording
    from sensorio.analysis.report.sections.clouds import add_cloud
    from sensorio.formats.clouds.api import read_cloud
    from sensorio.formats.pcap.magic import is_pcap
    from sensorio.formats.raw.recognition import is_recording
    from sensorio.recording.recording import Recording

    collector = Collector(messages, columns)
    with open_stream(locate_files([file])) as stream, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", SensorioWarning)
        page, source = Page(stream.name), stream.source
        if not stream.is_one_file:
            _add_log(page, collector, stream, spec, port, times)
        elif source.path and is_recording(source.head):
            _refuse(file, "a recording, which states how its files are read", spec=spec, port=port, time=time)
            add_recording(page, collector, Recording(file))
        elif _is_cloud(source, spec):
            _refuse(file, "a single cloud", port=port, time=time, message=messages, column=columns)
            add_cloud(page, read_cloud(file if source.path else source.everything().data, spec))
        elif spec is None and source.path and is_pcap(source.head) and _add_sweeps(page, collector, file, port):
            _refuse(file, "a pcap", time=time)
        else:
            _add_log(page, collector, stream, spec, port, times)
    ours = (own for own in caught if issubclass(own.category, SensorioWarning))
    heard = {_PYTHON_ADVICE.sub("", str(own.message)): own.category for own in ours}
    page.problems[:0] = [
        text for text, kind in heard.items() if kind is DamageWarning and not any(own in text for own in page.told)
    ]
    page.problems += [text for text, kind in heard.items() if kind is not DamageWarning]
    with atomic_output(output, force=force) as scratch:
        scratch.write_text(page.html(), encoding="utf-8", newline="\n")
    say(f"Wrote {output}: {page.verdict}")


def _refuse(file: str, kind: str, **options: object) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise UsageError(f"{file} is {kind}; leave out --{given[0]}")


def _is_cloud(source: Input, spec: str | None) -> bool:
    from sensorio.formats.clouds.format import cloud_kind
    from sensorio.formats.registry import format_of
    from sensorio.spec.load.api import load_spec

    if cloud_kind(source.head):
        return True
    return spec is not None and format_of(source).name == "raw" and bool(load_spec(spec).points)


def _add_sweeps(page: Page, collector: Collector, file: str, port: int | None) -> bool:
    """Report a Velodyne's sweeps, if that is what a pcap holds. For any other, reading it as a log says what to do."""
    from sensorio.analysis.report.recording import add_tables
    from sensorio.analysis.report.sections.clouds import add_series
    from sensorio.formats.velodyne.reader import read_sweeps
    from sensorio.table.table import Table

    try:
        sweeps = read_sweeps(file, port=port)
    except SensorioError:
        return False
    page.subject = f"A lidar's network capture, with {plural(len(sweeps), 'sweep')}."
    page.checked = "Checked the packets for damage, and the sweeps for lost packets and faults in time."
    if sweeps.lost_packets:
        page.problems.append(f"The capture lacks {plural(sweeps.lost_packets, 'data packet')}.")
    # The first sweep starts when the capture does, which says nothing of the rate.
    times = sweeps.time[1:] if len(sweeps) > 2 and not sweeps.complete[0] else sweeps.time
    name = "sweeps" if len(times) == len(sweeps) else "sweeps after the first"
    add_tables(page, collector, {name: Table.from_columns({}, time=times, clock=sweeps.clock)})
    add_series(page, "sweeps", sweeps)
    return True


def _add_log(
    page: Page,
    collector: Collector,
    stream: FileStream,
    spec: str | None,
    port: int | None,
    times: dict[str, str] | None,
) -> None:
    from sensorio.analysis.check.api import check_parts
    from sensorio.analysis.report.damage import Damage, place
    from sensorio.analysis.report.log import add_log, reference_table
    from sensorio.decode.selection import Choice
    from sensorio.formats.chunks import FeedReader
    from sensorio.formats.registry import format_of, open_reader

    source = stream.source
    if bag := format_of(source, spec).name == "ros":
        times = {"*": "recording"} | (times or {})
    reading = Reading(stream, spec, port, times)
    outcome = check_parts(collector.watch(reading.parts(), reading.spec), reading.spec, file=stream.name)
    account = reading.report
    if not account.counts:
        reading.announce_damage()
    collector.finish(outcome.findings)
    size = "" if account.total_bytes is None else f"{plural(account.total_bytes, 'byte')} of "
    page.subject, page.checked = f"{size}{reading.name}, in {plural(len(collector.senders), 'table')}.", outcome.checked
    if split := [name for name, count in collector.senders.items() if count > 1]:
        page.subject += f" Each sender or sensor is shown as a table of its own in {listing(split, 6)}."
    if times:
        page.subject += (
            f" Time: {', '.join(kind if topic == '*' else f'{kind} for {topic}' for topic, kind in times.items())}."
        )
    damage = [Damage(account, error)] if (error := stream.damage()) else []
    again = stream.is_one_file and account.total_bytes and not bag and (source.path or Path(source.name).is_dir())
    if damage and again and (beside := reference_table(collector)):
        name = damage[0].beside = beside.origin
        damage[0].clock = beside.summary.clock
        with open_file(source.name) as opened:
            reader = open_reader(opened, reading.spec or spec, None, {"port": port})
            if isinstance(reader, FeedReader):
                decoder = reader.new_decoder(Choice([name], ["time"]))
                place(opened, decoder, lambda part: part[name].time if name in part else None, damage[0].placed)
    page.problems += map(str, damage)
    if reading.name == "ulog" and (dropouts := collector.stats.get("dropouts")) and dropouts.summary.rows:
        page.problems.append(
            f"The logger fell behind and lost data {plural(dropouts.summary.rows, 'time')}; see dropouts."
        )
    add_log(page, collector, account, damage)
    if bag and source.path:
        _add_cloud_topics(page, source.path)


def _add_cloud_topics(page: Page, path: Path) -> None:
    from sensorio.analysis.report.sections.clouds import add_series
    from sensorio.formats.ros.layout import CLOUD
    from sensorio.formats.ros.reader import open_bag

    try:
        with warnings.catch_warnings(action="ignore", category=SensorioWarning):  # Its damage is on the page already.
            bag = open_bag(path)
            for topic in [name for name, own in bag.topics.items() if own.type == CLOUD][:_MOST_CLOUD_TOPICS]:
                add_series(page, topic, bag.clouds(topic))
    except SensorioError as error:
        page.left_out.append(f"No picture of its clouds: {error}")
