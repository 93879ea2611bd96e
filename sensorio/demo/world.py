"""A simulated cart that shuttles along a warehouse aisle, and what a ray from it meets. This module does no I/O.

x runs along the aisle, y to the left and z up. Lengths are in metres, and times in true seconds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array

_STEP = 0.001
_HALL = ((-9, -3, 0), (7, 3, 3.5))
_CRATES = (
    ((0.5, 1.3, 0), (1.7, 2.5, 1.2)),
    ((2.0, -2.5, 0), (3.2, -1.3, 1.6)),
    ((3.8, 1.0, 0), (5.0, 2.4, 2.0)),
    ((5.4, -0.9, 0), (6.4, 0.2, 0.9)),
)
_COLOURS = np.array([(225, 222, 210), (220, 70, 50), (50, 110, 210), (240, 190, 40), (60, 170, 90)])
"""Of the hall, then of each crate."""
_LIGHT = np.array([1.0, 0.75, 0.55])
"""On a face across x, y and z."""


@dataclass(frozen=True)
class Motion:
    """The middle of the cart's axle at each of some times. Angles are in radians, to the left."""

    x: Array
    y: Array
    heading: Array
    speed: Array
    turn_rate: Array
    acceleration: Array


class Cart:
    """It rolls without slipping, at a speed and a heading that wander and never repeat."""

    def __init__(self, random: np.random.Generator, start: float, stop: float) -> None:
        self._times = times = np.arange(start, stop, _STEP)

        def wander(lowest: float, highest: float, spread: float) -> Array:
            rates = np.geomspace(lowest, highest, 9) * random.uniform(0.93, 1.07, 9)
            sizes = spread * np.sqrt(2 / (rates**-2).sum()) / rates
            return np.asarray(np.sin(2 * np.pi * (np.outer(times, rates) + random.random(9))) @ sizes)

        heading, speed = wander(0.6, 1.2, 0.05), np.gradient(wander(0.08, 0.45, 0.7), _STEP)
        x, y = (np.cumsum(speed * part(heading)) * _STEP for part in (np.cos, np.sin))
        rates = (np.gradient(values, _STEP) for values in (heading, speed))
        self._columns = (x - x.mean(), y - y.mean(), heading, speed, *rates)

    def at(self, times: Array) -> Motion:
        return Motion(*(np.interp(times, self._times, column) for column in self._columns))

    def look(self, time: float, mount: Array, rays: Array) -> tuple[Array, Array]:
        """Return the length and the RGB colour of (N, 3) unit rays from `mount`, both in the cart's axes."""
        now = self.at(np.asarray(time))
        cos, sin = np.cos(now.heading), np.sin(now.heading)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        with np.errstate(divide="ignore"):  # A ray along a face meets it at infinity.
            inverse = 1 / (turn @ rays.T).astype(np.float32)
        corners = (np.array([_HALL, *_CRATES]) - turn @ mount - (now.x, now.y, 0)).astype(np.float32)
        low, high = corners[:, 0, :, None] * inverse, corners[:, 1, :, None] * inverse
        entries, exits = np.minimum(low, high), np.maximum(low, high)
        entered, left = entries.max(axis=1), exits.min(axis=1)
        lengths = np.where((entered > 0) & (entered < left), entered, np.inf)
        lengths[0], entries[0] = left[0], exits[0]  # The hall is seen from inside.
        box, length = lengths.argmin(axis=0), lengths.min(axis=0)
        face = (entries[box, :, np.arange(len(rays))] == length[:, None]).argmax(axis=1)
        return length, (_COLOURS[:, None] * _LIGHT[:, None]).astype(np.uint8)[box, face]
