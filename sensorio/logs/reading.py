"""`read`, `read_table` and `iter_read`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from sensorio.base.errors import DecodeError, UsageError, listing
from sensorio.decode.arrays import Array
from sensorio.decode.decoder import Decoder
from sensorio.decode.log import Log
from sensorio.decode.selection import Columns, Names
from sensorio.decode.table import Table
from sensorio.logs.capture import CaptureDecoder, is_capture
from sensorio.logs.causes import recognise
from sensorio.logs.damage import OnDamage, announce, describe
from sensorio.logs.sources import Source, SourceLike, open_source
from sensorio.spec.loader import SpecLike, builtin_specs, load_spec
from sensorio.spec.model import Spec

AnyDecoder = Decoder | CaptureDecoder

CHUNK_SIZE = 8 << 20
_LARGEST_CHUNK = 1 << 30


def read(
    source: SourceLike,
    spec: SpecLike | None = None,
    *,
    messages: Names | None = None,
    columns: Columns | None = None,
    on_damage: OnDamage = "warn",
) -> Log:
    """Decode a whole input.

    Args:
        source: A path, bytes or a binary file. gzip and captures are recognised by their content. A folder of
            capture files reads as one log.
        spec: A Spec, a built-in name or the path of a YAML file. Without one, the built-in specs are tried.
        messages: The tables to make. A message brings its child tables.
        columns: The columns to make: names for all tables, or a mapping from table to names.
        on_damage: What to do about skipped bytes: "warn" once, "raise" a DecodeError, or "ignore". The report lists
            them in any case.
    """
    _check(on_damage)
    with open_source(source) as opened:
        decoder = open_decoder(opened, spec, messages, columns)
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
) -> Table:
    """Decode the only table of an input, or the one named `message`. The other arguments are those of `read`."""
    if not isinstance(message, str | None):
        raise UsageError(f"message is {message!r}; give one name, or use read(messages=...) for several tables")
    log = read(source, spec, messages=message, columns=columns, on_damage=on_damage)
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
    chunk_size: int = CHUNK_SIZE,
) -> Iterator[Log]:
    """Decode an input of any size in bounded memory, as a Log for about every `chunk_size` bytes.

    The parts add up to what `read` gives: gap offsets and `parent` rows count from the start of the input, and time
    runs on across wraps. "warn" warns at the first part with a gap. The other arguments are those of `read`.
    """
    _check(on_damage)
    if not isinstance(chunk_size, int | np.integer) or chunk_size < 1:
        raise UsageError(f"chunk_size is {chunk_size!r}; give a whole number of bytes from 1")
    with open_source(source) as opened:
        decoder = open_decoder(opened, spec, messages, columns)
        for part in parts_of(opened, decoder, min(int(chunk_size), _LARGEST_CHUNK)):
            if on_damage != "ignore" and (error := describe(part.report, decoder.spec, opened, whole=False)):
                announce(error, on_damage, "report.gaps of this and later parts")
                on_damage = "ignore"
            yield part


def open_decoder(
    source: Source, spec: SpecLike | None, messages: Names | None = None, columns: Columns | None = None
) -> AnyDecoder:
    """Give the decoder for an input. For a capture, a spec takes the place of the embedded one."""
    if not is_capture(source.head):
        chosen = choose_spec(source, spec)
        # A capture whose start is damaged must not be taken for a dump of the PLC's memory.
        if chosen is not load_spec("sio") and not (chosen.plc and recognise(source.head) == "sio"):
            return Decoder(chosen, messages, columns)
    return CaptureDecoder(spec, messages, columns)


def choose_spec(source: Source, spec: SpecLike | None) -> Spec:
    """Load the given spec, or else the built-in one that fits the content."""
    if spec is None and (spec := recognise(source.head)) is None:
        raise DecodeError(
            f"the content fits no built-in spec (tried {listing(builtin_specs())}); "
            "describe it in YAML and pass that as the spec (--spec on the command line)",
            file=source.name,
        )
    return load_spec(spec)


def parts_of(source: Source, decoder: AnyDecoder, chunk_size: int = CHUNK_SIZE) -> Iterator[Log]:
    """Decode chunk after chunk. There is always at least one part."""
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
        if part.report.total_bytes or (final and (source.cut_off or not yielded)):
            yielded = True
            yield part


def _feed(decoder: AnyDecoder, source: Source, data: Array, final: bool) -> tuple[Log, int]:
    try:
        return decoder.feed(data, final, source.cut_off if final else "")
    except DecodeError as error:
        raise DecodeError(error.message, error.offset, source.name) from None


def _check(on_damage: str) -> None:
    if on_damage not in ("warn", "raise", "ignore"):
        raise UsageError(f"on_damage is {on_damage!r}; use 'warn', 'raise' or 'ignore'")
