import json
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sensorio
from sensorio.base.errors import DecodeError, SpecError
from sensorio.recording.streams.files import SharedReads, dependencies, locate
from sensorio.recording.streams.kinds import kind_of, open_source
from sensorio.recording.streams.tables import table_parts
from sensorio.table.table import column_of
from tests.formats.ros.support import EARLIER, START, header, write_bag
from tests.formats.velodyne.support import capture, records, spin
from tests.recording.stream_support import opened, source, write_images
from tests.support import spec_text

SAMPLES = Path(__file__).parents[3] / "samples"
LOG = "path: 'run*.bin', spec: log.yaml"
MS = 10**6


@pytest.fixture
def logs(tmp_path):
    """Two files of one logger, whose counter wraps between them."""
    folder = tmp_path / "day [1]"
    folder.mkdir()
    fields = "[t: u16, mode: {type: u8, enum: {0: idle, 1: auto}}, volts: {type: u8, scale: 0.1, unit: V}, tag: {type: char, count: 2}]"
    (folder / "base.yaml").write_text(spec_text(f"fields: {fields}\ntime: {{field: t, unit: ms, wrap: 65536}}"))
    (folder / "log.yaml").write_text("sensorio: 1\nname: log\nextends: base.yaml")
    (folder / "run2.bin").write_bytes(struct.pack("<HBB2sHBB2s", 65000, 0, 3, b"01", 65500, 1, 4, b"1"))
    (folder / "run10.bin").write_bytes(struct.pack("<HBB2s", 464, 1, 3, b"ab"))
    return folder


def parts_of(plan):
    return table_parts(plan, locate(plan), SharedReads())


def test_logs_follow_one_another(logs):
    plan = pickle.loads(pickle.dumps(source(logs, LOG)))
    found = open_source(plan)
    assert (plan.kind, found.wrap, found.table.time.tolist()) == (
        "table",
        65536 * MS,
        [65000 * MS, 65500 * MS, 66000 * MS],
    )
    assert np.concatenate([part.table.time for part in parts_of(plan)]).tolist() == found.table.time.tolist()
    assert [file.name for file in dependencies(plan)] == ["run2.bin", "run10.bin", "log.yaml", "base.yaml"]
    assert plan.identity() == {"path": "run*.bin", "spec": "log.yaml"}
    assert str(logs) not in json.dumps(source(logs, f"path: '{logs}/run2.bin', spec: '{logs}/log.yaml'").identity())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param("where: {mode: auto}", [65500, 464], id="enum-name"),
        pytest.param("where: {mode: 0}", [65000], id="enum-code"),
        pytest.param("where: {volts: 0.3}", [65000, 464], id="scaled"),
        pytest.param("where: {tag: 01}", [65000], id="text-that-looks-like-a-number"),
        pytest.param("where: {tag: [1, ab], t: [0x1d0, 65000]}", [464], id="lists"),
        pytest.param("where: {state: idle}, rename: {mode: state}", [65000], id="new-name"),
    ],
)
def test_where(logs, keys, expected):
    assert opened(logs, f"{LOG}, {keys}").table["t"].tolist() == expected


@pytest.mark.parametrize(
    ("keys", "words", "pointed"),
    [
        ("path: run3.bin", "did you mean 'run2.bin'", "run3.bin"),
        ("path: run2.bin, spec: none.yaml", "there is no spec", "none.yaml"),
        ("path: ., format: images", "has no images", "."),
        (f"{LOG}, message: lug", "did you mean 'log'", "lug"),
        (f"{LOG}, where: {{mood: 1}}", "did you mean 'mode'", "mood"),
        (f"{LOG}, where: {{mode: autu}}", "did you mean 'auto'", "autu"),
        (f"{LOG}, where: {{t: 1}}", "keeps none of its 3 rows", "{"),
        (f"{LOG}, rename: {{volt: v}}", "did you mean 'volts'", "volt"),
        (f"{LOG}, rename: {{volts: t}}", "two columns", "{"),
        (f"{LOG}, units: {{volts: mV}}", "converts nothing", "volts"),
        (f"{LOG}, frame: base", "no meaning for a file of bare frames", "base"),
        (f"{LOG}, time: t", "in its spec", "t"),
    ],
)
def test_mistakes_point_at_the_recording(logs, keys, words, pointed):
    with pytest.raises(SpecError, match=words) as caught:
        opened(logs, keys)
    place = caught.value.problems[0].place
    assert (place.line, place.source[place.column - 1 :][: place.width]) == (3, pointed)


