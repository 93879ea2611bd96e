"""Clouds, images, lidar captures and bags, through the registry's Reader."""

import gzip
import io
import pickle
import struct

import fsspec
import pytest
from PIL import Image

import sensorio
from sensorio.base.errors import DamageWarning
from sensorio.formats.base import StreamInfo
from sensorio.formats.registry import format_of, open_file, open_reader
from tests.formats.ros.support import header, write_bag
from tests.formats.velodyne.support import capture, records, spin

PCD = b"FIELDS x y z\nWIDTH 2\nDATA ascii\n1 2 3\n4 5 6\n"
PLY = b"ply\nformat ascii 1.0\nelement vertex 2\nproperty float x\nproperty list uchar int near\nend_header\n1 1 7\n4 2 8 9\n"
SCAN = struct.pack("<8f", 1, 2, 3, 0.5, 4, 5, 6, 0.25)
GREY = {"height": 1, "width": 2, "step": 2, "encoding": "mono8", "data": b"\7\x09"}


def png():
    stream = io.BytesIO()
    Image.new("RGB", (3, 2), (9, 8, 7)).save(stream, "PNG")
    return stream.getvalue()


def at_url(name, data):
    fsspec.filesystem("memory").pipe(f"/media/{name}", data)
    return f"memory://media/{name}"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("data", "spec", "name", "frame"),
    [
        pytest.param(PCD, None, "points", None, id="pcd"),
        pytest.param(SCAN, "kitti-lidar", "kitti-lidar", "lidar", id="records"),
    ],
)
def test_a_cloud_is_a_table_and_a_series(data, spec, name, frame, pack):
    assert sensorio.read(pack(data), spec)[name]["x"].tolist() == [1, 4]
    assert sensorio.read(pack(data), spec).report.total_bytes == len(data)
    with open_file(pack(data)) as source:
        reader = open_reader(source, spec)
        assert reader.streams() == {name: StreamInfo("clouds", None, frame)}
        assert reader.series(name)[0].xyz.tolist() == [[1, 2, 3], [4, 5, 6]]


def test_lists_of_varying_length_are_left_out_with_a_warning():
    with pytest.warns(DamageWarning, match="'near' has lists"):
        assert sensorio.read_table(PLY).columns == ["x"]


@pytest.mark.parametrize("text", [b"Type Count\n1 2\n3 4\n", b"size\twidth\n1\t2\n", b"Fields Yield\n1 2\n3 4\n"])
def test_a_table_with_a_heading_like_a_pcd_key_is_no_cloud(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text)
    with open_file(tmp_path / "a.txt") as source:
        assert format_of(source).name != "clouds"


def test_an_image_is_a_row_and_a_series():
    table = sensorio.read_table(png())
    assert [table[name][0] for name in table] == [3, 2, 3, "uint8"]
    with open_file(png()) as source:
        assert open_reader(source, options={"mode": "gray"}).series("image")[0].shape == (2, 3)


def test_a_lidar_capture_is_a_table_of_sweeps_that_reports_lost_packets():
    packets = records(*spin(300))  # 75.4 packets a turn, from a quarter of one.
    assert sensorio.read_table(capture(packets))["complete"].tolist() == [False, True, True, True, False]
    with pytest.warns(DamageWarning, match=r"lacks a data packet \(2 times\)"):
        table = sensorio.read_table(capture(packets[:100], packets[102:]))
    assert table["complete"].tolist() == [False, False, True, True, False]


def test_the_direct_readers_take_compressed_files_by_url():
    assert sensorio.read_cloud(at_url("a.pcd.gz", gzip.compress(PCD)))["y"].tolist() == [2, 5]
    assert sensorio.read_image(at_url("a.png.gz", gzip.compress(png())))[0, 0].tolist() == [9, 8, 7]
    assert len(sensorio.read_sweeps(at_url("a.pcap.gz", gzip.compress(capture(records(*spin(300))))))) == 5


@pytest.mark.parametrize("form", ["bag", "mcap", "folder", "folder-file"])
def test_a_bag_by_url_outlives_its_input_and_pickles(tmp_path, form):
    path = write_bag(tmp_path, [("/cam", "sensor_msgs/msg/Image", header() | GREY)], form)
    fsspec.filesystem("memory").put(str(path), f"/media/{form}", recursive=True)
    with open_file(f"memory://media/{form}") as source:
        reader = open_reader(source, options={"time": "header"})
        assert reader.streams() == {"/cam": StreamInfo("images", "utc", "sensor")}
    assert pickle.loads(pickle.dumps(reader.series("/cam")))[0].tolist() == [[7, 9]]
