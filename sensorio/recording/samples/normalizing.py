"""Measure the statistics of training samples, and scale a sampler's signals by them."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError, listing
from sensorio.base.mapped import blocks
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.samples.statistics import FLOAT32_ROUNDING, Statistics, measure, scaling
from sensorio.table.column import Column

StatisticsLike = Statistics | str | os.PathLike[str] | None

_MEASURED_STEPS = 1 << 22
_BLOCK_STEPS = 1 << 17


def measured_inputs(sampler: Sampler) -> dict[str, str]:
    """Give the method of each input that is normalised by statistics."""
    return {name: method for name, method in sampler.normalizations.items() if isinstance(method, str)}


def measure_training(model: Sampler, training: list[tuple[Sampler, Array]]) -> Statistics:
    """Measure what the training samples hold: all of them, or of very many, as many as fix the figures to three digits."""
    total = sum(len(numbers) for _, numbers in training)
    if measured_inputs(model) and not total:
        raise UsageError(
            f"{listing(measured_inputs(model))} must be normalised by the training split, and this dataset's recordings have none; "
            "pass statistics=, from the training dataset or from the file that its statistics.save wrote"
        )

    def values(name: str) -> Iterator[Array]:
        for sampler, numbers in training:
            own = next(own for own in sampler.signals if own.name == name)
            # Picked at random, since a fixed stride could fall in step with a machine's cycle.
            share, random = _MEASURED_STEPS / (total * own.steps), np.random.default_rng(0)
            if share < 1 and len(numbers):
                numbers = numbers[np.sort(random.integers(0, len(numbers), 1 + int(share * len(numbers))))]
            for part in blocks(len(numbers), 1 + _BLOCK_STEPS // own.steps):
                yield own.exact(sampler.instants.query(numbers[part]))

    entries, signals = {}, {signal.name: signal for signal in model.signals}
    for name, method in measured_inputs(model).items():
        entry, columns = measure(name, signals[name].channels, method, values(name)), _columns(signals[name])
        # Once float32 values are scaled or blended, their figures no longer show how coarse they were.
        narrow = np.array([column.raw.dtype.kind == "f" and column.raw.dtype.itemsize <= 4 for column in columns])
        entry["std"][narrow & (entry["max"] - entry["min"] <= FLOAT32_ROUNDING * abs(entry["mean"]))] = 0
        entries[name] = entry | {"units": [column.meaning.unit for column in columns]}
    return Statistics(entries)


def _columns(signal: SignalInput) -> list[Column]:
    """Return the column of each channel. An aggregate has every column once for each of its kinds."""
    columns = [column for column in signal.source.columns.values() for _ in range(math.prod(column.shape[1:]))]
    return columns * (len(signal.channels) // len(columns))


def prepare(sampler: Sampler, statistics: Statistics, *, quiet: bool = False) -> None:
    """Give each signal its scaling."""
    for own in sampler.signals:
        stated = sampler.normalizations.get(own.name)
        own.prepare(scaling(_entry(own, stated, statistics)) if isinstance(stated, str) else stated, quiet=quiet)


def _entry(own: SignalInput, method: str, statistics: Statistics) -> dict[str, Any]:
    if own.name not in statistics or statistics[own.name]["channels"] != own.channels:
        found = (
            f"are of {listing(statistics[own.name]['channels'])}" if own.name in statistics else "have nothing on it"
        )
        raise UsageError(
            f"input '{own.name}' has the channels {listing(own.channels)}, but the statistics {found}; measure them again"
        )
    if statistics[own.name]["method"] != method:
        raise UsageError(
            f"input '{own.name}' has normalize: {method}, but its statistics were made for {statistics[own.name]['method']}"
        )
    for channel, column, unit in zip(own.channels, _columns(own), statistics[own.name].get("units", ()), strict=False):
        if unit and column.meaning.unit != unit:
            found = f"is in {column.meaning.unit}" if column.meaning.unit else "has no unit"
            raise UsageError(
                f"'{channel}' of input '{own.name}' {found}, but its statistics are in {unit}; convert it, or if it is "
                f"in {unit} already, say so with 'units' in its stream"
            )
    return statistics[own.name]
