"""Build the cache of a folder of images, bring it up to date, or compare it with its sources.

An image is decoded again unless its source has the same content as before and its stored pixels have their checksum. A
journal lists what an unfinished build has done, so it may be killed at any moment.
"""

from __future__ import annotations

import itertools
import json
import os
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.atomic import atomic
from sensorio.base.errors import FileError, SensorioError, UsageError, listing
from sensorio.base.locks import locked
from sensorio.cache.image_folder.format import (
    ARRAY,
    COLUMNS,
    JOURNAL,
    MANIFEST,
    MARK,
    VERSION,
    Json,
    file_of,
    finished_manifest,
    read_manifest,
    records_of,
)
from sensorio.cache.image_folder.sources import (
    Made,
    Settings,
    confirmed,
    find_images,
    in_order,
    make,
    refuse_collisions,
)
from sensorio.cache.image_folder.stores import PARTIAL, GrowingArray, Store, remove_files, write_file
from sensorio.cache.revision import DECODER_REVISION
from sensorio.vision.images import EXTENSIONS

Advance = Callable[[str, int, int], object]
"""Takes what is being done, how many images are through, and their total."""

_ORDERS = {(): "grey", (2,): "grey, alpha", (3,): "RGB", (4,): "RGBA"}


@dataclass
class Outcome:
    """What a run found.

    Attributes:
        count: The images in the cache.
        decoded: How many of those this run decoded.
        differences: Names, by how the cache differed from the sources: "changed", "added", "removed" or "damaged".
        unreadable: The files that are left out, each with the reason.
        others: How many files are no images, by extension.
    """

    count: int = 0
    decoded: int = 0
    differences: dict[str, list[str]] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    others: Counter[str] = field(default_factory=Counter)

    def note(self, how: str, name: str) -> None:
        self.differences.setdefault(how, []).append(name)


def _silent(*_: object) -> None:
    """Show no progress."""


def _ways_to(folder: Path, output: Path) -> list[str]:
    """Return the source's path from the cache, which holds if both move, and its absolute one, if the cache moves alone."""
    ways = [str(folder.resolve())]
    with suppress(ValueError):  # On Windows there is none between drives.
        ways.insert(0, os.path.relpath(folder.resolve(), output.resolve()))
    return [Path(way).as_posix() for way in ways]


def cache_images(
    folder: Path, output: Path, settings: Settings, advance: Advance = _silent, *, force: bool = False
) -> Outcome:
    """Make `output` the cache of the images in `folder` and below. With `force`, nothing in it is used again."""
    names, others = find_images(folder)
    if not names:
        raise FileError(f"{folder} has no images; they are the files that end in {listing(EXTENSIONS)}")
    refuse_collisions(folder, names)
    try:
        output.mkdir(parents=True, exist_ok=True)
        is_used = any(not own.name.startswith(".") and own.name != "lost+found" for own in output.iterdir())
        if is_used and not (output / JOURNAL).exists() and not _manifest_in(output):
            raise FileError(f"{output} holds other files and is no image cache; choose a new or empty folder")
        with locked(output / ".lock", lambda: advance("waiting for another build", 0, len(names))):
            return _Build(folder, output, settings, names, Outcome(others=others), force=force).run(advance)
    except SensorioError:
        raise
    except OSError as error:
        reason = "it is a file" if output.is_file() else error.strerror or error
        raise FileError(
            f"cannot write the cache {output}: {reason}; choose a folder that can be written and has room"
        ) from error


def _manifest_in(output: Path) -> Json | None:
    return read_manifest(output) if (output / MANIFEST).exists() else None


def _read_journal(path: Path) -> list[Json]:
    """Give the heading and the records, up to a line that was cut off."""
    lines: list[Json] = []
    with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
        for line in file:
            lines.append(json.loads(line))
    return lines


