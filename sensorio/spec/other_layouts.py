"""What a message would look like under another `layout`."""

from __future__ import annotations

from sensorio.base.errors import SpecError
from sensorio.config.convert import Reader
from sensorio.config.nodes import Pairs, from_keys
from sensorio.spec.load.api import builtin_specs, compile_document
from sensorio.spec.model import Message, Spec, compiled
from sensorio.spec.scalars import LAYOUTS


def layouts_of_size(spec: Spec, message: Message, size: int) -> list[str]:
    """Return the layouts that give a message `size` bytes, and move some of its fields."""
    sizes = compiled(spec, _known_sizes)
    if message.name not in sizes:
        sizes[message.name] = _sizes_by_layout(spec, message)
    return [layout for layout, other in sizes[message.name].items() if other == size]


def _known_sizes(_: Spec) -> dict[str, dict[str, int]]:
    return {}


def _sizes_by_layout(spec: Spec, message: Message) -> dict[str, int]:
    messages = spec.document.values.get("messages")
    is_builtin = message.place.file in map(str, builtin_specs().values())
    if is_builtin or not isinstance(messages, Pairs) or (message.framing and message.framing.trimmed):
        return {}
    only_message = messages.without(*(name for name in messages.values if name != message.name))
    document = spec.document | Pairs(messages.place, {"messages": only_message}, {"messages": messages.place})
    sizes = {}
    for layout in LAYOUTS:
        try:
            other = compile_document(document | from_keys({"layout": layout}, document.place), Reader())
        except SpecError:
            continue
        if _positions(other.messages[message.name]) != _positions(message):
            sizes[layout] = other.messages[message.name].size
    return sizes


def _positions(message: Message) -> list[int]:
    return [leaf.position for leaf in message.struct.leaves.values()]
