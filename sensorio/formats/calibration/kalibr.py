"""Kalibr's camera chains and EuRoC's sensor files, which describe a camera in the same words."""

from __future__ import annotations

import re
from pathlib import Path

from sensorio.base.errors import FileError, warn
from sensorio.formats.calibration.builder import CalibrationBuilder, camera_matrix, stated_lens
from sensorio.formats.calibration.entries import Entries, read_entries
from sensorio.formats.trajectories.time_lists import parse_counts

CAMERA_NAME = re.compile(r"cam\d{1,4}")


def read_kalibr(entries: Entries, builder: CalibrationBuilder) -> None:
    names = sorted(filter(CAMERA_NAME.fullmatch, entries), key=lambda name: int(name[3:]))
    for name in names or ["cam0"]:
        camera = entries.section(name)
        _camera(camera, name, builder)
        ends = {
            "T_cam_imu": ("imu", name),
            "T_imu_cam": (name, "imu"),
            "T_cam_body": ("body", name),
            "T_body_cam": (name, "body"),
            "T_cn_cnm1": (f"cam{int(name[3:]) - 1}", name),
        }
        if "T_cn_cnm1" in camera and ends["T_cn_cnm1"][0] not in names:
            del ends["T_cn_cnm1"]
        for key in ends:
            if key in camera:
                builder.read_link(camera, key, *ends[key])
        for key in camera:
            if key.startswith("T_") and key not in ends:
                warn(f"{camera.pairs.places[key]}: '{key}' is left out, as it is not known which frames it links")
        key = "timeshift_cam_imu"
        if key in camera:
            if abs(camera.number(key)) > 9e9:
                raise camera.error(key, f"'{key}' is over 285 years; write it in seconds")
            builder.time_shifts[builder.name(name)] = int(parse_counts([repr(camera.number(key))], "s")[0])


def sensor_files(folder: Path) -> list[Path]:
    """Find the sensor files of a EuRoC sequence, of its mav0 folder or of one sensor's folder."""
    found = (sorted(folder.glob(pattern)) for pattern in ("sensor.yaml", "*/sensor.yaml", "mav0/*/sensor.yaml"))
    return next(filter(None, found), [])


def read_euroc(path: Path, builder: CalibrationBuilder) -> None:
    files = sensor_files(path) if path.is_dir() else [path]
    if not files:
        raise FileError(f"{path} has no files such as cam0/sensor.yaml; give the mav0 folder, or one sensor's file")
    for file in files:
        entries = read_entries(file)
        kind = "camera" if "intrinsics" in entries else entries.text("sensor_type", "")
        if len(files) > 1 and "T_BS" not in entries and kind not in ("camera", "imu"):
            continue  # Such as the scan of the room, which is not on the vehicle.
        name = file.absolute().parent.name if file.stem == "sensor" else file.stem
        if len(files) == 1 and kind in ("camera", "imu") and not re.fullmatch(rf"{kind[:3]}\d+", name):
            name = f"{kind[:3]}0"
        name = "imu" if name == "imu0" else name
        builder.read_link(entries, "T_BS", name, "body")
        if kind == "camera":
            _camera(entries, name, builder)


def _camera(entries: Entries, name: str, builder: CalibrationBuilder) -> None:
    model = entries.text("camera_model", "pinhole")
    if model.lower() != "pinhole":
        raise entries.error(
            "camera_model",
            f"{name} has the camera model '{model}', which is not supported; calibrate it as pinhole-radtan or pinhole-equi",
        )
    lens = stated_lens(entries, "distortion_coeffs", "distortion_coefficients")
    with entries.errors_at("intrinsics"):
        builder.camera(name, camera_matrix(entries.numbers("intrinsics", 4)), entries.size("resolution"), **lens)
