"""What another package needs to add a format, a writer or a protocol. docs/plugins.md shows how.

Importing this module loads neither numba nor pandas.
"""

from sensorio.capture.blocks import RequestLimits
from sensorio.capture.link import Link, RequestError
from sensorio.capture.ports import open_serial
from sensorio.capture.protocol import PolledProtocol, ProbeSection
from sensorio.capture.simulator import SimulatedMemory
from sensorio.capture.urls import SERIAL_OPTIONS, Url, UrlRules
from sensorio.files.input import Input
from sensorio.formats.base import Format, Match, Option, Reader, Series, StreamInfo, select_tables
from sensorio.formats.chunks import FeedReader
from sensorio.spec.plc import Address, Area, Block, Plc
from sensorio.spec.protocols import Setting
from sensorio.table.quality import BAD_REPLY, REFUSED, TIMEOUT

__all__ = [
    "BAD_REPLY",
    "REFUSED",
    "SERIAL_OPTIONS",
    "TIMEOUT",
    "Address",
    "Area",
    "Block",
    "FeedReader",
    "Format",
    "Input",
    "Link",
    "Match",
    "Option",
    "Plc",
    "PolledProtocol",
    "ProbeSection",
    "Reader",
    "RequestError",
    "RequestLimits",
    "Series",
    "Setting",
    "SimulatedMemory",
    "StreamInfo",
    "Url",
    "UrlRules",
    "open_serial",
    "select_tables",
]
