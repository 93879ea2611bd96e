"""Streams that are tables: whatever `read` opens, and text tables. Several files are one stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sensorio.base.errors import SpecError, UnknownNameError, listing
from sensorio.decode.log import Log
from sensorio.decode.selection import Choice, Names
from sensorio.decode.table import Table
from sensorio.decode.wraps import REBOOTED
from sensorio.logs.formats import open_decoder
from sensorio.logs.job import Job
from sensorio.logs.reading import iter_job, read_job
from sensorio.logs.sources import open_source
from sensorio.recording import load_text
from sensorio.recording.source_model import Source
from sensorio.recording.source_rows import check_alike


def pass_key(source: Source) -> tuple[Any, ...]:
    """Streams with the same key can be decoded in one pass."""
    return source.path, source.spec, source.port, source.on_damage


def whole_log(source: Source, paths: list[Path], memo: dict[Any, Any]) -> Iterator[Table]:
    """Yield the stream's table. The messages that `memo` lists for its files' other streams are decoded with it."""
    key = pass_key(source)
    for wanted in dict.fromkeys([memo.get(key, (source.message,)), (source.message,)]):
        if source.message not in wanted:
            continue
        try:
            if (key, wanted) not in memo:
                messages = None if None in wanted else list(map(str, wanted))
                memo[key, wanted] = read_job(_named(paths), _job(source, messages), source.on_damage)
        except UnknownNameError:
            if len(wanted) == 1:  # Otherwise it may be another stream's mistake.
                raise
        else:
            log = memo[key, wanted]
            if source.message is None or source.message in log or len(wanted) == 1:
                yield log[source.message or _only_name(source, log)]
                return


def log_parts(source: Source, paths: list[Path]) -> Iterator[Table]:
    """Yield the stream's table in bounded memory."""
    names: dict[str, None] = {}
    for log in iter_job(_named(paths), _job(source, source.message), source.on_damage):
        names |= dict.fromkeys(log)
        if names and (name := source.message or _only_name(source, names)) in log:
            yield log[name]
    if not names:
        _only_name(source, names)


def _named(paths: list[Path]) -> Path | list[Path]:
    return paths[0] if len(paths) == 1 else paths


def blamed(source: Source, parts: Iterable[Table]) -> Iterator[Table]:
    """Make errors point at the stream's line in the recording."""
    with source.blaming("path", names="message"):
        yield from parts


def in_sequence(source: Source, paths: list[Path], parts_of: Callable[[Path], Iterable[Table]]) -> Iterator[Table]:
    """Yield the parts of text tables or bags, file after file. Only one file need have the message."""
    first: Table | None = None
    unknown, given = None, False
    with source.blaming("path", names="message"):
        for path in paths:
            try:
                for part in parts_of(path):
                    given = True
                    if first is None and len(part):
                        first = part[:0]
                    elif first is not None and len(part) and path != paths[0]:
                        check_alike(source, first, part, path)
                    yield part
            except UnknownNameError as error:
                unknown = unknown or error
        if unknown and not given:
            raise unknown


def text_parts(source: Source, path: Path) -> Iterator[Table]:
    """Give a text table in bounded memory. Where a key names a column that is not there, the error shows both files."""
    assert source.text
    try:
        yield from load_text.table_parts(path, source.text)
    except SpecError as error:
        message = error.problems[0].message
        if key := next((key for key in source.places if message.startswith(f"'{key}' names")), None):
            raise SpecError([*source.error(key, f"this does not fit {path}").problems, *error.problems]) from None
        raise


def wrap_of(source: Source, path: Path, table: str) -> int | None:
    """Give the nanoseconds after which the counter behind a table's time wraps, if its spec says that it does."""
    with open_source(path) as opened:
        spec = open_decoder(opened, source.spec, None, source.port).spec
    message = spec and spec.messages.get(table, spec.messages.get(table.partition(".")[0]))
    return round(message.time.period) if message and message.time and message.time.period else None


def _job(source: Source, messages: Names | None) -> Job:
    """A recording has its own rule for reboots, and its own words for them."""
    return Job(source.spec, Choice(messages, None), source.port, source.time, expected=(REBOOTED,))


def _only_name(source: Source, names: Log | dict[str, None]) -> str:
    parents = [name for name in names if not any(name.startswith(f"{other}.") for other in names)]
    if not parents:
        raise source.error("path", f"{source.path} holds no rows; check the file and its spec")
    if len(parents) > 1:
        raise source.error("path", f"{source.path} has several tables; add message: with one of {listing(parents)}")
    return parents[0]
