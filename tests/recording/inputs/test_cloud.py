import pickle

import numpy as np
import pytest

from sensorio.base.errors import SensorioWarning, SpecError
from tests.recording import scene_rig as rig
from tests.recording.scene_rig import LANDMARKS, describe, load, seen

POINTS = {"stream": "lidar", "to_frame": "base", "min_range": 1, "dtype": "float64"}
TIMED = {"point_time": {"field": "t", "unit": "ns", "origin": "stamp"}}
MASK = {"incomplete": "mask"}


@pytest.fixture
def folder(tmp_path):
    return rig.write_rig(tmp_path)


def near(expected):
    return pytest.approx(np.array(expected), abs=1e-7, rel=0)


def test_sweeps_meet_at_the_landmarks(folder):
    batch = load(folder, {"points": POINTS | {"sweeps": 3}})
    assert batch["ms"] == [300, 400, 500, 600]
    for points, pose, ms in zip(batch["points"], batch["calibration"]["points"]["pose"], batch["ms"], strict=True):
        assert points[:, :3] == near(np.tile(seen("base", ms), (3, 1)))
        assert points[:, 3:].tolist() == [[intensity, lag] for lag in (0, 0.1, 0.2) for intensity in (1, 2, 3)]
        assert points[:3, :3] @ pose[:3, :3].T + pose[:3, 3] == near(LANDMARKS)


def test_points_are_delivered_at_the_time_of_the_sample(folder):
    batch = load(folder, {"points": POINTS | {"match": "nearest", "within": "50ms"}}, sample={"on": "eye1"})
    assert batch["age"]["points"].tolist() == [23 * rig.MS] * 6
    assert batch["points"][..., :3] == near([seen("base", ms) for ms in rig.SHOTS["cam1"]])


def test_a_target_is_delivered_at_its_own_time(folder):
    batch = load(
        folder,
        {"points": POINTS},
        sample={"targets": {"next": POINTS | {"at": "130ms", "match": "previous", "within": "50ms"}}},
    )
    assert batch["next"][..., :3] == near([seen("base", ms + 130) for ms in range(100, 600, 100)])


@pytest.mark.parametrize("late", [0, 3000], ids=["on-time", "lidar-clock-corrected"])
def test_deskew(folder, late):
    for ms in rig.SWEEPS:
        rig.write_sweep(folder, ms, rig.POINT_TIMES)
    rig.write_poses(folder, range(20, 801, 10), late=late)
    lidar = TIMED | {"clock": {"shift": f"{late}ms"}}
    batch = load(
        folder, {"points": POINTS | {"deskew": True, "sweeps": 2}}, streams={"lidar": lidar, "eye0": None, "eye1": None}
    )
    assert batch["ms"] == [ms + late for ms in (300, 400, 500, 600)]  # The first sweep begins before the poses.
    assert batch["points"][..., :3] == near([np.tile(seen("base", ms - late), (2, 1)) for ms in batch["ms"]])


def test_poses_follow_their_corrected_clock(folder):
    rig.write_poses(folder, late=37)
    batch = load(folder, {"points": POINTS | {"to_frame": "world"}}, streams={"ego": {"clock": {"shift": "-37ms"}}})
    assert batch["points"][..., :3] == near([LANDMARKS] * 6)


@pytest.mark.parametrize(
    ("poses", "expected"),
    [
        pytest.param(range(150, 801, 10), [300, 400, 500, 600], id="start-late"),
        pytest.param(range(0, 591, 10), [200, 300, 400, 500], id="end-early"),
        pytest.param([*range(0, 251, 10), *range(350, 801, 10)], [200, 500, 600], id="gap"),
    ],
)
def test_a_lacking_pose_makes_a_sample_incomplete(folder, poses, expected):
    rig.write_poses(folder, poses)
    options = {"streams": {"ego": {"max_gap": "50ms"}}, "sample": MASK}
    batch = load(folder, {"points": POINTS | {"sweeps": 2}}, **options)
    valid = np.isin(batch["ms"], expected)
    assert batch["valid"]["points"].tolist() == valid.tolist()
    assert batch["points_mask"].sum(axis=1).tolist() == (valid * 6).tolist()
    assert np.isnan(batch["calibration"]["points"]["pose"]).all(axis=(1, 2)).tolist() == (~valid).tolist()


