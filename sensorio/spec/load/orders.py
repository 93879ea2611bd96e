"""Byte and bit order, as they pass from a spec down to its types and fields."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sensorio.base.errors import SpecError
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node
from sensorio.spec.structs import Field

_USUAL = {"ABCD": (False, False), "CDAB": (True, False), "BADC": (False, True), "DCBA": (True, True)}
"""Whether each reverses the words of a number, and the bytes of a word."""


@dataclass(frozen=True)
class Order:
    """What is in force.

    Attributes:
        letters: The order of a number's bytes as sent, A being the most significant. It overrides `big`.
        needs_letters: A number of several registers has no default order.
    """

    big: bool
    msb_first: bool | None = None
    letters: str = ""
    needs_letters: bool = False

    def within(self, section: Section) -> Order:
        order = self
        if endian := section.get("endian", read.choice("little", "big"), None):
            section.refuse(["order"], "it has 'endian'")
            order = replace(order, big=endian == "big", letters="", needs_letters=False)
        if letters := section.get("order", _letters, None):
            order = replace(order, letters=letters, big=not replace(order, letters=letters).swaps_bytes)
        elif "order" in section:  # It is reported as wrong, so not also as absent.
            order = replace(order, needs_letters=False)
        if bit_order := section.get("bit_order", read.choice("lsb", "msb"), None):
            order = replace(order, msb_first=bit_order == "msb")
        return order

    @property
    def swaps_bytes(self) -> bool:
        """Whether a single register is sent low byte first."""
        return self.letters[0] > self.letters[1] if self.letters else not self.big

    def applied(self, field: Field) -> Field:
        """Return a field of a scalar type with its byte order set. Word order never applies across a text or an array."""
        size = field.type.size
        if field.is_text:
            pairs = self.letters and self.swaps_bytes and field.shape and field.shape[-1] % 2 == 0
            return replace(field, order=(1, 0)) if pairs else field
        if size <= 2:
            return field
        if field.bits is not None:
            if self.letters not in ("", "ABCD", "DCBA") or (self.needs_letters and not self.letters):
                advice = "use a 16-bit type, with a field or tag for the bits of each register"
                raise field.error(f"takes bits of words that may be swapped; {advice}")
            return field
        if not self.letters:
            if self.needs_letters:
                advice = "add order: ABCD, CDAB, BADC or DCBA to it or to 'plc'. sensorio probe shows the value in each"
                raise field.error(f"spans several registers, and devices differ in their order; {advice}")
            return field
        sent = [ord(letter) - ord("A") for letter in self.letters]
        if self.letters in _USUAL and size % 2 == 0:
            reverses_words, reverses_bytes = _USUAL[self.letters]
            words = range(size // 2)[::-1] if reverses_words else range(size // 2)
            halves = (1, 0) if reverses_bytes else (0, 1)
            sent = [2 * word + half for word in words for half in halves]
        if len(sent) != size:
            raise field.error(f"has {size} bytes, which the order {self.letters} does not fit; give it its own")
        if sent in (sorted(sent), sorted(sent, reverse=True)):
            return replace(field, big=not sent[0])
        splits_words = any(high // 2 != low // 2 for high, low in zip(sent[::2], sent[1::2], strict=False))
        if size.bit_count() > 1 and (size % 2 or splits_words):
            raise field.error("has an odd size, so its order must keep each 16-bit word together")
        return replace(field, big=True, order=tuple(map(sent.index, range(size))))


def permuted(data: bytes, places: Sequence[int]) -> bytes:
    """Rearrange each run of `len(places)` bytes, so that its byte `places[n]` becomes its byte `n`."""
    return bytes(data[first + place] for first in range(0, len(data), len(places)) for place in places)


def as_sent(field: Field, value: int | bytes) -> bytes:
    """Return the bytes of an integer or a text in a field that has an `order`."""
    order = field.order
    plain = value if isinstance(value, bytes) else (value % (1 << field.width)).to_bytes(len(order), "big")
    return permuted(plain, [order.index(place) for place in range(len(order))])


def _letters(node: Node, what: str) -> str:
    letters = "".join(read.text(node, what).upper().split())
    if not 2 <= len(letters) <= 8 or "".join(sorted(letters)) != string.ascii_uppercase[: len(letters)]:
        advice = "write ABCD, CDAB, BADC or DCBA, or all of a number's bytes as sent, such as CDABGHEF"
        raise SpecError.at(node.place, f"{what} is '{letters}'; {advice}")
    return letters
