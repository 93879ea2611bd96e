"""After any mix of steps, the matrices put each point on the same spot of the picture.

The pictures themselves say where their pixels came from, so the truth owes nothing to the matrices under test.
"""

import cv2
import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sensorio import Boxes3D, Labels, Recording, SpecError
from sensorio.recording.augment.arrays import Augment
from sensorio.recording.samples.samples import Samples
from tests.recording import scene_rig as rig

WIDTH, HEIGHT = 160, 120
MATRIX = rig.K @ np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, -0.3]])
POINTS = np.c_[np.random.default_rng(0).uniform([8, -5, -3], [40, 5, 3], (200, 3)), np.arange(200)]
COORDINATES = np.dstack([*np.indices((HEIGHT, WIDTH))[::-1], np.ones((HEIGHT, WIDTH))]).astype(np.float32)
CAMERA = {"match": "nearest", "within": "50ms"}


def step(name, **options):
    return st.fixed_dictionaries({name: st.fixed_dictionaries(options)})


def spans(low, high):
    return st.lists(st.floats(low, high), min_size=2, max_size=2).map(sorted)


SIZES, AXES = st.tuples(st.integers(100, 200), st.integers(90, 160)), st.sampled_from("xyz")
STEPS = st.one_of(
    step("letterbox", size=SIZES),
    step("scale", factor=spans(0.7, 1.5), shift=st.floats(0, 0.1)),
    step("crop", size=SIZES),
    step("crop", area=spans(0.5, 1), ratio=spans(0.75, 1.33)),
    step("crop", area=spans(0.5, 1), size=SIZES),
    step("flip", direction=st.sampled_from(["horizontal", "vertical"]), p=st.just(0.8)),
    step("rotate", degrees=spans(-20, 20)),
    step("erase", area=spans(0.01, 0.1)),
    step("cloud_rotate", degrees=spans(-180, 180), axis=AXES),
    step("cloud_flip", negate=AXES, p=st.just(0.8)),
    step("cloud_scale", factor=spans(0.8, 1.2)),
    step("cloud_crop", range=st.just([0, 35])),
    step("point_dropout"),
)


def origins(image, pixels):
    """Give where in the original some spots of a changed COORDINATES were. A fit averages out OpenCV's rounding."""
    whole = (abs(image[..., 2] - 1) < 1e-5).astype(np.uint8)
    rows, columns = np.nonzero(cv2.erode(whole, np.ones((9, 9), np.uint8), borderValue=0))
    assume(len(rows) > 2500)
    places = np.c_[columns, rows, np.ones(len(rows))]
    fit = np.linalg.solve(places.T @ places, places.T @ image[rows, columns, :2])
    inside = ((pixels >= 0) & (pixels < image.shape[1::-1])).all(axis=1)
    return np.c_[pixels, np.ones(len(pixels))][inside] @ fit, inside


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(STEPS, min_size=1, max_size=7), st.integers(0, 2**32))
def test_points_stay_on_their_spots(steps, index):
    boxes = Boxes3D([[15, 1, 0], [25, -2, 1]], [[8, 4, 3], [9, 5, 4]], [0.4, -2.0])
    sample = {"image": COORDINATES, "cloud": POINTS, "lidar_to_image": MATRIX, "labels": Labels([0, 1], boxes3d=boxes)}
    result = Augment(steps)(sample, index)
    before = POINTS[result["cloud"][:, 3].astype(int), :3]
    found, inside = origins(result["image"], rig.project(result["lidar_to_image"], result["cloud"]))
    assert abs(found - rig.project(MATRIX, before)[inside]).max(initial=0) < 0.01
    labels = result["labels"]
    assert (labels.boxes3d.contains(result["cloud"][:, :3]) == boxes.contains(before)[labels.classes]).all()


SPOT_ERROR = 0.05
"""In pixels: rounding to 8 bits after each resampling moves the centroid of a small spot."""
MIX = [
    {"crop": {"area": [0.9, 1]}},
    {"cloud_rotate": {"degrees": 180}},
    "flip",
    "rotate",
    {"scale": {"factor": [0.9, 1.1]}},
    "cloud_flip",
    "cloud_scale",
    {"letterbox": {"size": "192x176"}},
]


