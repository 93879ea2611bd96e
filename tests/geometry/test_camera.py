import cv2
import numpy as np
import pytest

from sensorio import Camera, GeometryError, PointCloud

K = np.array([[500.0, 0, 320], [0, 480, 240], [0, 0, 1]])
LENSES = [
    ("pinhole", ()),
    ("radial-tangential", (-0.28, 0.074, 0.0002, -0.0017)),
    ("radial-tangential", (-0.37, 0.2, 0.001, 0.0005, -0.07)),
    ("rational", (0.5, -2.6, 0.0007, -0.0003, 1.5, 0.38, -2.4, 1.4)),
    ("fisheye", (-0.014, 0.021, -0.013, 0.0025)),
]


def camera(model="pinhole", distortion=(), **options):
    return Camera(K, frame="cam", size=(640, 480), model=model, distortion=distortion, **options)


@pytest.mark.parametrize(("model", "terms"), LENSES)
def test_projection_agrees_with_opencv(model, terms):
    points = np.random.default_rng(0).uniform([-3, -2.5, 4], [3, 2.5, 20], (2000, 3))
    points[0] = 0, 0, 5
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    expected = project(points[:, None], np.zeros(3), np.zeros(3), K, np.array(terms or [0.0] * 4))[0][:, 0]
    np.testing.assert_allclose(camera(model, terms).project(points).pixels, expected, 0, 1e-9)


@pytest.mark.parametrize(("model", "terms"), LENSES)
def test_a_depth_image_survives_a_round_trip(model, terms):
    small = camera(model, terms).resized((64, 48))
    depth = np.random.default_rng(0).integers(1, 9000, (48, 64)).astype(np.uint16)
    depth[3, 4] = 0
    cloud = small.unproject(depth, scale=0.001)
    assert (cloud.height, cloud.frame) == (48, "cam")
    np.testing.assert_allclose(small.project(cloud).pixels[65], [1, 1], 0, 1e-8)
    np.testing.assert_allclose(small.depth_image(cloud), np.where(depth, depth / 1000, np.nan), 1e-6)


@pytest.mark.parametrize(
    ("model", "terms", "point"),
    [
        pytest.param("pinhole", (), (0.1, 0.1, -5), id="behind"),
        pytest.param("radial-tangential", (-0.3, 0, 0, 0), (np.tan(np.radians(61)), 0, 1), id="radial-fold"),
        pytest.param("radial-tangential", (0, 0, 0, 0.001), (-333.3, 0, 1), id="tangential-fold"),
        pytest.param("rational", (0, 0, 0, 0, 0, 1, 0, 0), (5, 0, 1), id="rational-fold"),
        pytest.param("fisheye", (-0.4, 0, 0, 0), (10, 0, 1), id="fisheye-fold"),
    ],
)
def test_points_that_opencv_puts_inside_the_image_by_mistake_are_masked(model, terms, point):
    project = cv2.fisheye.projectPoints if model == "fisheye" else cv2.projectPoints
    u, v = project(np.array([[point]], float), np.zeros(3), np.zeros(3), K, np.array(terms or [0] * 4, float))[0][0, 0]
    assert (0 < u < 640, 0 < v < 480) == (True, True)
    pixels, _, visible = camera(model, terms).project([point, (0.1, 0.1, 1)])
    assert (visible.tolist(), np.isnan(pixels[0]).all()) == ([False, True], True)


def test_the_nearest_point_fills_a_pixel_and_whole_coordinates_are_centres():
    points = np.array([[0, 0, 9], [0, 0, 2], [0, 0, 5], [-320.4 / 500, 0, 1], [319.6 / 500, 0, 1]])
    image = camera().depth_image(points)
    assert (image[240, 320], image[240, 0], np.isfinite(image).sum()) == (2, 1, 2)
    assert camera().resized((320, 240)).matrix.tolist() == [[250, 0, 159.75], [0, 240, 119.75], [0, 0, 1]]


def test_a_projection_matrix_keeps_all_of_its_last_column():
    matrix, point = np.c_[K, [44.9, 0.2, 0.003]], np.array([1, 2, 3, 1])
    own, shift = Camera.from_projection(matrix, source="rect", frame="cam2")
    u, v, w = matrix @ point
    np.testing.assert_allclose(own.project(shift.apply(point[:3])).pixels, [u / w, v / w], 0, 1e-10)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: camera("pinhole", (0.1, 0, 0, 0)), "say which model"),
        (lambda: camera("fisheye", (0.1, 0, 0, 0, 0)), "takes k1 k2 k3 k4"),
        (lambda: Camera(K.T, frame="cam"), r"give \[\[fx"),
        (lambda: camera().project(PointCloud.from_xyz(np.ones((1, 3)), frame="lidar")), "is in 'lidar'"),
        (lambda: camera().unproject(np.ones((480, 640), np.uint16)), "needs scale="),
        (lambda: camera().unproject(np.ones((640, 480))), "resized"),
    ],
)
def test_mistakes_are_refused(action, words):
    with pytest.raises(GeometryError, match=words):
        action()
