"""What one table is made of, and where the parts of its rows lie."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sensorio.base import threads
from sensorio.decode.arrays import NO_SIZES, NO_STARTS, Array, starts_of, word_row, word_table
from sensorio.decode.kernels import walk as k
from sensorio.decode.rows import Rows
from sensorio.spec.model import Message
from sensorio.spec.placement import MAX_SIZE
from sensorio.spec.structs import REST, Field, Leaf, Struct, element_of


@dataclass(frozen=True)
class Parts:
    """Rows that fit their layout. With counted repeats, `marks[s]` has where segment s starts in each."""

    rows: Rows
    marks: Array | None = None

    def segment(self, number: int) -> Rows:
        if not number:
            return self.rows
        assert self.marks is not None
        return Rows.at(self.marks[number], self.rows.starts + self.rows.sizes - self.marks[number])


class TablePlan:
    """A row is `head` bytes of frame header and then `struct`. Positions in the first segment include the head."""

    def __init__(self, name: str, struct: Struct, head: int = 0, head_leaves: dict[str, Leaf] | None = None) -> None:
        self.name, self.struct, self.head = name, struct, head
        self.sizes = (struct.sizes[0] + head, *struct.sizes[1:])
        self.needs = (struct.required_sizes[0] + head, *struct.required_sizes[1:])
        self.leaves = (head_leaves or {}) | {
            name: leaf if leaf.segment or not head else replace(leaf, position=leaf.position + 8 * head)
            for name, leaf in struct.leaves.items()
        }
        self.elements = [(r, TablePlan(f"{name}.{r.name}", element_of(r))) for r in struct.repeats]
        self.children = [(r, plan) for r, plan in self.elements if not (r.is_text or r.is_padding)]
        self.texts = {r.name: r for r in struct.repeats if r.is_text and not r.is_padding}
        order = {name: (leaf.segment, 0) for name, leaf in self.leaves.items()}
        order |= {name: (repeat.segment, 1) for name, repeat in self.texts.items()}
        self.columns = sorted(order, key=order.__getitem__)

    @classmethod
    def of(cls, message: Message) -> TablePlan:
        framing = message.framing
        return cls(message.name, message.struct, *((framing.header.size, framing.columns) if framing else (0, None)))

    def family(self) -> list[TablePlan]:
        """Give this plan and those of all its child tables."""
        return [self, *(plan for _, child in self.children for plan in child.family())]

    @cached_property
    def _program(self) -> Array:
        steps: list[dict[int, int]] = []
        self._compile(steps, 0)
        return word_table([word_row(step, k.STEP_COLUMNS) for step in steps], k.STEP_COLUMNS)

    def _compile(self, steps: list[dict[int, int]], slot: int) -> None:
        for number, (size, need) in enumerate(zip(self.sizes, self.needs, strict=True)):
            steps.append({k.ACTION: k.SEGMENT, k.SLOT: slot + number, k.SIZE: size, k.NEED: need})
            for repeat, element in self.elements[number : number + 1]:
                step = {k.ACTION: k.LOOP if element.elements else k.SKIP, k.SLOT: -1, k.SIZE: element.sizes[0]}
                if repeat.count != REST:
                    leaf = self.leaves[str(repeat.count)]
                    step |= {k.SLOT: slot + leaf.segment, k.POSITION: leaf.position, k.WIDTH: leaf.field.width}
                    step |= {k.BIG: leaf.field.big, k.SIGNED: leaf.scalar.kind == "i"}
                steps.append(step)
                if element.elements:
                    loop = len(steps) - 1
                    element._compile(steps, slot + len(self.sizes))
                    step[k.JUMP] = len(steps)
                    steps.append({k.ACTION: k.AGAIN, k.JUMP: loop})

    def _scratch(self) -> Array:
        return np.zeros((2, len(self._program) + 16), np.int64)

    def measure(self, data: Array, rows: Rows) -> tuple[Parts, Rows, int]:
        """Give the rows that hold this layout, those that do not, and how many of the first have bytes to spare."""
        if not self.elements:
            if not len(rows.sizes):
                return Parts(rows), Rows(), 0
            longer = int(np.count_nonzero(rows.sizes > self.sizes[0]))
            if rows.sizes.min() >= self.needs[0]:
                return Parts(rows), Rows(), longer
            fits = rows.sizes >= self.needs[0]
            return Parts(rows[fits]), rows[~fits], longer
        marks = np.empty((len(self.sizes) + 1, rows.count), np.int64)
        threads.run(
            lambda span: k.measure(data, rows.starts, rows.sizes, *span, self._program, self._scratch(), marks),
            threads.split(rows.count, 64 * rows.count) if rows.count else [],
        )
        fits = marks[-1] >= 0
        longer = int(np.count_nonzero(fits & (marks[-1] < rows.starts + rows.sizes)))
        if fits.all():
            return Parts(rows, marks), Rows(), longer
        return Parts(rows[fits], np.ascontiguousarray(marks[:, fits])), rows[~fits], longer

    def span(self, parts: Parts, repeat: Field) -> tuple[Array, Array]:
        """Give where a repeat begins and ends in each row."""
        assert parts.marks is not None
        return parts.marks[repeat.segment] + self.sizes[repeat.segment], parts.marks[repeat.segment + 1]

    def rows_in(self, data: Array, begins: Array, stops: Array) -> tuple[Rows, Array]:
        """Give the whole rows that follow one another in each span, and how many each span has."""
        if not self.elements:
            counts = (stops - begins) // self.sizes[0]
            starts = np.repeat(begins - starts_of(counts) * self.sizes[0], counts)
            starts += np.arange(0, len(starts) * self.sizes[0], self.sizes[0])
            return Rows.at(starts), counts
        counts = np.empty(len(begins), np.int64)
        k.chain(data, begins, stops, MAX_SIZE, self._program, self._scratch(), counts, NO_STARTS, NO_SIZES)
        starts, sizes = np.empty(counts.sum(), np.int64), np.empty(counts.sum(), np.int32)
        k.chain(data, begins, stops, MAX_SIZE, self._program, self._scratch(), counts, starts, sizes)
        return Rows.at(starts, sizes), counts
