"""Timing and printing for the benchmarks. Every figure is a ratio to a peer that ran in the same process."""

import gc
import time

MB = 1e6
SIZE = 200_000_000


def best_times(*works, rounds=7):
    """Run the works in turn, round after round, and give each one's shortest time. Freeing the result is not timed."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            gc.collect()
            gc.disable()  # It would slow the peers that make many objects.
            start = time.perf_counter()
            result = work()
            best[index] = min(best[index], time.perf_counter() - start)
            gc.enable()
            del result
    return best


def speed(size, work, rounds=7):
    """Give MB/s."""
    return size / MB / best_times(work, rounds=rounds)[0]


def row(work, figure, peer="", result="", target="", met=None):
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{work:<44} {figure:>14}  {peer:<50} {result:>8}  {target:<12} {verdict}", flush=True)


def compare(work, ours, peer, theirs, target=None):
    """Print two speeds in MB/s and their ratio."""
    ratio = ours / theirs
    figures = (
        f"{ours:,.0f} MB/s",
        f"{peer} {theirs:,.{0 if theirs > 20 else 2}f} MB/s",
        f"{ratio:,.{2 if ratio < 100 else 0}f}x",
    )
    row(work, *figures, f">= {target}x" if target else "", ratio >= target if target else None)
