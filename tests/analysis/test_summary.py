"""The typical rate of a table, whatever else its times hold."""

import numpy as np
import pytest

import sensorio
from sensorio.analysis.summary import summarise

SPEC = sensorio.parse_spec(
    "{sensorio: 1, name: x, endian: little, layout: packed, fields: [t: {type: i64, unit: ms, missing: -1}], time: t}"
)
YEAR = 365 * 86_400_000
STEADY = np.arange(0, 10_000, 10)
EVENTS = np.cumsum(np.tile([1, 9, 90], 100))


@pytest.mark.parametrize(
    ("milliseconds", "rate"),
    [
        pytest.param(STEADY, 100, id="steady"),
        pytest.param(np.r_[0, 10, 20, YEAR + STEADY[:46]], 100, id="clock-is-set-late"),
        pytest.param(np.r_[0, YEAR + STEADY[:3]], 100, id="four-rows"),
        pytest.param(np.r_[STEADY, STEADY, STEADY], 100, id="reboots"),
        pytest.param(np.concatenate([STEADY + day * 86_400_000 for day in range(10)]), 100, id="daily-runs"),
        pytest.param(STEADY[np.arange(1000) % 20 > 0], 100, id="lost-rows"),
        pytest.param(np.where(np.arange(1000) % 2, -1, STEADY), 100, id="missing-times"),
        pytest.param(np.r_[np.zeros(500, int), STEADY], 100, id="clock-stands-at-first"),
        pytest.param(STEADY // 1000 * 1000, 100, id="whole-seconds"),
        pytest.param(np.arange(2001) * 105 // 100, 1000 / 1.05, id="step-of-about-one-tick"),
        pytest.param(np.r_[0, EVENTS, YEAR], 30, id="events-and-a-wild-time"),
        pytest.param(np.r_[(np.arange(20)[:, None] * 1000 + np.arange(50)).ravel(), 20_000], 50, id="bursts"),
        pytest.param(np.r_[np.column_stack([STEADY, STEADY + 5000]).ravel(), 10_000], 200, id="two-senders"),
        pytest.param(np.full(5, 7), None, id="one-time"),
    ],
)
@pytest.mark.parametrize("rows_in_a_part", [7, 100_000])
def test_typical_rate(milliseconds, rate, rows_in_a_part):
    data = milliseconds.astype("<i8")
    parts = (
        sensorio.read(data[at : at + rows_in_a_part].tobytes(), SPEC) for at in range(0, len(data), rows_in_a_part)
    )
    assert summarise(parts, SPEC)["x"].rate == (rate and pytest.approx(rate, rel=1e-3))
