import numpy as np
import pytest

from sensorio import AlignError, SensorioError, Table
from sensorio.alignment.estimate import estimate_clock
from tests.alignment.motions import EPOCH, RELATED, UNSUPPORTED, error, motion, planted

T = np.arange(3000) / 100
WAVES = motion(np.random.default_rng(0), "scalar", 5)


def table(values, seconds=T, clock=None, start=0):
    return Table.from_columns({"v": values}, time=start + np.rint(seconds * 1e9).astype(np.int64), clock=clock)


@pytest.mark.parametrize("kind", RELATED)
def test_planted_clock_is_found_within_a_tenth_of_a_period(kind):
    errors = [each for seed in range(5) if (each := error(seed, kind)) is not None]
    assert len(errors) >= 4
    assert max(errors) < 0.1


@pytest.mark.parametrize("kind", UNSUPPORTED)
def test_signals_that_support_no_estimate_are_refused(kind):
    assert [error(seed, kind) for seed in range(3)] == [None] * 3


def test_a_counter_is_placed_among_dates_and_prints_its_line():
    found = estimate_clock(
        table(WAVES(T + 3.2137), clock="boot"), table(WAVES(T), clock="utc", start=EPOCH), columns="v", drift=False
    )
    assert abs(found.shift - EPOCH - 3_213_700_000) < 100_000
    assert found.confidence > 0.99
    assert str(found).startswith("clock: {shift: 1772352003.213")
    assert ", name: utc}  # to within" in str(found)


def test_a_periodic_motion_is_enough_when_max_shift_is_under_half_its_period():
    found = estimate_clock(table(np.sin(3 * (T + 0.2))), table(np.sin(3 * T)), columns="v", max_shift="0.5s")
    assert abs(found.shift - 200_000_000) < 1_000_000


def test_tolerance_decides_on_an_uncertain_estimate():
    own, reference, _, _ = planted(0, "axes")
    with pytest.raises(AlignError, match="uncertain by"):
        estimate_clock(own, reference, columns="v", tolerance="1us")


@pytest.mark.parametrize(
    ("own", "options", "message"),
    [
        pytest.param(table(np.full(3000, 9.81)), {}, "flat in v", id="flat"),
        pytest.param(table(np.full(3000, np.nan)), {}, "has 0 rows", id="missing"),
        pytest.param(table(T[:5], T[:5]), {}, "has 5 rows", id="short"),
        pytest.param(table(T[:0], T[:0]), {}, "has 0 rows", id="empty"),
        pytest.param(table(T), {}, "unrelated", id="ramp"),
        pytest.param(table(WAVES(T), T * 1000), {}, "unrelated", id="wrong-unit"),
        pytest.param(table(WAVES(T + 1.02)), {"max_shift": "1s"}, "edge of the search", id="edge"),
        pytest.param(table(WAVES(T), start=EPOCH), {"max_shift": "1s"}, "Raise max_shift", id="apart"),
        pytest.param(table(np.array(["a"] * 3000)), {}, "holds text", id="text"),
        pytest.param(Table.from_columns({"v": T}), {}, "with a time", id="untimed"),
    ],
)
def test_refusal_names_its_cause(own, options, message):
    with pytest.raises(SensorioError, match=message):
        estimate_clock(own, table(WAVES(T)), columns="v", **options)
