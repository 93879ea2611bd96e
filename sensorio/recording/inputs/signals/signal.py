"""One input of a sample: some columns of a stream, at the sample's instant or over a window."""

from __future__ import annotations

import numpy as np

from sensorio.alignment.matching import Matcher, Query
from sensorio.alignment.windows import Window
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, listing
from sensorio.recording.inputs.base import DenseInput, InputPlan
from sensorio.recording.inputs.info import InputInfo
from sensorio.recording.inputs.signals.channels import Channels, Scaling, has_all_values
from sensorio.recording.inputs.signals.follows import Follows, is_code
from sensorio.table.column import Column


class SignalInput(DenseInput):
    """Gathers (sample, channel) or (sample, step, channel) arrays, with a validity and an age for each step.

    Attributes:
        normalization: The method by which statistics normalise it, or the numbers that it states.
        follows: How it moves with an augmented scene, if it says so.
        names_in_targets: For each target that reads the same rows, the names that its stream has for these channels.
    """

    def __init__(self, plan: InputPlan, matcher: Matcher, source: Channels, window: Window) -> None:
        super().__init__(plan)
        self.matcher, self.source, self.window = matcher, source, window
        self.channels = source.names
        self.normalization: str | Scaling | None = None
        self.follows: Follows | None = None
        self.names_in_targets: dict[str, set[str]] = {}
        self._offsets = window.offsets
        self.steps = window.rows or (1 if self._offsets is None else len(self._offsets))
        if self._offsets is not None and matcher.rule.match == "index":
            raise AlignError(f"input '{self.name}' is matched by index, so its window can only be a number of rows")
        by_time = matcher.searches or self._offsets is not None
        self._linear = matcher.rule.match == "linear" and by_time and not window.rows and source.dtype != "int64"
        self._windowed = bool(window.rows) or self._offsets is not None

    @property
    def channel_columns(self) -> list[Column]:
        """The column of each channel. An aggregate has every column once for each of its kinds."""
        columns = [self.source.columns[name] for name in self.source.column_names]
        return columns * (len(self.channels) // len(columns))

    @property
    def measured(self) -> Array:
        """True for each channel that noise means something to: no code, flag or class."""
        return np.array([self.source.dtype != "int64" and not is_code(column) for column in self.channel_columns])

    @property
    def classes(self) -> list[str]:
        return self.source.classes

    @property
    def form(self) -> object:
        units = [column.meaning.unit for column in self.source.columns.values()]
        return self.channels, self.window, self.source.dtype, self.classes, units, str(self.normalization)

    @property
    def info(self) -> InputInfo:
        timed = self.matcher.stream.timed and self.matcher.paired is None
        measured = bool(self.measured.any())
        return InputInfo("signal", self.target, channels=tuple(self.channels), measured=measured, timed=timed)

    def prepare(self, scaling: Scaling | None, *, quiet: bool = False) -> None:
        """Set the scaling, and unless `quiet`, warn if narrowing merges values."""
        self.source.scaling = scaling
        if not quiet:
            self.source.warn_of_merging()
        if not self._linear:
            self.source.convert_ahead()

    def fetch(self, query: Query) -> tuple[Array, Array, Array]:
        if self.window.rows and (lasts := self.matcher.run_ends(query, self.window.rows)) is not None:
            instants = query.time + self.matcher.at
            if fetched := self.source.windows(self.matcher.stream.times, instants, lasts, self.window.rows):
                return fetched
        rows, ages = self._rows(query)
        if self._linear:
            values = self.source.narrowed(self._exact(rows, ages))
            valid = has_all_values(values)
        else:
            values, valid = self.source.take(self.matcher.stream.table_rows(rows).reshape(-1))
        shape = rows.shape if self._windowed else rows.shape[:1]
        return values.reshape(*shape, len(self.channels)), valid.reshape(shape), ages.reshape(shape)

    def exact(self, query: Query) -> Array:
        """Return the values of all steps as (n, channel) float64, unscaled."""
        return self._exact(*self._rows(query))

    def survey(self, query: Query) -> tuple[Array, Array, Array]:
        rows, ages = self._rows(query)
        stream = self.matcher.stream
        if self.source.may_overflow:
            valid = self.fetch(query)[1]
        elif self._linear:
            valid = has_all_values(self._exact(rows, ages))
        else:
            valid = self.source.complete.take(stream.table_rows(rows))
        later_rows = stream.neighbours(rows, ages)[0] if self._linear else rows
        first, last = rows[:, 0].copy(), later_rows.max(axis=1)
        ragged = np.flatnonzero(first < 0)
        first[ragged] = np.where(rows[ragged] < 0, last[ragged, None], rows[ragged]).min(axis=1)
        return np.asarray(valid.reshape(rows.shape).all(axis=1)), *self._span(query, first, last)

    def _span(self, query: Query, first: Array, last: Array) -> tuple[Array, Array]:
        instants = query.time + self.matcher.at
        times = self.matcher.row_times
        read = last >= 0
        earliest, latest = instants + (self.window.first or 0), instants + self.window.last
        earliest[read] = np.minimum(earliest[read], times[first[read]])
        latest[read] = np.maximum(latest[read], times[last[read]])
        return earliest, latest

    def why_incomplete(self) -> str:
        if never := self.source.never:
            return f"it never has {listing(never)}"
        if self.source.may_overflow:
            return (
                f"no row is near enough, or its values are too large for {self.source.dtype} and need a wider 'dtype'"
            )
        if self.matcher.target and self.matcher.at + self.window.last > 0:
            return (
                "no row is near enough, or its window is too long. A target in the future takes only rows after the "
                "sample's time, so 'at' and its steps must reach the next row; or use match: nearest"
            )
        if self.window.rows and len(self.matcher.after_gaps):
            return (
                "no row is near enough, or its window is too long for the rows between two gaps or files; "
                "'max_gap' says how long a step it may cross, or none for any"
            )
        return "no row is near enough, or its window is too long"

    def _rows(self, query: Query) -> tuple[Array, Array]:
        if self._offsets is not None:
            return self.matcher.on_grid(query, self._offsets)
        if self.window.rows:
            return self.matcher.last(query, self.window.rows)
        rows, ages = self.matcher.find(query)
        return rows[:, None], ages[:, None]

    def _exact(self, rows: Array, ages: Array) -> Array:
        stream = self.matcher.stream
        rows = rows.reshape(-1)
        if not self._linear:
            return self.source.exact(stream.table_rows(rows))
        after, weights = stream.neighbours(rows, ages.reshape(-1))
        return self.source.between(stream.table_rows(rows), stream.table_rows(after), weights)
