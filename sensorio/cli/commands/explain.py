"""`sensorio explain`."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from sensorio.base.errors import plural
from sensorio.base.times import format_duration
from sensorio.cli.options import input_of
from sensorio.cli.terminal import show, show_table

if TYPE_CHECKING:
    from sensorio.analysis.explain.layout import Line
    from sensorio.analysis.explain.row import Value
    from sensorio.spec.messages import Message
    from sensorio.spec.model import Spec
    from sensorio.spec.plc import Plc

_COLOURS = ("cyan", "yellow", "green", "magenta", "bright_blue", "red")
_DIM = "bright_black"
_MOST_LINES = 64


def explain(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A YAML file or a built-in name.")],
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="A log to take one record from.")] = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="NAME", help="The message of a framed spec.")
    ] = None,
    record: Annotated[
        int, typer.Option("--record", "-r", metavar="N", help="Which record, from 0; -1 is the last.")
    ] = 0,
) -> None:
    """Show a spec's byte layout, or with a file, one record as annotated hex."""
    from sensorio.analysis.explain.row import explain_row
    from sensorio.spec.load.api import load_spec

    loaded = load_spec(spec)
    if file is None and loaded.plc:
        _show_plc(loaded.name, loaded.plc)
        return
    if file is None:
        _show_spec(loaded, message)
        return
    row = explain_row(input_of(file), loaded, message, record)
    place = f"{plural(len(row.data), 'byte')} from byte {row.offset:,} ({row.offset:#x})"
    show(f"{row.file}: record {record} of {row.message}, {place}", bold=True)
    _show_row(row.data, row.values)


def _show_plc(name: str, plc: Plc) -> None:
    from sensorio.analysis.explain.plc import plan_note, request_rows, tag_rows

    show(f"{name}: {plural(len(plc.tags), 'tag')} over {plc.protocol}", bold=True)
    show()
    show_table((">unit", "wire address", "tag", "type", "meaning"), tag_rows(plc))
    for every, tags in plc.by_rate().items():
        rows = list(request_rows(plc, tags))
        show(
            f"\ntable {plc.table_name(name, every)}: {plural(int(rows[-1][0]), 'request')} every {format_duration(every)}",
            bold=True,
        )
        show_table((">request", ">unit", "reads", ">bytes"), rows)
    if note := plan_note(plc):
        show(f"\n{note}")


def _show_spec(spec: Spec, name: str | None) -> None:
    from sensorio.analysis.explain.layout import framing_lines, layout_lines

    show(f"{spec.name}: {'big' if spec.big else 'little'}-endian, layout {spec.layout.name}", bold=True)
    if spec.header and not name:
        _show_lines(f"file header, {plural(spec.header.size, 'byte')}", layout_lines(spec.header, spec.big))
    if not name:
        for framing in spec.framings:
            _show_lines(f"frame {framing.name}", framing_lines(framing, spec.big))
    if not name and len(spec.messages) > 8:
        show()
        rows = [
            (m.name, _key(m), f"{m.size}{'+' if m.struct.repeats else ''}", m.description)
            for m in spec.messages.values()
        ]
        show_table(("message", "key", ">bytes", "description"), rows)
        show("\nPass --message NAME for the fields of one.")
        return
    for message in [spec.message(name)] if name else spec.messages.values():
        size = plural(message.size, "byte") + (" and counted repeats" if message.struct.repeats else "")
        title = f"message {message.name}" if message.framing else "record"
        if message.key:
            title += f", key {_key(message)}"
        aligned = f", aligned to {message.struct.align}" if message.struct.align > 1 else ""
        _show_lines(f"{title}, {size}{aligned}", layout_lines(message.struct, spec.big))
        if time := message.time:
            terms = " + ".join(f"{field} x {format_duration(float(step))}" for field, step in time.terms)
            wrap = f", wraps every {format_duration(float(time.period))}" if time.period else ""
            show(f"  time = {terms}{wrap}{f', on clock {time.clock}' if time.clock else ''}")


def _key(message: Message) -> str:
    return " ".join(f"{part:#04x}" if isinstance(part, int) else part.rstrip(b"\0").decode() for part in message.key)


def _show_lines(title: str, lines: Iterable[Line]) -> None:
    show()
    show(title, bold=True)
    rows = [
        (
            f"{line.after}+{line.start}" if line.after else str(line.start),
            "..." if line.size is None else str(line.size),
            line.bits,
            (line.name, _DIM if line.hole else ""),
            line.type,
            line.detail,
        )
        for line in lines
    ]
    if rows:
        show_table((">offset", ">size", "bits", "field", "type", "meaning"), rows)


def _show_row(row: bytes, values: list[Value]) -> None:
    """Bytes and their values have the same colour. Bytes that belong to no field are dim."""
    colours: dict[int, str] = {}
    lines = []
    palette = itertools.cycle(_COLOURS)
    for value in values:
        colour = colours.get(value.positions[0]) or next(palette) if value.positions else ""
        for position in value.positions:
            colours.setdefault(position, colour)
        lines.append((value.positions, colour, value.name, value.stored, value.physical))
    for unused, run in itertools.groupby(range(len(row)), key=lambda position: position not in colours):
        if unused:
            lines.append((tuple(run), _DIM, "(unused)", "", ""))
    show()
    for first in range(0, min(len(row), 16 * _MOST_LINES), 16):
        cells = [typer.style(f"{row[at]:02x}", colours.get(at, _DIM)) for at in range(first, min(first + 16, len(row)))]
        typer.echo(f"  {first:6}  {' '.join(cells[:8])}  {' '.join(cells[8:])}".rstrip())
    if len(row) > 16 * _MOST_LINES:
        show(f"  and {plural(len(row) - 16 * _MOST_LINES, 'byte')} more")
    show()
    rows = []
    for positions, colour, name, stored, physical in sorted(lines, key=lambda line: line[0][:1] or (len(row),)):
        data = bytes(row[at] for at in positions[:8]).hex(" ") + (" ..." if len(positions) > 8 else "")
        rows.append((str(positions[0]) if positions else "", (data, colour), (name, colour), stored, physical))
    show_table((">offset", "bytes", "field", ">stored", "value"), rows)
