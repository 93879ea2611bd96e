"""Turn one stream into the files of a cache entry, and those files back into the stream."""

from __future__ import annotations

import contextlib
import dataclasses
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from sensorio.base.arrays import Array
from sensorio.base.errors import DamageWarning, SensorioWarning, plural, warn
from sensorio.cache.arrays import ArrayWriter, Json, StaleError
from sensorio.cache.codecs.clouds import MappedClouds, describe_clouds, write_cloud
from sensorio.cache.codecs.images import Recipe, describe_images, write_images
from sensorio.cache.codecs.tables import UnevenPartsError, map_table, write_table
from sensorio.cache.json_values import from_json, to_json
from sensorio.cache.store import CHECKPOINT, read_document, write_document
from sensorio.geometry.camera import Camera
from sensorio.geometry.trajectory import Trajectory
from sensorio.geometry.transform import Transform
from sensorio.recording.streams.files import data_files, locate
from sensorio.recording.streams.joining import FileTally
from sensorio.recording.streams.model import Kind, RowFiles
from sensorio.recording.streams.open import Opened, Source, kind_of, open_source, table_parts, table_wrap
from sensorio.table.table import Table

CHECKPOINT_EVERY = 2.0
"""Seconds."""

_MOST_WARNINGS = 20
_FACTS = tuple(field.name for field in dataclasses.fields(Opened) if field.name not in ("table", "items", "labels"))


class Progress(NamedTuple):
    """News of one stream. With a `unit` it is a step of long work, and without one a sentence to show."""

    stream: str
    text: str
    unit: str = ""
    done: int = 0
    total: int | None = None


Show = Callable[[Progress], object]


@dataclasses.dataclass
class _Heard:
    """The warnings of a build, each as whether it tells of damage, and its text."""

    first: list[list[Any]] = dataclasses.field(default_factory=list)
    more: int = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with warnings.catch_warnings():
            warnings.simplefilter("always", SensorioWarning)
            show = warnings.showwarning

            def hear(message: Warning | str, category: type[Warning], *place: Any, **named: Any) -> None:
                if not issubclass(category, SensorioWarning):
                    show(message, category, *place, **named)
                elif (heard := [issubclass(category, DamageWarning), str(message)]) not in self.first:
                    self.more += len(self.first) >= _MOST_WARNINGS
                    self.first = [*self.first, heard][:_MOST_WARNINGS]

            warnings.showwarning = hear
            yield


def warn_again(name: str, stream: Json, said: set[str]) -> None:
    """Give the warnings that reading the source gave, but for those that were `said` for another stream."""
    heard = _Heard(**stream["warnings"])
    for damage, text in heard.first:
        if text not in said:
            said.add(text)
            warn(text, DamageWarning if damage else SensorioWarning)
    if heard.more:
        warn(f"stream '{name}' gave {plural(heard.more, 'more warning')}; read it with cache=False to see them all")


def write_stream(source: Source, entry: Path, memo: dict[Any, Any], show: Show) -> tuple[Json, dict[str, Json]]:
    """Fill an entry, going on from its checkpoint if it has one. Give the stream's description, and its files'."""
    arrays, heard = ArrayWriter(entry), _Heard()
    with heard.listening():
        if (kind := kind_of(source, memo)) == "images":
            # Only opening told that it is one, as with a ROS topic. An empty entry remembers that.
            stream: Json | None = {"facts": {"kind": kind}}
        else:
            stream = _write_parts(source, arrays, memo, show) if kind == "table" else None
        if stream is None:
            stream = _write_opened(source.name, open_source(source, memo), arrays, heard, show)
    return stream | {"warnings": dataclasses.asdict(heard)}, arrays.finish()


def _write_parts(source: Source, arrays: ArrayWriter, memo: dict[Any, Any], show: Show) -> Json | None:
    """Give None if the table must be read whole."""
    facts: Json = {"kind": "table"}
    tally = FileTally(source, data_files(*locate(source)))

    def filled() -> Iterator[Table]:
        rows, first = 0, None
        for part in table_parts(source, memo):
            tally.add(part)
            if first is None:
                facts["wrap"], first = table_wrap(source, part.table), part.table
            if len(part.table):  # An empty part need not have the types of the others.
                yield part.table
                rows += len(part.table)
                show(Progress(source.name, "decoding", "row", rows))
        if first is not None and not rows:
            yield first

    arrays.restart({})
    try:
        table = write_table(filled(), arrays)
    except UnevenPartsError:
        return None
    return {"table": table, "facts": facts | {"files": to_json(tally.files, arrays)}}


