"""The keys of streams that hold labels, by frame or by interval of time."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sensorio.base.errors import SpecError
from sensorio.config import convert as read
from sensorio.config.convert import Section
from sensorio.config.nodes import Node, Pairs, Text
from sensorio.recording.config.table import LAYOUT_KEYS
from sensorio.recording.intervals import IntervalsPlan, load_intervals

NO_CLASS = -1
"""The class of padding, and of a sample that has no label."""

LABEL_FORMATS = ("yolo", "coco", "voc", "dota", "kitti", "list", "folders")
FRAME_KEYS = ("of", "classes", "unlabelled", "frame", "on_damage")
_READING = ("from", "to", "duration", "zone", "unit", "epoch", *LAYOUT_KEYS)
INTERVAL_KEYS = ("label", "classes", "none", "unlabelled", "ends", "time_format", *_READING)
LABEL_KEYS = (
    "image", "points", "boxes", "box_format", "normalized", "corners", "masks", "boxes3d", "rotations", "fields",
    "multi_hot", "weights", "collate",
)  # fmt: skip
"""The keys of an input whose stream has labels by frame."""


@dataclass(frozen=True)
class FrameLabels:
    """Labels of the images or clouds of the stream `of`. With `unlabelled` None, the format decides."""

    of: str
    classes: list[str] | dict[str, Any] | Path | None
    unlabelled: str | None


@dataclass(frozen=True)
class IntervalLabels:
    """`none` is the class of time outside all intervals, or None if samples there are incomplete."""

    plan: IntervalsPlan
    label: str | None
    classes: list[str] | None
    none: str | None
    holds_stop: bool


def holds_labels(section: Section) -> bool:
    return "of" in section or _format(section) == "intervals"


def _format(section: Section) -> str | None:
    node = section.pairs.values.get("format")
    return node.text.strip().lower() if isinstance(node, Text) else None


def load_labelling(section: Section, folder: Path) -> FrameLabels | IntervalLabels:
    """Read what is particular to a stream that `holds_labels`."""
    unlabelled = section.get("unlabelled", read.choice("background", "incomplete"), None)
    if _format(section) != "intervals":
        section.refuse(["clock"], "labels take the times of the stream that they are 'of'")
        classes = section.get("classes", lambda node, what: _class_map(node, what, folder), None)
        return FrameLabels(section.need("of", read.text, "front"), classes, unlabelled)
    if unlabelled == "incomplete":
        section.refuse(["none"], "time outside the intervals is incomplete, and so has no class")
    given, places = section.pairs.values, section.pairs.places
    names = {key: key for key in ("path", *_READING)} | {"time_format": "format", "clock": "clock"}
    if isinstance(given.get("clock"), Pairs):
        del names["clock"]
        section.refuse(["clock"], "intervals are on the recording's corrected clock; say theirs with 'zone' or 'epoch'")
    kept = {new: old for old, new in names.items() if old in given}
    reading = Pairs(
        section.pairs.place,
        {new: given[old] for new, old in kept.items()},
        {new: places.get(old, given[old].place) for new, old in kept.items()},
    )
    return IntervalLabels(
        load_intervals(section.reader, reading, folder),
        section.get("label", read.text, None),
        section.get("classes", read.names, None),
        None if unlabelled == "incomplete" else section.get("none", read.text, "none"),
        section.get("ends", read.choice("both", "start"), "both") == "both",
    )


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
