"""The names that calibration tools give to lens models, and the layouts of their numbers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sensorio.base.errors import GeometryError, listing
from sensorio.formats.calibration.entries import Entries

_SPELLINGS = {
    "pinhole": "none",
    "radial-tangential": "radial-tangential radtan plumb-bob",
    "rational": "rational rational-polynomial",
    "fisheye": "fisheye equidistant equi",
}
MODELS = {name: model for model, names in _SPELLINGS.items() for name in names.split()}
_COUNTS = {"pinhole": (0,), "radial-tangential": (4, 5), "rational": (8,), "fisheye": (4,)}


def camera_matrix(intrinsics: Iterable[float]) -> NDArray[np.float64]:
    """Return the 3x3 matrix of fx, fy, cx and cy."""
    fx, fy, cx, cy = intrinsics
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], np.float64)


def named_model(entries: Entries, key: str) -> str:
    name = entries.text(key)
    if (model := MODELS.get(name.lower().replace("_", "-"))) is None:
        raise entries.error(key, f"the distortion model '{name}' is not supported; use one of {listing(MODELS)}")
    return model


def lens(model: str, terms: NDArray[np.float64]) -> dict[str, Any]:
    """Return a Camera's `model` and `distortion`. Tools pad the terms with zeros, which are dropped."""
    counts = _COUNTS[model]
    if len(terms) < counts[0] or terms[counts[-1] :].any():
        raise GeometryError(
            f"there are {len(terms)} distortion terms, but the {model} model has {' or '.join(map(str, counts))}; "
            "name the right model, or calibrate again without thin-prism and tilt terms"
        )
    return {"model": model, "distortion": terms[: counts[-1]]}


def stated_lens(entries: Entries, *keys: str) -> dict[str, Any]:
    """Return the lens of a mapping that has `distortion_model`, and the terms under one of `keys`."""
    key = entries.find(*keys)
    terms = entries.numbers(key) if key else np.zeros(0)
    if key and not terms.any() and not entries.text("distortion_model", ""):
        return {}
    # ROS wrote five terms before it named models, and no other model has five.
    unnamed = len(terms) == 5 and "distortion_model" not in entries
    model = "radial-tangential" if unnamed else named_model(entries, "distortion_model")
    if model == "pinhole" and not key:
        return {}
    # Simulators and rectifying drivers name a model and leave its terms empty. A fisheye with none is still no pinhole.
    if key and model != "fisheye" and len(terms) < _COUNTS[model][0] and not terms.any():
        return {}
    with entries.errors_at(entries.need(*keys)):
        return lens(model, terms)