def _write_opened(name: str, opened: Opened, arrays: ArrayWriter, heard: _Heard, show: Show) -> Json:
    stream: Json = {}
    if opened.kind == "clouds":
        stream["clouds"] = _write_clouds(name, opened, arrays, heard, show)
    else:
        arrays.restart({})
    facts = {fact: to_json(getattr(opened, fact), arrays, fact) for fact in _FACTS}
    return stream | {"table": write_table([opened.table], arrays), "facts": facts}


def write_pictures(
    source: Source, items: Sequence[Array], recipe: Recipe, entry: Path, show: Show
) -> tuple[Json, dict[str, Json]]:
    """Fill an entry with a stream's images as an input takes them. The result is like that of `write_stream`."""
    arrays, heard = ArrayWriter(entry), _Heard()
    write = partial(write_images, items, recipe, arrays, share_a_file=source.kind != "images")
    with heard.listening():
        _write_items(Progress(source.name, "decoding", "image", 0, len(items)), write, arrays, heard, show)
    return {"images": describe_images(arrays, recipe), "warnings": dataclasses.asdict(heard)}, arrays.finish()


def _write_clouds(name: str, opened: Opened, arrays: ArrayWriter, heard: _Heard, show: Show) -> Json:
    clouds = opened.items or ()

    def write(first: int) -> Iterator[None]:
        for number in range(first, len(clouds)):
            write_cloud(clouds, number, arrays)
            yield

    _write_items(Progress(name, "decoding", "cloud", 0, len(clouds)), write, arrays, heard, show)
    return describe_clouds(arrays)


def _write_items(
    step: Progress, write: Callable[[int], Iterator[None]], arrays: ArrayWriter, heard: _Heard, show: Show
) -> None:
    """Go on from the checkpoint. `write` takes the number of the first item to append, and yields after each."""
    path = arrays.folder / CHECKPOINT
    try:
        checkpoint = read_document(path)
        arrays.restart(checkpoint["arrays"])
        first, (heard.first, heard.more) = checkpoint["done"], checkpoint["warnings"]
        show(Progress(step.stream, f"going on from {step.unit} {first:,} of {step.total:,}"))
    except (StaleError, FileNotFoundError):
        path.unlink(missing_ok=True)
        arrays.restart({})
        first = 0
    saved = time.monotonic()
    for done, _ in enumerate(write(first), first + 1):
        if time.monotonic() - saved >= CHECKPOINT_EVERY:
            write_document(path, {"done": done, "arrays": arrays.records, "warnings": [heard.first, heard.more]})
            saved = time.monotonic()
        show(step._replace(done=done))


def check_stream(stream: Json, arrays: Mapping[str, Array]) -> None:
    """Try a manifest's description while its entry can still be built again. One of the wrong shape raises."""
    heard = _Heard(**stream["warnings"])
    if not isinstance(heard.more, int) or not all(isinstance(text, str) for _, text in heard.first):
        raise TypeError("these are no warnings")
    if "table" in stream:
        map_stream(stream, arrays)


def map_stream(stream: Json, arrays: Mapping[str, Array]) -> Opened:
    facts = {fact: from_json(stored, arrays) for fact, stored in stream["facts"].items()}
    items = MappedClouds(stream["clouds"], arrays) if "clouds" in stream else None
    opened = Opened(table=map_table(stream["table"], arrays), items=items, **facts)
    optional = [(opened.wrap, int), (opened.frame, str), (opened.pose, Trajectory), (opened.camera, Camera)]
    if (
        opened.kind not in get_args(Kind)
        or not all(fact is None or isinstance(fact, kind) for fact, kind in optional)
        or not isinstance(opened.files, RowFiles)
        or np.shape(opened.files.starts) != np.shape(opened.files.places)
        or not all(isinstance(link, Transform) for link in opened.links)
    ):
        raise ValueError("this describes no stream")
    return opened