class _Build:
    def __init__(
        self, folder: Path, output: Path, settings: Settings, names: list[str], outcome: Outcome, *, force: bool
    ) -> None:
        self._folder, self._output, self._settings, self._names, self._outcome = (
            folder,
            output,
            settings,
            names,
            outcome,
        )
        manifest = self._manifest = _manifest_in(output)
        heading, *begun = _read_journal(output / JOURNAL) or [{}]
        wanted = {MARK: VERSION, "decoder": DECODER_REVISION, "settings": settings.as_json()}
        self._old = records_of(manifest) if manifest and not force and wanted.items() <= manifest.items() else {}
        if manifest and manifest.get("decoder") != DECODER_REVISION:
            outcome.differences["decoded by another release"] = manifest["names"]
        for key, value in settings.as_json().items():
            if manifest and manifest["settings"].get(key) != value:
                outcome.note("changed in the settings", key)
        self._begun = begun if not force and wanted.items() <= heading.items() else []
        self._store = Store(output, manifest, per_file=settings.per_file)
        # Every file that a build may have written is listed first, so that only those are ever removed.
        files = {*heading.get("files", ()), *(_files(manifest["settings"], manifest["names"]) if manifest else ())}
        self._heading: Json = wanted | {"files": sorted(files | _files(settings.as_json(), names))}
        self._kinds: set[tuple[tuple[int, ...], str]] = set()

    def run(self, advance: Advance) -> Outcome:
        kept = self._survey(advance)
        was_finished = not (self._output / JOURNAL).exists()
        is_same = was_finished and list(kept) == list(self._old)
        rest = (make(self._folder, name, self._settings) for name in self._names if name not in kept)
        failed = [
            made.record for made in itertools.takewhile(lambda made: made.pixels is None, rest if is_same else ())
        ]
        if kept and is_same and len(kept) + len(failed) == len(self._names):
            self._finish([*kept.values(), *failed])
        else:
            try:
                with ExitStack() as stack:
                    array = (
                        None if self._settings.per_file else stack.enter_context(closing(GrowingArray(self._output)))
                    )
                    self._finish(self._fill(kept, array, advance))
            except UsageError:  # The images do not fit one array. A cache that was there has not been touched.
                remove_files(self._output, [PARTIAL, JOURNAL] if was_finished else [])
                raise
        for name in self._names if self._old else ():
            if name not in self._old and name not in self._outcome.unreadable:
                self._outcome.note("added", name)
        for name in sorted(self._old.keys() - set(self._names)):
            self._outcome.note("removed", name)
        return self._outcome

    def _survey(self, advance: Advance) -> dict[str, Json]:
        """Give the records of the images whose stored pixels still serve."""
        known = self._old | ({own["name"]: own for own in self._begun} if self._settings.per_file else {})
        records = [known[name] for name in self._names if "crc32" in known.get(name, ())]

        def check(record: Json) -> tuple[Json | None, Array | None]:
            now = confirmed(self._folder, record)
            return now, None if now is None else self._store.get(now)

        kept = {}
        for done, (record, (now, pixels)) in enumerate(zip(records, in_order(check, records), strict=True), 1):
            if now is None or pixels is None:
                self._outcome.note("changed" if now is None else "damaged", record["name"])
            else:
                kept[record["name"]] = now
                self._kinds.add((pixels.shape, pixels.dtype.name))
            advance("checking", done, len(records))
        return kept

    def _resume(self, array: GrowingArray) -> list[Json]:
        """Give the first records of the journal, as far as the sources and the array still agree with them."""
        records: list[Json] = []
        for name, record in zip(self._names, self._begun, strict=False):
            if record["name"] != name:
                break
            if "error" in record:
                again = make(self._folder, name, self._settings)
                now = again.record if again.pixels is None else None
            else:
                now = confirmed(self._folder, record)
            if now is None:
                break
            records.append(now)
        places = [place for place, record in enumerate(records) if "error" not in record]
        return records[: [*places, len(records)][array.resume([records[place] for place in places])]]

    def _fill(self, kept: dict[str, Json], array: GrowingArray | None, advance: Advance) -> list[Json]:
        records = self._resume(array) if array else list(kept.values())
        done = {record["name"] for record in records}
        with atomic(self._output / JOURNAL) as scratch:
            scratch.write_text("".join(f"{json.dumps(line)}\n" for line in [self._heading, *records]), "ascii")
        if array is None:  # First, since `A.npy` may be the same file as the new `a.npy`.
            remove_files(self._output, set(self._heading["files"]) - set(map(file_of, self._names)))

        def fetch(name: str) -> tuple[Made, bool]:
            if name in kept and (pixels := self._store.get(kept[name])) is not None:
                return Made(kept[name], pixels), False
            made = make(self._folder, name, self._settings)
            if array is None and made.pixels is not None:
                write_file(self._output, name, made.pixels)
            return made, made.pixels is not None

        results = in_order(fetch, (name for name in self._names if name not in done))
        with (self._output / JOURNAL).open("ab", buffering=0) as journal, closing(results):
            for (record, pixels), is_decoded in results:
                if pixels is not None:
                    self._kinds.add((pixels.shape, pixels.dtype.name))
                    if array:
                        array.append(record["name"], pixels)
                journal.write(f"{json.dumps(record)}\n".encode())
                records.append(record)
                self._outcome.decoded += is_decoded
                advance("caching", len(records), len(self._names))
        if all("error" in record for record in records):
            first = records[0]
            raise FileError(f"no image in {self._folder} can be read. The first is {first['name']}: {first['error']}")
        self._store.close()
        if array:
            self._kinds = {array.finish()}
        return records

    def _finish(self, records: list[Json]) -> None:
        by_name = {record["name"]: record for record in records}
        images = [by_name[name] for name in self._names if "error" not in by_name[name]]
        self._outcome.count = len(images)
        self._outcome.unreadable = {record["name"]: record["error"] for record in records if "error" in record}
        manifest: Json = _describe(self._settings, self._kinds) | {"unreadable": self._outcome.unreadable}
        manifest["source"] = _ways_to(self._folder, self._output)
        manifest |= {plural: [record[key] for record in images] for key, plural in COLUMNS.items()}
        if manifest != self._manifest:
            with atomic(self._output / MANIFEST) as scratch:
                lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in manifest.items())
                scratch.write_text(f"{{\n{lines}\n}}\n", "ascii")
        spare = set(self._heading["files"]) - _files(manifest["settings"], manifest["names"])
        remove_files(self._output, [*spare, PARTIAL, JOURNAL])


