"""Read a `points` entry, which says that each record is a point of a cloud."""

from __future__ import annotations

from collections.abc import Mapping

from sensorio.base.errors import SpecError, suggest
from sensorio.base.times import UNIT_NAMES, tick
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import Items, Node, Text
from sensorio.spec import schema
from sensorio.spec.model import FixedTransform, Points, PointTime
from sensorio.spec.structs import Leaf, Struct

_OTHER_LENGTHS = {"mm": "0.001", "cm": "0.01", "dm": "0.1", "km": "1000", "in": "0.0254", "ft": "0.3048"}


def load_points(reader: ConfigReader, node: Node, struct: Struct) -> Points:
    section = reader.section(node, "'points'", schema.POINTS)
    leaves = struct.leaves
    if struct.repeats:
        raise SpecError.at(struct.repeats[0].place, "the points of a cloud have one size; give this a fixed count")
    frame = section.get("frame", read.text, None)
    time = section.get("time", lambda entry, _: _time(reader, entry, leaves), None)
    vectors = section.get("vectors", lambda entry, what: _vectors(entry, what, leaves), None)
    xyz = section.need("xyz", lambda entry, what: _triple(entry, what, leaves), "[x, y, z]")
    place = section["xyz"].place
    if len(xyz) == 1 and (taken := sorted({"x", "y", "z"} & leaves.keys() - set(xyz))):
        raise SpecError.at(place, f"in the cloud, '{xyz[0]}' becomes x, y and z; rename the field '{taken[0]}'")
    used = [name for triple in (xyz, *(vectors or ())) for name in triple]
    if twice := [name for name in used if used.count(name) > 1]:
        raise SpecError.at(node.place, f"'{twice[0]}' is named twice in 'xyz' and 'vectors'; name each field once")
    for field in (leaves[name].field for name in xyz):
        if field.meaning.unit in _OTHER_LENGTHS:
            raise SpecError.at(
                field.place,
                f"a cloud is in metres, and '{field.name}' is in {field.meaning.unit}; "
                f"scale it by {_OTHER_LENGTHS[field.meaning.unit]} and write unit: m",
            )
    return Points(xyz, frame, vectors, time)


def check_frame(reader: ConfigReader, node: Node, points: Points, transforms: tuple[FixedTransform, ...]) -> None:
    """Report extrinsics that do not reach the points' own frame, which is most often a misspelling."""
    frames = [name for transform in transforms for name in (transform.source, transform.target)]
    if points.frame is None:
        reader.report(node.place, f"with transforms, 'points' needs 'frame'; add frame: {frames[0]}")
    elif points.frame not in frames:
        place = read.mapping(node, "'points'").values["frame"].place
        reader.report(place, f"no transform leads from or to '{points.frame}'; {suggest(points.frame, frames)}")


def _number_field(node: Node, what: str, leaves: Mapping[str, Leaf], shape: tuple[int, ...]) -> str:
    name = read.text(node, what)
    if name not in leaves:
        raise SpecError.at(node.place, f"{what} names '{name}', which is no field; {suggest(name, leaves)}")
    leaf = leaves[name]
    if leaf.shape != shape or not leaf.scalar.is_number or leaf.scalar.conversion:
        wanted = "three numbers; name a field with count: 3, or three fields" if shape else "a single number"
        raise SpecError.at(node.place, f"{what} names '{name}', which is not {wanted}")
    return name


def _triple(node: Node, what: str, leaves: Mapping[str, Leaf]) -> tuple[str, ...]:
    items = read.items(node, what)
    if len(items) not in (1, 3):
        raise SpecError.at(node.place, f"{what} must be three fields, as in [x, y, z], or one field with count: 3")
    return tuple(_number_field(item, what, leaves, (3,) if len(items) == 1 else ()) for item in items)


def _vectors(node: Node, what: str, leaves: Mapping[str, Leaf]) -> tuple[tuple[str, ...], ...]:
    items = read.items(node, what)
    first = leaves.get(items[0].text) if items and isinstance(items[0], Text) else None
    if isinstance(node, Items) and len(items) == 3 and first and not first.shape:  # One triple, with no outer list.
        items = (node,)
    return tuple(_triple(item, what, leaves) for item in items)


def _time(reader: ConfigReader, node: Node, leaves: Mapping[str, Leaf]) -> PointTime:
    if isinstance(node, Text):
        raise SpecError.at(
            node.place,
            "point times have no standard unit or zero, so state both, "
            f"as in time: {{field: {node.text or 't'}, unit: ns, origin: stamp}}",
        )
    section = reader.section(node, "the time of a point", schema.POINT_TIME)
    name = section.need("field", lambda entry, what: _number_field(entry, what, leaves, ()), "t")
    unit = section.need("unit", read.text, f"ns (one of {UNIT_NAMES})")
    field_unit = leaves[name].field.meaning.unit
    if (tick(unit) or 0) <= 0:
        raise section.error("unit", f"'{unit}' is no unit of time; use {UNIT_NAMES}")
    if tick(field_unit or "") not in (None, tick(unit)):
        raise section.error("unit", f"the time is in {unit}, but '{name}' is in {field_unit}; keep one unit")
    example = "stamp if it counts from the cloud's time, or epoch if from the clock's zero"
    return PointTime(name, unit, section.need("origin", read.choice("stamp", "epoch"), example))
