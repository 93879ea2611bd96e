"""Turn a cloud's field of times into nanoseconds, and notice a unit or an origin that cannot be right."""

from __future__ import annotations

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import GeometryError, UsageError, warn
from sensorio.base.times import NO_TIME, UNIT_NAMES, tick
from sensorio.geometry.trajectory import as_time

_LONGEST_SWEEP = 3600 * 10**9
_COARSEST = 10**7
"""Nanoseconds between neighbouring floats beyond which they cannot tell the parts of a sweep apart."""


def field_times(field: str, values: Array, unit: str, origin: str | int, stamp: int | None) -> Array:
    """Give int64 nanoseconds. The arguments are those of `PointCloud.with_point_times`."""
    from sensorio.decode.row_times import ticks_to_nanoseconds

    step = tick(unit)
    if not step or step < 0 or values.ndim != 1 or values.dtype.kind not in "iuf":
        raise UsageError(f"point times need a field of single numbers, and a unit among {UNIT_NAMES}")
    zero = {"stamp": stamp, "epoch": 0}.get(origin) if isinstance(origin, str) else as_time(origin)
    if zero is None:
        raise UsageError(
            "the cloud has no stamp; give it one with cloud.replace(time=...)"
            if origin == "stamp"
            else f"origin is {origin!r}; use 'stamp', 'epoch' or nanoseconds"
        )
    known = np.isfinite(values)
    counts = np.where(known, values, values.dtype.type(0))
    largest = max(abs(float(counts.min(initial=0))), abs(float(counts.max(initial=0))))
    if (reach := largest * step) > (_LONGEST_SWEEP if origin == "stamp" else 2**63 - 2**12 - abs(zero)):
        raise GeometryError(f"'{field}' reaches {reach / 1e9:.4g} s from its origin; check its unit and origin")
    if values.dtype.kind == "f":
        # Either would make de-skewing do nothing, which no later step can notice.
        if 0 < reach < 1000 and largest < 1:
            warn(f"'{field}' reaches only {largest:.3g} {unit}, which is far shorter than a sweep; is it in seconds?")
        elif (spacing := float(np.spacing(values.dtype.type(largest))) * step) > _COARSEST:
            warn(f"'{field}' is {values.dtype}, which holds times this large only to {spacing / 1e9:.3g} s")
    return np.where(known, ticks_to_nanoseconds(counts, step) + zero, NO_TIME)