def _files(settings: Json, names: list[str]) -> set[str]:
    return set(map(file_of, names)) if settings["per_file"] else {ARRAY}


def _describe(settings: Settings, kinds: set[tuple[tuple[int, ...], str]]) -> Json:
    """What differs from image to image, as it may with one file each, is None."""

    def common(fact: Callable[[tuple[int, ...], str], Any]) -> Any:
        first, *others = itertools.starmap(fact, kinds)
        return first if all(other == first for other in others) else None

    return {
        MARK: VERSION,
        "decoder": DECODER_REVISION,
        "settings": settings.as_json(),
        "size": common(lambda shape, _: [shape[1], shape[0]]),
        "fit": settings.fit if settings.size else None,
        "channel_order": common(lambda shape, _: "stored" if settings.mode == "raw" else _ORDERS[shape[2:]]),
        "layout": common(lambda shape, _: "N" * (not settings.per_file) + "HWC"[: len(shape)]),
        "shape": common(lambda shape, _: list(shape)),
        "dtype": common(lambda _, dtype: dtype),
    }


def verify_images(folder: Path, output: Path, asked: Json, advance: Advance = _silent) -> Outcome:
    """Decode every source again, and compare. `asked` has the settings that the cache must have. Nothing is written."""
    manifest = finished_manifest(output)
    settings, records = Settings.from_json(manifest["settings"]), records_of(manifest)
    stored = vars(settings)
    if wrong := [f"{key} {stored[key]}, not {value}" for key, value in asked.items() if stored[key] != value]:
        raise UsageError(f"the cache {output} has {listing(wrong)}; build it again, or leave that option out")
    names, others = find_images(folder)
    store, outcome = Store(output, manifest, per_file=settings.per_file), Outcome(len(records), others=others)

    def compare(name: str) -> tuple[str, Json]:
        record, pixels = make(folder, name, settings)
        if name not in records:
            return "" if pixels is None else "added", record
        if (found := store.get(records[name])) is None:
            return "damaged", record
        is_same = pixels is not None and found.dtype == pixels.dtype and np.array_equal(found, pixels, equal_nan=True)
        return "" if is_same and record["size"] == records[name]["size"] else "changed", record

    for done, (how, record) in enumerate(in_order(compare, names), 1):
        if how:
            outcome.note(how, record["name"])
        if "error" in record:
            outcome.unreadable[record["name"]] = record["error"]
        advance("comparing", done, len(names))
    for name in sorted(records.keys() - set(names)):
        outcome.note("removed", name)
    return outcome
