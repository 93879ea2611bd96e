"""The progress bar of the commands that decode a file."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import TYPE_CHECKING

from sensorio.base.errors import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from sensorio.files.input import Input

_PATIENCE = 0.5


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