def test_messages_of_one_log_share_a_pass():
    sources = [source(SAMPLES, f"path: gnss.ubx, message: {name}") for name in ("NAV-PVT", "NAV-DOP")]
    shared = SharedReads(sources)
    with pytest.warns(sensorio.DamageWarning) as heard:
        assert [len(open_source(plan, shared).table) for plan in sources] == [49, 10]
    assert len(heard) == 1
    for read in (open_source, lambda plan: list(parts_of(plan))):
        with pytest.raises(SpecError, match="add message: with one of NAV-"):
            read(source(SAMPLES, "path: gnss.ubx, on_damage: ignore"))


def test_captures(tmp_path):
    stored = SAMPLES.parent / "tests/fixtures/capture-v1.sio"
    for name in ("1.sio", "2.SIO"):
        (tmp_path / name).write_bytes(stored.read_bytes())
    name, table = next(iter(sensorio.read(stored).items()))
    tag = table.columns[0]
    for path in (".", "'*.sio'"):
        found = opened(tmp_path, f"path: {path}, message: {name}").table
        assert found.time.tolist() == table.time.tolist() * 2
        assert found.quality(tag).tolist() == table.quality(tag).tolist() * 2


def test_mixed_senders_are_refused(tmp_path):
    (tmp_path / "s.yaml").write_text(spec_text("fields: [id: {type: u8, instance: true}, v: u8]"))
    (tmp_path / "1.bin").write_bytes(b"\1\5")
    (tmp_path / "2.bin").write_bytes(b"\2\6")
    with pytest.raises(SpecError, match=r"where: \{id: 1\}"):
        opened(tmp_path, "path: '*.bin', spec: s.yaml")
    assert opened(tmp_path, "path: '*.bin', spec: s.yaml, where: {id: 2}").table["v"].tolist() == [6]


def test_text_tables(tmp_path):
    (tmp_path / "1.csv").write_text("t,heading,state\n0.5,359,1\n")
    (tmp_path / "2.csv").write_text("t,heading,state\n1.5,1.5,2\n")
    keys = "path: '*.csv', time: {column: t, unit: s}, rename: {heading: yaw}, units: {yaw: deg}, codes: [state]"
    table = opened(tmp_path, keys).table
    assert (table["yaw"].tolist(), table.time.tolist()) == ([359, 1.5], [500 * MS, 1500 * MS])
    assert (table.units["yaw"], column_of(table, "state").code) == ("deg", True)
    with pytest.raises(SpecError, match=r"^drive\.yaml:3:(?s:.*)choose from t, heading"):
        opened(tmp_path, "path: 1.csv, time: {column: clock, unit: s}")
    (tmp_path / "3.csv").write_text("t,heading\n2.5,1\n")
    with pytest.raises(SpecError, match=r"3\.csv differs from the first file(?s:.*)no column 'state'"):
        opened(tmp_path, keys)


def test_raw_scans_get_their_stamp_and_frame(tmp_path):
    body = (
        "fields: [x: f32, y: f32, z: f32, t: u16]\n"
        "points: {xyz: [x, y, z], frame: lidar, time: {field: t, unit: us, origin: stamp}}\n"
        "transforms: [{from: lidar, to: base, translation: [1, 0, 0], quaternion_xyzw: [0, 0, 0, 1]}]"
    )
    (tmp_path / "s.yaml").write_text(spec_text(body))
    for stamp in (9, 10):
        (tmp_path / f"{stamp}.BIN").write_bytes(struct.pack("<3fH", stamp, 0, 0, 7))
    found = opened(tmp_path, "path: ., spec: s.yaml, times: {from: filename, unit: ms}, frame: roof")
    cloud = pickle.loads(pickle.dumps(found.items))[-1]
    assert (cloud.time, cloud.point_times.tolist(), cloud.to_frame("base").xyz[0, 0]) == (10 * MS, [10 * MS + 7000], 11)
    assert (found.frame, [(link.source, link.target) for link in found.links]) == ("roof", [("roof", "base")])
    assert opened(tmp_path, "path: '*.bin', spec: s.yaml").table.time is None


