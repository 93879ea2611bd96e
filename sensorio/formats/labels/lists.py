"""Read classes of whole images: from a `path,label` table, or from the names of their folders."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path

from sensorio.base.errors import Place, SpecError, listing, plural
from sensorio.files.cut_lines import is_cut
from sensorio.files.delimited import Row as Cells
from sensorio.files.delimited import find_delimiter, split_rows
from sensorio.files.discovery import natural_order
from sensorio.files.lines import TextFile
from sensorio.files.split_names import SPLIT_OF_WORD
from sensorio.formats.labels.builder import LabelBuilder, LabelObject
from sensorio.formats.labels.discovery import DatasetTree, is_image, stem_of
from sensorio.vision.labels.classes import SourceClass, clean

_PATH = re.compile(r"(image|img|file)?[ _-]?(path|file|name|file[ _]?name|id)?s?(?<=..)", re.IGNORECASE)
_LABEL = re.compile(r"(label|class|category|target)(e?s|[ _-]?(name|id))?", re.IGNORECASE)


def list_files(tree: DatasetTree) -> list[Path]:
    return [path for path in tree.label_files(".csv", ".tsv") if not path.stem.endswith("class_map")]


def read_list(builder: LabelBuilder, _: str) -> None:
    builder.has_boxes = False
    for file in list_files(builder.tree):
        _read_table(builder, file)
    builder.counted = all(str(row.source).isdecimal() for row in builder.rows)


def _ends_in_cut_name(rows: list[Cells]) -> bool:
    """Tell whether the last row ends in the start of a name. A class's number may be short, and a path may begin another."""
    *above, last = (cells for _, cells in rows)
    if last[-1].isdecimal() or is_image(last[-1]):
        return False
    return is_cut(last[-1], [cells[-1] for cells in above if len(cells) == len(last)])


def _read_table(builder: LabelBuilder, file: Path) -> None:
    builder.files.append(file)
    source = TextFile(file, None, option=None)
    blocks = list(source.blocks(quotes=True))
    text = b"".join(block.with_last_line().data for block in blocks).decode()
    delimiter = find_delimiter(text)
    if not any(map(is_image, re.split(r'[\n\t,;|"]', text[:10_000]))) and any(map(is_image, text[:10_000].split())):
        # Spaces within names hide that spaces also separate the columns.
        delimiter = delimiter if delimiter in text[:10_000] else " "
    rows = [
        (line, cells)
        for line, cells in split_rows(text, delimiter, 1, str(file))
        if not cells[0].startswith("#") or is_image(cells[0])
    ]
    if blocks[-1].unended and len(rows) > 1 and _ends_in_cut_name(rows):
        source.without_last_line(blocks[-1])
        del rows[-1]
    for place, damage in source.damage:
        builder.report(file, place.line, f"{damage}; left out")
    if not rows:
        return
    start, headings, at_path, at_label = _columns(builder, file, rows)
    width = max(at_path, at_label, len(headings) - 1) + 1
    inner = file.parent.relative_to(builder.tree.root).parts
    images: dict[str, int | None] = {}
    seen = set()
    missing = []
    for line, cells in rows[start:]:
        if cells == headings:
            continue
        if delimiter == " " and width == 2 and at_path == 0 and len(cells) > 2:
            cut = next((index + 1 for index, cell in enumerate(cells) if is_image(cell)), 1)
            cells = [" ".join(cells[:cut]), " ".join(cells[cut:])]
        if len(cells) <= max(at_path, at_label) or any(cells[width:]) or not cells[at_path]:
            what = f"this row has {plural(sum(map(bool, cells)), 'cell')}, not a path and a label in {width} columns"
            builder.report(file, line, f"{what}; left out")
            continue
        stated = posixpath.normpath(cells[at_path].replace("\\", "/"))
        label = clean(cells[at_label])
        if stated not in images:
            path = _find(builder.tree, file, stated)
            if not path:
                missing.append((line, stated))
            images[stated] = builder.add_image(posixpath.join(*inner, stated), file, line, path, measure=False)
        if not label:
            builder.report(file, line, f"{stated} has no label; it is kept without a class")
        elif (stated, label) in seen:
            builder.report(file, line, f"{stated} is listed twice as '{label}'; kept once")
        elif (image := images[stated]) is not None:
            if (stated, "") in seen:
                builder.notes["an image is listed again with another label, and has both"] += 1
            builder.rows.append(LabelObject(image, line, SourceClass(None, label)))
        seen |= {(stated, label), (stated, "")}
    if builder.tree.images or len(missing) < len(images):
        for line, stated in missing:
            builder.report(file, line, f"there is no image {stated}; the label is kept")


