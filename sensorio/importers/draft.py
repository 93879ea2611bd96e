"""An imported spec on its way to YAML that a person would want to keep and edit."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sensorio.base.errors import printable

_WIDTH = 120
_PLAIN = re.compile(r"[^\W\d][\w .+\-/^()°*;=<>~']*(?<! )|\d[\w.]*|-[\d.]+")
_NOT_TEXT = {"true", "false", "yes", "no", "on", "off", "null"}


@dataclass
class Draft:
    """The keys of a spec, as dicts, lists and scalars.

    Attributes:
        warnings: What the user must know before trusting it. They are kept as comments at the top.
    """

    source: str
    document: dict[str, Any]
    warnings: list[str] = field(default_factory=list)

    def text(self) -> str:
        comments = [f"Imported from {self.source}.", *self.warnings]
        lines = [f"# {line}" for comment in comments for line in textwrap.wrap(printable(comment), _WIDTH - 2)]
        return "\n".join([*lines, *_block(self.document, 0)]) + "\n"


def _block(mapping: dict[Any, Any], indent: int) -> Iterator[str]:
    for key, value in mapping.items():
        start = f"{' ' * indent}{_flow(key)}:"
        if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield start
            for item in value:
                first, *rest = _block(item, indent + 4)
                yield from (f"{' ' * indent}  - {first.lstrip()}", *rest)
        elif isinstance(value, dict) and value and (key in ("types", "messages") or _needs_block(value, len(start))):
            yield start
            yield from _block(value, indent + 2)
        else:
            yield f"{start} {_flow(value)}"


def _needs_block(value: dict[Any, Any], used: int) -> bool:
    is_plain_tag = "address" in value and "enum" not in value  # A table of tags reads best with one to a line.
    return "fields" in value or "union" in value or (not is_plain_tag and used + len(_flow(value)) >= _WIDTH)


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_flow, value))}]"
    if not isinstance(value, str):
        return str(value).lower()
    if _PLAIN.fullmatch(value) and value.lower() not in _NOT_TEXT:
        return value
    return json.dumps(printable(value), ensure_ascii=False)
