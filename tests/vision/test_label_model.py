import numpy as np
import pytest

import sensorio
from sensorio import Boxes3D, Labels, Transform
from sensorio.vision.resize import Resize

FLIP = [[-1, 0, 99], [0, 1, 0], [0, 0, 1]]
TRIANGLE = [np.array([[10.0, 10], [40, 10], [10, 30]])]


def labels(*boxes, **parts):
    return Labels(range(len(boxes)), boxes=boxes, size=(100, 50), **parts)


@pytest.mark.parametrize(
    ("matrix", "size", "expected"),
    [
        pytest.param(FLIP, (100, 50), [60, 10, 90, 30], id="flip"),
        pytest.param(
            Resize.fitting((100, 50), (200, 200), "letterbox").matrix, (200, 200), [20, 70, 80, 110], id="letterbox"
        ),
        pytest.param([[0, -1, 49], [1, 0, 0], [0, 0, 1]], (50, 100), [20, 10, 40, 40], id="quarter-turn"),
        pytest.param([[1, 0, -20], [0, 1, 0], [0, 0, 1]], (30, 25), [0, 10, 20, 25], id="crop"),
    ],
)
def test_a_box_and_its_mask_follow_the_image(matrix, size, expected):
    mask = np.zeros((50, 100), bool)
    mask[10:30, 10:40] = True
    for masks in (None, [mask]):
        moved = labels([10, 10, 40, 30], masks=masks).warped(matrix, size)
        np.testing.assert_allclose(moved.boxes, [expected], atol=1e-12)
    rows, columns = np.nonzero(moved.dense_masks()[0])
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == expected


def test_boxes_left_too_small_or_mostly_outside_are_dropped_with_all_their_parts():
    boxes = [0, 0, 20, 20], [25, 0, 45, 20], [60, 0, 61, 20], [5, 0, 35, 20]
    shift, own = [[1, 0, -30], [0, 1, 0]], labels(*boxes, fields={"crowd": [0, 1, 2, 3]})
    assert own.warped(shift, (70, 50)).classes.tolist() == [1, 2, 3]
    assert own.warped(shift, (70, 50), min_size=2, min_visible=0.25).fields["crowd"].tolist() == [1]


def test_a_cut_mask_tightens_its_box():
    cut = labels([10, 10, 40, 30], masks=[TRIANGLE]).warped([[1, 0, -25], [0, 1, 0]], (75, 50))
    np.testing.assert_allclose(cut.boxes, [[0, 10, 15, 20]], atol=1)


def test_each_form_of_mask_gives_the_same_pixels():
    runs = {"size": [3, 4], "counts": [4, 2, 1, 2, 3]}
    masks = Labels(
        [0, 0, 0], masks=[runs, [np.array([[1, 1], [3, 1], [3, 3], [1, 3]])], None], size=(4, 3)
    ).dense_masks()
    assert masks.astype(int).tolist() == [[[0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 0]]] * 2 + [[[0] * 4] * 3]


def test_labels_join_and_empty_ones_pass_through():
    empty = Labels([], boxes=[], size=(100, 50)).warped(FLIP, (100, 50))
    both = Labels.join([empty, labels([0, 0, 1, 1]), labels([2, 2, 3, 3], masks=[TRIANGLE])])
    assert (empty.boxes.shape, both.boxes[:, 0].tolist(), both.masks[0]) == ((0, 4), [0, 2], None)
    with pytest.raises(sensorio.SensorioError, match="2 classes but 1 boxes"):
        Labels([0, 1], boxes=[[0, 0, 1, 1]])


@pytest.mark.parametrize("diagonal", [(1, 1, 1), (1, -1, 1), (-1.2, 1.2, 1.2), (0.9, 0.9, -0.9)])
def test_a_3d_box_holds_the_same_points_after_any_turn_scale_or_mirror(diagonal):
    points = np.random.default_rng(0).uniform(-3, 3, (2000, 3)) + np.array([10, 5, 0])
    box = Labels([0], boxes3d=Boxes3D([[10, 5, 0]], [[4, 2, 1.5]], [np.pi / 2]))
    inside = (abs(points - (10, 5, 0)) <= (1, 2, 0.75)).all(axis=1)
    matrix = Transform.from_parts(source="a", target="b", translation=(1, 2, 3), roll_pitch_yaw=(0.1, 0, 1)).matrix
    matrix = np.diag([*diagonal, 1]) @ matrix
    moved = box.transformed(matrix).boxes3d
    assert box.boxes3d.contains(points)[0].tolist() == inside.tolist()
    assert moved.contains(points @ matrix[:3, :3].T + matrix[:3, 3])[0].tolist() == inside.tolist()
    assert np.linalg.det(moved.rotations[0]) == pytest.approx(1)


def test_a_mirrored_box_turns_the_other_way():
    box = Boxes3D([[10, 5, 0]], [[4, 2, 1.5]], [0.3]).transformed(np.diag([1.0, -1, 1, 1]))
    np.testing.assert_allclose(box.as_rows(), [[10, -5, 0, 4, 2, 1.5, -0.3]])
