"""ROS topics as streams: tables, clouds, images and poses. Several bags follow one another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.alignment.clocks.file_overlap import describe_overlap, file_span, find_overlap
from sensorio.base.arrays import Array
from sensorio.base.errors import listing, suggest, warn
from sensorio.base.times import NO_TIME
from sensorio.decode.table_builder import RECEIVED
from sensorio.formats.ros.bag import Bag, open_bag
from sensorio.formats.ros.layout import CLOUD, COMPRESSED_IMAGE, IMAGE, STAMP
from sensorio.formats.ros.messages import instants
from sensorio.formats.ros.sensor_msgs.tf import frame_pairs as tf_pairs
from sensorio.formats.ros.time_choice import HEADER
from sensorio.geometry.camera import Camera
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.recording.streams.items import Series, cloud_stream
from sensorio.recording.streams.joining import Part, join_files
from sensorio.recording.streams.lists import ITEM_NAME
from sensorio.recording.streams.model import Kind, Opened, RowFiles, Source
from sensorio.recording.streams.poses import pose_rows, pose_stream
from sensorio.recording.streams.row_steps import kept_rows
from sensorio.spec.model import PARENT
from sensorio.table.table import Table, columns_of
from sensorio.vision.images import Mode, in_mode

_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_KINDS: dict[str, Kind] = {CLOUD: "clouds", IMAGE: "images", COMPRESSED_IMAGE: "images"}
_KINDS |= dict.fromkeys(_TF, "poses")
_ITEM_NAMES = {
    "sensor_msgs/msg/JointState": "name",
    "sensor_msgs/msg/MultiDOFJointState": "joint_names",
    "control_msgs/msg/JointTrajectoryControllerState": "joint_names",
}
"""For types whose lists have an item for each joint, the list of the joints' names."""
_POSE_FIELDS = (
    ("pose.pose.position", "pose.pose.orientation"),
    ("pose.position", "pose.orientation"),
    ("position", "orientation"),
    ("transform.translation", "transform.rotation"),
)