def test_a_folder_of_clouds_and_images(tmp_path):
    sensorio.write_cloud(sensorio.PointCloud.from_xyz(np.eye(3), {"t": np.float32([0, 0.5, 1])}), tmp_path / "0.pcd")
    write_images(tmp_path, ["0.png"])
    with pytest.raises(SpecError, match="format: clouds"):
        opened(tmp_path, "path: .")
    keys = "path: ., format: clouds, point_time: {field: t, unit: ms, origin: stamp}"
    assert opened(tmp_path, f"{keys}, times: {{rate: 1Hz, start: 1ms}}").items[0].point_times[2] == 2 * MS
    with pytest.raises(SpecError, match="add times"):
        opened(tmp_path, keys)


def test_a_calibrated_camera_must_say_which_way_up(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.fromarray(np.uint8([[1, 2]])).save(tmp_path / "0.png", exif=exif)
    assert opened(tmp_path, "path: ., mode: gray").items[0].tolist() == [[2, 1]]
    assert opened(tmp_path, "path: ., mode: raw, frame: cam0, orientation: stored").items[0].tolist() == [[1, 2]]
    with pytest.raises(DecodeError, match="orientation: exif"):
        opened(tmp_path, "path: ., frame: cam0").items[0]


def test_velodyne_sweeps(tmp_path):
    (tmp_path / "a.pcap").write_bytes(capture(records(*spin(200))))
    sweeps = sensorio.read_sweeps(tmp_path / "a.pcap", cut_angle=180)
    found = opened(tmp_path, "path: a.pcap, format: velodyne, cut_angle: 180, frame: roof, where: {complete: true}")
    assert (found.frame, found.table.clock, len(found.items)) == ("roof", "utc", 2)
    assert [cloud.time for cloud in found.items] == found.table.time.tolist() == sweeps.time[1:3].tolist()


def test_trajectories(tmp_path):
    (tmp_path / "tum.txt").write_text("2.5 2 0 0 0 0 1 0\n1.5 1 0 0 0 0 0 1\n")
    found = opened(tmp_path, "path: tum.txt, format: tum, pose: {from: base, to: world}, max_gap: 2s")
    assert (found.kind, found.pose.source, found.pose.max_gap) == ("poses", "base", 2000 * MS)
    assert (found.table["position"][:, 0].tolist(), found.table["quaternion_xyzw"][1].tolist()) == (
        [1, 2],
        [0, 0, 1, 0],
    )
    (tmp_path / "kitti.txt").write_text("1 0 0 5 0 1 0 0 0 0 1 0\n" * 2)
    found = open_source(source(tmp_path, "path: kitti.txt, format: kitti, times: {rate: 10Hz}"))
    assert found.table.time.tolist() == [0, 100 * MS]
    with pytest.raises(SpecError, match="add times"):
        opened(tmp_path, "path: kitti.txt, format: kitti")


def tf(stamp, *links):
    return {
        "transforms": [
            header(stamp, parent)
            | {"child_frame_id": child, "transform": {"translation": {"x": x}, "rotation": {"w": 1}}}
            for child, parent, x in links
        ]
    }


def rig_messages(step):
    stamp = EARLIER + step * 100 * MS
    fields = [{"name": name, "offset": 4 * at, "datatype": 7, "count": 1} for at, name in enumerate("xyz")]
    cloud = {"height": 1, "width": 1, "point_step": 12, "fields": fields, "data": struct.pack("<3f", step, 0, 1)}
    image = {"height": 1, "width": 2, "step": 2, "encoding": "mono8", "data": bytes([step, 9])}
    info = {
        "height": 1,
        "width": 2,
        "k": [5, 0, 1, 0, 5, 0, 0, 0, 1],
        "d": [0.1, 0, 0, 0, 0],
        "distortion_model": "plumb_bob",
    }
    info |= {"r": [1, 0, 0, 0, 1, 0, 0, 0, 1], "p": [4, 0, 1, 0, 0, 4, 0, 0, 0, 0, 1, 0]}
    moved = tf(stamp, ("base", "odom", step), ("wheel", "base", -step), ("gps", "base", 2))
    odometry = {"pose": {"pose": {"position": {"y": step}, "orientation": {"w": 1}}}}
    return [
        ("/imu", "sensor_msgs/msg/Imu", header(stamp) | {"linear_acceleration": {"x": step}}),
        ("/points", "sensor_msgs/msg/PointCloud2", header(stamp, "lidar") | cloud),
        *(
            (f"/front/{name}", "sensor_msgs/msg/Image", header(stamp, "cam") | image)
            for name in ("image", "image_rect")
        ),
        ("/front/camera_info", "sensor_msgs/msg/CameraInfo", header(stamp, "cam") | info),
        ("/tf", "tf2_msgs/msg/TFMessage", moved),
        ("/odom", "nav_msgs/msg/Odometry", header(stamp) | odometry),
        ("/count", "std_msgs/msg/Int32", {"data": step}),
    ]


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    """A recording that is split in two, with the static links in its first part."""
    folder = tmp_path_factory.mktemp("bags")
    mounts = ("/tf_static", "tf2_msgs/msg/TFMessage", tf(0, ("lidar", "base", 1), ("cam", "base", 3)))
    write_bag(folder, [*rig_messages(0), *rig_messages(1), mounts], "mcap", "run9")
    write_bag(folder, rig_messages(2), "mcap", "run10")
    return folder


def topic(folder, keys):
    return opened(folder, f"path: 'run*.mcap', topic: {keys}")


def test_topics(bags):
    stamps = [EARLIER + step * 100 * MS for step in range(3)]
    plan = source(bags, "path: 'run*.mcap', topic: /imu, time: header, rename: {linear_acceleration: a}")
    assert kind_of(plan) == "table"
    assert open_source(plan).table["a.x"].tolist() == [0, 1, 2]
    assert np.concatenate([part.table.time for part in parts_of(plan)]).tolist() == stamps
    assert topic(bags, "/count").table.time[0] == START + 70 * MS
    clouds = topic(bags, "/points, time: header")
    assert [(cloud.time, cloud["x"][0]) for cloud in clouds.items] == list(zip(stamps, range(3), strict=True))
    assert (clouds.frame, clouds.table.raw("received")[0]) == ("lidar", START + 10 * MS)
    images = topic(bags, "/front/image, time: recording, camera_info: /front/camera_info")
    assert pickle.loads(pickle.dumps(images.items))[2].tolist() == [[[2] * 3, [9] * 3]]
    assert (images.frame, images.camera.matrix[0, 0]) == ("cam", 5)
    flat = topic(bags, "/front/image_rect, time: header, camera_info: {topic: /front/camera_info, rectified: true}")
    assert flat.camera.matrix[0, 0] == 4
    named = topic(bags, "/front/image, time: header, camera_info: /front/camera_info, frame: front")
    assert (named.frame, named.camera.frame, named.camera.distortion[0]) == ("front", "front", 0.1)


def test_frames_of_a_bag(bags):
    mounts = topic(bags, "/tf_static")
    assert {link.source: link.translation[0] for link in mounts.links} == {"lidar": 1, "cam": 3}
    ego = topic(bags, "/tf, time: header, pose: {from: base, to: odom}")
    assert (ego.pose.at(EARLIER + 150 * MS).translation[0], [link.source for link in ego.links]) == (1.5, ["gps"])
    assert ego.table.raw("received").tolist() == [START + 50 * MS, START + 130 * MS, START + 50 * MS]
    odometry = topic(bags, "/odom, time: header, pose: {from: base, to: odom}")
    assert odometry.table["position"][:, 1].tolist() == odometry.table["pose.pose.position.y"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("/imu", "add time: header"),
        ("/points", "add time: header"),
        ("/tf", "add time: header"),
        ("/count, time: header", "has no header"),
        ("/imy", "did you mean '/imu'"),
        ("/tf, time: header", r"\{from: base, to: odom\}, \{from: wheel, to: base\}"),
        ("/imu, time: header, pose: {from: a, to: b}", "holds no poses"),
        ("/imu, time: header, mode: rgb", "no meaning"),
        ("/front/image, time: header, camera_info: /imu", "choose from /front/camera_info"),
        ("/front/image_rect, time: header, camera_info: /front/camera_info", "rectified: true"),
    ],
)
def test_mistakes_with_topics(bags, keys, words):
    with pytest.raises(SpecError, match=words):
        topic(bags, keys)
