import io
import json
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

from sensorio.base.errors import DamageWarning, DecodeError, FileError, GeometryError, SensorioWarning, UsageError
from sensorio.formats.ros.reader import open_bag
from tests.formats.ros.support import EARLIER, START, header, write_bag

CLOUD, IMAGE, PACKED, INFO = (
    f"sensor_msgs/msg/{name}" for name in ("PointCloud2", "Image", "CompressedImage", "CameraInfo")
)
RGB = np.arange(24, dtype=np.uint8).reshape(2, 4, 3) * 10
DEPTH = np.array([[0, 1000, 40000, 7]] * 2, np.uint16)
RED = np.full((4, 4, 3), (200, 100, 30), np.uint8)


def bag_of(tmp_path, kind, value):
    return open_bag(write_bag(tmp_path, [("/t", kind, header() | value)], "mcap"), time="header")


def cloud(order="<", padding=0, first=0, **changes):
    rows = (
        b"".join(struct.pack(f"{order}f2x2hd", n, n, -n, n / 3) for n in range(row, row + 3))
        for row in (first, first + 3)
    )
    listed = [("x", 0, 7, 0), ("_", 4, 2, 2), ("pair", 6, 3, 2), ("t", 10, 8, 1)]
    return {
        "height": 2, "width": 3, "point_step": 18, "row_step": 54 + padding, "is_bigendian": order == ">",
        "fields": [dict(zip(("name", "offset", "datatype", "count"), field, strict=True)) for field in listed],
        "data": b"".join(row + b"\xff" * padding for row in rows),
    } | changes  # fmt: skip


def test_a_missing_message_is_named(tmp_path):
    with pytest.raises(IndexError, match="/t has 1 message, so there is no number 3"):
        bag_of(tmp_path, CLOUD, cloud()).clouds("/t")[3]


def test_the_real_cloud_matches(shared_data):
    path = shared_data / "fusion/mcap/ouster_os1_excerpt.mcap"
    expected = json.loads(path.with_suffix(".mcap.expected.json").read_text())
    series = open_bag(path, time="header").clouds(expected["topic"])
    for number, (found, facts) in enumerate(zip(series, expected["messages"], strict=True)):
        assert (series.received[number], found.time) == (facts["log_time_ns"], facts["header_stamp_ns"])
        assert (len(found), found.height, found.frame) == (facts["count"], facts["height"], facts["frame_id"])
        assert found.fields == list(facts["columns"])
        for name, column in facts["columns"].items():
            assert (found[name].dtype, found[name][0], found[name][-1]) == (
                column["dtype"],
                column["first"],
                column["last"],
            )
            assert found[name].sum(dtype=np.float64) == pytest.approx(column["sum"], rel=1e-12)


@pytest.mark.parametrize(
    "value",
    [
        pytest.param(cloud(), id="plain"),
        pytest.param(cloud(">"), id="big-endian"),
        pytest.param(cloud(padding=5), id="padded-rows"),
        pytest.param(cloud(row_step=0), id="no-row-step"),
        pytest.param(cloud(row_step=108), id="row-step-of-the-whole"),
    ],
)
def test_cloud_layouts(tmp_path, value):
    found = bag_of(tmp_path, CLOUD, value).clouds("/t")[0]
    assert (found.fields, found.height, found["x"].tolist()) == (["x", "pair", "t"], 2, list(range(6)))
    assert (found["pair"].tolist(), found["t"].tolist()) == ([[n, -n] for n in range(6)], [n / 3 for n in range(6)])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"width": 2**32 - 1, "height": 2**32 - 1}, "but holds 108 bytes"),
        ({"point_step": 12}, "'t' at byte 10 does not fit"),
        ({"fields": [{"name": "x", "datatype": 77}]}, "datatype 77"),
        ({"row_step": 90, "data": bytes(120)}, "rows of 90 bytes"),
    ],
)
def test_impossible_clouds_are_refused(tmp_path, changes, words):
    with pytest.raises(DecodeError, match=f"message 0 of /t.*{words}"):
        bag_of(tmp_path, CLOUD, cloud(**changes)).clouds("/t")[0]


def test_an_empty_cloud_keeps_its_fields(tmp_path):
    found = bag_of(tmp_path, CLOUD, cloud(width=0, height=0, point_step=0, data=b"")).clouds("/t")[0]
    assert (len(found), found.fields) == (0, ["x", "pair", "t"])


