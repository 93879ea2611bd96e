"""`write_labels`: a `LabelSet` as YOLO, COCO, VOC or DOTA files, whole or not at all.

Whatever a format cannot hold is counted in `notes`.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic_output, check_output
from sensorio.base.errors import EncodeError, FileError, UsageError, listing, suggest, warn
from sensorio.base.optional import require
from sensorio.formats.labels.builder import counted_notes
from sensorio.formats.labels.discovery import is_image
from sensorio.vision.labels.label_set import LabelSet
from sensorio.vision.labels.model import TO_CORNERS, Labels, dense


def _corners_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (4, 2): the rotated box, a mask that is a quadrangle, or else the upright box."""
    mask = labels.masks[row] if labels.masks else None
    if labels.corners is None and isinstance(mask, list) and len(mask) == 1 and len(mask[0]) == 4:
        return np.asarray(mask[0])
    if mask is not None:
        notes["a mask is left out, and its box written"] += 1
    assert labels.boxes is not None
    return np.reshape(labels.boxes[row, TO_CORNERS] if labels.corners is None else labels.corners[row], (4, 2))


def _polygon_of(labels: Labels, row: int, notes: Counter[str]) -> Array:
    """Return (k, 2). Separate parts are joined by lines that run there and back, and so add no area."""
    mask = labels.masks[row] if labels.masks else None
    if isinstance(mask, Mapping | np.ndarray):
        notes["a mask of pixels is traced as a polygon, which cuts its inner corners and closes gaps of one pixel"] += 1
        mask = _trace(dense(mask, labels.size))
    if not mask:
        if labels.corners is None:
            notes["an object without a mask is written as the outline of its box"] += 1
        return _corners_of(labels, row, Counter())
    if len(mask) > 1:
        notes["the parts of a mask are joined into one polygon by lines without width"] += 1
    joined, *others = mask
    for part in others:
        near = np.linalg.norm(joined - part.mean(axis=0), axis=1).argmin()
        start = np.linalg.norm(part - joined[near], axis=1).argmin()
        joined = np.vstack([joined[: near + 1], part[start:], part[: start + 1], joined[near:]])
    return joined


def _is_rotated(labels: Labels, row: int) -> bool:
    """Tell whether the upright box says less than the corners do."""
    return labels.corners is not None and any(len(set(axis)) > 2 for axis in labels.corners[row].T.round(6).tolist())


