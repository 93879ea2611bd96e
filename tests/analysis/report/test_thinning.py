import numpy as np
import pytest

from sensorio.analysis.report.damage import MOST_PLACED, spread
from sensorio.analysis.report.traces import BUCKETS, TimeSteps, Trace
from sensorio.base.times import NO_TIME
from sensorio.table.log import Gaps


def thinned(values, size):
    trace = Trace()
    for start in range(0, len(values), size):
        part = values[start : start + size]
        trace.add(10 * np.arange(start, start + len(part)), part)
    return trace


@pytest.mark.parametrize("size", [997, 4096, 10**6])
def test_each_bucket_keeps_its_ends_its_extremes_and_a_dropout(size):
    values = np.random.default_rng(0).normal(size=100_003)
    values[[5, 70_001]], values[33_333], values[60_000:61_000] = (50, -60), np.inf, np.nan
    expected = set()
    for start in range(0, len(values), 256):
        bucket = list(enumerate(values[start : start + 256].tolist(), start))
        known = [(value, row) for row, value in bucket if value - value == 0]
        expected |= {bucket[0][0], bucket[-1][0], *[row for row, value in bucket if value - value != 0][:1]}
        expected |= {min(known)[1], max(known)[1]} if known else set()
    trace = thinned(values, size)
    assert trace.rows.tolist() == sorted(expected)
    assert len(expected) <= 5 * BUCKETS
    assert (trace.bounds, trace.missing) == ((-60, 50), 1001)
    assert (trace.times == 10 * trace.rows).all()


@pytest.mark.parametrize("size", [1000, 10**6])
def test_rate_and_jitter_leave_out_gaps_and_reboots(size):
    steps = np.random.default_rng(0).integers(9_990_000, 10_010_000, 9000)
    wild = steps.copy()
    wild[[2000, 5000]] = 3 * 10**9, -(20 * 10**9)
    times, timing = np.cumsum([1_772_352_000 * 10**9, *wild]), TimeSteps()
    for start in range(0, len(times), size):
        timing.add(times[start : start + size], start)
    usual = np.delete(steps, [2000, 5000])
    assert timing.ordinary(1) == pytest.approx((usual.mean(), usual.std()))
    found = {row: after - before for row, before, after in zip(*timing.long_steps(), strict=True)}
    assert (found[2001], found[5001]) == (3 * 10**9, -20 * 10**9)


def test_the_wildest_times_do_not_overflow():
    timing = TimeSteps()
    timing.add(np.array([NO_TIME + 1, NO_TIME, 2**63 - 1, NO_TIME + 1]), 0)
    assert timing.steps.values.tolist() == [2.0**64, -(2.0**64)]


def test_of_very_many_gaps_the_largest_of_each_stretch_are_placed():
    rows = np.array([(100 * n, 50 if n == 7777 else 1, 0) for n in range(10_000)])
    offsets = [own.gap.offset for own in spread(Gaps(rows, ["noise"]))]
    assert len(offsets) <= MOST_PLACED
    assert 777_700 in offsets
    assert offsets[-1] > 990_000
