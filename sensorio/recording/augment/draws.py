"""Random numbers that are a function of a key and a counter, so that no sample depends on which others were made."""

from __future__ import annotations

import zlib

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UsageError

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


def whole_number(value: object, what: str) -> int:
    """Check a seed, an epoch or an index."""
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise UsageError(f"{what} is {value!r}; give a whole number from 0")
    return int(value)


def _mixed(values: Array) -> Array:
    """Scramble uint64 in place, as SplitMix64 does."""
    for shift, factor in _ROUNDS:
        values ^= values >> shift
        values *= factor
    values ^= values >> np.uint64(31)
    return values


def branch(keys: Array, part: int | str | Array) -> Array:
    """Return other keys for each `part`, whose numbers are unrelated to those of `keys`."""
    part = zlib.crc32(part.encode(errors="replace")) if isinstance(part, str) else part
    return _mixed(_mixed(keys + _STRIDE) ^ np.asarray(part).astype(np.uint64))


def sample_keys(seed: int, epoch: int, indices: Array) -> Array:
    return branch(branch(np.array([seed], np.uint64), epoch), indices)


def _bits(keys: Array, count: int) -> Array:
    return _mixed(keys[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _STRIDE)


def uniforms(keys: Array, count: int) -> Array:
    """Return (key, count) from 0 up to 1."""
    return np.asarray((_bits(keys, count) >> np.uint64(11)) * 2.0**-53)


def normals(keys: Array, count: int) -> Array:
    """Return (key, count) float32 of mean 0 and deviation 1, by Box and Muller's method."""
    halves = _bits(keys, (count + 1) // 2).view(np.uint32)
    radii = np.sqrt(-2 * np.log((halves[:, ::2].astype(np.float32) + 0.5) * np.float32(2.0**-32)))
    angles = halves[:, 1::2].astype(np.float32) * np.float32(2 * np.pi / 2**32)
    return np.hstack([radii * np.cos(angles), radii * np.sin(angles)])[:, :count]


def between(span: tuple[float, float], share: float) -> float:
    return span[0] + (span[1] - span[0]) * share


def between_ratios(span: tuple[float, float], share: float) -> float:
    """Make a ratio as likely as its inverse."""
    return float(span[0] * (span[1] / span[0]) ** share)
