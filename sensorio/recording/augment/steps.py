"""Read the list of augmentation steps, and draw their random numbers. Nothing here knows a sample's inputs.

Each number is a function of a key and a counter, so that no sample depends on which others were made.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import Place, SpecError, UsageError, listing, suggest
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Node, Pairs, Text, from_python
from sensorio.recording.config.values import plain
from sensorio.recording.inputs.scene import options as option
from sensorio.spec.messages import NEVER

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = ((np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)), (np.uint64(27), np.uint64(0x94D049BB133111EB)))


Convert: TypeAlias = Callable[[Node, str], Any]
StepsLike: TypeAlias = Sequence[str | Mapping[str, Any]] | Mapping[str, Any]

WARPS = ("scale", "crop", "flip", "rotate")
GEOMETRIC = (*WARPS, "letterbox")
MIXES = ("mosaic", "mixup")
CLOUD_MOVES = ("cloud_rotate", "cloud_flip", "cloud_scale")


@dataclass(frozen=True)
class Step:
    """One entry of the list.

    Attributes:
        number: Its place in the list, which its random numbers depend on.
        p: The chance that it is applied to a sample.
        inputs: Those that it changes. Empty stands for all that it suits, until the step is bound to a sample's inputs.
    """

    name: str
    number: int
    options: dict[str, Any]
    p: float
    epochs: range
    inputs: tuple[str, ...]
    place: Place = field(compare=False)

    def __getitem__(self, key: str) -> Any:
        return self.options[key]

    def refusal(self, why: str) -> SpecError:
        return SpecError.at(self.place, f"the augmentation '{self.name}' {why}")


def _span(convert: Convert, alone: Callable[[Any], tuple[Any, Any]] | None = lambda value: (value, value)) -> Convert:
    """Read `[low, high]`, or one value, which `alone` makes a range of."""

    def span(node: Node, what: str) -> tuple[Any, Any]:
        values = [convert(end, what) for end in read.items(node, what)]
        if isinstance(node, Text) and alone:
            return alone(values[0])
        if len(values) != 2 or values[0] > values[1]:
            raise SpecError.at(node.place, f"{what} is a range; write [lowest, highest]")
        return values[0], values[1]

    return span


def _either_way(value: float) -> tuple[float, float]:
    return -abs(value), abs(value)


def _deviations(node: Node, what: str) -> tuple[float, ...]:
    return tuple(option.number(0)(number, what) for number in read.items(node, what))


@dataclass(frozen=True)
class _Needed:
    example: str


_SHARE, _PART = option.number(0, 1), option.number(0, 1, above=True)
_FACTORS, _DEGREES = _span(option.number(0.01, 100)), _span(option.number(-360, 360), _either_way)
_EXTENT = _span(option.number(-np.inf), None)
_AXIS = read.choice("x", "y", "z")

_OPTIONS: dict[str, dict[str, tuple[Convert, Any]]] = {
    "letterbox": {"size": (option.size, _Needed("640x640"))},
    "scale": {"factor": (_FACTORS, (0.8, 1.2)), "shift": (_SHARE, 0.0)},
    "crop": {"size": (option.size, None), "area": (_span(_PART), None), "ratio": (_FACTORS, (1.0, 1.0))},
    "flip": {"direction": (read.choice("horizontal", "vertical"), "horizontal"), "negate": (_AXIS, None)},
    "rotate": {"degrees": (_DEGREES, (-5.0, 5.0))},
    "hsv": {"hue": (option.number(0, 180), 5.0), "saturation": (_SHARE, 0.4), "value": (_SHARE, 0.3)},
    "erase": {"area": (_span(_PART), (0.02, 0.2)), "ratio": (_FACTORS, (0.3, 3.3))},
    "mosaic": {"centre": (_span(option.number(0.05, 0.95)), (0.3, 0.7))},
    "mixup": {"alpha": (option.number(0, above=True), 1.0)},
    "drop_boxes": {"min_size": (option.number(0), 2.0), "min_visible": (_SHARE, 0.25)},
    "cloud_rotate": {"degrees": (_DEGREES, (-45.0, 45.0)), "axis": (_AXIS, "z")},
    "cloud_flip": {"negate": (_AXIS, "y")},
    "cloud_scale": {"factor": (_FACTORS, (0.95, 1.05))},
    "cloud_crop": dict.fromkeys(("x", "y", "z", "range"), (_EXTENT, None)),
    "point_dropout": {"share": (_span(_SHARE), (0.0, 0.2))},
    "noise": {"std": (_deviations, _Needed("0.01, in the unit of the columns"))},
    "time_shift": {"by": (_span(read.duration, lambda value: (abs(value), None)), _Needed("20ms"))},
    "sensor_dropout": {},
}
_CHANCES = {"flip": 0.5, "cloud_flip": 0.5, "erase": 0.5, "sensor_dropout": 0.1}
BOX_LIMITS = {key: default for key, (_, default) in _OPTIONS["drop_boxes"].items()}


def load_steps(reader: ConfigReader, node: Node) -> tuple[Step, ...]:
    """Read a list whose entries are a step's name, or that with its options. Mistakes go to `reader`."""
    steps: list[Step] = []
    if isinstance(node, Text) and not node.text:
        return ()
    for entry in read.items(node, "'augment'"):
        with reader.collecting():
            if not isinstance(entry, Pairs):
                name = read.text(entry, "an augmentation step")
                entry = Pairs(entry.place, {name: Text(entry.place, "")}, {name: entry.place})
            for name, options in entry.values.items():
                steps.append(_step(reader, name, len(steps), entry.places[name], options))
    return tuple(steps)


