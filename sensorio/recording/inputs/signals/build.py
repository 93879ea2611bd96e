"""Build the inputs that are columns of a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from sensorio.alignment.clocks.plan import ClockPlan, TimeSource
from sensorio.alignment.interpolate import blends
from sensorio.alignment.windows import Window
from sensorio.base.errors import SensorioError, SpecError, UsageError, listing, warn
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node, Pairs, Text, to_python
from sensorio.recording.inputs.base import Context, InputPlan
from sensorio.recording.inputs.signals.aggregates import AGGREGATES, Aggregate
from sensorio.recording.inputs.signals.channels import DTYPES, Channels, Scaling
from sensorio.recording.inputs.signals.default_columns import default_columns
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.inputs.target_columns import without_targets
from sensorio.recording.samples.statistics import METHODS, Normalization
from sensorio.table.column import Column
from sensorio.table.table import Table, columns_of

SIGNAL_KEYS = ("columns", "window", "max_gap", "aggregate", "dtype", "normalize", "classes")


def signal_input(plan: InputPlan, context: Context) -> tuple[SignalInput, Normalization | None]:
    section, name = plan.section, plan.name
    section.refuse(["streams"], "only clouds and images can be stacked; give each table an input of its own")
    kinds = section.get(
        "aggregate", lambda node, what: [read.choice(*AGGREGATES)(own, what) for own in read.items(node, what)], []
    )
    window = section.get("window", lambda node, _: load_window(name, node, bool(kinds)), Window())
    if not window.rows:
        section.refuse(["max_gap"], "it is for a window of rows; 'within' limits an instant or a grid")
    matcher = context.matcher(plan, plan.streams[0])
    if context.causal and not plan.target and plan.at + window.last > 0:
        raise SpecError.at(
            section["window"].place,
            f"the window of '{name}' reaches into the future, and the sample is causal; move it to 'targets'",
        )
    if plan.rule.within is None and plan.rule.match != "index" and (matcher.searches or window.first is not None):
        section.need("within", read.node, "50ms, the furthest that a row may be from the instant that it stands for")
    classes = section.get("classes", read.names, None)
    columns: Sequence[str] | None = section.get("columns", read.names, None)
    if "columns" not in section:
        columns = _default_columns(plan, context, text=bool(classes))
    dtype = section.get("dtype", read.choice(*DTYPES), "float32" if kinds or "normalize" in section else None)
    blended = plan.rule.match == "linear" and dtype != "int64" and not (classes or kinds or window.rows)
    try:
        table = _as_measurements(matcher.stream.table) if blended or "mean" in kinds else matcher.stream.table
        source = Channels(name, table, columns, dtype, labels=plan.target, classes=classes or ())
        made = Aggregate(name, matcher, source, window, kinds) if kinds else SignalInput(name, matcher, source, window)
    except SensorioError as error:
        raise SpecError.at(section.pairs.values.get("columns", section.pairs).place, str(error)) from None
    doubtful = [own for own, column in source.columns.items() if blended and _looks_coded(column)]
    if doubtful and not context.quiet:
        warn(
            f"'{name}' blends {listing(doubtful)}, whose few whole values look like codes. "
            f"If they are, list them in 'codes' of stream '{plan.streams[0]}'; if not, give them 'units' there"
        )
    if source.dtype == "int64" or classes:
        section.refuse(["normalize"], "whole numbers and class ids keep their values")
    normalization = section.get("normalize", lambda node, what: _normalization(section, node, what, made), None)
    if isinstance(normalization, str):
        source.awaits_statistics = True
    else:
        source.scaling = normalization
    return made, normalization


def _default_columns(plan: InputPlan, context: Context, *, text: bool) -> list[str]:
    """Leave out the times that the stream's `clock` reads too, and the targets."""
    stream = plan.streams[0]
    clock = context.clocks.get(stream, ClockPlan())
    stamps = [time.column for time in (clock.received, clock.fit and clock.fit.host) if isinstance(time, TimeSource)]
    names = [name for name in default_columns(context.streams[stream].table, text=text) if name not in stamps]
    return without_targets(plan, context, names)


def _as_measurements(table: Table) -> Table:
    """Let 64-bit integers blend too, as every whole number of a text table is one."""
    columns = {
        name: replace(column, meaning=replace(column.meaning, scale=Fraction(1)))
        if column.stays_integer and not (column.code or column.meaning.enum)
        else column
        for name, column in columns_of(table).items()
    }
    return Table(table.name, columns, len(table))


def _looks_coded(column: Column) -> bool:
    if (
        not blends(column)
        or column.raw.dtype.kind == "f"
        or column.meaning.unit
        or column.meaning.scale not in (None, 1)
    ):
        return False
    spread = column.raw[:: 1 + len(column.raw) // 1000]
    return 1 < len(np.unique(spread)) <= min(8, len(spread) // 4)


def load_window(name: str, node: Node, aggregated: bool) -> Window:
    given = to_python(node)
    rows = read.parse_integer(given) if isinstance(node, Text) else None
    try:
        return Window.parse(name, given if rows is None else rows, aggregated=aggregated)
    except UsageError as error:
        raise SpecError.at(node.place, str(error)) from None


def _normalization(section: Section, node: Node, what: str, made: SignalInput) -> Normalization:
    if not isinstance(node, Pairs):
        return read.choice(*METHODS)(node, what)

    def numbers(own: Node, about: str) -> Any:
        values = [float(read.number(item, about)) for item in read.items(own, about)]
        if len(values) not in (1, len(made.channels)):
            raise SpecError.at(own.place, f"{about} needs one number, or one for each of {listing(made.channels)}")
        return np.resize(values, len(made.channels))

    given = section.reader.section(node, what, ("mean", "std"))
    scaling = Scaling(given.need("mean", numbers, "0"), given.get("std", numbers, np.ones(len(made.channels))))
    if (scaling.spread <= 0).any():
        raise SpecError.at(given["std"].place, "values are divided by 'std', so it must be above zero")
    return scaling
