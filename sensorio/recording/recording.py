"""`Recording`: the streams of a recording file, on one clock."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from sensorio.base import markup
from sensorio.base.errors import UnknownNameError, UsageError, listing, suggest
from sensorio.recording.assembly import Assembly
from sensorio.recording.cache.entries import default_folder, open_cached
from sensorio.recording.config.arguments import SampleArguments
from sensorio.recording.config.file import Plan, load_recording
from sensorio.recording.streams.labels import with_labels
from sensorio.recording.streams.open import Opened, open_source, shared_memo
from sensorio.table.table import Table, columns_of

Cache: TypeAlias = bool | str | os.PathLike[str] | None


class Recording(Mapping[str, Table]):
    """`recording[name]` is a stream as a Table, in order of time, with its clock corrected.

    Args:
        path: The recording file.
        folder: What its paths are relative to, so that one file serves many drives. The default is its own folder.
        cache: True makes and uses the default cache, a path names another, and False uses none. By default, the default
            cache is used if it exists.

    Attributes:
        clock: The clock that all the streams are on.
        notes: What was sorted, left out or fitted to get there.
        frames: The FrameTree of its calibration, transforms and poses.
        cameras: Each Camera, by the name of its frame.
    """

    def __init__(
        self, path: str | os.PathLike[str] | Plan, *, folder: str | os.PathLike[str] | None = None, cache: Cache = None
    ) -> None:
        plan = path if isinstance(path, Plan) else load_recording(path, folder)
        self._as_read = with_labels(plan.sources, _open(plan, cache))
        self._assemble(plan)

    def _assemble(self, plan: Plan) -> None:
        self.plan, self.assembly = plan, Assembly(plan, self._as_read)
        self.opened = self.assembly.opened
        self.name, self.timeline = self.plan.name, self.assembly.timeline
        self.streams, self.rig = self.assembly.streams, self.assembly.rig
        self.clock, self.notes = self.timeline.clock, self.timeline.notes
        self.frames, self.cameras = self.rig.tree, self.rig.cameras

    def _opened(self, name: str) -> Opened:
        if name not in self.opened:
            raise UnknownNameError(f"the recording has no stream '{name}'; {suggest(str(name), self.opened)}")
        return self.opened[name]

    def __getitem__(self, name: str) -> Table:
        table = self._opened(name).table
        if (stream := self.timeline.streams.get(name)) is None:
            return table
        table = stream.table if stream.order is None else stream.table[stream.order]
        return Table(name, columns_of(table), len(table), self.timeline.shown(stream.times), self.clock)

    def load(self, name: str, row: int) -> Any:
        """Give the PointCloud, the image or the Labels of one row of `recording[name]`, as its file has it."""
        if (items := self._opened(name).items) is None:
            raise UsageError(f"'{name}' holds no clouds or images; its values are in recording[{name!r}]")
        return items[self._stored_row(name, row)]

    def file_of(self, name: str, row: int) -> Path:
        """Return the file that a row of `recording[name]` came from. For labels by frame, that is the frame's file."""
        if self._opened(name).kind == "intervals":
            return self.plan.sources[name].path
        files = self.opened[name].files
        return files.path(int(files.places_of(self._stored_row(name, row))))

    def _stored_row(self, name: str, row: int) -> int:
        """Return the row, in the order of the files, that became this row of `recording[name]`."""
        stream = self.timeline.streams.get(name)
        if stream is None or stream.order is None:
            return range(len(self.opened[name].table))[row]
        return int(stream.order[row])

    def __contains__(self, name: object) -> bool:
        return name in self.opened

    def __iter__(self) -> Iterator[str]:
        return iter(self.opened)

    def __len__(self) -> int:
        return len(self.opened)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        streams = listing(
            f"{name} ({len(own.table):,} {'rows' if own.kind in ('table', 'labels') else own.kind})"
            for name, own in self.opened.items()
        )
        return f"<Recording {self.name}: {streams}{f'; on clock {self.clock}' if self.clock else ''}>"

    def _repr_html_(self) -> str:
        rows = ((name, own.kind, f"{len(own.table):,}", listing(own.table, 8)) for name, own in self.opened.items())
        notes = markup.table(("note",), zip(self.notes), 20) if self.notes else ""
        return markup.card(self, markup.table(("stream", "holds", ">rows", "columns"), rows, 100), notes)


def with_arguments(recording: Recording, arguments: SampleArguments) -> Recording:
    """Return a recording of the same open streams, whose sample and split are as a dataset's arguments say."""
    if not arguments:
        return recording
    tables = [name for name, opened in recording.opened.items() if opened.kind in ("table", "poses")]
    changed = copy.copy(recording)
    changed._assemble(arguments.applied_to(recording.plan, tables))
    return changed


def _open(plan: Plan, cache: Cache) -> dict[str, Opened]:
    if cache is False or (cache is None and not default_folder(plan.path).is_dir()):
        memo = shared_memo(plan.sources.values())
        return {name: open_source(source, memo) for name, source in plan.sources.items() if not source.labelling}
    return open_cached(plan.sources, default_folder(plan.path) if cache is None or cache is True else Path(cache))
