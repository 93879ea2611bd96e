"""The tables, clouds, images, cameras and frames of a ROS bag or an MCAP file."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import UnknownNameError, UsageError, listing, plural, suggest, warn
from sensorio.base.times import Duration
from sensorio.decode.selection import Choice
from sensorio.decode.table_builder import RECEIVED
from sensorio.formats.base import Kind, StreamInfo
from sensorio.formats.ros.layout import CLOUD, COMPRESSED_IMAGE, IMAGE, STAMP
from sensorio.formats.ros.messages import MessageValues, instants
from sensorio.formats.ros.sensor_msgs.camera_info import CameraInfo
from sensorio.formats.ros.sensor_msgs.image import decode_image
from sensorio.formats.ros.sensor_msgs.pointcloud2 import decode_cloud
from sensorio.formats.ros.sensor_msgs.series import TopicSeries
from sensorio.formats.ros.sensor_msgs.tf import build_frame_tree, valid_poses
from sensorio.formats.ros.storage.base import Span
from sensorio.formats.ros.tables import BATCH_SIZE, TopicTables, joined
from sensorio.formats.ros.time_choice import (
    HEADER,
    RECORDING,
    Timing,
    clock_of,
    known_times,
    time_not_chosen,
)
from sensorio.formats.ros.topics import FILE, NUMBER, TIME, MessageBatch, Topic, Topics
from sensorio.geometry.camera import Camera
from sensorio.geometry.cloud import PointCloud
from sensorio.geometry.frames import FrameTree
from sensorio.geometry.transform import Transform
from sensorio.spec.model import PARENT
from sensorio.table.log import Log
from sensorio.table.table import Table

_CAMERA_INFO = "sensor_msgs/msg/CameraInfo"
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_KINDS: dict[str, Kind] = {CLOUD: "clouds", IMAGE: "images", COMPRESSED_IMAGE: "images", **dict.fromkeys(TF, "poses")}
_FRAME = "header.frame_id"
_SAMPLED = 64


class TopicInfo(NamedTuple):
    """A topic's type, spelled `package/msg/Name`, and its number of messages."""

    type: str
    messages: int


