"""Refuse text that was passed where a spec describes binary data. Read as records, it would give plausible numbers."""

from __future__ import annotations

import re

from sensorio.base.arrays import Array
from sensorio.decode.decoder import Decoder
from sensorio.decode.selection import Choice
from sensorio.spec.model import Spec
from sensorio.table.log import Log

HEX_TEXT = "this is hex text, not the bytes that it spells; convert it first, as `xxd -r -p` does for plain pairs"
PLAIN_TEXT = "this is plain text, and the spec describes binary records; check that it is the right file"

_SAMPLE = 4096
_SHORTEST = 32
_PRINTABLE = bytes(range(32, 127)) + b"\t\r\n"
_HEX_WORD = re.compile(rb"(?<![\w.])(?:0x|\\x|S\d)?(?:[0-9a-f]{2})+(?![\w.])|\\x[0-9a-f]{2}", re.IGNORECASE)


def text_problem(spec: Spec, head: bytes) -> str | None:
    """Return why these first bytes are text that the spec cannot describe, if they are."""
    sample = head[spec.header.size if spec.header else 0 :][:_SAMPLE]
    if head.startswith((b"\xff\xfe", b"\xef\xbb\xbf")):  # As Windows tools save text.
        sample = head[2:_SAMPLE].lstrip(b"\xbf").replace(b"\0", b"")
    # A slow 8-bit signal can stay among the printable codes, but it has no line ends and few values.
    has_variety = len(set(sample)) >= 8
    if (
        len(sample) < _SHORTEST
        or sample.translate(None, _PRINTABLE)
        or not has_variety
        or _describes_text(spec, sample)
    ):
        return None
    hex_share = sum(map(len, _HEX_WORD.findall(sample))) / max(1, len(b"".join(sample.split())))
    mixes_digits_and_letters = re.search(rb"\d[a-fA-F]", sample) and re.search(rb"[a-fA-F]\d", sample)
    if hex_share > 0.5 and (mixes_digits_and_letters or b" " in sample):
        return HEX_TEXT
    return PLAIN_TEXT if b"\n" in sample and not spec.framings else None


def _describes_text(spec: Spec, sample: bytes) -> bool:
    if spec.framings:
        return any(framing.sync and framing.sync in sample for framing in spec.framings)
    struct = spec.record.struct
    text_bytes = sum(leaf.end - leaf.position // 8 for leaf in struct.leaves.values() if leaf.field.is_text)
    return 2 * text_bytes >= spec.size or any(repeat.is_text for repeat in struct.repeats)


class TextRefuser(Decoder):
    """Reports the whole input as one gap, as is done for a file with no frames."""

    def __init__(self, spec: Spec, choice: Choice, reason: str) -> None:
        super().__init__(spec, choice)
        self._reason = reason

    def feed(self, data: Array, final: bool, cut_off: str = "") -> tuple[Log, int]:
        empty, _ = super().feed(data[:0], False)
        self.ledger.skip(0, len(data), self._reason)
        return Log(dict(empty), self.ledger.close(len(data), final)), len(data)
