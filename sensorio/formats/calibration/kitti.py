"""KITTI's calibration files: object (and tracking), odometry and raw.

A pixel is `P * R0_rect * Tr_velo_to_cam * X`. The links follow it: lidar, cam0_raw, rect, then each rectified camera.
"""

from __future__ import annotations

import re
from pathlib import Path

from sensorio.base.errors import FileError, SpecError, listing
from sensorio.formats.calibration.builder import CalibrationBuilder, lens
from sensorio.formats.calibration.entries import Entries, read_entries

RAW_FILES = ("calib_cam_to_cam.txt", "calib_velo_to_cam.txt", "calib_imu_to_velo.txt")
_RECTIFICATION = ("R0_rect", "R_rect")
_LIDAR = ("Tr_velo_to_cam", "Tr_velo_cam")


def kind_of(entries: Entries) -> str | None:
    """Tell the KITTI format by its keys."""
    if "P_rect_00" in entries or ("calib_time" in entries and "R" in entries):
        return "kitti-raw"
    if not _numbers(entries, r"P(\d)"):
        return None
    if any(key in entries for key in _RECTIFICATION + _LIDAR):
        return "kitti-object"
    return "kitti-odometry" if set(entries) <= {"P0", "P1", "P2", "P3", "Tr"} and "P0" in entries else None


def read_object(entries: Entries, builder: CalibrationBuilder) -> None:
    _projections(entries, builder)
    builder.read_rotation(entries, entries.need(*_RECTIFICATION), "cam0_raw", "rect")
    builder.read_link(entries, entries.need(*_LIDAR), "lidar", "cam0_raw")
    if (imu := entries.find("Tr_imu_to_velo", "Tr_imu_velo")) and entries.numbers(imu).any():
        builder.read_link(entries, imu, "imu", "lidar")


def read_odometry(entries: Entries, builder: CalibrationBuilder) -> None:
    if key := entries.find(*_RECTIFICATION):
        raise entries.error(key, f"an odometry file has no '{key}'; read this one as kitti-object")
    _projections(entries, builder)
    if "Tr" in entries:  # The files that come with the images have only the cameras.
        builder.read_link(entries, "Tr", "lidar", "rect")


def read_raw(path: Path, builder: CalibrationBuilder) -> None:
    """Read whichever of a day's three files there are. A file that has been renamed is read alone."""
    files = [path]
    if path.is_dir() or path.name in RAW_FILES:
        folder = path if path.is_dir() else path.parent
        files = [folder / name for name in RAW_FILES if (folder / name).exists() or name == path.name]
    if not files:
        raise FileError(f"{path} has none of {listing(RAW_FILES)}; give the folder of the day, such as 2011_09_26")
    for file in files:
        entries = read_entries(file)
        if "R" not in entries:
            _raw_cameras(entries, builder)
        elif "imu_to_velo" in file.name:
            _parts(entries, "", builder, "imu", "lidar")
        elif "velo_to_cam" in file.name:
            _parts(entries, "", builder, "lidar", "cam0_raw")
        else:
            raise entries.error(
                "R", f"only its name tells which frames this file links; call it {' or '.join(RAW_FILES[1:])}"
            )


def _numbers(entries: Entries, pattern: str) -> list[int]:
    return sorted({int(match[1]) for key in entries if (match := re.fullmatch(pattern, key))})


def _projections(entries: Entries, builder: CalibrationBuilder) -> None:
    # Data sets that are converted to this layout fill in zeros for the sensors that they lack.
    numbers = [number for number in _numbers(entries, r"P(\d)") if entries.numbers(f"P{number}").any()]
    if not numbers:
        raise SpecError.at(entries.pairs.place, "none of P0 to P3 is here; is the file whole, and the format right?")
    for number in numbers:
        builder.read_projection(entries, f"P{number}", f"cam{number}", None)


def _parts(entries: Entries, suffix: str, builder: CalibrationBuilder, source: str, target: str) -> None:
    with entries.errors_at(f"R{suffix}"):
        builder.link(
            source, target, rotation=entries.matrix(f"R{suffix}", 3, 3), translation=entries.numbers(f"T{suffix}", 3)
        )


def _raw_cameras(entries: Entries, builder: CalibrationBuilder) -> None:
    # R_rect_00 rectifies for every camera; the others' R_rect only warp their images.
    builder.read_rotation(entries, "R_rect_00", "cam0_raw", "rect")
    for number in _numbers(entries, r"[SKDRTP](?:_rect)?_0(\d)"):
        suffix = f"_0{number}"
        builder.read_projection(entries, f"P_rect{suffix}", f"cam{number}", entries.size(f"S_rect{suffix}"))
        with entries.errors_at(f"K{suffix}"):
            terms = lens("radial-tangential", entries.numbers(f"D{suffix}", 5))
            builder.camera(f"cam{number}_raw", entries.matrix(f"K{suffix}", 3, 3), entries.size(f"S{suffix}"), **terms)
        if number:
            _parts(entries, suffix, builder, "cam0_raw", f"cam{number}_raw")
