"""The fuzzer sees what it should."""

from tests.fuzz import faults, planted
from tests.fuzz.cases import case
from tests.fuzz.runner import Fuzzer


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
        "network": "crash",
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


def test_a_small_target_is_mutated_the_same_way_each_time(tmp_path):
    """`.ci/run` fuzzes every target. This one needs no kernel."""
    with Fuzzer(tmp_path) as fuzzer:
        outcome, again = (fuzzer.run("trajectories", count=30) for _ in range(2))
    assert outcome == again
    assert (outcome.finds, outcome.refused) == ({}, [])
    assert 4 < outcome.accepted < outcome.cases == 34
