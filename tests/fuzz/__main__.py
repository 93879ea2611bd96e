"""Fuzz the parsers with numba's bounds checks on. Anything but a SensorioError is a find."""

import argparse
import collections
import contextlib
import math
import random
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.runner import PATIENCE, ROOT, Fuzzer
from tests.fuzz.targets import TARGETS


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default all: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, help="of processor time for each target; 10 unless there is a count")
    parser.add_argument("--count", type=int, help="mutants for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--jobs", type=int, default=1, help="targets to run at once")
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds of processor time for one case")
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "fuzz", help="where finds are saved")
    parser.add_argument("--replay", type=Path, nargs="+", help="the folders of finds to run again")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}; choose from {' '.join(TARGETS)}")
    limits = {"count": given.count or math.inf, "seconds": given.seconds or (math.inf if given.count else 10)}
    print(f"seed {given.seed}", flush=True)
    waiting, showing = collections.deque(given.replay or given.targets or TARGETS), threading.Lock()

    def work(_):
        # A case depends only on its target, seed and number, so it does not matter which child gets a target.
        failed = False
        with Fuzzer(given.output, patience=given.patience) as fuzzer:
            for name in _taken(waiting):
                outcome = fuzzer.replay(name) if given.replay else fuzzer.run(name, seed=given.seed, **limits)
                with showing:
                    _show(name, outcome)
                failed |= bool(outcome.finds or outcome.refused)
        return failed

    jobs = 1 if given.replay else given.jobs
    with ThreadPoolExecutor(jobs) as pool:
        try:
            return any(list(pool.map(work, range(jobs))))
        finally:
            waiting.clear()


def _taken(waiting):
    with contextlib.suppress(IndexError):
        while True:
            yield waiting.popleft()


def _show(name, outcome):
    print(f"{name!s:14}{outcome.cases:8,} cases{outcome.accepted:8,} accepted{len(outcome.finds):4} finds")
    if outcome.refused:
        print(f"  these valid inputs were refused, so their mutants test little: {outcome.refused}")
    for saved in outcome.finds.values():
        print(f"  make fuzz REPLAY={saved}\n{textwrap.indent((saved / '.find.txt').read_text(), '    ')}")
    sys.stdout.flush()


if __name__ == "__main__":
    sys.exit(main())