def _trace(mask: Array) -> list[Array]:
    """Follow the corners of the pixels. A line through their centres would lose half a pixel all round."""
    cv2 = require("cv2", "vision")
    padded = np.pad(mask, 1)
    corners = padded[1:, 1:] | padded[:-1, 1:] | padded[1:, :-1] | padded[:-1, :-1]
    contours, _ = cv2.findContours(corners.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [contour.reshape(-1, 2).astype(np.float64) for contour in contours]


_NOT_IN_XML = re.compile(r"[\0-\x1f\ud800-\udfff\ufffe\uffff]")
_FLAGS = ("truncated", "difficult", "occluded")


def _yolo_text(_: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    assert labels.boxes is not None
    _note_fields(labels, notes, "crowd")
    lines = []
    for row, box in enumerate(labels.boxes):
        if _flag(labels, "crowd", row):
            notes["a crowd is left out, since YOLO would take it for one object"] += 1
            continue
        if format == "yolo":
            _note_shapes(labels, row, notes, "yolo-seg", "yolo-obb")
            points = np.array([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
        elif format == "yolo-obb":
            points = _corners_of(labels, row, notes)
        else:
            points = _polygon_of(labels, row, notes)
        fractions = points / labels.size
        if fractions.min() < -0.01 or fractions.max() > 1.01:
            notes["an outline reaches outside its image, which trainers may refuse"] += 1
        lines.append(f"{labels.classes[row]} {' '.join(f'{value:.8f}' for value in fractions.ravel().tolist())}\n")
    return "".join(lines)


def _dota_text(_: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    _note_fields(labels, notes, "crowd", "difficult")
    lines = []
    for row, class_id in enumerate(labels.classes):
        name = classes[class_id].replace(" ", "-")
        if name != classes[class_id]:
            notes[f"the class '{classes[class_id]}' is written as '{name}'"] = 0
        corners = " ".join(map(_pixels, _corners_of(labels, row, notes).ravel().tolist()))
        lines.append(f"{corners} {name} {_difficult(labels, row, notes)}\n")
    return "".join(lines)


def _voc_text(name: str, labels: Labels, classes: Sequence[str], format: str, notes: Counter[str]) -> str:
    def add(parent: ElementTree.Element, tag: str, content: object) -> None:
        element = ElementTree.SubElement(parent, tag)
        if isinstance(content, dict):
            for key, value in content.items():
                add(element, key, value)
        else:
            element.text = _NOT_IN_XML.sub("\ufffd", str(content))

    assert labels.boxes is not None
    assert labels.size is not None
    _note_fields(labels, notes, "crowd", "pose", *_FLAGS)
    if any(not np.isin(labels.fields[flag], (0, 1)).all() for flag in _FLAGS if flag in labels.fields):
        notes["degrees of truncation and occlusion become 0 or 1"] = 0
    root = ElementTree.Element("annotation")
    path = PurePosixPath(name)
    first = 1 if format == "voc" else 0
    add(root, "folder", path.parent.name)
    add(root, "filename", path.name)
    add(root, "size", {"width": labels.size[0], "height": labels.size[1], "depth": 3})
    add(root, "segmented", 0)
    for row, box in enumerate((labels.boxes + np.array([first, first, 0, 0])).tolist()):
        _note_shapes(labels, row, notes, "coco", "dota")
        content = {
            "name": classes[labels.classes[row]],
            "pose": (labels.fields["pose"][row] if "pose" in labels.fields else "") or "Unspecified",
            "truncated": _flag(labels, "truncated", row),
            "difficult": _difficult(labels, row, notes),
        }
        if "occluded" in labels.fields:
            content["occluded"] = _flag(labels, "occluded", row)
        content["bndbox"] = dict(zip(("xmin", "ymin", "xmax", "ymax"), map(_pixels, box), strict=True))
        add(root, "object", content)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def _coco_text(source: LabelSet, notes: Counter[str]) -> Iterator[str]:
    """Yield the file in pieces, an entry a line. Annotations count from 1, since COCO's evaluation takes 0 for none."""
    ids = range(1, len(source) + 1) if source.image_ids is None else source.image_ids.tolist()
    annotations = (
        (ids[index], entry) for index in range(len(source)) for entry in _annotations(source.at(index), notes)
    )
    lists = {
        "categories": ({"id": index, "name": name} for index, name in enumerate(source.classes)),
        "images": (
            {"id": image, "file_name": name, "width": width, "height": height}
            for image, name, (width, height) in zip(ids, source, source.sizes.tolist(), strict=True)
        ),
        "annotations": (
            {"id": index, "image_id": image} | entry for index, (image, entry) in enumerate(annotations, 1)
        ),
    }
    yield '{"info": {}, "licenses": []'
    for key, entries in lists.items():
        yield f',\n"{key}": ['
        for index, entry in enumerate(entries):
            yield (",\n" if index else "\n") + json.dumps(entry)
        yield "\n]"
    yield "}\n"


def _annotations(labels: Labels, notes: Counter[str]) -> Iterator[dict[str, Any]]:
    assert labels.boxes is not None
    assert labels.size is not None
    fields = {name: values.tolist() for name, values in labels.fields.items()}
    for row, (left, top, right, bottom) in enumerate(labels.boxes.tolist()):
        mask: Any = labels.masks[row] if labels.masks else None
        if labels.corners is not None and mask is None:
            mask = [labels.corners[row]]
            notes["rotated boxes are written as polygons, with their upright bounds as bbox"] = 0
        elif _is_rotated(labels, row):
            notes["the rotation of a box that has a mask is left out"] += 1
        if isinstance(mask, Mapping):
            area = float(require("pycocotools.mask", "vision").area(mask))
        elif mask:
            area = sum(abs(x @ (np.roll(y, 1) - np.roll(y, -1))) / 2 for x, y in map(np.transpose, mask))
            mask = [polygon.ravel().round(6).tolist() for polygon in mask]
        else:
            area = (right - left) * (bottom - top)
        entry = {
            "category_id": int(labels.classes[row]),
            "bbox": [round(value, 6) for value in (left, top, right - left, bottom - top)],
            "area": round(float(area), 6),
            "iscrowd": _flag(labels, "crowd", row),
            "segmentation": mask or [],
        }
        # NaN, which marks an absent value and is not JSON, differs from itself.
        others = {
            name: values[row] for name, values in fields.items() if name != "crowd" and values[row] == values[row]
        }
        if "score" in others:
            entry["score"] = others.pop("score")
        if others:
            entry["attributes"] = others
        yield entry


def _pixels(value: float) -> str:
    """Whole numbers stay whole, since many readers of VOC take nothing else."""
    return f"{value + 0.0:.6f}".removesuffix(".000000")


def _flag(labels: Labels, name: str, row: int) -> int:
    return int(name in labels.fields and labels.fields[name][row] > 0)


def _difficult(labels: Labels, row: int, notes: Counter[str]) -> int:
    if crowd := _flag(labels, "crowd", row):
        notes["a crowd is marked as difficult"] += 1
    return crowd or _flag(labels, "difficult", row)


def _note_fields(labels: Labels, notes: Counter[str], *held: str) -> None:
    for name, values in labels.fields.items():
        if name not in held and (count := np.count_nonzero(values)):
            notes[f"the value '{name}' is left out"] += int(count)


def _note_shapes(labels: Labels, row: int, notes: Counter[str], for_masks: str, for_corners: str) -> None:
    if labels.masks and labels.masks[row] is not None:
        notes[f"a mask is left out, and its box written; the format {for_masks} keeps it"] += 1
    if _is_rotated(labels, row):
        notes[f"a rotated box is written as its upright bounds; the format {for_corners} keeps it"] += 1


_LAYOUTS = {
    **dict.fromkeys(("yolo", "yolo-seg", "yolo-obb"), ("labels", ".txt", _yolo_text)),
    **dict.fromkeys(("voc", "voc0"), ("Annotations", ".xml", _voc_text)),
    "dota": ("labelTxt", ".txt", _dota_text),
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
            stream.writelines(_coco_text(labels, notes))
        _write_text(scratch_map, _class_map(labels))


def _write_folder(labels: LabelSet, target: Path, format: str, force: bool, notes: Counter[str]) -> None:
    if target.exists() and not target.is_dir():
        raise FileError(f"{target} is a file, but {format} labels go in a folder; choose another output")
    check_output(target, force=force)
    texts = {"class_map.json": _class_map(labels), "classes.txt": "".join(f"{name}\n" for name in labels.classes)}
    if format == "coco":
        _check_replaceable(labels, target, [*texts, "annotations.json"], ".json")
        texts["annotations.json"] = "".join(_coco_text(labels, notes))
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
