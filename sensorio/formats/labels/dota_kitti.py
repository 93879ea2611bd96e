"""Read DOTA and KITTI labels: a text file an image, with pixels and a class name on each line."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sensorio.base.errors import plural
from sensorio.formats.labels.builder import BadObjectError, LabelBuilder, LabelObject, bounds, numbers
from sensorio.vision.labels.classes import SourceClass, clean

DOTA_HEADER = re.compile(r"['\"]?(imagesource|gsd|acquisition dates?)['\"]?\s*:", re.IGNORECASE)


def read_dota(builder: LabelBuilder, _: str) -> None:
    _read(builder, _dota)


def read_kitti(builder: LabelBuilder, _: str) -> None:
    _read(builder, _kitti)
    builder.has_boxes3d = not builder.rows or any(row.box3d for row in builder.rows)
    for row in builder.rows:
        if builder.has_boxes3d and not row.box3d and row.source.name != "DontCare":
            builder.report_object(row, "the 3D box has no volume; the object is kept, with a 3D box of size 0")


def _read(builder: LabelBuilder, parse: Callable[[LabelBuilder, int, int, list[str]], LabelObject | None]) -> None:
    files = builder.tree.label_files(".txt")
    builder.read_class_list(files)
    # A name with a space cannot stand in these formats, so the class list may spell it in another way.
    declared = {str(source).replace(" ", "-"): SourceClass(None, source.name) for source in builder.declared or ()}
    builder.declared = list(declared.values()) or None
    for file in files:
        if (image := builder.add_image_of(file, ".png")) is None:
            continue
        for line, words in builder.lines(file):
            try:
                if row := parse(builder, image, line, words):
                    builder.rows.append(row._replace(source=declared.get(str(row.source), row.source)))
            except BadObjectError as error:
                builder.report(file, line, f"{error}; left out")


def _dota(builder: LabelBuilder, image: int, line: int, words: list[str]) -> LabelObject | None:
    if DOTA_HEADER.match(" ".join(words)):
        builder.notes["header lines such as imagesource and gsd are not kept"] = 0
        return None
    if len(words) < 9:
        raise BadObjectError(f"this line has {plural(len(words), 'value')}, not four corners and then a class")
    if words[0].endswith(","):
        words = [word.rstrip(",") for word in words]
    corners = numbers(words[:8])
    flagged = len(words) > 9 and words[-1].isdecimal()
    name = clean(" ".join(words[8:-1] if flagged else words[8:]))
    fields = {"difficult": flagged and words[-1] != "0"}
    return LabelObject(image, line, SourceClass(None, name), bounds(corners), corners, fields=fields)


def _kitti(builder: LabelBuilder, image: int, line: int, words: list[str]) -> LabelObject | None:
    if len(words) not in (15, 16):
        raise BadObjectError(f"this line has {plural(len(words), 'value')}, but KITTI has 15, or 16 with a score")
    name = clean(words[0])
    values = numbers(words[1:])
    if name == "DontCare" and not dict(builder.rules or ()).get(name):
        builder.notes["a DontCare region is no object, and was left out; name it among the classes to keep it"] += 1
        return None
    if abs(values[1]) > 255:
        raise BadObjectError(f"{words[2]} is no state of occlusion")
    fields: dict[str, Any] = {"truncated": values[0], "occluded": int(values[1]), "alpha": values[2]}
    if len(values) == 15:
        fields["score"] = values[14]
    box3d = values[7:14] if min(values[7:10]) > 0 else None
    return LabelObject(image, line, SourceClass(None, name), values[3:7], box3d=box3d, fields=fields)
