"""Find one row of a file, and tie its bytes to their values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sensorio.analysis.explain.layout import number_text, tail_parts
from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError
from sensorio.base.times import format_duration
from sensorio.decode.extraction import read_columns
from sensorio.decode.frames import find_frames
from sensorio.decode.ledger import Ledger
from sensorio.decode.rows import Rows
from sensorio.decode.scan_plan import ScanPlan
from sensorio.decode.selection import plan_of
from sensorio.decode.splitter import FrameCutter, RecordCutter
from sensorio.decode.table_plan import Parts, TablePlan
from sensorio.files.input import InputLike
from sensorio.formats.raw.recognition import choose_spec
from sensorio.formats.registry import format_of, open_file
from sensorio.spec.memo import compiled
from sensorio.spec.messages import Message
from sensorio.spec.model import Spec
from sensorio.spec.structs import Leaf, Meaning
from sensorio.table.column import Column

MOST_ELEMENTS = 8


@dataclass(frozen=True)
class Value:
    """A value of one row, and the positions of its bytes in that row."""

    name: str
    positions: tuple[int, ...]
    stored: str = ""
    physical: str = ""


@dataclass(frozen=True)
class ExplainedRow:
    """One row of a file: its message, its offset, its bytes and their values."""

    file: str
    message: str
    offset: int
    data: bytes
    values: list[Value]


def explain_row(source: InputLike, spec: Spec, name: str | None, number: int) -> ExplainedRow:
    """Find row `number` of the message `name`, or of the first message, in a file of bare frames or records."""
    with open_file(source) as opened:
        format = format_of(opened)
        if format.name != "raw":
            raise UsageError(
                f"{opened.name} is {format.title}, not bare frames or records; see it with sensorio info or sensorio decode"
            )
        message, offset, data = find_row(choose_spec(opened, spec), opened.everything(), name, number)
    return ExplainedRow(opened.name, message.name, offset, data, row_values(message, data))


def find_row(spec: Spec, data: Array, name: str | None, number: int) -> tuple[Message, int, bytes]:
    """Return the message, the offset and the bytes of a row. Records of one size are taken valid or not."""
    start = spec.header.size if spec.header else 0
    first = min(start, len(data))
    if not spec.framings and not spec.record.struct.repeats:
        message = spec.record
        rows = Rows(max(0, len(data) - start) // spec.size, base=start, stride=spec.size)
    else:
        cutter = FrameCutter if spec.framings else RecordCutter
        found, _ = cutter(spec, Ledger()).cut(data, first, True)
        present = {table: parts.rows for table, parts in found.items() if parts.rows.count}
        if not present:
            raise UsageError(f"the file has no whole frame or record of '{spec.name}'; sensorio info says why")
        message = spec.message(name or min(present, key=lambda table: int(present[table].starts[0])))
        rows = present.get(message.name, Rows())
    if not -rows.count <= number < rows.count:
        raise UsageError(f"there is no record {number}: the file has {rows.count:,} of {message.name}, counted from 0")
    number %= rows.count
    if rows.stride:
        start, size = start + number * rows.stride, rows.stride
    else:
        start, size = int(rows.starts[number]), int(rows.sizes[number])
    if message.other_framings:  # Its rows start at the payload, so find the frame around this one.
        plan = compiled(spec, ScanPlan)
        routes = [(plan.routes.get(kind), frames) for kind, frames in find_frames(plan, data, first, True)[0].items()]
        framing = next(
            route.framing for route, frames in routes if route and start - route.framing.header.size in frames.starts
        )
        message = replace(message, framing=framing)
        start -= framing.header.size
        size += framing.header.size
    return message, start, bytes(data[start : start + size + (message.framing.tail if message.framing else 0)])


def row_values(message: Message, row: bytes) -> list[Value]:
    """Decode one row into its values, in the order of their bytes."""
    data, framing = np.frombuffer(row, np.uint8), message.framing
    end = len(row) - (framing.tail if framing else 0)
    if framing:
        plan = TablePlan(message.name, message.struct, framing.header.size, framing.header.leaves)
        if framing.trimmed:
            plan.needs = (plan.head,)
    else:
        plan = plan_of(message)
    found = _values(data, plan, plan.measure(data, Rows.at(np.array([0]), np.array([end])))[0], "")
    values = [replace(value, positions=tuple(at for at in value.positions if at < end)) for value in found]
    if framing:
        if framing.sync:
            values.append(Value("(sync)", tuple(range(framing.sync_at, framing.sync_at + len(framing.sync)))))
        for name, size, _ in tail_parts(framing):
            values.append(Value(name, tuple(range(end, end + size))))
            end += size
    return sorted(values, key=lambda value: value.positions[:1] or (len(row),))


def _values(data: Array, plan: TablePlan, parts: Parts, prefix: str) -> Iterator[Value]:
    columns = read_columns(data, plan, parts, plan.columns)
    for name, leaf in plan.leaves.items():
        base = int(parts.segment(leaf.segment).listed().starts[0])
        yield from _leaf_values(prefix + name, leaf, columns[name], base, prefix)
    for name, repeat in plan.texts.items():
        begins, stops = plan.span(parts, repeat)
        yield Value(prefix + name, tuple(range(begins[0], stops[0])), "", repr(str(columns[name].values[0])))
    for repeat, child in plan.children:
        begins, stops = plan.span(parts, repeat)
        rows, _, strides = child.rows_within(data, plan, parts, repeat)
        for index, start in enumerate(rows.starts.tolist()):
            if index == MOST_ELEMENTS:
                yield Value(f"{prefix}{repeat.name}[{index}...{rows.count - 1}]", tuple(range(start, stops[0])))
                break
            one = child.measure(data, Rows.at(np.array([start]), stops - start), strides[index : index + 1])[0]
            element_prefix = f"{prefix}{repeat.name}[{index}]."
            yield from _values(data, child, one, element_prefix)
            yield from _case_values(data, child, one, element_prefix)


def _case_values(data: Array, element: TablePlan, parts: Parts, prefix: str) -> Iterator[Value]:
    if not (cases := element.struct.cases):
        return
    columns = read_columns(data, element, parts, cases.key)
    key = tuple(int(columns[name].raw[0]) for name in cases.key)
    begins, stops = element.span(parts, element.struct.repeats[0])
    for case in cases.layouts:
        if case.key == key and case.struct.size <= stops[0] - begins[0]:
            plan = TablePlan(case.name, case.struct)
            yield from _values(data, plan, Parts(Rows.at(begins, stops - begins)), f"{prefix}{case.name}.")


def _leaf_values(name: str, leaf: Leaf, column: Column, base: int, prefix: str) -> Iterator[Value]:
    elements = list(column.elements(leaf.name))
    spans = [range(base + bit // 8, base + (bit + leaf.field.width + 7) // 8) for bit in leaf.positions().tolist()]
    each = len(spans) // len(elements)
    physical, absent = column.unmasked(), column.absent()
    for number, (flat, index) in enumerate(elements):
        element_spans = spans[number * each : None if number == 4 * MOST_ELEMENTS else (number + 1) * each]
        positions = tuple(sorted({byte for span in element_spans for byte in span}))
        if number == 4 * MOST_ELEMENTS:
            yield Value(f"{name} ({len(elements) - number:,} more)", positions)
            return
        if column.present is not None and not column.present[0]:
            yield Value(prefix + flat, (), "", "not selected" if leaf.field.when and not leaf.optional else "not sent")
            continue
        stored = "" if leaf.field.is_text else str(column.raw[index][0])
        missing = absent is not None and absent[index][0]
        text = "missing" if missing else _physical(physical[index][0], column.meaning)
        yield Value(prefix + flat, positions, stored, text)


def _physical(value: np.generic, meaning: Meaning) -> str:
    if meaning.enum:
        return dict(meaning.enum).get(value.item(), "(not in the enum)")
    if isinstance(value, np.datetime64 | np.timedelta64):
        return str(value) if isinstance(value, np.datetime64) else format_duration(int(value.astype(np.int64)))
    if isinstance(value, str):
        return repr(str(value))
    text = f"{number_text(value.item()) if meaning.scaled else value!s} {meaning.unit or ''}".strip()
    outside = meaning.range and not meaning.range[0] <= value.item() <= meaning.range[1]
    return f"{text} (out of range)" if outside else text
