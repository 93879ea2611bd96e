"""Labels by frame. Each image shows its objects as white rectangles, so the pixels say where the boxes belong."""

import json
import pickle

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from sensorio.base.errors import SensorioError, SensorioWarning
from sensorio.cli.app import app
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples

WIDTH, HEIGHT = 80, 40
BOXES = {"f1": [(1, 16, 8, 40, 24)], "f2": [], "f10": [(0, 8, 8, 24, 16), (1, 48, 16, 72, 32)]}
YOLO = "objects: {path: labels, of: front, classes: [cat, dog]}"
COCO = "objects: {path: coco.json, of: front}"


@pytest.fixture
def folder(tmp_path):
    """f2 has no label file, and is not in the COCO file."""
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
    coco = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "cat"}, {"id": 7, "name": "dog"}]}
    for number, (name, boxes) in enumerate(BOXES.items()):
        image, lines = np.zeros((HEIGHT, WIDTH, 3), np.uint8), []
        for kind, left, top, right, bottom in boxes:
            image[top:bottom, left:right] = 255
            width, height = right - left, bottom - top
            shares = np.divide([left + width / 2, top + height / 2, width, height], [WIDTH, HEIGHT] * 2)
            lines.append(" ".join(map(str, [kind, *shares])))
            outline = [left, top, right, top, right, bottom, left, bottom]
            entry = {"id": len(coco["annotations"]), "image_id": number, "category_id": (3, 7)[kind], "iscrowd": 0}
            coco["annotations"].append(entry | {"bbox": [left, top, width, height], "segmentation": [outline]})
        cv2.imwrite(str(tmp_path / "images" / f"{name}.png"), image)
        if boxes:
            (tmp_path / "labels" / f"{name}.txt").write_text("\n".join(lines))
            coco["images"].append({"id": number, "file_name": f"{name}.png", "width": WIDTH, "height": HEIGHT})
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    return tmp_path


def recording_of(folder, labels=YOLO, image="", target="", front="", sample=None, rest="", cache=None):
    sample = sample or f"on: front, inputs: {{front: {{{image}}}}}, targets: {{objects: {{{target}}}}}"
    (folder / "set.yaml").write_text(
        f"sensorio: 1\nstreams:\n  front: {{path: images, {front}}}\n  {labels}\nsample: {{{sample}}}\n{rest}"
    )
    return Recording(folder / "set.yaml", cache=cache)


def batch_of(*arguments, **keys):
    samples = Samples.of([recording_of(*arguments, **keys)])
    return pickle.loads(pickle.dumps(samples)).batch(np.arange(len(samples)))


def bright_bounds(image):
    rows, columns = np.nonzero(image[0] > 0.5)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("cache", [False, True])
@pytest.mark.parametrize(
    "image", ["", "size: 40x40", "size: 40x40, fit: letterbox", "size: 20x20, fit: crop", "size: 160x120"]
)
def test_boxes_and_masks_lie_on_their_objects(folder, image, cache):
    batch = batch_of(folder, COCO, image, "masks: true", cache=cache)
    assert batch["objects"]["boxes"][0, 0].tolist() == bright_bounds(batch["front"][0])
    wrong = batch["objects"]["masks"].any(axis=1) != (batch["front"][:, 0] > 0.5)
    assert wrong.sum() <= 12  # Enlarging rounds the corners of pictures and of masks a little differently.


def test_boxes_follow_undistortion(folder):
    camera = "cameras: {front: {intrinsics: [50, 50, 70, 35], model: plumb_bob, distortion: [-0.1, 0, 0, 0]}}"
    batch = batch_of(folder, COCO, "size: 320x160", "masks: true", rest=camera)
    box = batch["objects"]["boxes"][0, 0]
    assert box[0] < 16 * 4 - 20
    np.testing.assert_allclose(box, bright_bounds(batch["front"][0]), atol=2.5)
    assert (batch["objects"]["masks"][0, 0] != (batch["front"][0, 0] > 0.5)).mean() < 0.01


def test_padding_is_no_class(folder):
    batch = batch_of(folder)
    assert batch["objects"]["classes"].tolist() == [[1, -1], [-1, -1], [0, 1]]
    assert batch["objects_mask"].tolist() == [[True, False], [False, False], [True, True]]
    assert {key: own.dtype for key, own in batch["objects"].items()} == {"classes": np.int64, "boxes": np.float32}


