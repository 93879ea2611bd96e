"""Score one way of reading some rows: how many bits it saves on their bytes, and what speaks for and against it.

Every byte of a row is accounted for, as a field or as padding, so that readings of the same bytes can be compared. A
field that is no smooth number may fall back on its single bytes, at a price. That bounds what one odd field can cost
the right reading. Each broken rule of the spec has a price too.
"""

from __future__ import annotations

import zlib
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from sensorio.analysis.check import outside_enum, outside_range, present
from sensorio.analysis.diagnose.code_length import byte_savings, savings
from sensorio.base.arrays import Array
from sensorio.base.errors import listing
from sensorio.decode.checksum_tables import checksums
from sensorio.decode.rows import Rows, holds_constant, read_leaves
from sensorio.spec.messages import Message
from sensorio.spec.structs import Leaf
from sensorio.table.column import Column

# Prices are in bits: minus the logarithm of how likely the thing is when the spec is right.
SCRAMBLED = 4.0
SCRAMBLED_A_ROW = 0.5
BROKEN_A_ROW = 3.0
_STALL_A_ROW = 1.0
_FILLED_PADDING = 2.0
_SIGNAL_IN_PADDING_A_ROW = 0.25

_RULES = {
    "time": ("Time never runs backwards", "Time runs backwards in {share} of the steps"),
    "range": ("All values are in their range", "{share} of the values of {names} are out of range"),
    "enum": ("All codes are in their enum", "{share} of the codes of {names} are not in the enum"),
    "const": ("All constants hold", "The constant {names} is wrong in {share} of the rows"),
    "checksum": ("All checksums match", "The checksum is wrong in {share} of the records"),
    "float": ("All floats are of a sane size", "{share} of the floats in {names} are absurdly large or small"),
    "bool": ("", "{share} of the bools in {names} are neither 0 nor 1"),
    "text": ("All text is printable", "{share} of the texts in {names} are not printable"),
}


@dataclass
class Evidence:
    """What was seen under one reading.

    Attributes:
        bits: Saved, after all prices.
        digest: Of the values. Readings that give the same ones are no rivals.
        broken: For each rule, the share of each column's values that break it.
        looks: How many varying numbers of several bytes are "smooth", "scrambled" or "noise".
        ordered: A field counts up from row to row, or cycles through channel numbers.
        ticking: Time rises with nearly every row, which it never does when the record size is wrong.
        misfit: Something other than a rule shows that this reading is wrong.
    """

    bits: float = 0.0
    rows: int = 0
    digest: int = 0
    broken: dict[str, dict[str, float]] = field(default_factory=dict)
    looks: Counter[str] = field(default_factory=Counter)
    scrambled: list[str] = field(default_factory=list)
    padding: Counter[bool] = field(default_factory=Counter)
    ordered: bool = False
    ticking: bool = False
    misfit: bool = False
    remarks: list[str] = field(default_factory=list)

    @property
    def plausible(self) -> bool:
        """A few bad values are the data's fault. Many are the spec's."""
        shares = [share for columns in self.broken.values() for share in columns.values()]
        firm = [share for rule in ("time", "const", "checksum") for share in self.broken.get(rule, {}).values()]
        return not (
            self.misfit
            or any(sum(share > 0.3 for share in group) > len(group) / 4 for group in (shares, firm))
            or self.looks["scrambled"] > max(2, 2 * self.looks["smooth"])
        )

    def sentences(self) -> list[str]:
        sentences = list(self.remarks)
        for rule, (kept, broken) in _RULES.items():
            if bad := {name: share for name, share in self.broken.get(rule, {}).items() if share}:
                text = broken.format(share=percent(sum(bad.values()) / len(bad)), names=listing(bad, 4))
                sentences.append(f"{text[0].upper()}{text[1:]}.")
            elif rule in self.broken and kept:
                sentences.append(f"{kept}.")
        if total := self.looks.total():
            odd = f"; the bytes of {listing(self.scrambled, 4)} look scrambled" if self.scrambled else ""
            sentences.append(f"Smooth or small: {self.looks['smooth']:,} of {total:,} varying numbers{odd}.")
        if self.padding:
            sentences.append("The padding is not all zeros." if self.padding[False] else "The padding is all zeros.")
        return sentences


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.01 else "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def as_integers(raw: Array) -> Array:
    """Return int64 in the same order as the values. Floats that are close get integers that are close."""
    if raw.dtype.kind != "f":
        return raw.astype(np.int64)
    bits = raw.view(f"i{raw.itemsize}").astype(np.int64)
    return np.where(bits < 0, bits ^ ((1 << 8 * raw.itemsize - 1) - 1), bits)


