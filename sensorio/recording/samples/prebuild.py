"""Build all that a recording's cache can hold, ahead of its use."""

from __future__ import annotations

from pathlib import Path

from sensorio.cache.store import Progress, Show
from sensorio.recording.assembly import Assembly
from sensorio.recording.cache.entries import open_cached
from sensorio.recording.config.file import load_recording
from sensorio.recording.samples.sampler import Sampler
from sensorio.recording.streams.kinds import with_labels


def cache_recording(path: Path, show: Show, *, data: Path | None, folder: Path, force: bool) -> None:
    """Images are cached as the sample's inputs take them, which making those inputs does."""
    plan = load_recording(path, data)
    opened = open_cached(plan.sources, folder, show, force=force)
    images = [name for name, stream in opened.items() if stream.kind == "images"]
    taken = {name for entry in plan.sample.inputs.values() for name in entry.streams} if plan.sample else set()
    for name in images:
        if name not in taken:
            show(Progress(name, "no input of the sample takes its images, so they are not cached"))
    if taken.intersection(images):
        Sampler.of_recording(Assembly(plan, with_labels(plan.sources, opened)))