@pytest.mark.parametrize("seed", range(3))
def test_a_recordings_matrices_follow(tmp_path, seed):
    inputs = {"points": {"stream": "lidar", "dtype": "float64", "min_range": 1}}
    inputs["images"] = {"streams": ["eye0", "eye1"], **CAMERA}
    batch = rig.load(rig.write_rig(tmp_path), inputs, augment=MIX, seed=seed)
    calibration = batch["calibration"]["images"]
    assert batch["images"].shape == (6, 2, 3, 176, 192)
    for index, points in enumerate(batch["points"]):
        assert abs(points[:, :3] - rig.seen("lidar", batch["ms"][index])).max() > 0.1
        places = np.c_[points[:, :3], np.ones(3)]
        in_world = places @ batch["calibration"]["points"]["pose"][index].T
        np.testing.assert_allclose(in_world[:, :3], rig.LANDMARKS, rtol=0, atol=1e-6)
        for camera, (frame, times) in enumerate(rig.SHOTS.items()):
            spots = rig.spots(batch["images"][index, camera])
            assert abs(rig.project(calibration["lidar_to_image"][index, camera], points) - spots).max() < SPOT_ERROR
            in_camera = (places @ calibration["lidar_to_camera"][index, camera].T)[:, :3]
            np.testing.assert_allclose(in_camera, rig.seen(frame, times[index]), rtol=0, atol=1e-6)
            pixels = in_camera @ calibration["intrinsics"][index, camera].T
            assert abs(pixels[:, :2] / pixels[:, 2:] - spots).max() < SPOT_ERROR


def test_distortion_terms_hold_after_a_flip_and_a_crop(tmp_path):
    terms, folder = [-0.2, 0.05, 0.01, -0.02, 0.01], rig.write_rig(tmp_path)

    def projected(points, matrix):
        return cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, np.array(terms))[0][:, 0]

    for ms in rig.SHOTS["cam0"]:
        rig.write_image(folder, "cam0", ms, projected(rig.seen("cam0", ms), rig.K))
    options = {
        "cameras": {"cam0": {"matrix": rig.K.tolist(), "size": "160x120", "model": "plumb_bob", "distortion": terms}}
    }
    inputs = {"eye0": {"undistort": False, **CAMERA}}
    batch = rig.load(folder, inputs, augment=[{"flip": {"p": 1}}, {"crop": {"area": [0.8, 1]}}], **options)
    for image, matrix, ms in zip(
        batch["eye0"], batch["calibration"]["eye0"]["intrinsics"], rig.SHOTS["cam0"], strict=True
    ):
        assert abs(projected(rig.seen("cam0", ms), matrix) - rig.spots(image)).max() < SPOT_ERROR
    dropped = rig.load(folder, inputs, augment=[{"sensor_dropout": {"p": 1}}], **options)
    assert dropped["calibration"]["eye0"]["distortion"][0, :5].tolist() == terms
    with pytest.raises(SpecError, match="'rotate' would turn 'eye0' away from the axes of its distortion terms"):
        rig.load(folder, inputs, augment=["rotate"], **options)


def test_a_dropped_sensor_is_empty_and_keeps_its_matrices(tmp_path):
    inputs = {"points": {"stream": "lidar"}, "images": {"streams": ["eye0", "eye1"], "normalize": "imagenet", **CAMERA}}
    plain = rig.load(rig.write_rig(tmp_path), inputs)
    batch = rig.load(tmp_path, inputs, augment=[{"sensor_dropout": {"p": 0.5}}])
    cameras, clouds = batch["valid"]["images"], batch["valid"]["points"]
    assert (cameras[:, 0] != cameras[:, 1]).any()
    assert 0 < clouds.sum() < 6
    assert (batch["images"] == plain["images"] * cameras[..., None, None, None]).all()
    assert (batch["points_mask"].any(axis=1) == clouds).all()
    assert (batch["calibration"]["images"]["lidar_to_image"] == plain["calibration"]["images"]["lidar_to_image"]).all()
    assert (batch["calibration"]["points"]["pose"] == plain["calibration"]["points"]["pose"]).all()


PLAIN_EYE = {"calibrated": False, **CAMERA}


@pytest.mark.parametrize(
    ("inputs", "entry", "message"),
    [
        pytest.param({"eye0": CAMERA}, "mosaic", "'eye0' uses calibration", id="mosaic"),
        pytest.param({"eye0": CAMERA, "lidar": {}}, "mixup", "'eye0' uses calibration", id="mixup"),
        pytest.param({"eye0": PLAIN_EYE, "lidar": {}}, "mixup", "'lidar' would describe only one", id="mix-with-cloud"),
        pytest.param({"eye0": PLAIN_EYE | {"scale": 1}}, "mixup", "would average 'eye0'", id="mixup-of-a-mask"),
        pytest.param({"eye0": PLAIN_EYE | {"scale": 1}}, "hsv", "the sample has none", id="colours-of-a-mask"),
        pytest.param({"lidar": {}}, "flip", "write cloud_flip", id="image-step-for-cloud"),
        pytest.param({"eye0": CAMERA}, {"flip": {"inputs": "eye"}}, "did you mean 'eye0'", id="unknown-input"),
        pytest.param(
            {"eye0": CAMERA, "eye1": PLAIN_EYE}, {"flip": {"inputs": "eye0"}}, "may show the same camera", id="half"
        ),
        pytest.param(
            {"lidar": {}, "low": {"stream": "lidar", "to_frame": "base"}}, "cloud_flip", "same 'to_frame'", id="frames"
        ),
    ],
)
def test_refusals(tmp_path, inputs, entry, message):
    with pytest.raises(SpecError, match=message):
        rig.load(rig.write_rig(tmp_path), inputs, augment=[entry])


