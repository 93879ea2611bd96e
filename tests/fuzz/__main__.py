"""Fuzz the parsers with numba's bounds checks on. Anything but a SensorioError is a find."""

import argparse
import math
import random
import sys
from pathlib import Path

from tests.fuzz.runner import ROOT, Fuzzer
from tests.fuzz.targets import TARGETS


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default all: {' '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, help="of processor time for each target; 10 unless there is a count")
    parser.add_argument("--count", type=int, help="mutants for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--output", type=Path, default=ROOT / "build" / "fuzz", help="where finds are saved")
    parser.add_argument("--replay", type=Path, nargs="+", help="the folders of finds to run again")
    given = parser.parse_args()
    if unknown := set(given.targets) - set(TARGETS):
        parser.error(f"there is no target {', '.join(sorted(unknown))}; choose from {' '.join(TARGETS)}")
    limits = {"count": given.count or math.inf, "seconds": given.seconds or (math.inf if given.count else 10)}
    print(f"seed {given.seed}", flush=True)
    failed = False
    with Fuzzer(given.output) as fuzzer:
        for name in given.replay or given.targets or TARGETS:
            outcome = fuzzer.replay(name) if given.replay else fuzzer.run(name, seed=given.seed, **limits)
            print(f"{name!s:14}{outcome.cases:8,} cases{outcome.accepted:8,} accepted{len(outcome.finds):4} finds")
            if outcome.refused:
                print(f"  these valid inputs were refused: {outcome.refused}")
            for kind, saved in outcome.finds.items():
                print((saved / ".find.txt").read_text() if given.replay else f"  {kind}: make fuzz REPLAY={saved}")
            sys.stdout.flush()
            failed |= bool(outcome.finds)
    return failed


if __name__ == "__main__":
    sys.exit(main())
