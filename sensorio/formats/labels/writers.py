"""The text of YOLO, COCO, VOC and DOTA files. Whatever a format cannot hold is counted in `notes`."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.optional import require
from sensorio.vision.labels.label_set import LabelSet
from sensorio.vision.labels.model import TO_CORNERS, Labels, dense


def _corners_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (4, 2): the rotated box, a mask that is a quadrangle, or else the upright box."""
    mask = labels.masks[row] if labels.masks else None
    if labels.corners is None and isinstance(mask, list) and len(mask) == 1 and len(mask[0]) == 4:
        return np.asarray(mask[0])
    if mask is not None:
        notes["a mask is left out, and its box written"] += 1
    assert labels.boxes is not None
    return np.reshape(labels.boxes[row, TO_CORNERS] if labels.corners is None else labels.corners[row], (4, 2))


def _polygon_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (k, 2). Separate parts are joined by lines that run there and back, and so add no area."""
    mask = labels.masks[row] if labels.masks else None
    if isinstance(mask, Mapping | np.ndarray):
        notes["a mask of pixels is traced as a polygon, which cuts its inner corners and closes gaps of one pixel"] += 1
        mask = _trace(dense(mask, labels.size))
    if not mask:
        if labels.corners is None:
            notes["an object without a mask is written as the outline of its box"] += 1
        return _corners_of(labels, row, Counter())
    if len(mask) > 1:
        notes["the parts of a mask are joined into one polygon by lines without width"] += 1
    joined, *others = mask
    for part in others:
        near = np.linalg.norm(joined - part.mean(axis=0), axis=1).argmin()
        start = np.linalg.norm(part - joined[near], axis=1).argmin()
        joined = np.vstack([joined[: near + 1], part[start:], part[: start + 1], joined[near:]])
    return joined


def _is_rotated(labels: Labels, row: int) -> bool:
    """Tell whether the upright box says less than the corners do."""
    return labels.corners is not None and any(len(set(axis)) > 2 for axis in labels.corners[row].T.round(6).tolist())


def _trace(mask: Array) -> list[Array]:
    """Follow the corners of the pixels. A line through their centres would lose half a pixel all round."""
    cv2 = require("cv2", "vision")
    padded = np.pad(mask, 1)
    corners = padded[1:, 1:] | padded[:-1, 1:] | padded[1:, :-1] | padded[:-1, :-1]
    contours, _ = cv2.findContours(corners.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour.reshape(-1, 2).astype(np.float64) for contour in contours]


_NOT_IN_XML = re.compile(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_FLAGS = ("truncated", "difficult", "occluded")


def yolo_text(_: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    assert labels.boxes is not None
    _note_fields(labels, notes, "crowd")
    lines = []
    for row, box in enumerate(labels.boxes):
        if _flag(labels, "crowd", row):
            notes["a crowd is left out, since YOLO would take it for one object"] += 1
            continue
        if format == "yolo":
            _note_shapes(labels, row, notes, "yolo-seg", "yolo-obb")
            points = np.array([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
        elif format == "yolo-obb":
            points = _corners_of(labels, row, notes)
        else:
            points = _polygon_of(labels, row, notes)
        fractions = points / labels.size
        if fractions.min() < -0.01 or fractions.max() > 1.01:
            notes["an outline reaches outside its image, which trainers may refuse"] += 1
        lines.append(f"{labels.classes[row]} {' '.join(f'{value:.8f}' for value in fractions.ravel().tolist())}\n")
    return "".join(lines)


def dota_text(_: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    _note_fields(labels, notes, "crowd", "difficult")
    lines = []
    for row, class_id in enumerate(labels.classes):
        name = classes[class_id].replace(" ", "-")
        if name != classes[class_id]:
            notes[f"the class '{classes[class_id]}' is written as '{name}'"] = 0
        corners = " ".join(map(_pixels, _corners_of(labels, row, notes).ravel().tolist()))
        lines.append(f"{corners} {name} {_difficult(labels, row, notes)}\n")
    return "".join(lines)


def voc_text(name: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    def add(parent: ElementTree.Element, tag: str, content: object) -> None:
        element = ElementTree.SubElement(parent, tag)
        if isinstance(content, dict):
            for key, value in content.items():
                add(element, key, value)
        else:
            element.text = _NOT_IN_XML.sub("\ufffd", str(content))

    assert labels.boxes is not None
    assert labels.size is not None
    _note_fields(labels, notes, "crowd", "pose", *_FLAGS)
    if any(not np.isin(labels.fields[flag], (0, 1)).all() for flag in _FLAGS if flag in labels.fields):
        notes["degrees of truncation and occlusion become 0 or 1"] = 0
    root = ElementTree.Element("annotation")
    path = PurePosixPath(name)
    first = 1 if format == "voc" else 0
    add(root, "folder", path.parent.name)
    add(root, "filename", path.name)
    add(root, "size", {"width": labels.size[0], "height": labels.size[1], "depth": 3})
    add(root, "segmented", 0)
    for row, box in enumerate((labels.boxes + np.array([first, first, 0, 0])).tolist()):
        _note_shapes(labels, row, notes, "coco", "dota")
        content = {
            "name": classes[labels.classes[row]],
            "pose": (labels.fields["pose"][row] if "pose" in labels.fields else "") or "Unspecified",
            "truncated": _flag(labels, "truncated", row),
            "difficult": _difficult(labels, row, notes),
        }
        if "occluded" in labels.fields:
            content["occluded"] = _flag(labels, "occluded", row)
        content["bndbox"] = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(_pixels, box), strict=True))
        add(root, "object", content)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def coco_text(source: LabelSet, notes: Counter[str]) -> Iterator[str]:
    """Yield the file in pieces, an entry a line. Annotations count from 1, since COCO's evaluation takes 0 for none."""
    ids = range(1, len(source) + 1) if source.image_ids is None else source.image_ids.tolist()
    annotations = (
        (ids[index], entry) for index in range(len(source)) for entry in _annotations(source.at(index), notes)
    )
    lists = {
        "categories": ({"id": index, "name": name} for index, name in enumerate(source.classes)),
        "images": (
            {"id": image, "file_name": name, "width": width, "height": height}
            for image, name, (width, height) in zip(ids, source, source.sizes.tolist(), strict=True)
        ),
        "annotations": (
            {"id": index, "image_id": image} | entry for index, (image, entry) in enumerate(annotations, 1)
        ),
    }
    yield '{"info": {}, "licenses": []'
    for key, entries in lists.items():
        yield f',\n"{key}": ['
        for index, entry in enumerate(entries):
            yield (",\n" if index else "\n") + json.dumps(entry)
        yield "\n]"
    yield "}\n"


