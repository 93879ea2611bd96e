"""What the commands add to typer's parsing."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

from sensorio.cli.terminal import say

if TYPE_CHECKING:
    from sensorio.formats.base import Option

_PREFIX = "format_option_"


class Command(TyperCommand):
    """Refuses a second value for an option that takes one. The parser would keep the last and say nothing."""

    # Typer's context and parameter classes are click's in some versions, and private in others.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                ctx.fail(f"{max(option.opts, key=len)} is given {count} times, but takes one value; keep only one")
        return super().parse_args(ctx, args)


class ReadingCommand(Command):
    """Has a flag for each option that a format declares. Their values reach the command as `context.obj`.

    The flags are made on first use, so that other commands and `sensorio --help` load no format.
    """

    _params: list[Any]
    _format_flags: dict[str, Any] | None

    @property
    def params(self) -> list[Any]:
        if self._format_flags is None:
            self._format_flags = _make_flags({flag for param in self._params for flag in param.opts})
            self._params.extend(self._format_flags.values())
        return self._params

    @params.setter
    def params(self, params: list[Any]) -> None:
        self._params = params
        self._format_flags = None

    def invoke(self, ctx: Any) -> Any:
        from sensorio.formats.base import OptionError

        ctx.obj = {}
        for name, flag in (self._format_flags or {}).items():
            value = ctx.params.pop(flag.name)
            if isinstance(value, list | tuple):
                value = value[0] if len(value) == 1 else list(value) or None
            if value is not None:
                ctx.obj[name] = value
        try:
            return super().invoke(ctx)
        except OptionError as error:  # Only the file's format can tell that a flag is bad usage.
            if error.option not in ctx.obj:
                raise
            say(str(error), "error")
            raise typer.Exit(2) from None


def _make_flags(taken: set[str]) -> dict[str, Any]:
    """Return typer's parameter for each option of the formats. A function's signature is its only public way to make them."""
    from sensorio.formats.registry import all_options

    def placeholder() -> None: ...

    options = all_options()
    parameters = [_parameter(name, declared.values(), {"--help", *taken}) for name, declared in options.items()]
    placeholder.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    placeholder.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False)
    app.command()(placeholder)
    return dict(zip(options, typer.main.get_command(app).params, strict=True))


def _parameter(name: str, declared: Collection[Option], taken: Collection[str]) -> inspect.Parameter:
    """Make one flag for all formats that have an option of this name. It takes text, which the format converts."""
    word = name.replace("_", "-")
    if f"--{word}" in taken:
        word = f"input-{word}"
    flag = f"--{word}"
    text = " ".join(dict.fromkeys(option.help for option in declared))
    types = {option.type for option in declared}
    metavars = dict.fromkeys(option.metavar or "|".join(option.choices) or name.upper() for option in declared)
    metavar: str | None = " or ".join(metavars)
    kind: object = str | None
    if types == {bool}:
        kind = bool | None
        flag += f"/--no-{word}"
        metavar = None
    elif types & {list, dict, object}:
        kind = list[str] | None
        text += " Repeatable."
    option = typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel="Options of formats")
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(_PREFIX + name, keyword, default=None, annotation=Annotated[kind, option])
