import numpy as np
import pytest

from sensorio.table.column import picked


@pytest.mark.parametrize("count", [100, 300_000], ids=["numpy", "kernel"])
@pytest.mark.parametrize(
    ("dtype", "fill"), [("f8", np.nan), ("f4", np.nan), ("i2", -7), ("u1", 0), ("?", False), ("u8", 0)]
)
def test_rows_that_are_not_found_take_the_filler(count, dtype, fill):
    random = np.random.default_rng(0)
    array, rows = random.integers(0, 100, count).astype(dtype), random.integers(-1, count, count)
    found = (rows >= 0) & (random.random(count) < 0.7)
    np.testing.assert_array_equal(picked(array, rows, found, fill), np.where(found, array[rows], fill), strict=True)
    np.testing.assert_array_equal(picked(array, None, found, fill), np.where(found, array, fill), strict=True)
