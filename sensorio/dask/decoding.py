"""`sensorio decode` on a cluster. Workers decode into a work folder beside the output, and the command joins the pieces.

An input's pieces are named by a digest of all that they depend on. A note, written last, says that they are complete.
"""

from __future__ import annotations

import contextlib
import json
import os
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dask.delayed import delayed

from sensorio.base.atomic import atomic
from sensorio.base.errors import DecodeError, FileError, SensorioError, listing, plural
from sensorio.base.locks import try_lock
from sensorio.cache.arrays import Json
from sensorio.config.nodes import to_python
from sensorio.dask.cluster import connect, result_of
from sensorio.dask.links import constant, links_of, with_ends
from sensorio.dask.pieces import BLOCKSIZE, Verdict, split
from sensorio.dask.stored import VERSION, read_piece, stamp_of, write_piece
from sensorio.files.fingerprint import digest_of
from sensorio.files.locations import Location
from sensorio.formats.job import Job
from sensorio.spec.model import Spec
from sensorio.table.log import Log

Say = Callable[[str, str], object]
"""Takes a sentence, and "error", "warning" or nothing."""

_OUTPUT, _LOCK = "output.json", "lock"


class Batch(contextlib.ExitStack):
    """The inputs of one output. From `run` until it is closed, no other run may use the work folder."""

    def __init__(self, inputs: list[Location], job: Job, output: Path, release: str) -> None:
        """`release` is the version of sensorio, since another may decode differently."""
        super().__init__()
        self._release = release
        self._inputs, self._job, self._output = inputs, job.portable(), output.resolve()
        self._folder = self._output.with_name(f".{self._output.name}.sensorio")
        self._keys: dict[int, str] = {}
        self._notes: dict[int, Json] = {}

    @property
    def failed(self) -> bool:
        return len(self._notes) < len(self._inputs)

    def made_output(self) -> bool:
        """Tell whether the output is still as an earlier run left it, so that replacing it loses nobody's work."""
        note = _read_note(self._folder / _OUTPUT)
        return bool(note) and all(stamp_of(self._output / name) == stamp for name, stamp in note["files"].items())

    def run(self, address: str, say: Say, *, strict: bool) -> None:
        """Decode the inputs that are not done, and report each that is damaged or bad. Raise if all are bad."""
        with connect(address) as client:
            self._claim()
            self._job = with_ends(self._inputs, self._job)
            links = client.compute(links_of(self._inputs, self._job))
            settings, futures, errors = self._settings(), {}, {}
            for number, location in enumerate(self._inputs):
                try:
                    stamp, link = location.stamp() or os.urandom(8).hex(), result_of(links[number], location.name)
                    key = digest_of([settings, location.name, location.path, stamp, link.digest()])
                except SensorioError as error:
                    errors[number] = error
                    continue
                key = self._keys[number] = key[:32]
                if key not in futures and not self._done(key):
                    write = partial(write_piece, self._folder / key)
                    pieces, verdict = split(location, self._job, BLOCKSIZE, write, constant(link))
                    note = delayed(_finish)(
                        constant(self._folder / f"{key}.json"), constant(location.name), verdict, *pieces
                    )
                    futures[key] = client.compute(note)
            if skipped := sum(key not in futures for key in self._keys.values()):
                say(f"Skipped {plural(skipped, 'input')} that an earlier run decoded", "")
            shapes: dict[str, str] = {}
            for number, location in enumerate(self._inputs):
                try:
                    if number in errors:
                        raise errors[number]
                    if (future := futures.get(self._keys[number])) and (fault := result_of(future, location.name)):
                        raise fault
                    self._accept(number, shapes, say, strict=strict)
                except SensorioError as error:
                    say(str(error), "error")
        if not self._notes:
            raise DecodeError("no input could be decoded, so nothing was written")
        if self.failed:
            say(f"Left out {len(self._inputs) - len(self._notes):,} of {plural(len(self._inputs), 'input')}", "error")

    def parts(self, number: int) -> Iterator[Log]:
        """Give the tables of an input. A bad one has none."""
        for piece in self._notes[number]["pieces"] if number in self._notes else ():
            path = self._folder / piece["name"]
            try:
                yield from read_piece(path)
            except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
                path.unlink(missing_ok=True)
                raise FileError(f"{path} is damaged ({error}); run again to decode it anew") from error

    def counted(self) -> list[str]:
        """Name the kinds of frame that were found."""
        return sorted({name for note in self._notes.values() for name in note["counted"]})

    def is_joined(self, kind: str) -> bool:
        return self.made_output() and _read_note(self._folder / _OUTPUT)["from"] == self._origin(kind)

    def note_joined(self, kind: str, files: list[Path]) -> None:
        """Remember the output, and remove the pieces of other inputs and those that killed workers left."""
        stamps = {os.path.relpath(file.resolve(), self._output): stamp_of(file) for file in files}
        _write_note(self._folder / _OUTPUT, {"from": self._origin(kind), "files": stamps})
        kept = {_OUTPUT, _LOCK}
        for key in self._keys.values():
            kept |= {f"{key}.json", *(own["name"] for own in self._done(key).get("pieces", ()))}
        for file in self._folder.iterdir():
            if file.name not in kept:
                with contextlib.suppress(OSError):
                    file.unlink()

    def _claim(self) -> None:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            is_free = try_lock(self.enter_context((self._folder / _LOCK).open("ab")))
        except OSError as error:
            raise FileError(f"cannot write the work folder {self._folder}: {error.strerror}") from error
        if not is_free:
            raise FileError(f"another run is writing {self._output}; wait for it, or choose another output")

    def _settings(self) -> str:
        job, spec = self._job, self._job.spec
        if isinstance(spec, Spec):
            described = to_python(spec.document)
        else:
            described = Location(str(spec), str(spec)).stamp() if isinstance(spec, Path) else spec
        return digest_of(
            [VERSION, self._release, repr([described, vars(job.choice), job.options, job.format, job.surveys])]
        )

    def _origin(self, kind: str) -> str:
        return digest_of([kind, [(own.name, n in self._notes and self._keys[n]) for n, own in enumerate(self._inputs)]])

    def _done(self, key: str) -> Json:
        note = _read_note(self._folder / f"{key}.json")
        is_whole = all(stamp_of(self._folder / own["name"]) == own["stamp"] for own in note.get("pieces", ()))
        return note if is_whole else {}

    def _accept(self, number: int, shapes: dict[str, str], say: Say, *, strict: bool) -> None:
        name = self._inputs[number].name
        if not (note := self._done(self._keys[number])):
            advice = "the workers and this computer must share that folder, under the same path"
            raise FileError(f"{name} was decoded, but the result is not in {self._folder}; {advice}")
        if note["damage"] and strict:
            raise DecodeError(note["damage"])
        own = {table: shape for piece in note["pieces"] for table, shape in piece["shapes"].items()}
        if other := [f"'{table}'" for table, shape in own.items() if shapes.get(table, shape) != shape]:
            advice = "decode it by itself, or choose what the inputs share with --message and --column"
            raise DecodeError(f"an earlier input has other columns in {listing(other, 4)}; {advice}", file=name)
        for text in filter(None, [*note["warnings"], note["damage"]]):
            say(text, "warning")
        shapes |= own
        self._notes[number] = note


def _finish(path: Path, name: str, verdict: Verdict, *pieces: Json) -> SensorioError | None:
    """Write an input's note, or give what is wrong with the input."""
    if verdict.report is None:
        return verdict.failure
    if not verdict.report.counts:
        return verdict.damage or DecodeError("there is no data in it; check that the recording ran", file=name)
    said = {"damage": str(verdict.damage or ""), "warnings": verdict.warnings}
    _write_note(path, {"pieces": pieces, "counted": list(verdict.report.counts)} | said)
    return None


def _write_note(path: Path, content: Json) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps({"version": VERSION, "sha256": digest_of(content), "content": content}), "ascii")


def _read_note(path: Path) -> Json:
    """Give nothing for a note that is missing, damaged or of another version."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(path.read_bytes())
        if note["version"] == VERSION and note["sha256"] == digest_of(note["content"]):
            return dict(note["content"])
    return {}
