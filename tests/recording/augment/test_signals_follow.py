"""Signals move with the scene. The truth is read off the augmented cloud or picture, in which they are marked."""

import numpy as np
import pytest
from PIL import Image

from sensorio import Augment, PointCloud, Recording, SpecError
from sensorio.recording.samples.samples import Samples
from tests.recording.signal_support import dataset_of, write_csv

COUNT = 12
POINT, VELOCITY = np.array([10.0, 5, 1]), np.array([3.0, 4, 0])
AXLE = np.array([[1.0, 2, 0], [0, 1, 3]])  # The angular rate is the cross product of these.
LEFT_TURN = np.array([[1.0, 0, 0], [0.8, 0.6, 0]])  # Ahead, and where the wheels point.
CLOUD = np.vstack([POINT, POINT + VELOCITY, AXLE, LEFT_TURN])
STEER = np.degrees(np.arctan2(0.6, 0.8))
ROW = {
    **dict(zip(["x", "y", "z", "vx", "vy", "p", "q", "r"], [*POINT, *VELOCITY[:2], *np.cross(*AXLE)], strict=True)),
    "yaw [deg]": STEER,
    "bearing [deg]": 300.0,
    "steer": STEER,
    "speed": 5.0,
}
MOVES = ["cloud_flip", {"cloud_rotate": {"degrees": 180}}, {"cloud_flip": {"negate": "x"}}, "cloud_scale"]
LIDAR, CAMERA = "lidar: {match: nearest, columns: [xyz]}", "camera: {match: nearest}"


@pytest.fixture
def batch_of(tmp_path):
    for name in ("lidar", "camera"):
        (tmp_path / name).mkdir()
    picture = np.zeros((8, 8, 3), np.uint8)
    picture[:, 0] = 255
    for index in range(COUNT):
        np.float32(np.c_[CLOUD, np.ones(len(CLOUD))]).tofile(tmp_path / f"lidar/{index:02}.bin")
        Image.fromarray(picture).save(tmp_path / f"camera/{index:02}.png")
    columns = {name: [value] * COUNT for name, value in ROW.items()}
    write_csv(tmp_path / "car.csv", np.arange(COUNT) * 1000, **columns, ramp=np.arange(COUNT) + 0.5)

    def batch_of(target, steps, inputs=LIDAR, rest="", epoch=0):
        (tmp_path / "r.yaml").write_text(
            "sensorio: 1\nstreams:\n  car: car.csv\n"
            "  lidar: {path: lidar, spec: kitti-lidar, times: {rate: 1Hz}}\n"
            "  camera: {path: camera, times: {rate: 1Hz}}\n"
            f"sample: {{on: car, within: 1ms, incomplete: mask, inputs: {{{inputs}}},\n"
            f"  targets: {{goal: {{stream: car, {target}}}}}}}\n{rest}"
        )
        samples = Samples.of([Recording(tmp_path / "r.yaml")], augment=steps)
        return samples.batch(np.arange(len(samples)), epoch)

    return batch_of


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-4)


def angle_of(vectors):
    return np.degrees(np.arctan2(vectors[:, 1], vectors[:, 0]))


def test_each_kind_agrees_with_the_cloud(batch_of):
    follows = (
        "{point: [x, y, z], vector: [vx, vy], axial: [p, q, r], heading: yaw, angle: steer, length: speed, none: ramp}"
    )
    batch = batch_of(
        f"columns: [x, y, z, vx, vy, p, q, r, yaw, steer, speed, ramp], follows: {follows}", MOVES, epoch=3
    )
    point, tip, first, second, ahead, wheels = batch["lidar"].swapaxes(0, 1)
    goal, scale = batch["goal"], np.linalg.norm(ahead, axis=1, keepdims=True)
    close(goal[:, :3], point)
    close(goal[:, 3:5], (tip - point)[:, :2])
    close(goal[:, 5:8], np.cross(first, second) / scale**2)
    close(goal[:, 8], angle_of(wheels))
    close(goal[:, 9], (angle_of(wheels) - angle_of(ahead) + 180) % 360 - 180)
    close(goal[:, 10], np.linalg.norm(tip - point, axis=1))
    close(goal[:, 11], np.arange(COUNT) + 0.5)
    assert set(np.sign(goal[:, 9])) == {-1, 1}


