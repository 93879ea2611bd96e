"""Read Pascal VOC labels: an XML file an image.

VOC counts pixels from 1 and includes both ends, so xmin 1 and xmax 10 become left 0 and right 10. The format `voc0`
takes the numbers as they stand, as CVAT and some other tools write them.
"""

from __future__ import annotations

import math
import re
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from sensorio.base.errors import SpecError, UsageError
from sensorio.files.encoding import decode_text, read_bytes
from sensorio.formats.labels.builder import (
    BadObjectError,
    LabelBuilder,
    LabelObject,
    bounds,
    numbers,
    rotated_corners,
    valid_size,
)
from sensorio.formats.labels.discovery import is_image, stem_of
from sensorio.vision.labels.classes import SourceClass, clean

_LINE = " line"  # No attribute in a file can have this name.
_LARGEST = 1 << 26
_CORNERS = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
_READ = {"name", "bndbox", "robndbox", "polygon", "type", "pose", "truncated", "difficult", "occluded", "angle"}


def read_voc(builder: LabelBuilder, format: str) -> None:
    files = builder.tree.label_files(".xml")
    builder.read_class_list(files)
    builder.declared = builder.declared and [SourceClass(None, source.name) for source in builder.declared]
    for file in files:
        builder.files.append(file)
        try:
            root = _parse(file)
        except (expat.ExpatError, BadObjectError) as error:
            builder.report(file, getattr(error, "lineno", 1), f"cannot read this XML ({error}); the image is left out")
            continue
        if (image := _add_image(builder, file, root)) is None:
            continue
        for element in root.findall("object") + root.findall("objects/object"):
            line = int(element.attrib[_LINE])
            try:
                builder.rows.append(_row(builder, image, line, element, format == "voc"))
            except BadObjectError as error:
                builder.report(file, line, f"{error}; left out")


def _parse(file: Path) -> Element:
    def refuse(*_: object) -> None:
        raise BadObjectError("it declares entities or refers to a DTD's, and those are never expanded")

    data = read_bytes(file, _LARGEST)
    stated = re.match(rb"\s*<\?xml[^>]*encoding=[\"']((?!utf)[\w-]+)", data, re.IGNORECASE)
    try:  # Expat itself knows no encoding such as GBK.
        text = decode_text(data, str(file), stated[1].decode() if stated else None)
    except SpecError as error:
        raise BadObjectError(f"line {error.line}: {error.problems[0].message}") from None
    except UsageError as error:
        raise BadObjectError(str(error)) from None
    builder = TreeBuilder()
    parser = expat.ParserCreate()
    skipped = text[: len(text) - len(text.lstrip())].count("\n")
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag.lower(), {_LINE: str(parser.CurrentLineNumber + skipped)}
    )
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    parser.Parse(text.lstrip(), True)
    root = builder.close()
    if root.tag != "annotation":
        raise BadObjectError(f"it starts with <{root.tag}>, but Pascal VOC starts with <annotation>")
    return root


def _add_image(builder: LabelBuilder, file: Path, root: Element) -> int | None:
    """The XML file's name takes precedence over its <filename>, which goes stale when files are renamed."""
    stated = PureWindowsPath(root.findtext("filename", "").strip())
    images = builder.tree.images_of(file) or (builder.tree.images_of(file, stem_of(stated.name)) if stated.name else [])
    images = [path for path in images if path.suffix == stated.suffix] or images
    if not images and stated.name and stem_of(stated.name) != clean(file.stem):
        builder.notes["<filename> differs from the name of the XML file, which was taken in its place"] += 1
    size = valid_size(root.findtext("size/width"), root.findtext("size/height"))
    if not (size or images or builder.size):
        builder.report(file, 1, "there is no valid <size> and no image; the boxes are kept unchecked")
    return builder.add_image_of(file, stated.suffix if is_image(stated.name) else ".jpg", size, images)


def _values(parent: Element, *tags: str) -> list[float]:
    if missing := [tag for tag in tags if parent.find(tag) is None]:
        raise BadObjectError(f"<{parent.tag}> has no <{missing[0]}>")
    return numbers(parent.findtext(tag) for tag in tags)


def _row(builder: LabelBuilder, image: int, line: int, element: Element, from_one: bool) -> LabelObject:
    if not (name := clean(element.findtext("name", ""))):
        raise BadObjectError("<object> has no <name>")
    fields: dict[str, Any] = {
        tag: text.strip().lower() not in ("", "0", "0.0", "false", "no", "unspecified")
        for tag in ("difficult", "truncated", "occluded")
        if (text := element.findtext(tag)) is not None
    }
    if (pose := element.findtext("pose", "").strip()) not in ("", "Unspecified"):
        fields["pose"] = pose
    for tag in dict.fromkeys(child.tag for child in element if child.tag not in _READ):
        builder.notes[f"<{tag}> within an object is not read"] += 1
    corners = mask = box = None
    if (outline := element.find("polygon")) is not None:
        flat = numbers(child.text for child in outline.iter() if child.tag[0] in "xy")
        if len(flat) < 6 or len(flat) % 2:
            raise BadObjectError("<polygon> needs three points or more")
        mask, box = [flat], list(bounds(flat))
    if (rotated := element.find("robndbox")) is not None:
        if rotated.find("cx") is None:
            corners = _values(rotated, *_CORNERS)
        else:
            x, y, width, height, angle = _values(rotated, "cx", "cy", "w", "h", "angle")
            corners = rotated_corners((x - width / 2, y - height / 2, x + width / 2, y + height / 2), angle)
    elif (upright := element.find("bndbox")) is not None:
        box = _values(upright, "xmin", "ymin", "xmax", "ymax")
        if from_one:
            box = _from_one(builder, box)
        for attribute in element.findall("attributes/attribute"):
            if attribute.findtext("name") == "rotation" and (angle := _values(attribute, "value")[0]):
                corners = rotated_corners(box, math.radians(angle))
    elif box is None:
        raise BadObjectError("<object> has no <bndbox>")
    return LabelObject(
        image, line, SourceClass(None, name), bounds(corners) if corners else box, corners, mask, fields=fields
    )


def _from_one(builder: LabelBuilder, box: list[float]) -> list[float]:
    """So many tools write 0 for a box at the edge that it is no fault."""
    if max(box) <= 1 and not all(edge.is_integer() for edge in box):
        raise BadObjectError("the box looks like fractions of the image, but Pascal VOC takes pixels")
    if any(0 <= edge < 1 for edge in box[:2]):
        builder.notes[
            "a box starts before pixel 1 and was clipped; if the files count from 0, use the format voc0"
        ] += 1
    left, top = (0 if 0 <= edge < 1 else edge - 1 for edge in box[:2])
    return [left, top, *box[2:]]