@pytest.mark.parametrize(
    ("keys", "first"),
    [
        pytest.param("box_format: xywh", [16, 8, 24, 16], id="xywh"),
        pytest.param("box_format: cxcywh, normalized: true", [0.35, 0.4, 0.3, 0.4], id="as-yolo"),
    ],
)
def test_packed_boxes_in_other_formats(folder, keys, first):
    batch = batch_of(folder, target=f"collate: packed, {keys}")
    assert batch["objects_offsets"].tolist() == [0, 1, 1, 3]
    np.testing.assert_allclose(batch["objects"]["boxes"][0], first, rtol=1e-6)


@pytest.mark.parametrize(
    ("labels", "count"),
    [
        pytest.param(YOLO, 3, id="yolo-background"),
        pytest.param(YOLO.replace("}", ", unlabelled: incomplete}"), 2, id="yolo-incomplete"),
        pytest.param(COCO, 2, id="coco-incomplete"),
        pytest.param(COCO.replace("}", ", unlabelled: background}"), 3, id="coco-background"),
    ],
)
def test_a_frame_without_labels(folder, labels, count):
    samples = Samples.of([recording_of(folder, labels)])
    assert (len(samples), samples.classes) == (count, {"objects": ["cat", "dog"]})
    assert samples.dropped == ({} if count == 3 else {"incomplete in objects": 1})


def test_labels_are_those_of_the_image_that_was_matched(folder):
    (folder / "times.txt").write_text("0.3\n0.2\n0.1\n")
    (folder / "imu.csv").write_text("time [s],x\n1.11,0\n1.19,0\n1.28,0\n1.5,0\n")
    front = "times: {path: times.txt, unit: s}, clock: {shift: 1s, unsorted: sort, reboot: never}"
    sample = "on: imu, incomplete: mask, inputs: {front: {match: nearest, within: 50ms}}, targets: {objects: }"
    batch = batch_of(folder, f"{YOLO}\n  imu: imu.csv", front=front, sample=sample)
    assert batch["objects_mask"].sum(axis=1).tolist() == [2, 0, 1, 0]
    assert batch["valid"]["objects"].tolist() == [True, True, True, False]
    assert batch["age"]["objects"].tolist() == batch["age"]["front"].tolist()


def test_stacked_cameras_give_each_object_its_camera(folder):
    inputs = "inputs: {views: {streams: [rear, front], match: index}}, targets: {objects: }"
    batch = batch_of(folder, f"{YOLO}\n  rear: images", sample=f"on: front, {inputs}")
    assert batch["objects"]["camera"].tolist() == [[1, -1], [-1, -1], [1, 1]]
    assert batch["valid"]["objects"].tolist() == [[False, True]] * 3


def test_splits_with_equal_names_keep_their_own_labels(folder):
    for name in ("images", "labels"):
        (folder / name).rename(folder / "moved")
        (folder / name / "val").mkdir(parents=True)
        (folder / "moved").rename(folder / name / "train")
    (folder / "images/val/f2.png").write_bytes((folder / "images/train/f1.png").read_bytes())
    (folder / "labels/val/f2.txt").write_text("0 0.5 0.5 0.1 0.1")
    (folder / "set.yaml").write_text(f"sensorio: 1\nstreams:\n  front: images/train\n  {YOLO}")
    with pytest.warns(SensorioWarning, match="1 image have no frame in 'front': val/f2.png"):
        recording = Recording(folder / "set.yaml")
    assert recording["objects"]["count"].tolist() == [1, 0, 2]


def test_the_cache_command_takes_a_recording_with_labels(folder):
    recording_of(folder)
    assert CliRunner().invoke(app, ["cache", str(folder / "set.yaml")]).exit_code == 0
    assert batch_of(folder)["objects_mask"].sum() == 3


def test_recordings_must_agree_on_classes(folder):
    recordings = [recording_of(folder, own) for own in (YOLO, YOLO.replace("cat, dog", "dog, cat"))]
    with pytest.raises(SensorioError, match="differ in objects"):
        Samples.of(recordings)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        pytest.param({"labels": YOLO.replace("front", "fornt")}, "did you mean 'front'", id="unknown-partner"),
        pytest.param({"labels": YOLO.replace("front", "objects")}, "no such files", id="of-itself"),
        pytest.param({"labels": "objects: {path: labels, format: yolo}"}, "add of:", id="no-partner"),
        pytest.param({"labels": YOLO.replace("}", ", clock: utc}")}, "take the times", id="clock"),
        pytest.param({"labels": YOLO.replace(", dog]", "], on_damage: raise")}, "f1.txt:1: unknown class", id="class"),
        pytest.param({"target": "masks: true"}, "have no masks", id="no-masks"),
        pytest.param({"target": "fields: [crowd]"}, "no field 'crowd'", id="no-field"),
        pytest.param({"target": "at: 1s"}, "image: none", id="another-instant"),
        pytest.param({"target": "image: rear"}, "no input 'rear'", id="unknown-image"),
        pytest.param(
            {"image": "window: 2", "rest": "split: {by: random, train: 0.5, val: 0.5}"}, "window", id="shared-rows"
        ),
    ],
)
def test_mistakes_are_named(folder, keys, message):
    with pytest.raises(SensorioError, match=message):
        batch_of(folder, **keys)


