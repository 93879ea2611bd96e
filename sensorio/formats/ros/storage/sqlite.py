"""The SQLite storage of ROS 2 bags. A span is a range of message ids."""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sensorio.base.errors import DecodeError
from sensorio.formats.ros.storage.base import Channel, MessageBlock, Span, Storage

_SPAN_BYTES = 1 << 20
_SPAN_ROWS = 1 << 13


def page_size(head: bytes) -> int:
    """Read it from a database's first bytes, where 1 stands for 65,536."""
    stated = int.from_bytes(head[16:18], "big")
    return stated if stated > 1 else 1 << 16


class Database(Storage):
    """It connects anew for each call, since a connection must cross neither a thread nor a fork."""

    MAGIC = b"SQLite format 3\0"

    def __init__(self, place: Path, name: str) -> None:
        super().__init__()
        self._path = place.resolve()
        self._name = name

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # A recorder that was killed leaves its last messages in a write-ahead log, which "immutable" would ignore.
        log = Path(f"{self._path}-wal")
        mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
        with contextlib.closing(sqlite3.connect(f"{self._path.as_uri()}?{mode}", uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.execute("PRAGMA writable_schema=ON")  # It writes nothing, and lets a cut-off file open.
            yield connection

    def spans(self) -> list[Span]:
        try:
            self._read_channels()
        except sqlite3.Error as error:
            problem = f"this SQLite file is no ROS 2 bag, or its start is damaged ({error}); try sqlite3's .recover"
            raise DecodeError(problem, file=self._name) from None
        spans: list[Span] = []
        self.damage = []
        first = None
        last = size = 0
        try:
            with self._connect() as connection:
                for last, length in connection.execute("SELECT id, length(data) FROM messages ORDER BY id"):
                    if first is None:
                        first = last
                    size += length or 0
                    if size >= _SPAN_BYTES or last - first >= _SPAN_ROWS:
                        spans.append((first, last))
                        first, size = None, 0
        except sqlite3.Error as error:
            self.damage.append((0, f"the database is cut off or damaged after message {last} ({error})"))
        if not self.damage and (size := self._path.stat().st_size) < self._stated_size():
            self.damage.append((size, "the database is cut off"))
        return spans if first is None else [*spans, (first, last)]

    def _stated_size(self) -> int:
        with self._path.open("rb") as stream:
            head = stream.read(32)
        return page_size(head) * int.from_bytes(head[28:32], "big")

    def _read_channels(self) -> None:
        with self._connect() as connection:
            definitions = {}
            if connection.execute("PRAGMA table_info(message_definitions)").fetchall():
                query = "SELECT topic_type, encoding, encoded_message_definition FROM message_definitions"
                definitions = {kind: (str(syntax), str(text or "")) for kind, syntax, text in connection.execute(query)}
            for number, *texts in connection.execute("SELECT id, name, type, serialization_format FROM topics"):
                topic, kind, encoding = map(str, texts)
                self.channels[number] = Channel(topic, kind, encoding, *definitions.get(kind, ()))

    def load(self, span: Span) -> MessageBlock:
        query = (
            "SELECT CAST(topic_id AS INTEGER), CAST(timestamp AS INTEGER), CAST(data AS BLOB) FROM messages "
            "WHERE id BETWEEN ? AND ? ORDER BY id"
        )
        rows = []
        damage = ""
        try:
            with self._connect() as connection:
                for row in connection.execute(query, span):
                    rows.append(row)
        except sqlite3.Error as error:
            damage = f"the database is damaged among messages {span[0]} to {span[1]} ({error})"
        channels = np.array([row[0] or 0 for row in rows], np.int64)
        times = np.array([row[1] or 0 for row in rows], np.int64)
        block = MessageBlock.of(channels, times, [row[2] or b"" for row in rows])
        block.damage = damage
        return block
