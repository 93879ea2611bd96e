"""ROS camera_info: the file that a camera driver loads, or the message as `rostopic echo` prints it."""

from __future__ import annotations

from sensorio.formats.calibration.builder import CalibrationBuilder
from sensorio.formats.calibration.entries import Entries
from sensorio.formats.calibration.lenses import stated_lens


def read_ros(entries: Entries, builder: CalibrationBuilder) -> None:
    size = entries.size(entries.need("image_width", "width"), entries.need("image_height", "height"))
    _refuse_subimages(entries, size)
    key = entries.need("camera_matrix", "K", "k")
    matrix = entries.matrix(key, 3, 3)
    if not matrix.any():
        raise entries.error(key, f"'{key}' is all zeros, which marks an uncalibrated camera; calibrate it")
    with entries.errors_at(key):
        builder.camera("cam0", matrix, size, **stated_lens(entries, "distortion_coefficients", "D", "d"))
    projection = entries.find("projection_matrix", "P", "p")
    if projection and entries.numbers(projection).any():
        with entries.errors_at(projection):
            builder.rectified("cam0_rect", entries.matrix(projection, 4, 3), size)
        rotation = entries.find("rectification_matrix", "R", "r")
        if rotation and entries.numbers(rotation).any():  # Some drivers leave it at zeros.
            with entries.errors_at(rotation):
                builder.link("cam0", "cam0_rect", rotation=entries.matrix(rotation, 3, 3))


def _refuse_subimages(entries: Entries, size: tuple[int, int]) -> None:
    """The matrices describe the full image, so they would put points on the wrong pixels of a binned or cropped one."""
    keys = [key for key in ("binning_x", "binning_y") if key in entries and entries.number(key) > 1]
    if "roi" in entries:
        region = entries.section("roi")
        if tuple(map(region.number, ("width", "height"))) not in ((0, 0), size):
            keys.append("roi")
    if keys:
        raise entries.error(keys[0], f"'{keys[0]}' is not supported; remove it to get the camera of the full image")