@pytest.mark.parametrize("form", ["bag-lz4", "mcap-loose", "folder", "folder-file", "folder-mcap-message"])
def test_a_series_has_random_access_and_pickles(tmp_path, form):
    path = write_bag(tmp_path, [("/t", CLOUD, header(EARLIER + n) | cloud(first=n)) for n in range(20)], form)
    bag = open_bag(path, time={"/t": "header"})
    series = pickle.loads(pickle.dumps(bag.clouds("/t")))
    assert [series[n]["x"][0] for n in (17, 2, -1)] == [17, 2, 19]
    assert (series[5::7].time.tolist(), series[5::7][1].time) == ([EARLIER + n for n in (5, 12, 19)], EARLIER + 12)
    assert (series.received[1], series.clock, bag.topics) == (START + 10**7, "utc", {"/t": (CLOUD, 20)})
    assert (bag.table("/t")["width"].tolist(), len(bag.table("/t.fields"))) == ([3] * 20, 80)


def test_a_series_says_what_is_wrong(tmp_path):
    path = write_bag(tmp_path, [("/t", CLOUD, header() | cloud())] * 40)
    bag = open_bag(path)
    assert bag.clouds("/t")[0].time is None
    with pytest.raises(UsageError, match='pass time="header"'):
        _ = bag.clouds("/t").time
    with pytest.raises(UsageError, match="holds sensor_msgs/msg/PointCloud2"):
        bag.images("/t")
    stored = pickle.dumps(bag.clouds("/t"))
    del bag
    (cut := tmp_path / "cut").write_bytes(path.read_bytes()[:9000])
    cut.replace(path)
    with pytest.raises(FileError, match="has changed"):
        pickle.loads(stored)[39]
    with pytest.warns(DamageWarning):
        assert len(open_bag(path).clouds("/t")[-1]) == 6


def raw(encoding, pixels, padding=0):
    rows = [row.tobytes() + bytes(padding) for row in pixels]
    sizes = {"height": len(pixels), "width": pixels.shape[1], "step": len(rows[0])}
    return IMAGE, sizes | {"encoding": encoding, "is_bigendian": pixels.dtype.byteorder == ">", "data": b"".join(rows)}


def png(form, pixels, before=b""):
    Image.fromarray(pixels).save(stream := io.BytesIO(), "png")
    return PACKED, {"format": form, "data": before + stream.getvalue()}


def mosaic(*cell):
    return np.tile(np.array(cell, np.uint8).reshape(2, 2), (2, 2))


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        pytest.param(raw("rgb8", RGB, 3), RGB, id="rgb-padded"),
        pytest.param(raw("bgr8", RGB[..., ::-1]), RGB, id="bgr"),
        pytest.param(raw("bgra8", RGB[..., [2, 1, 0, 1]]), RGB[..., [0, 1, 2, 1]], id="bgra"),
        pytest.param(raw("mono16", DEPTH.astype(">u2"), 1), DEPTH, id="big-endian"),
        pytest.param(raw("16UC1", DEPTH), DEPTH, id="depth"),
        pytest.param(raw("32FC1", DEPTH / np.float32(3)), DEPTH / np.float32(3), id="float-depth"),
        pytest.param(raw("bayer_rggb8", mosaic(200, 100, 100, 30)), RED, id="rggb"),
        pytest.param(raw("bayer_gbrg8", mosaic(100, 30, 200, 100)), RED, id="gbrg"),
        pytest.param(
            raw("yuv422", np.full((2, 2, 2), (128, 235), np.uint8)), np.full((2, 2, 3), 255, np.uint8), id="uyvy"
        ),
        pytest.param(png("png", RGB), RGB, id="png"),
        pytest.param(png("rgb8; png compressed bgr8", RGB), RGB, id="image-transport"),
        pytest.param(png("rgb8; png compressed rgb8", RGB[..., ::-1]), RGB, id="stored-swapped"),
        pytest.param(png("bayer_rggb8; png compressed ", mosaic(200, 100, 100, 30)), RED, id="compressed-bayer"),
        pytest.param(png("bgr8; png compressed", RGB[..., ::-1]), RGB, id="no-order-is-rgb"),
        pytest.param(png("bgr8; png compressedbgr8", RGB), RGB, id="order-without-space"),
        pytest.param(png("bayer_rggb8; png compressed mono8", RGB[..., 0]), RGB[..., 0], id="bayer-made-grey"),
        pytest.param(png("16UC1; compressedDepth png", DEPTH, bytes(12)), DEPTH, id="compressed-depth"),
        pytest.param(
            png("32FC1; compressedDepth", np.array([[0, 30]], np.uint16), struct.pack("<iff", 0, 100, -10)),
            np.array([[np.nan, 2.5]], np.float32),
            id="inverse-depth",
        ),
    ],
)
def test_images(tmp_path, message, expected):
    np.testing.assert_array_equal(bag_of(tmp_path, *message).images("/t")[0], expected, strict=True)


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (raw("rgb16", RGB), "but holds 24 bytes"),
        (raw("cmyk", RGB), "is not read"),
        ((PACKED, {"format": "h264", "data": b"1234"}), "cannot decode"),
    ],
)
def test_impossible_images_are_refused(tmp_path, message, words):
    with pytest.raises(DecodeError, match=words):
        bag_of(tmp_path, *message).images("/t")[0]


