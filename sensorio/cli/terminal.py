"""Printing for the commands. Data goes to standard output, and all else to standard error."""

from __future__ import annotations

import codecs
import contextlib
import io
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import printable, without_controls

if TYPE_CHECKING:
    from rich.progress import Progress

    from sensorio.files.input import Input

_PATIENCE = 0.5

Cell = str | tuple[str, str]
"""Text, or text and its colour."""


class ProgressBar(contextlib.ExitStack):
    """Call it with the file that is being read. The bar appears on a terminal once reading has taken a while."""

    def __init__(self) -> None:
        super().__init__()
        self._started = time.monotonic()
        self._bar: Progress | None = None

    def __call__(self, source: Input) -> None:
        if not sys.stderr.isatty() or time.monotonic() - self._started < _PATIENCE:
            return
        from rich import console, markup, progress

        if self._bar is None:
            columns = (progress.TextColumn("{task.description}"), progress.BarColumn(), progress.DownloadColumn())
            timing = (progress.TransferSpeedColumn(), progress.TimeRemainingColumn())
            terminal = console.Console(stderr=True)
            bar = progress.Progress(*columns, *timing, console=terminal, transient=True, redirect_stdout=False)
            self._bar = self.enter_context(bar)
            self._task = bar.add_task("", total=None)
        name = markup.escape(printable(source.name[-40:]))
        self._bar.update(self._task, description=name, total=source.size, completed=source.position)


def say(message: str, kind: str = "") -> None:
    """Tell the user something. `kind` is "error", "warning" or nothing."""
    label = typer.style(f"{kind}: ", "red" if kind == "error" else "yellow", bold=True) if kind else ""
    typer.echo(label + printable(message), file=sys.stderr)


@contextlib.contextmanager
def until_signalled() -> Iterator[Callable[[], bool]]:
    """Let Ctrl-C and SIGTERM only set a flag, so that they cannot interrupt a write."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda signum, _: received.append(signum))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Screen(io.BytesIO):
    """Passes UTF-8 on to standard output, with its control characters escaped."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def write(self, data: Any) -> int:
        sys.stdout.buffer.write(without_controls(self._decoder.decode(bytes(data))).encode())
        return len(data)


def data_output() -> IO[bytes]:
    """Return standard output. A pipe or a file gets the exact bytes, and a terminal no control characters."""
    return _Screen() if sys.stdout.isatty() else sys.stdout.buffer


def show(text: str = "", *, bold: bool = False) -> None:
    typer.echo(typer.style(printable(text), bold=bold or None))


def show_table(titles: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Print columns that never wrap, so that they can be searched. A title that starts with > aligns right."""
    cells = [[(title.lstrip(">"), "") for title in titles]]
    cells += [[(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows]
    texts = [[printable(" ".join(text.split("\n"))) for text, _ in row] for row in cells]
    widths = {
        column: max(len(row[column]) for row in texts)
        for column in range(len(titles))
        if any(row[column] for row in texts[1:])
    }
    for number, (row, styled) in enumerate(zip(texts, cells, strict=True)):
        last = max((column for column in widths if row[column]), default=0)
        parts = []
        for column, width in widths.items():
            if column > last:
                break
            text = row[column]
            if titles[column].startswith(">"):
                text = text.rjust(width)
            elif column < last:
                text = text.ljust(width)
            parts.append(typer.style(text, styled[column][1] or None, bold=True if number == 0 else None))
        typer.echo("  " + "  ".join(parts))


def write_text(text: str, output: str, *, force: bool, source: str, summary: str) -> None:
    if output == "-":
        typer.echo(text, nl=False)
        return
    check_output(Path(output), force=force, inputs=[Path(source)])
    with atomic_output(Path(output), force=force) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
    say(f"Wrote {output}: {summary}")
