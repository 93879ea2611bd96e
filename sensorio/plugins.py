"""What another package needs to add a format, a writer or a protocol. docs/plugins.md shows how.

Importing this module loads neither numba nor pandas.
"""

from sensorio.files.input import Input
from sensorio.formats.base import Format, Match, Option, Reader, Series, StreamInfo, select_tables
from sensorio.formats.chunks import FeedReader

__all__ = [
    "FeedReader",
    "Format",
    "Input",
    "Match",
    "Option",
    "Reader",
    "Series",
    "StreamInfo",
    "select_tables",
]
