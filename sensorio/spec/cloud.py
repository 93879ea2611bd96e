"""The frozen model of what a cloud spec adds to a record spec."""

from __future__ import annotations

from dataclasses import dataclass, field

from sensorio.base.errors import Place
from sensorio.spec.structs import NOWHERE


@dataclass(frozen=True)
class PointTime:
    """The field with each point's time, the unit of its scaled value, and "stamp" or "epoch" for its zero."""

    field: str
    unit: str
    origin: str


@dataclass(frozen=True)
class Points:
    """What a record's fields mean in a cloud. `xyz` and each of `vectors` name three fields, or one of three numbers."""

    xyz: tuple[str, ...]
    frame: str | None = None
    vectors: tuple[tuple[str, ...], ...] | None = None
    time: PointTime | None = None


@dataclass(frozen=True)
class FixedTransform:
    """`matrix`, 4x4 and checked, maps points given in `source` into `target`."""

    source: str
    target: str
    matrix: tuple[tuple[float, ...], ...]
    place: Place = field(default=NOWHERE, compare=False)
