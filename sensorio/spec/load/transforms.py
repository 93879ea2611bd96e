"""Read `transforms`: fixed rigid transforms between named frames, as a cloud spec or a recording lists them."""

from __future__ import annotations

import math

import numpy as np

from sensorio.base.errors import GeometryError, SpecError, listing
from sensorio.base.rotations import Floats, rigid_matrix
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Items, Node
from sensorio.spec import schema
from sensorio.spec.model import FixedTransform

_ROTATIONS: dict[str, list[tuple[int, ...]]] = {
    "quaternion_xyzw": [(4,)],
    "quaternion_wxyz": [(4,)],
    "rotation": [(3, 3)],
    "rotation_vector": [(3,)],
    "roll_pitch_yaw": [(3,)],
}
_SHAPES: dict[str, list[tuple[int, ...]]] = {"matrix": [(4, 4), (3, 4)], "translation": [(3,)], **_ROTATIONS}


def load_transforms(reader: ConfigReader, node: Node) -> tuple[FixedTransform, ...]:
    """Return the valid entries of a list, and report the others to `reader`."""
    transforms = []
    joined: dict[str, set[str]] = {}
    for item in read.items(node, "'transforms'"):
        with reader.collecting():
            transform = _transform(reader, item)
            ours, theirs = (joined.get(name, {name}) for name in (transform.source, transform.target))
            if transform.target in ours:
                raise SpecError.at(
                    item.place,
                    f"'{transform.source}' and '{transform.target}' are already joined by earlier transforms, "
                    "and two ways between them could disagree; remove one",
                )
            joined |= dict.fromkeys(ours | theirs, ours | theirs)
            transforms.append(transform)
    return tuple(transforms)


def _transform(reader: ConfigReader, node: Node) -> FixedTransform:
    pairs = read.mapping(node, "a transform")
    if "quaternion" in pairs.values:
        raise SpecError.at(
            pairs.places["quaternion"],
            "'quaternion' leaves its order open, and the wrong one still gives a rotation; "
            "write quaternion_xyzw (ROS, TUM, scipy) or quaternion_wxyz (nuScenes, EuRoC)",
        )
    section = reader.section(pairs, "the transform", schema.TRANSFORM)
    source = section.need("from", read.text, "lidar, the frame that the points are given in")
    target = section.need("to", read.text, "base, the frame that they are mapped into")
    if source == target:
        raise section.error("to", f"the transform goes from '{source}' to itself; name another frame")
    key = _rotation_key(section)
    parts = {name: _numbers(section[name], name) for name in _SHAPES if name in section}
    if key == "roll_pitch_yaw" and np.abs(parts[key]).max() > 2 * math.pi + 1e-2:
        radians = ", ".join(f"{angle:.9g}" for angle in np.radians(parts[key]))
        raise section.error(key, f"'{key}' is in radians, and this is more than a turn; for degrees write [{radians}]")
    try:
        matrix = rigid_matrix(**parts)
    except GeometryError as error:
        raise section.error(key, str(error)) from None
    return FixedTransform(source, target, tuple(map(tuple, matrix.tolist())), node.place)


def _rotation_key(section: Section) -> str:
    """Return the one key that holds the rotation."""
    if "matrix" in section:
        section.refuse(["translation", *_ROTATIONS], "its 'matrix' holds both the rotation and the translation")
        given = [key for key in _SHAPES if key in section]
    else:
        given = [key for key in _ROTATIONS if key in section]
        section.refuse(given[1:], f"it has a rotation already; keep one of {listing(given)}")
        section.need("translation", read.node, "[0, 0, 0], in metres, or give a 'matrix'")
    if len(given) > 1 or (not given and section.pairs.values.keys() - schema.TRANSFORM.keys()):
        raise read.AlreadyReportedError
    if not given:
        raise SpecError.at(
            section.pairs.place,
            f"the transform needs one of {listing(_ROTATIONS)}; for no rotation add roll_pitch_yaw: [0, 0, 0]",
        )
    return given[0]


def _numbers(node: Node, key: str) -> Floats:
    """Read a list of numbers. A matrix is a list of rows, or one flat list, row after row."""
    what = f"'{key}' of the transform"
    items = read.items(node, key)
    rows = [row.items for row in items if isinstance(row, Items)]
    for shape in _SHAPES[key]:
        flat = not rows and len(items) == math.prod(shape)
        if flat or (len(rows) == len(items) and all((len(rows), len(row)) == shape for row in rows) and rows):
            cells = items if flat else [cell for row in rows for cell in row]
            return np.array([float(read.number(cell, f"a number in {what}")) for cell in cells]).reshape(shape)
    wanted = " or ".join(" rows of ".join(map(str, shape)) for shape in _SHAPES[key])
    raise SpecError.at(node.place, f"{what} must be {wanted} numbers, in brackets with commas between them")