CALIBRATION = header() | {
    "width": 640, "height": 480, "distortion_model": "plumb_bob", "d": [-0.1, 0.01, 0, 0, 0],
    "k": [500, 0, 319.5, 0, 510, 239.5, 0, 0, 1], "r": [0, -1, 0, 1, 0, 0, 0, 0, 1],
    "p": [400, 0, 300, 0, 0, 400, 200, 0, 0, 0, 1, 0],
}  # fmt: skip


@pytest.mark.parametrize("form", ["bag", "mcap"])
def test_cameras(tmp_path, form):
    changes = {
        "/left": {},
        "/right": {"p": [400, 0, 300, -40, 0, 400, 200, 0, 0, 0, 1, 0]},
        "/small": {"binning_x": 2, "binning_y": 2, "roi": {"x_offset": 120, "width": 400, "height": 480}},
        "/blank": {"k": [0] * 9},
    }
    messages = [(topic, INFO, CALIBRATION | own) for topic, own in changes.items()]
    bag = open_bag(write_bag(tmp_path, [*messages, messages[0], ("/blank", INFO, CALIBRATION)], form))
    left, small = bag.camera("/left"), bag.camera("/small")
    assert (left.model, left.distortion, left.frame) == ("radial-tangential", (-0.1, 0.01, 0, 0, 0), "sensor")
    assert (small.size, small.matrix.tolist()) == ((200, 240), [[250, 0, 99.5], [0, 255, 119.5], [0, 0, 1]])
    for topic, first, column in (("/left", None, 300), ("/right", "/left", 280)):
        camera, transform = bag.camera(topic, rectified=True), bag.rectification(topic, first=first)
        assert (transform.source, transform.target) == ("sensor", camera.frame)
        np.testing.assert_allclose(camera.project(transform.apply([[1, 0, 2]])).pixels, [[column, 400]])
    with pytest.raises(GeometryError, match="first="):
        bag.rectification("/right")
    with pytest.warns(SensorioWarning, match="changes"), pytest.raises(GeometryError, match="not calibrated"):
        bag.camera("/blank")
    assert bag.camera("/blank", index=-1).size == (640, 480)


def tf(topic, parent, child, x, stamp=EARLIER, rotation=(0, 1)):
    pose = {"translation": {"x": x}, "rotation": dict(zip("zw", rotation, strict=True))}
    return (
        topic,
        "tf2_msgs/msg/TFMessage",
        {"transforms": [header(stamp, parent) | {"child_frame_id": child, "transform": pose}]},
    )


@pytest.mark.parametrize(("time", "instant"), [("header", EARLIER + 50), ("recording", START + 5 * 10**6)])
def test_tf_maps_children_into_parents(tmp_path, time, instant):
    fixed = tf("/tf_static", "/base", "lidar", 1, 0, (0.705, 0.705))
    path = write_bag(tmp_path, [tf("/tf", "map", "base", 10), tf("/tf", "/map", "/base", 20, EARLIER + 100), fixed])
    transform = open_bag(path, time=time).frame_tree().transform("lidar", "map", instant)
    np.testing.assert_allclose(transform.apply([[2, 0, 0]]), [[16, 2, 0]], atol=1e-12)
    with pytest.raises(UsageError, match='pass time="header"'):
        open_bag(path).frame_tree()


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (tf("/tf_static", "a", "b", 2), "changes during the bag"),
        (tf("/tf", "b", "a", 2), "cycle"),
        (tf("/tf", "b", "c", 2, rotation=(0, 0)), "left out 1 transform"),
    ],
)
def test_doubtful_transforms_warn(tmp_path, extra, words):
    bag = open_bag(write_bag(tmp_path, [tf("/tf_static", "a", "b", 1), extra]), time="header")
    with pytest.warns(SensorioWarning, match=words):
        assert len(bag.frame_tree().links) == 1


def test_the_real_tf_bag_joins_its_frames(shared_data):
    bag = open_bag(shared_data / "fusion/mcap/tf_example.bag", time="header")
    transform = bag.frame_tree().transform("base_link", "odom", 1714741164177519307)
    np.testing.assert_allclose(transform.matrix[:3, 3], [1.16038, -2.942427, 0], atol=1e-6)
