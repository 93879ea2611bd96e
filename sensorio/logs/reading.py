"""`read`, `read_table` and `iter_read`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sensorio.base.errors import DecodeError, UsageError, listing
from sensorio.decode.arrays import Array
from sensorio.decode.decoder import Feedable
from sensorio.decode.log import Log, gaps_of
from sensorio.decode.selection import Between, Choice, Columns, Names
from sensorio.decode.table import Table
from sensorio.logs.damage import OnDamage, announce, describe
from sensorio.logs.formats import open_decoder
from sensorio.logs.ros.tables import BagDecoder, joined
from sensorio.logs.ros.timing import TimeChoice
from sensorio.logs.sources import Source, SourceLike, open_source
from sensorio.spec.loader import SpecLike

CHUNK_SIZE = 8 << 20
_LARGEST_CHUNK = 1 << 30


def read(
    source: SourceLike,
    spec: SpecLike | None = None,
    *,
    messages: Names | None = None,
    columns: Columns | None = None,
    on_damage: OnDamage = "warn",
    between: Between | None = None,
    port: int | None = None,
    time: TimeChoice = None,
) -> Log:
    """Decode a whole input.

    Args:
        source: A path, bytes or a binary file. gzip and captures are recognised by their content. A folder of
            capture or bag files reads as one log.
        spec: A Spec, a built-in name, or the path of a YAML, DBC or MAVLink XML file. Self-describing files need
            none; for others, the built-in specs are tried. A ROS bag may take a folder of .msg files.
        messages: The tables to make. A message brings its child tables.
        columns: The columns to make: names for all tables, or a mapping from table to names.
        on_damage: What to do about skipped bytes: "warn" once, "raise" a DecodeError, or "ignore". The report lists
            them in any case.
        between: Keep only the rows whose time is from a start to a stop, both included. Each is nanoseconds, a duration
            from the clock's zero such as "10s", an ISO time, or None. Tables with no time are kept whole.
        port: For a pcap, the UDP port that the data is sent to.
        time: For a ROS bag, "header" or "recording", or a mapping from topics to those, with "*" for all others.
            Without a choice, a topic with a header has both as columns, and no `time`.
    """
    check_on_damage(on_damage)
    with open_source(source) as opened:
        decoder = open_decoder(opened, spec, Choice(messages, columns, between), port, time)
        if isinstance(decoder, BagDecoder):
            log = joined(decoder.parts())
        else:
            log, _ = _feed(decoder, opened, opened.everything(), final=True)
        if on_damage != "ignore" and (error := describe(log.report, decoder.spec, opened)):
            announce(error, on_damage, "log.report.gaps")
        return log


def read_table(
    source: SourceLike,
    spec: SpecLike | None = None,
    *,
    message: str | None = None,
    columns: Names | None = None,
    on_damage: OnDamage = "warn",
    between: Between | None = None,
    port: int | None = None,
    time: TimeChoice = None,
) -> Table:
    """Decode the only table of an input, or the one named `message`. The other arguments are those of `read`."""
    if not isinstance(message, str | None):
        raise UsageError(f"message is {message!r}; give one name, or use read(messages=...) for several tables")
    log = read(
        source, spec, messages=message, columns=columns, on_damage=on_damage, between=between, port=port, time=time
    )
    if message is not None:
        return log[message]
    parents = [name for name in log if not any(name.startswith(f"{other}.") for other in log)]
    if len(parents) != 1:
        advice = f"pass message= one of {listing(log)}" if log else "check the spec"
        raise UsageError(f"the input has {len(log)} tables, not one; {advice}")
    return log[parents[0]]


def iter_read(
    source: SourceLike,
    spec: SpecLike | None = None,
    *,
    messages: Names | None = None,
    columns: Columns | None = None,
    on_damage: OnDamage = "warn",
    between: Between | None = None,
    port: int | None = None,
    chunk_size: int = CHUNK_SIZE,
    time: TimeChoice = None,
) -> Iterator[Log]:
    """Decode an input of any size in bounded memory, as a Log for about every `chunk_size` bytes.

    The parts add up to what `read` gives: gap offsets and `parent` rows count from the start of the input, and time
    runs on across wraps. "warn" warns at the first part with a gap. The other arguments are those of `read`.
    """
    check_on_damage(on_damage)
    if not isinstance(chunk_size, int | np.integer) or chunk_size < 1:
        raise UsageError(f"chunk_size is {chunk_size!r}; give a whole number of bytes from 1")
    with open_source(source) as opened:
        decoder = open_decoder(opened, spec, Choice(messages, columns, between), port, time)
        for part in parts_of(opened, decoder, min(int(chunk_size), _LARGEST_CHUNK)):
            if on_damage != "ignore" and (error := describe(part.report, decoder.spec, opened, whole=False)):
                announce(error, on_damage, "report.gaps of this and later parts")
                on_damage = "ignore"
            yield part


def parts_of(source: Source, decoder: Feedable | BagDecoder, chunk_size: int = CHUNK_SIZE) -> Iterator[Log]:
    """Decode chunk after chunk. There is always at least one part."""
    if isinstance(decoder, BagDecoder):
        yield from decoder.parts(chunk_size)
        return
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
        if part.report.total_bytes or part.report.counts or len(gaps_of(part.report)) or (final and not yielded):
            yielded = True
            yield part


def _feed(decoder: Feedable, source: Source, data: Array, final: bool) -> tuple[Log, int]:
    try:
        return decoder.feed(data, final, source.cut_off if final else "")
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, source.name) from None


def check_on_damage(on_damage: str) -> None:
    if on_damage not in ("warn", "raise", "ignore"):
        raise UsageError(f"on_damage is {on_damage!r}; use 'warn', 'raise' or 'ignore'")
