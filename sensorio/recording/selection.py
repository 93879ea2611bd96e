"""Choose which of a recording's instants become samples, and count those that do not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sensorio.base.errors import plural
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME
from sensorio.decode.arrays import Array
from sensorio.recording.sampler import Sampler, no_samples
from sensorio.recording.splits import SplitPlan, at_random, by_time

EXCLUDED, BETWEEN = "excluded", "between splits"
_BLOCK_STEPS = 1 << 19


@dataclass(frozen=True)
class Selection:
    """The outcome for one recording.

    Attributes:
        numbers: The rising numbers of the samples among the sampler's moments: all of them under None, and those of each split.
        dropped: How many were left out: as `EXCLUDED`, as `BETWEEN`, or as incomplete, by the first input that lacks a value.
        masked: How many were kept although they are incomplete, by input.
    """

    numbers: dict[str | None, Array]
    dropped: Counter[str]
    masked: Counter[str]


def incomplete_in(name: str) -> str:
    return f"incomplete in {name}"


def survey(sampler: Sampler, numbers: Array, dropped: Counter[str], masked: Counter[str]) -> tuple[Array, Array, Array]:
    """Give the numbers that become samples, and the earliest and latest time that each reads."""
    query = sampler.moments.query(numbers)
    earliest, latest, keep = query.time, query.time, np.ones(len(numbers), bool)
    lacking = {}
    for own in sampler.inputs:
        complete, first, last = own.survey(query)
        earliest, latest, lacking[own.name] = np.minimum(earliest, first), np.maximum(latest, last), ~complete
    if sampler.excluded and len(sampler.excluded[0]):
        keep = ~excluded(sampler, query.time, earliest, latest)
        dropped[EXCLUDED] += int(np.count_nonzero(~keep))
    for name, lacks in lacking.items():
        (dropped if sampler.incomplete == "drop" else masked)[incomplete_in(name)] += int(
            np.count_nonzero(lacks & keep)
        )
        keep &= ~lacks | (sampler.incomplete != "drop")
    return numbers[keep], earliest[keep], latest[keep]


def excluded(sampler: Sampler, times: Array, earliest: Array, latest: Array) -> Array:
    """Give True for each sample at `times` that touches an excluded interval, if it reads from `earliest` to `latest`."""
    if not sampler.excluded:
        return np.zeros(len(times), bool)
    shift = times - (times if sampler.shown is None else sampler.shown(times))
    return _touches(*sampler.excluded, earliest - shift, latest - shift)


def _touches(starts: Array, stops: Array, earliest: Array, latest: Array) -> Array:
    order = np.argsort(starts)
    reached = np.append(NO_TIME, np.maximum.accumulate(stops[order]))
    touches: Array = reached[np.searchsorted(starts[order], latest, side="right")] >= earliest
    return touches


def _candidates(sampler: Sampler) -> Iterator[Array]:
    size = 1 + _BLOCK_STEPS // max(own.steps for own in sampler.inputs)
    for part in blocks(-(-sampler.moments.count // sampler.stride), size):
        yield np.arange(part.start, part.stop) * sampler.stride


def select(sampler: Sampler, split: SplitPlan | None) -> Selection:
    """Work block by block, since a cached recording may have more samples than memory holds."""
    count, total = 0, -(-sampler.moments.count // sampler.stride)
    dropped, masked = Counter[str](), Counter[str]()
    timed = split is not None and split.by == "time"
    columns = [allocate(total, np.int64) for _ in range(3 if timed else 1)]
    for numbers in _candidates(sampler):
        kept = survey(sampler, numbers, dropped, masked)
        for column, values in zip(columns, kept, strict=False):
            column[count : count + len(values)] = values
        count += len(kept[0])
    if total and not count:
        raise no_samples(sampler, _why_none(sampler, total, dropped))
    chosen: dict[str | None, Array] = {None: columns[0][:count]}
    if timed and split and count:
        chosen |= _split(sampler, split, *(column[:count] for column in columns))
        dropped[BETWEEN] = count - sum(len(chosen[name]) for name in split.names)
    elif split and split.by == "random":
        chosen |= at_random(split, chosen[None])
    return Selection(chosen, +dropped, +masked)


def _split(
    sampler: Sampler, split: SplitPlan, numbers: Array, earliest: Array, latest: Array
) -> dict[str | None, Array]:
    firsts = np.minimum(split.cuts(len(numbers))[1:-1], len(numbers) - 1).astype(np.int64)
    borders = sampler.moments.query(numbers[firsts]).time.tolist()
    result, count = allocate(len(numbers), np.int64), 0
    chosen: dict[str | None, Array] = {}
    for name in split.names:
        first = count
        for part in blocks(len(numbers)):
            kept = numbers[part][by_time(split, earliest[part], latest[part], borders)[name]]
            result[count : count + len(kept)], count = kept, count + len(kept)
        chosen[name] = result[first:count]
    return chosen


def _why_none(sampler: Sampler, total: int, dropped: Counter[str]) -> str:
    worst = dropped.most_common(1)[0][0]
    for own in sampler.inputs:
        if worst == incomplete_in(own.name):
            share = (
                f"all {total:,}" if dropped[worst] == total else f"no sample is left: {dropped[worst]:,} of {total:,}"
            )
            masking = "write incomplete: mask" if sampler.name else "pass incomplete='mask'"
            return (
                f"{share} samples are incomplete in input '{own.name}': {own.why_incomplete()}. "
                f"Change its columns, window or within, or {masking}"
            )
    return f"no sample is left: {dropped[worst]:,} of {plural(total, 'sample')} touch an excluded interval; check 'exclude'"
