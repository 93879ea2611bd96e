import json
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sensorio.base.errors import FileError, GeometryError, SensorioWarning, SpecError, UsageError
from sensorio.formats.trajectories.reader import read_trajectory
from sensorio.formats.trajectories.time_lists import read_times

TURN = [[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]]
POSE = "0 -1 0 1 1 0 0 2 0 0 1 3"
HALF = "0.70710678118654752"
TUM = f"1 2 3 0 0 {HALF} {HALF}"
EUROC = f"1,2,3,{HALF},0,0,{HALF}"
EUROC_HEADING = "#timestamp, p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"


def written(folder, text, name="file.txt"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


def read(path, kind, **options):
    return read_trajectory(path, kind, source="body", target="world", **options)


@pytest.mark.parametrize(
    ("text", "unit", "expected"),
    [
        pytest.param("# a\n1305031102.175304 rgb/a.png\n", None, [1305031102175304000], id="tum-list"),
        pytest.param("0.000000e+00\n1.037359e-01\n", None, [0, 103735900], id="odometry"),
        pytest.param("1.0000000000000000056e-01\n-0.0000000019\n2\n", None, [10**8, -2, 2 * 10**9], id="rounded"),
        pytest.param("1403715273262142977\r\n", None, [1403715273262142977], id="nanoseconds"),
        pytest.param("#timestamp [ns],filename\n5,5.png\n", None, [5], id="unit-in-heading"),
        pytest.param("time_us;name\n5;a\n;\n", None, [5000], id="plain-heading"),
        pytest.param("1556675185903083.2\n", "us", [1556675185903083200], id="stated-unit"),
        pytest.param("1970-01-02 00:00:01.000000009\n\n1970-01-01 00:00:00\n", None, [86401000000009, 0], id="dates"),
        pytest.param("1970-01-01T01:00:01+01:00 a.png\n", None, [10**9], id="zone"),
        pytest.param("1970-01-01-00-01-02-068\n", None, [62068000000], id="dashed"),
        pytest.param('"1,403,715",a.png\n', "ns", [1403715], id="thousands"),
        pytest.param("Drive 7\nFront camera\n\ntime [ms]\n5\n6\n", None, [5_000_000, 6_000_000], id="titles"),
        pytest.param("sep=;\nZeit;Datei\n0,5;a.png\n1,25;b.png\n", None, [5 * 10**8, 125 * 10**7], id="german"),
        pytest.param("t,n\nus,-\n5,1\nt,n\n6,2\nTotal,3\n", None, [5000, 6000], id="units-row-and-total"),
        pytest.param("0.5 # first\n1.5\n", None, [5 * 10**8, 15 * 10**8], id="end-comment"),
        pytest.param("2 Jan 1970 12:00:01 AM a.png\n", None, [86401 * 10**9], id="date-with-spaces"),
    ],
)
def test_times_are_exact(tmp_path, text, unit, expected):
    times = read_times(written(tmp_path, text), unit)
    assert (times.dtype, times.tolist()) == (np.int64, expected)


@pytest.mark.parametrize(
    ("text", "unit", "line", "message"),
    [
        pytest.param("# only this\n", None, 1, "no rows", id="empty"),
        pytest.param("1532402927647951\n", None, 1, "state the unit", id="whole-numbers"),
        pytest.param("1.5\n\nnan\n", None, 3, "'nan' is no time", id="nan"),
        pytest.param("1403715273262142977\nlost\n", None, 2, "'lost' is no time", id="word"),
        pytest.param("1.5\n1403636579763555584.0\n", None, 2, "292 years", id="wrong-unit"),
        pytest.param("1.5\n1e999999999\n", None, 2, "292 years", id="huge-exponent"),
        pytest.param("NaN\n1.5\n", None, 1, "'NaN' is no time", id="nan-is-no-heading"),
        pytest.param("time,file\nn/a,a.png\n1.5,b.png\n", None, 2, "'n/a' is no time", id="missing-is-no-unit"),
        pytest.param("1.5\n#N/A\n2.5\n", None, 2, "'#N/A' is no time", id="failed-cell-is-no-comment"),
        pytest.param("1,403;a.png\n", "ms", 1, "'1,403' is no time", id="thousands-or-decimals"),
        pytest.param("12,5\n", "s", 1, "decimal comma", id="decimal-comma"),
        pytest.param("2011-09-26 13:02:25\n2011-09-31 13:02:25\n", None, 2, "no date", id="bad-date"),
    ],
)
def test_bad_times_give_their_line(tmp_path, text, unit, line, message):
    with pytest.raises(SpecError, match=message) as caught:
        read_times(written(tmp_path, text), unit)
    assert caught.value.line == line


def test_real_dates_match_numpy(shared_data):
    path = shared_data / "fusion/kitti_raw/oxts/timestamps.txt"
    assert np.array_equal(read_times(path), np.array(path.read_text().splitlines(), "M8[ns]").view(np.int64))


@pytest.mark.parametrize(
    ("kind", "text", "options", "time"),
    [
        pytest.param("tum", f"# t\n1305031102.000000001\t{TUM} \n", {}, 1305031102000000001, id="tum"),
        pytest.param("tum", f"t,x,y,z,qx,qy,qz,qw\n7,{TUM.replace(' ', ', ')}\n", {}, 7 * 10**9, id="tum-csv"),
        pytest.param("tum", f"7,5 {TUM}\n".replace(" ", ";").replace(".", ","), {}, 75 * 10**8, id="tum-german"),
        pytest.param("tum", f"1403636579763555584.000 {TUM}", {"time_unit": "ns"}, 1403636579763555584, id="tum-ns"),
        pytest.param("euroc", f"{EUROC_HEADING}\n9,{EUROC}{',0' * 9}\n", {}, 9, id="euroc"),
        pytest.param("kitti", POSE, {"times": [4]}, 4, id="kitti-array"),
        pytest.param("kitti", f"0.5 {POSE}", {}, 5 * 10**8, id="kitti-time-column"),
        pytest.param("kitti", f"1970-01-01 00:00:02.5 {POSE}", {}, 25 * 10**8, id="kitti-date-column"),
        pytest.param("kitti", f"2 {POSE} 0 0 0 1", {"times": [4, 5, 6]}, 6, id="kitti-frame-numbers"),
    ],
)
def test_a_quarter_turn_in_each_format(tmp_path, kind, text, options, time):
    poses = read(written(tmp_path, text), kind, **options)
    assert (poses.source, poses.target, poses.time.tolist()) == ("body", "world", [time])
    np.testing.assert_allclose(poses.matrices, [TURN], atol=1e-15)


def test_kitti_times_from_a_file_and_the_gap_limit(tmp_path):
    path, times = written(tmp_path, f"{POSE}\n{POSE}\n"), written(tmp_path, "0.0e+00\n2.0e+00\n", "times.txt")
    with pytest.raises(GeometryError, match="gap"):
        read(path, "kitti", times=times).at(5)
    np.testing.assert_allclose(read(path, "kitti", times=times, max_gap="2s").at(5).matrix, TURN, atol=1e-15)


@pytest.mark.parametrize(
    ("kind", "text", "line", "message"),
    [
        pytest.param("tum", f"1 {POSE}", 1, "13 values, but a TUM row has 8", id="other-format"),
        pytest.param("tum", f"1 {TUM}\n#\n2 {TUM}\n3 1 2\n", 4, "3 values, but the first has 8", id="cut-off"),
        pytest.param("tum", f"1 {TUM}\n2 {TUM} 5\n3 {TUM}", 2, "9 values", id="long-row"),
        pytest.param("tum", f"1 {TUM}\n2 1 x 3 0 0 0 1", 2, "'x' where a number", id="word"),
        pytest.param("tum", f"1 {TUM}\n2 1 nan 3 0 0 0 1", 2, "translations", id="nan"),
        pytest.param("tum", f"1 {TUM}\n2 1 2 3 0 0 0 0\n3 {TUM}", 2, "quaternion", id="zero-quaternion"),
        pytest.param("tum", f"{EUROC_HEADING}\n9,{EUROC}", 2, "x y z w x y z, but tum", id="w-first"),
        pytest.param("euroc", f"# t tx ty tz qx qy qz qw\n9 {TUM}", 2, "x y z x y z w, but euroc", id="w-last"),
        pytest.param("euroc", f"1.40364E+18,{EUROC}", 1, "whole nanoseconds", id="rounded-by-a-spreadsheet"),
        pytest.param("kitti", f"0.1 {POSE}\n0.2 {POSE.replace('-1', '1')}", 2, "reflect|mirror", id="reflection"),
    ],
)
def test_bad_rows_give_their_line(tmp_path, kind, text, line, message):
    with pytest.raises(SpecError, match=message) as caught:
        read(written(tmp_path, text), kind)
    assert (caught.value.file, caught.value.line) == (str(tmp_path / "file.txt"), line)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("kiti", {}, "did you mean 'kitti'"),
        ("kitti", {}, "has no times"),
        ("kitti", {"times": [1, 2]}, "1 pose, but times has 2"),
        ("kitti", {"times": [0.1]}, "whole nanoseconds"),
        ("kitti", {"origin": (1, 2, 3)}, "origin is for"),
        ("tum", {"times": [1]}, "their own times"),
        ("kitti", {"times": [1], "max_gap": "soon"}, "max_gap"),
    ],
)
def test_bad_arguments(tmp_path, kind, options, message):
    with pytest.raises(UsageError, match=message):
        read(written(tmp_path, POSE), kind, **options)