def _columns(builder: LabelBuilder, file: Path, rows: list[Cells]) -> tuple[int, list[str], int, int]:
    """Return the first row of data, any headings, and the columns of the path and the label."""
    first = next((index for index, (_, cells) in enumerate(rows) if any(map(is_image, cells))), None)
    above = [
        index for index, (_, cells) in enumerate(rows[: 20 if first is None else first]) if sum(map(bool, cells)) > 1
    ]
    titled = [index for index in above if any(map(_LABEL.fullmatch, rows[index][1]))]
    if first is None and not titled:
        message = "found no image names such as a.jpg, and no headings; put path,label in the first line"
        raise SpecError.at(Place(str(file), rows[0][0]), message)
    top = titled[0] if titled else max(above, default=-1)
    line, headings = rows[top] if top >= 0 else (rows[0][0], [])
    if {"xmin", "x_min", "x1", "bbox"} & {heading.lower() for heading in headings}:
        raise SpecError.at(
            Place(str(file), line), "this table holds boxes, not classes; export it as COCO, VOC or YOLO"
        )
    sample = headings if first is None else rows[first][1]
    is_path = _PATH.fullmatch if first is None else is_image
    paths = [index for index, cell in enumerate(sample) if is_path(cell)]
    filled = [index for index, cell in enumerate(headings or sample) if cell]
    labels = [index for index in filled if headings and _LABEL.fullmatch(headings[index])]
    labels = labels or [index for index in filled if index not in paths[:1]]
    paths = paths or [index for index in filled if index not in labels]
    if not paths or not labels or (len(labels) > 1 and not titled):
        message = f"cannot tell the path and the label among {listing(headings or sample)}; head them path and label"
        raise SpecError.at(Place(str(file), line), message)
    if headings and (others := [headings[index] for index in filled if index not in (paths[0], labels[0])]):
        builder.notes[f"the label is the column '{headings[labels[0]]}'; not read: {listing(others)}"] = 0
    return top + 1 if top >= 0 else first or 0, headings, paths[0], labels[0]


def _find(tree: DatasetTree, file: Path, name: str) -> Path | None:
    folder, _, last = name.rpartition("/")
    for home in [tree.images] if tree.images else [file.parent, file.parent / "images", file.with_suffix("")]:
        paths = tree.listing(home / folder).get(stem_of(last), [])
        if paths := [path for path in paths if not is_image(last) or last.lower().endswith(path.suffix.lower())]:
            return paths[0]
    others = tree.search_images(folder.split("/") if folder else [], stem_of(last))
    return others[0] if len(others) == 1 else None


def read_folders(builder: LabelBuilder, _: str) -> None:
    """The class is the first folder of an image's path, or the second after one such as `train`."""
    builder.has_boxes = False
    for path in natural_order(path for path in builder.tree.files if is_image(path.name)):
        name = path.relative_to(builder.tree.root)
        folders = name.parts[1:-1] if name.parts[0].lower() in SPLIT_OF_WORD else name.parts[:-1]
        if not folders:
            builder.report(path, 1, "this image is in no folder of a class; left out")
        elif (image := builder.add_image(name.as_posix(), path, 1, path, measure=False)) is not None:
            builder.rows.append(LabelObject(image, 1, SourceClass(None, clean(folders[0]))))
