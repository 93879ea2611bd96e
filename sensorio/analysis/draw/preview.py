"""Draw samples as a model gets them, so that a wrong calibration or a box left behind shows at a glance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sensorio.analysis.draw.colours import INK, Scale, blank, save_png
from sensorio.analysis.draw.labels import with_footprints, with_labels
from sensorio.analysis.draw.points import depth_overlay, from_above
from sensorio.base.arrays import Array
from sensorio.base.atomic import check_output
from sensorio.base.errors import UsageError, printable
from sensorio.base.optional import require
from sensorio.recording.augment.training import chosen_steps
from sensorio.recording.config.splits import TRAIN
from sensorio.recording.inputs.scene.image import View
from sensorio.recording.inputs.scene.scene import Scene
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples, sampler_of
from sensorio.recording.streams.files import dependencies
from sensorio.vision.resize import Resize

Tile = tuple[str, Array]
"""A caption and an RGB picture."""

_SMALLEST, _LARGEST = 220, 480
_GAP, _CAPTION = 8, 20
_SHEET_WIDTH = 1900


def write_preview(
    path: Path, output: Path, count: int, split: str | None, epoch: int, *, augment: bool, force: bool
) -> int:
    """Write a PNG sheet of a recording's samples, and return how many it shows."""
    recording = Recording(path)
    inputs = [file for source in recording.plan.sources.values() for file in dependencies(source)]
    check_output(output, force=force, inputs=inputs)
    samples = drawn_samples(recording, count, split, epoch, augment=augment)
    save_png(sheet(samples), output, force=force)
    return len(samples)


def drawn_samples(
    recording: Recording, count: int, split: str | None = None, epoch: int = 0, *, augment: bool = True
) -> list[tuple[str, list[Tile]]]:
    """Draw samples from all over a split, by default the training one. Too few come again, augmented for later epochs."""
    plan, sampler = recording.plan, sampler_of(recording)
    if not (sampler.scenes and (sampler.scenes.images or sampler.scenes.clouds)):
        raise UsageError(
            f"the sample of {plan.path} has no images or clouds to draw; sensorio report plots its signals"
        )
    splits = None if plan.split and plan.split.by == "recording" else plan.split  # One recording cannot be shared out.
    split = split or (TRAIN if splits and TRAIN in splits.names else None)
    for signal in sampler.signals:  # Signals are not drawn, so they need no statistics.
        signal.normalization = None
    samples = Samples(
        [sampler], [splits], split, None, chosen_steps([recording], None if augment else False), plan.seed
    )
    indices = np.linspace(0, len(samples) - 1, min(count, len(samples))).astype(np.int64).tolist()
    points_of = {name: image.points.name if image.points else None for name, image in sampler.scenes.images.items()}
    drawn = []
    for number in range(count if samples.augmented else len(indices)):
        index = indices[number % len(indices)]
        sample_epoch = epoch + number // len(indices)
        (scene,) = samples.scenes(np.array([index]), sample_epoch)
        title = f"sample {index}, epoch {sample_epoch}" if samples.augmented else f"sample {index}"
        drawn.append((title, scene_tiles(scene, samples.classes, points_of)))
    return drawn


def scene_tiles(scene: Scene, classes: Mapping[str, Sequence[str]], points_of: Mapping[str, str | None]) -> list[Tile]:
    """Draw each camera, with its labels and the points of the cloud input that `points_of` names, and each cloud from above."""
    tiles = []
    for name, views in scene.images.items():
        for index, view in enumerate(views):
            picture, zoom = displayable(view.image)
            matrix = _to_image(view, zoom)
            points = points_of.get(name)
            if matrix is not None and points is not None:
                projected = scene.clouds[points].cloud.xyz @ matrix[:, :3].T + matrix[:, 3]
                ahead = projected[projected[:, 2] > 0]
                dotted = depth_overlay(picture, ahead[:, :2] / ahead[:, 2:], ahead[:, 2], legend=False)
                picture = ((dotted.astype(np.uint16) * 2 + picture) // 3).astype(np.uint8)
            for label_input, labels in scene.labels.items():
                if labels.image == name:
                    zoomed = labels.views[index].warped(zoom, (picture.shape[1], picture.shape[0]))
                    picture = with_labels(
                        picture, zoomed, classes[label_input], matrix if labels.points == points else None
                    )
            caption = f"{name}[{index}]" if len(views) > 1 else name
            tiles.append((caption if view.valid else f"{caption}, not valid", picture))
    height = max((len(picture) for _, picture in tiles), default=_LARGEST)
    for name, lidar in scene.clouds.items():
        picture, to_pixels, width = from_above(lidar.cloud.xyz, height)
        for labels in scene.labels.values():
            if labels.points == name:
                for view_labels in labels.views:
                    picture = with_footprints(picture, view_labels, to_pixels)
        tiles.append((f"{name}: {len(lidar.cloud):,} points, {width:.3g} m across", picture))
    return tiles


def displayable(image: Array) -> tuple[Array, Array]:
    """Return RGB of a size fit for a sheet, and the matrix of that resizing. Depths and other measurements get colours."""
    height, width, channels = image.shape
    factor = min(float(np.clip(height, _SMALLEST, _LARGEST)) / height, 1400 / width)
    resize = Resize.fitting((width, height), (max(1, round(width * factor)), max(1, round(height * factor))), "stretch")
    if image.dtype != np.uint8:
        values = np.where(image[..., 0] == 0, np.nan, image[..., 0]).ravel()
        image = Scale.of(values).colors(values).reshape(height, width, 3)
    elif channels != 3:
        image = np.dstack([image[..., 0]] * 3) if channels < 3 else image[..., :3]
    return resize.apply(np.ascontiguousarray(image)), resize.matrix


def _to_image(view: View, zoom: Array) -> Array | None:
    if view.intrinsics is None or view.lidar_to_camera is None or not view.valid:
        return None
    matrix: Array = zoom @ view.intrinsics @ view.lidar_to_camera[:3]
    return matrix if np.isfinite(matrix).all() else None


def sheet(samples: Sequence[tuple[str, Sequence[Tile]]]) -> Array:
    """Lay out titled samples in rows. One that is wider than the sheet runs on."""
    places = []
    left, top, bottom = _GAP, _GAP, 0
    for title, tiles in samples:
        together = sum(picture.shape[1] + _GAP for _, picture in tiles)
        for index, (caption, picture) in enumerate(tiles):
            if left > _GAP and left + (picture.shape[1] if index else together) > _SHEET_WIDTH:
                left, top = _GAP, bottom + _GAP
            places.append((left, top, caption if index else f"{title}   {caption}", picture))
            left, bottom = left + picture.shape[1] + _GAP, max(bottom, top + _CAPTION + len(picture))
        left += 2 * _GAP
    canvas, pen = blank(max(x + picture.shape[1] for x, *_, picture in places) + _GAP, bottom + _GAP)
    for x, y, caption, picture in places:
        caption = printable(caption)
        while caption and pen.textlength(caption) > picture.shape[1]:
            caption = caption[:-1]
        pen.text((x, y + 2), caption, INK)
        canvas.paste(require("PIL.Image", "vision").fromarray(picture), (x, y + _CAPTION))
    return np.array(canvas)
