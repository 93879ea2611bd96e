"""The frozen model of a whole spec: its messages, their time, and the frames around them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from sensorio.base.errors import Place, UnknownNameError, UsageError, listing, plural, suggest
from sensorio.base.markup import card
from sensorio.config.nodes import Pairs
from sensorio.spec.algorithms import Algorithm
from sensorio.spec.cloud import FixedTransform, Points
from sensorio.spec.compile.dtypes import dtype_of
from sensorio.spec.display import fields_html, spec_html
from sensorio.spec.plc import Plc
from sensorio.spec.scalars import Layout
from sensorio.spec.structs import NOWHERE, Leaf, Struct, element_of

Value = TypeVar("Value")

FORMAT_VERSION = 1
PARENT = "parent"
"""The column of a child table that holds the row number in its parent table."""


NEVER = 2**63 - 1
"""The `reboot` of a clock that has none."""


@dataclass(frozen=True)
class Wrap:
    """When a counter returns to 0, in nanoseconds.

    Attributes:
        periods: Rising. There are several where it depends on the product.
        longest_gap: The longest pause across a wrap that is no reboot. None to judge by the usual steps.
    """

    periods: tuple[Fraction, ...]
    longest_gap: int | None = None


@dataclass(frozen=True)
class Time:
    """How a row's time follows from its fields, all in nanoseconds.

    Attributes:
        terms: Field names, each with the length of one stored count.
        zero: The time when all of them are 0.
        wrap: When they return to 0, if they do.
    """

    terms: tuple[tuple[str, Fraction], ...]
    zero: int = 0
    wrap: Wrap | None = None
    clock: str | None = None

    @property
    def period(self) -> Fraction | None:
        """The longest time that passes before the fields wrap."""
        return self.wrap.periods[-1] if self.wrap else None


@dataclass(frozen=True)
class Checksum:
    """A checksum and where it is. Positions count bytes from the start of the frame or record.

    Attributes:
        start: The first byte that it covers. It runs to the end of the payload, or in a record to `holder`.
        holder: The field that stores it. Without one, it follows the payload.
        hex: It is written as hex digits.
        extra: It also covers one byte that is not in the frame, which each message states.
    """

    algorithm: Algorithm
    start: int
    big: bool
    holder: Leaf | None = None
    hex: bool = False
    extra: bool = False

    @property
    def size(self) -> int:
        """Bytes that it takes after the payload."""
        return 0 if self.holder else self.algorithm.size * (1 + self.hex)


@dataclass(frozen=True)
class Length:
    """How long a payload is: `leaf` x `scale` + `add` bytes, or else text up to the byte `until`."""

    leaf: Leaf | None
    scale: int
    add: int
    max: int
    until: bytes = b""


@dataclass(frozen=True)
class Framing:
    """A frame: prefix, sync, header, payload, `length.until`, checksum, suffix, trailer.

    Attributes:
        header: Placed from the start of the frame, so it includes the prefix and the sync bytes.
        peek: Fields at the start of every payload.
        length: None where the key alone tells the size.
        key: Fields of `header` and `peek`, placed from the start of the frame.
        sync_at: Bytes in the prefix.
        suffix: Bytes after the checksum that are passed over.
        trimmed: Senders drop a payload's trailing zeros.
        counter: Counts the frames of each key. It stands in for sync bytes and a checksum.
    """

    name: str
    sync: bytes
    header: Struct
    peek: Struct
    length: Length | None
    checksum: Checksum | None
    trailer: bytes
    key: tuple[Leaf, ...]
    sync_at: int = 0
    suffix: int = 0
    trimmed: bool = False
    counter: Leaf | None = None

    @property
    def until(self) -> bytes:
        return self.length.until if self.length else b""

    @property
    def tail(self) -> int:
        """Bytes after the payload."""
        return len(self.until) + (self.checksum.size if self.checksum else 0) + self.suffix + len(self.trailer)

    @property
    def selectors(self) -> dict[str, Leaf]:
        """The columns of the header that the `when` of a message's field may name."""
        return {name: leaf for name, leaf in self.columns.items() if leaf.is_integer and not leaf.field.when}

    def columns_for(self, message: Message) -> dict[str, Leaf]:
        if message.key or not self.key:
            return self.columns
        own = [*self.key, self.length and self.length.leaf]
        return {name: leaf for name, leaf in self.header.leaves.items() if leaf in own or name in self.columns}

    def carries(self, message: Message) -> bool:
        """Tell whether this is one of the message's framings, and its key fields are wide enough for the message's."""
        if not any(self is framing for framing in (message.framing, *message.other_framings)):
            return False
        pairs = zip(self.key, message.key, strict=False)
        return all(isinstance(value, bytes) or value.bit_length() <= leaf.field.width for leaf, value in pairs)

    @property
    def columns(self) -> dict[str, Leaf]:
        """The header fields that carry data, not structure. Every table of this framing has them."""
        used = [*self.key, self.length and self.length.leaf, self.checksum and self.checksum.holder]
        return {
            name: leaf for name, leaf in self.header.leaves.items() if leaf not in used and leaf.field.const is None
        }


