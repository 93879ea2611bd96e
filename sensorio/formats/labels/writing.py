"""`write_labels`: a `LabelSet` as YOLO, COCO, VOC or DOTA files, whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import yaml

from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import EncodeError, FileError, UsageError, listing, suggest, warn
from sensorio.formats.labels.builder import counted_notes
from sensorio.formats.labels.discovery import is_image
from sensorio.formats.labels.writers import coco_text, dota_text, voc_text, yolo_text
from sensorio.vision.labels.label_set import LabelSet

_LAYOUTS = {
    **dict.fromkeys(("yolo", "yolo-seg", "yolo-obb"), ("labels", ".txt", yolo_text)),
    **dict.fromkeys(("voc", "voc0"), ("Annotations", ".xml", voc_text)),
    "dota": ("labelTxt", ".txt", dota_text),
}
WRITTEN = ("coco", *_LAYOUTS)
MAP_VERSION = 1
_NOT_ON_WINDOWS = r'|[:<>"|?*]|[. ]$|^(?=(?i:con|prn|aux|nul|com[\d¹²³]|lpt[\d¹²³]) *(?:\.|$))'
"""Elsewhere these stay, since a label file must have the name of its image."""
_SPLITS = {"train": "train", "val": "val", "valid": "val", "test": "test"}


def write_labels(labels: LabelSet, path: str | os.PathLike[str], format: str, *, force: bool = False) -> None:
    """Write labels and their class map, and warn of whatever the format cannot hold. Images are not copied.

    Args:
        labels: From `read_labels`.
        path: A folder. For COCO, a `.json` file, or a folder that gets `annotations.json`.
        format: "yolo" (boxes), "yolo-seg", "yolo-obb", "coco", "voc", "voc0" or "dota".
        force: Replace the labels that are there.

    Raises:
        EncodeError: The format needs what the labels lack, or two images would share a file.
    """
    if format not in WRITTEN:
        raise UsageError(f"cannot write labels as {format!r}; {suggest(str(format), WRITTEN)}")
    if not isinstance(labels, LabelSet):
        raise UsageError(f"labels must be a LabelSet, as read_labels gives, not {type(labels).__name__}")
    if labels.objects.boxes is None:
        raise EncodeError(f"these labels are classes of whole images, and {format} holds only boxes and outlines")
    unsized = [name for name, size in zip(labels, labels.sizes, strict=True) if not size[0]]
    if unsized and format != "dota":
        raise EncodeError(
            f"{format} needs the size of every image, and that of {listing(unsized, 3)} is unknown; "
            "give their folder with --images or their size with --size, or images= or size= to read_labels"
        )
    if odd := [name for name in labels.classes if re.search(r"[\0-\x1f\ud800-\udfff]", name)]:
        raise EncodeError(f"the class {odd[0]!r} has a control character in its name; rename it with --classes")
    notes: Counter[str] = Counter()
    if labels.objects.boxes3d is not None and len(labels.objects.boxes3d):
        notes["a 3D box is left out"] = len(labels.objects.boxes3d)
    target = Path(path)
    if format == "coco" and target.suffix.lower() == ".json":
        _write_file(labels, target, force, notes)
    else:
        _write_folder(labels, target, format, force, notes)
    if notes:
        lines = (f"\n  {note}" for note in counted_notes(notes))
        warn(f"{format} cannot hold these labels as they are:{''.join(lines)}")


def _write_file(labels: LabelSet, target: Path, force: bool, notes: Counter[str]) -> None:
    beside = target.with_suffix(".class_map.json")
    for path in (target, beside):
        if path.is_dir():
            raise FileError(f"{path} is a folder; choose another output")
        check_output(path, force=force, inputs=labels.files())
    with atomic_output(target, force=force) as scratch, atomic_output(beside, force=force) as scratch_map:
        with scratch.open("w", encoding="utf-8", newline="\n") as stream:
            stream.writelines(coco_text(labels, notes))
        _write_text(scratch_map, _class_map(labels))


def _write_folder(labels: LabelSet, target: Path, format: str, force: bool, notes: Counter[str]) -> None:
    if target.exists() and not target.is_dir():
        raise FileError(f"{target} is a file, but {format} labels go in a folder; choose another output")
    check_output(target, force=force)
    texts = {"class_map.json": _class_map(labels), "classes.txt": "".join(f"{name}\n" for name in labels.classes)}
    if format == "coco":
        _check_replaceable(labels, target, [*texts, "annotations.json"], ".json")
        texts["annotations.json"] = "".join(coco_text(labels, notes))
        with atomic_output(target, force=force) as scratch:
            for name, text in texts.items():
                _write_text(scratch / name, text)
        return
    if format == "dota" and len({name.replace(" ", "-") for name in labels.classes}) < len(labels.classes):
        raise EncodeError("two classes differ only by a space and a hyphen, and DOTA has no spaces; rename one")
    folder, suffix, to_text = _LAYOUTS[format]
    names = _file_names(labels, suffix, notes)
    if format.startswith("yolo"):
        texts["data.yaml"] = _description(labels, names)
    _check_replaceable(labels, target, [*texts, folder], suffix)
    with contextlib.ExitStack() as after, atomic_output(target, force=force) as scratch:
        (scratch / folder).mkdir(parents=True)
        for name, text in texts.items():
            _write_text(scratch / name, text)
        for index, (image, name) in enumerate(zip(labels, names, strict=True)):
            _write_text(scratch / folder / name, to_text(image, labels.at(index), labels.classes, format, notes))
        if (target / folder).exists():
            after.enter_context(_set_aside(target / folder))


def _file_names(labels: LabelSet, suffix: str, notes: Counter[str]) -> list[str]:
    """Return each image's label file as a path that stays within the output, whatever the name in the source."""
    forbidden = r"^\.|[\0-\x1f]"
    if os.name == "nt":
        forbidden += _NOT_ON_WINDOWS
    owners: dict[str, str] = {}
    names = []
    for image in labels:
        parts = [part for part in re.split(r"[/\\]", image) if part not in ("", ".", "images")] or ["_"]
        if image.startswith(("/", "\\")) or ".." in parts or ":" in parts[0]:
            parts = parts[-1:]
            notes["an image's path is absolute or leads upwards, so only its last part names the label file"] += 1
        parts[-1] = (parts[-1].rpartition(".")[0] if is_image(parts[-1]) else parts[-1]) + suffix
        name = "/".join(re.sub(forbidden, "_", part) for part in parts)
        # Windows and macOS tell neither cases nor the spellings of an accent apart.
        if (other := owners.setdefault(unicodedata.normalize("NFC", name).casefold(), image)) != image:
            raise EncodeError(f"the images {other} and {image} would share the label file {name}; rename one")
        names.append(name)
    return names


