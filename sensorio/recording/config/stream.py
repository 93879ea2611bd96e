"""Read one entry of a recording's `streams`."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sensorio.base.errors import SensorioError, SpecError
from sensorio.config import convert as read
from sensorio.config.convert import Reader, Section
from sensorio.config.nodes import Node, Text, to_python
from sensorio.formats.tabular.options import FORMATS as TABLES
from sensorio.formats.trajectories.reader import FORMATS as TRAJECTORIES
from sensorio.recording.config.labels import (
    FRAME_KEYS,
    INTERVAL_KEYS,
    LABEL_FORMATS,
    FrameLabels,
    holds_labels,
    load_labelling,
)
from sensorio.recording.config.table import TEXT_KEYS, is_text_table, load_text_options
from sensorio.recording.config.times import load_times
from sensorio.recording.streams.files import Form, locate
from sensorio.recording.streams.model import CameraTopic, Kind, Source
from sensorio.spec.cloud import PointTime
from sensorio.spec.load.api import builtin_specs
from sensorio.vision.images import MODES

_COMMON = ("path", "format", "where", "rename", "units", "codes")
_KEYS: dict[Form, tuple[str, tuple[str, ...]]] = {
    "log": ("a log", ("spec", "message", "port", "on_damage")),
    "text": ("a text table", (*TEXT_KEYS, "on_damage")),
    "bag": ("a ROS topic", ("topic", "message", "spec", "time", "on_damage")),
    "velodyne": ("a Velodyne capture", ("model", "cut_angle", "port", "sender", "time", "frame", "on_damage")),
    "trajectory": ("a trajectory", ("pose", "max_gap", "times", "time_unit", "origin", "on_damage")),
    "clouds": ("cloud files", ("spec", "times", "frame", "point_time", "on_damage")),
    "images": ("image files", ("times", "frame", "mode", "orientation", "on_damage")),
}
_TOPIC_KEYS = {
    "clouds": ("frame", "point_time"),
    "images": ("frame", "mode", "camera_info"),
    "poses": ("pose", "max_gap"),
}
_GROUPS = (_COMMON, *(keys for _, keys in _KEYS.values()), *_TOPIC_KEYS.values(), FRAME_KEYS, INTERVAL_KEYS)
SOURCE_KEYS = tuple(dict.fromkeys(key for group in _GROUPS for key in group))
_FORMATS = (*TABLES, "velodyne", "clouds", "images", *TRAJECTORIES)


def load_source(section: Section, name: str, folder: Path) -> Source:
    """Read a stream's keys. Its files need not be there yet, as those of a running capture may not be."""
    reader, get = section.reader, section.get
    known = len(reader.problems)
    pattern = section.need("path", read.path, "imu.bin")
    if holds_labels(section):
        return _label_source(section, name, folder, pattern)
    form = get("format", _format, None)
    is_text = "spec" not in section and form in (None, *TABLES) and is_text_table(folder, pattern, form)
    clocks = ("capture", "device") if form == "velodyne" else ("header", "recording")
    if "topic" in section:
        section.refuse(["message"], "'topic' says the same; keep one")
    if form in ("tum", "euroc"):
        section.refuse(["times"], f"{form} rows have their own")
    if form in TRAJECTORIES and form != "oxts":
        section.refuse(["origin"], f"{form} poses have their own")
    spec = get("spec", read.path, None)
    options: dict[str, Callable[[Node, str], Any]] = {
        "model": read.text, "cut_angle": _float, "sender": read.text, "time_unit": read.time_unit, "origin": _origin,
    }  # fmt: skip
    places = {key: section[key].place for key in SOURCE_KEYS if key in section}
    chosen: dict[str, Any] = {
        "on_damage": get("on_damage", read.choice("warn", "raise", "ignore"), "warn"),
        "mode": get("mode", _mode, None),
        "orientation": get("orientation", read.choice("exif", "stored"), None),
    }
    source = Source(
        name,
        section.pairs.place,
        folder,
        pattern,
        format=form,
        spec=spec if spec is None or spec in builtin_specs() else str(folder / spec),
        message=get("topic", read.text, None) or get("message", read.text, None),
        port=get("port", read.between(0, 65535), None),
        time=None if is_text else get("time", lambda node, what: _time(node, what, clocks), None),
        text=load_text_options(section) if is_text else None,
        times=get("times", lambda node, what: load_times(reader, node, what, folder), None),
        frame=get("frame", read.text, None),
        point_time=get("point_time", lambda node, what: _point_time(reader, node, what), None),
        camera_info=get("camera_info", lambda node, what: _camera(reader, node, what), None),
        pose=get("pose", lambda node, what: _pose(reader, node, what), None),
        max_gap=get("max_gap", _max_gap, "1s"),
        options={key: get(key, convert, None) for key, convert in options.items() if key in section and not is_text},
        where=get("where", _where, ()),
        rename=get("rename", _by_column(read.text), ()),
        units=get("units", _by_column(read.text), ()),
        codes=get("codes", lambda node, what: tuple(_word(own, what) for own in read.items(node, what)), ()),
        places=places | ({"message": places["topic"]} if "topic" in places else {}),
        settings=json.dumps({key: _portable(key, to_python(section[key])) for key in sorted(places)}),
        **chosen,
    )
    found: Form | None = "text" if is_text else "trajectory" if form in TRAJECTORIES else None
    with contextlib.suppress(SensorioError):  # Opening says what is wrong with the files.
        found = found or locate(source)[0]
    if found in (None, "bag") or len(reader.problems) > known:
        return source
    assert found
    source = replace(source, kind=kind_by_form(source, found))
    with reader.collecting():
        check_keys(source, found, source.kind)
    return source


