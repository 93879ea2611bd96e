"""Decode a recording's streams once, and map them from then on."""

from __future__ import annotations

import logging
import zlib
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from sensorio.base.errors import FileError, SensorioError, warn
from sensorio.base.mapped import prefer_scratch
from sensorio.cache.entries import Entry, StreamEntries, prepare
from sensorio.cache.items import KeptImages, Pictures, Recipe, map_images
from sensorio.cache.store import OtherRevisionError, Show, relative_path
from sensorio.files.fingerprint import Fingerprint
from sensorio.recording.cache.building import check_entry, map_stream, warn_again, write_pictures, write_stream
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.files import data_files, dependencies
from sensorio.recording.streams.kinds import open_source
from sensorio.recording.streams.model import Opened
from sensorio.recording.streams.shared import SharedReads


def default_folder(recording: Path) -> Path:
    """Return `drive.cache` for `drive.yaml`."""
    return recording.with_suffix(".cache")


def open_cached(
    sources: Mapping[str, StreamPlan], folder: Path, show: Show | None = None, *, force: bool = False
) -> dict[str, Opened]:
    """Build the entries that are missing or stale, or with `force` all of them, and map them.

    An image stream gets an entry for each input that takes it, when that input is made.
    Without `show`, the logger "sensorio.cache" says what was rebuilt and why.
    """
    folder = Path(folder).absolute()
    prepare(folder)
    prefer_scratch(folder)
    shared = SharedReads()
    fingerprints: dict[Path, Fingerprint] = {}
    warned: set[str] = set()
    opened = {}
    for name, source in sources.items():
        if source.is_labels:  # Labels are small, and are corrected often.
            continue
        if not source.is_local:  # Nothing tells whether it has changed.
            opened[name] = open_source(source, shared)
            continue
        origin = "\n".join(relative_path(path, folder) for path in (source.place.file, source.path))
        entries = StreamEntries(
            folder,
            name,
            origin,
            source.identity(),
            partial(dependencies, source),
            fingerprints,
            check_entry,
            show,
            force,
        )
        entry = None if source.kind == "images" else _stream_entry(source, entries, shared)
        if entry is None or "table" not in entry.stream:
            opened[name] = _with_pictures(source, entries, open_source(source, shared))
        else:
            warn_again(name, entry, warned)
            mapped = map_stream(entry)
            opened[name] = replace(mapped, files=mapped.files.named(data_files(source)))
    return opened


def _stream_entry(source: StreamPlan, entries: StreamEntries, shared: SharedReads) -> Entry | None:
    """Return None if the stream must be read from its source, so that an upgrade locks no read-only cache."""
    try:
        return entries.find_or_build(partial(write_stream, source, shared))
    except FileError as error:
        is_upgrade = isinstance(entries.stale_reason, OtherRevisionError)
        if entries.show or not is_upgrade or not isinstance(error.__cause__, OSError):
            raise
        warn(f"stream '{source.name}' is read from its source, which is slower: {error}")
        return None


def _with_pictures(source: StreamPlan, entries: StreamEntries, opened: Opened) -> Opened:
    """Let the inputs of an image stream ask for their entries."""
    try:
        files = dependencies(source)  # Now, since by then there may be others than those that were opened.
    except SensorioError as error:
        entries.say(f"its images are not cached: {error}", logging.WARNING)
        return opened
    items = opened.items or ()
    time = opened.table.time
    rows = [len(items), None if time is None else zlib.crc32(time.tobytes())]

    def pictures(recipe: Recipe) -> Pictures | None:
        for_input = replace(
            entries,
            suffix=" images",
            origin=f"{entries.origin}\n{recipe.name}",
            settings=entries.settings | recipe.settings | {"rows": rows},
            list_files=lambda: files,
        )
        try:
            entry = for_input.find_or_build(partial(write_pictures, source, items, recipe))
        except FileError as error:
            if entries.show:
                raise
            warn(f"the images of stream '{source.name}' are read from their source, which is slower: {error}")
            return None
        warn_again(source.name, entry, set())
        return map_images(entry.stream["images"], entry.arrays)

    return replace(opened, items=KeptImages(items, pictures))