def implausible_floats(raw: Array) -> Array:
    """Find floats that no sensor gives. NaN is a common way to say "no value", so it is not among them."""
    with np.errstate(invalid="ignore"):
        size = np.abs(raw.astype(np.float64))
        limit = 1e20 if raw.itemsize == 8 else 1e12
        result: Array = (size > limit) | ((size > 0) & (size < 1 / limit**1.5))
    return result


class Scorer:
    """Adds the rows of one reading to its evidence, a table or a segment at a time."""

    def __init__(self, data: Array, weight: float) -> None:
        self.evidence = Evidence()
        self._data, self._weight = data, weight

    def add(
        self, starts: Array, size: int, leaves: list[Leaf], message: Message | None = None, *,
        listed: range | None = None, prefix: str = "",
    ) -> None:  # fmt: skip
        """Score rows of `size` bytes. Bytes in `listed` that no leaf covers are padding; the rest are unknown fields."""
        if not (len(starts) and size):
            return
        table = self._data[starts[:, None] + np.arange(size)]
        alone = byte_savings(table, self._weight)
        leaves, free = _without_overlaps([leaf for leaf in leaves if leaf.end <= size], size)
        self._padding(table, alone, free, range(size) if listed is None else listed)
        raws = read_leaves(self._data, Rows.at(starts), leaves)
        timed = message.time.terms[0][0] if message and message.time else None
        checksum = message.checksum if message else None
        numbers = []
        for leaf, raw in zip(leaves, raws, strict=True):
            column, name = Column.of(leaf, raw), prefix + leaf.name
            if checksum and checksum.holder and checksum.holder.name == leaf.name:
                sums = checksums(checksum.algorithm, self._data, starts + checksum.start, starts + leaf.position // 8)
                wrong = raw.astype(np.uint64) & (1 << leaf.field.width) - 1 != sums
                self._rule("checksum", name, wrong)
                if not wrong.all():
                    self.evidence.bits += self._weight * leaf.field.width * np.count_nonzero(~wrong)
                    continue
            if not leaf.shared:
                self._check_rules(leaf, column, name)
            if leaf.name == timed and message and message.time:
                self._time(column, name, len(message.time.terms) > 1)
            numbers.append((name, leaf, as_integers(raw).reshape(len(raw), -1)))
        if numbers:
            self._numbers(numbers, alone)

    def _rule(self, rule: str, name: str, broken: Array, price: float = BROKEN_A_ROW) -> None:
        if broken.size:
            self.evidence.broken.setdefault(rule, {})[name] = float(broken.mean())
            self.evidence.bits -= self._weight * price * np.count_nonzero(broken)

    def _check_rules(self, leaf: Leaf, column: Column, name: str) -> None:
        raw, kind = column.raw, leaf.scalar.kind
        if leaf.field.const is not None:
            self._rule("const", name, ~holds_constant(leaf, raw), 8)
        elif kind == "char":
            shown = np.logical_and.accumulate(raw != 0, axis=-1)
            odd = ((raw < 32) & ~np.isin(raw, (9, 10, 13))) | (raw == 127)
            self._rule("text", name, (shown & odd).any(axis=-1))
        elif kind == "bool":
            self._rule("bool", name, present(column, (raw > 1) & (raw < 255)))
        elif kind == "f" and raw.itemsize > 2:
            self._rule("float", name, present(column, implausible_floats(raw)))
        if column.meaning.range:
            self._rule("range", name, outside_range(column))
        if column.meaning.enum:
            self._rule("enum", name, outside_enum(column))

    def _time(self, column: Column, name: str, coarse: bool) -> None:
        times = column.raw[column.valid()]
        self._rule("time", name, times[1:] < times[:-1])
        self.evidence.ticking |= len(times) >= 12 and bool((times[1:] > times[:-1]).mean() > 0.98)
        if not coarse:
            self.evidence.bits -= self._weight * _STALL_A_ROW * np.count_nonzero(times[1:] == times[:-1])

    def _numbers(self, numbers: list[tuple[str, Leaf, Array]], alone: Array) -> None:
        evidence, leaves = self.evidence, [leaf for _, leaf, _ in numbers]
        values = np.hstack([matrix for _, _, matrix in numbers])
        owners = np.repeat(np.arange(len(leaves)), [matrix.shape[1] for _, _, matrix in numbers])
        widths = np.array([leaf.field.width for leaf in leaves])[owners]
        floats = np.array([leaf.scalar.kind == "f" for leaf in leaves])[owners]
        positions = np.concatenate([leaf.positions() for leaf in leaves])
        sums, rows = np.append(0, alone.cumsum()), self._weight * len(values)
        # Converters often put their bits at the top of a word.
        used = np.bitwise_or.reduce(values, axis=0)
        unused = np.bitwise_count((used & -used) - 1).astype(np.int64)
        varies = (values != values[0]).any(axis=0)
        unused = np.where(varies & (used != 0) & (widths > 8) & (unused < widths - 8), unused, 0)
        whole = savings(values >> unused, widths - unused, self._weight, np.diff(owners, prepend=-1) == 0)
        whole = np.maximum(whole + unused * rows - np.where(unused > 0, SCRAMBLED, 0), 0)
        evidence.digest = zlib.crc32(np.ascontiguousarray(values).data, evidence.digest)
        several = (widths > 8) & (widths % 8 == 0) & (positions % 8 == 0)
        # A float's exponent and mantissa are often best predicted apart, so only its size speaks against it.
        apart = sums[(positions + widths) // 8] - sums[positions // 8] - SCRAMBLED
        apart -= np.where(floats, 0, SCRAMBLED_A_ROW * rows)
        scrambled = several & (apart > whole)
        evidence.bits += float(np.where(scrambled, apart, whole).sum())
        judged = several & ~floats & varies
        smooth = judged & ~scrambled & (whole > rows)
        evidence.looks.update(smooth=int(smooth.sum()), scrambled=int((judged & scrambled).sum()))
        evidence.looks.update(noise=int((judged & ~scrambled & ~smooth).sum()))
        evidence.scrambled += [numbers[owner][0] for owner in np.unique(owners[judged & scrambled])]
        if len(values) > 8:
            steps = np.diff(values, axis=0)
            rises, falls = (steps > 0).mean(axis=0), (steps < 0).mean(axis=0)
            cycles = (((steps == 1) | (steps == -np.ptp(values, axis=0))).mean(axis=0) > 0.9) & (rises > 0.4)
            evidence.ordered |= bool((((rises > 0.05) & (falls < rises / 10)) | cycles).any())

    def _padding(self, table: Array, alone: Array, free: Array, listed: range) -> None:
        evidence, rows = self.evidence, self._weight * len(table)
        spare = np.flatnonzero(free)
        if not len(spare):
            return
        masks = free[spare]
        values, saved = table[:, spare] & masks, alone[spare]
        if (partial := masks != 255).any():
            lowest = masks[partial] & -masks[partial]
            shifted = (values[:, partial] // lowest).astype(np.int64)
            saved[partial] = savings(shifted, np.bitwise_count(masks[partial]), self._weight).clip(0)
        padding = (spare >= listed.start) & (spare < listed.stop)
        filled = padding & values.any(axis=0)
        # Garbage is constant or noise. What varies and can still be predicted is more likely a field.
        signal = filled & (values != values[0]).any(axis=0)
        signal_price = np.minimum(saved, np.where(partial, 1, _SIGNAL_IN_PADDING_A_ROW) * rows)
        price = np.where(filled, _FILLED_PADDING, 0) + np.where(signal, signal_price, 0)
        evidence.bits += float((saved - price).sum())
        evidence.padding += Counter({True: int((padding & ~filled).sum()), False: int(filled.sum())})


def _without_overlaps(leaves: list[Leaf], size: int) -> tuple[list[Leaf], Array]:
    """Keep one member of each union, and return a mask of the bits in each byte that no kept leaf covers."""
    used, kept = np.zeros(8 * size, bool), []
    for leaf in leaves:
        bits = (leaf.positions()[:, None] + np.arange(leaf.field.width)).ravel() ^ (7 if leaf.field.big else 0)
        if not (leaf.shared and used[bits].any()):
            used[bits] = True
            kept.append(leaf)
    return kept, np.packbits(~used, bitorder="little")
