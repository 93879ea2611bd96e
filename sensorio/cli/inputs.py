"""What the commands share for reading a log: its arguments, a progress bar and the word on damage."""

from __future__ import annotations

import contextlib
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import DecodeError, UsageError, printable
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.files.input import Input
    from sensorio.files.locations import Location
    from sensorio.formats.streams import FileStream
    from sensorio.table.log import Log, Report

FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="A log, gzipped or not, or - for standard input.")]
LogArgument = Annotated[
    str, typer.Argument(metavar="FILE", help="A log, a pattern or folder of rotated ones, or - for standard input.")
]
FilesArgument = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", help="Logs, patterns, folders or URLs, gzipped or not, or - for standard input."),
]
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


def open_file(file: str) -> contextlib.AbstractContextManager[Input]:
    from sensorio.formats.registry import open_file

    return open_file(sys.stdin.buffer if file == "-" else file)


def locate_files(files: list[str]) -> list[Location]:
    """List the inputs. A shell expands `log*.bin` with log10 before log2, so names in its order get the natural one."""
    from sensorio.files.locations import Location
    from sensorio.files.order import live_name, natural_order
    from sensorio.formats.streams import locate_logs

    is_series = len({re.sub(r"\d+", "0", live_name(name)) for name in files}) == 1
    is_alphabetical = files in (sorted(set(files)), sorted(set(files), key=lambda name: re.sub(r"[\W_]", "", name)))
    names = natural_order(files) if is_series and is_alphabetical else files
    return [found for name in names for found in ([Location(name, name)] if name == "-" else locate_logs(name))]


def open_stream(inputs: list[Location], *, twice: bool = False, apart: bool = False) -> FileStream:
    """Open inputs as one stream. With `apart`, each stays a file of its own, though it is a capture."""
    from sensorio.formats.streams import FileStream

    names = [location.name for location in inputs]
    if twice and "-" in names and len(names) > 1:
        raise UsageError("counting back from the last row reads the inputs twice; save standard input to a file")
    return FileStream([sys.stdin.buffer if one.name == "-" else one for one in inputs], twice=twice, apart=apart)


def time_choice(given: list[str] | None) -> dict[str, str] | None:
    """Read the values of `--time`."""
    choices = {topic or "*": kind for topic, _, kind in (text.rpartition("=") for text in given or ())}
    if not set(choices.values()) <= {"header", "recording"}:
        raise typer.BadParameter("give header, recording, or a topic's own as in /imu=header", param_hint="--time")
    return choices or None


class Reading:
    """One pass over an open input."""

    def __init__(
        self, stream: FileStream, spec: str | None, port: int | None = None, time: dict[str, str] | None = None
    ) -> None:
        from sensorio.formats.registry import open_reader

        self._stream, self.file = stream, stream.name
        decoder = open_reader(stream.source, spec, None, {"port": port, "time": time})
        self.name, self.spec = decoder.name, decoder.spec
        self._given = decoder.spec if decoder.spec and self._stream.is_one_file else spec
        self._port, self._time = port, time

    def parts(self, messages: list[str] | None = None, columns: list[str] | None = None) -> Iterator[Log]:
        from sensorio.decode.selection import Choice
        from sensorio.formats.job import Job

        job = Job(self._given, Choice(messages, columns), {"port": self._port, "time": self._time})
        return with_progress(self._stream.parts(job), self._stream)

    @property
    def report(self) -> Report:
        return self._stream.report

    def announce_damage(self) -> None:
        announce_damage(self._stream.damage(), self._stream.name, has_data=bool(self.report.counts))


def announce_damage(error: DecodeError | None, file: str, *, has_data: bool, strict: bool = False) -> None:
    """Warn of damage. Raise instead if `strict`, or if nothing at all was decoded."""
    if error and (strict or not has_data):
        raise error
    if not has_data:
        raise DecodeError("there is no data in it; check that the recording ran", file=file)
    if error:
        say(str(error), "warning")


def with_progress(parts: Iterator[Log], stream: FileStream) -> Iterator[Log]:
    """Show a progress bar on a terminal once decoding has taken a while."""
    with contextlib.ExitStack() as stack:
        show, started = None, time.monotonic()
        for part in parts:
            yield part
            if show is None and sys.stderr.isatty() and time.monotonic() - started > _PATIENCE:
                show = stack.enter_context(_progress())
            if show:
                show(stream.source)


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[Input], None]]:
    from rich import console, markup, progress

    columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.DownloadColumn())
    timing = (progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
    with progress.Progress(
        *columns, *timing, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=None)

        def show(source: Input) -> None:
            name = markup.escape(printable(source.name[-40:]))
            bar.update(task, description=name, total=source.size, completed=source.position)

        yield show