def steps_of(given: StepsLike) -> tuple[Step, ...]:
    """Read steps that are written in Python, as lists and dicts."""
    if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
        raise UsageError(f"augment is {given!r}; give a list of steps, such as ['hsv', {{'flip': {{'p': 0.5}}}}]")
    reader = ConfigReader()
    steps = load_steps(reader, from_python(plain(given, keep_none=True), Place("augment")))
    reader.finish()
    return steps


def _step(reader: ConfigReader, name: str, number: int, place: Place, node: Node) -> Step:
    if name not in _OPTIONS:
        misplaced = name in ("p", "epochs", "inputs") or any(name in keys for keys in _OPTIONS.values())
        advice = "an option goes inside its step, as in flip: {p: 0.5}" if misplaced else suggest(name, _OPTIONS)
        raise SpecError.at(place, f"there is no augmentation '{name}'; {advice}")
    given = Pairs(place) if isinstance(node, Text) and not node.text else node
    section = reader.section(given, f"the augmentation '{name}'", (*_OPTIONS[name], "p", "epochs", "inputs"))
    options = {
        key: section.need(key, convert, default.example)
        if isinstance(default, _Needed)
        else section.get(key, convert, default)
        for key, (convert, default) in _OPTIONS[name].items()
    }
    _check(name, section)
    return Step(
        name,
        number,
        options,
        section.get("p", _SHARE, _CHANCES.get(name, 1.0)),
        section.get("epochs", functools.partial(_epochs, reader), range(NEVER)),
        section.get("inputs", _names, ()),
        place,
    )


def _check(name: str, section: Section) -> None:
    if "size" in section and "size" in _OPTIONS[name]:
        section.refuse(["p"], "it sets the size of the images, and all of a batch need the same")
    if name == "drop_boxes":
        section.refuse(["p", "inputs"], "it sets the limits for all steps")
    if name in (*MIXES, *CLOUD_MOVES):
        section.refuse(["inputs"], f"all {'images' if name in MIXES else 'clouds'} of a sample change together")
    if name == "crop" and "area" not in section:
        section.refuse(["ratio"], "it has no 'area'")
    needs = {"crop": ("size", "area"), "cloud_crop": tuple(_OPTIONS["cloud_crop"])}.get(name)
    if needs and not any(key in section for key in needs):
        example = "area: [0.5, 1]" if name == "crop" else "range: [0, 50]"
        raise SpecError.at(section.pairs.place, f"{section.what} needs one of {listing(needs)}; add {example}")


def _names(node: Node, what: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(read.text(name, what) for name in read.items(node, what)))
    if not names:
        raise SpecError.at(node.place, f"{what} is empty; name an input, or remove it")
    return names


def _epochs(reader: ConfigReader, node: Node, what: str) -> range:
    if not isinstance(node, Pairs):
        raise SpecError.at(node.place, f"write {what} as {{from: 5, until: 90}}, which is epochs 5 to 89")
    section = reader.section(node, what, ("from", "until"))
    whole = read.between(0, NEVER)
    epochs = range(section.get("from", whole, 0), section.get("until", whole, NEVER))
    if not epochs:
        raise SpecError.at(node.place, f"{what} holds no epoch; 'until' is the first one without the step")
    return epochs


def whole_number(value: object, what: str) -> int:
    """Check a seed, an epoch or an index."""
    if not isinstance(value, int | np.integer) or not 0 <= value < 2**63:
        raise UsageError(f"{what} is {value!r}; give a whole number from 0")
    return int(value)


def _scrambled(values: Array) -> Array:
    """Scramble uint64 in place, as SplitMix64 does."""
    for shift, factor in _ROUNDS:
        values ^= values >> shift
        values *= factor
    values ^= values >> np.uint64(31)
    return values


def branch(keys: Array, part: int | str | Array) -> Array:
    """Return other keys for each `part`, whose numbers are unrelated to those of `keys`."""
    part = zlib.crc32(part.encode(errors="replace")) if isinstance(part, str) else part
    return _scrambled(_scrambled(keys + _STRIDE) ^ np.asarray(part).astype(np.uint64))


def sample_keys(seed: int, epoch: int, indices: Array) -> Array:
    return branch(branch(np.array([seed], np.uint64), epoch), indices)


def _bits(keys: Array, count: int) -> Array:
    return _scrambled(keys[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _STRIDE)


def uniforms(keys: Array, count: int) -> Array:
    """Return (key, count) from 0 up to 1."""
    return np.asarray((_bits(keys, count) >> np.uint64(11)) * 2.0**-53)


def normals(keys: Array, count: int) -> Array:
    """Return (key, count) float32 of mean 0 and deviation 1, by Box and Muller's method."""
    halves = _bits(keys, (count + 1) // 2).view(np.uint32)
    radii = np.sqrt(-2 * np.log((halves[:, ::2].astype(np.float32) + 0.5) * np.float32(2.0**-32)))
    angles = halves[:, 1::2].astype(np.float32) * np.float32(2 * np.pi / 2**32)
    return np.hstack([radii * np.cos(angles), radii * np.sin(angles)])[:, :count]


def between(span: tuple[float, float], share: float) -> float:
    return span[0] + (span[1] - span[0]) * share


def between_ratios(span: tuple[float, float], share: float) -> float:
    """Make a ratio as likely as its inverse."""
    return float(span[0] * (span[1] / span[0]) ** share)