class Topic:
    """A stream's topic in the bags that have it.

    Attributes:
        bags: All the stream's bags, by path.
        own: Those that have the topic.
        item_names: For a list with an item for each joint, the table of the joints' names.
    """

    def __init__(self, source: Source, paths: list[Path], memo: dict[Any, Any]) -> None:
        self.source, self.bags = source, {path: _bag(source, path, memo) for path in paths}
        topics = {name: info.type for bag in self.bags.values() for name, info in bag.topics.items()}
        if source.message is None and len(topics) != 1:
            raise source.error("path", f"{source.path} is a bag; add topic: with one of {listing(topics)}")
        self.name = source.message or next(iter(topics))
        whole = self.name if self.name in topics else self.name.partition(".")[0]
        if whole not in topics:
            raise source.error("message", f"the bag has no topic '{self.name}'; {suggest(self.name, topics)}")
        self.own = {path: bag for path, bag in self.bags.items() if whole in bag.topics}
        self.type = topics.get(self.name, "")
        self.kind: Kind = _KINDS.get(self.type, "poses" if source.pose else "table")
        names = _ITEM_NAMES.get(topics[whole])
        self.item_names = f"{whole}.{names}" if names and self.name not in (whole, f"{whole}.{names}") else None

    def open(self) -> Opened:
        with self.source.blaming("message"):
            if self.kind in ("clouds", "images"):
                return self._items()
            if self.type in _TF:
                return self._tf()
            table, files = join_files(self.source, list(self.bags), self.parts(self.name))
            check_time(self.source, table)
            return self._poses(table, files) if self.kind == "poses" else Opened("table", table, files=files)

    def parts(self, name: str) -> Iterator[Part]:
        """Yield a table from each bag that has the topic."""
        for file, (path, bag) in enumerate(self.bags.items()):
            if path in self.own:
                with self.source.blaming("message"):
                    table = bag.table(name)
                    if self.item_names:
                        table = self._with_names(table, bag.table(self.item_names))
                yield Part(file, table)

    def _with_names(self, items: Table, names: Table) -> Table:
        """Add each item's name. A message may leave a list empty, but otherwise has an item for each name."""
        if not len(names):
            return items
        rows = np.flatnonzero(np.isin(names.raw(PARENT), items.raw(PARENT)))
        if not np.array_equal(names.raw(PARENT)[rows], items.raw(PARENT)):
            raise self.source.error(
                "message", f"some messages differ in the lengths of {items.name} and {names.name}; repair the bag"
            )
        [column] = (column for name, column in columns_of(names).items() if name != PARENT)
        columns = columns_of(items) | {ITEM_NAME: replace(column.take(rows), path=())}
        return Table(items.name, columns, len(items), items.time, items.clock)

    def _items(self) -> Opened:
        source = self.source
        if source.time is None:
            raise _undecided(source, self.name)
        parts: tuple[Any, ...] = tuple(
            (bag.clouds if self.kind == "clouds" else bag.images)(self.name) for bag in self.own.values()
        )
        places = [file for file, path in enumerate(self.bags) if path in self.own]
        tables = [
            Table(self.name, {RECEIVED: instants(part.received.copy())}, len(part), part.time, part.clock)
            for part in parts
        ]
        table, files = join_files(source, list(self.bags), map(Part, places, tables))
        if self.kind == "clouds":
            return replace(cloud_stream(source, table, parts), files=files)
        opened = Opened("images", table, Series(parts, partial(_converted, source.mode)), source.frame, files=files)
        with source.blaming("camera_info"):
            return self._with_camera(opened)

    def _with_camera(self, opened: Opened) -> Opened:
        if (info := self.source.camera_info) is None:
            return opened
        bag = next((bag for bag in self.bags.values() if info.topic in bag.topics), next(iter(self.bags.values())))
        if info.rectified is None and "rect" in self.name.lower():
            raw, flat = bag.camera(info.topic), bag.camera(info.topic, rectified=True)
            if raw.frame != flat.frame or np.any(raw.distortion) or not np.allclose(raw.matrix, flat.matrix):
                raise self.source.error(
                    "camera_info",
                    f"by its name, {self.name} is rectified; say whether it is, "
                    f"as in camera_info: {{topic: {info.topic}, rectified: true}}",
                )
        camera = bag.camera(info.topic, rectified=bool(info.rectified))
        turned = info.rectified and camera.frame != bag.camera(info.topic, index=0).frame
        links: tuple[Transform, ...] = (bag.rectification(info.topic, first=info.first),) if turned else ()
        if frame := opened.frame:
            links = tuple(Transform(link.matrix, link.source, frame) for link in links)
            camera = Camera(
                camera.matrix, frame=frame, size=camera.size, model=camera.model, distortion=camera.distortion
            )
        return replace(opened, frame=camera.frame, camera=camera, links=links)

    def _tf(self) -> Opened:
        """Pairs that never change are fixed links, as ROS 1 publishes those on /tf too. One other pair is the stream."""
        source = self.source
        table, files = join_files(source, list(self.bags), self.parts(f"{self.name}.transforms"))
        static = self.name.partition("@")[0].endswith("tf_static")
        if table.time is None and not static:
            raise _undecided(source, self.name)
        pairs = {(child, parent): own for child, parent, *own in tf_pairs([table], timed=not static)}
        moving = [pair for pair, (_, poses) in pairs.items() if not np.allclose(poses, poses[-1], rtol=0, atol=1e-9)]
        chosen = source.pose or (moving[0] if len(moving) == 1 and not static else None)
        if static and chosen:
            raise source.error("pose", f"{self.name} holds only fixed links; remove 'pose'")
        if static and moving:
            warn(f"the static transform of '{moving[0][0]}' changes during the bag; the last one is used")
            moving = []
        if (chosen or moving) and chosen not in pairs:
            choices = listing(f"{{from: {child}, to: {parent}}}" for child, parent in moving or pairs)
            raise source.error("pose", f"a stream follows one link of {self.name}; set pose: to one of {choices}")
        links = tuple(
            Transform.from_parts(
                source=pair[0], target=pair[1], translation=poses[-1, :3], quaternion_xyzw=poses[-1, 3:]
            )
            for pair, (_, poses) in pairs.items()
            if pair != chosen and pair not in moving
        )
        if chosen is None:
            return Opened("poses", Table(self.name, {}, 0), links=links)
        time, poses = pairs[chosen]
        pose = self._trajectory(chosen, time, poses[:, :3], poses[:, 3:])
        own = np.ones(len(table), bool)
        for column, frame in zip(("child_frame_id", "header.frame_id"), chosen, strict=True):
            own &= np.strings.lstrip(table[column], "/") == frame
        received = np.concatenate(
            [bag.table(self.name).raw(RECEIVED)[bag.table(table.name)["parent"]] for bag in self.own.values()]
        )
        assert table.time is not None
        self._check_overlap(table.time[own], files.take(np.flatnonzero(own)))
        rows = np.flatnonzero(own)[pose_rows(table.time[own], pose.time)]
        opened = pose_stream(source, pose, table.clock, {RECEIVED: instants(received[rows])})
        return replace(opened, links=links, files=files.take(rows))

    def _poses(self, table: Table, files: RowFiles) -> Opened:
        source = self.source
        fields = next((pair for pair in _POSE_FIELDS if f"{pair[0]}.x" in table and f"{pair[1]}.w" in table), None)
        if fields is None:
            raise source.error("pose", f"{self.name} holds no poses, as Odometry and PoseStamped do; remove 'pose'")
        if (rows := kept_rows(source, table)) is not None:  # Other bodies' rows must not displace those of equal time.
            table, files = table[rows], files.take(rows)
        assert source.pose
        assert table.time is not None
        positions = np.column_stack([table[f"{fields[0]}.{axis}"] for axis in "xyz"])
        quaternions = np.column_stack([table[f"{fields[1]}.{axis}"] for axis in "xyzw"])
        self._check_overlap(table.time, files)
        known = table.time != NO_TIME
        pose = self._trajectory(source.pose, table.time[known], positions[known], quaternions[known])
        rows = pose_rows(table.time, pose.time)
        return replace(pose_stream(source, pose, table.clock, columns_of(table[rows])), files=files.take(rows))

    def _check_overlap(self, time: Array, files: RowFiles) -> None:
        """Poses are sorted as they are read, so the timeline could no longer tell their bags apart."""
        if pair := find_overlap([file_span(times) for times in np.split(time, files.starts[1:])]):
            paths = list(self.bags)
            raise self.source.error("path", describe_overlap(*(str(paths[files.places[run]]) for run in pair)))

    def _trajectory(self, frames: tuple[str, str], time: Array, positions: Array, quaternions: Array) -> Trajectory:
        return Trajectory.from_parts(
            time,
            positions,
            source=frames[0],
            target=frames[1],
            quaternions_xyzw=quaternions,
            max_gap=self.source.max_gap,
        )


def check_time(source: Source, table: Table) -> None:
    """Refuse a topic's table whose time is not chosen, or cannot be what was chosen."""
    if table.time is None:
        raise _undecided(source, table.name)
    if source.time == HEADER and RECEIVED in table and STAMP not in table:
        raise source.error("time", f"{table.name} has no header, so it has only recording times; use time: recording")


def _undecided(source: Source, topic: str) -> Exception:
    return source.error(
        "message",
        f"{topic} has header stamps and recording times, which can be far apart; add time: header, or time: recording",
    )


def _bag(source: Source, path: Path, memo: dict[Any, Any]) -> Bag:
    key = ("bag", path, source.time, source.spec, source.on_damage)
    if key not in memo:
        with source.blaming("path"):
            memo[key] = open_bag(path, time=source.time, definitions=source.spec, on_damage=source.on_damage)
    bag: Bag = memo[key]
    return bag


def _converted(mode: Mode | None, pixels: Array, _: int | None) -> Array:
    return in_mode(pixels, mode)
