"""Measure the statistics of training samples, and scale a sampler's signals by them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError, listing
from sensorio.base.mapped import blocks
from sensorio.recording.inputs.signals.signal import SignalInput
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.samples.statistics import FLOAT32_ROUNDING, Statistics, measure, scaling

StatisticsLike = Statistics | str | os.PathLike[str] | None

_MEASURED_STEPS = 1 << 22
_BLOCK_STEPS = 1 << 17


def measured_inputs(sampler: Sampler) -> dict[str, str]:
    """Return the method of each input that is normalised by statistics."""
    return {signal.name: signal.normalization for signal in sampler.signals if isinstance(signal.normalization, str)}


def measure_training(model: Sampler, training: Sequence[tuple[Sampler, Array]]) -> Statistics:
    """Measure what the training samples hold: all of them, or of very many, as many as fix the figures to three digits."""
    methods = measured_inputs(model)
    if methods and not training:
        raise UsageError(
            f"{listing(methods)} must be normalised by the training split, and this dataset's recordings have none; "
            "pass statistics=, from the training dataset or from the file that its statistics.save wrote"
        )
    entries = {}
    for name, method in methods.items():
        signal = _signal(model, name)
        entry = measure(name, signal.channels, method, _training_values(name, training))
        columns = signal.channel_columns
        # Once float32 values are scaled or blended, their figures no longer show how coarse they were.
        narrow = np.array([column.raw.dtype.kind == "f" and column.raw.dtype.itemsize <= 4 for column in columns])
        entry["std"][narrow & (entry["max"] - entry["min"] <= FLOAT32_ROUNDING * abs(entry["mean"]))] = 0
        entries[name] = entry | {"units": [column.meaning.unit for column in columns]}
    return Statistics(entries)


def _signal(sampler: Sampler, name: str) -> SignalInput:
    return next(signal for signal in sampler.signals if signal.name == name)


def _training_values(name: str, training: Sequence[tuple[Sampler, Array]]) -> Iterator[Array]:
    total = sum(len(numbers) for _, numbers in training)
    for sampler, numbers in training:
        signal = _signal(sampler, name)
        share = _MEASURED_STEPS / (total * signal.steps)
        if share < 1:  # Picked at random, since a fixed stride could fall in step with a machine's cycle.
            picks = np.random.default_rng(0).integers(0, len(numbers), 1 + int(share * len(numbers)))
            numbers = numbers[np.sort(picks)]
        for part in blocks(len(numbers), 1 + _BLOCK_STEPS // signal.steps):
            yield signal.exact(sampler.instants.query(numbers[part]))


def prepare(sampler: Sampler, statistics: Statistics, *, quiet: bool = False) -> None:
    """Set the scaling of each signal."""
    for signal in sampler.signals:
        if isinstance(signal.normalization, str):
            _check_statistics(signal, statistics)
            signal.prepare(scaling(statistics[signal.name]), quiet=quiet)
        else:
            signal.prepare(signal.normalization, quiet=quiet)


def _check_statistics(signal: SignalInput, statistics: Statistics) -> None:
    name = signal.name
    entry = statistics.get(name)
    if entry is None or entry["channels"] != signal.channels:
        found = f"are of {listing(entry['channels'])}" if entry else "have nothing on it"
        raise UsageError(
            f"input '{name}' has the channels {listing(signal.channels)}, but the statistics {found}; measure them again"
        )
    if entry["method"] != signal.normalization:
        raise UsageError(
            f"input '{name}' has normalize: {signal.normalization}, but its statistics were made for {entry['method']}"
        )
    for channel, column, unit in zip(signal.channels, signal.channel_columns, entry.get("units", ()), strict=False):
        if unit and column.meaning.unit != unit:
            found = f"is in {column.meaning.unit}" if column.meaning.unit else "has no unit"
            raise UsageError(
                f"'{channel}' of input '{name}' {found}, but its statistics are in {unit}; convert it, or if it is "
                f"in {unit} already, say so with 'units' in its stream"
            )