def test_labels_for_an_image_of_another_size_are_refused(folder):
    cv2.imwrite(str(folder / "images/f1.png"), np.zeros((WIDTH, HEIGHT, 3), np.uint8))
    with pytest.raises(SensorioError, match=r"f1.png is 40x80, but its labels were made for 80x40"):
        batch_of(folder, COCO.replace("}", ", on_damage: ignore}"), "size: 32x32")


def test_3d_boxes_move_to_the_instant_of_the_points(folder):
    """The vehicle drives along x at 10 m/s, and the image is 40 ms older than the sweep."""
    (folder / "kitti").mkdir()
    (folder / "kitti/f1.txt").write_text("Car 0 0 0 16 8 40 24 2 2 4 0 1 20 0")
    np.ones((1, 4), np.float32).tofile(folder / "0.bin")
    (folder / "poses.txt").write_text("1 0 0 0 0 0 0 1\n2 10 0 0 0 0 0 1\n")
    streams = """objects: {path: kitti, of: front}
  lidar: {path: 0.bin, spec: kitti-lidar, frame: lidar, times: {every: 1s, start: 1040ms}}
  poses: {path: poses.txt, format: tum, pose: {from: lidar, to: world}}"""
    sample = "on: lidar, inputs: {lidar: , front: {match: nearest, within: 50ms}}, targets: {objects: }"
    rig = "transforms: [{from: rect, to: lidar, quaternion_xyzw: [-0.5, 0.5, -0.5, 0.5], translation: [0, 0, 0]}]"
    batch = batch_of(folder, streams, front="times: {from: filename, unit: s}", sample=sample, rest=rig)
    np.testing.assert_allclose(batch["objects"]["boxes3d"][0], [[19.6, 0, 0, 4, 2, 2, -np.pi / 2]], atol=1e-5)


@pytest.mark.parametrize("of", ["front", "lidar"])
def test_kitti_boxes_hold_their_points(tmp_path, shared_data, of):
    """The expected points are found as the KITTI kit does it: in the rectified camera, from the files as printed."""
    root = shared_data / "fusion/kitti_object"
    (tmp_path / "kitti.yaml").write_text(f"""
sensorio: 1
streams:
  lidar: {{path: velodyne, spec: kitti-lidar}}
  front: {{path: image_2, frame: cam2}}
  objects: {{path: label_2, format: kitti, of: {of}}}
calibration: [calib/000002.txt]
sample: {{on: lidar, inputs: {{lidar: , front: {{match: index}}}}, targets: {{objects: {{rotations: true}}}}}}
""")
    [sample] = Samples.of([Recording(tmp_path / "kitti.yaml", folder=root)]).items(np.arange(1))
    lines = (line.split(":") for line in (root / "calib/000002.txt").read_text().strip().splitlines())
    calib = {key: np.array(values.split(), float).reshape(3, -1) for key, values in lines}
    raw = np.fromfile(root / "velodyne/000002.bin", np.float32).reshape(-1, 4)[:, :3]
    rect = np.c_[raw, np.ones(len(raw))] @ (calib["R0_rect"] @ calib["Tr_velo_to_cam"]).T

    def count(offsets, size):
        return int((abs(offsets) <= np.divide(size, 2)).all(axis=1).sum())

    def turn(*vector):
        return cv2.Rodrigues(np.array(vector, float))[0]

    assert ("boxes" in sample["objects"]) == (of == "front")
    rows, objects = np.loadtxt(root / "label_2/000002.txt", usecols=range(8, 15)), sample["objects"]
    for (high, wide, long, x, y, z, angle), box, exact in zip(
        rows, objects["boxes3d"], objects["rotations"], strict=True
    ):
        expected = count((rect - (x, y - high / 2, z)) @ turn(0, angle, 0), (long, high, wide))
        offsets = sample["lidar"][:, :3] - box[:3]
        assert count(offsets @ exact, box[3:6]) == expected > 50
        assert abs(count(offsets @ turn(0, 0, box[6]), box[3:6]) - expected) <= 0.01 * expected
