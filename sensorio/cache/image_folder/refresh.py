"""Hold an image cache against its sources when it is opened. It may be the only copy, so no image is ever dropped."""

from __future__ import annotations

import os
from pathlib import Path

from sensorio.base.errors import FileError, listing, plural, warn
from sensorio.cache.image_folder.build import cache_images
from sensorio.cache.image_folder.format import REBUILD, Json, finished_manifest, records_of
from sensorio.cache.image_folder.sources import Settings, confirmed, find_images, make
from sensorio.cache.revision import DECODER_REVISION


def refresh(cache: Path) -> None:
    """Decode again what has changed in the source folder, if that still has any of the cache's images."""
    manifest = finished_manifest(cache)
    records = records_of(manifest)
    for source in _source_folders(cache, manifest):
        names = find_images(source)[0]
        if not records.keys().isdisjoint(names):
            break
    else:
        return
    settings = Settings.from_json(manifest["settings"])
    changed = [name for name in names if name in records and not confirmed(source, records[name])]
    added = [name for name in names if name not in records]
    is_readable = (make(source, name, settings).pixels is not None for name in added)
    gone = sorted(records.keys() - set(names))
    if changed:
        reason = f"{listing(changed, 3)} changed in {source}"
    elif manifest.get("decoder") != DECODER_REVISION:
        reason = "another release of sensorio decoded it"
    elif any(is_readable):
        reason = f"{source} has new images"
    else:
        reason = ""
    if gone or (changed and any(make(source, name, settings).pixels is None for name in changed)):
        lost = f"{plural(len(gone), 'image')} of it, such as {gone[0]}" if gone else "a readable file for each image"
        if changed:
            raise FileError(f"the cache {cache} is out of date, as {reason}, which no longer has {lost}; {REBUILD}")
        warn(f"the cache {cache} is opened as it is, but {source} no longer has {lost}; to match them, {REBUILD}")
    elif reason:
        try:
            cache_images(source, cache, settings)
        except FileError as error:
            raise FileError(
                f"the cache {cache} is out of date, as {reason}, and updating it failed: {error}"
            ) from error
        warn(f"the cache {cache} was brought up to date, as {reason}")


def _source_folders(cache: Path, manifest: Json) -> list[Path]:
    """Return the places of the source folder that exist."""
    places = manifest.get("source")
    if not isinstance(places, list):
        return []
    folders = [cache.resolve() / place for place in places if isinstance(place, str)]
    return [folder.resolve() for folder in folders if os.path.isdir(folder)]  # noqa: PTH112 - Path.is_dir raises without access.
