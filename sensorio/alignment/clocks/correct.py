"""Correct one stream's times: wraps, reboots, zone or week, then `zero` or `fit`, then `shift` and `drift`.

A fit is a line through pairs of device and host times, in spite of delays and outliers. It only finds the constants that
the user could have written, so the same arithmetic applies both.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from sensorio.alignment.clocks.arrivals import column_times
from sensorio.alignment.clocks.plan import ClockPlan, FitPlan
from sensorio.alignment.clocks.scales import (
    ABSOLUTE,
    DATES,
    WEEK,
    converted,
    drifted,
    first_timed,
    format_exact_duration,
    is_dated,
    local_to_utc,
)
from sensorio.alignment.clocks.segments import (
    FileStarts,
    Segment,
    describe_reboot,
    find_segments,
    refuse_overlap,
    rewrapped,
    runs_of_files,
    unwrapped,
)
from sensorio.base.arrays import Array
from sensorio.base.errors import AlignError, plural
from sensorio.base.gps_time import GPS_EPOCH, gps_to_utc
from sensorio.base.mapped import allocate, blocks
from sensorio.base.times import NO_TIME, SECOND, format_duration, format_time
from sensorio.spec.messages import NEVER, Wrap
from sensorio.table.table import Table

MAX_PAIRS = 1 << 18
_MAX_RATE = 0.02
"""An uncalibrated RC oscillator is this far off. More means a wrong unit or column."""
_BINS, _BIN_PAIRS = 48, 8
_BINNED_TOLERANCE, _SINGLE_TOLERANCE = 5e6, 20e6


@dataclass(frozen=True)
class SegmentedStream:
    """A stream's times in file order, unwrapped and cut at reboots, with the plan that is still to be applied.

    Attributes:
        clock: The clock that the plan leads to.
        segments: Those that are kept. The plan's `zero` and `drift` have none or one entry for each.
    """

    name: str
    table: Table
    plan: ClockPlan
    times: Array
    clock: str | None
    segments: tuple[Segment, ...]

    def origin(self, segment: Segment) -> int:
        """Return the reading from which drift counts: 0 with `zero`, and otherwise that of the first row."""
        row = first_timed(self.times, segment.start, segment.stop)
        return segment.base if self.plan.zero or row is None else int(self.times[row])

    def corrected(self, spacing: int = 0) -> Array:
        """Apply the plan, and move each segment `spacing` further than the last. Other rows are left undefined."""
        plan = self.plan
        offsets = [
            (plan.zero[index] if plan.zero else 0) + plan.shift + index * spacing - segment.base
            for index, segment in enumerate(self.segments)
        ]
        if not any(offsets) and not any(plan.drift):
            return self.times
        result = allocate(len(self.times), np.int64)
        for index, (segment, offset) in enumerate(zip(self.segments, offsets, strict=True)):
            source, target = (array[segment.start : segment.stop] for array in (self.times, result))
            origin = self.origin(segment)
            for part in blocks(len(source)):
                known = source[part] != NO_TIME
                times = np.where(known, source[part], origin)
                if max(abs(offset), abs(int(times.min()) + offset), abs(int(times.max()) + offset)) >= 2**63 * 0.9:
                    raise plan.misfit("zero", f"that puts '{self.name}' centuries away; check its unit, zero and shift")
                drift = drifted(times - origin, plan.drift[index]) if plan.drift else 0
                target[part] = np.where(known, times + offset + drift, NO_TIME)
        return result

    def constants(self) -> str:
        """Spell the keys that take the place of a fit or an estimate."""
        plan = self.plan
        zeros = [f'"{format_time(z, "utc")}"' if self.clock == "utc" else format_exact_duration(z) for z in plan.zero]
        keys = {
            "zero": zeros,
            "shift": [format_exact_duration(plan.shift)] if plan.shift else [],
            "drift": [f"{drift:.6f}".rstrip("0").rstrip(".") for drift in plan.drift],
            "name": [self.clock] if self.clock and plan.name and not (zeros and self.clock == "utc") else [],
        }
        return ", ".join(
            f"{key}: {values[0] if len(values) == 1 else '[' + ', '.join(values) + ']'}"
            for key, values in keys.items()
            if values
        )


def segment_stream(
    name: str, table: Table, plan: ClockPlan, wrap: int | None, files: FileStarts, notes: list[str], *, live: bool
) -> SegmentedStream:
    """Do all that needs no other stream. `wrap` is the period that the table's spec has already unwrapped."""
    times = table.time
    if times is None or times.dtype != np.int64 or times.shape != (len(table),):
        raise AlignError(
            f"'{name}' needs a time of one int64 of nanoseconds a row; give it 'time', or match it by index"
        )
    if plan.wrap and wrap:
        raise plan.spec_error("wrap", f"the spec of '{name}' already unwraps its time; remove one 'wrap'")
    weekly = plan.week is not None or "gps-week" in (table.clock, plan.name)
    period = plan.wrap or (Fraction(WEEK) if weekly and not wrap else None)
    if period:
        longest_gap = NEVER if weekly or plan.zone or table.clock in ABSOLUTE else plan.reboot
        times = unwrapped(times, Wrap((period,), longest_gap))
        wrap = round(period)
    elif wrap and plan.reboot is not None:
        times = rewrapped(times, wrap, plan.reboot)
    times, clock = _on_named_clock(name, times, table.clock, plan)
    dated = weekly or plan.zone or is_dated(times, table.clock)
    if plan.zero and (table.clock in ABSOLUTE or weekly):
        raise plan.spec_error(
            "zero", f"'{name}' is on {table.clock or 'gps'}, not on a counter; correct it with 'shift'"
        )
    segments = [Segment(0, len(times))]
    if plan.reboot != NEVER and (plan.reboot is not None or not dated):
        segments = find_segments(name, times, plan, wrap, live=live)
        if not dated:
            segments = runs_of_files(times, segments, files, wrap)
    if len(segments) > 1:
        notes.append(f"'{name}': {plural(len(segments) - 1, 'reboot')}, first {describe_reboot(times, segments[1])}")
    stream = SegmentedStream(name, table, plan, times, clock, tuple(segments))
    kept = _kept(stream, live=live)
    refuse_overlap(name, times, _chosen(stream, kept), files, plan)
    if plan.fit:
        return _fitted(stream, kept, notes, absolute=bool(dated) and len(segments) == 1)
    zero, drift = (_per_segment(stream, key, kept, live=live) for key in ("zero", "drift"))
    plan = replace(plan, zero=tuple(map(int, zero)), drift=drift)
    return replace(stream, plan=plan, segments=_chosen(stream, kept))


