"""Open the streams of labels. Those by frame are paired with the files of another stream by name, never by position."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import SensorioError, SpecError, listing, plural, warn
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node, Pairs, Text
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.files import SharedReads, paths_of
from sensorio.recording.streams.model import ItemFiles, Opened
from sensorio.table.column import Column
from sensorio.table.table import Table
from sensorio.vision.labels.model import Labels

if TYPE_CHECKING:
    from sensorio.vision.labels.label_set import LabelSet

LABEL_FORMATS = ("yolo", "coco", "voc", "dota", "kitti", "list", "folders")
_SHOWN = 5


@dataclass(frozen=True, eq=False, repr=False)
class LabelRows(Sequence[Labels]):
    """The labels of each row of the stream `of`.

    Attributes:
        files: The path of each row's image or cloud.
        places: Each row's place in `labels`, or -1.
        counts: How many objects or classes each row has.
        known: False for the rows of which nothing is known, not even that they are empty.
        frame: That of the 3D boxes.
    """

    of: str
    labels: LabelSet
    files: Sequence[str]
    places: Array
    counts: Array
    known: Array
    frame: str | None

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: Any) -> Any:
        place = self.places[operator.index(row)]
        return Labels([]) if place < 0 else self.labels.at(place)

    @property
    def classes(self) -> list[str]:
        return list(self.labels.classes)

    @property
    def classes_listed(self) -> bool:
        return self.labels.classes_listed

    @property
    def parts(self) -> list[str]:
        found = self.labels.objects
        parts = {"boxes": found.boxes, "corners": found.corners, "masks": found.polygons, "boxes3d": found.boxes3d}
        return [name for name, part in parts.items() if part is not None]

    @property
    def fields(self) -> list[str]:
        return [name for name, values in self.labels.objects.fields.items() if values.dtype.kind in "biuf"]


@dataclass(frozen=True)
class LabelStream:
    """Labels of the images or clouds of the stream `of`. With `unlabelled` None, the format decides."""

    keys: ClassVar = ("of", "classes", "unlabelled", "frame", "on_damage")
    of: str
    classes: list[str] | dict[str, Any] | Path | None
    unlabelled: str | None
    frame: str | None

    @classmethod
    def load(cls, section: Section, folder: Path) -> LabelStream:
        section.refuse(["clock"], "labels take the times of the stream that they are 'of'")
        return cls(
            section.need("of", read.text, "front"),
            section.get("classes", lambda node, what: _class_map(node, what, folder), None),
            section.get("unlabelled", read.choice("background", "incomplete"), None),
            section.get("frame", read.text, None),
        )

    def open(self, source: StreamPlan, shared: SharedReads) -> Opened:
        frames = shared.opened.get(self.of)
        if frames is None or not frames.files.one_each:
            raise source.error(
                "of", f"labels go with files of images or clouds by name, and '{self.of}' has no such files"
            )
        files = frames.files.paths_of(np.arange(len(frames.table)))
        paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 - links must stay as they are.
        if paths_of(source) != [source.path]:
            raise source.error("path", "name the labels' folder or file, not a pattern")
        with source.blaming("path"):
            labels, places = _read(source, self, paths, frames.kind == "images")
        _check_pairs(source, self.of, labels, paths, places)
        counts = np.append(np.diff(labels.objects.starts), 0)[places]
        known = _known(self, labels, paths, places, counts)
        frame = self.frame or labels.objects.frame
        rows = LabelRows(self.of, labels, ItemFiles(paths, str), places, counts, known, frame)
        table = Table(source.name, {"labelled": Column(known, "bool"), "count": Column(counts)}, len(paths))
        return Opened("labels", table, rows, labels=rows, files=frames.files)


def _class_map(node: Node, what: str, folder: Path) -> list[str] | dict[str, Any] | Path:
    """Read names, a mapping from the files' names or ids in which null drops a class, or the path of either."""
    if isinstance(node, Pairs):
        dropped = [old for old, new in node.values.items() if isinstance(new, Text) and new.text in ("", "~", "null")]
        return {old: None if old in dropped else read.text(new, what) for old, new in node.values.items()}
    if isinstance(node, Text) and Path(node.text).suffix.lower() in (".txt", ".names", ".yaml", ".yml", ".json"):
        return folder / read.text(node, what)
    if isinstance(node, Text) and "," in node.text:
        raise SpecError.at(node.place, f"{what} must be a list; write [{node.text}]")
    return read.names(node, what)


