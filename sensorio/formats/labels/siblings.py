"""Share class ids among the sets of one dataset, such as `train/` and `val/`, though each is read by itself.

The classes of the training set come first. Those that only a later set has follow, so they change no id.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from sensorio.base.errors import Place, SensorioError, SpecError, listing
from sensorio.files.split_names import SPLIT_OF_WORD
from sensorio.formats.labels.builder import LabelBuilder
from sensorio.formats.labels.coco import coco_files, listed_categories
from sensorio.formats.labels.discovery import DatasetTree, walk
from sensorio.vision.labels.classes import SourceClass

_WORDS = (*SPLIT_OF_WORD, "trainval", "dev", "eval")
_WORD = re.compile(rf"(?<![a-z])({'|'.join(_WORDS)})(?=set|data|[^a-z]|$)", re.IGNORECASE)
_NEAREST_PARTS = 3

LabelReader = Callable[[LabelBuilder, str], None]


def sets_beside(path: Path) -> list[Path]:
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


def share_classes(builder: LabelBuilder, path: Path, format: str, read: LabelReader) -> None:
    """Set `builder.shared`. Where each set has a class list, refuse those that differ."""
    sets = sets_beside(path)
    siblings = [other for other in sets if not other.samefile(path)]
    if format != "coco" and builder.declared is not None:
        if any(source.name for source in builder.declared):
            for sibling in siblings:
                _check_class_list(builder, sibling)
        return
    theirs = {sibling: _classes_of(sibling, builder, format, read) for sibling in siblings}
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


def _classes_of(path: Path, builder: LabelBuilder, format: str, read: LabelReader) -> list[SourceClass]:
    sibling = LabelBuilder(DatasetTree(path, None), builder.size, builder.rules, measure=False)
    try:
        if format == "coco":
            listed = [category for file in coco_files(sibling.tree) for category in listed_categories(file)]
            if listed:
                return listed
        read(sibling, format)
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
