"""The first bytes and the names of bag files."""

from __future__ import annotations

import re
from pathlib import Path

from sensorio.files.discovery import data_names

_KINDS = {b"#ROSBAG V": "ROS 1 bag", b"\x89MCAP0\r\n": "MCAP", b"SQLite format 3\0": "ROS 2 bag"}
BAG_NAME = re.compile(r".+\.(?:(?:db3|mcap)(?:\.zstd)?|bag(?:\.active)?)", re.IGNORECASE)


def bag_kind(head: bytes) -> str | None:
    return next((kind for mark, kind in _KINDS.items() if head.startswith(mark)), None)


def bag_files(folder: Path) -> list[Path]:
    """List a folder's bag files in the natural order of their numbers."""
    return [folder / name for name in data_names(folder) if BAG_NAME.fullmatch(name)]
