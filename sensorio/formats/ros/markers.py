"""Mark as missing what the definitions in sensor_msgs say is no value, also where another message includes them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from sensorio.base.arrays import Array
from sensorio.formats.ros.layout import TableLayout
from sensorio.formats.ros.messages import Messages
from sensorio.table.column import Column


@dataclass(frozen=True)
class MissingRule:
    """The fields in `targets` have no value in the rows where `test` holds for the fields in `sources`."""

    targets: tuple[str, ...]
    sources: tuple[str, ...]
    test: Callable[..., Array]


def _no_estimate(covariance: Array) -> Array:
    return np.asarray(covariance.reshape(len(covariance), -1)[:, 0] == -1)


def _all_zero(values: Array) -> Array:
    rows = values.reshape(len(values), -1)
    return np.asarray(~rows.any(axis=1) if rows.any() else np.ones(len(rows), bool))


def _out_of_range(distance: Array, least: Array, most: Array) -> Array:
    """Infinities stay, since they tell too near from too far. Limits that were never set rule nothing out."""
    return np.asarray(((distance < least) | (distance > most)) & np.isfinite(distance) & (least < most))


def _unknown_if_zero(name: str) -> MissingRule:
    return MissingRule((name,), (name,), _all_zero)


def _imu_markers(name: str) -> list[MissingRule]:
    covariance = f"{name}_covariance"
    return [MissingRule((name,), (covariance,), _no_estimate), _unknown_if_zero(covariance)]


_POSITION = ("latitude", "longitude", "altitude", "position_covariance")
_MARKERS = {
    "sensor_msgs/msg/Imu": [
        *_imu_markers("orientation"),
        *_imu_markers("angular_velocity"),
        *_imu_markers("linear_acceleration"),
    ],
    "sensor_msgs/msg/NavSatFix": [
        MissingRule(_POSITION, ("status.status",), lambda status: status < 0),
        _unknown_if_zero("position_covariance"),
    ],
    "sensor_msgs/msg/MagneticField": [_unknown_if_zero("magnetic_field_covariance")],
    "sensor_msgs/msg/Range": [
        MissingRule(("range",), ("range", "min_range", "max_range"), _out_of_range),
        _unknown_if_zero("variance"),
    ],
    "sensor_msgs/msg/FluidPressure": [_unknown_if_zero("variance")],
    "sensor_msgs/msg/Illuminance": [_unknown_if_zero("variance")],
    "sensor_msgs/msg/RelativeHumidity": [_unknown_if_zero("variance")],
    "sensor_msgs/msg/Temperature": [_unknown_if_zero("variance")],
}
_SCAN = "sensor_msgs/msg/LaserScan"
_SCAN_LIMITS = ("range_min", "range_max")


def marked_columns(
    messages: Messages, plan: TableLayout, names: list[str], parent: TableLayout | None
) -> dict[str, Column]:
    """Read the named columns of a table. `parent` is the table that it is a child of."""
    columns = messages.columns(plan, names)
    for kind, prefix in plan.types:
        for marker in _MARKERS.get(kind, ()):
            starts = tuple(f"{prefix}{target}." for target in marker.targets)
            targets = [name for name in names if f"{name}.".startswith(starts)]
            sources = [prefix + source for source in marker.sources]
            if targets and (values := _numbers(messages, plan, sources, columns)):
                _mask(columns, targets, marker.test(*values))
    if parent and "ranges" in columns and columns["ranges"].kind == "number":
        for kind, prefix in parent.types:
            is_scan = kind == _SCAN and plan.suffix == f"{parent.suffix}.{prefix}ranges"
            if is_scan and (limits := _numbers(messages, parent, [prefix + name for name in _SCAN_LIMITS], {})):
                counts = messages.marks(plan.step)[1]
                least, most = (np.repeat(limit, counts) for limit in limits)
                _mask(columns, ["ranges"], _out_of_range(columns["ranges"].raw, least, most))
    return columns


def _numbers(messages: Messages, plan: TableLayout, names: list[str], known: dict[str, Column]) -> list[Array] | None:
    """Return stored values, or None if there are none: a bag is free to define a standard type otherwise."""
    if not all(name in plan.values and plan.values[name].kind == "number" for name in names):
        return None
    columns = known | messages.columns(plan, [name for name in names if name not in known])
    return [columns[name].raw for name in names] if columns[names[0]].raw.size else None


def _mask(columns: dict[str, Column], names: list[str], absent: Array) -> None:
    if not absent.any():
        return
    for name in names:
        present = columns[name].present
        columns[name] = replace(columns[name], present=~absent if present is None else present & ~absent)