def test_three_channels_follow_any_axis(batch_of):
    steps = [{"cloud_rotate": {"axis": "x"}}, {"cloud_flip": {"negate": "z"}}, "cloud_scale"]
    batch = batch_of("columns: [x, y, z, p, q, r], follows: {direction: [x, y, z], axial: [p, q, r]}", steps)
    point, _, first, second, ahead, _ = batch["lidar"].swapaxes(0, 1)
    scale = np.linalg.norm(ahead, axis=1, keepdims=True)
    close(batch["goal"], np.c_[point / scale, np.cross(first, second) / scale**2])


def test_a_heading_keeps_its_range(batch_of):
    batch = batch_of("columns: [bearing], follows: heading_360", [{"cloud_rotate": {"degrees": [-70, -70]}}])
    close(batch["goal"], 230)


def test_a_window_moves_before_it_is_normalised_and_stays_masked(batch_of):
    target = "columns: [x, y], window: 3, normalize: {mean: [1, 2], std: [2, 8]}, follows: point"
    batch = batch_of(target, MOVES)
    expected = np.where(batch["valid"]["goal"][..., None], (batch["lidar"][:, :1, :2] - [1, 2]) / [2, 8], np.nan)
    assert np.isnan(expected[0, :2]).all()
    close(batch["goal"], expected)


def test_a_mean_moves(batch_of):
    batch = batch_of("columns: [x, y], window: 1, aggregate: mean, follows: point", MOVES)
    close(batch["goal"], batch["lidar"][:, 0, :2])


def test_a_shifted_input_moves_and_can_be_dropped(batch_of):
    inputs = f"{LIDAR}, past: {{stream: car, columns: [ramp], follows: angle}}"
    steps = [{"cloud_flip": {"p": 1}}, {"time_shift": {"by": ["1s", "1s"]}}]
    batch = batch_of("columns: [speed], follows: none", steps, inputs)
    close(batch["past"][:-1, 0], -np.arange(1.5, COUNT))
    assert not batch_of("columns: [speed], follows: none", [*steps, {"sensor_dropout": {"p": 1}}], inputs)["past"].any()


@pytest.mark.parametrize(("frame", "stated"), [("base", ", frame: base"), ("car", "")])
def test_a_point_in_another_frame_stays_on_its_spot(batch_of, frame, stated):
    """A quarter turn and this offset take (3, 4) of the frame to the cloud's (10, 5)."""
    link = f"transforms: [{{from: {frame}, to: lidar, translation: [14, 2, 0], quaternion_xyzw: [0, 0, 0.70710678, 0.70710678]}}]"
    batch = batch_of(f"columns: [vx, vy], follows: {{point: [vx, vy]{stated}}}", MOVES, rest=link)
    x, y = batch["goal"].T
    close(np.c_[14 - y, 2 + x], batch["lidar"][:, 0, :2])


def test_steering_and_waypoints_follow_the_picture(batch_of):
    batch = batch_of("columns: [steer], follows: angle", ["flip"], CAMERA)
    signs = np.where(batch["camera"][:, 0, 0, 0] > 0, 1, -1)
    assert set(signs) == {-1, 1}
    close(batch["goal"][:, 0], STEER * signs)
    batch = batch_of("columns: [x, y], follows: point", [{"flip": {"negate": "y"}}], CAMERA)
    close(batch["goal"], np.c_[np.full(COUNT, 10), 5 * signs])


def test_a_step_outside_its_epochs_moves_nothing(batch_of):
    batch = batch_of("columns: [x, y], follows: point", [{"cloud_rotate": {"epochs": {"from": 1}}}])
    assert batch["goal"].tolist() == [[10, 5]] * COUNT


def test_classes_need_no_declaration(batch_of):
    assert not batch_of("columns: [speed], classes: [5]", MOVES)["goal"].any()


XY = "columns: [x, y], follows: point"


