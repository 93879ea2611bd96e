"""What the commands share for showing things. Data goes to standard output, all else to standard error.

What the commands share for writing one text.

Show when a table runs.
"""

from __future__ import annotations

import codecs
import contextlib
import io
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import printable, without_controls
from sensorio.base.times import format_duration, format_time

if TYPE_CHECKING:
    from sensorio.analysis.summary import TableSummary


def timing_cells(table: TableSummary) -> tuple[str, str, str, str]:
    """Return its rate, start, span and clock."""
    from sensorio.analysis.summary import format_rate

    if table.start is None or table.end is None:
        return "", "", "", ""
    span = format_duration(table.end - table.start) if table.end > table.start else ""
    return format_rate(table.rate), format_time(table.start, table.clock), span, table.clock or ""


Cell = str | tuple[str, str]
"""Text, or text and its colour."""


def say(message: str, kind: str = "") -> None:
    """Tell the user something. `kind` is "error", "warning" or nothing."""
    label = typer.style(f"{kind}: ", "red" if kind == "error" else "yellow", bold=True) if kind else ""
    typer.echo(label + printable(message), file=sys.stderr)


@contextlib.contextmanager
def until_signalled() -> Iterator[Callable[[], bool]]:
    """Let Ctrl-C and SIGTERM only set a flag, so that they cannot interrupt a write."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda own, _: received.append(own)) for number in (signal.SIGINT, signal.SIGTERM)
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
    """Give standard output. A pipe or a file gets the exact bytes, and a terminal none that could steer it."""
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
            text = (
                row[column].rjust(width)
                if titles[column].startswith(">")
                else row[column].ljust(width * (column < last))
            )
            parts += [typer.style(text, styled[column][1] or None, bold=not number or None)] if column <= last else []
        typer.echo("  " + "  ".join(parts))


TextOutput = Annotated[
    str, typer.Option("--output", "-o", metavar="FILE", help="Where to write it; - is standard output.")
]


def write_text(text: str, output: str, *, force: bool, source: str, summary: str) -> None:
    if output == "-":
        typer.echo(text, nl=False)
        return
    check_output(Path(output), force=force, inputs=[Path(source)])
    with atomic_output(Path(output), force=force) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")
    say(f"Wrote {output}: {summary}")
