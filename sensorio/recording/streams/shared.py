"""What the streams of one recording share while they are opened, so that each file is read once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from sensorio.base.errors import listing, suggest
from sensorio.formats.base import Kind, Reader, StreamInfo
from sensorio.formats.registry import open_file, open_reader
from sensorio.recording.config.stream import StreamPlan
from sensorio.recording.streams.files import StreamFiles
from sensorio.recording.streams.model import Opened
from sensorio.table.log import Log

_STREAM_ONLY = ("message", "topic", "where", "rename", "units", "codes")


class Topic(NamedTuple):
    """One of the streams in indexed files.

    Attributes:
        readers: Those of the files that have it, by the place of the file.
        all_readers: Those of all the files.
    """

    name: str
    kind: Kind
    readers: dict[int, Reader]
    all_readers: list[Reader]


class SharedReads:
    """Keeps the files that were decoded or indexed.

    Args:
        sources: The streams whose messages are to be decoded together, where they come from one log.
        opened: The streams that are open already, for the labels that describe them.
    """

    def __init__(self, sources: Iterable[StreamPlan] = (), opened: Mapping[str, Opened] | None = None) -> None:
        self.opened = opened or {}
        self.messages: dict[Hashable, list[str | None]] = defaultdict(list)
        for source in sources:
            self.messages[pass_key(source)].append(source.message)
        self.logs: dict[Hashable, list[tuple[int, Log]]] = {}
        self._indexes: dict[Hashable, tuple[Reader, Mapping[str, StreamInfo]]] = {}

    def topic(self, source: StreamPlan, found: StreamFiles) -> Topic:
        """Index a stream's files, and find its `message` in them."""
        indexes = [self._index(source, found, place) for place in range(len(found.files))]
        kinds = {name: info.kind for _, streams in indexes for name, info in streams.items()}
        name = source.message or only_name(source, kinds, "topic")
        if name not in kinds:
            raise source.error("message", f"{source.location} has no topic '{name}'; {suggest(name, kinds)}")
        readers = {place: reader for place, (reader, streams) in enumerate(indexes) if name in streams}
        return Topic(name, kinds[name], readers, [reader for reader, _ in indexes])

    def _index(self, source: StreamPlan, found: StreamFiles, place: int) -> tuple[Reader, Mapping[str, StreamInfo]]:
        options = source.options_of(found.format)
        key = found.files[place], source.reading, repr(options)
        if key not in self._indexes:
            with source.blaming("path"), open_file(found.files[place]) as file:
                reader = open_reader(file, source.reading.spec, found.format.name, options)
                self._indexes[key] = reader, reader.streams()
                reader.announce_damage(source.reading.on_damage)
        return self._indexes[key]


def pass_key(source: StreamPlan) -> Hashable:
    """Streams with the same key can be decoded in one pass."""
    others = {key: value for key, value in source.identity().items() if key not in _STREAM_ONLY}
    return source.path, source.reading, source.message is None, repr(others)


def only_name(source: StreamPlan, names: Iterable[str], key: str = "message") -> str:
    """Return the one table of a stream that names none. Child tables do not count."""
    names = list(names)
    parents = [name for name in names if not any(name.startswith(f"{other}.") for other in names)]
    if not parents:
        raise source.error("path", f"{source.location} holds no rows; check the file and its spec")
    if len(parents) > 1:
        advice = f"add {key}: with one of {listing(parents)}"
        raise source.error("path", f"{source.location} has several tables; {advice}")
    return parents[0]
