"""Read the fields of .msg definitions, in the form in which rosbags describes types.

Constants, default values and comments take no bytes in a message, so they are not parsed at all. rosbags' own parser
refuses a whole definition for one that is valid but unusual, such as an empty or lower-case constant.
"""

from __future__ import annotations

import re
from typing import Any

from sensorio.base.optional import require

_SECTION = re.compile(r"^\s*MSG:\s*([\w/]+)\s*$", re.MULTILINE)
_NO_FIELD = re.compile(r"=*|@\w+|\S+\s+\w+\s*=.*")
"""An empty line, a separator, an annotation or a constant."""
_FIELD = re.compile(
    r"(?:@\w+\s+)*(?P<type>[\w/]+)(?:<=\d+)?"
    r"(?:\s*(?P<brackets>\[\s*(?:(?P<length>\d+)|<=\s*\d+)?\s*\]))?"
    r"\s+(?P<name>\w+)(?:\s.*)?"
)
_BASE_TYPE = re.compile(r"bool|byte|char|float(?:32|64)|u?int(?:8|16|32|64)|w?string")
_ALIASES = {
    "time": "builtin_interfaces/msg/Time",
    "duration": "builtin_interfaces/msg/Duration",
    "Header": "std_msgs/msg/Header",
}


def full_name(name: str) -> str:
    """Spell a type as ROS 2 does: `package/msg/Name`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def parse_msg(text: str, name: str) -> dict[str, list[tuple[str, Any]]]:
    """Return the fields of the type `name`, and of each type whose definition follows it.

    Raises:
        ValueError: A line is neither a field nor a constant.
    """
    first, *others = _SECTION.split(text.removeprefix("\ufeff"))
    sections = dict(zip(map(full_name, others[::2]), others[1::2], strict=True))
    if name not in sections or first.strip("=\n \t"):
        sections[name] = first
    types = {}
    for owner, section in sections.items():
        lines = [line.partition("#")[0].strip() for line in section.split("\n")]
        types[owner] = [_field(line, owner, sections) for line in lines if not _NO_FIELD.fullmatch(line)]
    return types


def _field(line: str, owner: str, defined: dict[str, str]) -> tuple[str, Any]:
    nodes = require("rosbags.interfaces", "ros").Nodetype
    match = _FIELD.fullmatch(line)
    if not match:
        raise ValueError(f"the line {line!r} is neither a field nor a constant")
    item: tuple[Any, Any]
    if _BASE_TYPE.fullmatch(match["type"]):
        item = (nodes.BASE, (match["type"], 0))
    else:
        item = (nodes.NAME, _resolve(match["type"], owner, defined))
    if match["length"]:
        return match["name"], (nodes.ARRAY, (item, int(match["length"])))
    if match["brackets"]:
        return match["name"], (nodes.SEQUENCE, (item, 0))
    return match["name"], item


def _resolve(name: str, owner: str, defined: dict[str, str]) -> str:
    """A name with no package is in that of `owner`, which may be an action or a service."""
    if name in _ALIASES:
        return _ALIASES[name]
    if "/" in name:
        return full_name(name)
    sibling = f"{owner.rpartition('/')[0]}/{name}"
    return sibling if sibling in defined else f"{owner.partition('/')[0]}/msg/{name}"