def _label_source(section: Section, name: str, folder: Path, pattern: str) -> Source:
    get, labelling = section.get, load_labelling(section, folder)
    by_frame = isinstance(labelling, FrameLabels)
    own = FRAME_KEYS if by_frame else (*INTERVAL_KEYS, "where")
    others = [key for key in SOURCE_KEYS if key not in ("path", "format", *own)]
    section.refuse(others, f"labels by {'frame' if by_frame else 'interval'} take {', '.join(own)}")
    on_damage: Any = get("on_damage", read.choice("warn", "raise", "ignore"), "warn")
    return Source(
        name,
        section.pairs.place,
        folder,
        pattern,
        "labels" if by_frame else "intervals",
        format=get("format", read.text, None),
        on_damage=on_damage,
        frame=get("frame", read.text, None),
        labelling=labelling,
        where=get("where", _where, ()),
        places={key: node.place for key, node in section.pairs.values.items()},
    )


def kind_by_form(source: Source, form: Form) -> Kind | None:
    """Give a stream's kind, or None for a topic, whose type decides."""
    kinds: dict[Form, Kind | None] = {"bag": None, "velodyne": "clouds", "clouds": "clouds", "images": "images"}
    return kinds.get(form, "poses" if form == "trajectory" and source.pose else "table")


def check_keys(source: Source, form: Form, kind: Kind | None) -> None:
    """Refuse keys that would have no effect on this stream."""
    what, own = _KEYS[form]
    if form == "bag":
        what, own = f"a topic of the kind '{kind}'", own + _TOPIC_KEYS.get(kind or "", ())
    errors = [
        source.error(key, f"'{key}' has no meaning for {what}, which takes {', '.join(own)}; remove it")
        for key in source.identity()
        if key not in _COMMON + own
    ]
    if errors:
        raise SpecError([problem for error in errors for problem in error.problems])


def _portable(key: str, value: Any) -> Any:
    """Cut absolute paths down to their last part. The files themselves are compared too."""
    if key == "times" and isinstance(value, dict):
        return {own: _portable(own, item) for own, item in value.items()}
    is_path = key in ("path", "spec", "times") and isinstance(value, str)
    return Path(value).name if is_path and Path(value).is_absolute() else value


def _word(node: Node, what: str) -> Text:
    return Text(node.place, node.text if isinstance(node, Text) else read.text(node, what))


def _by_column(convert: Callable[[Node, str], Any]) -> Callable[[Node, str], tuple[tuple[Text, Any], ...]]:
    def converted(node: Node, what: str) -> tuple[tuple[Text, Any], ...]:
        pairs = read.mapping(node, what)
        return tuple((Text(pairs.places[key], key), convert(own, what)) for key, own in pairs.values.items())

    return converted


_where = _by_column(lambda node, what: tuple(_word(own, what) for own in read.items(node, what)))


def _format(node: Node, what: str) -> str:
    if (word := read.text(node, what).lower()) in LABEL_FORMATS and word not in _FORMATS:
        raise SpecError.at(node.place, "labels need the stream that they describe; add of: with its name")
    return read.choice(*_FORMATS, "intervals")(node, what)


def _float(node: Node, what: str) -> float:
    return float(read.number(node, what))


def _mode(node: Node, what: str) -> str:
    return "grey" if read.text(node, what).lower() == "gray" else read.choice(*MODES)(node, what)


def _time(node: Node, what: str, clocks: tuple[str, ...]) -> str:
    if not isinstance(node, Text) or node.text.lower() not in clocks:
        raise SpecError.at(
            node.place,
            f"{what} must be {' or '.join(clocks)}. For a text table add format: csv, and for files of clouds or "
            "images write 'times'; a binary log has its time in its spec",
        )
    return node.text.lower()


def _max_gap(node: Node, what: str) -> str:
    """Keep the text, as the readers of poses take it."""
    read.duration(node, what)
    return read.text(node, what)


def _origin(node: Node, what: str) -> tuple[float, ...]:
    values = tuple(_float(own, what) for own in read.items(node, what))
    if len(values) != 3 or abs(values[0]) >= 90:
        raise SpecError.at(node.place, f"{what} must be [latitude, longitude, altitude], in degrees and metres")
    return values


def _pose(reader: Reader, node: Node, what: str) -> tuple[str, str]:
    section = reader.section(node, what, ("from", "to"))
    frames = section.need("from", read.text, "base, the frame that moves"), section.need("to", read.text, "world")
    if frames[0] == frames[1]:
        raise SpecError.at(node.place, f"{what} leads from '{frames[0]}' to itself; name two frames")
    return frames


def _point_time(reader: Reader, node: Node, what: str) -> PointTime:
    section = reader.section(node, what, ("field", "unit", "origin"))
    origin = "stamp if it counts from the cloud's time, or epoch if from the clock's zero"
    return PointTime(
        section.need("field", read.text, "t"),
        section.need("unit", read.time_unit, "ns"),
        section.need("origin", read.choice("stamp", "epoch"), origin),
    )


def _camera(reader: Reader, node: Node, what: str) -> CameraTopic:
    if isinstance(node, Text):
        return CameraTopic(read.text(node, what))
    section = reader.section(node, what, ("topic", "rectified", "first"))
    topic = section.need("topic", read.text, "/front/camera_info")
    return CameraTopic(topic, section.get("rectified", read.flag, None), section.get("first", read.text, None))
