"""Read YOLO labels: a text file an image, with a class id and fractions of the image's size on each line."""

from __future__ import annotations

import os
import re
from pathlib import Path

from sensorio.base.errors import FileError, plural
from sensorio.files.order import natural_order
from sensorio.formats.labels.builder import BadObjectError, Gathered, Row, bounds, numbers
from sensorio.formats.labels.discovery import Tree
from sensorio.vision.labels.classes import SourceClass, declared_in, read_text, read_yaml

DESCRIPTIONS = (".yaml", ".yml", ".data", ".names")
_LARGEST_FRACTION = 1.5
_MOST_UNNAMED = 100_000


def read_yolo(found: Gathered, format: str) -> None:  # noqa: A002
    whole = found.tree.is_folder or found.tree.source.suffix.lower() in DESCRIPTIONS
    files = _label_files(found)
    tree, found.counted = found.tree, True
    if not found.size and files and not any(map(tree.images_of, files)):
        raise FileError(
            f"{tree.source}: YOLO labels are fractions of their images, and none of those was found; "
            "give their folder with --images or their size with --size, or images= or size= in Python"
        )
    pose = any(path.suffix in DESCRIPTIONS[:2] and "kpt_shape" in read_yaml(path) for path in found.files)
    taken = set()
    for file in files:
        images, lines = tree.images_of(file), list(found.lines(file))
        taken.update(images)
        if not images and not found.size:
            found.report(file, 1, f"there is no image called {file.stem}, so its size is unknown; left out")
            continue
        if (image := found.add_image_of(file, ".jpg", found=images)) is None:
            continue
        for line, words in lines:
            try:
                found.rows.append(_row(found, image, line, words[:5] if pose else words, format))
            except BadObjectError as error:
                found.report(file, line, f"{error}; left out")
    for folder in dict.fromkeys(file.parent for file in files) if whole else ():
        others = [path for home in tree.homes(folder)[:1] for own in tree.listing(home).values() for path in own]
        for path in natural_order(set(others) - taken):
            taken.add(path)
            found.add_image(tree.name(folder, path), path, 1, path)
            found.notes["an image without a label file is taken to show no objects"] += 1
    if pose:
        found.notes["keypoints are not read"] = 0
    quadrangles = [isinstance(row.mask, list) and len(row.mask[0]) == 8 for row in found.rows]
    if format == "yolo-obb" or (format == "yolo" and quadrangles and all(quadrangles)):
        found.rows = [
            row._replace(corners=row.mask[0], mask=None) if isinstance(row.mask, list) else row for row in found.rows
        ]
        if format == "yolo":
            found.notes["every object has four points, so they are rotated boxes; the format yolo-seg gives masks"] = 0
    if found.declared is None:
        ids = [row.source.id for row in found.rows if isinstance(row.source.id, int)]
        count = max((own + 1 for own in ids if own < _MOST_UNNAMED), default=0)
        found.declared = [SourceClass(own, None) for own in range(count)]
        if found.rules is None:
            found.notes["found no data.yaml, classes.txt or obj.names, so the classes are called by their ids"] = 0
    named = {own.id: own for own in found.declared}
    found.rows = [Row(row.image, row.line, named.get(row.source.id, row.source), *row[3:]) for row in found.rows]


def _row(found: Gathered, image: int, line: int, words: list[str], format: str) -> Row:  # noqa: A002
    if not (size := found.images[image].size):
        raise BadObjectError("the size of the image is unknown")
    if len(words) < 5 or (format == "yolo-obb" and len(words) not in (9, 10)):
        wanted = "four corners" if format == "yolo-obb" else "x, y, width and height, or the points of a polygon"
        raise BadObjectError(f"this line has {plural(len(words), 'value')}, not a class id and then {wanted}")
    number, *values = numbers(words)
    if not number.is_integer():
        raise BadObjectError(f"the class id {words[0]} is not a whole number")
    fields: dict[str, float] | None = None
    if len(values) % 2:
        last = values.pop()
        if words[-1].isdecimal() and len(values) in (4, 8) and last < 1 << 53:
            fields = {"track": int(last)}
        elif 0 <= last <= 1 and not words[-1].isdecimal():
            fields = {"score": last}
        else:
            raise BadObjectError(
                f"{len(words) - 1} values make no box or polygon (keypoints need kpt_shape in data.yaml)"
            )
    if (largest := max(values)) > _LARGEST_FRACTION:
        raise BadObjectError(f"{largest:g} looks like pixels, but YOLO takes fractions of the image from 0 to 1")
    source, flat = SourceClass(int(number), None), [value * size[at % 2] for at, value in enumerate(values)]
    if len(flat) > 4:
        return Row(image, line, source, bounds(flat), mask=[flat], fields=fields)
    x, y, width, height = flat
    return Row(image, line, source, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), fields=fields)


def _label_files(found: Gathered) -> list[Path]:
    """List the label files and read the classes. A description stands for its folder, or the folders that it names."""
    source = found.tree.source
    wanted: list[Path] = []
    if not found.tree.is_folder and (suffix := source.suffix.lower()) in DESCRIPTIONS:
        root, names = Path(os.path.abspath(source.parent)), source  # noqa: PTH100 - links must stay as they are.
        if suffix == ".data":
            entries = dict(re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(.*\S)", read_text(source)))
            names = root / Path(entries.get("names", "obj.names").replace("\\", "/")).name
        found.declared = declared_in(names)
        found.files += dict.fromkeys([source, names])
        if suffix in DESCRIPTIONS[:2]:
            root, wanted = _splits(root, read_yaml(source))
        found.tree = Tree(root, found.tree.images)
    files = found.tree.label_files(".txt")
    if found.declared is None:
        found.read_class_list(files)
    if wanted and not found.tree.images:
        folders = {
            folder
            for folder in {file.parent for file in files}
            if any(home.is_relative_to(own) for home in found.tree.homes(folder) for own in wanted)
        }
        return [file for file in files if file.parent in folders]
    return files


def _splits(folder: Path, content: object) -> tuple[Path, list[Path]]:
    """Return the dataset's folder, and its folders of images if the description names only folders."""
    entries = content if isinstance(content, dict) else {}
    root = Path(os.path.normpath(folder / str(entries.get("path", ""))))
    root = root if root.is_dir() else folder  # It is often a path on another computer.
    splits = []
    for key in ("train", "val", "test"):
        for entry in own if isinstance(own := entries.get(key), list) else [own] if own else []:
            # Roboflow writes ../train/images for a folder that lies beside the file.
            places = [Path(os.path.normpath(root / own)) for own in (str(entry).removeprefix("../"), str(entry))]
            splits += [place for place in places if place.exists()][:1]
    if not splits or not all(own.is_dir() for own in splits):
        return root, []
    if not all(own.is_relative_to(root) for own in splits):
        root = Path(os.path.commonpath([own.parent for own in splits]))
        root = root.parent if root.name == "images" else root
    return root, splits
