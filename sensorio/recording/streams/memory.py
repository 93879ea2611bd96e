"""Tables and DataFrames in memory as streams of a recording that is given as a dict."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sensorio.base.errors import UsageError
from sensorio.recording.config.stream import MemoryStreamPlan, StreamPlan
from sensorio.recording.streams.joining import FilePart
from sensorio.recording.streams.model import Opened, RowFiles
from sensorio.recording.streams.row_steps import shaped_parts
from sensorio.recording.streams.shared import SharedReads
from sensorio.recording.streams.tables import TableStream
from sensorio.table.table import Table

if TYPE_CHECKING:
    import pandas as pd


class MemoryStream(TableStream):
    """A table that is used as it is, with no copy."""

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        assert isinstance(source, MemoryStreamPlan)
        [part] = shaped_parts(source, [], [FilePart(0, source.table)])
        return Opened("table", part.table, files=RowFiles(paths=np.array([source.pattern.encode()])))


def take_tables(streams: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Table]]:
    """Return the entries of `streams` without their tables, and the tables by the name of their stream."""
    entries = dict(streams)
    tables: dict[str, Table] = {}
    converted: dict[int, Table] = {}  # Streams of one DataFrame must be known to share their rows.
    for name, entry in streams.items():
        keys = {"table": entry} if _is_table(entry) else entry
        if not isinstance(keys, Mapping) or "table" not in keys:
            continue
        given = keys["table"]
        if not _is_table(given):
            raise UsageError(f"stream '{name}': 'table' is a {type(given).__name__}; give a Table or a DataFrame")
        if id(given) not in converted:
            converted[id(given)] = given if isinstance(given, Table) else _from_frame(name, given)
        tables[str(name)] = converted[id(given)]
        entries[name] = {key: value for key, value in keys.items() if key != "table"}
    return entries, tables


def _is_table(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(value, Table) or (pandas is not None and isinstance(value, pandas.DataFrame))


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    """The time is the column `time`, or else an index of dates or durations."""
    columns = {str(heading): column for heading, column in frame.items()}
    if len(columns) < frame.shape[1]:
        raise UsageError(f"stream '{name}': two columns have the same name; rename one")
    time = columns.pop("time", frame.index if frame.index.dtype.kind in "Mm" else None)
    if time is not None and time.dtype.kind not in "Mm":
        raise UsageError(
            f"stream '{name}': its column 'time' holds {time.dtype}, which has no unit; convert it with "
            "pandas.to_datetime, or with pandas.to_timedelta(frame['time'], unit=...)"
        )
    clock = "local" if time is not None and isinstance(time.dtype, np.dtype) and time.dtype.kind == "M" else None
    try:
        values = {heading: _values(column) for heading, column in columns.items()}
        return Table.from_columns(values, time=time, clock=clock)
    except UsageError as error:
        raise UsageError(f"stream '{name}': {error}") from None


def _values(column: pd.Series[Any]) -> object:
    """Return a column as `Table.from_columns` takes it, with pandas' missing values masked."""
    if column.dtype.name == "category":
        column = column.astype(object).convert_dtypes()
    missing = column.isna().to_numpy()
    if column.dtype.kind in "fM" and not hasattr(column.dtype, "numpy_dtype"):
        return column
    dtype = getattr(column.dtype, "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf":
        values = column.to_numpy(dtype, na_value=0)
    else:
        values = column.to_numpy(na_value="") if missing.any() else column.to_numpy()
    return np.ma.masked_array(values, missing) if missing.any() else values