def test_one_calibrated_camera_can_change_alone(tmp_path):
    inputs = {"eye0": CAMERA, "eye1": CAMERA}
    plain = rig.load(rig.write_rig(tmp_path), inputs)
    batch = rig.load(tmp_path, inputs, augment=[{"flip": {"p": 1, "inputs": ["eye1"]}}])
    assert (batch["eye0"] == plain["eye0"]).all()
    assert (batch["eye1"] == plain["eye1"][..., ::-1]).all()


def test_depths_and_mask_targets_go_with_their_picture(tmp_path):
    inputs = {"eye0": {"dtype": "uint8", **CAMERA}, "depth": {"stream": "eye0", "scale": 1, **CAMERA}}
    options = {"sample": {"targets": {"mask": {"stream": "eye0", "dtype": "uint8", **CAMERA}}}}
    plain = rig.load(rig.write_rig(tmp_path), inputs, **options)
    batch = rig.load(tmp_path, inputs, augment=[*MIX[2:5], {"hsv": {"hue": 0, "saturation": 0}}], **options)
    assert (batch["depth"] == batch["mask"]).all()
    assert np.isin(batch["mask"], plain["mask"]).all()
    assert not np.isin(batch["eye0"], plain["mask"]).all()
    for picture, mask in zip(batch["eye0"], batch["mask"], strict=True):
        assert abs(rig.spots(picture) - rig.spots(mask)).max() < 0.5


def test_velocities_turn_only_as_a_whole(tmp_path):
    folder = rig.write_rig(tmp_path)
    spec = rig.SPEC.replace("intensity: u8, t: i32", "ahead: u8, aside: i16, up: i16")
    (folder / "scan.yaml").write_text(spec.replace("frame: lidar", "frame: lidar, vectors: [[ahead, aside, up]]"))
    turn = [{"cloud_rotate": {"degrees": [90, 90]}}]
    batch = rig.load(folder, {"lidar": ["xyz", "ahead", "aside"]}, augment=turn)
    np.testing.assert_allclose(batch["lidar"][0, :3, 3:], [[0, 1], [0, 2], [0, 3]], atol=1e-6)
    with pytest.raises(SpecError, match="has only some of them"):
        rig.load(folder, {"lidar": ["xyz", "ahead"]}, augment=turn)


KITTI = """
sensorio: 1
streams:
  lidar: {path: velodyne/*.bin, spec: kitti-lidar}
  front: {path: image_2, frame: cam2}
  objects: {path: label_2, format: kitti, of: front}
calibration: [calib/000002.txt]
sample:
  on: lidar
  inputs: {lidar: , front: {match: index, size: 621x188}}
  targets: {objects: {rotations: true}}
augment: [flip: {p: 1}, rotate, scale: {factor: [0.8, 1]}, cloud_rotate, cloud_flip: {p: 1}, cloud_scale]
"""


def test_kitti_objects_keep_their_points_in_space_and_on_the_picture(shared_data, tmp_path):
    (tmp_path / "kitti.yaml").write_text(KITTI)
    recording = Recording(tmp_path / "kitti.yaml", folder=shared_data / "fusion/kitti_object")
    inside = []
    for augment in (False, True):
        (sample,) = Samples.of([recording], augment=augment).items(np.array([0]))
        objects, rows = sample["objects"], sample["objects"]["boxes3d"]
        inside.append(Boxes3D(rows[:, :3], rows[:, 3:6], objects["rotations"]).contains(sample["lidar"][:, :3]))
        for own, box in zip(inside[-1], objects["boxes"], strict=True):
            pixels = rig.project(sample["calibration"]["front"]["lidar_to_image"], sample["lidar"][own])
            assert ((pixels > box[:2] - 2) & (pixels < box[2:] + 2)).all()
    assert inside[0].any(axis=1).tolist() == [True, True]
    assert (inside[0] == inside[1]).all()
