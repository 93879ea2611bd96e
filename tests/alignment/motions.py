"""Pairs of streams that saw one made-up motion, with a planted shift and drift.

`python -m tests.alignment.motions 200` measures `estimate_clock` on that many seeds of each kind.
"""

import sys

import numpy as np

from sensorio import AlignError, Table
from sensorio.alignment.estimate import estimate_clock

EPOCH = 1_772_352_000 * 10**9
RELATED = ("scalar", "axes", "frames", "bursts")
UNSUPPORTED = ("unrelated", "walks", "periodic", "outside")


def motion(rng, kind, top):
    """Give a function from seconds to three channels, with nothing faster than `top` hertz."""
    if kind == "walks":
        steps = rng.normal(size=(3, 20_000)).cumsum(axis=1) / 50
        return lambda t: np.stack([np.interp(t, np.linspace(-20, 200, 20_000), row) for row in steps], axis=1)
    rates = rng.uniform(0.1, 1, (3, 24)) * top
    if kind == "periodic":
        rates = np.tile(np.arange(1, 4) * rng.uniform(0.2, 0.33) * top, (3, 1))
    phases = rng.uniform(0, 7, rates.shape)

    def at(t):
        values = np.sin(2 * np.pi * rates * t[:, None, None] + phases).sum(axis=2) / np.sqrt(rates.shape[1] / 2)
        return values * (2 * np.maximum(np.sin(t / 2), 0) ** 2)[:, None] if kind == "bursts" else values

    return at


def planted(seed, kind):
    """Give a table, its reference, the true time of each of the table's rows, and the slower period in nanoseconds."""
    rng = np.random.default_rng([seed, *kind.encode()])
    rates = rng.choice([10, 30, 50, 100, 200], 2)
    length, noise, top = rng.uniform(30, 90), rng.uniform(0.01, 0.2), min(rates) * rng.uniform(0.05, 0.25)
    motions = [motion(rng, kind, top)] * 2
    if kind in ("unrelated", "walks"):
        motions[1] = motion(rng, kind, top)
    shift = rng.choice([-1, 1]) * rng.uniform(*((5.2, 8) if kind == "outside" else (0, 4.5)))
    drift, streams = rng.uniform(-300e-6, 300e-6), []
    for rate, seen in zip(rates, motions, strict=True):
        count, gap = int(length * rate), rng.uniform(0, length)
        t = rng.uniform(0, 2) + (np.arange(count) + rng.uniform(-0.2, 0.2, count)) / rate
        t = t[(rng.random(count) > 0.02) & (abs(t - gap) > 1)]
        streams.append((t, seen(t) + rng.normal(0, noise, (len(t), 3))))
    (t, own), (reference_t, other) = streams
    if kind == "frames":  # A frame that keeps turning leaves only the length in common.
        own = own[:, ::-1]
        turned = (own[:, 0] + 1j * own[:, 1]) * np.exp(1j * t)
        tilted = (turned.imag + 1j * own[:, 2]) * np.exp(0.7j * t)
        own = np.stack([turned.real, tilted.real, tilted.imag], axis=1) * 57.3
    elif kind == "axes" or (kind in UNSUPPORTED and seed % 2):
        own = own[:, rng.permutation(3)] * rng.choice([-57.3, 57.3], 3) + rng.normal(0, 20, 3)
    else:
        own, other = own[:, 0] * rng.choice([-3, 0.01]) + 5, other[:, 0]
    true, stamps, reference_stamps = (
        EPOCH + np.rint(x * 1e9).astype(np.int64) for x in (t, t[0] - shift + (t - t[0]) / (1 + drift), reference_t)
    )
    table = Table.from_columns({"v": own}, time=stamps, clock="utc")
    return table, Table.from_columns({"v": other}, time=reference_stamps, clock="utc"), true, 1e9 / min(rates)


def error(seed, kind):
    """Give the worst error across the span, in periods of the slower stream, or None for a refusal."""
    table, reference, true, period = planted(seed, kind)
    try:
        found = estimate_clock(table, reference, columns="v", max_shift="5s")
    except AlignError:
        return None
    return abs(table.time + found.shift - true + found.drift * 1e-6 * (table.time - table.time[0])).max() / period


if __name__ == "__main__":
    for kind in (*RELATED, *UNSUPPORTED):
        errors = [error(seed, kind) for seed in range(int(sys.argv[1]))]
        accepted = np.array([each for each in errors if each is not None])
        sys.stdout.write(
            f"{kind}: {len(errors) - len(accepted)} refused, {len(accepted)} accepted, {(accepted > 0.1).sum()} of them "
            f"off by more than a tenth of a period; worst {accepted.max(initial=0):.3f}\n"
        )
