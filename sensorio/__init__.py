"""Binary sensor and industrial data: one YAML spec to numpy, pandas and torch.

The names in `__all__`, `sensorio.torch` and `sensorio.dask` are the public interface. Each is imported on first use, so that
`import sensorio` loads neither numba nor pandas.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from sensorio.base.errors import (
    AlignError,
    DamageWarning,
    DecodeError,
    EncodeError,
    FileError,
    GeometryError,
    SensorioError,
    SensorioWarning,
    SpecError,
    UsageError,
)

if TYPE_CHECKING:
    from sensorio.alignment.aligned import Aligned, align
    from sensorio.alignment.estimation import estimate_clock
    from sensorio.analysis.contract import check
    from sensorio.analysis.diagnosis import diagnose
    from sensorio.capture.live import connect, record
    from sensorio.clouds.bag import open_bag
    from sensorio.clouds.reading import read_cloud
    from sensorio.clouds.velodyne import read_sweeps
    from sensorio.clouds.writing import write_cloud
    from sensorio.decode.encoder import encode
    from sensorio.decode.log import Gap, Log, Report
    from sensorio.decode.table import Table
    from sensorio.geometry.camera import Camera
    from sensorio.geometry.cloud import PointCloud
    from sensorio.geometry.frames import FrameTree
    from sensorio.geometry.motion import merge_sweeps
    from sensorio.geometry.open3d import refine_extrinsic
    from sensorio.geometry.readers.calibration import Calibration, read_calibration
    from sensorio.geometry.readers.trajectories import read_trajectory
    from sensorio.geometry.trajectory import Trajectory
    from sensorio.geometry.transform import Transform
    from sensorio.importers.dispatch import import_spec
    from sensorio.logs.reading import iter_read, read, read_table
    from sensorio.recording.augment.arrays import Augment
    from sensorio.recording.recording import Recording
    from sensorio.recording.statistics import Statistics
    from sensorio.spec.loader import load_spec, parse_spec
    from sensorio.spec.model import Spec
    from sensorio.vision.cached import open_images
    from sensorio.vision.images import read_image
    from sensorio.vision.labels.boxes3d import Boxes3D
    from sensorio.vision.labels.label_set import LabelSet
    from sensorio.vision.labels.model import Labels
    from sensorio.vision.labels.reading import read_labels
    from sensorio.vision.labels.writing import write_labels

__version__ = "0.1.0"

__all__ = [
    "AlignError",
    "Aligned",
    "Augment",
    "Boxes3D",
    "Calibration",
    "Camera",
    "DamageWarning",
    "DecodeError",
    "EncodeError",
    "FileError",
    "FrameTree",
    "Gap",
    "GeometryError",
    "LabelSet",
    "Labels",
    "Log",
    "PointCloud",
    "Recording",
    "Report",
    "SensorioError",
    "SensorioWarning",
    "Spec",
    "SpecError",
    "Statistics",
    "Table",
    "Trajectory",
    "Transform",
    "UsageError",
    "align",
    "check",
    "connect",
    "diagnose",
    "encode",
    "estimate_clock",
    "import_spec",
    "iter_read",
    "load_spec",
    "merge_sweeps",
    "open_bag",
    "open_images",
    "parse_spec",
    "read",
    "read_calibration",
    "read_cloud",
    "read_image",
    "read_labels",
    "read_sweeps",
    "read_table",
    "read_trajectory",
    "record",
    "refine_extrinsic",
    "write_cloud",
    "write_labels",
]

_HOMES = {
    "alignment.aligned": "Aligned align",
    "analysis.contract": "check",
    "analysis.diagnosis": "diagnose",
    "importers.dispatch": "import_spec",
    "capture.live": "connect record",
    "clouds.bag": "open_bag",
    "clouds.reading": "read_cloud",
    "clouds.velodyne": "read_sweeps",
    "clouds.writing": "write_cloud",
    "geometry.camera": "Camera",
    "geometry.cloud": "PointCloud",
    "geometry.frames": "FrameTree",
    "geometry.motion": "merge_sweeps",
    "geometry.open3d": "refine_extrinsic",
    "geometry.readers.calibration": "Calibration read_calibration",
    "geometry.readers.trajectories": "read_trajectory",
    "geometry.trajectory": "Trajectory",
    "geometry.transform": "Transform",
    "decode.encoder": "encode",
    "decode.log": "Gap Log Report",
    "decode.table": "Table",
    "logs.reading": "iter_read read read_table",
    "recording.recording": "Recording",
    "recording.statistics": "Statistics",
    "alignment.estimation": "estimate_clock",
    "vision.labels.model": "Labels",
    "vision.labels.boxes3d": "Boxes3D",
    "recording.augment.arrays": "Augment",
    "vision.labels.reading": "read_labels",
    "vision.labels.writing": "write_labels",
    "vision.labels.label_set": "LabelSet",
    "vision.cached": "open_images",
    "spec.loader": "load_spec parse_spec",
    "spec.model": "Spec",
    "vision.images": "read_image",
}


def __getattr__(name: str) -> Any:
    if name in ("torch", "dask"):
        return importlib.import_module(f"sensorio.{name}")
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"sensorio.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'sensorio' has no attribute '{name}'")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
