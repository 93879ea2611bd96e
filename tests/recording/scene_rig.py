"""A rig that drives and turns past landmarks. Its truth is worked out with scipy, apart from sensorio's geometry."""

import functools
import pathlib
import tempfile

import numpy as np
import yaml
from PIL import Image
from scipy.spatial.transform import Rotation

from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples

MS = 10**6
ZERO = 1_700_000_000 * 10**9
ORIGIN = np.array([500_000.0, 5_400_000, 100])
LANDMARKS = ORIGIN + np.array([[30, 8, 2], [28, 2, 0.5], [35, 12, 4]])
MOUNTS = {
    "lidar": (Rotation.from_euler("xyz", [0.02, -0.03, 1.5]), [1.2, 0, 1.8]),
    "cam0": (Rotation.from_euler("xyz", [-np.pi / 2, 0, -np.pi / 2]), [1.5, 0.3, 1.4]),
    "cam1": (Rotation.from_euler("xyz", [-np.pi / 2, 0, -1.4]), [1.5, -0.3, 1.4]),
    "base": (Rotation.identity(), [0, 0, 0]),
}
K = np.array([[90.0, 0, 79], [0, 92, 58], [0, 0, 1]])
SWEEPS = range(100, 700, 100)
SHOTS = {"cam0": [time - 17 for time in SWEEPS], "cam1": [time + 23 for time in SWEEPS]}
POINT_TIMES = [-90, -40, -5]
SPEC = """
sensorio: 1
name: scan
endian: little
layout: packed
fields: [x: f64, y: f64, z: f64, intensity: u8, t: i32]
points: {xyz: [x, y, z], frame: lidar}
"""


@functools.cache
def ego(ms):
    """Steady in speed and turn, so that interpolation is exact."""
    return Rotation.from_rotvec(np.array([0.02, 0.03, 0.5]) * ms / 1000), ORIGIN + np.array([10, 2, 0.1]) * ms / 1000


def seen(frame, ms, landmarks=LANDMARKS):
    (turn, place), (mount, offset) = ego(ms), MOUNTS[frame]
    return mount.inv().apply(turn.inv().apply(landmarks - place) - offset)


def pixels(frame, ms):
    projected = seen(frame, ms) @ K.T
    return projected[:, :2] / projected[:, 2:]


def project(matrix, points):
    projected = np.c_[points[:, :3], np.ones(len(points))] @ matrix.T
    return projected[:, :2] / projected[:, 2:3]


def stamp(ms):
    return f"{(ZERO + ms * MS) // 10**9}.{ms % 1000:03}"


def write_poses(folder, times=range(0, 801, 10), pose=ego, late=0):
    rows = [[stamp(ms + late), *map(repr, [*pose(ms)[1].tolist(), *pose(ms)[0].as_quat().tolist()])] for ms in times]
    (folder / "poses.txt").write_text("".join(" ".join(row) + "\n" for row in rows))


def write_sweep(folder, ms, offsets=(0, 0, 0)):
    """The landmarks, then a miss of each kind and a point on the vehicle."""
    records = np.zeros(6, [("xyz", "<f8", 3), ("intensity", "u1"), ("t", "<i4")])
    records["xyz"][:3] = [seen("lidar", ms + offset)[index] for index, offset in enumerate(offsets)]
    records["xyz"][4:] = [[np.nan, 1, 1], [0.5, 0, 0]]
    records["intensity"], records["t"][:3] = range(1, 7), np.multiply(offsets, MS)
    records.tofile(folder / "lidar" / f"{ZERO + ms * MS}.bin")


def write_image(folder, frame, ms, centres=None):
    """Each landmark is a spot in a colour of its own."""
    rows, columns = np.indices((120, 160))
    centres = pixels(frame, ms) if centres is None else centres
    planes = [255 * np.exp(-((columns - u) ** 2 + (rows - v) ** 2) / 18) for u, v in centres]
    Image.fromarray(np.rint(np.dstack(planes)).astype(np.uint8)).save(folder / frame / f"{ZERO + ms * MS}.png")


def spots(image):
    rows, columns = np.indices(image.shape[1:])
    return np.array([[np.average(axis, weights=plane) for axis in (columns, rows)] for plane in image])


def write_rig(folder):
    for name, content in _files().items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@functools.cache
def _files():
    with tempfile.TemporaryDirectory() as scratch:
        folder = _generate(pathlib.Path(scratch))
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def _generate(folder):
    write_poses(folder)
    (folder / "scan.yaml").write_text(SPEC)
    for name in ("lidar", *SHOTS):
        (folder / name).mkdir()
    for ms in SWEEPS:
        write_sweep(folder, ms)
    for frame, times in SHOTS.items():
        for ms in times:
            write_image(folder, frame, ms)
    return folder


def describe(folder, inputs, *, streams=None, sample=None, **top):
    """Write the recording. A stream's keys are added to its usual ones, and None removes a stream or a key."""
    named = {"times": {"from": "filename", "unit": "ns"}}
    known = {
        "ego": {"path": "poses.txt", "format": "tum", "pose": {"from": "base", "to": "world"}},
        "lidar": {"path": "lidar/*.bin", "spec": "scan.yaml", **named},
        **{f"eye{frame[-1]}": {"path": f"{frame}/*.png", "frame": frame, **named} for frame in SHOTS},
    }
    for name, keys in (streams or {}).items():
        known[name] = keys and _present(known.get(name, {}) | keys)
    document = {
        "sensorio": 1,
        "streams": _present(known),
        "transforms": [mount(frame) for frame in ("lidar", *SHOTS)],
        "cameras": {frame: {"matrix": K.tolist(), "size": "160x120"} for frame in SHOTS},
        "sample": _present({"on": "lidar", "inputs": inputs} | (sample or {})),
    }
    (folder / "drive.yaml").write_text(
        yaml.safe_dump(_present(document | top), default_flow_style=None, sort_keys=False, width=999)
    )
    return folder / "drive.yaml"


def mount(frame, to="base"):
    return {
        "from": frame,
        "to": to,
        "translation": MOUNTS[frame][1],
        "quaternion_xyzw": MOUNTS[frame][0].as_quat().tolist(),
    }


def _present(keys):
    return {key: value for key, value in keys.items() if value is not None}


def samples_of(path):
    return Samples.of([Recording(path)])


def batch_of(path):
    """Give all samples as one batch of numpy arrays, and their times in milliseconds under `ms`."""
    samples = samples_of(path)
    batch = samples.batch(np.arange(len(samples)))
    return batch | {"ms": ((batch["time"] - ZERO) // MS).tolist()}


def load(folder, inputs, **options):
    return batch_of(describe(folder, inputs, **options))
