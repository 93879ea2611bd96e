"""Read a CSV, JSON Lines or Parquet file as a table, whole or in parts."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from sensorio.base.times import NO_TIME
from sensorio.files.cut_lines import report_end
from sensorio.files.lines import TextFile
from sensorio.formats.tabular.cells import Cells
from sensorio.formats.tabular.column_types import Converter
from sensorio.formats.tabular.csv import read_delimited
from sensorio.formats.tabular.json_lines import read_json_lines
from sensorio.formats.tabular.options import TextOptions, format_of
from sensorio.formats.tabular.parquet import read_parquet
from sensorio.formats.tabular.schema import Survey
from sensorio.formats.tabular.time_column import choose_time
from sensorio.table.table import Table

_DEFAULTS = TextOptions()
KEPT_BYTES = 128 << 20


def read_text_table(path: str | os.PathLike[str], options: TextOptions = _DEFAULTS) -> Table:
    """Read a whole file. The time column becomes the table's `time`, and is not among its columns."""
    converter = Converter(options, partial(choose_time, options.time))
    return joined(Path(path), list(read_cells(Path(path), converter)), converter)


def iter_text_table(path: str | os.PathLike[str], options: TextOptions = _DEFAULTS) -> Iterator[Table]:
    """Give at least one part, in bounded memory. A large file is read twice, so that all parts have the same types."""
    path, survey, first = Path(path), Survey(), 0
    converter = Converter(options, partial(choose_time, options.time))
    kept: list[Cells] = []
    size = 0
    for cells in read_cells(path, converter):
        survey.add(cells)
        size += sum(values.nbytes for values in cells.columns.values()) + 8 * cells.length
        kept = [*kept, cells] if size <= KEPT_BYTES else []
    if not kept:
        converter = Converter(replace(options, on_damage="ignore"), partial(choose_time, options.time))
    for cells in kept or read_cells(path, converter):
        if cells.length or not survey.length:
            yield _table(path, [cells], survey, converter, first)
        first += cells.length


def read_cells(path: Path, converter: Converter) -> Iterator[Cells]:
    """Yield the converted rows of a file, and then report a damaged end."""
    options = converter.options
    kind = format_of(path, options.format)
    if kind == "parquet":
        yield from read_parquet(path, converter)
        return
    file = TextFile(path, options.encoding)
    yield from read_json_lines(file, converter) if kind == "jsonl" else read_delimited(file, converter)
    for place, damage in file.damage:
        report_end(place, damage, options.on_damage)


def joined(path: Path, parts: Sequence[Cells], converter: Converter) -> Table:
    """Make one table of all the parts of a file."""
    survey = Survey()
    for cells in parts:
        survey.add(cells)
    return _table(path, parts, survey, converter, 0)


def _table(path: Path, parts: Sequence[Cells], survey: Survey, converter: Converter, first: int) -> Table:
    times = [part.times[0][0] if part.times else np.full(part.length, NO_TIME) for part in parts]
    return Table(
        Path(path.name.removesuffix(".gz")).stem,
        survey.columns(parts, converter.unnamed),
        sum(part.length for part in parts),
        np.concatenate(times) if converter.time_names else None,
        survey.clock,
        first,
    )
