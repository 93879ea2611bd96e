"""Two million lidar points, from each kind of PCD file to memory and through a transform; and many small files."""

import numpy as np
import open3d
import pypcd4

from sensorio.formats.clouds.api import read_cloud
from sensorio.geometry.transform import Transform
from tests.benchmarks.harness import MB, best_times, compare

POINTS, FIELDS = 2_000_000, ("x", "y", "z", "intensity")


def make(count):
    """Sweeps of 64 rings over uneven ground, with ranges in steps of 2 mm and whole intensities."""
    random, index = np.random.default_rng(0), np.arange(count)
    azimuth, elevation = index // 64 * 0.003, np.radians(index % 64 * 0.4 - 24)
    distance = np.round((20 + 10 * np.sin(5 * azimuth) + random.normal(0, 0.02, count)) * 500) / 500
    flat = distance * np.cos(elevation)
    columns = (
        flat * np.cos(azimuth),
        flat * np.sin(azimuth),
        distance * np.sin(elevation),
        random.integers(0, 256, count),
    )
    return pypcd4.PointCloud.from_xyzi_points(np.stack(columns, axis=1).astype(np.float32))


def reading(path, encoding):
    """Open3D's usual reader keeps only xyz and its tensor reader every field; the faster one counts."""
    cloud, expected = read_cloud(path), pypcd4.PointCloud.from_path(path).pc_data
    for name in FIELDS:
        np.testing.assert_array_equal(cloud[name], expected[name])
    times = best_times(
        lambda: read_cloud(path),
        lambda: pypcd4.PointCloud.from_path(path),
        lambda: open3d.io.read_point_cloud(str(path)),
        lambda: open3d.t.io.read_point_cloud(str(path)),
        rounds=2 if encoding == "ascii" else 7,
    )
    ours, numpy_based, *open3ds = (path.stat().st_size / MB / seconds for seconds in times)
    compare(f"PCD, {encoding}", ours, "Open3D", max(open3ds), 10 if encoding == "binary" else 1)
    compare("", ours, "pypcd4", numpy_based, 1)


def transforming(cloud):
    """Both work in float64. Open3D overwrites its points, whereas `transformed` makes new ones."""
    transform = Transform.from_parts(source="a", target="b", translation=(1, 2, 3), roll_pitch_yaw=(0.1, 0.2, 0.3))
    theirs = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(cloud[:].xyz.astype(np.float64)))
    matrix = np.array(transform.matrix)
    np.testing.assert_allclose(cloud.transformed(transform).xyz, theirs.transform(matrix).points, atol=1e-9)
    tensor = open3d.t.geometry.PointCloud(np.array(theirs.points))
    times = best_times(
        lambda: cloud.transformed(transform), lambda: theirs.transform(matrix), lambda: tensor.transform(matrix)
    )
    ours, usual, in_tensor = (24 * len(cloud) / MB / seconds for seconds in times)
    compare("transform a cloud", ours, "Open3D, in place", usual, 1)
    compare("", ours, "Open3D's tensor cloud, in place", in_tensor)


def small_files(path, repeats=300):
    make(2000).save(path, pypcd4.Encoding.BINARY)
    times = best_times(
        lambda: [len(read_cloud(path)) for _ in range(repeats)],
        lambda: [pypcd4.PointCloud.from_path(path).points for _ in range(repeats)],
    )
    ours, theirs = (repeats * path.stat().st_size / MB / seconds for seconds in times)
    compare("PCD, binary, 2,000 points a file", ours, "pypcd4", theirs)


def run(folder):
    points = make(POINTS)
    for encoding in ("binary", "binary_compressed", "ascii"):
        points.save(path := folder / f"{encoding}.pcd", pypcd4.Encoding(encoding))
        reading(path, encoding)
    transforming(read_cloud(folder / "binary.pcd"))
    small_files(folder / "small.pcd")
