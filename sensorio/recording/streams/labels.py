"""Open the streams of labels. Those by frame are paired with the files of another stream by name, never by position."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import SensorioError, listing, plural, warn
from sensorio.recording.config.labels import FrameLabels
from sensorio.recording.streams.files import paths_of
from sensorio.recording.streams.items import Files
from sensorio.recording.streams.open import Opened, Source, open_source
from sensorio.table.column import Column
from sensorio.table.table import Table
from sensorio.vision.labels.model import Labels

if TYPE_CHECKING:
    from sensorio.vision.labels.label_set import LabelSet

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
        own = self.labels.objects
        parts = {"boxes": own.boxes, "corners": own.corners, "masks": own.polygons, "boxes3d": own.boxes3d}
        return [name for name, part in parts.items() if part is not None]

    @property
    def fields(self) -> list[str]:
        return [name for name, values in self.labels.objects.fields.items() if values.dtype.kind in "biuf"]


def with_labels(sources: Mapping[str, Source], opened: Mapping[str, Opened]) -> dict[str, Opened]:
    """Add the streams of labels to the others, which are open."""
    result = {}
    for name, source in sources.items():
        if isinstance(options := source.labelling, FrameLabels):
            result[name] = _open(source, options, opened.get(options.of))
        else:
            result[name] = opened.get(name) or open_source(source)
    return result


def _open(source: Source, options: FrameLabels, frames: Opened | None) -> Opened:
    if frames is None or not frames.files.one_each:
        raise source.error(
            "of", f"labels go with files of images or clouds by name, and '{options.of}' has no such files"
        )
    files = frames.files.paths_of(np.arange(len(frames.table)))
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100 - links must stay as they are.
    if paths_of(source) != [source.path]:
        raise source.error("path", "name the labels' folder or file, not a pattern")
    with source.blaming("path"):
        labels, places = _read(source, options, paths, frames.kind == "images")
    _check_pairs(source, options.of, labels, paths, places)
    counts = np.append(np.diff(labels.objects.starts), 0)[places]
    known = _known(options, labels, paths, places, counts)
    rows = LabelRows(options.of, labels, Files(paths, str), places, counts, known, source.frame or labels.objects.frame)
    columns = {"labelled": Column(known, "bool"), "count": Column(counts)}
    return Opened("labels", Table(source.name, columns, len(paths)), rows, labels=rows)


def _read(source: Source, options: FrameLabels, paths: list[Path], of_images: bool) -> tuple[LabelSet, Array]:
    """Give the labels, and the place of each path among them."""
    from sensorio.formats.labels.reading import read_labels

    def read(images: str | None) -> tuple[LabelSet, Array, bool]:
        form = source.format and source.format.lower()
        labels = read_labels(source.path, form, classes=options.classes, images=images, on_problem="ignore")
        places, names = [labels.locate(path) for path in paths], list(labels)
        found = [labels.image_path(names[own]) if own is not None and of_images else None for own in places]
        same = [own is not None and _same_file(own, path) for own, path in zip(found, paths, strict=True)]
        # Labels whose image is known are not for another of the same name.
        places = [place if fits or not own else None for place, own, fits in zip(places, found, same, strict=True)]
        return labels, np.array([-1 if own is None else own for own in places], np.int64), any(same)

    # Left to itself, the reader keeps apart the splits of a dataset, whose files may have the same names.
    if of_images and source.path.suffix.lower() != ".json":
        with contextlib.suppress(SensorioError):
            labels, places, at_home = read(None)
            if at_home:
                return labels, places
    return read(os.path.commonpath(list({path.parent for path in paths})) if of_images else None)[:2]


def _same_file(ours: Path, theirs: Path) -> bool:
    return ours == theirs or os.path.realpath(ours) == os.path.realpath(theirs)


def _check_pairs(source: Source, of: str, labels: LabelSet, paths: list[Path], places: Array) -> None:
    """Refuse what cannot be paired, and report the labels' faults and those that have no frame."""
    names, uses = list(labels), np.bincount(places[places >= 0], minlength=len(labels))
    if not uses.any():
        raise source.error(
            "of",
            f"no labels fit the files of '{of}' by name: those are such as {paths[0]}, and the labels are for "
            f"{listing(names, 3) or 'no image'}",
        )
    for place in np.flatnonzero(uses > 1)[:1]:
        files = listing((str(paths[row]) for row in np.flatnonzero(places == place)), 3)
        raise source.error(
            "of", f"the labels for {names[place]} fit {files}; give each its own name, or its own stream"
        )
    faults = [str(own) for own in labels.problems]
    if len(spare := np.flatnonzero(uses == 0)):
        examples = listing((names[place] for place in spare), 3)
        faults.insert(0, f"the labels of {plural(len(spare), 'image')} have no frame in '{of}': {examples}")
    if faults and source.on_damage != "ignore":
        shown = "".join(f"\n  {own}" for own in faults[:_SHOWN])
        more = "\n  `sensorio labels` lists them all" * (len(faults) > _SHOWN)
        message = f"{plural(len(faults), 'problem')} in {source.path}:{shown}{more}"
        if source.on_damage == "raise":
            raise source.error("path", message)
        warn(f"stream '{source.name}': {message}")


def _known(options: FrameLabels, labels: LabelSet, paths: list[Path], places: Array, counts: Array) -> Array:
    """Tell which frames have labels, or are taken to show nothing."""
    if not labels.format.startswith("yolo"):
        stated = counts > 0 if labels.objects.boxes is None else places >= 0
        return np.asarray(stated | (options.unlabelled == "background"))
    stems = {file.stem for file in labels.files()}
    has_file = np.array([path.stem in stems for path in paths]) | (counts > 0)
    # A file that could not be paired does not make its image a background.
    return np.asarray((places >= 0) & has_file if options.unlabelled == "incomplete" else (places >= 0) | ~has_file)
