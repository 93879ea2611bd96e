import numpy as np
import pytest

from sensorio.analysis.draw.points import Scale, birds_eye, depth_overlay
from sensorio.base.errors import UsageError

RED, GREEN, BLUE = PURE = np.eye(3, dtype=np.uint8) * 255
NEAR, FAR, GREY = [90, 80, 230], [250, 60, 40], [128, 128, 128]


def where(picture, color):
    """The middle of a colour's pixels, as column and row."""
    return np.argwhere((picture == color).all(axis=2)).mean(axis=0)[::-1]


@pytest.mark.parametrize(
    ("origin", "unit"),
    [
        pytest.param((0, 0, 0), 10, id="sweep"),
        pytest.param((5e5, 5.4e6, 300), 0.05, id="utm"),
        pytest.param((0, 0, 0), 1e-6, id="microscopic"),
    ],
)
def test_x_is_right_and_y_is_up_at_one_scale(origin, unit):
    picture = birds_eye(np.array([[0, 0, 0], [2, 0, 0], [0, 1, 0]]) * unit + origin, colors=PURE, size=530)
    assert picture.dtype == np.uint8
    assert where(picture, GREEN) - where(picture, RED) == pytest.approx([500, 0], abs=1)
    assert where(picture, BLUE) - where(picture, RED) == pytest.approx([0, -250], abs=1)


def test_the_highest_point_shows():
    picture = birds_eye(np.array([[0, 0, 1.0], [0, 0, 3], [0, 0, 2]]), colors=PURE)
    assert [(picture == color).all(axis=2).any() for color in PURE] == [False, True, False]


@pytest.mark.parametrize("stray", [1e7, 3e38, np.nan, np.inf])
def test_a_stray_point_does_not_shrink_the_rest(stray):
    xyz = np.random.default_rng(0).random((500, 3)).astype(np.float32)
    xyz[:3] = [[0, 0, 9], [1, 0, 9], [stray, 0, 0]]
    colors = np.vstack([PURE, np.zeros((497, 3), np.uint8)])
    picture = birds_eye(xyz, colors=colors)
    assert (where(picture, GREEN) - where(picture, RED))[0] > 500


@pytest.mark.parametrize(
    "xyz",
    [
        pytest.param(np.empty((0, 3)), id="empty"),
        pytest.param(np.full((2, 3), np.nan), id="all-nan"),
        pytest.param(np.array([[5e5, 5.4e6, 1]]), id="one"),
        pytest.param(np.array([[0, -128, 1], [0, 127, 2]], np.int8), id="line-of-integers"),
        pytest.param(np.array([[1e308, 0, 1e308], [-1e308, 0, -1e308]]), id="garbage"),
    ],
)
def test_odd_clouds_get_a_plot_of_ordinary_size(xyz):
    height, width, _ = birds_eye(xyz).shape
    assert 400 < min(height, width) <= max(height, width) < 1300


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        pytest.param([1.0, np.nan, 3.0], [NEAR, GREY, FAR], id="nan"),
        pytest.param([2**62, 2**62 + 1], [NEAR, FAR], id="nanoseconds"),
        pytest.param(np.array([-128, 127], np.int8), [NEAR, FAR], id="whole-range"),
        pytest.param([False] * 500 + [True], [NEAR] * 500 + [FAR], id="rare-flag"),
    ],
)
def test_colour_scale(values, expected):
    values = np.asarray(values)
    assert Scale.of(values).colors(values).tolist() == expected


def test_overlay_puts_near_points_on_top_and_skips_the_unseen():
    image = np.zeros((20, 30), np.uint8)
    pixels = np.array([[5, 7], [5, 7], [20.4, 9.6], [12, 3], [-3, 3], [np.nan, 1]])
    result = depth_overlay(image, pixels, np.array([2, 40, 40, -5, 3, 3.0]))
    assert (result[7, 5].tolist(), result[10, 20].tolist()) == (NEAR, FAR)
    assert result.any(axis=2).sum() == 8
    assert not image.any()


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda: birds_eye(np.zeros((4, 2))), id="flat-points"),
        pytest.param(lambda: birds_eye(np.zeros((4, 3)), np.zeros(3)), id="too-few-values"),
        pytest.param(lambda: birds_eye(np.zeros((4, 3)), np.zeros((4, 2))), id="two-values-each"),
        pytest.param(lambda: depth_overlay(np.zeros((4, 4, 3)), np.zeros((1, 2)), np.ones(1)), id="float-image"),
    ],
)
def test_wrong_arrays_are_refused(call):
    with pytest.raises(UsageError):
        call()
