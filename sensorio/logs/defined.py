"""What the decoders of self-describing files share: their messages appear as the file defines them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sensorio.base.errors import Place
from sensorio.decode.arrays import Array
from sensorio.decode.ledger import Ledger
from sensorio.decode.log import Log
from sensorio.decode.selection import Choice
from sensorio.decode.table_plan import Parts
from sensorio.decode.tabulating import Tabulator, columns_by_table
from sensorio.spec.loader import compile_keys
from sensorio.spec.model import Message, Spec


def record_spec(name: str, fields: list[dict[str, Any]], **keys: Any) -> Spec:
    """Compile a packed little-endian record, as if a user had written it."""
    document = {"sensorio": 1, "name": name, "endian": "little", "layout": "packed", "fields": fields, **keys}
    return compile_keys(document, Place(f"<the definition of {name}>"))


class DefinedFormat:
    """A `Feedable` whose subclass locates rows. Tables are made in the same way as for any spec."""

    name: str
    spec = None

    def __init__(self, choice: Choice) -> None:
        self.choice, self.ledger = choice, Ledger()
        self.header: dict[str, Any] = {}
        self._tabulator = Tabulator(choice, self.ledger)
        self._seen: dict[str, Message] = {}
        self._counted: set[str] = set()

    def locate(self, data: Array, final: bool) -> tuple[Sequence[tuple[Message, Parts]], int]:
        """Give the rows of the messages that `choice` includes, and the bytes used. Counts and gaps go to the ledger."""
        raise NotImplementedError

    def feed(self, data: Array, final: bool, cut_off: str = "") -> tuple[Log, int]:
        found, used = self.locate(data, final)
        self._seen |= {message.name: message for message, _ in found}
        self._counted |= set(+self.ledger.counts)
        tables = self._tabulator.tables(data, sorted(found, key=lambda pair: pair[0].name))
        if final and self.choice.names_something:
            self.choice.check({name: [] for name in sorted(self._counted)} | columns_by_table(self._seen.values()))
        if cut_off:
            self.ledger.skip(used, 0, cut_off)
        return Log(tables, self.ledger.close(used, final), self.header), used
