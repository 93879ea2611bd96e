import multiprocessing
import sys

import cv2
import numpy as np
import pytest

from sensorio import Camera
from sensorio.base.errors import UsageError
from sensorio.vision.resize import Resize, parse_size, undistort_image


def spot(size, centre, spread=4):
    rows, columns = np.indices(size[::-1])
    return np.exp(-((columns - centre[0]) ** 2 + (rows - centre[1]) ** 2) / (2 * spread**2)).astype("f4")[..., None]


def centroid(image):
    rows, columns = np.indices(image.shape[:2])
    return [np.average(axis, weights=image[..., 0]) for axis in (columns, rows)]


@pytest.mark.parametrize("fit", ["stretch", "letterbox", "crop"])
@pytest.mark.parametrize(
    "target", [(80, 60), (71, 33), (333, 257), (300, 47), (51, 190), (160, 120), (160, 91)], ids=str
)
def test_the_matrix_says_where_a_spot_goes(fit, target):
    resize = Resize.fitting((160, 120), target, fit)
    image = resize.apply(spot((160, 120), (81.3, 58.6), spread=3))
    assert image.shape == (*target[::-1], 1)
    assert centroid(image) == pytest.approx((resize.matrix @ [81.3, 58.6, 1])[:2], abs=0.02)


@pytest.mark.parametrize(
    ("fit", "target", "expected"),
    [
        pytest.param("letterbox", (4, 4), [[0, 0, 0, 0], [1, 2, 3, 4], [5, 6, 7, 8], [0, 0, 0, 0]], id="letterbox"),
        pytest.param("crop", (2, 2), [[2, 3], [6, 7]], id="crop"),
        pytest.param("stretch", (4, 4), [[1, 2, 3, 4]] * 2 + [[5, 6, 7, 8]] * 2, id="stretch"),
    ],
)
def test_fits(fit, target, expected):
    image = np.arange(1, 9, dtype=np.uint16).reshape(2, 4, 1)
    assert Resize.fitting((4, 2), target, fit).apply(image, blend=False)[..., 0].tolist() == expected


@pytest.mark.parametrize("width", [7, 33, 100, 213, 640, 1001])
@pytest.mark.parametrize("source", [99, 640])
def test_unblended_pixels_are_the_nearest(source, width):
    resize = Resize.fitting((source, 1), (width, 1), "stretch")
    taken = resize.apply(np.arange(source, dtype=np.uint16).reshape(1, -1, 1), blend=False).ravel()
    assert abs(taken - ((np.arange(width) + 0.5) * source / width - 0.5)).max() <= 0.52


@pytest.mark.parametrize(
    ("model", "terms"),
    [
        ("radial-tangential", [-0.28, 0.07, 0.002, -0.001]),
        ("rational", [0.3, 0.1, 0.001, 0.002, 0.01, 0.6, 0.1, 0.02]),
        ("fisheye", [0.02, -0.01, 0.003, 0]),
    ],
)
def test_undistorting_puts_a_spot_where_the_matrix_says(model, terms):
    matrix, point = np.array([[150.0, 0, 101], [0, 148, 79], [0, 0, 1]]), np.array([[[0.42, -0.3, 1]]])
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    seen = project(point, np.zeros(3), np.zeros(3), matrix, np.array(terms))[0].ravel()
    image = undistort_image(spot((200, 160), seen, 1.5), Camera(matrix, frame="cam", model=model, distortion=terms))
    assert centroid(image) == pytest.approx([164, 34.6], abs=0.1)


def test_nothing_is_mirrored_past_the_fold():
    camera = Camera(
        [[20, 0, 50], [0, 20, 50], [0, 0, 1]], frame="c", model="radial-tangential", distortion=[-0.3, 0, 0, 0]
    )
    row = undistort_image(np.full((101, 101, 1), 9, np.uint8), camera)[50, :, 0]
    assert np.flatnonzero(row).tolist() == list(range(29, 72))  # The fold is at 20 / sqrt(0.9) = 21.08 pixels.


@pytest.mark.parametrize("text", ["704x256", "704 X 256", "704\N{MULTIPLICATION SIGN}256"])
def test_size(text):
    assert parse_size(text) == (704, 256)


@pytest.mark.parametrize("text", ["704", "0x256", "704x256x3", "-1x5", "7.5x3", "99999x1"])
def test_bad_size(text):
    with pytest.raises(UsageError, match="width and then the height"):
        parse_size(text)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_resizes_without_its_parents_threads():
    resize, before = Resize.fitting((1200, 900), (700, 500), "stretch"), cv2.getNumThreads()
    image = np.zeros((900, 1200, 3), np.uint8)
    resize.apply(image)
    worker = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(bool(resize.apply(image).any()) or cv2.getNumThreads() > 1), daemon=True
    )
    worker.start()
    worker.join(20)
    assert (worker.exitcode, cv2.getNumThreads()) == (0, before)
