"""What a recording says about one stream's clock. Durations and instants are integer nanoseconds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from sensorio.base.errors import AlignError, Place, Problem, SensorioError, SpecError


@dataclass(frozen=True)
class TimeSource:
    """A column of times. `unit` is the nanoseconds in one count, for a column of numbers that states none."""

    column: str
    unit: Fraction | None = None


@dataclass(frozen=True)
class FitPlan:
    """Pairs of device and host times: each row's time with its `host` column, or else `pairs`.

    Attributes:
        late: Host times are only ever late, so the line follows the earliest of them and not their middle.
        tolerance: How far the pairs may stray from the line.
    """

    host: TimeSource | None = None
    pairs: tuple[tuple[int, int], ...] = field(default=(), repr=False)
    late: bool = True
    tolerance: int | None = None


@dataclass(frozen=True)
class LikePlan:
    """Another stream that saw the same motion, and the arguments of `estimate_clock`."""

    stream: str
    columns: tuple[str, ...]
    reference_columns: tuple[str, ...] | None = None
    max_shift: int | None = None
    drift: bool = True
    tolerance: int | None = None


@dataclass(frozen=True)
class ClockPlan:
    """The keys of a stream's `clock`. The default changes nothing.

    Attributes:
        zero: When the counter read 0, for each segment.
        drift: Parts per million that are added, for all segments or for each.
        same_as: Another stream that the same clock stamped, whose correction this one takes.
        reboot: The longest step back that is no reboot. None for the default rule.
        segment: The only one to keep, counted from 1.
        received: False to ignore a column of that name.
        places: Where each key was written.
    """

    name: str | None = None
    zero: tuple[int, ...] = ()
    shift: int = 0
    drift: tuple[float, ...] = ()
    latency: int = 0
    received: TimeSource | bool = True
    zone: str | None = None
    week: int | None = None
    wrap: Fraction | None = None
    fit: FitPlan | None = None
    like: LikePlan | None = None
    same_as: str | None = None
    reboot: int | None = None
    segment: int | None = None
    unsorted: str | None = None
    duplicates: str = "keep"
    place: Place | None = field(default=None, compare=False)
    places: Mapping[str, Place] = field(default_factory=dict, compare=False, repr=False)

    @property
    def relates(self) -> bool:
        """Whether it says how the stream's times relate to those of others."""
        return bool(
            self.name or self.zero or self.fit or self.like or self.same_as or self.shift or "shift" in self.places
        )

    def spec_error(self, key: str, message: str) -> SensorioError:
        """Make the error for a key that cannot be used, whatever the rows hold."""
        place = self.places.get(key, self.place)
        return SpecError.at(place, message) if place else AlignError(message)

    def misfit(self, key: str, message: str) -> AlignError:
        """Make the error for rows that do not bear out a key."""
        place = self.places.get(key, self.place)
        return AlignError(str(Problem(place, message)) if place else message)
