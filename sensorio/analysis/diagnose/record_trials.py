"""Try each shape of a fixed-size record with each likely size and header.

A rough score, which knows only the types, picks the likely headers from all possible ones. Those get the full evidence.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sensorio.analysis.diagnose import candidates
from sensorio.analysis.diagnose.candidates import Shape, Trial, placement
from sensorio.analysis.diagnose.code_length import byte_savings, savings
from sensorio.analysis.diagnose.edits import Edits, effective, find, plain
from sensorio.analysis.diagnose.evidence import (
    BROKEN_A_ROW,
    SCRAMBLED,
    SCRAMBLED_A_ROW,
    Evidence,
    Scales,
    absurd,
    as_integers,
)
from sensorio.analysis.diagnose.periods import LONGEST_HEADER, Opening, periods
from sensorio.analysis.diagnose.sampling import Sample
from sensorio.base.arrays import Array
from sensorio.base.errors import plural
from sensorio.config.nodes import Items
from sensorio.decode.rows import Rows, read_leaves
from sensorio.decode.splitter import holds_constant
from sensorio.spec.model import Spec

WITNESSES = 100
"""All sampled rows together count as this many."""

FEWEST_ROWS = 8
_ROWS = 512
_MOST_BYTES = 1 << 17
_MOST_SEARCHED = 40
_CUT_OFF = 3.0
_TONE = 0.2
_WRONG_CONSTANT = 32.0


class _Cut(NamedTuple):
    """Records of a shape every `stride` bytes, one of which starts at `phase`."""

    shape: Shape
    stride: int
    phase: int


def header_size(spec: Spec) -> int:
    return spec.header.size if spec.header else 0


def header_edits(spec: Spec, size: int) -> Edits:
    """Resize the header, and keep its fields if there is room for them."""
    node, more = find(spec.document, ("header",)), size - header_size(spec)
    if isinstance(node, Items) and more > 0:
        return {("header",): [*plain(node), {"_": {"type": "u8", "count": more}}]}
    return {("header",): size or None} if more else {}


def weigh_header(spec: Spec, data: Array, start: int, evidence: Evidence) -> None:
    """Hold the constants of a file header against the file. A header that is cut down to `start` loses them."""
    if not (spec.header and spec.header.constants and len(data) >= spec.header.size):
        return
    leaves = spec.header.constants
    raws = read_leaves(data, Rows(1, stride=spec.header.size), leaves)
    holds = all(holds_constant(leaf, raw).all() for leaf, raw in zip(leaves, raws, strict=True))
    if start >= spec.header.size:
        evidence.bits += _WRONG_CONSTANT if holds else -_WRONG_CONSTANT
        evidence.misfit |= not holds
        evidence.remarks.append(f"The header's constants {'hold' if holds else 'are wrong'}.")


class RecordTrials:
    """The search, for a spec whose records have one size."""

    def __init__(self, spec: Spec, sample: Sample) -> None:
        self._spec, self._sample = spec, sample
        self._shapes = candidates.shapes(spec)
        self._natural_sizes = {shape.spec.size for shape in self._shapes}
        self._periods = periods(sample, spec.size)
        typical = max([spec.size, *self._periods[:1]])
        self._bytes = max(min(_ROWS * typical, _MOST_BYTES), min(16 * typical, 8 * _MOST_BYTES))
        self._witnesses = min(WITNESSES * typical, self._bytes // 2)
        self._rough: dict[tuple[int, str], Array] = {}
        self._openings: dict[tuple[int, int], Opening] = {}

    def run(self) -> list[Trial]:
        cuts = [
            _Cut(shape, stride, header_size(shape.spec) % stride)
            for shape in self._shapes
            for stride in self._strides(shape)
        ]
        ranked = sorted((found for cut in cuts[1:] for found in self._phases(cut)), key=lambda found: -found[0])
        # The spec's own shape is always searched, and each single change is always weighed.
        chosen = [cut for cut in cuts if cut.stride == cut.shape.spec.size and cut.shape.price < 2 * candidates.ENDIAN]
        chosen += [cut for _, cut in self._phases(cuts[0])]
        chosen += [cut for _, cut in ranked[: max(4, min(_MOST_SEARCHED, (4 << 20) // self._bytes))]]
        unique = {(id(cut.shape), cut.stride, cut.phase): cut for cut in chosen}
        found: dict[tuple[object, int, int], Trial] = {}
        for cut in unique.values():
            for start, trial in self._trials(cut):
                key = (placement(cut.shape.spec.record.struct), cut.stride, start)
                if key not in found or not trial.edits or (found[key].edits and trial.score > found[key].score):
                    found[key] = trial
        given = next(trial for trial in found.values() if not trial.edits)
        if given.evidence.ticking and given.evidence.plausible:
            return [trial for (_, stride, _), trial in found.items() if stride == self._spec.size]
        sound = [(stride, t.evidence) for (_, stride, _), t in found.items() if t.evidence.plausible]
        return [t for (_, stride, _), t in found.items() if not (t.edits.get(("size",)) and _is_echo(t, stride, sound))]

    def _strides(self, shape: Shape) -> list[int]:
        return list(dict.fromkeys([shape.spec.size, *(n for n in self._periods if n >= _least_size(shape.spec))]))

    def _weight(self, covered: int) -> float:
        return min(1, self._witnesses / max(1, covered))

    def _price(self, cut: _Cut, start: int) -> float:
        price = cut.shape.price + candidates.SIZE * (cut.stride != cut.shape.spec.size)
        if start != header_size(cut.shape.spec):
            price += candidates.HEADER - 3 * (start == 0) + 2 * (start % 2)
        return price

    def _length_price(self, stride: int, start: int) -> float:
        """One file in `stride` fits by chance."""
        cut_off = self._sample.whole and (len(self._sample.data) - start) % stride
        return _CUT_OFF + float(np.log2(stride)) if cut_off else 0

    def _phases(self, cut: _Cut) -> Iterator[tuple[float, _Cut]]:
        """Give the cut itself and its likeliest other phases, each with a rough score."""
        stride, length = cut.stride, len(self._sample.data)
        if length < 4 * stride or 4 * stride > self._bytes or stride > LONGEST_HEADER:
            yield 0, cut
            return
        scores = np.full(stride, self._at_each_phase(stride, "").sum())
        for leaf in cut.shape.spec.record.struct.leaves.values():
            if leaf.field.width in (16, 32, 64) and leaf.field.bits is None and not leaf.shared:
                gains = self._at_each_phase(stride, f"{'>' if leaf.field.big else '<'}{leaf.dtype.str[1:]}")
                scores += gains[(leaf.positions()[:256, None] // 8 + np.arange(stride)) % stride].sum(axis=0)
        scores[cut.phase] += candidates.HEADER
        scores[length % stride] += self._length_price(stride, length + 1)
        best = np.argsort(-scores, kind="stable")[: 3 if cut.shape.edits or stride != self._spec.size else 12]
        for phase in dict.fromkeys([cut.phase, 0, length % stride, *best.tolist()]):
            yield scores[phase] - self._price(cut, header_size(cut.shape.spec)), cut._replace(phase=phase)

    def _at_each_phase(self, stride: int, dtype: str) -> Array:
        """Give what a number of this type saves at each byte of a record, beyond what its single bytes do."""
        if (stride, dtype) in self._rough:
            return self._rough[stride, dtype]
        data = self._sample.data
        starts = self._sample.row_starts(
            min(len(data) // 4, LONGEST_HEADER) // stride * stride, stride, self._bytes // 3
        )
        starts = starts if len(starts) else np.zeros(1, np.int64)
        table = data.take(starts[:, None] + np.arange(stride + 7), mode="clip")
        weight = min(self._witnesses, len(data)) / (len(starts) * stride)
        if dtype:
            size = np.dtype(dtype).itemsize
            windows = np.arange(stride)[:, None] + np.arange(size)
            raw = np.ascontiguousarray(table[:, windows]).view(dtype)[..., 0].astype(dtype[1:])
            gains = savings(as_integers(raw), 8 * size, weight).clip(0)
            gains -= self._at_each_phase(stride, "")[windows % stride].sum(axis=1)
            if raw.dtype.kind == "f":
                gains = gains.clip(-SCRAMBLED) - weight * BROKEN_A_ROW * absurd(raw).sum(axis=0) * (size > 2)
            else:
                gains = gains.clip(-SCRAMBLED - SCRAMBLED_A_ROW * weight * len(starts))
        else:
            gains = byte_savings(table[:, :stride], weight)
        self._rough[stride, dtype] = gains
        return gains

    def _trials(self, cut: _Cut) -> Iterator[tuple[int, Trial]]:
        """Weigh the records once, and give a trial for each header that leads to them."""
        (shape, stride, phase), data = cut, self._sample.data
        spec, stated = shape.spec, header_size(shape.spec)
        if (stride, phase) not in self._openings:
            self._openings[stride, phase] = Opening(data, phase, stride, min(stated, 1 << 20))
        opening = self._openings[stride, phase]
        as_stated = [stated] if stated % stride == phase else []
        starts = self._sample.row_starts(max([opening.start, *as_stated]), stride, self._bytes)
        scales = Scales(data, self._weight(len(starts) * stride))
        leaves = list(spec.record.struct.leaves.values())
        listed = range(_least_size(spec) if stride != spec.size or find(spec.document, ("size",)) else stride)
        scales.add(starts, stride, leaves, spec.record, listed=listed)
        runs_on = self._time_runs_on(spec, stride, as_stated[0]) if as_stated and stated < opening.start else False
        for start in dict.fromkeys([*as_stated, *[opening.start] * (not runs_on), *[0] * (not phase and not runs_on)]):
            rows = max(0, len(data) - start) // stride if len(starts) >= FEWEST_ROWS else len(starts)
            evidence = replace(scales.evidence, rows=rows, remarks=[])
            evidence.bits -= self._length_price(stride, start)
            evidence.remarks.append(self._length_remark(stride, start))
            if not runs_on and (against := opening.against(start)) > 0:
                evidence.bits -= against
                first, last = sorted((start, opening.start))
                look = "do not look like the records after them" if start < opening.start else "look like records"
                evidence.remarks.append(f"Bytes {first} to {last - 1} {look}.")
            if start != stated:
                evidence.bits -= opening.against_a_header()
            weigh_header(spec, data, start, evidence)
            # A long array that holds a steady tone is a little cheaper at a stride that is in step with the tone.
            if stride not in self._natural_sizes:
                evidence.bits -= _TONE * max(0, min(evidence.bits, 8 * self._witnesses - evidence.bits))
            edits = {**shape.edits, **header_edits(spec, start)}
            if stride != spec.size:
                edits |= effective(spec, {("size",): stride})
                if spare := stride - _least_size(spec):
                    advice = "if they are not at its end, add them where they are"
                    evidence.remarks.append(f"The spec leaves out {plural(spare, 'byte')} of each record: {advice}.")
            if evidence.rows or not edits:
                yield start, Trial(edits, self._price(cut, start), evidence, tuple(shape.twins))

    def _time_runs_on(self, spec: Spec, stride: int, start: int) -> bool:
        """A first record whose time leads up to the next ones is a record, however odd its other values are."""
        count = min(32, (len(self._sample.data) - start) // stride)
        if not spec.record.time or count < 4:
            return False
        leaf = spec.record.struct.leaves[spec.record.time.terms[-1][0]]
        with np.errstate(invalid="ignore", over="ignore"):
            steps = np.diff(
                read_leaves(self._sample.data, Rows(count, base=start, stride=stride), [leaf])[0].astype(float)
            )
            return bool(0 < steps[0] <= 10 * np.median(steps[1:]))

    def _length_remark(self, stride: int, start: int) -> str:
        count, spare = divmod(max(0, len(self._sample.data) - start), stride)
        if not self._sample.whole:
            return f"Records have {plural(stride, 'byte')}; the input's length is not known."
        header = f"a header of {plural(start, 'byte')} and " if start else ""
        records = f"{header}{plural(count, 'record')} of {plural(stride, 'byte')}"
        return (
            f"The file is {records}, with {plural(spare, 'byte')} over." if spare else f"The file is exactly {records}."
        )

    def other_period(self, best: Trial, spec: Spec) -> int | None:
        """Give the period of the data, if bare bytes at that period beat the best trial, whose spec is given."""
        for period in self._periods[:1]:
            starts = self._sample.row_starts(header_size(spec), period, self._bytes)
            divides = spec.size % period == 0
            if period % spec.size == 0 or not len(starts) or (divides and _repeats_within(spec, period)):
                continue
            scales = Scales(self._sample.data, self._weight(len(starts) * period))
            scales.add(starts, period, [], listed=range(0))
            if scales.evidence.bits > (1 if divides else 1.2) * max(0, best.evidence.bits) + WITNESSES:
                return period
        return None


def _is_echo(trial: Trial, stride: int, sound: list[tuple[int, Evidence]]) -> bool:
    """Channels that take turns, and exact cycles, repeat every few records. The single records make sense too, then."""
    shorter = (evidence for own, evidence in sound if stride > own and stride % own == 0)
    return any(evidence.ordered or evidence.bits > 0.85 * trial.evidence.bits for evidence in shorter)


def _repeats_within(spec: Spec, period: int) -> bool:
    """Most of a record is fields of one kind, such as an array, which give the data a shorter period of its own."""
    kinds = Counter(
        (position % (8 * period), leaf.field.width)
        for leaf in spec.record.struct.leaves.values()
        for position in leaf.positions().tolist()
    )
    return sum(count * width for (_, width), count in kinds.items() if count > 1) > 4 * spec.size


def _least_size(spec: Spec) -> int:
    """Give the bytes that the fields take, without any that `size` adds."""
    struct = spec.record.struct
    if not find(spec.document, ("size",)):
        return struct.size
    end = max((member.span[1] + 7) // 8 for member in struct.fields)
    return -(-end // struct.align) * struct.align