def _read(source: StreamPlan, options: LabelStream, paths: list[Path], of_images: bool) -> tuple[LabelSet, Array]:
    """Return the labels, and the place of each path among them."""
    from sensorio.formats.labels.reading import read_labels

    def paired(images: str | None) -> tuple[LabelSet, Array, bool]:
        form = source.reading.format
        labels = read_labels(source.path, form, classes=options.classes, images=images, on_problem="ignore")
        names = list(labels)
        places = np.full(len(paths), -1, np.int64)
        found_an_image = False
        for row, path in enumerate(paths):
            if (place := labels.locate(path)) is None:
                continue
            image = labels.image_path(names[place]) if of_images else None
            # Labels whose image is known are not for another of the same name.
            if image is None or _same_file(image, path):
                places[row] = place
                found_an_image |= image is not None
        return labels, places, found_an_image

    # Left to itself, the reader keeps apart the splits of a dataset, whose files may have the same names.
    if of_images and source.path.suffix.lower() != ".json":
        with contextlib.suppress(SensorioError):
            labels, places, found_an_image = paired(None)
            if found_an_image:
                return labels, places
    return paired(os.path.commonpath(list({path.parent for path in paths})) if of_images else None)[:2]


def _same_file(ours: Path, theirs: Path) -> bool:
    return ours == theirs or os.path.realpath(ours) == os.path.realpath(theirs)


def _check_pairs(source: StreamPlan, of: str, labels: LabelSet, paths: list[Path], places: Array) -> None:
    """Refuse what cannot be paired, and report the labels' faults and those that have no frame."""
    names = list(labels)
    uses = np.bincount(places[places >= 0], minlength=len(labels))
    if not uses.any():
        raise source.error(
            "of",
            f"no labels fit the files of '{of}' by name: those are such as {paths[0]}, and the labels are for "
            f"{listing(names, 3) or 'no image'}",
        )
    if uses.max() > 1:
        place = int((uses > 1).argmax())
        files = listing((str(paths[row]) for row in np.flatnonzero(places == place)), 3)
        raise source.error(
            "of", f"the labels for {names[place]} fit {files}; name them apart, or put them in separate streams"
        )
    faults = [str(problem) for problem in labels.problems]
    if len(spare := np.flatnonzero(uses == 0)):
        examples = listing((names[place] for place in spare), 3)
        faults.insert(0, f"the labels of {plural(len(spare), 'image')} have no frame in '{of}': {examples}")
    if faults and source.reading.on_damage != "ignore":
        shown = "".join(f"\n  {fault}" for fault in faults[:_SHOWN])
        more = "\n  `sensorio labels` lists them all" if len(faults) > _SHOWN else ""
        message = f"{plural(len(faults), 'problem')} in {source.path}:{shown}{more}"
        if source.reading.on_damage == "raise":
            raise source.error("path", message)
        warn(f"stream '{source.name}': {message}")


def _known(options: LabelStream, labels: LabelSet, paths: list[Path], places: Array, counts: Array) -> Array:
    """Tell which frames have labels, or are taken to show nothing."""
    if not labels.format.startswith("yolo"):
        stated = counts > 0 if labels.objects.boxes is None else places >= 0
        return np.asarray(stated | (options.unlabelled == "background"))
    stems = {file.stem for file in labels.files()}
    has_file = np.array([path.stem in stems for path in paths]) | (counts > 0)
    # A file that could not be paired does not make its image a background.
    return np.asarray((places >= 0) & has_file if options.unlabelled == "incomplete" else (places >= 0) | ~has_file)
