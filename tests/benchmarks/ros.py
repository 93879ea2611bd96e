"""ROS bags, against rosbags' reader and deserialiser."""

import functools

import numpy as np
from rosbags.highlevel import AnyReader

import sensorio
from sensorio.formats.ros.reader import open_bag
from tests.benchmarks.harness import MB, best_times, compare
from tests.formats.ros.support import header, serialise, write_bag

IMU, CLOUD = "sensor_msgs/msg/Imu", "sensor_msgs/msg/PointCloud2"
POINT = np.dtype(
    {"names": ["x", "y", "z", "intensity"], "formats": ["<f4"] * 4, "offsets": [0, 4, 8, 16], "itemsize": 32}
)


def peer(path, use):
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            use(reader.deserialize(data, connection.msgtype))


def columns(message):
    points = message.data.view(POINT)
    return [points[name].copy() for name in POINT.names]


def all_clouds(path):
    for _ in open_bag(path, time="header").clouds("/points"):
        pass


def run(folder):
    for form, title in (("bag", "ROS 1 bag"), ("folder", "ROS 2 bag, sqlite3"), ("folder-mcap", "ROS 2 bag, MCAP")):
        message = serialise(form == "bag", IMU, header() | {"linear_acceleration": {"z": 9.81}})
        path = write_bag(folder, [("/imu", IMU, message)] * 100_000, form, f"imu-{form}", chunk_size=768 << 10)
        works = functools.partial(sensorio.read, path, time="header"), functools.partial(peer, path, id)
        ours, theirs = (100_000 * len(message) / MB / time for time in best_times(*works, rounds=3))
        compare(f"{title}, IMU", ours, "rosbags", theirs)
    fields = [{"name": name, "offset": POINT.fields[name][1], "datatype": 7, "count": 1} for name in POINT.names]
    data = np.random.default_rng(0).random(8 << 17, np.float32).tobytes()
    cloud = {"height": 1, "width": 1 << 17, "point_step": 32, "row_step": len(data), "fields": fields, "data": data}
    path = write_bag(folder, [("/points", CLOUD, serialise(True, CLOUD, header() | cloud))] * 40, "bag", "clouds")
    works = functools.partial(all_clouds, path), functools.partial(peer, path, columns)
    ours, theirs = (40 * len(data) / MB / time for time in best_times(*works, rounds=3))
    compare("ROS 1 bag, clouds to columns", ours, "rosbags and numpy", theirs)