def _on_named_clock(name: str, times: Array, clock: str | None, plan: ClockPlan) -> tuple[Array, str | None]:
    if plan.zone:
        if clock not in (None, "local"):
            raise plan.spec_error("zone", f"'{name}' is on {clock}, not in local time; remove 'zone', or use 'shift'")
        try:
            return local_to_utc(times, plan.zone), "utc"
        except AlignError as error:
            raise plan.misfit("zone", f"'{name}': {error}") from None
    if plan.week is not None:
        if clock in ("utc", "gps", "local"):
            raise plan.spec_error("week", f"'{name}' is on {clock}, not on gps-week; remove 'week'")
        start = plan.week * WEEK
        times, clock = converted(times, lambda block: block + start), "gps"
        if plan.name != "utc":
            return times, clock
    if clock == "gps-week" and plan.name in ("gps", "utc") and not (plan.shift or plan.fit or plan.like):
        raise plan.spec_error("name", f"'{name}' counts from the start of a GPS week; say which with 'week'")
    if plan.name == "gps" and clock in ("utc", "local"):  # Dates that were written without the leap seconds.
        return converted(times, lambda block: block - GPS_EPOCH), "gps"
    if (clock, plan.name) == ("gps", "utc") and not plan.fit and abs(plan.shift) < DATES // 2:
        return converted(times, gps_to_utc), "utc"  # A shift of years would be the user's own conversion.
    return times, plan.name or clock


