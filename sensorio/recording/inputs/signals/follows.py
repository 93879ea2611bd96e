"""Read a signal's `follows`, which says what its channels are in space, so that they can move with the scene."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from sensorio.alignment.interpolate import full_turn, holds_codes
from sensorio.base.errors import Place, SpecError, listing, suggest
from sensorio.config import convert as read
from sensorio.config.nodes import Items, Node, Pairs, Text
from sensorio.geometry.frames import FrameTree
from sensorio.recording.inputs.base import Context, InputPlan
from sensorio.recording.inputs.columns import is_within
from sensorio.recording.inputs.signals.channels import Channels
from sensorio.table.column import Column

WIDTHS = {"point": (2, 3), "vector": (2, 3), "direction": (2, 3), "axial": (3,)}
"""How many channels make one, for the kinds that have several."""
HEADINGS = {"heading": -0.5, "heading_360": 0.0}
"""Where the range of each kind of heading starts, in turns."""
KINDS = (*WIDTHS, *HEADINGS, "angle", "length", "pixel", "none")

_AXIS = re.compile(r"^([xyz])[_.]|([xyz])$", re.IGNORECASE)


@dataclass(frozen=True)
class Quantity:
    """One point, vector, angle or length. `channels` are its places in the signal, and `turn` is a heading's full turn."""

    kind: str
    channels: tuple[int, ...]
    turn: float = 0


@dataclass(frozen=True)
class Follows:
    """What a signal declares.

    Attributes:
        quantities: All but those of the kind "none".
        frame: The frame of `tree` that they are in. None stands for that of the clouds.
    """

    quantities: tuple[Quantity, ...]
    frame: str | None
    tree: FrameTree
    place: Place


def is_code(column: Column) -> bool:
    return column.kind != "number" or holds_codes(column)


def load_follows(plan: InputPlan, source: Channels, context: Context) -> Follows:
    """Read one kind for all channels, or a mapping from kinds to their columns.

    Raises:
        SpecError: If the channels cannot be what it says, or it leaves one out.
    """
    section, tree = plan.section, context.rig.tree
    node = section["follows"]
    what = f"'follows' of {section.what}"
    columns = {flat: column for name, column in source.columns.items() for flat in column.flat_names(name)}
    frame = _default_frame(plan.streams[0], context)
    if isinstance(node, Pairs):
        given = section.reader.section(node, what, (*KINDS, "frame"))
        frame = given.get("frame", read.text, frame)
        if "frame" in given and frame not in tree.frames:
            known = suggest(str(frame), tree.frames) if tree.frames else "add it to 'transforms'"
            raise SpecError.at(given["frame"].place, f"there is no frame '{frame}'; {known}")
        lists = [(kind, names) for kind in KINDS if kind in given for names in _name_lists(given[kind], what)]
    else:
        everything = [Text(node.place, name) for name, column in source.columns.items() if not is_code(column)]
        lists = [(read.choice(*KINDS)(node, what), everything)]
    groups = [(kind, group) for kind, names in lists for group in _groups(kind, names, source)]
    named = [name for _, group in groups for name in group]
    for name, column in columns.items():
        if named.count(name) > 1:
            raise SpecError.at(node.place, f"{what} names '{name}' twice; keep one")
        if name not in named and not is_code(column):
            raise SpecError.at(node.place, f"{what} leaves out '{name}'; add it, under 'none' if it stays as it is")
    quantities = []
    for kind, group in groups:
        if kind == "none":
            continue
        if problem := _problem(kind, {name: columns[name] for name in group}, plan, source):
            raise SpecError.at(node.place, f"{what} makes {listing(group)} one '{kind}', but {problem}")
        quantities.append(Quantity(kind, tuple(map(source.names.index, group)), full_turn(columns[group[0]]) or 0))
    return Follows(tuple(quantities), frame, tree, node.place)


def _default_frame(stream: str, context: Context) -> str | None:
    if (pose := context.opened[stream].pose) is not None:
        return pose.target
    return stream if stream in context.rig.tree.frames else None


def _name_lists(node: Node, what: str) -> list[list[Text]]:
    """Read `a`, `[a, b]` or `[[a, b], [c, d]]`."""
    entries = read.items(node, what)
    lists = entries if any(isinstance(entry, Items) for entry in entries) else (node,)
    return [[Text(name.place, read.text(name, what)) for name in read.items(names, what)] for names in lists]


def _groups(kind: str, names: list[Text], source: Channels) -> list[list[str]]:
    """Return the channels of each quantity. An array has one along its last axis, and single values make one together."""
    groups: list[list[str]] = []
    singles: list[str] = []
    for name in names:
        channels = [flat for flat in source.names if is_within(flat, name.text)]
        if not channels:
            raise SpecError.at(name.place, f"'{name.text}' is not in this signal; {suggest(name.text, source.names)}")
        column = source.columns.get(name.text)
        if kind not in WIDTHS:
            groups += [[flat] for flat in channels]
        elif len(channels) == 1:
            singles += channels
        else:
            width = len(channels) if column is None else column.shape[-1]
            groups += np.reshape(channels, (-1, width)).tolist()
    return [*groups, singles] if singles else groups


def _problem(kind: str, columns: dict[str, Column], plan: InputPlan, source: Channels) -> str | None:
    """Return why some channels cannot be one quantity of a kind."""
    if source.dtype == "int64" or any(map(is_code, columns.values())):
        return "codes and int64 cannot move; use measurements with a float dtype"
    aggregates = read.items(plan.section["aggregate"], "") if "aggregate" in plan.section else ()
    if [read.text(word, "").lower() for word in aggregates] not in ([], ["mean"]):
        return "of the aggregates only a mean can move; give the others an input of their own"
    if kind in HEADINGS and not all(map(full_turn, columns.values())):
        return f"its unit is no angle; give it deg or rad in 'units' of stream '{plan.streams[0]}'"
    if kind not in WIDTHS:
        return None
    if len(columns) not in WIDTHS[kind]:
        count = " or ".join(map(str, WIDTHS[kind]))
        return f"that has {count} channels; name those of each, as in follows: {{{kind}: [[x, y, z], [u, v, w]]}}"
    if len({column.meaning.unit for column in columns.values()} - {None, ""}) > 1:
        return "their units differ; give each column its kind, as in follows: {point: [x, y], heading: yaw}"
    axes = "".join((found[1] or found[2]).lower() for found in map(_AXIS.search, columns) if found)
    if len(set(axes)) == len(columns) and not "xyz".startswith(axes):
        return "its channels must be x, y and perhaps z, in that order"
    if axes == "xy" and any(re.search("yaw|heading|theta|angle", name, re.IGNORECASE) for name in list(columns)[2:]):
        return "the third is named like an angle; write follows: {point: [x, y], heading: yaw}, with your names"
    return None
