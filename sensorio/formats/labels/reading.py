"""`read_labels`: label files of any format as a `LabelSet`.

The sets of one dataset, such as `train/` and `val/`, share class ids, though each is read by itself. The classes of the
training set come first. Those that only a later set has follow, so they change no id.
"""

from __future__ import annotations

import contextlib
import gc
import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from sensorio.base.errors import (
    FileError,
    Place,
    Problem,
    SensorioError,
    SpecError,
    UsageError,
    listing,
    plural,
    suggest,
    warn,
)
from sensorio.files.split_names import SPLIT_OF_WORD
from sensorio.formats.labels.builder import LabelBuilder, finish
from sensorio.formats.labels.coco import coco_files, listed_categories, read_coco
from sensorio.formats.labels.discovery import IMAGE_FOLDERS, DatasetTree, is_image, walk
from sensorio.formats.labels.dota_kitti import DOTA_HEADER, read_dota, read_kitti
from sensorio.formats.labels.lists import list_files, read_folders, read_list
from sensorio.formats.labels.voc import read_voc
from sensorio.formats.labels.yolo import DESCRIPTIONS, read_yolo
from sensorio.vision.labels.classes import Classes, SourceClass, class_file, keeps_others, parse_rules, read_text
from sensorio.vision.labels.label_set import LabelSet
from sensorio.vision.resize import Size

_WORDS = (*SPLIT_OF_WORD, "trainval", "dev", "eval")
_WORD = re.compile(rf"(?<![a-z])({'|'.join(_WORDS)})(?=set|data|[^a-z]|$)", re.IGNORECASE)
_NEAREST_PARTS = 3


READERS = {
    "yolo": read_yolo,
    "yolo-seg": read_yolo,
    "yolo-obb": read_yolo,
    "coco": read_coco,
    "voc": read_voc,
    "voc0": read_voc,
    "dota": read_dota,
    "kitti": read_kitti,
    "list": read_list,
    "folders": read_folders,
}
ON_PROBLEM = ("warn", "raise", "ignore")

