"""Tell what an input is from its content, and give the decoder for it."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path

from sensorio.base.errors import DecodeError, UsageError, listing
from sensorio.decode.decoder import Decoder, Feedable
from sensorio.decode.selection import Choice
from sensorio.files.bag_folders import bag_kind
from sensorio.files.encoding import ascii_only
from sensorio.files.input import Source
from sensorio.formats.can.candump import CandumpDecoder, is_candump
from sensorio.formats.can.frames import describes_can
from sensorio.formats.can.python_can import ReaderDecoder, reader_format
from sensorio.formats.dataflash import reader as dataflash
from sensorio.formats.hints import RECOGNISED, recognise, sound_share
from sensorio.formats.pcap import reader as pcap
from sensorio.formats.raw import tlog
from sensorio.formats.raw.plain_text import TextRefuser, text_problem
from sensorio.formats.ros.tables import BagDecoder
from sensorio.formats.ros.time_choice import TimeChoice
from sensorio.formats.sio.reader import CaptureDecoder, is_capture
from sensorio.formats.ulog import reader as ulog
from sensorio.spec.load.api import SpecLike, load_spec
from sensorio.spec.model import Spec

IMPORTED = (".xml", ".dbc")
"""Descriptions that can stand in for a spec as they are."""
_SAMPLE = 1 << 16


def open_decoder(
    source: Source,
    spec: SpecLike | None,
    choice: Choice | None = None,
    port: int | None = None,
    time: TimeChoice = None,
) -> Feedable | BagDecoder:
    """For a capture, a spec takes the place of the embedded one. For a pcap, it describes the UDP payloads."""
    choice, head = choice or Choice(None, None), source.head
    bag = is_bag(source, spec)
    if time is not None and not bag:
        raise UsageError(f"{source.name} is no ROS bag, so it has only one kind of time; leave out the choice of time")
    if pcap.is_pcap(head):
        if spec is None:
            advice = "pass the spec of its UDP payloads (--spec), and their port (--port) if there are several"
            raise DecodeError(
                f"this is a network capture, with datagrams to {pcap.ports_in(head)}; {advice}", file=source.name
            )
        return pcap.PcapDecoder(any_spec(spec), choice, port, source)
    if port is not None:
        raise UsageError(f"{source.name} is no pcap, so it has no ports; leave out the port")
    if bag:
        return BagDecoder(source, spec, choice, time)
    if is_capture(head):
        return CaptureDecoder(spec, choice, source.reopen)
    if spec is None and head.startswith(ulog.MAGIC):
        return ulog.UlogDecoder(choice)
    if spec is None and dataflash.is_dataflash(head):
        return dataflash.DataFlashDecoder(choice)
    can_format = _can_format(head)
    if can_format and spec is None:
        advice = "pass the DBC file of its bus as the spec (--spec vehicle.dbc)"
        raise DecodeError(
            f"this is a CAN log ({can_format}), which does not name its signals; {advice}", file=source.name
        )
    chosen = choose_spec(source, spec)
    if describes_can(chosen):
        if can_format and can_format != "candump":
            return ReaderDecoder(can_format, chosen, choice)
        if can_format or not head.startswith(tuple(framing.sync for framing in chosen.framings)):
            return CandumpDecoder(chosen, choice)
    elif can_format:
        raise UsageError(
            f"{source.name} is a CAN log ({can_format}), and '{chosen.name}' does not describe one; pass a DBC file as the spec"
        )
    # A capture whose start is damaged must not be taken for a dump of the PLC's memory.
    if chosen is load_spec("sio") or (chosen.plc and recognise(head) == "sio"):
        return CaptureDecoder(spec, choice, source.reopen)
    if problem := text_problem(chosen, head):
        return TextRefuser(chosen, choice, problem)
    return Decoder(chosen, choice)


def is_bag(source: Source, spec: SpecLike | None) -> bool:
    """A folder of .msg files may stand for a bag's spec. A true spec reads a bag file as bytes like any other."""
    if source.path and source.path.is_dir():
        return True
    return bool(bag_kind(source.head)) and (
        spec is None or (isinstance(spec, str | os.PathLike) and os.path.isdir(spec))  # noqa: PTH112
    )


def _can_format(head: bytes) -> str | None:
    return reader_format(head) or ("candump" if is_candump(head) else None)


def container_of(head: bytes) -> str | None:
    """Name the format of an input whose bytes are not simply the frames or records of a spec."""
    if can_format := _can_format(head):
        return f"a CAN log ({can_format})"
    if kind := bag_kind(head):
        return f"a ROS recording ({kind})"
    return "a pcap" if pcap.is_pcap(head) else "a ULog" if head.startswith(ulog.MAGIC) else None


def choose_spec(source: Source, given: SpecLike | None) -> Spec:
    """Load the given spec, or else the built-in one that fits the content."""
    if given is None and (given := recognise(source.head)) is None:
        raise DecodeError(_unknown(source.head), file=source.name)
    spec, sample = any_spec(given), source.head[:_SAMPLE]
    # Read as a tlog, bare frames hardly ever fit; read as bare frames, a tlog leaves 8 bytes between each two.
    if tlog.takes_tlog(spec) and sound_share(tlog.as_tlog(spec), sample) > sound_share(spec, sample):
        return tlog.as_tlog(spec, sample)
    return spec


def any_spec(given: SpecLike) -> Spec:
    """Load a spec, or import a description that is not YAML. An import is kept for as long as its folder is unchanged."""
    if (
        not isinstance(given, str | os.PathLike)
        or Path(given).suffix.lower() not in IMPORTED
        or not os.path.isfile(given)  # noqa: PTH113 - Path.is_file raises on a long name.
    ):
        return load_spec(given)
    path = Path(given)
    state = [
        (file.name, file.stat().st_mtime_ns, file.stat().st_size)
        for file in path.parent.glob(f"*{path.suffix}")
        if file.is_file()
    ]
    return _imported(path, path.resolve(), tuple(state))


@functools.lru_cache(maxsize=8)
def _imported(path: Path, *_: object) -> Spec:
    from sensorio.importers.api import import_spec

    return import_spec(path)


def is_recording(head: bytes) -> bool:
    """Recognise the YAML of a recording by its keys."""
    text = ascii_only(head[:_SAMPLE])
    return all(re.search(rf"^{key} *:", text, re.MULTILINE) for key in ("sensorio", "streams"))


def _unknown(head: bytes) -> str:
    if not head:
        return "it is empty, so it fits no known format; check that the recording ran"
    if is_recording(head):
        return "this is a recording, which names logs but is none; give one of its files, or open it with sensorio.Recording"
    if head.startswith((b"LASF", b"# .PCD", b"ply\n", b"ply\r")):
        return "this is a point cloud, not a log; open it with sensorio.read_cloud, or look at it with `sensorio view`"
    if head.startswith((b"\x89PNG\r\n", b"\xff\xd8\xff")):
        return "this looks like an image, not a log; open it with sensorio.read_image, or pass a spec if it is a log"
    if head[:1] in (b"\xfd", b"\xfe") or (head[:1] == b"\0" and head[8:9] in (b"\xfd", b"\xfe")):
        return "this looks like MAVLink, whose messages are defined by a dialect; pass its XML file as the spec (--spec common.xml)"
    tried = listing(
        [
            "ULog",
            "DataFlash",
            "pcap",
            "CAN logs",
            "ROS bags",
            "captures",
            *(name for name in sorted(RECOGNISED) if name != "sio"),
        ]
    )
    return f"the content fits no known format (tried {tried}); describe it in YAML and pass that as the spec (--spec on the command line)"
