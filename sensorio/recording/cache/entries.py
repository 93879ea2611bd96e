"""Decode a recording's streams once, and map them from then on. docs/cache.md describes the format.

An entry is used only if its sources have the content that it was made from, and its own files pass their checks.
Otherwise it is built again, by one process while the others wait.
"""

from __future__ import annotations

import contextlib
import copy
import logging
import os
import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, SensorioError, plural, warn
from sensorio.base.locks import Claim
from sensorio.base.mapped import prefer_scratch
from sensorio.cache.arrays import Json, StaleError, open_arrays
from sensorio.cache.codecs.images import KeptImages, Pictures, Recipe, map_images
from sensorio.cache.revision import DECODER_REVISION
from sensorio.cache.store import CHECKPOINT, MANIFEST, Shelf, prepare, read_document, write_document
from sensorio.files.fingerprint import Inputs, content_key, difference, digest_of
from sensorio.recording.cache.building import (
    Progress,
    Show,
    check_stream,
    map_stream,
    warn_again,
    write_pictures,
    write_stream,
)
from sensorio.recording.streams.files import data_files, locate
from sensorio.recording.streams.open import Opened, Source, open_source

_log = logging.getLogger("sensorio.cache")
_OTHER_DECODER = "another release of sensorio decoded it"
_Write = Callable[..., tuple[Json, dict[str, Json]]]
"""Fills an entry's folder, as `write_stream` does."""


def default_folder(recording: Path) -> Path:
    """Give `drive.cache` for `drive.yaml`."""
    return recording.with_suffix(".cache")


def open_cached(
    sources: Mapping[str, Source], folder: Path, progress: Show | None = None, *, force: bool = False
) -> dict[str, Opened]:
    """Build the entries that are missing or stale, or with `force` all of them, and map them.

    An image stream gets an entry for each input that takes it, when that input is made.
    Without `progress`, the logger "sensorio.cache" says what was rebuilt and why.
    """
    folder = Path(folder).absolute()
    prepare(folder)
    prefer_scratch(folder)
    memo: dict[Any, Any] = {}
    digests: dict[tuple[Any, ...], str] = {}
    said: set[str] = set()
    opened = {}
    for name, source in sources.items():
        if source.labelling:  # Labels are small, and are corrected often.
            continue
        keeper = _Keeper(source, folder, digests, progress, force=force)
        entry = None if source.kind == "images" else keeper.stream_entry(memo)
        if entry is None or "table" not in entry.stream:
            opened[name] = keeper.with_pictures(open_source(source, memo))
        else:
            warn_again(name, entry.stream, said)
            mapped = map_stream(entry.stream, entry.arrays)
            opened[name] = replace(mapped, files=mapped.files.named(data_files(*locate(source))))
    return opened


class _Entry(NamedTuple):
    stream: Json
    arrays: dict[str, Array]

    @property
    def holds_data(self) -> bool:
        """The entry of an image topic only remembers its kind."""
        return "table" in self.stream or "images" in self.stream

    def __str__(self) -> str:
        if images := self.stream.get("images"):
            rows = f"{plural(images['count'], 'image')} of {images['size'][0]}x{images['size'][1]}"
        else:
            rows = plural(self.stream["table"]["rows"], "cloud" if "clouds" in self.stream else "row")
        return f"{rows}, {sum(array.nbytes for array in self.arrays.values()) / 1e6:,.1f} MB"


def _origin(source: Source, folder: Path) -> str:
    """Give the ways from the cache to the recording and to the source, which stay the same when all move together."""
    paths = [os.path.realpath(path) for path in (source.place.file, source.path)]
    with contextlib.suppress(ValueError):  # On Windows there is none between drives.
        paths = [os.path.relpath(path, folder.resolve()) for path in paths]
    return "\n".join(Path(path).as_posix() for path in paths)