def test_a_causal_sample_leaves_out_points_from_after_its_time(folder):
    for ms in rig.SWEEPS:
        rig.write_sweep(folder, ms, [5, 20, 90])
    points, streams = POINTS | {"match": "previous", "within": "50ms", "pose_within": "10ms"}, {"lidar": TIMED}
    with pytest.warns(SensorioWarning, match="left out 1 point of 'lidar': measured after"):
        batch = load(folder, {"points": points}, streams=streams, sample={"on": "eye1", "causal": True})
    assert batch["points"][..., 3].tolist() == [[1, 2]] * 6
    with pytest.raises(SpecError, match="run 90 ms past their stamp"):
        load(folder, {"points": points | {"deskew": True}}, streams=streams, sample={"causal": True})


def test_points_of_a_longer_sweep_that_have_no_pose_are_left_out(folder):
    rig.write_sweep(folder, 600, [5, 20, 250])
    with pytest.warns(SensorioWarning, match="cannot be de-skewed"):
        batch = load(folder, {"points": POINTS | {"deskew": True, "collate": "packed"}}, streams={"lidar": TIMED})
    assert batch["points"][15:, :3] == near(seen("base", 600)[:2])


def test_sweeps_do_not_span_a_hole(folder):
    (folder / "lidar" / f"{rig.ZERO + 300 * rig.MS}.bin").unlink()
    assert load(folder, {"points": POINTS | {"sweeps": 2, "max_gap": "150ms"}})["ms"] == [200, 500, 600]


def test_a_rig_that_stands_still_needs_no_poses(folder):
    batch = load(folder, {"points": POINTS | {"sweeps": 2, "fixed": "base"}}, streams={"ego": None})
    assert batch["points"][0, :, :3] == near([*seen("base", 200), *seen("base", 100)])


def test_merged_streams_are_valid_each_by_itself(folder):
    rear = {
        "path": f"lidar/{rig.ZERO // 10**9}[23]*.bin",
        "spec": "scan.yaml",
        "times": {"from": "filename", "unit": "ns"},
    }
    points = {"streams": ["lidar", "rear"], "match": "previous", "within": "100ms", "min_range": 1, "collate": "packed"}
    batch = load(folder, {"points": points}, streams={"rear": rear}, sample=MASK)
    assert batch["valid"]["points"].T.tolist() == [[True] * 6, [False, True, True, True, False, False]]
    assert batch["points_offsets"].tolist() == [0, 3, 9, 15, 21, 24, 27]
    assert batch["points"][15:21, :3] == pytest.approx(np.tile(seen("lidar", 400), (2, 1)), abs=1e-5)


@pytest.mark.parametrize(
    ("columns", "last"),
    [
        pytest.param(None, [0.5, 0, 0, 6], id="default-leaves-out-the-time"),
        pytest.param(["intensity", "xyz", "t", "lag"], [6, 0.5, 0, 0, 0, 0], id="in-order"),
        pytest.param(["x"], [0.5], id="one"),
    ],
)
def test_columns(folder, columns, last):
    points = load(folder, {"points": {"stream": "lidar"} | ({"columns": columns} if columns else {})})["points"]
    assert (points.dtype, points.shape[1], points[0, -1].tolist()) == (np.float32, 4, last)


def test_colours_are_unpacked_and_normals_turn(tmp_path):
    header = (
        "FIELDS X Y Z rgb normal_x normal_y normal_z\nSIZE 4 4 4 4 4 4 4\nTYPE F F F U F F F\nCOUNT 1 1 1 1 1 1 1\n"
    )
    (tmp_path / "0.pcd").write_text(
        f"VERSION 0.7\n{header}WIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA ascii\n1 0 0 {0x010203} 1 0 0\n"
    )
    (tmp_path / "r.yaml").write_text("""
sensorio: 1
streams: {scan: {path: "*.pcd"}}
transforms: [{from: scan, to: base, translation: [0, 0, 5], rotation: [0, -1, 0, 1, 0, 0, 0, 0, 1]}]
sample: {on: scan, inputs: {scan: {to_frame: base}}}
""")
    assert rig.batch_of(tmp_path / "r.yaml")["scan"].tolist() == [[[0, 1, 5, 1, 2, 3, 0, 1, 0]]]


def test_narrowing_warns_once(folder):
    with pytest.warns(SensorioWarning, match="float32 moves the points") as caught:
        load(folder, {"points": {"stream": "lidar", "to_frame": "world"}})
    assert len(caught) == 1


