"""Find a channel's message definition: in the file, among the user's .msg files, or among the standard ones."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Any

from sensorio.base.errors import DecodeError, UsageError
from sensorio.base.optional import require
from sensorio.files.encoding import read_text
from sensorio.formats.ros.layout import MessageLayout, compile_layout
from sensorio.formats.ros.msg_syntax import full_name, parse_msg
from sensorio.formats.ros.storage.base import Channel

_RELEASES = {"ros1": ("ROS1_NOETIC",), "cdr": ("ROS2_HUMBLE", "ROS2_FOXY", "LATEST")}
"""Bags hold definitions from Iron on, so one without them is most likely Humble's."""


def is_defined(channel: Channel) -> bool:
    return channel.syntax in ("ros1msg", "ros2msg", "ros2idl", "omgidl") and bool(channel.definition.strip())


def message_files(folder: object) -> dict[str, Path]:
    """Find the `package/msg/Name.msg` files in a folder, by type."""
    found = sorted(Path(folder).resolve().rglob("*.msg")) if isinstance(folder, str | os.PathLike) else []
    if not found:
        raise UsageError(
            "a bag takes no spec, and for types that it does not define, a folder with package/msg/Name.msg files; "
            "none are in what was given"
        )
    return {f"{path.parent.parent.name}/msg/{path.stem}": path for path in found}


def candidate_layouts(channel: Channel, files: dict[str, Path]) -> list[MessageLayout]:
    """Return the layouts that a channel's messages may have, the likeliest first. A DecodeError says why there is none."""
    if channel.encoding not in _RELEASES:
        raise DecodeError(f"its encoding is {channel.encoding!r}, and only ros1 and cdr are read")
    name, cdr = full_name(channel.type), channel.encoding == "cdr"
    in_bag = _parse(channel.definition, name, "idl" in channel.syntax) if is_defined(channel) else {}

    def fields(release: str, kind: str) -> list[tuple[str, Any]]:
        if kind in files and kind not in in_bag:
            known = _parse(read_text(files[kind], 1 << 20), kind, False)
        else:
            known = in_bag if kind in in_bag else _standard(release)
        if kind not in known and kind == name and channel.syntax == "ros1msg":
            return []  # ROS 1 always records the definition, so an empty one is that of a message with no fields.
        if kind not in known:
            raise DecodeError(
                f"the bag does not define {kind}; pass a folder with its .msg file (spec, --spec or definitions)"
            )
        return list(known[kind])

    releases = _RELEASES[channel.encoding]
    layouts, errors = [], []
    for release in releases[:1] if in_bag else releases:
        try:
            layouts.append(compile_layout(name, functools.partial(fields, release), cdr=cdr))
        except DecodeError as error:
            errors.append(error)
    if not layouts:
        raise errors[0]
    return layouts


@functools.cache
def _standard(release: str) -> dict[str, Any]:
    library = require("rosbags.typesys", "ros")
    return {name: fields for name, (_, fields) in library.get_typestore(library.Stores[release]).fielddefs.items()}


@functools.lru_cache(maxsize=512)
def _parse(text: str, name: str, idl: bool) -> dict[str, Any]:
    library = require("rosbags.typesys", "ros")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        if not idl:
            return parse_msg(text, name)
        types: dict[str, Any] = {}
        for part in filter(str.strip, re.split(r"(?m)^=+\nIDL: .*\n", text)):
            types |= library.get_types_from_idl(re.sub(r"(?m)^\s*#include.*", "", part))
    except Exception as error:  # The parser lets several kinds through.
        raise DecodeError(f"cannot parse the definition of {name} ({' '.join(str(error).split())[:160]})") from None
    return {kind: fields for kind, (_, fields) in types.items()}