@pytest.mark.parametrize(
    ("target", "step", "inputs", "message"),
    [
        *[("columns: [x]", step, LIDAR, "target 'goal' does not say") for step in MOVES],
        *[("columns: [x]", step, CAMERA, "give it follows: point") for step in ("flip", "rotate", "scale")],
        (XY, "cloud_flip", f"{LIDAR}, car: [steer]", "input 'car' does not say"),
        (XY, {"cloud_rotate": {"axis": "x"}}, LIDAR, "would tilt the x-y plane"),
        (XY, "flip", CAMERA, "add negate"),
        (XY, "rotate", CAMERA, "has no calibration"),
        (XY, "flip", f"{LIDAR}, {CAMERA}", "stays with the clouds"),
        ("columns: [steer], follows: angle", {"flip": {"direction": "vertical"}}, CAMERA, "add negate"),
        ("columns: [steer], follows: angle", "mixup", CAMERA, "would describe only one"),
        ("columns: [x, y], follows: pixel", "scale", CAMERA, "pixel positions"),
        ("columns: [y, x], follows: point", "cloud_flip", LIDAR, "in that order"),
        ("columns: [x, y, yaw], follows: point", "cloud_flip", LIDAR, "named like an angle"),
        ("columns: [x, y, vx, vy], follows: point", "cloud_flip", LIDAR, "2 or 3 channels"),
        ("columns: [x, y, z], follows: {point: [x, y]}", "cloud_flip", LIDAR, "leaves out 'z'"),
        ("columns: [x, y], follows: {point: [x, y], none: y}", "cloud_flip", LIDAR, "names 'y' twice"),
        ("columns: [x, y], follows: {point: [x, w]}", "cloud_flip", LIDAR, "'w' is not in this signal"),
        ("columns: [x, y], follows: {point: [x, y], frame: base}", "cloud_flip", LIDAR, "no frame 'base'"),
        ("columns: [steer], follows: heading", "cloud_flip", LIDAR, "its unit is no angle"),
        ("columns: [bearing], follows: heading", "cloud_flip", LIDAR, "holds 300"),
        (f"{XY}, window: 2, aggregate: max", "cloud_flip", LIDAR, "only a mean"),
    ],
)
def test_what_cannot_follow_is_refused(batch_of, target, step, inputs, message):
    with pytest.raises(SpecError, match=message):
        batch_of(target, [step], inputs)


def test_stored_ranges_scale_and_stored_bearings_are_refused():
    cloud = PointCloud.from_xyz([[3.0, 4, 0]], {"range": np.array([5.0]), "azimuth": np.array([STEER])})
    assert Augment([{"cloud_scale": {"factor": 2}}])({"cloud": cloud}, 0)["cloud"]["range"].tolist() == [10]
    with pytest.raises(SpecError, match="would leave azimuth"):
        Augment(["cloud_rotate"])({"cloud": cloud}, 0)


def test_a_time_shift_never_reads_the_target(tmp_path):
    write_csv(tmp_path / "a.csv", times := np.arange(0, 2000, 10), at=times + 0.0)
    sample = "on: a, within: 5ms, inputs: {a: [at]}, targets: {y: {stream: a, columns: [at], at: 20ms}}"
    batch = dataset_of(tmp_path, sample, augment=[{"time_shift": {"by": "40ms"}}])[:]
    assert set((batch["y"] - batch["a"]).flatten().tolist()) == {10, 20, 30, 40, 50, 60}


@pytest.mark.parametrize(
    ("keys", "target", "leads"),
    [
        pytest.param("", "columns: [at], at: 20ms", range(10, 70, 10), id="same-file"),
        pytest.param("rename: {at: next}", "columns: [next], at: 20ms", range(10, 70, 10), id="renamed"),
        pytest.param("clock: {shift: -20ms}", "columns: [at]", range(10, 70, 10), id="shifted-clock"),
        pytest.param("rename: {at: old, twin: at}", "columns: [at], at: 20ms", range(-20, 70, 10), id="other-column"),
    ],
)
def test_a_time_shift_never_reads_the_target_of_another_stream_of_its_file(tmp_path, keys, target, leads):
    write_csv(tmp_path / "a.csv", times := np.arange(0, 2000, 10), at=times + 0.0, twin=times + 0.0)
    (tmp_path / "r.yaml").write_text(
        f"sensorio: 1\nstreams:\n  a: a.csv\n  b: {{path: ./a.csv, {keys}}}\n"
        f"sample: {{on: a, within: 5ms, inputs: {{a: [at]}}, targets: {{y: {{stream: b, {target}}}}}}}\n"
    )
    samples = Samples.of([Recording(tmp_path / "r.yaml")], augment=[{"time_shift": {"by": "40ms"}}])
    batch = samples.batch(np.arange(len(samples)))
    assert set((batch["y"] - batch["a"]).ravel().tolist()) == set(leads)
