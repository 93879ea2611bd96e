"""MAVLink's `.tlog` container, in which the recording computer's time comes before each frame."""

from __future__ import annotations

from dataclasses import replace

from sensorio.base.errors import Place
from sensorio.spec.load_time import load_time, time_section
from sensorio.spec.loader import variant
from sensorio.spec.model import Spec, compiled
from sensorio.spec.nodes import from_keys, to_python
from sensorio.spec.reader import Reader

_PREFIX = [{"log_time": {"type": "u64", "endian": "big", "unit": "us"}}]
_TIME = {"field": "log_time", "clock": "utc"}


def takes_tlog(spec: Spec) -> bool:
    return any(
        framing.sync in (b"\xfd", b"\xfe") and not framing.sync_at and framing.checksum for framing in spec.framings
    )


def as_tlog(spec: Spec) -> Spec:
    """Give the spec with the time before each frame, as the time of every message."""
    return compiled(spec, _prefixed)


def _prefixed(spec: Spec) -> Spec:
    """Only the framings are compiled again, since a dialect has hundreds of messages."""
    listed = to_python(spec.document.values["framing"])
    framings = [{**keys, "prefix": _PREFIX} for keys in (listed if isinstance(listed, list) else [listed])]
    bare = variant(spec, framing=framings, messages=None, time=None, types=None) or variant(
        spec, framing=framings, messages=None, time=None
    )
    if bare is None:
        return spec
    section = time_section(Reader(), from_keys(_TIME, Place("<tlog>")))
    time = load_time(section, bare.framings[0].columns)
    new = {id(old): framing for old, framing in zip(spec.framings, bare.framings, strict=True)}
    messages = {
        name: replace(
            m, time=time, framing=new[id(m.framing)], other_framings=tuple(new[id(other)] for other in m.other_framings)
        )
        for name, m in spec.messages.items()
    }
    return replace(spec, framings=bare.framings, messages=messages)