_SUFFIXES = {".json": "coco", ".xml": "voc", ".csv": "list", ".tsv": "list"} | dict.fromkeys(DESCRIPTIONS, "yolo")
_NUMBER = re.compile(r"[-+−]?(?:[\d.,]+(?:e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_SHAPES = {"yolo": "n{5,}", "dota": "n{8}w+n?", "kitti": "wn{14,15}"}
"""The numbers and words on a line of each format."""
_SAMPLED_FILES = 50
_SHOWN = 5


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Reading makes millions of lists and no cycles. Searching them again and again would take half the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def read_labels(
    path: str | os.PathLike[str],
    format: str | None = None,
    *,
    classes: Classes | None = None,
    images: str | os.PathLike[str] | None = None,
    size: Size | None = None,
    on_problem: Literal["warn", "raise", "ignore"] = "warn",
) -> LabelSet:
    """Read and check the labels of a dataset.

    Args:
        path: A dataset's folder, a folder of label files, one label file, or a YOLO `data.yaml`.
        format: "yolo", "yolo-seg", "yolo-obb", "coco", "voc", "voc0", "dota", "kitti", "list" or "folders". By default
            it is recognised, where only one fits.
        classes: The names in the order of their ids, or a file of them. A mapping from the source's names or ids to
            new names renames and merges, and drops with None; its key "*" stands for all others.
        images: The folder of the images, if they are not in a usual place.
        size: The width and height in pixels, for images that are not there.
        on_problem: Whether faults give one warning, an error or neither. They are in `.problems` in any case.

    Returns:
        The labels, by the name of their image.

    Raises:
        SpecError: A file cannot be read as a whole, or there are problems and `on_problem` is "raise".
    """
    if format is not None and format not in READERS:
        raise UsageError(f"there is no label format {format!r}; {suggest(str(format), READERS)}")
    if on_problem not in ON_PROBLEM:
        raise UsageError(f"on_problem is {on_problem!r}; {suggest(str(on_problem), ON_PROBLEM)}")
    if size is not None and (len(size) != 2 or not all(isinstance(side, int) and 0 < side < 1 << 31 for side in size)):
        raise UsageError(f"size is {size!r}; give the width and the height in pixels")
    if not Path(path).exists():
        raise FileError(f"cannot open {path}: No such file or directory")
    if images is not None and not Path(images).is_dir():
        raise FileError(f"{images} is no folder; name the one that holds the images")
    tree = DatasetTree(Path(path), None if images is None else Path(images))
    builder = LabelBuilder(tree, size and (size[0], size[1]), None if classes is None else parse_rules(classes))
    format = format or _recognise(tree)
    with _gc_paused():
        READERS[format](builder, format)
        if keeps_others(builder.rules):
            _share_classes(builder, Path(path), format)
        if file := class_file(classes):
            builder.files.append(file)
        result = finish(builder, format)
    if not (builder.images or builder.problems or builder.locators):
        raise FileError(f"found no {format} labels in {path}; name their folder, or another format")
    if result.problems and on_problem == "raise":
        first = result.problems[:100]
        raise SpecError([Problem(Place(file, line, column or 1), what) for file, line, what, column in first])
    if result.problems and on_problem == "warn":
        shown = "".join(f"\n  {problem}" for problem in result.problems[:_SHOWN])
        warn(f"{plural(len(result.problems), 'problem')} in {path}; `sensorio labels` lists them all:{shown}")
    return result


def _recognise(tree: DatasetTree) -> str:
    if not tree.is_folder and (known := _SUFFIXES.get(tree.source.suffix.lower())):
        return known
    texts = tree.label_files(".txt")
    formats = _text_formats(texts, tree.is_folder)
    if tree.is_folder:
        if coco_files(tree):
            formats.append("coco")
        if any(re.search(r"<annotation[\s>]", read_text(path)) for path in tree.label_files(".xml")[:20]):
            formats.append("voc")
        if not formats and texts and not any(read_text(path).strip() for path in texts):
            formats = _formats_of_empty_files(tree, texts)
        if not formats and list_files(tree):
            return "list"
        if not formats and not texts and _has_class_folders(tree):
            return "folders"
    if len(formats) == 1:
        return formats[0]
    what = f"it holds labels as {' and as '.join(formats)}" if formats else "cannot tell the format of its labels"
    raise UsageError(
        f"{tree.source}: {what}; state one of {listing(formats or READERS)} with --from, or format= in Python"
    )


def _formats_of_empty_files(tree: DatasetTree, files: list[Path]) -> list[str]:
    for folder, name in (("labels", "yolo"), ("labelTxt", "dota"), ("label_2", "kitti")):
        if folder in files[0].absolute().parts[-3:]:
            return [name]
    return ["yolo"] if tree.class_files(files) else []


def _text_formats(files: list[Path], in_folder: bool) -> list[str]:
    """Return the formats that most lines of some file have. A few faulty lines decide nothing."""
    formats = set()
    filled = [file for file in files if file.is_file() and file.stat().st_size]
    for file in filled[:: len(filled) // _SAMPLED_FILES + 1]:
        votes: Counter[str] = Counter()
        for line in read_text(file).split("\n", 200)[:200]:
            shape = "".join("n" if _NUMBER.fullmatch(word) else "w" for word in line.split())
            votes.update(name for name, pattern in _SHAPES.items() if re.fullmatch(pattern, shape))
            if DOTA_HEADER.match(line):
                votes["dota"] += 1
            if not in_folder and any(map(is_image, re.split(r"[\s,;|\"]", line)[:-1])):
                votes["list"] += 1
        formats |= {name for name, count in votes.items() if count == max(votes.values())}
    return sorted(formats)


def _has_class_folders(tree: DatasetTree) -> bool:
    folders = {path.parent for path in tree.files if is_image(path.name)}
    names = {folder.name for folder in folders}
    plain = {*IMAGE_FOLDERS, "masks", "train", "val", "valid", "test"}
    return len(names) > 1 and tree.root not in folders and not names & plain


def _sets_beside(path: Path) -> list[Path]:
    """Return a path and those that differ from it only in a word such as `train`, with the training set first."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 - links must stay as they are.
    parts = path.parts
    words = _WORD.findall("/".join(parts[-_NEAREST_PARTS:]))
    if not words:
        return [path]
    found = []
    for word in _WORDS:
        candidates = [
            Path(*parts[:-depth], *(_WORD.sub(spelling, part) for part in parts[-depth:]))
            for depth in range(1, _NEAREST_PARTS + 1)
            for spelling in (word, word.capitalize(), word.upper())
        ]
        others = [other for other in candidates if other.exists() and not other.samefile(path)]
        found += [path] if word == words[-1].lower() else others[:1]
    return found


def _share_classes(builder: LabelBuilder, path: Path, format: str) -> None:
    """Set `builder.shared`. Where each set has a class list, refuse those that differ."""
    sets = _sets_beside(path)
    siblings = [other for other in sets if not other.samefile(path)]
    if format != "coco" and builder.declared is not None:
        if any(source.name for source in builder.declared):
            for sibling in siblings:
                _check_class_list(builder, sibling)
        return
    theirs = {sibling: _classes_of(sibling, builder, format) for sibling in siblings}
    if not any(theirs.values()):
        return
    ours = builder.classes()
    names = dict.fromkeys(str(source) for other in sets for source in theirs.get(other, ours))
    order = {name: index for index, name in enumerate(names)}
    our_names = set(map(str, ours))
    lacking = {str(source): source for classes in theirs.values() for source in classes if str(source) not in our_names}
    builder.shared = sorted([*ours, *lacking.values()], key=lambda source: order[str(source)])
    if builder.shared != ours:
        builder.notes[f"the class ids are shared with {listing(str(other) for other in siblings if theirs[other])}"] = 0


def _classes_of(path: Path, builder: LabelBuilder, format: str) -> list[SourceClass]:
    sibling = LabelBuilder(DatasetTree(path, None), builder.size, builder.rules, measure=False)
    try:
        if format == "coco":
            listed = [category for file in coco_files(sibling.tree) for category in listed_categories(file)]
            if listed:
                return listed
        READERS[format](sibling, format)
    except SensorioError:  # A test set often has no labels. What cannot be read has no ids to agree with.
        return []
    return sibling.classes()


def _check_class_list(builder: LabelBuilder, path: Path) -> None:
    sibling = LabelBuilder(DatasetTree(path, None), None, None)
    sibling.read_class_list(walk(path) if path.is_dir() else [])
    for ours, theirs in zip(builder.declared or (), sibling.declared or (), strict=False):
        if ours.name != theirs.name:
            raise SpecError.at(
                Place(str(sibling.files[0])),
                f"class {theirs.id} is '{theirs.name}' here, but '{ours.name}' in {builder.tree.source}; "
                "give both sets the same classes, with --classes or classes=",
            )
