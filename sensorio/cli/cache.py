"""`sensorio cache`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import SensorioError, plural
from sensorio.base.text import printable
from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.recording.cache_building import Progress


def cache(
    recordings: Annotated[list[Path], typer.Argument(metavar="RECORDING...", help="Recording files.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The cache folder. By default, NAME.cache beside each file."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            "--folder", metavar="DIR", help="What the recording's paths are relative to. By default, its own folder."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Also rebuild what is up to date.")] = False,
) -> None:
    """Decode a recording's streams once, into files that datasets map in place of decoding."""
    from sensorio.recording.cache import default_folder, open_cached
    from sensorio.recording.load_recording import load_recording

    failed = False
    for path in recordings:
        try:
            plan = load_recording(path, data)
            folder = output or default_folder(path)
            with _showing() as show:
                open_cached(plan.sources, folder, show, force=force)
            say(
                f"The cache of {path} is ready in {folder}" + (f"; use it with cache={str(folder)!r}" if output else "")
            )
        except SensorioError as error:
            if len(recordings) == 1:
                raise
            say(str(error), "error")
            failed = True
    if failed:
        raise typer.Exit(1)


@contextlib.contextmanager
def _showing() -> Iterator[Callable[[Progress], None]]:
    """Give a function that shows a bar on a terminal, and says what became of each stream."""
    from rich import console, markup, progress

    columns = (
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.TextColumn("{task.fields[count]}"),
    )
    terminal = console.Console(stderr=True)
    with progress.Progress(
        *columns, progress.TimeElapsedColumn(), console=terminal, transient=True, redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    ) as bar:  # fmt: skip
        shown: dict[tuple[str, str], progress.TaskID] = {}

        def show(step: Progress) -> None:
            if (key := (step.stream, step.unit)) not in shown:
                while shown:
                    bar.remove_task(shown.popitem()[1])
            if not step.unit:
                say(f"{step.stream}: {step.text}")
                return
            if key not in shown:
                shown[key] = bar.add_task(
                    markup.escape(printable(f"{step.stream}: {step.text}")), total=step.total, count=""
                )
            bar.update(shown[key], completed=step.done, count=plural(step.done, step.unit))

        yield show
