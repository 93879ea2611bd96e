"""Open a bag: as a log in one pass, or indexed, with its topics as streams."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from sensorio.base.errors import DecodeError, UsageError
from sensorio.decode.selection import Choice
from sensorio.decode.table_builder import RECEIVED
from sensorio.files.input import Input, InputLike
from sensorio.files.mapping import guard_each
from sensorio.formats.base import OnDamage, Reader, Series, StreamInfo
from sensorio.formats.damage import announce, check_on_damage, describe
from sensorio.formats.poses import POSE
from sensorio.formats.registry import open_file
from sensorio.formats.ros.bag import TF, Bag
from sensorio.formats.ros.definitions import message_files
from sensorio.formats.ros.files import BagFiles
from sensorio.formats.ros.layout import CLOUD, STAMP
from sensorio.formats.ros.magic import bag_kind
from sensorio.formats.ros.sensor_msgs.tf import pose_array
from sensorio.formats.ros.tables import BATCH_SIZE, TopicTables, joined
from sensorio.formats.ros.time_choice import HEADER, TimeChoice, Timing, time_not_chosen
from sensorio.formats.ros.topics import Topics
from sensorio.geometry.camera import Camera
from sensorio.geometry.transform import Transform
from sensorio.spec.model import PARENT
from sensorio.table.column import Column
from sensorio.table.log import Log
from sensorio.table.table import Table, columns_of

_JOINT_NAMES = {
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


def open_bag(
    path: InputLike,
    *,
    time: TimeChoice = None,
    definitions: str | os.PathLike[str] | None = None,
    on_damage: OnDamage = "warn",
) -> Bag:
    """Open a ROS 1 bag, a ROS 2 bag or an MCAP file. This reads it once, to check it and to index its messages.

    Args:
        path: A file or a folder of them, by path or URL; or bytes or a binary file. It may be compressed.
        time: "header" for the stamps in the messages, "recording" for when they were recorded, or a mapping from topics
            to those, with "*" for all others. Without a choice, a topic with a header has no times.
        definitions: A folder with `package/msg/Name.msg` files, for types that the bag does not define.
        on_damage: What to do about lost messages: "warn" once, "raise" a DecodeError, or "ignore".

    Returns:
        The bag, which needs no closing.

    Raises:
        DecodeError: The input is no bag, or it is damaged and `on_damage` is "raise".
    """
    check_on_damage(on_damage)
    with open_file(path) as source:
        reader = BagReader(source, definitions, time)
        reader.announce_damage(on_damage)
        return reader.bag


class BagReader(Reader):
    """Reads its source by itself, since a bag may be a folder or a database. Its gaps have no length."""

    def __init__(self, source: Input, definitions: object, time: TimeChoice) -> None:
        super().__init__(source)
        self.name = bag_kind(source.head) or "ROS bag"
        self._timing = Timing(time)
        self._definitions = {} if definitions is None else message_files(definitions)

    @cached_property
    def _files(self) -> BagFiles:
        return BagFiles(self.source)

    def _new_pass(self) -> Topics:
        topics = Topics(self._files, self._definitions)
        if self.source.cut_off:
            topics.ledger.skip(0, 0, self.source.cut_off)
        return topics

    def parts(self, select: Choice, chunk_size: int | None) -> Iterator[Log]:
        return self._parts(select, chunk_size) if chunk_size else iter([joined(self._parts(select, BATCH_SIZE))])

    def _parts(self, select: Choice, size: int) -> Iterator[Log]:
        topics = self._new_pass()
        for part in guard_each(TopicTables(topics, select, self._timing).parts(size), topics.files.maps):
            self.source.position = topics.done
            yield part

    @cached_property
    def bag(self) -> Bag:
        return Bag(self._new_pass(), self._timing)

    def announce_damage(self, on_damage: OnDamage) -> None:
        if on_damage != "ignore" and (error := describe(self.bag.report, None, self.source)):
            announce(error, on_damage, "bag.report.gaps")

    def streams(self) -> Mapping[str, StreamInfo]:
        return self.bag.stream_infos()

    def series(self, name: str) -> Series:
        return self.bag.clouds(name) if self._type(name) == CLOUD else self.bag.images(name)

    def _type(self, topic: str) -> str:
        return self.bag.topics[topic].type if topic in self.bag.topics else ""

    def table(self, name: str) -> Table:
        table = self._with_checked_time(self.bag.table(name))
        names = self._names_table(name)
        return _with_names(table, self.bag.table(names)) if names else table

    def table_parts(self, name: str) -> Iterator[Table]:
        if self._names_table(name):
            yield self.table(name)
            return
        for part in guard_each(self.bag.parts(name), self._files.maps):
            if name in part:
                yield self._with_checked_time(part[name])

    def _with_checked_time(self, table: Table) -> Table:
        if table.time is None:
            raise time_not_chosen(table.name)
        if self._timing.of(table.name) == HEADER and RECEIVED in table and STAMP not in table:
            raise UsageError(f"{table.name} has no header, so it has only recording times; use time: recording")
        return table

    def _names_table(self, name: str) -> str | None:
        """For a list with an item for each joint, return the table of the joints' names."""
        topic, _, member = name.partition(".")
        names = _JOINT_NAMES.get(self._type(topic))
        return f"{topic}.{names}" if names and member not in ("", names) else None

    def poses(self, name: str) -> Table:
        if self._type(name) in TF:
            return self.bag.transform_table(name)
        table = self.table(name)
        for position, orientation in _POSE_FIELDS:
            if f"{position}.x" in table and f"{orientation}.w" in table:
                columns = columns_of(table) | {POSE: Column(pose_array(table, position, orientation))}
                return Table(name, columns, len(table), table.time, table.clock)
        raise UsageError(f"{name} holds no poses, as Odometry and PoseStamped do; remove 'pose'")

    def camera(
        self, name: str, calibration: str, rectified: bool | None = None, first: str | None = None
    ) -> tuple[Camera, tuple[Transform, ...]]:
        bag = self.bag
        camera = bag.camera(calibration, rectified=bool(rectified))
        if rectified is None and "rect" in name.lower():
            flat = bag.camera(calibration, rectified=True)
            if camera.frame != flat.frame or np.any(camera.distortion) or not np.allclose(camera.matrix, flat.matrix):
                raise UsageError(
                    f"by its name, {name} is rectified; say whether it is, "
                    f"as in camera_info: {{topic: {calibration}, rectified: true}}"
                )
        if rectified and camera.frame != bag.camera(calibration, index=0).frame:
            return camera, (bag.rectification(calibration, first=first),)
        return camera, ()


def _with_names(items: Table, names: Table) -> Table:
    """Add each item's name. A message may leave a list empty, but otherwise has an item for each name."""
    if not len(names):
        return items
    rows = np.flatnonzero(np.isin(names.raw(PARENT), items.raw(PARENT)))
    if not np.array_equal(names.raw(PARENT)[rows], items.raw(PARENT)):
        raise DecodeError(f"some messages differ in the lengths of {items.name} and {names.name}; repair the bag")
    [column] = (column for name, column in columns_of(names).items() if name != PARENT)
    columns = columns_of(items) | {"name": replace(column.take(rows), path=())}
    return Table(items.name, columns, len(items), items.time, items.clock)
