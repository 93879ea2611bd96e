"""Change keys anywhere in a spec's document, and show a change as the YAML lines to alter.

A path names mapping keys, and numbers list items from 0. A value of None removes the key.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import yaml

from sensorio.base.errors import SpecError
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import Items, Node, Pairs, Text, from_python
from sensorio.spec.load.api import compile_document
from sensorio.spec.model import Spec
from sensorio.spec.structs import NOWHERE

KeyPath: TypeAlias = tuple[str | int, ...]
Edits: TypeAlias = Mapping[KeyPath, Any]


def find(node: Node | None, path: KeyPath) -> Node | None:
    for key in path:
        if isinstance(node, Items) and isinstance(key, int):
            node = node.items[key]
        else:
            node = node.values.get(str(key)) if isinstance(node, Pairs) else None
    return node


def plain(node: Node | None) -> Any:
    """Return a node as dicts, lists and text."""
    if isinstance(node, Pairs):
        return {key: plain(value) for key, value in node.values.items()}
    if isinstance(node, Items):
        return [plain(item) for item in node.items]
    return node and node.text


def effective(spec: Spec, edits: Edits) -> Edits:
    """Leave out the edits that change nothing."""
    return {
        path: value
        for path, value in edits.items()
        if plain(find(spec.document, path))
        != (None if value is None else plain(from_python(value, spec.document.place)))
    }


def edited(spec: Spec, edits: Edits) -> Spec | None:
    """Compile a changed copy. Return None if that is no valid spec."""
    if not edits:
        return spec
    document: Node = spec.document
    for path, value in edits.items():
        document = _with(document, path, value)
    assert isinstance(document, Pairs)
    try:
        return compile_document(document, ConfigReader())
    except SpecError:
        return None


def _with(node: Node, path: KeyPath, value: Any) -> Node:
    key, rest = path[0], path[1:]
    if isinstance(node, Items) and isinstance(key, int):
        return Items(node.place, (*node.items[:key], _with(node.items[key], rest, value), *node.items[key + 1 :]))
    assert isinstance(node, Pairs)
    if not rest and value is None:
        return node.without(str(key))
    inner = _with(node.values[str(key)], rest, value) if rest else from_python(value, node.place)
    return Pairs(node.place, node.values | {str(key): inner}, {str(key): node.place} | node.places)


def mappings(node: Node, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Pairs]]:
    """Yield the top level, and every type, message and field that is written as a mapping."""
    if not isinstance(node, Pairs):
        return
    yield path, node
    for key, inner in node.values.items():
        if key in ("types", "messages") and isinstance(inner, Pairs):
            for name, definition in inner.values.items():
                yield from mappings(definition, (*path, key, name))
        elif key in ("fields", "union") and isinstance(inner, Items):
            for index, item in enumerate(inner.items):
                for name, definition in item.values.items() if isinstance(item, Pairs) else ():
                    yield from mappings(definition, (*path, key, index, name))


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def yaml_lines(spec: Spec, edits: Edits) -> list[str]:
    """Return a line for each edit, with a comment that says where it goes."""
    lines = []
    for path, value in edits.items():
        owner, old, key = find(spec.document, path[:-1]), find(spec.document, path), str(path[-1])
        assert isinstance(owner, Pairs)
        place = owner.places[key] if old else owner.place
        inside = f" in {dotted(tuple(part for part in path[:-1] if isinstance(part, str)))}" if path[:-1] else ""
        where = f"{place.file}:{place.line}"
        if value is None:
            lines.append((f"# {key}: {_flow(plain(old))}", f"remove this{inside}, at {where}"))
        elif old is None:
            lines.append((f"{key}: {_flow(value)}", f"add this{inside}, at {where}" if inside else "add this line"))
        else:
            was = old.text if isinstance(old, Text) else "the value"
            lines.append((f"{key}: {_flow(value)}", f"replaces {was}{inside}, at {where}"))
    width = max((len(line) for line, _ in lines), default=0)
    return [f"{line.ljust(width)}  # {comment}" for line, comment in lines]


class _Dumper(yaml.SafeDumper):
    """A spec reads every scalar as text, so one that looks like a number needs no quotes."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


def _flow(value: Any) -> str:
    texts = [plain(from_python(value, NOWHERE))]
    return yaml.dump(texts, Dumper=_Dumper, default_flow_style=True, sort_keys=False, width=1 << 20).strip()[1:-1]
