"""The fuzzer sees what it should, and a quick seeded run finds nothing."""

import pytest

from tests.fuzz import faults, planted
from tests.fuzz.cases import case
from tests.fuzz.runner import Fuzzer
from tests.fuzz.targets import TARGETS

CHECKED = ("pcd", "lzf", "ply")
"""Compiling all kernels again with checks is too slow for the suite, so the other targets run on the usual ones."""


def finds(fuzzer, folder, use, *arguments):
    case(use, {"data": b""}, *arguments).save(folder / "planted")
    return fuzzer.replay(folder / "planted").finds


def test_planted_overruns_are_found_though_the_cache_holds_unchecked_code(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kernels"))
    monkeypatch.delenv("NUMBA_BOUNDSCHECK", raising=False)
    with Fuzzer(tmp_path, checked=False) as fuzzer:
        assert not finds(fuzzer, tmp_path, planted.access, "index", 16)
    assert list(tmp_path.rglob("*.kernel"))
    with Fuzzer(tmp_path) as fuzzer:
        for kind, at in [*((kind, last + 1) for kind, last in planted.LAST.items()), ("load16", -1)]:
            assert not finds(fuzzer, tmp_path, planted.access, kind, planted.LAST[kind]), kind
            [found] = finds(fuzzer, tmp_path, planted.access, kind, at)
            assert found.startswith("IndexError"), kind


def test_each_guard_saves_a_find_that_replays(tmp_path):
    kinds = {
        "hang": "hang",
        "crash": "crash",
        "memory": "MemoryError",
        "hidden memory": "MemoryError",
        "key": "KeyError",
    }
    with Fuzzer(tmp_path, patience=0.3) as fuzzer:
        assert not finds(fuzzer, tmp_path, faults.fail, "refusal")
        for how, kind in kinds.items():
            [(found, saved)] = finds(fuzzer, tmp_path, faults.fail, how).items()
            assert found.startswith(kind)
            assert "faults.py" in (saved / ".find.txt").read_text()
        assert list(fuzzer.replay(saved).finds) == [found]


@pytest.mark.parametrize("checked", [True, False])
def test_a_quick_run_finds_nothing(tmp_path, checked):
    with Fuzzer(tmp_path, checked=checked) as fuzzer:
        for target in (name for name in TARGETS if (name in CHECKED) == checked):
            outcome = fuzzer.run(target, count=60 if checked else 8)
            assert not outcome.finds, [(saved, (saved / ".find.txt").read_text()) for saved in outcome.finds.values()]
            assert not outcome.refused, f"valid inputs of {target} are refused, so their mutants test little"
