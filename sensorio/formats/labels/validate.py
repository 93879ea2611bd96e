"""Check the objects that were read, whatever their format, and pack those that stand into a `LabelSet`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from sensorio.base.arrays import Array
from sensorio.base.errors import listing, plural
from sensorio.formats.labels.builder import Gathered, Row
from sensorio.vision.labels.boxes3d import Boxes3D
from sensorio.vision.labels.classes import DROPPED, UNKNOWN, ClassMap, keeps_others
from sensorio.vision.labels.label_set import LabelSet, Objects

_ROUNDING_PIXELS, _ROUNDING_SHARE = 0.02, 1e-4
"""How far two printed decimals of a pixel, or four of a fraction, can put an edge outside."""
_TO_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]


def finish(found: Gathered, format: str) -> LabelSet:  # noqa: A002
    rows = sorted(found.rows, key=lambda row: row.image)
    used = Counter(row.source for row in rows)
    known = found.classes()
    classes = ClassMap(found.shared or known, found.rules, found.counted)
    spellings = Counter(name.casefold() for name in classes.ids)
    if alike := [name for name in classes.ids if spellings[name.casefold()] > 1]:
        found.notes[f"the classes {listing(alike)} differ only in case; a class map such as Cat=cat,* merges them"] = 0
    ids = {own: classes.id_of(own) for own in used}
    reasons = {own: classes.explain(own, found.counted) for own in used if ids[own] == UNKNOWN}
    for row in rows if reasons else ():
        if row.source in reasons:
            _report(found, row, f"{reasons[row.source]}; left out")
    for own, count in used.items():
        if ids[own] == DROPPED:
            found.notes[f"objects of the class '{own}' were dropped, as asked"] = count
    rows = [row for row in rows if ids[row.source] >= 0]
    sizes = np.array([image.size or (0, 0) for image in found.images], np.int64).reshape(-1, 2)
    boxes = corners = None
    if found.has_boxes:
        boxes = np.array([row.box for row in rows], np.float64).reshape(-1, 4)
        if turned := [index for index, row in enumerate(rows) if row.corners]:
            corners = boxes[:, _TO_CORNERS]
            corners[turned] = [rows[index].corners for index in turned]
            corners = corners.reshape(-1, 4, 2)
        boxes, kept = _check_boxes(found, rows, boxes, corners, sizes)
        rows, corners = [rows[index] for index in kept.tolist()], None if corners is None else corners[kept]
    starts = np.searchsorted([row.image for row in rows], np.arange(len(sizes) + 1))
    objects = Objects(starts, np.array([ids[row.source] for row in rows], np.int64), boxes, corners)
    _add_parts(objects, rows, found.has_boxes3d)
    whole = all(type(own) is int and abs(own) < 1 << 63 for own in found.image_ids)
    places = {str(file): index for index, file in enumerate(found.files)}
    return LabelSet(
        [image.name for image in found.images],
        sizes,
        objects,
        list(classes.ids),
        format=format,
        source_ids=classes.source_ids([*known, *used]),
        images=[str(image.path.absolute()) if image.path else "" for image in found.images],
        files=[str(file.absolute()) for file in found.files],
        problems=sorted(found.problems, key=lambda own: (places.get(own.file, 0), own.line, own.column or 0)),
        notes=[f"{text} ({plural(count, 'time')})" if count else text for text, count in found.notes.items()],
        image_ids=np.array(found.image_ids) if whole and len(set(found.image_ids)) == len(sizes) else None,
        classes_listed=found.declared is not None or found.shared is not None or not keeps_others(found.rules),
    )


def _report(found: Gathered, row: Row, what: str) -> None:
    found.report(found.images[row.image].file, row.line, what)


def _check_boxes(
    found: Gathered, rows: list[Row], boxes: Array, corners: Array | None, sizes: Array
) -> tuple[Array, Array]:
    """Return the boxes that stand, clipped to their images, and their rows."""
    limits = np.tile(sizes[np.array([row.image for row in rows], np.intp)], 2)
    clipped = boxes.clip(0, np.where(limits > 0, limits, np.inf))
    flat: Any = (boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    if corners is not None:
        sides = corners[:, 1:] - corners[:, :1]
        spans = sides[:, [0, 0, 1], 0] * sides[:, [1, 2, 2], 1] - sides[:, [0, 0, 1], 1] * sides[:, [1, 2, 2], 0]
        flat |= abs(spans).max(axis=1) < 1e-9
    gone: Any = (clipped[:, 2:] <= clipped[:, :2]).any(axis=1)
    over = (abs(clipped - boxes) > _ROUNDING_PIXELS + _ROUNDING_SHARE * limits).any(axis=1)
    for index in np.flatnonzero(flat | gone | over):
        row, (width, height) = rows[index], limits[index, :2]
        box = "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*boxes[index])
        image = f"the {width}x{height} image" if width else "the image"
        if flat[index]:
            _report(found, row, f"{box} has no area; left out")
        elif gone[index]:
            _report(found, row, f"{box} lies outside {image}; left out")
        else:
            _report(found, row, f"{box} reaches outside {image}; clipped{', but not its corners' * bool(row.corners)}")
    kept = np.flatnonzero(~(flat | gone))
    return clipped[kept], kept


def _add_parts(objects: Objects, rows: list[Row], has_boxes3d: bool) -> None:
    if any(row.mask for row in rows):
        polygons = [row.mask or None if isinstance(row.mask, list) else None for row in rows]
        objects.polygons = pa.array(polygons, pa.large_list(pa.large_list(pa.float64())))
        objects.runs = pa.array([row.mask if isinstance(row.mask, str) else None for row in rows], pa.large_string())
    if has_boxes3d:
        objects.boxes3d = _from_kitti(np.array([row.box3d or (0,) * 7 for row in rows], np.float64).reshape(-1, 7))
        objects.frame = "rect"
    examples: dict[str, Any] = {}
    for row in rows:
        examples.update(row.fields or ())
    for name, example in examples.items():
        absent = np.nan if isinstance(example, float) else -1 if name == "track" else type(example)()
        objects.fields[name] = np.array([row.fields.get(name, absent) if row.fields else absent for row in rows])


def _from_kitti(values: Array) -> Boxes3D:
    """Take height, width, length, the centre of the bottom face, and the turn about y, which points down."""
    cos, sin, zero = np.cos(values[:, 6]), np.sin(values[:, 6]), np.zeros(len(values))
    rotations = np.stack([cos, sin, zero, zero, zero, zero - 1, -sin, cos, zero], axis=1).reshape(-1, 3, 3)
    return Boxes3D(values[:, 3:6] - values[:, :1] * (0, 0.5, 0), values[:, 2::-1], rotations)
