"""What opening a stream returns."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sensorio.base.arrays import Array
from sensorio.files.locations import Location, is_url
from sensorio.geometry.camera import Camera
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.recording.config.stream import Kind
from sensorio.table.table import Table


class LabelContent(Protocol):
    """The labels of a stream. `classes_listed` means that the classes do not depend on which names occur in it."""

    @property
    def classes(self) -> list[str]: ...

    @property
    def classes_listed(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class RowFiles:
    """Which file each row of a stream came from. By default all are from its first.

    Attributes:
        starts: The first row of each run of rows from one file.
        places: For each run, the place of its file in `paths`.
        one_each: Every row is a file, such as an image.
        lacking: For each column that not all files have alike, the place of the first file without it.
        paths: The stream's files, encoded. A cache leaves them out, since it may be moved.
    """

    starts: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    places: Array = field(default_factory=lambda: np.zeros(1, np.int64))
    one_each: bool = False
    lacking: Mapping[str, int] = field(default_factory=dict)
    paths: Array = field(default_factory=lambda: np.empty(0, bytes))

    @classmethod
    def of_rows(cls, places: Array) -> RowFiles:
        """Make it from the place of each row's file."""
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        return cls(starts, places[starts])

    def named(self, files: Sequence[Path | Location]) -> RowFiles:
        names = [file.absolute() if isinstance(file, Path) else file.name for file in files]
        return replace(self, paths=np.array([os.fsencode(name) for name in names]))

    def name(self, place: int) -> str:
        """Return a file's path or URL."""
        return os.fsdecode(self.paths[place])

    def origin(self, row: int) -> Path | str:
        """Return the path of a row's file, or its URL."""
        name = self.name(int(self.places_of(row)))
        return name if is_url(name) else Path(name)

    def path(self, place: int) -> Path:
        return Path(self.name(place))

    def places_of(self, rows: Array | int) -> Array:
        return np.asarray(self.places[np.searchsorted(self.starts, rows, side="right") - 1])

    def paths_of(self, rows: Array) -> list[Path]:
        return [self.path(place) for place in self.places_of(rows).tolist()]

    def take(self, rows: Array) -> RowFiles:
        """Return the files of the chosen rows."""
        chosen = RowFiles.of_rows(self.places_of(rows))
        return replace(self, starts=chosen.starts, places=chosen.places)


@dataclass(frozen=True)
class Opened:
    """A stream's content, with times as its files give them.

    Attributes:
        table: The rows in the order of the files. Clouds and images have one row an item. Poses have the columns
            `position` and `quaternion_xyzw`, and rising times.
        items: A PointCloud or an image array for each row, read when it is asked for. It pickles without its data.
        frame: The frame of the items.
        pose: The poses, with the rows of `table`. None for a tf topic that has only fixed links.
        links: Fixed transforms that come with the stream.
        camera: The camera of an image topic.
        wrap: The period in nanoseconds of a counter that the spec has unwrapped.
        labels: What a stream of labels holds. It is never cached.
        files: The file of each row.
    """

    kind: Kind
    table: Table
    items: Sequence[Any] | None = None
    frame: str | None = None
    pose: Trajectory | None = None
    links: tuple[Transform, ...] = ()
    camera: Camera | None = None
    wrap: int | None = None
    labels: LabelContent | None = None
    files: RowFiles = field(default_factory=RowFiles)