def test_tum_poses_interpolate_as_expected(shared_data):
    folder = shared_data / "fusion/tum"
    poses = read(folder / "freiburg1_xyz-groundtruth.txt", "tum")
    for expected in json.loads((folder / "association.expected.json").read_text())["interpolated"]:
        pose = poses.at(expected["t_ns"])
        np.testing.assert_allclose(pose.translation, expected["position"], rtol=0, atol=1e-12)
        np.testing.assert_allclose(pose.quaternion_xyzw, expected["quaternion_xyzw"], rtol=0, atol=1e-12)


def test_a_round_trip_at_utm_scale_errs_by_less_than_a_micrometre(shared_data):
    path = shared_data / "fusion/poses/lidar_projected_poses.txt"
    poses = read(path, "kitti")
    assert poses.time[0] == np.datetime64("2021-10-26T16:21:29.468", "ns").astype(np.int64)
    assert np.array_equal(poses.matrices[:, :3].reshape(-1, 12), np.loadtxt(path, usecols=range(1, 13)))
    points = np.random.default_rng(0).uniform(-100, 100, (100, 3))
    for time in [*poses.time[::20], *(poses.time[:-1:20] + 30_000_000)]:
        pose = poses.at(time)
        assert np.abs(pose.inverse().apply(pose.apply(points)) - points).max() < 1e-6


