"""Read the columns of located rows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from sensorio.decode.arrays import Array
from sensorio.decode.column import Column
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.table_plan import Parts, TablePlan, rows_meeting
from sensorio.spec.structs import Field, Meaning


def read_columns(data: Array, plan: TablePlan, parts: Parts, names: Collection[str]) -> dict[str, Column]:
    """Read the named columns of a table, and the selectors that they depend on."""
    columns = dict(parts.header)
    wanted = set(names)
    pending = list(wanted)
    while pending:
        if leaf := plan.leaves.get(pending.pop()):
            selectors = set(leaf.field.selectors) - wanted
            wanted |= selectors
            pending += selectors
    for segment in range(len(plan.sizes)):
        leaves = [leaf for name, leaf in plan.leaves.items() if name in wanted and leaf.segment == segment]
        rows = parts.segment(segment) if leaves else Rows()
        for leaf, raw in zip(leaves, read_leaves(data, rows, leaves), strict=True):
            columns[leaf.name] = Column.of(leaf, raw, rows.sizes >= leaf.end if leaf.optional else None)
    for name in wanted & plan.texts.keys():
        view, (begins, stops) = data.data, plan.span(parts, plan.texts[name])
        raw = np.empty(len(begins), object)
        raw[:] = [bytes(view[begin:stop]) for begin, stop in zip(begins.tolist(), stops.tolist(), strict=True)]
        columns[name] = Column(raw, "text", plan.texts[name].meaning)
    fields = {name: plan.leaves[name].field for name in wanted & plan.leaves.keys()}
    _keep_only(columns, {name: plan.selected(name, columns) for name, field in fields.items() if field.when})
    conditions = {name: field.valid_when for name, field in fields.items() if field.valid_when}
    valid_rows = {condition: rows_meeting(condition, columns) for condition in set(conditions.values())}
    _keep_only(columns, {name: valid_rows[condition] for name, condition in conditions.items()})
    return columns


def _keep_only(columns: dict[str, Column], rows_by_name: dict[str, Array]) -> None:
    """Make each named column missing outside its rows."""
    for name, rows in rows_by_name.items():
        present = columns[name].present
        columns[name] = replace(columns[name], present=rows if present is None else rows & present)


class Items:
    """The elements of a repeat with cases. `parents` has the row of each."""

    def __init__(self, data: Array, plan: TablePlan, parts: Parts, repeat: Field, element: TablePlan) -> None:
        assert element.struct.cases
        self._data, self._element = data, element
        self._rows, counts, _ = element.rows_within(data, plan, parts, repeat)
        self._parents = np.repeat(np.arange(parts.rows.count), counts)
        self._keys = read_leaves(data, self._rows, [element.leaves[name] for name in element.struct.cases.key])

    def case(self, table: str, names: Collection[str]) -> tuple[Array, dict[str, Column], int]:
        """Give the parent row and the columns of each element of a case, and how many were too short for it."""
        layouts = self._element.cases[table]
        indices, pieces, short = [], [], 0
        for key, plan in layouts:
            own = np.logical_and.reduce([values == wanted for values, wanted in zip(self._keys, key, strict=True)])
            fits = own & (self._rows.sizes >= plan.sizes[0])
            short += int(own.sum() - fits.sum())
            indices.append(np.flatnonzero(fits))
            pieces.append(read_columns(self._data, plan, Parts(self._rows[indices[-1]]), names))
        order = np.argsort(joined := np.concatenate(indices), kind="stable")
        return (
            self._parents[joined[order]],
            {name: _merged([piece[name] for piece in pieces]).take(order) for name in names},
            short,
        )


def _merged(pieces: list[Column]) -> Column:
    """Where the layouts of a case store a number in different ways, its column holds physical values, as float64."""
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if all(
        (piece.raw.dtype, piece.meaning, piece.present) == (first.raw.dtype, first.meaning, None) for piece in pieces
    ):
        return replace(first, raw=np.concatenate([piece.raw for piece in pieces]))
    with np.errstate(invalid="ignore"):
        values = np.concatenate(
            [
                piece.values
                if piece.kind == "text"
                else np.where(piece.valid(), piece.values.astype(np.float64), np.nan)
                for piece in pieces
            ]
        )
    return Column(
        values, "text" if first.kind == "text" else "number", Meaning(unit=first.meaning.unit), path=first.path
    )
