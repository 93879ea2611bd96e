"""Tell a bag from its first bytes, or from the names in its folder."""

from __future__ import annotations

import re
from pathlib import Path

from sensorio.files.order import natural_order

_KINDS = {b"#ROSBAG V": "ROS 1 bag", b"\x89MCAP0\r\n": "MCAP", b"SQLite format 3\0": "ROS 2 bag"}
_NAME = re.compile(r"[^.].*\.(?:(?:db3|mcap)(?:\.zstd)?|bag(?:\.active)?)", re.IGNORECASE)


def bag_kind(head: bytes) -> str | None:
    return next((kind for mark, kind in _KINDS.items() if head.startswith(mark)), None)


def bag_files(folder: Path) -> list[Path]:
    """List a folder's bag files in the natural order of their numbers. A file stands for its compressed twin."""
    names = {file.name for file in folder.iterdir() if _NAME.fullmatch(file.name) and file.is_file()}
    kept = names - {f"{name}.zstd" for name in names}
    return natural_order(folder / name for name in kept)
