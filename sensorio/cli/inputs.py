"""What the commands share for reading a log: its arguments, a progress bar and the word on damage."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import DecodeError, UsageError
from sensorio.base.text import printable
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.decode.log import Log, Report
    from sensorio.decode.selection import Between
    from sensorio.logs.sources import Source

FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="A log, gzipped or not, or - for standard input.")]
SpecOption = Annotated[
    str | None,
    typer.Option(
        "--spec",
        "-s",
        metavar="SPEC",
        help="A YAML, DBC or MAVLink XML file, or a built-in name. The default is the built-in one that fits.",
    ),
]
PortOption = Annotated[
    int | None, typer.Option(min=0, max=65535, help="For a pcap: the UDP port that the data is sent to.")
]
TimeOption = Annotated[
    list[str] | None,
    typer.Option(
        "--time", metavar="[TOPIC=]KIND", help="For a ROS bag: header or recording, for all topics or one. Repeatable."
    ),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace an existing output.")]

SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on the Dask cluster at this address, and skip what an earlier run did."),
]

_PATIENCE = 0.5


def open_file(file: str) -> contextlib.AbstractContextManager[Source]:
    from sensorio.logs.locations import is_url, locate
    from sensorio.logs.sources import open_source

    if is_url(file):
        if len(found := locate(file)) > 1:
            raise UsageError(f"{file} matches {len(found):,} files; name one")
        return found[0].open()
    return open_source(sys.stdin.buffer if file == "-" else file)


def time_choice(given: list[str] | None) -> dict[str, str] | None:
    """Read the values of `--time`."""
    choices = {topic or "*": kind for topic, _, kind in (text.rpartition("=") for text in given or ())}
    if not set(choices.values()) <= {"header", "recording"}:
        raise typer.BadParameter("give header, recording, or a topic's own as in /imu=header", param_hint="--time")
    return choices or None


class Reading:
    """One pass over an open input."""

    def __init__(
        self, source: Source, spec: str | None, port: int | None = None, time: dict[str, str] | None = None
    ) -> None:
        from sensorio.logs.formats import open_decoder

        decoder = open_decoder(source, spec, None, port, time)
        self.source, self.name, self.spec = source, decoder.name, decoder.spec
        self._given, self._port, self._time = decoder.spec or spec, port, time
        self._reports: list[Report] = []

    def parts(
        self, messages: list[str] | None = None, columns: list[str] | None = None, between: Between | None = None
    ) -> Iterator[Log]:
        """Decode the input, with a progress bar on a terminal once it has taken a while."""
        from sensorio.decode.selection import Choice
        from sensorio.logs.formats import open_decoder
        from sensorio.logs.reading import parts_of

        with contextlib.ExitStack() as stack:
            bar, started = None, time.monotonic()
            decoder = open_decoder(self.source, self._given, Choice(messages, columns, between), self._port, self._time)
            for part in parts_of(self.source, decoder):
                self._reports.append(part.report)
                yield part
                if bar is None and sys.stderr.isatty() and time.monotonic() - started > _PATIENCE:
                    bar = stack.enter_context(_progress(self.source))
                if bar:
                    bar(self.source.position)

    @property
    def report(self) -> Report:
        from sensorio.decode.log import sum_reports

        return sum_reports(self._reports)

    def announce_damage(self, *, strict: bool = False) -> None:
        """Warn of gaps. Raise instead if `strict`, or if nothing at all was decoded."""
        from sensorio.logs.damage import describe

        report = self.report
        error = describe(report, self.spec, self.source)
        if error and (strict or not report.counts):
            raise error
        if not report.counts:
            raise DecodeError("there is no data in it; check that the recording ran", file=self.source.name)
        if error:
            say(str(error), "warning")


@contextlib.contextmanager
def _progress(source: Source) -> Iterator[Callable[[int], None]]:
    from rich import console, markup, progress

    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.DownloadColumn())
    timing = (progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
    with progress.Progress(
        *columns, *timing, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(markup.escape(printable(source.name[-40:])), total=source.size)
        yield lambda position: bar.update(task, completed=position)
