"""Name the likely cause when a file does not fit its spec. These are hints for a message; nothing is applied."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from sensorio.base.errors import listing, plural
from sensorio.formats.raw.recognition import recognise, valid_share
from sensorio.spec.checksums import catalogue
from sensorio.spec.load.api import variant
from sensorio.spec.messages import Framing
from sensorio.spec.model import Spec
from sensorio.spec.scalars import LAYOUTS

_SAMPLE = 1 << 16
_PARAMETERS = ("width", "poly", "init", "refin", "refout", "xorout", "negate")


class NearMiss(NamedTuple):
    """A framing that differs in one point.

    Attributes:
        keys: New values for the framing's keys, which are dotted. None removes one.
        spec: Has that framing alone, and is good only for finding frames.
    """

    advice: str
    keys: dict[str, Any]
    spec: Spec


def other_content(spec: Spec, head: bytes) -> str | None:
    if (name := recognise(head[:_SAMPLE])) and name != spec.name:
        return f"The spec is wrong: the content fits the built-in spec '{name}'."
    is_text = len(head) > 16 and not head[:4096].translate(None, bytes(range(32, 127)) + b"\t\r\n")
    if is_text and not any(framing.until for framing in spec.framings):
        return "The file is plain text, so the spec is probably the wrong one."
    return None


def why_no_whole_records(spec: Spec, head: bytes, total: int) -> str:
    """Explain a file of `total` bytes that is no whole number of records."""
    header = spec.header.size if spec.header else 0
    count, spare = divmod(total - header, spec.size)
    text = f"{plural(total - header, 'byte')} are {plural(count, 'record')} of {plural(spec.size, 'byte')} and {spare} over."
    if other := other_content(spec, head):
        return f"{text} {other}"
    fitting: dict[int, list[str]] = {}
    for name in LAYOUTS:
        changed = variant(spec, layout=name)
        if changed is None or changed.size == spec.size:
            continue
        changed_header = changed.header.size if changed.header else 0
        if (total - changed_header) % changed.size == 0:
            fitting.setdefault(changed.size, []).append(name)
    causes = [
        f"the layout is wrong (records of {size} bytes fit exactly, with layout: {listing(names, 3)})"
        for size, names in fitting.items()
    ]
    causes.append(f"the file starts with a header that the spec lacks (try header: {header + spare})")
    if header and total % spec.size == 0:
        causes.insert(0, "the file has no header (remove 'header')")
    return (
        f"{text} If the recording was cut off, the whole records are right. Otherwise all values may be wrong, "
        f"because {', or '.join(causes)}, or this is the wrong spec. Run sensorio diagnose to tell which."
    )


def why_no_frames(spec: Spec, head: bytes) -> str:
    """Explain a file with no or hardly any valid frames."""
    if other := other_content(spec, head):
        return other
    head = head[:_SAMPLE]
    framing = spec.framings[0]
    if framing.sync not in head:
        if framing.sync[::-1] in head:
            return f"The sync bytes never occur, but do in the other order: try sync: {framing.sync[::-1].hex(' ')}."
        return f"The sync bytes {framing.sync.hex(' ')} do not occur near its start: probably the wrong spec, or the wrong baud rate."
    order = "little" if spec.big else "big"
    other_order = variant(spec, endian=order)
    swapped = [NearMiss(f"endian: {order}", {}, other_order)] if other_order else []
    for advice, _, changed in itertools.chain(swapped, near_misses(spec, framing)):
        if valid_share(changed, head) > 0.5:
            return f"The spec is probably wrong in one point: the frames are valid with {advice}."
    return "Sync bytes occur, but start no valid frame. Check the spec's header fields, what its length counts, and its checksum."


def near_misses(spec: Spec, framing: Framing) -> Iterator[NearMiss]:
    """Yield the usual mistakes in a framing's sync bytes, length and checksum, undone one at a time."""
    for advice, keys, changed in _other_framings(framing):
        messages = {
            name: replace(message, framing=changed)
            for name, message in spec.messages.items()
            if message.framing is framing and not framing.length
        }
        yield NearMiss(advice, keys, replace(spec, framings=(changed,), messages=messages))


def _other_framings(framing: Framing) -> Iterator[tuple[str, dict[str, Any], Framing]]:
    length = framing.length
    checksum = framing.checksum
    if (sync := framing.sync[::-1]) != framing.sync:
        yield f"sync: {sync.hex(' ')}", {"sync": sync.hex(" ")}, replace(framing, sync=sync)
    if length and length.leaf:
        overhead = framing.header.size + framing.tail
        for change in sorted(range(-overhead, overhead + 1), key=abs)[1:65]:
            add = length.add + change
            of, stated = ("frame", 0) if add == -overhead else ("payload", add)
            addition = f", add: {stated}" if stated else ""
            advice = f"length: {{field: {length.leaf.name}, of: {of}{addition}}}"
            keys = {"length.of": of, "length.add": stated or None}
            yield advice, keys, replace(framing, length=replace(length, add=add))
    if not checksum:
        return
    if not checksum.holder and checksum.size > 1:
        order = "little" if checksum.big else "big"
        changed = replace(framing, checksum=replace(checksum, big=not checksum.big))
        yield f"endian: {order} in the checksum", {"checksum.endian": order}, changed
    starts = {0: "sync", framing.header.size: "payload"} | {
        leaf.position // 8: n for n, leaf in reversed(framing.header.leaves.items())
    }
    for start, name in starts.items():
        changed = replace(framing, checksum=replace(checksum, start=start))
        yield f"from: {name} in the checksum", {"checksum.from": name}, changed
    for name, algorithm in catalogue().items():
        if algorithm.width == checksum.algorithm.width:
            keys = {"checksum.algorithm": name} | {f"checksum.{key}": None for key in _PARAMETERS}
            yield f"algorithm: {name}", keys, replace(framing, checksum=replace(checksum, algorithm=algorithm))
