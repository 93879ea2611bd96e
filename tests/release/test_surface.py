"""The public names, signatures, commands and keys are those of public.txt."""

import pytest

from tests.release import surface


def test_what_was_released_is_still_there_and_what_is_new_is_recorded():
    present, recorded = surface.present(), surface.recorded()
    assert not surface.broken(recorded, present), "this breaks the promise of docs/reference/compatibility.md"
    assert not set(present) - set(recorded), "if these are meant to be public, run: python -m tests.release.surface"


@pytest.mark.parametrize(
    ("new", "compatible"),
    [
        pytest.param("f(a, b=1, d=0, *, c=2, e=0)", True, id="new options"),
        pytest.param("f(a=0, b=1, c=2)", True, id="looser"),
        pytest.param("g(a, b=1, *, c=2)", False, id="removed"),
        pytest.param("f", False, id="no longer called"),
        pytest.param("f(x, b=1, *, c=2)", False, id="renamed"),
        pytest.param("f(a, d=0, b=1, *, c=2)", False, id="moved"),
        pytest.param("f(a, *, b=1, c=2)", False, id="by name only"),
        pytest.param("f(a, b=1, *, c=3)", False, id="another default"),
        pytest.param("f(a, b=1, *, c=2, d)", False, id="newly required"),
    ],
)
def test_a_change_is_judged_by_the_calls_that_it_breaks(new, compatible):
    assert (not surface.broken(["f(a, b=1, *, c=2)"], [new])) == compatible