def _kept(stream: SegmentedStream, *, live: bool) -> list[int]:
    wanted, count = stream.plan.segment, len(stream.segments)
    if wanted and wanted > count and not live:
        raise stream.plan.misfit("segment", f"'{stream.name}' has only {plural(count, 'segment')}, counted from 1")
    return [wanted - 1] if wanted else list(range(count))


def _chosen(stream: SegmentedStream, kept: list[int]) -> tuple[Segment, ...]:
    """Return the kept segments. One that a live stream has not reached yet is empty."""
    return tuple(stream.segments[index] if index < len(stream.segments) else Segment(0, 0) for index in kept)


def _per_segment(stream: SegmentedStream, key: str, kept: list[int], *, live: bool) -> tuple[float, ...]:
    """Return the value of `zero` or `drift` for each kept segment."""
    values: tuple[float, ...] = getattr(stream.plan, key)
    count = len(stream.segments)
    if not values or (len(values) == 1 and (key == "drift" or len(kept) == 1)):
        return values * len(kept)
    if len(values) == count or (live and len(values) > max(kept)):
        return tuple(values[index] for index in kept)
    if len(values) < count:
        raise reboot_error(stream, len(values), key)
    raise stream.plan.misfit(
        key, f"'{key}' has {len(values)} values, but '{stream.name}' has {plural(count, 'segment')}; give one for each"
    )


def reboot_error(stream: SegmentedStream, index: int, key: str = "zero") -> AlignError:
    """Make the error for a segment that nothing relates to the other streams."""
    return stream.plan.misfit(
        key,
        f"'{stream.name}' rebooted {describe_reboot(stream.times, stream.segments[index])}, and nothing says when. In "
        f"its clock, write {key}: [...] with a value for each of its {len(stream.segments)} segments, or fit: a column "
        "of host times, or segment: 1 to keep only the first, or reboot: never if the rows are just out of order",
    )


def _fitted(stream: SegmentedStream, kept: list[int], notes: list[str], *, absolute: bool) -> SegmentedStream:
    plan, name = stream.plan, stream.name
    assert plan.fit
    segments = _chosen(stream, kept)
    fits = []
    dates = False
    for index, segment in zip(kept, segments, strict=True):
        device, host = _pairs(stream, segment, index)
        which = f"segment {index + 1} of '{name}'" if len(stream.segments) > 1 else f"'{name}'"
        try:
            fits.append(fit_line(device, host, stream.origin(segment) if absolute else 0, plan.fit))
        except AlignError as error:
            raise plan.misfit("fit", f"cannot fit the clock of {which}: {error}") from None
        dates = bool(np.median(host) >= DATES)
        notes.append(
            f"{which}: clock fitted to {plural(len(device), 'pair')}, with a drift of {fits[-1].drift:.3f} ppm and a "
            f"scatter of {format_duration(fits[-1].scatter)}"
        )
    clock = plan.name or ("utc" if dates else None)
    plan = replace(plan, drift=tuple(fit.drift for fit in fits), name=clock if clock != stream.clock else plan.name)
    offsets = tuple(fit.offset for fit in fits)
    plan = replace(plan, shift=plan.shift + offsets[0]) if absolute else replace(plan, zero=offsets)
    return replace(stream, plan=plan, clock=clock, segments=segments)


def _pairs(stream: SegmentedStream, segment: Segment, index: int) -> tuple[Array, Array]:
    """Return the device and host times of one segment."""
    plan = stream.plan
    assert plan.fit
    if plan.fit.host:
        count = segment.stop - segment.start
        rows = segment.start + np.linspace(0, count - 1, min(count, MAX_PAIRS)).round().astype(np.int64)
        device, host = stream.times[rows], column_times(stream.table, plan.fit.host, rows, plan, "fit")
        known = (device != NO_TIME) & (host != NO_TIME)
        return device[known] - segment.base, host[known]
    pairs = np.array(plan.fit.pairs, np.int64).reshape(-1, 2)
    pairs = pairs[np.argsort(pairs[:, 1], kind="stable")]
    if plan.wrap and len(stream.segments) == 1:
        pairs[:, 0] = unwrapped(pairs[:, 0], Wrap((plan.wrap,), NEVER))
    if len(stream.segments) > 1:
        runs = np.split(pairs, np.flatnonzero(np.diff(pairs[:, 0]) < -(plan.reboot or SECOND)) + 1)
        if len(runs) != len(stream.segments) and not (plan.segment and len(runs) == 1):
            raise plan.misfit(
                "fit",
                f"'{stream.name}' has {len(stream.segments)} segments, but the device times of the pairs show "
                f"{len(runs)}; give pairs from the start and the end of each, or keep one with 'segment'",
            )
        pairs = runs[index if len(runs) > 1 else 0]
    return pairs[:, 0], pairs[:, 1]


