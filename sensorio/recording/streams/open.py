"""Open the streams of a recording, whole or in parts. Times stay as the files give them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sensorio.base.arrays import Array
from sensorio.base.errors import SpecError
from sensorio.geometry.trajectory import Trajectory
from sensorio.recording.config.labels import IntervalLabels
from sensorio.recording.config.stream import SOURCE_KEYS, check_keys, kind_by_form, load_source
from sensorio.recording.streams.files import Form, data_files, locate
from sensorio.recording.streams.intervals import open_intervals
from sensorio.recording.streams.items import Series, open_clouds, open_images, open_sweeps
from sensorio.recording.streams.joining import Part, join_files
from sensorio.recording.streams.model import Kind, Opened, Source
from sensorio.recording.streams.poses import open_trajectory
from sensorio.recording.streams.ros import Topic
from sensorio.recording.streams.row_steps import check_senders, described, kept_rows, shape_table
from sensorio.recording.streams.tables import by_file, in_sequence, log_parts, pass_key, text_parts, whole_log, wrap_of
from sensorio.table.table import Table

__all__ = [
    "SOURCE_KEYS",
    "Opened",
    "Source",
    "kind_of",
    "load_source",
    "open_source",
    "shape_table",
    "shared_memo",
    "table_parts",
    "table_wrap",
]

_OPENERS = {"images": open_images, "clouds": open_clouds, "velodyne": open_sweeps, "trajectory": open_trajectory}


def shared_memo(sources: Iterable[Source]) -> dict[Any, Any]:
    """Give a memo for `open_source` with which the messages that these streams take from one log share one pass."""
    memo: dict[Any, Any] = {}
    for source in sources:
        memo[pass_key(source)] = tuple(dict.fromkeys([*memo.get(pass_key(source), ()), source.message]))
    return memo


def kind_of(source: Source, memo: dict[Any, Any] | None = None) -> Kind:
    """Tell a stream's kind without decoding it. A bag is indexed, and kept in `memo`."""
    if source.kind:
        return source.kind
    form, paths = locate(source)
    kind = kind_by_form(source, form) or Topic(source, paths, {} if memo is None else memo).kind
    check_keys(source, form, kind)
    return kind


def open_source(source: Source, memo: dict[Any, Any] | None = None) -> Opened:
    """Read a stream's table, and index its clouds or images.

    Args:
        source: The stream.
        memo: Keeps the bags and logs that were read, for the recording's other streams.

    Raises:
        SpecError: A file, message or column is not there. It points at the line of the recording.
    """
    if isinstance(source.labelling, IntervalLabels):
        return open_intervals(source, source.labelling)
    memo = {} if memo is None else memo
    form, paths = locate(source)
    files = data_files(form, paths)
    opened = _open(source, form, files, memo)
    return replace(opened, files=opened.files.named(files))


def _open(source: Source, form: Form, paths: list[Path], memo: dict[Any, Any]) -> Opened:
    if form == "bag":
        topic = Topic(source, paths, memo)
        check_keys(source, form, topic.kind)
        return _shaped(source, topic.open())
    check_keys(source, form, kind_by_form(source, form))
    if form in _OPENERS:
        return _shaped(source, _OPENERS[form](source, paths))
    if form == "text":
        parts = in_sequence(source, paths, partial(text_parts, source))
    else:
        parts = by_file(source, paths, whole_log(source, paths, memo))
    table, files = join_files(source, paths, _shaped_parts(source, paths, parts))
    return Opened("table", table, wrap=_wrap(source, form, paths, table.name), files=files)


def table_parts(source: Source, memo: dict[Any, Any] | None = None) -> Iterator[Part]:
    """Yield the table of a stream of the kind "table" in bounded memory. There is at least one part, maybe empty."""
    form, paths = locate(source)
    paths = data_files(form, paths)
    check_keys(source, form, "table")
    if form in _OPENERS:
        yield Part(0, open_source(source).table)
    elif form == "text":
        yield from _shaped_parts(source, paths, in_sequence(source, paths, partial(text_parts, source)))
    elif form == "bag":
        topic = Topic(source, paths, {} if memo is None else memo)
        yield from _shaped_parts(source, paths, in_sequence(source, paths, topic.bounded_parts))
    else:
        yield from _shaped_parts(source, paths, by_file(source, paths, log_parts(source, paths)))


def table_wrap(source: Source, table: Table) -> int | None:
    """Give `Opened.wrap` for a stream, from one of its parts."""
    return _wrap(source, *locate(source), table.name)


def _wrap(source: Source, form: Form, paths: list[Path], name: str) -> int | None:
    return wrap_of(source, paths[0], name) if form == "log" else None


def _shaped_parts(source: Source, paths: list[Path], parts: Iterable[Part]) -> Iterator[Part]:
    senders: dict[str, Array] = {}
    before = after = 0
    for file, table in parts:
        try:
            shaped = shape_table(source, table)
        except SpecError as error:
            if not file:
                raise
            later = source.error("path", f"{paths[file]} differs from the first file in a column that is used")
            raise SpecError([*later.problems, *error.problems]) from None
        check_senders(source, shaped, senders)
        before, after = before + len(table), after + len(shaped)
        yield Part(file, shaped)
    _check_kept(source, before, after)


def _shaped(source: Source, opened: Opened) -> Opened:
    if (rows := kept_rows(source, opened.table)) is not None:
        _check_kept(source, len(opened.table), len(rows))
        if pose := opened.pose:
            pose = Trajectory(pose.time[rows], pose.matrices[rows], pose.source, pose.target, pose.max_gap)
        items = opened.items[rows] if isinstance(opened.items, Series) else None
        opened = replace(opened, table=opened.table[rows], items=items, pose=pose, files=opened.files.take(rows))
    table = described(source, opened.table)
    new_names = dict(zip(opened.table, table, strict=True))
    lacking = {new_names[name]: file for name, file in opened.files.lacking.items() if name in new_names}
    return replace(opened, table=table, files=replace(opened.files, lacking=lacking))


def _check_kept(source: Source, before: int, after: int) -> None:
    if before and not after:
        raise source.error("where", f"'where' keeps none of its {before:,} rows; check the values")
