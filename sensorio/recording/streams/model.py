"""What a recording says about one stream, and what opening it gives."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import FileError, GeometryError, Place, SpecError, UnknownNameError, UsageError
from sensorio.config.nodes import Text
from sensorio.formats.damage import OnDamage
from sensorio.formats.tabular.options import TextOptions
from sensorio.geometry.camera import Camera
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.spec.cloud import PointTime
from sensorio.table.table import Table
from sensorio.vision.images import Mode, Orientation

if TYPE_CHECKING:
    from sensorio.recording.config.labels import FrameLabels, IntervalLabels
    from sensorio.recording.streams.intervals import Periods
    from sensorio.recording.streams.labels import LabelRows

Kind: TypeAlias = Literal["table", "clouds", "images", "poses", "labels", "intervals"]


@dataclass(frozen=True)
class ListedTimes:
    """Times from a text file. `column` is a heading or counts from 1; `first` is the file number of the first line."""

    path: Path
    unit: str | None = None
    column: str | None = None
    first: int | None = None
    format: str | None = None


@dataclass(frozen=True)
class NamedTimes:
    """Times from file names. `unit` is a unit of time, or "date"."""

    unit: str
    pattern: str | None = None
    format: str | None = None


@dataclass(frozen=True)
class SteadyTimes:
    """Times at a fixed rate, in nanoseconds. `first` is the number of the file that was taken at `start`."""

    step: Fraction
    start: int = 0
    clock: str | None = None
    first: int | None = None


@dataclass(frozen=True)
class CameraTopic:
    """The CameraInfo topic of an image topic. `first` is that of the first camera of a stereo pair."""

    topic: str
    rectified: bool | None = None
    first: str | None = None


@dataclass(frozen=True)
class Source:
    """One entry of `streams`. Most attributes are its keys of the same name.

    Attributes:
        kind: None where only opening tells, as for a ROS topic, or where the files are not there yet.
        path: `pattern` within `folder`. It may be a glob.
        spec: The name of a built-in spec, or a path.
        text: The options of a text table.
        pose: The frame that moves, and the one that its poses are given in.
        labelling: The options of a stream of labels.
        options: Further arguments for `read_sweeps` or `read_trajectory`.
        where: Column names, each with the values to keep. Like `rename`, `units` and `codes`, it keeps names as nodes.
        places: Where the value of each given key stands.
        settings: The given keys as JSON.
    """

    name: str
    place: Place
    folder: Path
    pattern: str
    kind: Kind | None = None
    format: str | None = None
    spec: str | None = None
    message: str | None = None
    port: int | None = None
    on_damage: OnDamage = "warn"
    time: str | None = None
    text: TextOptions | None = None
    times: ListedTimes | NamedTimes | SteadyTimes | None = None
    frame: str | None = None
    point_time: PointTime | None = None
    mode: Mode | None = None
    orientation: Orientation | None = None
    camera_info: CameraTopic | None = None
    pose: tuple[str, str] | None = None
    max_gap: str = "1s"
    labelling: FrameLabels | IntervalLabels | None = field(default=None, hash=False)
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    where: tuple[tuple[Text, tuple[Text, ...]], ...] = ()
    rename: tuple[tuple[Text, str], ...] = ()
    units: tuple[tuple[Text, str], ...] = ()
    codes: tuple[Text, ...] = ()
    places: Mapping[str, Place] = field(default_factory=dict, compare=False, repr=False)
    settings: str = field(default="{}", repr=False)

    @property
    def path(self) -> Path:
        return self.folder / self.pattern

    def files(self) -> list[Path]:
        """Give every file that the content depends on: the data, the spec with what it extends, and the time list."""
        from sensorio.recording.streams.files import dependencies

        return dependencies(self)

    def identity(self) -> dict[str, Any]:
        """Give the settings that decide the content, as JSON values with no absolute path."""
        return dict(json.loads(self.settings))

    def error(self, key: str | Place, message: str) -> SpecError:
        """Make an error that points at the value of a key, or at the stream if that key is not given."""
        place = key if isinstance(key, Place) else self.places.get(key, self.place)
        return SpecError.at(place, f"stream '{self.name}': {message}")

    @contextlib.contextmanager
    def blaming(self, key: str | Place, names: str | None = None) -> Iterator[None]:
        """Point the block's errors at a key of the recording, and those about an unknown name at the key `names`."""
        try:
            yield
        except UnknownNameError as error:
            raise self.error(names or key, str(error)) from None
        except (FileError, UsageError, GeometryError) as error:
            raise self.error(key, str(error)) from None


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

    def named(self, paths: Sequence[Path]) -> RowFiles:
        return replace(self, paths=np.array([os.fsencode(path.absolute()) for path in paths]))

    def path(self, place: int) -> Path:
        return Path(os.fsdecode(self.paths[place]))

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
    labels: LabelRows | Periods | None = None
    files: RowFiles = field(default_factory=RowFiles)
