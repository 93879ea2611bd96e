"""Check that the recordings of one dataset give samples that mean the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import Place, SpecError, UsageError, listing
from sensorio.base.times import SECOND
from sensorio.recording.recording import Recording
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.streams.intervals import LabelledIntervals

_RATE_TOLERANCE = 1.05
"""The oscillators of cheap sensors differ by a few percent."""
_LEAST_ROWS, _MEASURED_WINDOWS = 16, 1000


class _Period(NamedTuple):
    """The quartiles of a stream's period in nanoseconds, with the recording and the key that counts its rows."""

    low: float
    middle: float
    high: float
    recording: str
    place: Place


def common_channels(samplers: Sequence[Sampler]) -> dict[str, list[str]]:
    """Return the channels of each input, which must be alike in all recordings."""
    first = {entry.name: entry.form for entry in samplers[0].inputs}
    for sampler in samplers[1:]:
        forms = {entry.name: entry.form for entry in sampler.inputs}
        if different := [name for name in first | forms if first.get(name) != forms.get(name)]:
            raise UsageError(
                f"{samplers[0].name} and {sampler.name} differ in {listing(different)}; one dataset "
                "needs the same inputs in each, with the same columns, units, window, dtype, classes and normalize"
            )
    return {entry.name: entry.channels for entry in samplers[0].inputs}


def check_rates(recordings: Sequence[Recording]) -> None:
    """Refuse a window of rows that is longer in time in one recording than in another."""
    periods = defaultdict(list)
    for recording in recordings:
        assert recording.plan.sample
        for plan in recording.plan.sample.inputs.values():
            rows = plan.row_count or 0
            if not plan.history_key or rows < 2:
                continue
            place = plan.section[plan.history_key].place
            for number, name in enumerate(plan.streams):
                stream = recording.timeline.streams.get(name)
                if stream is not None and len(stream.times) >= rows:
                    period = _Period(*_quartiles(stream.times, rows), recording.plan.title, place)
                    periods[plan.name, number].append(period)
    for (name, _), found in periods.items():
        fast = min(found, key=lambda period: period.high)
        slow = max(found, key=lambda period: period.low)
        if slow.low > fast.high * _RATE_TOLERANCE > 0:
            raise SpecError.at(
                slow.place,
                f"'{name}' takes a number of rows, which come at {SECOND / fast.middle:.4g} Hz in {fast.recording} and at "
                f"{SECOND / slow.middle:.4g} Hz in {slow.recording}; give it a window in time, such as "
                "{from: -90ms, to: 0ms, step: 10ms}, or make a dataset for each rate",
            )


def _quartiles(times: Array, rows: int) -> tuple[float, float, float]:
    """Measure over many rows at once, since stamps that are coarse or come in bursts distort single steps."""
    steps = max(1, min(max(rows - 1, _LEAST_ROWS), len(times) // 4))
    firsts = np.linspace(0, len(times) - 1 - steps, _MEASURED_WINDOWS).astype(np.int64)
    low, middle, high = np.quantile((times[firsts + steps] - times[firsts]) / steps, [0.25, 0.5, 0.75])
    return low, middle, high


def check_classes_listed(recording: Recording, *, held_out: bool) -> None:
    """Refuse class ids that follow from the names that happen to occur in data that has no training split.

    Args:
        recording: One of a dataset that has no training split.
        held_out: The dataset is known to go with training data elsewhere. Otherwise only intervals are refused, since one
            run seldom has every class.
    """
    assert recording.plan.sample
    for plan in recording.plan.sample.inputs.values():
        for name in plan.streams:
            labels = recording.opened[name].labels
            if labels is not None and not labels.classes_listed and (held_out or isinstance(labels, LabelledIntervals)):
                raise recording.plan.sources[name].error(
                    "classes",
                    "its class ids would follow from the names that happen to occur, and may differ from those of the "
                    f"training data; list all classes in their order there, as in classes: [{listing(labels.classes)}]. "
                    "If this is the training data, add split: train",
                )
