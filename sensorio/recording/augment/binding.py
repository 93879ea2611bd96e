"""Choose the inputs that each step changes, and refuse steps that would make a sample say something false."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sensorio.base.errors import listing, suggest
from sensorio.config.convert import Reader
from sensorio.recording.augment.steps import CLOUD_MOVES, GEOMETRIC, MIXES, Step

_BEARING = re.compile(r"(azimuth|elevation)(_?(angle|deg|rad))?", re.IGNORECASE)


@dataclass(frozen=True)
class Part:
    """What augmentation must know of an input.

    Attributes:
        kind: "image", "cloud", "signal" or "labels".
        frames: The frame of a cloud, or those of an image's calibrated cameras.
        blends: Values between an image's own mean something, as they do not in depths and masks.
        colours: It is an 8-bit grey or RGB picture.
        distorted: The sample carries distortion terms for it.
        projects: The sample carries the matrices that put a cloud on it.
        vectors: As in `PointCloud`, those of a cloud's that the input has.
        split_vectors: Those that it has only a part of.
        channels: Of a signal or a cloud.
        measured: A signal has floats that are no codes.
        timed: A signal is matched by time.
        single: Labels give one class id for a whole image, which leaves no room for those of a mix.
        loose: Labels are not those of an image input.
    """

    kind: str
    target: bool = False
    frames: tuple[str, ...] = ()
    blends: bool = False
    colours: bool = False
    distorted: bool = False
    projects: bool = False
    vectors: tuple[str | tuple[str, ...], ...] = ()
    split_vectors: tuple[tuple[str, ...], ...] = ()
    channels: tuple[str, ...] = ()
    measured: bool = False
    timed: bool = False
    single: bool = False
    loose: bool = False

    def apart_from(self, other: Part) -> bool:
        """Say whether two image inputs are known to show different cameras."""
        return bool(self.frames and other.frames) and set(self.frames).isdisjoint(other.frames)


Parts = Mapping[str, Part]


def bind(steps: Sequence[Step], parts: Parts) -> tuple[Step, ...]:
    """Give the steps with their `inputs` filled in.

    Raises:
        SpecError: For all steps that do not suit these inputs.
    """
    reader, bound = Reader(), list[Step]()
    for step in steps:
        with reader.collecting():
            own = replace(step, inputs=_inputs(step, parts))
            if step.name in MIXES:
                _check_mix(own, parts, bound)
            elif step.name in GEOMETRIC:
                _check_geometry(own, parts)
            elif step.name in CLOUD_MOVES:
                _check_move(own, parts)
            elif step.name == "noise":
                _check_noise(own, parts)
            bound.append(own)
    reader.finish()
    return tuple(bound)


def _suits(step: Step, part: Part) -> tuple[bool, str]:
    """Say whether a step can change an input, and what it is for."""
    if step.name in (*GEOMETRIC, *MIXES, "drop_boxes"):
        return part.kind == "image", "images"
    if step.name in (*CLOUD_MOVES, "cloud_crop"):
        return part.kind == "cloud", "clouds"
    suits, what = {
        "hsv": (part.colours, "8-bit grey or RGB pictures"),
        "erase": (part.blends or (part.kind == "image" and bool(step.inputs)), "pictures"),
        "point_dropout": (part.kind == "cloud", "clouds"),
        "noise": (part.measured, "signals of measurements, with a float dtype,"),
        "time_shift": (part.timed, "signals, matched by time,"),
        "sensor_dropout": (part.kind != "labels", "signals, clouds and images"),
    }[step.name]
    return suits and not part.target, f"{what} that are not targets"


def _inputs(step: Step, parts: Parts) -> tuple[str, ...]:
    suited = tuple(name for name, part in parts.items() if _suits(step, part)[0])
    what = _suits(step, Part(""))[1]
    for name in step.inputs:
        if name not in parts:
            raise step.refusal(f"names '{name}', which is no input; {suggest(name, suited or parts)}")
        if name not in suited:
            raise step.refusal(f"is for {what}, and '{name}' is not one; remove it from 'inputs'")
    if not suited:
        clouds = any(part.kind == "cloud" for part in parts.values())
        advice = f"write cloud_{step.name}" if clouds and step.name in GEOMETRIC[:4] else "remove the step"
        raise step.refusal(f"is for {what}, and the sample has none; {advice}")
    return step.inputs or suited


def _check_geometry(step: Step, parts: Parts) -> None:
    for name in step.inputs:
        if step.name == "rotate" and parts[name].distorted:
            raise step.refusal(
                f"would turn '{name}' away from the axes of its distortion terms; remove undistort: false, or the step"
            )
        for other, part in parts.items():
            if part.kind == "image" and other not in step.inputs and not part.apart_from(parts[name]):
                raise step.refusal(
                    f"would move '{name}' and not '{other}', which may show the same camera; add it to 'inputs'"
                )


def _check_mix(step: Step, parts: Parts, earlier: Sequence[Step]) -> None:
    if any(own.name == step.name for own in earlier):
        raise step.refusal("is listed twice; keep one")
    if calibrated := [name for name, part in parts.items() if part.kind == "image" and part.frames]:
        raise step.refusal(
            f"joins the pictures of several samples, which no calibration describes, and '{calibrated[0]}' uses "
            "calibration; remove the step, or give that input calibrated: false"
        )
    if others := [name for name, part in parts.items() if part.kind in ("cloud", "signal") or part.loose]:
        raise step.refusal(
            f"joins the pictures of several samples, and {listing(map(repr, others))} would describe only one of them; "
            "remove the step, or keep only images and their labels"
        )
    for name in (name for name, part in parts.items() if part.single):
        raise step.refusal(f"gives an image several classes; give '{name}' weights: true to get the share of each")
    if step.name == "mixup" and (exact := [name for name in step.inputs if not parts[name].blends]):
        raise step.refusal(f"would average '{exact[0]}', which is a target or holds measurements; use mosaic")


def _check_move(step: Step, parts: Parts) -> None:
    if len(frames := {frame for name in step.inputs for frame in parts[name].frames}) > 1:
        raise step.refusal(
            f"moves all clouds together, and they are in {listing(sorted(frames))}; give them the same 'to_frame'"
        )
    for name in step.inputs:
        stale = [channel for channel in parts[name].channels if _BEARING.fullmatch(channel)]
        if step.name == "cloud_scale":
            stale = []
        elif step.options.get("axis") == "z" or step.options.get("negate") in ("x", "y"):
            stale = [channel for channel in stale if channel.lower().startswith("azimuth")]
        if stale:
            raise step.refusal(
                f"would leave {listing(stale)} of '{name}' pointing the old way; give it 'columns' without that"
            )
        for vector in parts[name].split_vectors:
            raise step.refusal(
                f"turns {listing(vector)} together, and '{name}' has only some of them; give it all as 'columns', or none"
            )


def _check_noise(step: Step, parts: Parts) -> None:
    for name in step.inputs:
        if len(step["std"]) not in (1, len(parts[name].channels)):
            raise step.refusal(
                f"has {len(step['std'])} numbers as 'std'; give one, or one for each channel of '{name}': "
                f"{listing(parts[name].channels)}"
            )
