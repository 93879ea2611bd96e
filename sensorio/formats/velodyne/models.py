"""Where and when the lasers of each Velodyne model fire, and which model sent a capture."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DecodeError, UsageError, warn
from sensorio.formats.velodyne.kernels import BLOCKS, CHANNELS, TURN
from sensorio.spec.load.api import load_spec

_TOP_SPEED = 30 * TURN / 1e9
"""Hundredths of a degree in a nanosecond, at one and a half times the highest setting."""
_VLP32C_PERIOD = 663.552
_SUPPORTED = "only the VLP-16 and HDL-32E are read"


@dataclass(frozen=True)
class LidarModel:
    """Times are in nanoseconds.

    Attributes:
        elevations: Degrees, for each laser in firing order.
        focus: Metres from the axis at which the beams cross the sensor's level plane.
        firing_time: From one firing of all the lasers to the next.
        laser_time: From one laser to the next.
    """

    name: str
    elevations: tuple[float, ...]
    focus: float
    firing_time: int
    laser_time: int

    @property
    def block_time(self) -> int:
        return self.firing_time * CHANNELS // len(self.elevations)

    @property
    def largest_step(self) -> int:
        """The most hundredths of a degree that it can turn in one block."""
        return round(_TOP_SPEED * self.block_time)


MODELS = {
    model.name: model
    for model in (
        LidarModel("VLP-16", tuple(k if k % 2 else k - 15 for k in range(16)), 0.04191, 55296, 2304),
        LidarModel(
            "HDL-32E", tuple(round((k // 2 + k % 2 * 16 - 23) * 4 / 3, 2) for k in range(32)), 0.02895, 46080, 1152
        ),
    )
}
_ALIASES = {"vlp16": "VLP-16", "puck": "VLP-16", "pucklite": "VLP-16", "hdl32e": "HDL-32E", "hdl32": "HDL-32E"}


def named_model(name: str) -> LidarModel:
    key = re.sub(r"[-_ ]", "", str(name).lower())
    if key not in _ALIASES:
        raise UsageError(f"model is {name!r}, and {_SUPPORTED}; give 'VLP-16' or 'HDL-32E', or leave it out")
    return MODELS[_ALIASES[key]]


@functools.cache
def channel_table(model: LidarModel) -> Array:
    """Return the kernel's table, with a row for each of a block's channels."""
    firing, laser = np.divmod(np.arange(CHANNELS), len(model.elevations))
    elevation = np.radians(model.elevations)[laser]
    delay = firing * model.firing_time + laser * model.laser_time
    metres = float(load_spec("velodyne").record.struct.leaves["blocks.returns.distance"].field.meaning.scale or 1)
    ring = np.argsort(np.argsort(model.elevations))[laser]
    across = metres * np.cos(elevation)
    up = metres * np.sin(elevation)
    height = -model.focus * np.tan(elevation)
    return np.column_stack([across, up, height, delay / model.block_time, delay, ring])


@functools.cache
def azimuth_table() -> Array:
    """Return x and y for each azimuth. Azimuths run clockwise, and those within a block may pass a whole turn."""
    angles = np.arange(TURN + max(model.largest_step for model in MODELS.values()) + 1) * (2 * np.pi / TURN)
    return np.column_stack([np.cos(angles), -np.sin(angles)]).astype(np.float32)


def identify(given: LidarModel | None, stamps: Array, dual: Array, products: Array, file: str) -> LidarModel:
    """Identify the model. The packet rate is set by the hardware, so it outweighs the product byte and the caller."""
    period = _period(stamps, dual)
    fitting = [model for model in MODELS.values() if period and _fits(model, period)]
    rate = f"its packets hold {period or 0:,} us of firings each"
    if period and abs(period - _VLP32C_PERIOD) < 3:
        raise DecodeError(f"{rate}, as those of a VLP-32C do, and {_SUPPORTED}", file=file)
    if given and fitting and given not in fitting:
        raise DecodeError(
            f"this is no {given.name}: {rate}, as those of a {fitting[0].name} do; leave out model=", file=file
        )
    stated = _stated_model(products)
    if stated and stated not in MODELS:
        problem = f"its packets say that the sensor is {stated}"
        if not given:
            raise DecodeError(f"{problem}, and {_SUPPORTED}; if they are wrong, pass model=", file=file)
        warn(f"{file}: {problem}. Read as a {given.name}, its points are wrong unless it has the same lasers.")
    model = given or (fitting[0] if len(fitting) == 1 else MODELS.get(stated or ""))
    if model is None:
        raise DecodeError(
            "neither the packets' rate nor their product byte tells the sensor; pass model='VLP-16' or 'HDL-32E'",
            file=file,
        )
    if period and not fitting:
        usual = BLOCKS * model.block_time // 1000
        warn(f"{file}: {rate}, not the {usual:,} us of a {model.name}. Check the model, and distrust the times.")
    return model


def _period(stamps: Array, dual: Array) -> int | None:
    """Return the usual microseconds between packets, as they would be with single returns."""
    steps = np.diff(stamps.astype(np.int64)) << dual[:-1]
    values, counts = np.unique(steps[steps > 0], return_counts=True)
    return int(values[counts.argmax()]) if len(values) else None


def _fits(model: LidarModel, period: int) -> bool:
    """A capture may hold only every second or third packet."""
    model_period = BLOCKS * model.block_time / 1000
    packets = period / model_period
    return 1 <= round(packets) <= 8 and abs(packets - round(packets)) * model_period < 3


def _stated_model(products: Array) -> str | None:
    """Old firmware has a zero here, or status bytes that change from packet to packet."""
    counts = np.bincount(products)
    code = int(counts.argmax())
    if not code or counts[code] < 0.9 * len(products):
        return None
    names = dict(load_spec("velodyne").record.struct.leaves["product_id"].field.meaning.enum)
    name = names.get(code, f"product {code:#04x}")
    return name if name in MODELS or code not in names else f"a {name}"
