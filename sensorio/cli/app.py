"""The `sensorio` command. Exit status: 0 done, 1 bad input, 2 bad usage.

Command modules import the library inside their functions, so that `--help` starts at once.
"""

from __future__ import annotations

import io
import logging
import signal
import sys
import warnings
from collections import Counter
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

import sensorio
from sensorio.base.errors import SensorioError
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
from sensorio.cli.terminal import say


class _Command(TyperCommand):
    """Refuses a second value for an option that takes one. The parser would keep the last and say nothing."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                ctx.fail(f"{max(option.opts, key=len)} is given {count} times, but takes one value; keep only one")
        return super().parse_args(ctx, args)


app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (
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
):
    _name = module.__name__.rpartition(".")[2]
    app.command(_name.rstrip("_"), cls=_Command)(getattr(module, _name))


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
        if record.msg.startswith("compiling"):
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
    warnings.showwarning = lambda message, *_, **__: say(str(message), "warning")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # Unwinding removes unfinished outputs.
    try:
        app(prog_name="sensorio")
    except SensorioError as error:
        say(str(error), "error")
        sys.exit(1)
