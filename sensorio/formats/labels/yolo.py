"""Read YOLO labels: a text file an image, with a class id and fractions of the image's size on each line."""

from __future__ import annotations

import os
import re
from pathlib import Path

from sensorio.base.errors import FileError, plural
from sensorio.files.discovery import natural_order
from sensorio.formats.labels.builder import BadObjectError, LabelBuilder, LabelObject, bounds, numbers
from sensorio.formats.labels.discovery import DatasetTree
from sensorio.vision.labels.classes import SourceClass, declared_in, read_text, read_yaml

DESCRIPTIONS = (".yaml", ".yml", ".data", ".names")
_LARGEST_FRACTION = 1.5
_MOST_UNNAMED = 100_000


def read_yolo(builder: LabelBuilder, format: str) -> None:
    whole = builder.tree.is_folder or builder.tree.source.suffix.lower() in DESCRIPTIONS
    files = _label_files(builder)
    tree = builder.tree
    builder.counted = True
    if not builder.size and files and not any(map(tree.images_of, files)):
        raise FileError(
            f"{tree.source}: YOLO labels are fractions of their images, and none of those was found; "
            "give their folder with --images or their size with --size, or images= or size= in Python"
        )
    pose = any(path.suffix in DESCRIPTIONS[:2] and "kpt_shape" in read_yaml(path) for path in builder.files)
    taken = set()
    for file in files:
        images = tree.images_of(file)
        lines = list(builder.lines(file))
        taken.update(images)
        if not images and not builder.size:
            builder.report(file, 1, f"there is no image called {file.stem}, so its size is unknown; left out")
            continue
        if (image := builder.add_image_of(file, ".jpg", found=images)) is None:
            continue
        for line, words in lines:
            try:
                builder.rows.append(_row(builder, image, line, words[:5] if pose else words, format))
            except BadObjectError as error:
                builder.report(file, line, f"{error}; left out")
    label_folders = dict.fromkeys(file.parent for file in files if whole)
    for folder in label_folders:
        listings = [tree.listing(home) for home in tree.image_folders(folder)[:1]]
        others = [path for listing in listings for paths in listing.values() for path in paths]
        for path in natural_order(set(others) - taken):
            taken.add(path)
            builder.add_image(tree.name(folder, path), path, 1, path)
            builder.notes["an image without a label file is taken to show no objects"] += 1
    if pose:
        builder.notes["keypoints are not read"] = 0
    quadrangles = [isinstance(row.mask, list) and len(row.mask[0]) == 8 for row in builder.rows]
    if format == "yolo-obb" or (format == "yolo" and quadrangles and all(quadrangles)):
        builder.rows = [
            row._replace(corners=row.mask[0], mask=None) if isinstance(row.mask, list) else row for row in builder.rows
        ]
        if format == "yolo":
            builder.notes[
                "every object has four points, so they are rotated boxes; the format yolo-seg gives masks"
            ] = 0
    if builder.declared is None:
        ids = [row.source.id for row in builder.rows if isinstance(row.source.id, int)]
        count = max((class_id + 1 for class_id in ids if class_id < _MOST_UNNAMED), default=0)
        builder.declared = [SourceClass(class_id, None) for class_id in range(count)]
        if builder.rules is None:
            builder.notes["found no data.yaml, classes.txt or obj.names, so the classes are called by their ids"] = 0
    named = {source.id: source for source in builder.declared}
    builder.rows = [
        LabelObject(row.image, row.line, named.get(row.source.id, row.source), *row[3:]) for row in builder.rows
    ]


def _row(builder: LabelBuilder, image: int, line: int, words: list[str], format: str) -> LabelObject:
    if not (size := builder.images[image].size):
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
    source = SourceClass(int(number), None)
    flat = [value * size[at % 2] for at, value in enumerate(values)]
    if len(flat) > 4:
        return LabelObject(image, line, source, bounds(flat), mask=[flat], fields=fields)
    x, y, width, height = flat
    return LabelObject(
        image, line, source, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), fields=fields
    )


def _label_files(builder: LabelBuilder) -> list[Path]:
    """List the label files and read the classes. A description stands for its folder, or the folders that it names."""
    source = builder.tree.source
    wanted: list[Path] = []
    if not builder.tree.is_folder and (suffix := source.suffix.lower()) in DESCRIPTIONS:
        root = Path(os.path.abspath(source.parent))  # noqa: PTH100 - links must stay as they are.
        names = source
        if suffix == ".data":
            entries = dict(re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(.*\S)", read_text(source)))
            names = root / Path(entries.get("names", "obj.names").replace("\\", "/")).name
        builder.declared = declared_in(names)
        builder.files += dict.fromkeys([source, names])
        if suffix in DESCRIPTIONS[:2]:
            root, wanted = _splits(root, read_yaml(source))
        builder.tree = DatasetTree(root, builder.tree.images)
    files = builder.tree.label_files(".txt")
    if builder.declared is None:
        builder.read_class_list(files)
    if wanted and not builder.tree.images:
        folders = {
            folder
            for folder in {file.parent for file in files}
            if any(home.is_relative_to(split) for home in builder.tree.image_folders(folder) for split in wanted)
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
        stated = entries.get(key) or []
        for entry in stated if isinstance(stated, list) else [stated]:
            # Roboflow writes ../train/images for a folder that lies beside the file.
            places = [Path(os.path.normpath(root / name)) for name in (str(entry).removeprefix("../"), str(entry))]
            splits += [place for place in places if place.exists()][:1]
    if not splits or not all(split.is_dir() for split in splits):
        return root, []
    if not all(split.is_relative_to(root) for split in splits):
        root = Path(os.path.commonpath([split.parent for split in splits]))
        root = root.parent if root.name == "images" else root
    return root, splits
