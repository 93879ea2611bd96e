"""The `sensorio` command. Exit status: 0 done, 1 bad input, 2 bad usage.

Command modules import the library inside their functions, so that `--help` starts at once.
"""

from __future__ import annotations

import io
import logging
import signal
import sys
import warnings
from typing import Annotated

import typer

import sensorio
from sensorio.base.errors import DamageWarning, SensorioError
from sensorio.cli.commands import (
    cache,
    capture,
    check,
    decode,
    demo,
    diagnose,
    explain,
    export,
    import_,
    info,
    labels,
    preview,
    probe,
    report,
    simulate,
    view,
)
from sensorio.cli.parsing import Command, ReadingCommand
from sensorio.cli.terminal import say

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_MODULES = (
    demo,
    info,
    view,
    preview,
    decode,
    explain,
    import_,
    export,
    diagnose,
    check,
    report,
    cache,
    labels,
    capture,
    probe,
    simulate,
)
for _module in _MODULES:
    _name = _module.__name__.rpartition(".")[2]
    _reads_formats = _module in (info, view, decode, check, report)
    app.command(_name.rstrip("_"), cls=ReadingCommand if _reads_formats else Command)(getattr(_module, _name))


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"sensorio {sensorio.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Read binary sensor and industrial data, as a YAML spec describes it."""


class _CompileNotice(logging.Handler):
    """Says once that kernels are being compiled, and once if they cannot be kept."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg in self._said:
            return
        self._said.add(record.msg)
        if record.args:  # Only the notice of compiling has any: the name of the kernel.
            say("Compiling kernels for this computer, which takes up to 15 seconds. Later runs reuse them.")
        else:
            say(record.getMessage(), "warning")


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("sensorio.kernel")
    logger.setLevel(logging.INFO)
    logger.addHandler(_CompileNotice())
    warnings.simplefilter("default", DamageWarning)  # PYTHONWARNINGS must not hide lost data.
    warnings.showwarning = lambda message, *_, **__: say(str(message), "warning")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwinding removes unfinished outputs.
    try:
        app(prog_name="sensorio")
    except SensorioError as error:
        say(str(error), "error")
        sys.exit(1)