RECORDS = [(49.0, 8.4, 110.0, 0.1, -0.2, 2.5), (49.001, 8.402, 111.5, -0.3, 0.05, -3.0)]


def oxts_line(record):
    return " ".join(map(str, record)) + " 0" * 24 + "\n"


@pytest.fixture
def drive(tmp_path):
    for number, record in enumerate(RECORDS):
        written(tmp_path, oxts_line(record), f"oxts/data/{number:010}.txt")
    written(tmp_path, "1970-01-01 00:00:01.000000001\n1970-01-01 00:00:01.100000000\n", "oxts/timestamps.txt")
    return tmp_path


@pytest.mark.parametrize("origin", [None, (48.9, 8.3, 100.0)])
@pytest.mark.parametrize("place", ["", "oxts", "tracking.txt"])
def test_oxts_is_mercator_about_the_origin(drive, origin, place):
    written(drive, "".join(map(oxts_line, RECORDS)), "tracking.txt")
    times = [1000000001, 1100000000]
    poses = read(drive / place, "oxts", origin=origin, times=times if "." in place else None)
    start = origin or RECORDS[0][:3]
    radius = 6378137 * math.cos(math.radians(start[0]))

    def on_map(latitude, longitude, altitude):
        north = math.log(math.tan(math.radians(90 + latitude) / 2))
        return np.array([radius * math.radians(longitude), radius * north, altitude])

    assert poses.time.tolist() == times
    for matrix, record in zip(poses.matrices, RECORDS, strict=True):
        np.testing.assert_allclose(matrix[:3, 3], on_map(*record[:3]) - on_map(*start), rtol=0, atol=1e-7)
        np.testing.assert_allclose(matrix[:3, :3], Rotation.from_euler("xyz", record[3:]).as_matrix(), atol=1e-15)


def test_oxts_records_pair_with_times_by_number(drive):
    (drive / "oxts/data/0000000000.txt").unlink()
    with pytest.warns(SensorioWarning, match="only 1 of its 2"):
        assert read(drive, "oxts").time.tolist() == [1100000000]
    for number in (2, 3):
        written(drive, oxts_line(RECORDS[0]), f"oxts/data/{number:010}.txt")
    with pytest.raises(FileError, match=r"0000000003\.txt has no time"):
        read(drive, "oxts")


def test_oxts_angles_in_degrees_are_refused(drive):
    written(drive, oxts_line((49, 8, 100, 0, 0, 90)), "oxts/data/0000000001.txt")
    with pytest.raises(SpecError, match=r"0000000001\.txt:1.*radians"):
        read(drive, "oxts")


def test_the_real_oxts_record(shared_data):
    with pytest.warns(SensorioWarning, match="only 1 of its 108"):
        poses = read(shared_data / "fusion/kitti_raw/oxts", "oxts")
    angles = Rotation.from_matrix(poses.matrices[0, :3, :3]).as_euler("xyz")
    assert angles == pytest.approx([0.035752, 0.00903, -2.6087069803847])
