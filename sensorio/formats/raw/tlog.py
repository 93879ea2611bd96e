"""MAVLink's `.tlog` container, in which the recording computer's time comes before each frame."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sensorio.base.errors import Place
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import from_keys, to_python
from sensorio.decode.frames import find_frames
from sensorio.decode.scan_plan import ScanPlan
from sensorio.spec.load.api import variant
from sensorio.spec.load.time import load_time, time_section
from sensorio.spec.memo import compiled
from sensorio.spec.model import Spec

_TIME = {"field": "log_time", "clock": "utc"}
_LATEST_STAMP = 1 << 53
"""In microseconds, the year 2255. Nearly every stamp is later when read in the wrong byte order."""


def takes_tlog(spec: Spec) -> bool:
    return any(
        framing.sync in (b"\xfd", b"\xfe") and not framing.sync_at and framing.checksum for framing in spec.framings
    )


def as_tlog(spec: Spec, sample: bytes = b"") -> Spec:
    """Return the spec with the time before each frame, as the time of every message.

    Stamps are big-endian, unless those in `sample` are little-endian, as old versions of QGroundControl wrote them.
    """
    usual = compiled(spec, _big_endian)
    if usual is not spec and _has_little_endian_stamps(usual, sample):
        return compiled(spec, _little_endian)
    return usual


def _has_little_endian_stamps(spec: Spec, sample: bytes) -> bool:
    plan = compiled(spec, ScanPlan)
    data = np.frombuffer(sample, np.uint8)
    found, _ = find_frames(plan, data, 0, True)
    starts = [rows.starts for kind, rows in found.items() if kind in plan.routes]
    if not starts:
        return False
    stamps = data[np.concatenate(starts)[:, None] + np.arange(8)]
    big, little = (np.count_nonzero(stamps.view(dtype) < _LATEST_STAMP) for dtype in (">u8", "<u8"))
    return bool(little > big)


def _big_endian(spec: Spec) -> Spec:
    return _prefixed(spec, "big")


def _little_endian(spec: Spec) -> Spec:
    return _prefixed(spec, "little")


def _prefixed(spec: Spec, endian: str) -> Spec:
    """Only the framings are compiled again, since a dialect has hundreds of messages."""
    listed = to_python(spec.document.values["framing"])
    prefix = [{"log_time": {"type": "u64", "endian": endian, "unit": "us"}}]
    framings = [{**keys, "prefix": prefix} for keys in (listed if isinstance(listed, list) else [listed])]
    bare = variant(spec, framing=framings, messages=None, time=None, types=None) or variant(
        spec, framing=framings, messages=None, time=None
    )
    if bare is None:
        return spec
    section = time_section(ConfigReader(), from_keys(_TIME, Place("<tlog>")))
    time = load_time(section, bare.framings[0].columns)
    new = {id(old): framing for old, framing in zip(spec.framings, bare.framings, strict=True)}
    messages = {
        name: replace(
            m, time=time, framing=new[id(m.framing)], other_framings=tuple(new[id(other)] for other in m.other_framings)
        )
        for name, m in spec.messages.items()
    }
    return replace(spec, framings=bare.framings, messages=messages)