@dataclass(frozen=True)
class Fit:
    """host = device + offset + drift x (device - origin), with `drift` in ppm and `scatter` in nanoseconds."""

    offset: int
    drift: float
    scatter: float


def fit_line(device: Array, host: Array, origin: int, plan: FitPlan) -> Fit:
    """Fit int64 nanoseconds, or raise an AlignError that says why no line describes them."""
    if not len(device):
        raise AlignError("no row has both times; check the column")
    order = np.argsort(device, kind="stable")
    device, offsets = device[order], (host - device)[order]
    start = int(device[0])
    base = int(offsets[len(offsets) // 2])
    x, y = (device - start).astype(np.float64), (offsets - base).astype(np.float64)
    tolerance = _SINGLE_TOLERANCE
    if len(x) >= 4 * _BIN_PAIRS:
        x, y, jitter = _one_per_bin(x, y, late=plan.late)
        tolerance = max(_BINNED_TOLERANCE, 2 * jitter)
    rate, level = _median_line(x, y)
    if abs(rate) > _MAX_RATE:
        raise AlignError(
            f"the host's clock would run {1 + rate:.4g} times as fast as the device's; check the unit of each time"
        )
    residuals = y - level - rate * x
    astray = abs(residuals) > (plan.tolerance or tolerance)
    # A stall makes the host late for a while. Pairs that are early, or late to the end, show that a clock was set.
    stepped = len(x) >= 12 and (astray[-3:].all() or (astray & (residuals < 0))[:2].all())
    if astray.mean() > 0.25 or stepped:
        worst = format_duration(abs(residuals).max())
        raise AlignError(
            f"the {plural(len(device), 'pair')} of times stray up to {worst} from a straight line, so one clock was "
            "set meanwhile or the times do not belong together; split the file there, or give fit a larger 'tolerance'"
        )
    drift = round(rate * 1e6, 6) + 0.0
    offset = base + round(level) - int(drifted(np.array(start - origin), drift))
    return Fit(offset, drift, float(np.median(abs(residuals))))


def _one_per_bin(x: Array, y: Array, *, late: bool) -> tuple[Array, Array, float]:
    """Stand for each stretch of pairs by its least delayed or its middle one, and return the usual jitter."""
    step = -(-len(x) // 256)
    residuals = y - _median_line(x[::step], y[::step])[0] * x
    chosen, spreads = [], []
    for rows in np.array_split(np.arange(len(x)), min(_BINS, len(x) // _BIN_PAIRS)):
        rows = rows[np.argsort(residuals[rows])]
        low, middle, high = residuals[rows[[len(rows) // 4, len(rows) // 2, len(rows) * 3 // 4]]]
        plausible = np.searchsorted(residuals[rows], low - 2 * (middle - low) - (high - low))
        chosen.append(rows[plausible if late else len(rows) // 2])
        spreads.append(high - low)
    return x[chosen], y[chosen], float(np.median(spreads))


def _median_line(x: Array, y: Array) -> tuple[float, float]:
    """Return the slope and intercept by repeated medians, which up to half of the points cannot distort."""
    slopes = [np.median((y - y[i])[apart] / (x - x[i])[apart]) for i in range(len(x)) if (apart := x != x[i]).any()]
    slope = float(np.median(slopes)) if slopes else 0.0
    return slope, float(np.median(y - slope * x))
