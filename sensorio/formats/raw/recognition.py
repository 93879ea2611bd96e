"""Find the spec of bare frames: the built-in one that fits the content, and whether a tlog wraps them."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from sensorio.base.errors import DecodeError, listing
from sensorio.decode.frames import find_frames
from sensorio.decode.scan_plan import ScanPlan
from sensorio.files.encoding import FILLER, ascii_only
from sensorio.files.input import Input
from sensorio.formats.raw import tlog
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.memo import compiled
from sensorio.spec.model import Spec

RECOGNISED = ("ubx", "sbf", "sio", "xsens", "ccsds")
"""The built-in specs that content can point to, the commonest first. Bare records have no mark to tell them by."""
_SAMPLE = 1 << 16
_FILLER_KEPT = 16
"""Unwritten space says nothing about the format, but the last frame may end in such bytes."""


def spec_for(source: Input, given: SpecLike | None, tried: Sequence[str] = ()) -> Spec:
    """Load the given spec, or else the built-in one that fits. `tried` names the formats that did not, for the error."""
    if given is None:
        given = recognise(source.head)
    if given is None:
        raise DecodeError(_why_unknown(source.head, tried), file=source.name)
    return load_spec(given)


def choose_spec(source: Input, given: SpecLike | None) -> Spec:
    """As `spec_for`, but with a time before each frame if the input is a tlog."""
    spec = spec_for(source, given)
    sample = source.head[:_SAMPLE]
    # Read as a tlog, bare frames hardly ever fit; read as bare frames, a tlog leaves 8 bytes between each two.
    if tlog.takes_tlog(spec) and valid_share(tlog.as_tlog(spec), sample) > valid_share(spec, sample):
        return tlog.as_tlog(spec, sample)
    return spec


def recognise(head: bytes) -> str | None:
    """Return the built-in spec whose frames fill much of these first bytes, if there is one."""
    head = head[: len(head.rstrip(FILLER)) + _FILLER_KEPT]
    shares = {}
    for name in RECOGNISED:  # Loading one takes a while, so stop early.
        if name != "ccsds":
            shares[name] = valid_share(load_spec(name), head, first_only=True)
            if shares[name] > 0.6:
                return name
    best = max(shares, key=shares.__getitem__)
    if shares[best] and valid_share(load_spec(best), head) > 0.2:
        return best
    if valid_share(load_spec("ubx"), head) > 0.2:  # Nothing but NMEA or RTCM, which it counts.
        return "ubx"
    return "ccsds" if _is_ccsds(head) else None


def _is_ccsds(head: bytes) -> bool:
    """With no sync, lengths lead through almost any bytes. Only true packets also count upwards within each APID."""
    plan = compiled(load_spec("ccsds"), ScanPlan)
    data = np.frombuffer(head, np.uint8)
    found, _ = find_frames(plan, data, 0, True)
    packets = next((rows for kind, rows in found.items() if kind in plan.routes), None)
    if packets is None or packets.count < 8 or packets.sizes.sum() < len(head.rstrip(FILLER)) // 2:
        return False
    runs = np.count_nonzero(~np.isin(packets.starts, packets.starts + packets.sizes))
    if packets.count < 4 * runs:  # A few imagined packets with huge lengths fill anything, but they do not touch.
        return False
    words = data[packets.starts[:, None] + np.arange(4)].view(">u2").astype(np.int64)
    apids, counts = words[np.argsort(words[:, 0] & 0x7FF, kind="stable")].T
    steps = np.diff(counts)[np.diff(apids) == 0] % 0x4000
    return bool(np.count_nonzero((steps > 0) & (steps <= 100)) > packets.count // 3)


def valid_share(spec: Spec, head: bytes, *, first_only: bool = False) -> float:
    """Return the share of the bytes that lies in valid frames. `first_only` leaves out other protocols in the stream."""
    plan = compiled(spec, ScanPlan)
    start = min(len(head), spec.header.size if spec.header else 0)
    found, _ = find_frames(plan, np.frombuffer(head, np.uint8), start, True)
    framings = {kind: route.framing for kind, route in plan.routes.items() if kind in found}
    counted = [kind for kind, framing in framings.items() if not first_only or framing.name == spec.framings[0].name]
    valid = sum(int(found[kind].sizes.sum()) + found[kind].count * framings[kind].tail for kind in counted)
    return (start + valid) / len(head) if found else 0


def is_recording(head: bytes) -> bool:
    """Recognise the YAML of a recording by its keys."""
    text = ascii_only(head[:_SAMPLE])
    return all(re.search(rf"^{key} *:", text, re.MULTILINE) for key in ("sensorio", "streams"))


def _why_unknown(head: bytes, tried: Sequence[str]) -> str:
    if not head:
        return "it is empty, so it fits no known format; check that the recording ran"
    if is_recording(head):
        return "this is a recording, which names logs but is none; give one of its files, or open it with sensorio.Recording"
    if head[:1] in (b"\xfd", b"\xfe") or (head[:1] == b"\0" and head[8:9] in (b"\xfd", b"\xfe")):
        return "this looks like MAVLink, whose messages are defined by a dialect; pass its XML file as the spec (--spec common.xml)"
    names = listing(dict.fromkeys([*tried, *sorted(RECOGNISED)]), 40)
    advice = "describe it in YAML and pass that as the spec (--spec on the command line)"
    return f"the content fits no known format (tried {names}); {advice}"
