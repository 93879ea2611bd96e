"""Feed a source's bytes to a decoder, at once or chunk by chunk."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError
from sensorio.decode.decoder import Feedable
from sensorio.files.input import Source
from sensorio.files.mapping import guard
from sensorio.formats.ros.tables import BagDecoder, joined
from sensorio.table.log import Log, gaps_of

CHUNK_SIZE = 8 << 20


def parts_of(source: Source, decoder: Feedable | BagDecoder, chunk_size: int = CHUNK_SIZE) -> Iterator[Log]:
    """Decode chunk after chunk. There is always at least one part."""
    return (part for part, _ in marked_parts(source, decoder, chunk_size))


def marked_parts(source: Source, decoder: Feedable | BagDecoder, chunk_size: int | None) -> Iterator[tuple[Log, bool]]:
    """Yield each part, and whether it is from the final chunk. With no `chunk_size`, all the bytes are one chunk."""
    if isinstance(decoder, BagDecoder):
        for part in decoder.parts(chunk_size) if chunk_size else [joined(decoder.parts())]:
            yield part, False
    elif chunk_size is None:
        data = source.everything()
        with guard([data]):
            part, _ = _feed(decoder, source, data, final=True)
        yield part, True
    else:
        yield from _chunked(source, decoder, chunk_size)


def _chunked(source: Source, decoder: Feedable, chunk_size: int) -> Iterator[tuple[Log, bool]]:
    buffer, waiting, final, yielded = np.empty(0, np.uint8), 0, False, False
    while not final:
        # Growing with the tail keeps a long frame from taking quadratic time.
        size = waiting + max(chunk_size, waiting // 2)
        if len(buffer) < size:
            tail, buffer = buffer[:waiting], np.empty(size + size // 16, np.uint8)
            buffer[:waiting] = tail
        filled = waiting + source.fill(buffer[waiting:size])
        final = filled < size
        part, used = _feed(decoder, source, buffer[:filled], final)
        waiting = filled - used
        buffer[:waiting] = buffer[used:filled]
        # In a container, rows and gaps can be settled after the bytes around them were counted.
        report = part.report
        if report.total_bytes or report.counts or report.notes or len(gaps_of(report)) or (final and not yielded):
            yielded = True
            yield part, final


def _feed(decoder: Feedable, source: Source, data: Array, final: bool) -> tuple[Log, int]:
    try:
        part, used = decoder.feed(data, final, source.cut_off if final else "")
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, source.name) from None
    if final and not source.cut_off:
        part.report.warnings |= source.warnings
        part.report.notes |= source.warnings
    return part, used