def _check_replaceable(labels: LabelSet, target: Path, names: list[str], suffix: str) -> None:
    """Even with `force`, neither the source nor anything but labels may be lost."""
    present = [target / name for name in names if (target / name).exists()]
    inputs = {file.resolve() for file in labels.files()} if present else set()
    for path in present:
        for file in path.rglob("*") if path.is_dir() else [path]:
            if file.resolve() in inputs:
                raise FileError(f"{target}: the output would replace the input {file}; choose another output")
            if file != path and file.is_file() and file.suffix not in (suffix, ".cache") and file.name[0] != ".":
                raise FileError(f"{target}: replacing {path.name} would delete {file}; choose another output")


@contextlib.contextmanager
def _set_aside(folder: Path) -> Iterator[None]:
    """Make room for a new folder, so that no stale labels remain. The old one returns if that fails."""
    old = folder.rename(folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.old"))
    try:
        yield
    finally:
        if not folder.exists():
            old.rename(folder)
        elif old.is_dir() and not old.is_symlink():
            shutil.rmtree(old, ignore_errors=True)
        else:
            old.unlink()


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="\n")


def _class_map(labels: LabelSet) -> str:
    content = {"version": MAP_VERSION, "names": labels.classes, "source_ids": labels.source_ids}
    return json.dumps(content, indent=1) + "\n"


def _description(labels: LabelSet, names: list[str]) -> str:
    """Return a data.yaml for images that are put in `images`, beside `labels`."""
    folders = sorted({name.partition("/")[0] for name in names if "/" in name})
    splits = {_SPLITS[key]: f"images/{folder}" for folder in folders if (key := folder.rstrip("0123456789")) in _SPLITS}
    if len(splits) < len({name.partition("/")[0] if "/" in name else "" for name in names}) or not splits:
        splits = {"train": "images", "val": "images"}
    content = splits | {"nc": len(labels.classes), "names": dict(enumerate(labels.classes))}
    return yaml.safe_dump(content, allow_unicode=True, sort_keys=False)
