"""Read COCO labels: one JSON file with images, categories and annotations."""

from __future__ import annotations

import contextlib
import json
import math
import posixpath
import re
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, Place, SpecError, listing
from sensorio.base.optional import require
from sensorio.files.discovery import natural_order
from sensorio.files.encoding import ascii_only, read_text
from sensorio.formats.labels.builder import (
    BadObjectError,
    LabelBuilder,
    LabelObject,
    bounds,
    numbers,
    rotated_corners,
    valid_size,
)
from sensorio.formats.labels.discovery import LABEL_FOLDER, DatasetTree, stem_of
from sensorio.vision.labels.classes import SourceClass, clean
from sensorio.vision.resize import Size

_LISTS = ("annotations", "images", "categories")
_TITLES = ("annotation", "image", "category")
_READ = {"id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "score", "attributes"}
_FLAGS = ("difficult", "truncated", "occluded")
_GAP = re.compile(r"[\s,:]*")
_LARGEST = 1 << 32


def coco_files(tree: DatasetTree) -> list[Path]:
    def is_coco(path: Path) -> bool:
        try:
            with path.open("rb") as stream:
                return bool(re.search(r'"(images|annotations)"\s*:\s*\[', ascii_only(stream.read(1 << 20))))
        except OSError as error:
            raise FileError(f"cannot open {path}: {error.strerror}") from error

    if not tree.is_folder:
        return tree.files
    candidates = (path for path in tree.files if path.suffix.lower() == ".json" and path.is_file())
    return natural_order(filter(is_coco, candidates))


def read_coco(builder: LabelBuilder, _: str) -> None:
    builder.declared = []
    for file in coco_files(builder.tree):
        builder.files.append(file)
        document = _Document(file)
        builder.locators[str(file)] = document.locate
        categories = _categories(builder, document)
        images = _images(builder, document)
        builder.declared += [category for category in categories.values() if category not in builder.declared]
        _annotations(builder, document, categories, images)
        for key, read in (("images", {"id", "file_name", "width", "height"}), ("categories", {"id", "name"})):
            if unread := {name for entry in document.lists[key] for name in entry.keys() - read if entry[name]}:
                builder.notes[f"not read from the {key}: {listing(sorted(unread), 8)}"] = 0
    if len({category.name for category in builder.declared}) < len(builder.declared):
        builder.notes["categories of the same name became one class"] = 0


def listed_categories(file: Path) -> list[SourceClass]:
    """Return a file's categories in the order of their ids, without parsing its annotations. There may be none."""
    text = read_text(file, _LARGEST)
    for start in re.finditer(r'"categories"\s*:\s*(?=\[)', text):
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            categories = map(_category, json.JSONDecoder().raw_decode(text, start.end())[0])
            return sorted(categories, key=lambda category: (isinstance(category.id, str), category.id))
    return []


class _Document:
    """A place is three times an entry's index, plus the number of its list. Lines are found only for a problem."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.text = read_text(file, _LARGEST)
        try:
            content = json.loads(self.text)
        except (ValueError, RecursionError) as error:
            place = Place(str(file), getattr(error, "lineno", 1), getattr(error, "colno", 1))
            raise SpecError.at(
                place, f"this is not valid JSON ({getattr(error, 'msg', error)}); correct it, or export it again"
            ) from None
        if not isinstance(content, dict) or "images" not in content:
            message = "this is no COCO dataset, which is an object with images, categories and annotations"
            raise SpecError.at(Place(str(file)), message)
        self.lists: dict[str, list[Any]] = {key: content.get(key) or [] for key in _LISTS}
        for key, entries in self.lists.items():
            if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
                raise SpecError.at(Place(str(file)), f"'{key}' must be a list of objects")

    def entries(self, key: str) -> zip[tuple[int, dict[str, Any]]]:
        return zip(range(_LISTS.index(key), 3 * len(self.lists[key]), 3), self.lists[key], strict=True)

    def locate(self, place: int) -> tuple[int, int, str]:
        index, which = divmod(place, 3)
        entry = self.lists[_LISTS[which]][index]
        title = f"{_TITLES[which]} {entry['id']!r:.40}" if "id" in entry else f"{_LISTS[which]}[{index}]"
        return *self._places[_LISTS[which]][index], f"{title}: "

    @cached_property
    def _places(self) -> dict[str, list[tuple[int, int]]]:
        text = self.text
        places: dict[str, list[tuple[int, int]]] = {}
        scan = json.JSONDecoder(parse_float=len, parse_int=len).raw_decode
        line = 1
        line_start = 0
        counted = 0

        def skip(start: int) -> int:
            return gap.end() if (gap := _GAP.match(text, start)) else start

        at = skip(text.index("{") + 1)
        while text[at] != "}":
            key, at = scan(text, at)
            at = skip(at)
            if text[at] != "[":
                at = skip(scan(text, at)[1])
                continue
            places[key] = []
            at = skip(at + 1)
            while text[at] != "]":
                if ends := text.count("\n", counted, at):
                    line, line_start = line + ends, text.rfind("\n", counted, at) + 1
                places[key].append((line, at - line_start + 1))
                counted = at
                at = skip(scan(text, at)[1])
            at = skip(at + 1)
        return places

    def refuse(self, place: int, message: str) -> SpecError:
        line, column, title = self.locate(place)
        return SpecError.at(Place(str(self.file), line, column), title + message)


def _key(value: object) -> int | str:
    """Some tools write an id as 7 in one list, and as "7" or 7.0 in another."""
    if type(value) is int:
        return value
    return int(whole[1]) if (whole := re.fullmatch(r"(-?\d{1,30})(\.0)?", str(value))) else str(value)


def _category(entry: dict[str, Any]) -> SourceClass:
    key = _key(entry["id"])
    return SourceClass(key, clean("" if entry.get("name") is None else entry["name"]) or str(key))


def _categories(builder: LabelBuilder, document: _Document) -> dict[int | str, SourceClass]:
    categories: dict[int | str, SourceClass] = {}
    for place, entry in document.entries("categories"):
        if "id" not in entry:
            raise document.refuse(place, "it has no id; give it one")
        key = _key(entry["id"])
        category = _category(entry)
        if categories.get(key, category) != category:
            raise document.refuse(
                place, f"this id is both '{categories[key]}' and '{category}'; give each a different id"
            )
        if key in categories:
            builder.report(document.file, place, "it is listed twice; kept once")
        categories[key] = category
    if not categories:
        keys = {_key(entry.get("category_id")) for entry in document.lists["annotations"]} - {"None"}
        categories = {key: SourceClass(key, None) for key in keys}
    return dict(sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _images(builder: LabelBuilder, document: _Document) -> dict[int | str, int]:
    tree = builder.tree
    file = document.file
    inner = [part for part in file.parent.relative_to(tree.root).parts if not LABEL_FOLDER.fullmatch(part)]
    split = file.stem.rpartition("_")[2]
    folder = file.absolute().parent
    bases = [tree.images.joinpath(*inner), tree.images] if tree.images else [folder]
    if not tree.images and LABEL_FOLDER.fullmatch(folder.name):
        bases.append(folder.parent)
    candidates = [base / name for base in bases for name in (f"images/{split}", split, "images", "data", "")]
    image_folders = [candidate for candidate in candidates if candidate.is_dir()]
    images: dict[int | str, int] = {}
    names: dict[str, int] = {}
    taken = {image.name: image.file for image in builder.images}
    missing = []
    for place, entry in document.entries("images"):
        stated = entry.get("file_name") or "/".join(str(entry.get("coco_url", "")).split("/")[-2:])
        if "id" not in entry or not stated or not isinstance(stated, str):
            raise document.refuse(place, "it needs an id and a file_name")
        stated = posixpath.normpath(stated.replace("\\", "/"))
        key = _key(entry["id"])
        name = posixpath.join(*inner, stated)
        if name in taken:
            raise document.refuse(place, f"{name} is also in {taken[name]}; read one of the two files")
        if key in images and builder.images[images[key]].name != name:
            raise document.refuse(
                place, f"this id is both {builder.images[images[key]].name} and {name}; give each a different id"
            )
        if name in names:
            builder.report(file, place, f"{name} is listed twice; it is kept once, with the objects of both")
            images[key] = names[name]
            continue
        path = _find(tree, image_folders, stated)
        if not path:
            missing.append((place, stated))
        size = valid_size(entry.get("width"), entry.get("height"))
        builder.add_image(name, file, place, path, size)
        images[key] = names[name] = len(builder.images) - 1
        builder.image_ids.append(key)
        if not (size or path or builder.size):
            builder.report(file, place, "it has no valid width and height; its boxes are kept unchecked")
    if tree.images or len(missing) < len(names):
        for place, stated in missing:
            builder.report(file, place, f"there is no image {stated}; the labels are kept")
    return images


def _find(tree: DatasetTree, image_folders: list[Path], name: str) -> Path | None:
    folder, _, last = name.rpartition("/")
    stem, suffix = stem_of(last), PureWindowsPath(last).suffix.lower()
    for inner in dict.fromkeys([folder, ""]):
        for home in image_folders:
            for path in tree.listing(home / inner if inner else home).get(stem, ()):
                if path.suffix.lower() == suffix or stem == last:
                    return path
    others = tree.search_images(folder.split("/") if folder else [], stem)
    return others[0] if len(others) == 1 else None


def _annotations(
    builder: LabelBuilder, document: _Document, categories: dict[int | str, SourceClass], images: dict[int | str, int]
) -> None:
    seen = set()
    for place, entry in document.entries("annotations"):
        if "id" in entry:
            if (key := _key(entry["id"])) in seen:
                builder.report(document.file, place, "an earlier annotation has the same id; both are kept")
            seen.add(key)
        try:
            if (image := images.get(_key(entry.get("image_id")))) is None:
                raise BadObjectError(f"there is no image with the id {entry.get('image_id')!r:.40}")
            key = _key(entry.get("category_id"))
            builder.rows.append(_row(builder, image, place, categories.get(key) or SourceClass(key, None), entry))
        except BadObjectError as error:
            builder.report(document.file, place, f"{error}; left out")


def _row(builder: LabelBuilder, image: int, place: int, source: SourceClass, entry: dict[str, Any]) -> LabelObject:
    labelled = builder.images[image]
    mask = corners = None
    try:
        mask = _mask(entry["segmentation"], labelled.size) if entry.get("segmentation") else None
    except BadObjectError as error:
        builder.report(labelled.file, place, f"its mask is left out: {error}")
    stated = entry.get("bbox")
    if stated or not mask:
        if not isinstance(stated, list) or len(stated) != 4:
            raise BadObjectError(f"bbox is {stated!r:.60}, not x, y, width and height")
        x, y, width, height = numbers(stated)
        box = x, y, x + width, y + height
        if 0 < width < 1 and 0 < height < 1 and max(box) <= 1:
            raise BadObjectError("bbox looks like fractions of the image, but COCO takes pixels")
    elif isinstance(mask, list):
        box = bounds([value for polygon in mask for value in polygon])
    else:
        encoded = {"size": list(labelled.size or ())[::-1], "counts": mask}
        x, y, width, height = require("pycocotools.mask", "vision").toBbox(encoded)
        box = x, y, x + width, y + height
    fields: dict[str, Any] = {"crowd": entry.get("iscrowd") in (1, "1")}
    if entry.get("score") is not None:
        fields["score"] = numbers([entry["score"]])[0]
    if not entry.keys() <= _READ:
        for key in sorted(entry.keys() - _READ):
            builder.notes[f"'{key}' of an annotation is not read"] += 1
    attributes = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    for key, value in attributes.items():
        if key == "rotation":
            [angle] = numbers([value])
            corners = rotated_corners(box, math.radians(angle)) if angle else None
        elif key in _FLAGS and isinstance(value, int | float) and abs(value) < 256:
            fields[key] = value
        else:
            builder.notes[f"the attribute '{key}' is not read"] += 1
    return LabelObject(image, place, source, bounds(corners) if corners else box, corners, mask, None, fields)


def _mask(stated: object, size: Size | None) -> list[list[float]] | str | None:
    """Pycocotools trusts what it is given, so everything is checked here."""
    if isinstance(stated, list):
        lists = stated if all(isinstance(item, list) for item in stated) else [stated]
        polygons = [numbers(polygon) for polygon in lists if polygon]
        if any(len(polygon) % 2 for polygon in polygons) or (polygons and max(map(len, polygons)) < 6):
            raise BadObjectError("a polygon needs three or more pairs of x and y")
        if any(math.hypot(*polygon) > 1e7 for polygon in polygons):
            raise BadObjectError("a polygon reaches millions of pixels away")
        return [polygon for polygon in polygons if len(polygon) >= 6] or None
    if not isinstance(stated, dict) or not isinstance(counts := stated.get("counts"), str | list):
        raise BadObjectError("segmentation is neither polygons nor run lengths")
    if not size or stated.get("size") != [size[1], size[0]]:
        raise BadObjectError(f"its size {stated.get('size')!r:.40} is not the height and width of the image")
    runs = _run_lengths(counts) if isinstance(counts, str) else np.array(numbers(counts))
    if runs.sum() != size[0] * size[1] or runs.min() < 0 or (runs % 1).any() or runs.sum() >= 1 << 32:
        raise BadObjectError("its run lengths do not add up to the image")
    if isinstance(counts, str):
        return counts
    plain = {"size": stated["size"], "counts": runs.astype(np.int64).tolist()}
    return str(require("pycocotools.mask", "vision").frPyObjects(plain, size[1], size[0])["counts"].decode())


def _run_lengths(counts: str) -> Array:
    """Return the run lengths, which pycocotools does not show: signed groups of 5 bits, each relative to two before."""
    if not re.fullmatch(r"(?:[P-o]{0,6}[0-O])++", counts):
        raise BadObjectError("its run lengths are damaged")
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes < 32)
    starts = np.append(0, ends[:-1] + 1)
    codes[ends] -= (codes[ends] & 16) * 2
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    runs = np.add.reduceat(np.where(codes >= 32, codes - 32, codes) << shifts, starts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