def _annotations(labels: Labels, notes: Counter[str]) -> Iterator[dict[str, Any]]:
    assert labels.boxes is not None
    assert labels.size is not None
    fields = {name: values.tolist() for name, values in labels.fields.items()}
    for row, (left, top, right, bottom) in enumerate(labels.boxes.tolist()):
        mask: Any = labels.masks[row] if labels.masks else None
        if labels.corners is not None and mask is None:
            mask = [labels.corners[row]]
            notes["rotated boxes are written as polygons, with their upright bounds as bbox"] = 0
        elif _is_rotated(labels, row):
            notes["the rotation of a box that has a mask is left out"] += 1
        if isinstance(mask, Mapping):
            area = float(require("pycocotools.mask", "vision").area(mask))
        elif mask:
            area = sum(abs(x @ (np.roll(y, 1) - np.roll(y, -1))) / 2 for x, y in map(np.transpose, mask))
            mask = [polygon.ravel().round(6).tolist() for polygon in mask]
        else:
            area = (right - left) * (bottom - top)
        entry = {
            "category_id": int(labels.classes[row]),
            "bbox": [round(value, 6) for value in (left, top, right - left, bottom - top)],
            "area": round(float(area), 6),
            "iscrowd": _flag(labels, "crowd", row),
            "segmentation": mask or [],
        }
        # NaN, which marks an absent value and is not JSON, differs from itself.
        others = {
            name: values[row] for name, values in fields.items() if name != "crowd" and values[row] == values[row]
        }
        if "score" in others:
            entry["score"] = others.pop("score")
        if others:
            entry["attributes"] = others
        yield entry


def _pixels(value: float) -> str:
    """Whole numbers stay whole, since many readers of VOC take nothing else."""
    return f"{value + 0.0:.6f}".removesuffix(".000000")


def _flag(labels: Labels, name: str, row: int) -> int:
    return int(name in labels.fields and labels.fields[name][row] > 0)


def _difficult(labels: Labels, row: int, notes: Counter[str]) -> int:
    if crowd := _flag(labels, "crowd", row):
        notes["a crowd is marked as difficult"] += 1
    return crowd or _flag(labels, "difficult", row)


def _note_fields(labels: Labels, notes: Counter[str], *held: str) -> None:
    for name, values in labels.fields.items():
        if name not in held and (count := np.count_nonzero(values)):
            notes[f"the value '{name}' is left out"] += int(count)


def _note_shapes(labels: Labels, row: int, notes: Counter[str], for_masks: str, for_corners: str) -> None:
    if labels.masks and labels.masks[row] is not None:
        notes[f"a mask is left out, and its box written; the format {for_masks} keeps it"] += 1
    if _is_rotated(labels, row):
        notes[f"a rotated box is written as its upright bounds; the format {for_corners} keeps it"] += 1
