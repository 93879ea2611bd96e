"""What a PLC source declares, before any name in it is looked up."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from sensorio.base.errors import Place, SpecError
from sensorio.importers.iec.tokens import Token

Expression: TypeAlias = list[Token]
"""It is worked out only if a number depends on it. Its last token is the one that ends it."""


@dataclass
class Named:
    """A type given by name, perhaps with a string's length or a subrange."""

    parts: list[str]
    place: Place
    quoted: bool = False
    length: Expression | None = None
    limits: tuple[Expression, Expression] | None = None


@dataclass
class Array:
    """Bounds are inclusive."""

    bounds: list[tuple[Expression, Expression]]
    item: Type


@dataclass
class Enum:
    """A value with no expression is one more than the one before."""

    values: list[tuple[Token, Expression | None]]
    base: Named | None


@dataclass
class MemberDeclaration:
    """`located` is where it says AT."""

    name: Token
    type: Type
    description: str
    pragmas: list[Token]
    located: Token | None = None
    value: Expression | None = None


@dataclass
class Record:
    """A STRUCT, a UNION, or the VAR sections of a data block."""

    members: list[MemberDeclaration]
    place: Place
    union: bool = False


Type: TypeAlias = Named | Array | Enum | Record


@dataclass(eq=False)
class Declaration:
    """A TYPE, DATA_BLOCK or FUNCTION_BLOCK.

    Attributes:
        body: What could not be parsed is an error, which matters only if the declaration is used.
        siemens: It is in the syntax of TIA Portal or STEP 7.
        number: The number of a data block, if the source states it.
        words: Its tokens, to tell a copy from another type of the same name.
    """

    kind: str
    name: str
    place: Place
    body: Type | SpecError
    description: str = ""
    pragmas: list[Token] = field(default_factory=list)
    base: Named | None = None
    siemens: bool = False
    number: int | None = None
    words: tuple[str, ...] = ()


@dataclass(eq=False)
class Constant:
    """Its value is that of `expression`, or else one more than `previous`, or else 0.

    Attributes:
        scope: The variable list or enum that it is in. A list in plain text has only its file's name, not `certain`.
    """

    name: Token
    scope: str
    certain: bool
    expression: Expression | None
    previous: Constant | None = None
    type_name: str = ""


@dataclass
class SourceFile:
    """The contents of one file."""

    declarations: list[Declaration] = field(default_factory=list)
    constants: list[Constant] = field(default_factory=list)
