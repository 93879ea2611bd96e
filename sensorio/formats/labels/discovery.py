"""Find the label files of a dataset, and the image that belongs to each."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from sensorio.base.errors import FileError
from sensorio.files.discovery import natural_order
from sensorio.vision.images import EXTENSIONS
from sensorio.vision.labels.classes import read_text

LABEL_FOLDER = re.compile(r"labels?|label_\d|labeltxt.*|annotations?|annfiles", re.IGNORECASE)
IMAGE_FOLDERS = ("images", "JPEGImages", "image_2", "Images", "image", "imgs", "img")
CLASS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "classes.names", "_darknet.labels")
_NO_LABELS = re.compile(
    r"_?classes|labels|label_?(map|list)|predefined_classes|readme.*|licen[cs]e.*|requirements|notes|.*\.?class_map"
    r"|(train|val|valid|validation|trainval|test)([-_]?(dev)?\d{4})?",
    re.IGNORECASE,
)


def walk(folder: Path) -> Iterator[Path]:
    """Yield the files at any depth, without hidden ones. Links are followed, but not in circles."""

    def refuse(error: OSError) -> None:
        raise FileError(f"cannot open {error.filename}: {error.strerror}")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        above = {here.resolve(), *(ancestor.resolve() for ancestor in here.parents)} if folders else set()
        folders[:] = [
            name for name in folders if not name.startswith((".", "__MACOSX")) and (here / name).resolve() not in above
        ]
        yield from (here / name for name in names if not name.startswith("."))


def is_image(name: str) -> bool:
    return name.lower().endswith(EXTENSIONS)


def stem_of(name: str) -> str:
    return unicodedata.normalize("NFC", name.rpartition(".")[0] if is_image(name) else name)


class DatasetTree:
    """A label file or a folder of them, with the folder of images if the user named one."""

    def __init__(self, source: Path, images: Path | None) -> None:
        self.source = source
        self.images = images
        self.is_folder = source.is_dir()
        self.root = source if self.is_folder else source.parent
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._image_folders: dict[Path, list[Path]] = {}

    @cached_property
    def files(self) -> list[Path]:
        return list(walk(self.source)) if self.is_folder else [self.source]

    def label_files(self, *suffixes: str) -> list[Path]:
        """Return those in folders such as `labels`, if there are any, and else all but the class and split lists."""
        if not self.is_folder:
            return [self.source]
        found = [path for path in self.files if path.suffix.lower() in suffixes]
        folders = {
            folder
            for folder in {path.parent for path in found}
            if any(map(LABEL_FOLDER.fullmatch, folder.relative_to(self.root).parts))
        }
        return natural_order(
            path
            for path in found
            if (not folders or path.parent in folders)
            and not (path.suffix.lower() == ".txt" and _NO_LABELS.fullmatch(path.stem) and not self.images_of(path))
        )

    def class_files(self, labels: Iterable[Path]) -> list[Path]:
        """Return the class lists beside the label files or above them, up to the dataset's top folder."""
        root = self.root.absolute()
        near = [root, *root.parents][:3]
        top = next((index + 1 for index, folder in enumerate(near) if LABEL_FOLDER.fullmatch(folder.name)), 0)
        if top < len(near) and re.fullmatch(r"train|val|valid|test|obj(_\w+_data)?", near[top].name):
            top += 1
        for folder in [root, *root.parents][: top + 1]:
            if found := [folder / name for name in CLASS_FILES if (folder / name).is_file()]:
                return found[:1]
            others = sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.names")])
            others = [
                path for path in others if path.suffix == ".names" or re.search(r"(?m)^names *:", read_text(path))
            ]
            if len(others) == 1:
                return others
        folders = {path.parent for path in labels}
        folders |= {folder.parent for folder in folders}
        candidates = [folder / name for folder in folders if folder.is_relative_to(self.root) for name in CLASS_FILES]
        return sorted(path for path in candidates if path.is_file())

    def listing(self, folder: Path) -> dict[str, list[Path]]:
        """Return the images that lie directly in a folder, by stem."""
        if folder not in self._listings:
            found = self._listings[folder] = {}
            paths = sorted(folder.iterdir()) if os.path.isdir(folder) else []  # noqa: PTH112 - it never raises.
            for path in paths:
                if is_image(path.name) and not path.name.startswith("."):
                    found.setdefault(stem_of(path.name), []).append(path)
        return self._listings[folder]

    def image_folders(self, folder: Path) -> list[Path]:
        """Return the folders of images that a folder of labels may belong to, the likeliest first."""
        if folder not in self._image_folders:
            candidates = self._folders_within(self.images, folder) if self.images else _folders_near(folder)
            self._image_folders[folder] = [path for path in dict.fromkeys(candidates) if self.listing(path)]
        return self._image_folders[folder]

    def _folders_within(self, images: Path, labels: Path) -> list[Path]:
        """Mirror a folder of labels in `images`, with a part such as `labels` left out or replaced."""
        inner = labels.relative_to(self.root).parts
        folders = [
            images.joinpath(*(name if LABEL_FOLDER.fullmatch(part) else part for part in inner))
            for name in ("", *IMAGE_FOLDERS)
        ]
        if inner and inner[0] != "labels":
            folders.append(images.joinpath(*inner[:-1], "images"))
        return folders

    def images_of(self, label: Path, stem: str | None = None) -> list[Path]:
        """Return the images that a label file may be for. More than one makes that ambiguous."""
        stem = stem_of(f"{stem or label.stem}.png")
        for home in self.image_folders(label.parent):
            if found := self.listing(home).get(stem):
                return found
        return self.search_images(label.parent.relative_to(self.root).parts, stem)

    def search_images(self, folders: Iterable[str], stem: str) -> list[Path]:
        """Search the named folder of images at any depth. One of the two paths must end in the other."""
        wanted = _distinguishing(folders)
        named = _splits(self.images.absolute().parts[-2:]) if self.images else set()
        if named and _splits(wanted) - named:  # Both splits may have a `0001.jpg`.
            return []
        return [
            path
            for parts, path in self._by_stem.get(stem, ())
            if all(one == other for one, other in zip(parts, wanted, strict=False))
        ]

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[list[str], Path]]]:
        found = defaultdict(list)
        if self.images:
            for path in sorted(walk(self.images)):
                if is_image(path.name):
                    found[stem_of(path.name)].append((_distinguishing(path.relative_to(self.images).parts[:-1]), path))
        return found

    def name(self, folder: Path, image: Path) -> str:
        """Name an image whose labels are in `folder`: by its path within the folder of images, or the dataset."""
        if self.images and image.is_relative_to(self.images):
            return image.relative_to(self.images).as_posix()
        parts = folder.relative_to(self.root).parts
        parts = parts[1:] if parts and LABEL_FOLDER.fullmatch(parts[0]) else parts
        home = image.parent.name if image.parent.name in IMAGE_FOLDERS else "images"
        return "/".join([*(home if LABEL_FOLDER.fullmatch(part) else part for part in parts), image.name])


def _folders_near(labels: Path) -> list[Path]:
    parts = Path(os.path.abspath(labels)).parts  # noqa: PTH100 - links must stay as they are.
    marks = [index for index, part in enumerate(parts) if LABEL_FOLDER.fullmatch(part)][-1:]
    folders = [Path(*parts[:at], name, *parts[at + 1 :]) for at in marks for name in IMAGE_FOLDERS]
    folders += [labels, *(labels / name for name in IMAGE_FOLDERS)]
    if marks == [len(parts) - 1]:
        folders.append(Path(*parts[:-1]))
    return folders


def _splits(folders: Iterable[str]) -> set[str]:
    matches = (re.fullmatch(r"(train|val|test)(?:id|idation|ing|\d{4})?", folder) for folder in folders)
    return {match[1] for match in matches if match}


def _distinguishing(folders: Iterable[str]) -> list[str]:
    return [folder for folder in folders if folder not in IMAGE_FOLDERS and not LABEL_FOLDER.fullmatch(folder)][::-1]