def test_a_dataset_pickles(folder):
    dataset = rig.samples_of(
        describe(folder, {"points": POINTS | {"sweeps": 2}, "images": {"stream": "eye0", "match": "index"}})
    )
    copy = pickle.loads(pickle.dumps(dataset))
    assert all(
        np.array_equal(copy.batch(np.arange(2))[key], dataset.batch(np.arange(2))[key]) for key in ("points", "images")
    )


@pytest.mark.parametrize(
    ("keys", "options", "message", "line"),
    [
        pytest.param(
            {"sweeps": 2}, {"streams": {"ego": None}}, "add fixed: lidar", "sweeps", id="sweeps-without-poses"
        ),
        pytest.param({"deskew": True}, {}, "no time for each point", "deskew", id="deskew-without-times"),
        pytest.param({"to_frame": "bsae"}, {}, "did you mean 'base'", "bsae", id="unknown-frame"),
        pytest.param({}, {"transforms": [rig.mount("lidar", "mast")]}, "not connected", "to_frame", id="unconnected"),
        pytest.param({"fixed": "wrld"}, {}, "did you mean 'world'", "wrld", id="unknown-fixed"),
        pytest.param({"columns": ["intensty"]}, {}, "did you mean 'intensity'", "intensty", id="unknown-column"),
        pytest.param({"columns": ["xyz", "x"]}, {}, "'x' already", "columns", id="column-twice"),
        pytest.param({"min_range": -1}, {}, "from 0", "min_range", id="negative-range"),
        pytest.param({"size": "4x4"}, {}, "'size'", "size", id="key-of-an-image"),
        pytest.param({}, {"sample": {"causal": True}}, "add pose_within", "points", id="causal-without-a-limit"),
    ],
)
def test_mistakes_show_on_opening(folder, keys, options, message, line):
    with pytest.raises(SpecError, match=message) as caught:
        rig.samples_of(describe(folder, {"points": POINTS | keys}, **options))
    assert line in caught.value.problems[0].place.source


def test_causal_samples_hold_the_latest_pose_that_arrived(folder):
    options = {"streams": {"ego": {"clock": {"latency": "15ms"}}}, "sample": {"causal": True}}
    batch = load(folder, {"points": POINTS | {"to_frame": "world", "sweeps": 2, "pose_within": "40ms"}}, **options)
    turn, place = rig.ego(180)  # The pose of 190 ms arrives at 205 ms.
    assert batch["ms"][0] == 200
    assert batch["points"][0, :, :3] == near([*turn.apply(seen("base", 200)) + place, *LANDMARKS])


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("change", ["altered", "removed"])
def test_a_causal_sample_is_blind_to_all_after_its_time(folder, causal, change):
    inputs = {
        "points": POINTS | {"sweeps": 2, "deskew": True, "pose_within": "10ms"},
        "images": {"streams": ["eye0", "eye1"], "match": "previous", "within": "100ms"},
    }
    options, times = {"streams": {"lidar": TIMED}, "sample": {"causal": causal} | MASK}, range(3, 801, 10)
    for ms in rig.SWEEPS:
        rig.write_sweep(folder, ms, rig.POINT_TIMES)
    rig.write_poses(folder, times)
    before = load(folder, inputs, **options)
    rig.write_poses(
        folder, [ms for ms in times if ms <= 300 or change == "altered"], lambda ms: rig.ego(ms * (1 + (ms > 300)))
    )
    for path in folder.glob("*/*"):
        if int(path.stem) > rig.ZERO + 300 * rig.MS:
            path.unlink() if change == "removed" else path.write_bytes(min(path.parent.iterdir()).read_bytes())
    after = load(folder, inputs, **options)

    def third(batch):
        matrices = [own for group in batch["calibration"].values() for own in group.values()]
        return [own[2].tolist() for own in (batch["points"], batch["images"], *matrices, *batch["valid"].values())]

    assert before["valid"]["points"][2]
    assert before["valid"]["images"][2].all()
    assert (third(before) == third(after)) == causal


def test_poses_in_two_worlds_need_the_key_fixed(folder):
    poses = {"path": "poses.txt", "format": "tum", "pose": {"from": "base", "to": "map"}}
    with pytest.raises(SpecError, match="say with the key 'fixed' which of them stands still"):
        load(folder, {"points": POINTS}, streams={"mapped": poses})
