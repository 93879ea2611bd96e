import colorsys

import numpy as np
import pytest

from sensorio import Boxes3D, Labels, PointCloud, SpecError
from sensorio.base.errors import UsageError
from sensorio.recording.augment.arrays import Augment

NOISE = np.random.default_rng(0).integers(1, 256, (60, 80, 3), np.uint8)
BOXES = [[10, 8, 34, 30], [50, 30, 76, 56]]


def painted(boxes=BOXES, classes=(0, 1)):
    """Each object is a rectangle in the channel of its class."""
    image, masks = np.zeros((60, 80, 3), np.uint8), np.zeros((len(boxes), 60, 80), bool)
    for mask, own, (left, top, right, bottom) in zip(masks, classes, boxes, strict=True):
        mask[top:bottom, left:right], image[top:bottom, left:right, own] = True, 255
    return {"image": image, "labels": Labels(list(classes), boxes=boxes, masks=masks)}


def bounds(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


GEOMETRY = [
    pytest.param([{"letterbox": {"size": [128, 128]}}], (128, 128), id="letterbox"),
    pytest.param([{"scale": {"factor": [0.6, 1.5], "shift": 0.1}}], (60, 80), id="scale"),
    pytest.param([{"crop": {"size": "56x40"}}], (40, 56), id="crop"),
    pytest.param([{"crop": {"size": "96x40"}}], (40, 96), id="crop-that-pads"),
    pytest.param([{"crop": {"area": [0.4, 1], "ratio": [0.8, 1.25]}}], (60, 80), id="crop-by-area"),
    pytest.param([{"flip": {"p": 1, "direction": "vertical"}}], (60, 80), id="flip"),
    pytest.param([{"rotate": {"degrees": 15}}], (60, 80), id="rotate"),
    pytest.param(["rotate", "flip", {"crop": {"size": "64x48"}}, "scale"], (48, 64), id="several"),
]


@pytest.mark.parametrize(("steps", "shape"), GEOMETRY)
def test_boxes_and_masks_stay_on_their_objects(steps, shape):
    checked = 0
    for index in range(8):
        result = Augment(steps)(painted(), index)
        labels = result["labels"]
        assert result["image"].shape == (*shape, 3)
        for own, box, mask in zip(labels.classes, labels.boxes, labels.dense_masks(), strict=True):
            shown, checked = result["image"][..., own] > 127, checked + 1
            assert abs(box - bounds(shown)).max() <= 1
            assert (mask & shown).sum() > 0.9 * (mask | shown).sum()
    assert checked >= 8


@pytest.mark.parametrize(("steps", "shape"), GEOMETRY)
@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_depths_and_masks_keep_their_values_and_follow_the_picture(steps, shape, dtype):
    image = painted()["image"]
    sample = {"image": image, "depth": np.where(image[..., 0], 40_000, 7).astype(np.uint16)}
    result = Augment([*steps, "hsv"])(sample | {"mask": (image[..., 0] // 51).astype(dtype)}, 1)
    shown = Augment(steps)(sample, 1)["image"][..., 0]
    assert (result["mask"].dtype, result["mask"].shape) == (dtype, shape)
    assert set(np.unique(result["depth"])) <= {0, 7, 40_000}
    assert set(np.unique(result["mask"])) == {0, np.array(5).astype(dtype).item()}
    sure = (shown < 30) | (shown > 225)
    assert ((result["mask"] > 0) == (shown > 127))[sure].all()
    assert ((result["mask"] > 0) == (result["depth"] == 40_000)).all()


def test_a_mask_of_another_size_gets_the_same_geometry():
    image = painted()["image"]
    for index in range(5):
        result = Augment(["rotate", "scale", {"crop": {"area": 0.8}}])(
            {"image": image, "mask": image[::2, ::2, 0]}, index
        )
        assert abs(np.multiply(bounds(result["mask"]), 2) - bounds(result["image"][..., 0] > 127)).max() <= 2


def test_a_flip_and_a_crop_move_pixels_unchanged():
    assert (Augment([{"flip": {"p": 1}}])({"image": NOISE}, 0)["image"] == NOISE[:, ::-1]).all()
    crops = {Augment([{"crop": {"size": "79x59"}}])({"image": NOISE}, own)["image"].tobytes() for own in range(30)}
    assert crops == {NOISE[top : top + 59, left : left + 79].tobytes() for top in (0, 1) for left in (0, 1)}


@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        pytest.param({}, [0, 1], id="defaults"),
        pytest.param({"min_size": 0, "min_visible": 0}, [0, 1, 2, 3], id="all"),
        pytest.param({"min_visible": 0.6}, [0], id="visible"),
        pytest.param({"min_size": 15}, [0], id="size"),
    ],
)
def test_boxes_too_small_or_mostly_outside_are_dropped(limits, kept):
    # Doubling leaves columns 20 to 60: all of the first box, half of the second, a tenth of the third and the sliver.
    boxes = [[30, 20, 50, 40], [15, 20, 25, 40], [2, 20, 22, 40], [40, 20, 40.5, 40]]
    sample = {"image": NOISE, "labels": Labels([0, 1, 2, 3], boxes=boxes)}
    assert Augment([{"scale": {"factor": 2}}, {"drop_boxes": limits}])(sample, 0)["labels"].classes.tolist() == kept


def test_hsv_stays_within_its_limits():
    augment, colour = Augment([{"hsv": {"hue": 20, "saturation": 0.2, "value": 0.1}}]), (200, 100, 110)
    image = np.full((2, 2, 3), colour, np.uint8)
    found = np.array([colorsys.rgb_to_hsv(*augment({"image": image}, own)["image"][0, 0] / 1) for own in range(100)])
    hue, saturation, value = colorsys.rgb_to_hsv(*colour)
    changes = np.c_[
        ((found[:, 0] - hue + 0.5) % 1 - 0.5) * 360 / 20, (found[:, 1:] / (saturation, value) - 1) / (0.2, 0.1)
    ]
    np.testing.assert_allclose([changes.min(axis=0), changes.max(axis=0)], [[-1] * 3, [1] * 3], atol=0.15)
    assert 180 <= augment({"image": image[..., 0]}, 0)["image"][0, 0] <= 220


def test_erasing_blacks_out_one_rectangle_of_a_copy():
    result = Augment([{"erase": {"p": 1, "area": 0.1}}])({"image": NOISE, "depth": NOISE[..., 0]}, 3)
    left, top, right, bottom = bounds(gone := result["image"][..., 0] == 0)
    assert gone.sum() == (right - left) * (bottom - top) == pytest.approx(480, rel=0.06)
    assert NOISE.all()
    assert result["depth"].all()


def test_a_mosaic_keeps_each_box_on_its_object():
    others = [painted([[20, 15, 60, 45]], [2])]
    for index in range(10):
        result = Augment(["mosaic"])(painted([[25, 20, 55, 40]], [0]), index, others=others)
        labels = result["labels"]
        assert (sorted(labels.classes), result["weights"].tolist()) == ([0, 2, 2, 2], [1] * 4)
        for own, box, mask in zip(labels.classes, labels.boxes, labels.dense_masks(), strict=True):
            assert result["image"][mask, own].mean() > 220
            assert abs(box - bounds(mask)).max() <= 1
        assert (result["image"].max(axis=2) > 127).sum() == pytest.approx(labels.dense_masks().sum(), rel=0.05)


@pytest.mark.parametrize("steps", [["mosaic"], ["mixup"], ["mosaic", "mixup"]], ids="+".join)
def test_class_weights_are_the_shares_of_the_picture(steps):
    samples = [
        {"image": np.full((60, 80, 3), 255 * np.eye(3)[own], np.uint8), "labels": Labels([own])} for own in range(3)
    ]
    for index in range(6):
        result = Augment(steps)(samples[0], index, others=samples)
        shares = np.bincount(result["labels"].classes, result["weights"], 3)
        np.testing.assert_allclose(shares, result["image"].mean(axis=(0, 1)) / 255, atol=0.003)


def test_velocities_normals_and_headings_follow_the_points():
    fields = {"vx": [2.0], "vy": [1.0], "normal": [[0.6, 0.8, 0]], "intensity": [9]}
    cloud = PointCloud.from_xyz([[10.0, 2, 1]], fields)
    labels = Labels([0], boxes3d=Boxes3D([[10, 2, 1]], [[4, 2, 1]], [0.5]))
    steps = [{"cloud_flip": {"p": 1}}, {"cloud_rotate": {"degrees": [90, 90]}}, {"cloud_scale": {"factor": 2}}]
    result = Augment(steps)({"cloud": cloud, "labels": labels}, 0)
    found = [*result["cloud"].xyz[0], *(result["cloud"][name][0] for name in ("vx", "vy", "intensity"))]
    np.testing.assert_allclose([*found, *result["cloud"]["normal"][0]], [4, 20, 2, 2, 4, 9, 0.8, 0.6, 0], atol=1e-9)
    np.testing.assert_allclose(result["labels"].boxes3d.as_rows(), [[4, 20, 2, 8, 4, 2, np.pi / 2 - 0.5]])


def test_points_and_boxes_out_of_range_are_dropped():
    points = np.float32([[1, 0, 0], [-1, 0, 0], [3, 4, 0.1], [3, 3, 0]])
    labels = Labels([0, 1, 2, 3], boxes3d=Boxes3D(points, np.ones((4, 3)), np.zeros(4)))
    result = Augment([{"cloud_crop": {"x": [0, 9], "range": [0, 5]}}])({"cloud": points, "labels": labels}, 0)
    assert (result["cloud"].tolist(), result["cloud"].dtype) == (points[[0, 3]].tolist(), np.float32)
    assert result["labels"].classes.tolist() == [0, 3]


def test_point_dropout_takes_its_share():
    result = Augment([{"point_dropout": {"share": 0.3}}])({"cloud": np.ones((10_000, 3))}, 0)
    assert len(result["cloud"]) == pytest.approx(7000, abs=150)


def test_chances_and_epochs():
    augment = Augment([{"flip": {"p": 0.3, "epochs": {"from": 2, "until": 4}}}])
    image = np.uint8([[0, 1]])
    flips = [
        sum(int(augment({"image": image}, own, epoch)["image"][0, 0]) for own in range(200)) for epoch in (1, 2, 3, 4)
    ]
    assert flips == [0, pytest.approx(60, abs=20), pytest.approx(60, abs=20), 0]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        pytest.param(["flipp"], "did you mean 'flip'", id="name"),
        pytest.param([{"flip": None, "p": 1}], "an option goes inside its step", id="indentation"),
        pytest.param([{"flip": 0.5}], "must be keys with values", id="bare-number"),
        pytest.param([{"flip": {"p": 50}}], "from 0 to 1", id="percent"),
        pytest.param([{"rotate": {"degree": 5}}], "did you mean 'degrees'", id="key"),
        pytest.param([{"scale": {"factor": [2, 1]}}], r"\[lowest, highest\]", id="order"),
        pytest.param([{"scale": {"factor": float("nan")}}], "is 'nan'", id="nan"),
        pytest.param(["crop"], "needs one of size", id="crop-of-nothing"),
        pytest.param(["letterbox"], "needs 'size'", id="no-size"),
        pytest.param([{"crop": {"size": "8x8", "p": 0.5}}], "all of a batch need the same", id="size-by-chance"),
        pytest.param([{"cloud_crop": {"range": 50}}], r"\[lowest, highest\]", id="one-bound"),
        pytest.param([{"hsv": {"epochs": [1, 5]}}], "from: 5, until: 90", id="epochs-as-list"),
        pytest.param([{"hsv": {"epochs": {"until": 0}}}], "holds no epoch", id="no-epoch"),
        pytest.param([{"cloud_flip": {"inputs": "cloud"}}], "change together", id="one-cloud"),
        pytest.param(["mosaic"], "others=", id="no-partners"),
        pytest.param(["cloud_flip"], "the sample has none", id="no-cloud"),
    ],
)
def test_bad_steps(steps, message):
    with pytest.raises(SpecError, match=message):
        Augment(steps)({"image": NOISE}, 0)


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        pytest.param(NOISE, "a sample is a dict", id="bare-image"),
        pytest.param({"images": NOISE}, "did you mean 'image'", id="key"),
        pytest.param({"image": NOISE.T}, "channels last", id="channels-first"),
        pytest.param({"image": NOISE, "labels": BOXES}, "sensorio.Labels", id="bare-boxes"),
        pytest.param({"image": NOISE, "labels": Labels([], size=(8, 8))}, "resize both alike", id="other-size"),
        pytest.param({"image": NOISE, "cloud": np.ones((5, 2))}, "begin with x, y and z", id="flat-cloud"),
    ],
)
def test_bad_samples(sample, message):
    with pytest.raises(UsageError, match=message):
        Augment(["flip"])(sample, 0)
