"""Streams that are tables: whatever `read` opens, and text tables. Several files are one stream."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from sensorio.base.errors import SpecError, UnknownNameError, listing
from sensorio.decode.selection import Choice, Names
from sensorio.decode.wraps import REBOOTED
from sensorio.formats.api import iter_job, read_job
from sensorio.formats.job import Job
from sensorio.formats.registry import open_file, open_reader
from sensorio.formats.sio.format import is_capture_name
from sensorio.recording.config import table as load_text
from sensorio.recording.streams.joining import Part
from sensorio.recording.streams.model import Source
from sensorio.table.table import Table


def pass_key(source: Source) -> tuple[Any, ...]:
    """Streams with the same key can be decoded in one pass."""
    return source.path, source.spec, source.port, source.on_damage


def whole_log(source: Source, paths: list[Path], memo: dict[Any, Any]) -> Iterator[Part]:
    """Yield the table of each file. The messages that `memo` lists for its files' other streams are decoded with it."""
    key = pass_key(source)
    for wanted in dict.fromkeys([memo.get(key, (source.message,)), (source.message,)]):
        if source.message not in wanted:
            continue
        try:
            if (key, wanted) not in memo:
                messages = None if None in wanted else list(map(str, wanted))
                memo[key, wanted] = list(read_job(_named(paths), _job(source, messages), source.on_damage))
        except UnknownNameError:
            if len(wanted) == 1:  # Otherwise it may be another stream's mistake.
                raise
        else:
            logs = memo[key, wanted]
            name = source.message or _only_name(source, {name: None for _, log in logs for name in log})
            holders = [(file, log) for file, log in logs if name in log]
            if holders or len(wanted) == 1:
                yield from (Part(file, log[name]) for file, log in holders or logs)
                return


def log_parts(source: Source, paths: list[Path]) -> Iterator[Part]:
    """Yield the stream's table in bounded memory."""
    names: dict[str, None] = {}
    for file, log in iter_job(_named(paths), _job(source, source.message), source.on_damage):
        names |= dict.fromkeys(log)
        if names and (name := source.message or _only_name(source, names)) in log:
            yield Part(file, log[name])
    if not names:
        _only_name(source, names)


def _named(paths: list[Path]) -> Path | list[Path]:
    return paths[0] if len(paths) == 1 else paths


def by_file(source: Source, paths: list[Path], parts: Iterable[Part]) -> Iterator[Part]:
    """Yield the parts of logs, with errors that point at the stream's line in the recording.

    Captures are decoded as one input, so their parts are cut where each file's rows end.
    """
    with source.blaming("path", names="message"):
        if len(paths) == 1 or not all(is_capture_name(path.name) for path in paths):
            yield from parts
            return
        file, left = -1, 0
        for _, table in parts:
            while left < len(table) and file + 1 < len(paths):
                if left:
                    yield Part(file, table[:left])
                    table = table[left:]
                file += 1
                left = _row_count(source, paths[file], table.name)
            yield Part(max(file, 0), table)
            left -= len(table)


def _row_count(source: Source, capture: Path, name: str) -> int:
    job = _job(source, None).times_only()
    return sum(len(log[name]) for _, log in iter_job(capture, job, "ignore") if name in log)


def in_sequence(source: Source, paths: list[Path], parts_of: Callable[[Path], Iterable[Table]]) -> Iterator[Part]:
    """Yield the parts of text tables or bags, file after file. Only one file need have the message."""
    unknown, given = None, False
    with source.blaming("path", names="message"):
        for file, path in enumerate(paths):
            try:
                for table in parts_of(path):
                    given = True
                    yield Part(file, table)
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
    with open_file(path) as opened:
        spec = open_reader(opened, source.spec, None, {"port": source.port}).spec
    message = spec and spec.messages.get(table, spec.messages.get(table.partition(".")[0]))
    return round(message.time.period) if message and message.time and message.time.period else None


def _job(source: Source, messages: Names | None) -> Job:
    """A recording has its own rule for reboots, and its own words for them."""
    return Job(
        source.spec,
        Choice(messages, None),
        {"port": source.port, "time": source.time},
        expected=(REBOOTED,),
        same_columns=False,
    )


def _only_name(source: Source, names: dict[str, None]) -> str:
    parents = [name for name in names if not any(name.startswith(f"{other}.") for other in names)]
    if not parents:
        raise source.error("path", f"{source.path} holds no rows; check the file and its spec")
    if len(parents) > 1:
        raise source.error("path", f"{source.path} has several tables; add message: with one of {listing(parents)}")
    return parents[0]
