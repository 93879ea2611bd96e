"""What a writer must do, and the table of writers."""

from __future__ import annotations

from collections.abc import Callable
from typing import IO, TYPE_CHECKING, Protocol

from sensorio.base.registry import Registry

if TYPE_CHECKING:
    from sensorio.table.table import Table


class Writer(Protocol):
    """Writes one table to one binary stream. Its class is called with that stream, which it must leave open.

    A package adds a class to the entry-point group `sensorio.writers`. The entry's name is the suffix of its files.
    """

    def write(self, table: Table) -> None:
        """Append a part. All parts have the same columns, and the first may have no rows."""

    def close(self) -> None:
        """Finish the file. This is also called after an error."""


WRITERS: Registry[Callable[[IO[bytes]], Writer]] = Registry(
    "output format",
    "sensorio.writers",
    {
        "parquet": "sensorio.formats.writers.tables:ParquetWriter",
        "csv": "sensorio.formats.writers.tables:CsvWriter",
        "jsonl": "sensorio.formats.writers.tables:JsonLinesWriter",
        "npz": "sensorio.formats.writers.tables:NpzWriter",
    },
)