@dataclass(frozen=True)
class _Memo:
    """Keeps what was compiled from a frozen object, outside its equality and its pickle."""

    _memo: dict[Any, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def _compiled(self, compiler: Callable[[Any], Value]) -> Value:
        if compiler not in self._memo:
            self._memo[compiler] = compiler(self)
        result: Value = self._memo[compiler]
        return result

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_memo": {}}


def compiled(owner: _Memo, compiler: Callable[[Any], Value]) -> Value:
    """Give `compiler(owner)`, computed once for a spec or message."""
    return owner._compiled(compiler)


@dataclass(frozen=True, repr=False)
class Message(_Memo):
    """One kind of payload, or the record of a record spec.

    `name`, `dtype`, `construct` and `size` are public. The last three describe the payload alone.
    """

    name: str
    struct: Struct
    time: Time | None = None
    framing: Framing | None = None
    key: tuple[int | bytes, ...] = ()
    only_size: int | None = None
    checksum: Checksum | None = None
    description: str = ""
    place: Place = field(default=NOWHERE, compare=False)
    checksum_extra: int = 0
    other_framings: tuple[Framing, ...] = ()

    @property
    def header_columns(self) -> dict[str, Leaf]:
        """The columns that its frames' header gives. One that takes any key has the key and length among them."""
        return self.framing.columns_for(self) if self.framing else {}

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy structured type of the bytes before the first counted repeat."""
        return dtype_of(self.struct)

    @property
    def construct(self) -> Any:
        """A construct that parses and builds one payload or record, as stored values."""
        from sensorio.spec.compile.constructs import message_construct

        return compiled(self, message_construct)

    @property
    def size(self) -> int:
        """Bytes before the first counted repeat: the whole size, if there is none."""
        return self.struct.size

    def __repr__(self) -> str:
        more = " and counted repeats" if self.struct.repeats else ""
        return f"<Message {self.name}: {plural(self.size, 'byte')}{more}>"

    def _repr_html_(self) -> str:
        return card(self, fields_html(self.struct))


@dataclass(frozen=True, repr=False)
class Spec(_Memo):
    """A compiled spec. Get one from `load_spec` or `parse_spec`.

    `name`, `messages`, `dtype`, `construct` and `size` are public. A record spec has one message, named like the spec.
    `filler` has the bytes of unwritten space, or is None where the spec does not say.
    """

    name: str
    big: bool
    layout: Layout
    messages: Mapping[str, Message] = field(hash=False)
    framings: tuple[Framing, ...] = ()
    header: Struct | None = None
    description: str = ""
    document: Pairs = field(default=Pairs(NOWHERE), compare=False)
    plc: Plc | None = None
    points: Points | None = None
    transforms: tuple[FixedTransform, ...] = ()
    filler: tuple[int, ...] | None = None

    @property
    def record(self) -> Message:
        if self.framings:
            raise UsageError(
                f"'{self.name}' is a framed spec, so it has no one record; "
                f"use spec.messages[name] with one of {listing(self.messages)}"
            )
        return self.messages[self.name]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The numpy structured type of a record."""
        return self.record.dtype

    @property
    def construct(self) -> Any:
        """A construct that parses and builds one record, or one whole frame of a framed spec."""
        from sensorio.spec.compile.frame_constructs import FrameConstruct

        return compiled(self, FrameConstruct) if self.framings else self.record.construct

    @property
    def size(self) -> int:
        """Bytes in a record."""
        return self.record.size

    def message(self, name: str) -> Message:
        """Find the message behind a table name, which may be a child table's."""
        owners = compiled(self, _table_owners)
        if name not in owners:
            raise UnknownNameError(f"the spec '{self.name}' has no message '{name}'; {suggest(name, owners)}")
        return owners[name]

    def candidates(self, framing: Framing) -> list[Message]:
        """Give a framing's messages in the order in which they are tried: the most specific first."""
        own = (message for message in self.messages.values() if framing.carries(message))
        return sorted(
            own, key=lambda m: (bool(m.key), len(m.struct.constants) + (m.only_size is not None)), reverse=True
        )

    def __repr__(self) -> str:
        return f"<Spec {self.name}: {self._summary()}>"

    def _summary(self) -> str:
        if self.plc:
            return f"{plural(len(self.plc.tags), 'tag')} over {self.plc.protocol}"
        content = plural(len(self.messages), "message") if self.framings else f"records of {plural(self.size, 'byte')}"
        return f"{content}, {'big' if self.big else 'little'}-endian, layout {self.layout.name}"

    def _repr_html_(self) -> str:
        return card(self, spec_html(self))


def tables_of(name: str, struct: Struct) -> Iterator[tuple[str, Struct]]:
    """Give a struct's table and all its child tables, each with the struct of one row."""
    yield name, struct
    for repeat in struct.repeats:
        if not (repeat.is_text or repeat.is_padding):
            yield from tables_of(f"{name}.{repeat.name}", element_of(repeat))
            if cases := element_of(repeat).cases:
                yield from {f"{name}.{case.name}": case.struct for case in reversed(cases.layouts)}.items()


def _table_owners(spec: Spec) -> dict[str, Message]:
    return {
        table: message for message in spec.messages.values() for table, _ in tables_of(message.name, message.struct)
    }
