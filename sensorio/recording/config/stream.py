"""What an entry of `streams` says, whatever its kind. Each kind and each format reads its further keys from here."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar, cast

from sensorio.base.errors import FileError, GeometryError, Place, SpecError, UnknownNameError, UsageError
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader, Section
from sensorio.config.nodes import Node, Pairs, Text, to_python
from sensorio.files.locations import is_url
from sensorio.files.remote import without_secrets
from sensorio.formats.base import Format, OnDamage, Option
from sensorio.recording.config.times import Times, load_times
from sensorio.spec.load.api import builtin_specs
from sensorio.table.table import Table

Kind: TypeAlias = Literal["table", "clouds", "images", "poses", "labels", "intervals"]
Value = TypeVar("Value")

ON_DAMAGE = ("warn", "raise", "ignore")
COMMON_KEYS = ("path", "format", "clock", "description")
ROW_KEYS = ("where", "rename", "units", "codes")
_READERS: dict[type, Callable[[Node, str], object]] = {int: read.integer, float: read.number, bool: read.flag}


@dataclass(frozen=True)
class Reading:
    """The keys that say how a stream's files are decoded. `spec` is the name of a built-in spec, or a path."""

    format: str | None = None
    spec: str | None = None
    on_damage: OnDamage = "warn"


@dataclass(frozen=True)
class RowSteps:
    """The keys that choose rows and describe columns. Column names stay nodes, so that errors can point at them."""

    where: tuple[tuple[Text, tuple[Text, ...]], ...] = ()
    rename: tuple[tuple[Text, str], ...] = ()
    units: tuple[tuple[Text, str], ...] = ()
    codes: tuple[Text, ...] = ()


@dataclass(frozen=True, eq=False)
class StreamPlan:
    """One entry of `streams`.

    Attributes:
        keys: The entry as it is written.
        pattern: A path or a pattern within `folder`, or a URL.
        message: The table, topic or series to take from the files.
        kind: None where only opening tells, as for a ROS topic, or where the files are not there yet.
        stated_times: Anything may have written its times, so they need not count from the start of a device.
        calibrated: The recording has a camera of its name.
    """

    name: str
    keys: Pairs
    folder: Path
    pattern: str
    message: str | None
    reading: Reading
    steps: RowSteps
    times: Times | None
    kind: Kind | None = None
    stated_times: bool = False
    calibrated: bool = False

    @property
    def place(self) -> Place:
        return self.keys.place

    @property
    def path(self) -> Path:
        return self.folder / self.pattern

    @property
    def location(self) -> str:
        """The path or the URL, for messages."""
        return without_secrets(self.pattern) if is_url(self.pattern) else str(self.path)

    @property
    def is_local(self) -> bool:
        """Its data is in files of this computer."""
        return not is_url(self.pattern) or self.pattern.startswith("file:")

    @property
    def is_labels(self) -> bool:
        return self.kind in ("labels", "intervals")

    @property
    def may_be_log(self) -> bool:
        """Its rows may be decoded from what a device wrote."""
        return self.kind in (None, "table") and not self.stated_times

    def identity(self) -> dict[str, Any]:
        """Return the settings that decide the content, as JSON values with no absolute path."""
        keys = self.keys.without("clock", "description").values
        return {key: _portable(key, to_python(keys[key])) for key in sorted(keys)}

    @contextlib.contextmanager
    def further_keys(self) -> Iterator[Section]:
        """Read further keys in the block. Their mistakes are raised together when it ends."""
        reader = ConfigReader()
        with reader.collecting():
            yield Section(reader, self.keys, f"stream '{self.name}'")
        reader.finish()

    def options_of(self, format: Format) -> dict[str, Any]:
        """Return the values of the keys that are options of a format, as `read` takes them."""
        given = {key: option for key, option in format.options.items() if key in self.keys.values}
        return {key: self._option(key, option) for key, option in given.items()}

    def _option(self, key: str, option: Option) -> object:
        node = self.keys.values[key]
        value = to_python(node)
        if option.type in _READERS:
            value = _READERS[option.type](node, f"'{key}' of stream '{self.name}'")
        elif isinstance(value, str) and value.strip().lower() in option.choices:
            value = value.strip().lower()
        with self.blaming(key):
            option.convert(key, value)
        return value

    def error(self, key: str | Place, message: str) -> SpecError:
        """Make an error that points at the value of a key, or at the stream if that key is not given."""
        if key == "message" and "topic" in self.keys.values:
            key = "topic"
        place = key if isinstance(key, Place) else self.keys.values.get(key, self.keys).place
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


@dataclass(frozen=True, eq=False, kw_only=True)
class MemoryStreamPlan(StreamPlan):
    """A stream whose rows were given as a table. Its `pattern` only tells that table from others."""

    table: Table

    @property
    def location(self) -> str:
        return f"the table of '{self.name}'"

    @property
    def is_local(self) -> bool:
        return False


def load_plan(section: Section, name: str, folder: Path, table: Table | None) -> StreamPlan:
    """Read the keys that all kinds share. Mistakes go to the section's reader."""
    steps = RowSteps(
        where=section.get("where", _by_column(_words), ()),
        rename=section.get("rename", _by_column(read.text), ()),
        units=section.get("units", _by_column(read.text), ()),
        codes=section.get("codes", _words, ()),
    )
    if table is not None:
        label = f"<table at {id(table):#x}>"
        return MemoryStreamPlan(
            name, section.pairs, folder, label, None, Reading(), steps, None, "table", stated_times=True, table=table
        )
    pattern = section.need("path", read.path, "imu.bin")
    if "topic" in section:
        section.refuse(["message"], "'topic' says the same; keep one")
    message = section.get("topic", read.text, None) or section.get("message", read.text, None)
    spec = section.get("spec", read.path, None)
    reading = Reading(
        format=section.get("format", lambda node, what: read.text(node, what).lower(), None),
        spec=spec if spec is None or spec in builtin_specs() else str(folder / spec),
        on_damage=cast(OnDamage, section.get("on_damage", read.choice(*ON_DAMAGE), "warn")),
    )
    times = section.get("times", lambda node, what: load_times(section.reader, node, what, folder), None)
    return StreamPlan(name, section.pairs, folder, pattern, message, reading, steps, times)


def _portable(key: str, value: object) -> object:
    """Cut absolute paths down to their last part. The files themselves are compared too."""
    if key == "times" and isinstance(value, dict):
        return {inner_key: _portable(inner_key, item) for inner_key, item in value.items()}
    if key in ("path", "spec", "times") and isinstance(value, str) and Path(value).is_absolute():
        return Path(value).name
    return value


def _words(node: Node, what: str) -> tuple[Text, ...]:
    """Keep text as it is, since it may be empty or end in a space."""
    items = read.items(node, what)
    return tuple(item if isinstance(item, Text) else Text(item.place, read.text(item, what)) for item in items)


def _by_column(convert: Callable[[Node, str], Value]) -> Callable[[Node, str], tuple[tuple[Text, Value], ...]]:
    def converted(node: Node, what: str) -> tuple[tuple[Text, Value], ...]:
        pairs = read.mapping(node, what)
        return tuple((Text(pairs.places[key], key), convert(value, what)) for key, value in pairs.values.items())

    return converted
