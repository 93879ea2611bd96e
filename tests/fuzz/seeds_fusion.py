"""Valid calibrations, trajectories, labels, recordings and caches."""

import io
import json
import tempfile
from pathlib import Path

from PIL import Image

import sensorio
from sensorio.cache.entries import MARKER
from sensorio.cache.store import MANIFEST
from sensorio.files.fingerprint import digest_of
from tests.formats.calibration import test_calibration as rigs
from tests.formats.labels import test_reading as marks
from tests.fuzz import uses
from tests.fuzz.cases import ROOT, case, contents, real
from tests.fuzz.mutation import Input, document, text
from tests.support import spec_text

MATRIX = "!!opencv-matrix\n  rows: {}\n  cols: {}\n  dt: d\n  data: [{}]\n"
OPENCV = (
    f"%YAML:1.0\n---\nimage_width: 640\nimage_height: 480\ncamera_matrix: {MATRIX.format(3, 3, '9, 0, 3, 0, 9, 2, 0, 0, 1')}"
    f"distortion_coefficients: {MATRIX.format(1, 5, '0.1, 0, 0, 0, 0')}"
)
TUM = "# time x y z qx qy qz qw\n" + "".join(f"1700000000.{n} {n} 0 0 0 0 0 1\n" for n in range(4))
RECORDING = """sensorio: 1
streams:
  imu: {path: imu.bin, spec: imu.yaml, clock: {shift: 1ms}}
  speed: {path: speed.csv}
  lidar: {path: 'lidar/*.bin', spec: kitti-lidar, frame: lidar, times: {from: filename, unit: ms}}
transforms:
  - {from: lidar, to: base, translation: [1, 0, 2], quaternion_xyzw: [0, 0, 0, 1]}
sample:
  on: lidar
  inputs:
    imu: {columns: [v], within: 20ms, window: {from: -20ms, to: 0ms, step: 10ms}}
    lidar: {to_frame: base}
  targets:
    speed: {columns: [v], match: linear, within: 200ms}
"""


def _texts(files):
    """Text is there to be spoilt; bytes stay."""
    return {
        name: own
        if isinstance(own, bytes | Input)
        else Input([own.encode()], document if name.endswith(("yaml", "json")) else text)
        for name, own in files.items()
    }


def calibration():
    own = {"calib.txt": rigs.OBJECT, "chain.yaml": rigs.KALIBR, "info.yaml": rigs.ROS, "opencv.yaml": OPENCV}
    others = real("fusion/calib/kalibr*.yaml", "fusion/calib/ros*.yaml", "fusion/euroc/cam0/*.yaml")
    for name, data in (own | {name: data.decode() for name, data in others.items()}).items():
        yield case(uses.calibration, _texts({name: data}))
    for pattern in ("fusion/kitti_raw/calib*.txt", "fusion/lyft_tables/*.json"):
        if files := real(pattern):
            yield case(uses.calibration, _texts({f"rig/{name}": data.decode() for name, data in files.items()}), "rig")


def trajectories():
    yield case(uses.trajectory, _texts({"poses.txt": TUM}), "poses.txt", "tum")
    kitti = {"poses.txt": "1 0 0 0 0 1 0 0 0 0 1 0\n1 0 0 1 0 1 0 0 0 0 1 0\n", "times.txt": "0.0e+00\n1.0e-01\n"}
    yield case(uses.trajectory, _texts(kitti), "poses.txt", "kitti", times="times.txt", time_unit="s")
    euroc = "#timestamp,x,y,z,qw,qx,qy,qz\n" + "".join(f"17000000000{n}0000000,{n},0,0,1,0,0,0\n" for n in range(3))
    yield case(uses.trajectory, _texts({"data.csv": euroc}), "data.csv", "euroc")
    oxts = {f"oxts/data/{n:010}.txt": f"49.0{n} 8.4 110 0.1 0 1{' 0' * 24}\n" for n in range(2)}
    oxts["oxts/timestamps.txt"] = "2011-09-26 13:02:25.964389445\n2011-09-26 13:02:26.074389445\n"
    yield case(uses.trajectory, _texts(oxts), "oxts", "oxts")


def _picture(form):
    Image.new("RGB", marks.SIZE).save(stream := io.BytesIO(), form)
    return stream.getvalue()


def labels():
    shapes = [
        [[20, 10, 60, 10, 60, 50]],
        {"size": [100, 200], "counts": [5, 10, 19985]},
        {"size": [100, 200], "counts": "5:a`c0"},
    ]
    sets = [
        ("coco", {"a.json": json.dumps(marks.coco({"segmentation": shape, "keypoints": [1, 2, 2]}))})
        for shape in shapes
    ]
    names = {"data.yaml": "train: images\nnames: [cat, dog]\n"}
    sets += [
        ("yolo", {"labels/a.txt": marks.YOLO * 2} | names),
        ("yolo-seg", {"labels/a.txt": "1 0.1 0.1 0.5 0.1 0.5 0.5\n"} | names),
        ("voc", {"Annotations/a.xml": marks.voc(more="<difficult>0</difficult>")}),
        ("dota", {"labelTxt/a.txt": "gsd:0.5\n" + marks.DOTA}),
        ("kitti", {"label_2/a.txt": marks.KITTI}),
        ("list", {"labels.csv": "image,label\nimages/a.jpg,dog\n"}),
    ]
    for form, files in sets:
        path = next(iter(files)) if form in ("coco", "list") else "."
        yield case(uses.labels, _texts(files | {"images/a.jpg": _picture("JPEG")}), path, format=form)
    for form in ("JPEG", "PNG"):
        files = {f"images/a.{form.lower()}": Input([_picture(form)]), "labels/a.txt": marks.YOLO.encode()}
        yield case(uses.labels, files, ".", classes=["cat", "dog"])


def _drive():
    return {
        "imu.yaml": spec_text(
            "fields: [t: {type: u8, unit: ms}, v: {type: u8, scale: 0.5, missing: 1}]\ntime: t"
        ).encode(),
        "imu.bin": bytes(range(200)),
        "speed.csv": b"time [ms],v,word\n0,1,a\n100,2,b\n200,3,c\n",
        **{f"lidar/{ms}.bin": bytes(range(32)) for ms in (50, 100, 150)},
    }


def recordings():
    yield from [case(uses.recording, _texts({"drive.yaml": RECORDING} | _drive()))] * 2
    samples = {name: (ROOT / "samples" / name).read_bytes() for name in ("imu.bin", "imu.yaml", "gnss.ubx")}
    yield case(uses.recording, _texts({"drive.yaml": (ROOT / "samples/drive.yaml").read_text()} | samples))


def _sealed(parts):
    try:
        content = json.loads(parts[0])
    except (ValueError, RecursionError):
        return parts[0]
    return json.dumps({"sensorio_cache": 1, "sha256": digest_of(content), "content": content}).encode()


def manifests():
    with tempfile.TemporaryDirectory() as scratch:
        case(uses.recording, {"drive.yaml": RECORDING.encode()} | _drive()).save(folder := Path(scratch) / "drive")
        sensorio.Recording(folder / "drive.yaml", cache=True)
        files = contents(folder)
    for name, data in files.items():
        if name.endswith(MANIFEST):
            content = json.dumps(json.loads(data)["content"]).encode()
            yield case(uses.recording, files | {name: Input([content], document, _sealed)}, "drive.yaml", cache=True)
    stored = {name: Input([data]) for name, data in files.items() if name.endswith((".npy", MARKER))}
    yield case(uses.recording, files | stored, "drive.yaml", cache=True)