class Bag:
    """An open bag, from `open_bag`. It needs no closing.

    Attributes:
        topics: The type and the number of messages of each topic, by name.
        report: The counts, notes and gaps, as `read` gives them.
    """

    def __init__(self, topics: Topics, timing: Timing) -> None:
        self._topics, self._timing = topics, timing
        self._spans: dict[str, set[tuple[int, ...]]] = defaultdict(set)
        self._indexes: dict[str, list[tuple[Array, Array]]] = defaultdict(list)
        self._clocks_and_frames: dict[str, tuple[str | None, str | None]] = {}
        for batches in topics.batches(BATCH_SIZE, lambda _: True):
            for batch in batches:
                self._index(batch)
        for channel in topics.declared():
            topics.topic_of(channel)
        timing.check(topics.known)
        self.report = topics.report()
        self.topics = {
            name: TopicInfo(topic.type, self.report.counts.get(name, 0)) for name, topic in sorted(topics.known.items())
        }

    def _index(self, batch: MessageBatch) -> None:
        name = batch.topic.name
        if name not in self._clocks_and_frames:
            self._clocks_and_frames[name] = self._clock_and_frame(replace(batch, rows=batch.rows[:_SAMPLED]))
        places = batch.rows[:, FILE:NUMBER]
        firsts = np.append(True, places[1:, 1] != places[:-1, 1])
        self._spans[name].update(map(tuple, places[firsts].tolist()))
        layout = batch.topic.checked_layout()
        if layout.payload is not None and layout.plan.stamped:
            stamps = batch.messages().columns(layout.plan, [STAMP])[STAMP].raw
            self._indexes[name].append((batch.rows, stamps))

    def _clock_and_frame(self, batch: MessageBatch) -> tuple[str | None, str | None]:
        plan = batch.topic.checked_layout().plan
        recorded_clock = clock_of(known_times(batch.rows[:, TIME]))
        if not (plan.stamped and _FRAME in plan.values):
            return recorded_clock, None
        header = batch.messages().columns(plan, [STAMP, _FRAME])
        clocks = {HEADER: clock_of(known_times(header[STAMP].raw)), RECORDING: recorded_clock}
        return clocks.get(self._timing.of(batch.topic.name) or ""), str(header[_FRAME].raw[0]).lstrip("/") or None

    def table(self, topic: str) -> Table:
        """Return a topic's table, or a child table such as "/scan.ranges"."""
        return joined(self.parts(topic))[topic]

    def clouds(self, topic: str) -> TopicSeries[PointCloud]:
        """Return the clouds of a PointCloud2 topic, with all their fields."""
        found = self._topic(topic, [CLOUD])
        return TopicSeries(self._topics.files, found, *self._timed(found), decode_cloud)

    def images(self, topic: str) -> TopicSeries[Array]:
        """Return the arrays of an Image or CompressedImage topic: colour as RGB or RGBA, depth with its stored values."""
        found = self._topic(topic, [IMAGE, COMPRESSED_IMAGE])
        return TopicSeries(self._topics.files, found, *self._timed(found), _image)

    def camera(self, topic: str, *, rectified: bool = False, index: int | None = None) -> Camera:
        """Return the camera of a CameraInfo topic.

        Args:
            topic: The topic.
            rectified: Describe the rectified image (P), not the raw one (K and D). `rectification` leads to its frame.
            index: The message to use. Without one it is the first, with a warning if the calibration changes.
        """
        info = self._camera_info(topic, index)
        return info.rectified()[0] if rectified else info.raw()

    def rectification(self, topic: str, *, first: str | None = None, index: int | None = None) -> Transform:
        """Return the transform into the frame of `camera(topic, rectified=True)`, from R and P's last column.

        Args:
            topic: A CameraInfo topic. The transform starts from its frame, unless `first` is given.
            first: For the second camera of a stereo pair, the first camera's topic, from whose frame it then starts.
            index: As for `camera`.
        """
        return self._camera_info(topic, index).rectification(self._camera_info(first, index) if first else None)

    def frame_tree(self, topics: Collection[str] | None = None, *, max_gap: Duration = "1s") -> FrameTree:
        """Return the frames of tf. A topic whose name ends in `tf_static` holds fixed transforms; others need `time`.

        Args:
            topics: The tf topics to use. The default is all.
            max_gap: The longest time between two poses across which to interpolate.
        """
        if topics is None:
            topics = [name for name, info in self.topics.items() if info.type in TF and info.messages]
        if not topics:
            raise UsageError(f"{self._topics.files.name} has no tf messages; get the frames from a calibration file")
        names = [topics] if isinstance(topics, str) else topics
        return build_frame_tree([self.transform_table(name) for name in names], max_gap)

    def transform_table(self, topic: str) -> Table:
        """Return the valid poses of a tf topic. Those of `tf_static` have no times."""
        self._topic(topic, TF)
        log = joined(self.parts(topic))
        transforms = log[f"{topic}.transforms"]
        is_static = topic.partition("@")[0].endswith("tf_static")
        if transforms.time is None and not is_static:
            raise time_not_chosen(topic)
        received = log[topic].raw(RECEIVED)[transforms.raw(PARENT)]
        return valid_poses(transforms, instants(received), timed=not is_static)

    def stream_infos(self) -> dict[str, StreamInfo]:
        """Describe each topic and its child tables, by its first messages."""
        streams = {}
        for name, topic in sorted(self._topics.known.items()):
            clock, frame = self._clocks_and_frames.get(name, (None, None))
            streams[name] = StreamInfo(_KINDS.get(topic.type, "table"), clock, frame)
            if topic.layout:
                _, *children = topic.layout.plan.descendants()
                streams |= {name + child.suffix: StreamInfo("table", clock, frame) for child in children}
        return streams

    def _topic(self, name: str, types: Collection[str] = ()) -> Topic:
        if name not in self.topics:
            raise UnknownNameError(f"the bag has no topic '{name}'; {suggest(str(name), self.topics)}")
        topic = self._topics.known[name]
        if types and topic.type not in types:
            others = [other for other, info in self.topics.items() if info.type in types]
            advice = f"choose from {listing(others)}" if others else "the bag has no such topic"
            raise UsageError(f"{name} holds {topic.type}, not {' or '.join(types)}; {advice}")
        topic.checked_layout()
        return topic

    def parts(self, table: str, timing: Timing | None = None) -> Iterator[Log]:
        """Yield a table and its children in bounded memory, reading only the spans that hold its topic."""
        topic = self._topic(table if table in self.topics else str(table).partition(".")[0])
        only: dict[int, list[Span]] = defaultdict(list)
        for file, first, last in sorted(self._spans[topic.name]):
            only[file].append((first, last))
        return TopicTables(self._topics, Choice(table, None), timing or self._timing).parts(only=only)

    def _timed(self, topic: Topic) -> tuple[Array, Array | None]:
        pieces = self._indexes[topic.name] or [(MessageBatch.empty(topic).rows, np.empty(0, np.int64))]
        rows, stamps = map(np.concatenate, zip(*pieces, strict=True))
        times = {HEADER: stamps, RECORDING: rows[:, TIME]}.get(self._timing.of(topic.name) or "")
        return rows, None if times is None else known_times(times)

    def _camera_info(self, topic: str, index: int | None) -> CameraInfo:
        self._topic(topic, [_CAMERA_INFO])
        log = joined(self.parts(topic, Timing(None)))
        table, terms = log[topic], log[f"{topic}.D" if f"{topic}.D" in log else f"{topic}.d"]
        if not -len(table) <= (index or 0) < len(table):
            raise UsageError(f"{topic} has {plural(len(table), 'message')}, so there is no number {index or 0}")
        row = (index or 0) % len(table)
        values = MessageValues({name.lower(): table[name][row : row + 1].tolist()[0] for name in table})
        every = terms[terms.columns[-1]]
        values["d"] = every[terms["parent"] == row]
        steady = all(
            (table[name] == table[name][0]).all() for name in table if not name.startswith(("header", "received"))
        )
        if index is None and not (steady and np.array_equal(every, np.tile(values["d"], len(table)))):
            warn(f"the calibration in {topic} changes during the bag; this is the first, and index= chooses another")
        return CameraInfo(topic, values)

    def __repr__(self) -> str:
        topics = listing((f"{name} ({info.messages:,})" for name, info in self.topics.items()), 12)
        return f"<Bag {self._topics.files.name}: {topics or 'no topics'}>"


def _image(message: dict[str, Any], data: Array, _: int | None) -> Array:
    return decode_image(message, data)
