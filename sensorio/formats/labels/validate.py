"""Check the objects that were read, whatever their format, and pack the valid ones into a `LabelSet`."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from sensorio.base.arrays import Array
from sensorio.base.errors import listing
from sensorio.formats.labels.builder import LabelBuilder, LabelObject, counted_notes
from sensorio.vision.labels.boxes3d import Boxes3D
from sensorio.vision.labels.classes import DROPPED, UNKNOWN, ClassMap, keeps_others
from sensorio.vision.labels.label_set import LabelSet, Objects

_ROUNDING_PIXELS, _ROUNDING_SHARE = 0.02, 1e-4
"""How far two printed decimals of a pixel, or four of a fraction, can put an edge outside."""
_TO_CORNERS = [0, 1, 2, 1, 2, 3, 0, 3]


def finish(builder: LabelBuilder, format: str) -> LabelSet:
    rows = sorted(builder.rows, key=lambda row: row.image)
    used = Counter(row.source for row in rows)
    known = builder.classes()
    classes = ClassMap(builder.shared or known, builder.rules, builder.counted)
    spellings = Counter(name.casefold() for name in classes.ids)
    if alike := [name for name in classes.ids if spellings[name.casefold()] > 1]:
        builder.notes[
            f"the classes {listing(alike)} differ only in case; a class map such as Cat=cat,* merges them"
        ] = 0
    ids = {source: classes.id_of(source) for source in used}
    reasons = {source: classes.explain(source, builder.counted) for source in used if ids[source] == UNKNOWN}
    for row in rows:
        if row.source in reasons:
            _report(builder, row, f"{reasons[row.source]}; left out")
    for source, count in used.items():
        if ids[source] == DROPPED:
            builder.notes[f"objects of the class '{source}' were dropped, as asked"] = count
    rows = [row for row in rows if ids[row.source] >= 0]
    sizes = np.array([image.size or (0, 0) for image in builder.images], np.int64).reshape(-1, 2)
    boxes = corners = None
    if builder.has_boxes:
        boxes = np.array([row.box for row in rows], np.float64).reshape(-1, 4)
        if rotated := [index for index, row in enumerate(rows) if row.corners]:
            corners = boxes[:, _TO_CORNERS]
            corners[rotated] = [rows[index].corners for index in rotated]
            corners = corners.reshape(-1, 4, 2)
        boxes, kept = _check_boxes(builder, rows, boxes, corners, sizes)
        rows = [rows[index] for index in kept.tolist()]
        corners = None if corners is None else corners[kept]
    starts = np.searchsorted([row.image for row in rows], np.arange(len(sizes) + 1))
    objects = Objects(starts, np.array([ids[row.source] for row in rows], np.int64), boxes, corners)
    _add_parts(objects, rows, builder.has_boxes3d)
    integer_ids = all(type(key) is int and abs(key) < 1 << 63 for key in builder.image_ids)
    places = {str(file): index for index, file in enumerate(builder.files)}
    return LabelSet(
        [image.name for image in builder.images],
        sizes,
        objects,
        list(classes.ids),
        format=format,
        source_ids=classes.source_ids([*known, *used]),
        images=[str(image.path.absolute()) if image.path else "" for image in builder.images],
        files=[str(file.absolute()) for file in builder.files],
        problems=sorted(builder.problems, key=lambda fault: (places.get(fault.file, 0), fault.line, fault.column or 0)),
        notes=counted_notes(builder.notes),
        image_ids=np.array(builder.image_ids) if integer_ids and len(set(builder.image_ids)) == len(sizes) else None,
        classes_listed=builder.declared is not None or builder.shared is not None or not keeps_others(builder.rules),
    )


def _report(builder: LabelBuilder, row: LabelObject, what: str) -> None:
    builder.report(builder.images[row.image].file, row.line, what)


def _check_boxes(
    builder: LabelBuilder, rows: list[LabelObject], boxes: Array, corners: Array | None, sizes: Array
) -> tuple[Array, Array]:
    """Return the valid boxes, clipped to their images, and their rows."""
    limits = np.tile(sizes[np.array([row.image for row in rows], np.intp)], 2)
    clipped = boxes.clip(0, np.where(limits > 0, limits, np.inf))
    flat = np.any(boxes[:, 2:] <= boxes[:, :2], axis=1)
    if corners is not None:
        sides = corners[:, 1:] - corners[:, :1]
        spans = sides[:, [0, 0, 1], 0] * sides[:, [1, 2, 2], 1] - sides[:, [0, 0, 1], 1] * sides[:, [1, 2, 2], 0]
        flat |= abs(spans).max(axis=1) < 1e-9
    gone = np.any(clipped[:, 2:] <= clipped[:, :2], axis=1)
    over = (abs(clipped - boxes) > _ROUNDING_PIXELS + _ROUNDING_SHARE * limits).any(axis=1)
    for index in np.flatnonzero(flat | gone | over):
        row, (width, height) = rows[index], limits[index, :2]
        box = "the box from ({:g}, {:g}) to ({:g}, {:g})".format(*boxes[index])
        image = f"the {width}x{height} image" if width else "the image"
        if flat[index]:
            _report(builder, row, f"{box} has no area; left out")
        elif gone[index]:
            _report(builder, row, f"{box} lies outside {image}; left out")
        else:
            action = "clipped, but not its corners" if row.corners else "clipped"
            _report(builder, row, f"{box} reaches outside {image}; {action}")
    kept = np.flatnonzero(~(flat | gone))
    return clipped[kept], kept


def _add_parts(objects: Objects, rows: list[LabelObject], has_boxes3d: bool) -> None:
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
        absent = np.nan if isinstance(example, float) else type(example)()
        if name == "track":
            absent = -1
        objects.fields[name] = np.array([row.fields.get(name, absent) if row.fields else absent for row in rows])


def _from_kitti(values: Array) -> Boxes3D:
    """Take height, width, length, the centre of the bottom face, and the turn about y, which points down."""
    cos, sin, zero = np.cos(values[:, 6]), np.sin(values[:, 6]), np.zeros(len(values))
    rotations = np.stack([cos, sin, zero, zero, zero, zero - 1, -sin, cos, zero], axis=1).reshape(-1, 3, 3)
    return Boxes3D(values[:, 3:6] - values[:, :1] * (0, 0.5, 0), values[:, 2::-1], rotations)