class _Keeper:
    """Finds or builds the entry of one stream."""

    def __init__(
        self, source: Source, folder: Path, digests: dict[tuple[Any, ...], str], show: Show | None, *, force: bool
    ) -> None:
        self._source, self._folder, self._digests, self._show, self._force = source, folder, digests, show, force
        self._shelf = Shelf(folder, source.name, _origin(source, folder))
        self._settings, self._files = source.identity(), source.files
        self._why = ""

    def with_pictures(self, opened: Opened) -> Opened:
        """Let the inputs of an image stream ask for their entries."""
        items, time = opened.items or (), opened.table.time
        try:
            files = self._source.files()  # Now, since by then there may be others than those that were opened.
        except SensorioError as error:
            self.say(f"its images are not cached: {error}", logging.WARNING)
            return opened
        rows = [len(items), None if time is None else zlib.crc32(time.tobytes())]

        def pictures(recipe: Recipe) -> Pictures | None:
            name, keeper = self._source.name, copy.copy(self)
            keeper._shelf = Shelf(
                self._folder, f"{name} images", f"{_origin(self._source, self._folder)}\n{recipe.name}"
            )
            keeper._settings, keeper._files = self._settings | recipe.settings | {"rows": rows}, lambda: files
            try:
                entry = keeper.entry(partial(write_pictures, self._source, items, recipe))
            except FileError as error:
                if self._show:
                    raise
                warn(f"the images of stream '{name}' are read from their source, which is slower: {error}")
                return None
            warn_again(name, entry.stream, set())
            return map_images(entry.stream["images"], entry.arrays)

        return replace(opened, items=KeptImages(items, pictures))

    def say(self, text: str, level: int = logging.INFO) -> None:
        if self._show:
            self._show(Progress(self._source.name, text))
        else:
            _log.log(level, "%s: stream '%s': %s", self._folder, self._source.name, text)

    def _step(self, step: Progress) -> None:
        if self._show:
            self._show(step)

    def _inputs(self, earlier: Json | None = None) -> Json:
        return Inputs(self._settings, self._files(), self._digests).describe(
            earlier, lambda done, total: self._step(Progress(self._source.name, "checking", "file", done, total))
        )

    def stream_entry(self, memo: dict[Any, Any]) -> _Entry | None:
        """Return None if the stream must be read from its source, so that an upgrade locks no read-only cache."""
        try:
            return self.entry(partial(write_stream, self._source, memo=memo))
        except FileError as error:
            if self._show or self._why != _OTHER_DECODER or not isinstance(error.__cause__, OSError):
                raise
            warn(f"stream '{self._source.name}' is read from its source, which is slower: {error}")
            return None

    def entry(self, write: _Write) -> _Entry:
        if not self._force and (found := self._find()):
            return found
        try:
            with self._shelf.lock(lambda: self.say("waiting for another process that is building it")):
                return (None if self._force else self._find()) or self._build(write)
        except SensorioError:
            raise
        except OSError as error:
            raise FileError(
                f"cannot build stream '{self._source.name}' in {self._folder}{self._why and f' ({self._why})'}: "
                f"{error.strerror or error}. Choose a folder that can be written and has room, "
                "or pass cache=False in Python"
            ) from error

    def _find(self) -> _Entry | None:
        """Give a sound entry, or else note why the newest is not."""
        self._why = ""
        own = self._shelf.own()
        found = next(filter(None, map(self._try, own)), None)
        if found is None and len(self._shelf.entries()) > len(own):
            others = [path for path in self._shelf.with_key(content_key(self._inputs())) if path not in own]
            found = next(filter(None, map(self._try, others)), None)
        if found and found.holds_data:
            self.say(f"up to date: {found}")
        return found

    def _try(self, path: Path) -> _Entry | None:
        try:
            return self._open(Claim(path))
        except StaleError as error:
            self._why = self._why or str(error)
        except SensorioError:
            raise
        except FileNotFoundError:  # It is unfinished, or has just been removed.
            pass
        except OSError as error:
            raise FileError(f"cannot read the cache entry {path}: {error.strerror or error}") from error
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):  # JSON of another shape than ours.
            self._why = self._why or "its manifest is damaged"
        return None

    def _open(self, claim: Claim) -> _Entry:
        manifest = read_document(claim.folder / MANIFEST)
        if manifest["inputs"].get("decoder") != DECODER_REVISION:
            raise StaleError(_OTHER_DECODER)
        before, inputs = digest_of(manifest), self._inputs(manifest["inputs"])
        if content_key(inputs) != content_key(manifest["inputs"]):
            raise StaleError(difference(manifest["inputs"], inputs))
        arrays = open_arrays(claim, manifest["arrays"])
        check_stream(manifest["stream"], arrays)
        if digest_of(manifest := manifest | {"inputs": inputs}) != before:
            with contextlib.suppress(FileError):  # A read-only cache is checked the slow way each time.
                write_document(claim.folder / MANIFEST, manifest)
        self._shelf.remove_before(claim.folder)
        return _Entry(manifest["stream"], arrays)

    def _build(self, write: _Write) -> _Entry:
        if self._why:
            self.say(f"rebuilding, because {self._why}", logging.WARNING)
        inputs = self._inputs()
        claim = self._shelf.begin(content_key(inputs))
        stream, records = write(claim.folder, show=self._step)
        if content_key(self._inputs(inputs)) != content_key(inputs):
            # A capture that is still running, say. What was read serves this once, and will match no later content.
            inputs["files"] = [own | {"sha256": "", "stamp": None} for own in inputs["files"]]
            self.say("its source changed while it was read, so it will be built again next time", logging.WARNING)
        write_document(claim.folder / MANIFEST, {"inputs": inputs, "stream": stream, "arrays": records})
        (claim.folder / CHECKPOINT).unlink(missing_ok=True)
        self._shelf.remove_before(claim.folder)
        try:
            entry = _Entry(stream, open_arrays(claim, records))
        except StaleError as error:
            raise FileError(f"{claim.folder}: {error} just after it was written; check the disk") from None
        if entry.holds_data:
            self.say(f"built: {entry}")
        return entry
