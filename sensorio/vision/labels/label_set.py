"""`LabelSet`: the labels of many images, in a few flat arrays that workers share and that pickle quickly."""

from __future__ import annotations

import operator
import os
import posixpath
import unicodedata
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sensorio.base.arrays import Array
from sensorio.base.errors import UnknownNameError, UsageError, listing, plural
from sensorio.vision.labels.model import Boxes3D, Labels, Mask


class LabelProblem(NamedTuple):
    """A fault in a label file, and what was done about it. Lines and columns count from 1."""

    file: str
    line: int
    what: str
    column: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}{f':{self.column}' if self.column else ''}: {self.what}"


@dataclass
class Objects:
    """The objects of all images, image by image. A part that no object has is None.

    Attributes:
        starts: For each image its first row, and then the number of rows.
        polygons: An Arrow array of lists of x, y, x, y...
        runs: An Arrow array of COCO's compressed run lengths.
    """

    starts: Array
    classes: Array
    boxes: Array | None = None
    corners: Array | None = None
    polygons: pa.Array = None
    runs: pa.Array = None
    boxes3d: Boxes3D | None = None
    frame: str | None = None
    fields: dict[str, Array] = field(default_factory=dict)

    def masks(self, start: int, stop: int, size: Sequence[int]) -> list[Mask] | None:
        if self.polygons is None:
            return None
        return [
            {"size": [size[1], size[0]], "counts": runs}
            if runs
            else polygons and [np.reshape(polygon, (-1, 2)) for polygon in polygons]
            for polygons, runs in zip(
                self.polygons[start:stop].to_pylist(), self.runs[start:stop].to_pylist(), strict=True
            )
        ]


class LabelSet(Mapping[str, Labels]):
    """`Labels` by the name of their image, which is a relative path with forward slashes. `read_labels` makes one.

    Attributes:
        format: The format that was read.
        classes: The class names. A name's index is its id.
        classes_listed: False if the classes are only those that happen to occur in this one set.
        source_ids: For each class, what the source calls it: an id or a name, a tuple of them where classes were
            merged, or None where the source lacks it.
        problems: The faults that were found.
        notes: What was assumed or not read, though it is no fault.
        sizes: (images, 2): width and height, or 0 where they are unknown.
        image_ids: The ids that a COCO file gave its images, or None.
    """

    def __init__(
        self,
        names: Sequence[str],
        sizes: Array,
        objects: Objects,
        classes: Sequence[str],
        *,
        format: str,
        source_ids: Sequence[Any],
        images: Sequence[str],
        files: Sequence[str],
        problems: Sequence[LabelProblem] = (),
        notes: Sequence[str] = (),
        image_ids: Array | None = None,
        classes_listed: bool = True,
    ) -> None:
        self.format = format
        self.sizes = sizes
        self.objects = objects
        self.image_ids = image_ids
        self.classes = tuple(classes)
        self.source_ids = tuple(source_ids)
        self.classes_listed = classes_listed
        self.problems = tuple(problems)
        self.notes = tuple(notes)
        self._names, self._images, self._files = (
            pa.array([text.encode(errors="surrogatepass") for text in texts], pa.large_binary())
            for texts in (names, images, files)
        )
        split = [_split(name) for name in names]
        hashes = np.array([_hash(stem) for _, stem, _ in split], np.uint32)
        self._order = np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._order]
        self._folders = frozenset(folders[-1] for folders, _, _ in split if folders)
        # Where every folder has a `0001.jpg`, a search by stem alone would go through all of them.
        hashes = np.array([_hash("/".join([*folders[-1:], stem])) for folders, stem, _ in split], np.uint32)
        self._near_order = np.argsort(hashes, kind="stable")
        self._near_hashes = hashes[self._near_order]

    def __len__(self) -> int:
        return len(self._names)

    def __iter__(self) -> Iterator[str]:
        return map(_text, self._names)

    def __getitem__(self, name: str) -> Labels:
        return self.at(self._index(name))

    def at(self, index: int) -> Labels:
        """Return the labels of an image by its place in the set."""
        objects = self.objects
        size = self.sizes[index].tolist()
        start, stop = objects.starts[:-1][index], objects.starts[1:][index]
        parts: dict[str, Any] = {
            name: part[start:stop]
            for name in ("boxes", "corners", "boxes3d")
            if (part := getattr(objects, name)) is not None
        }
        return Labels(
            objects.classes[start:stop],
            masks=objects.masks(start, stop, size),
            size=size if all(size) else None,
            frame=objects.frame,
            fields={name: values[start:stop].copy() for name, values in objects.fields.items()},
            **parts,
        )

    def find(self, image: str | os.PathLike[str]) -> Labels | None:
        """Return the labels for a path, a file name or a stem, or None. See `locate`."""
        index = self.locate(image)
        return None if index is None else self.at(index)

    def locate(self, image: str | os.PathLike[str]) -> int | None:
        """Return an image's place in the set, or None. Of equal stems, the folders and then the extension decide.

        Raises:
            UsageError: Several images fit equally well.
        """
        folders, stem, suffix = _split(os.fspath(image))
        folder = folders[-1:] if self._folders.intersection(folders[-1:]) else []
        for wanted in dict.fromkeys([stem + suffix, stem]):  # The stem `1.175` seems to have an extension.
            scores = {}
            for index in self._candidates(folder, wanted) or self._candidates([], wanted):
                name_folders, name_stem, name_suffix = _split(_text(self._names[index]))
                if name_stem == wanted and not (folder and name_folders and name_folders[-1:] != folder):
                    shared = len(list(takewhile(bool, map(operator.eq, folders[::-1], name_folders[::-1]))))
                    whole = bool(suffix) and shared == len(name_folders)
                    scores[index] = shared, whole, name_suffix.lower() == suffix.lower()
            if scores:
                most = max(scores.values())
                best = [index for index, score in scores.items() if score == most]
                if len(best) > 1:
                    names = listing((_text(self._names[index]) for index in best), 4)
                    raise UsageError(
                        f"'{image}' fits the labels of {names}; read only the labels of that image's folder"
                    )
                return best[0]
        return None

    def image_path(self, name: str) -> Path | None:
        """Return the image's file, if it was found."""
        path = _text(self._images[self._index(name)])
        return Path(path) if path else None

    def files(self) -> list[Path]:
        """Return the label and class files that were read."""
        return [Path(_text(file)) for file in self._files]

    def _index(self, name: str) -> int:
        folders, stem, _ = _split(str(name))
        for index in self._candidates(folders[-1:], stem):
            if _text(self._names[index]) == name:
                return index
        raise UnknownNameError(f"there are no labels for '{name}'; find() also takes a path or a stem")

    def _candidates(self, folder: list[str], stem: str) -> list[int]:
        hashes, order = (self._near_hashes, self._near_order) if folder else (self._hashes, self._order)
        key = np.uint32(_hash("/".join([*folder, stem])))
        return list(order[hashes.searchsorted(key) : hashes.searchsorted(key, "right")].tolist())

    def __repr__(self) -> str:
        counts = f"{plural(len(self), 'image')}, {plural(len(self.objects.classes), 'object')}"
        return f"<LabelSet: {counts} of {listing(self.classes, 6) or 'no class'}>"


def _split(name: str) -> tuple[list[str], str, str]:
    """Return the folders that tell images apart, the stem and the extension."""
    *folders, last = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return [folder for folder in folders if folder not in ("", ".", "images")], *posixpath.splitext(last)


def _hash(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _text(value: pa.Scalar) -> str:
    return str(value.as_py().decode(errors="surrogatepass"))
