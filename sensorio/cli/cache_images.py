"""`sensorio cache` for a folder of images."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import typer

from sensorio.base.errors import UsageError, listing, plural
from sensorio.cli.running import running
from sensorio.cli.terminal import say
from sensorio.logs.locations import Location, is_url
from sensorio.recording.cache_building import Progress, Show
from sensorio.vision.cache_sources import Settings
from sensorio.vision.caching import Outcome, cache_images, verify_images
from sensorio.vision.resizing import parse_size


def cache_folder(
    images: Location,
    output: Path,
    given: dict[str, Any],
    show: Show,
    *,
    force: bool,
    verify: bool,
    scheduler: str | None,
) -> None:
    """`given` has the options of `Settings` that were typed."""
    if force and verify:
        raise UsageError("--verify builds nothing, so it cannot go with --force; run one after the other")
    if "size" in given:
        given["size"] = parse_size(given["size"], "--size")
    folder, target = images.name, output if scheduler is None else output.absolute()

    def build(path: Path, show: Show) -> Outcome:
        def advance(text: str, done: int, total: int) -> None:
            show(Progress(folder, text, "image", done, total))

        if verify:
            return verify_images(path, target, given, advance)
        return cache_images(path, target, Settings(**given), advance, force=force)

    with running(scheduler, [(build, images)]) as [result]:
        outcome = result(show)
    if others := outcome.others:
        say(f"Passed over as no images: {listing((f'{count:,} {kind}' for kind, count in others.most_common()), 8)}")
    for name, reason in outcome.unreadable.items():
        where = f"{folder.rstrip('/')}/{name}" if is_url(folder) else Path(folder, name)
        say(f"{where} cannot be read: {reason}", "warning")
    for how, names in outcome.differences.items():
        say(f"{len(names):,} {how}: {listing(names, 20 if verify else 5)}", "error" if verify else "")
    held = plural(outcome.count, "image")
    if outcome.unreadable:
        held += f", without {plural(len(outcome.unreadable), 'unreadable file')}"
    if not verify:
        work = f"{outcome.decoded:,} decoded now" if outcome.decoded or outcome.differences else "up to date"
        say(f"The cache of {folder} is ready in {output}: {held}; {work}")
    elif outcome.differences:
        say(f"The cache {output} differs from {folder}; build it again with the options that it was made with", "error")
        raise typer.Exit(1)
    else:
        say(f"The cache {output} matches {folder}: {held}")
