"""Parse the declarations in a Siemens or IEC 61131-3 source. Code and start values are skipped."""

from __future__ import annotations

import contextlib
import re

from sensorio.base.errors import SpecError
from sensorio.importers.iec.declarations import (
    Array,
    Constant,
    Declaration,
    Enum,
    Expression,
    MemberDeclaration,
    Named,
    Record,
    SourceFile,
    Type,
)
from sensorio.importers.iec.tokens import Cursor, Token, tokenize

_CODE = ("FUNCTION_BLOCK", "FUNCTION", "PROGRAM", "ORGANIZATION_BLOCK", "INTERFACE")
_FLAGS = ("NON_RETAIN", "RETAIN", "KNOW_HOW_PROTECT", "UNLINKED", "READ_ONLY", "CODE_VERSION1", "DB_SPECIFIC")
_PROPERTIES = ("VERSION", "AUTHOR", "FAMILY", "NAME")
_QUALIFIERS = ("CONSTANT", "RETAIN", "NON_RETAIN", "PERSISTENT", "DB_SPECIFIC", "INTERNAL")
_ACCESS = ("PUBLIC", "INTERNAL", "ABSTRACT", "FINAL")
_ENDS = ("END_STRUCT", "END_UNION", "END_VAR", "END_TYPE", "END_DATA_BLOCK")


def parse(text: str, file: str, scope: str, *, certain: bool) -> SourceFile:
    """Parse a file. `scope` names its list of global variables; see `Constant`."""
    parser = _Parser(tokenize(text, file), scope, certain)
    while (token := parser.next()).kind != "end":
        if token.key == "TYPE":
            parser.types(token)
        elif token.key == "DATA_BLOCK":
            parser.declaration(token, parser.at - 1)
        elif token.key == "VAR_GLOBAL":
            with contextlib.suppress(SpecError):  # A constant that is lost here is reported where it is needed.
                parser.variables()
        elif token.key in _CODE:
            parser.code(token)
    return parser.source


class _Parser(Cursor):
    def __init__(self, tokens: list[Token], scope: str, certain: bool) -> None:
        super().__init__(tokens)
        self.source = SourceFile()
        self.scope, self.certain = scope, certain

    def code(self, opening: Token) -> None:
        while self.take(*_ACCESS):
            pass
        if opening.key == "FUNCTION_BLOCK" and self.peek().kind in ("word", "quoted"):
            name = self._block_name()[-1]
            error = SpecError.at(opening.place, f"'{name}' is a function block")
            self.source.declarations.append(Declaration(opening.key, name, opening.place, error))
        while self.peek().kind != "end" and not self.take(f"END_{opening.key}"):
            if self.peek().key in ("TYPE", "DATA_BLOCK") and self.peek(1).kind in ("word", "quoted"):
                return
            self.next()

    def types(self, opening: Token) -> None:
        start = self.at - 1
        while self.declaration(opening, start) and not self.take("END_TYPE") and self.peek().kind != "end":
            start = self.at

    def declaration(self, opening: Token, start: int) -> bool:
        """Parse one type or data block, and say whether that went well."""
        while self.peek(1).kind == "word" and self.peek(1).key != "EXTENDS" and self.take(*_ACCESS):
            pass
        first = self.peek()
        if first.kind not in ("word", "quoted"):
            return False
        declared = Declaration(opening.key, first.text, first.place, Record([], first.place))
        try:
            declared.name = self._block_name()[-1]
            if first.kind == "word" and (number := re.fullmatch(r"(?i)DB([0-9]{1,9})", declared.name)):
                declared.number = int(number[1])
            declared.base = self._named() if self.take("EXTENDS") else None
            declared.siemens = not self.take(":") or first.kind == "quoted"
            self._properties()
            head = [opening, *(token for token in self.tokens[start : self.at + 1] if token is not opening)]
            declared.pragmas = [pragma for token in head for pragma in token.pragmas]
            declared.description = next((text for token in head for text in (token.beside, token.above) if text), "")
            declared.body = self._block() if opening.key == "DATA_BLOCK" else self._type_body(declared)
        except SpecError as error:
            declared.body = error
        valid = not isinstance(declared.body, SpecError)
        declared.words = tuple(
            part.text.upper() for token in self.tokens[start : self.at] for part in (*token.pragmas, token)
        )
        if not valid or opening.key == "DATA_BLOCK":
            while self.peek().kind != "end" and self.next().key != f"END_{opening.key}":
                pass
        self.source.declarations.append(declared)
        return valid

    def _block_name(self) -> list[str]:
        """STEP 7 writes `UDT 5` as well as `UDT5`."""
        if self.peek().key in ("DB", "UDT", "FB", "SFB") and self.peek(1).text.isdecimal():
            return [self.next().key + self.next().text]
        return self.dotted_name()

    def _properties(self) -> None:
        while True:
            if self.peek().key in _PROPERTIES and self.peek(1).key == ":":
                line = self.next().place.line
                while self.peek().place.line == line and self.peek().key not in ("STRUCT", "VAR"):
                    if self.next().kind == "end":
                        return
            elif not self.take(*_FLAGS):
                return

    def _type_body(self, declared: Declaration) -> Type:
        body = self._type()
        self._initial_value(body)
        if self.peek().key != "END_TYPE" and (declared.siemens or self.peek(1).key not in (":", "EXTENDS")):
            raise self.unexpected("END_TYPE")
        previous = None
        for name, value in body.values if isinstance(body, Enum) else ():
            previous = Constant(name, declared.name, True, value, previous)
            self.source.constants.append(previous)
        return body

    def _block(self) -> Type:
        if self.peek().key in ("VAR_INPUT", "VAR_OUTPUT", "VAR_IN_OUT"):
            raise SpecError.at(
                self.peek().place, "this is the instance of a function block; copy its values to a global data block"
            )
        body: Type
        if self.peek().key == "VAR":
            body = Record([], self.peek().place)
            while self.take("VAR"):
                body.members += self.variables()
        else:
            body = self._type()
            self.take(";")
        if self.peek().key not in ("BEGIN", "END_DATA_BLOCK") and self.peek(1).key not in (":=", ".", "["):
            raise self.unexpected("BEGIN")
        return body

    def variables(self) -> list[MemberDeclaration]:
        """Parse a VAR section. Constants take no space, and are kept apart."""
        qualifiers = []
        while self.peek(1).key != ":" and (token := self.take(*_QUALIFIERS)):
            qualifiers.append(token.key)
        members = []
        while not self.take("END_VAR"):
            for member in self._members():
                if "CONSTANT" not in qualifiers:
                    members.append(member)
                elif member.value and isinstance(member.type, Named):
                    type_name = member.type.parts[-1].upper()
                    constant = Constant(member.name, self.scope, self.certain, member.value, None, type_name)
                    self.source.constants.append(constant)
        self.take(";")
        return members

    def _members(self) -> list[MemberDeclaration]:
        """Parse `a, b : type := value;`."""
        if self.take(";"):
            return []
        if self.peek().key in _ENDS:
            raise self.unexpected("a member, or the end of the list that is open")
        start, names = self.at, [self.name()]
        while self.take(","):
            names.append(self.name())
        if located := self.take("AT"):
            self._until(":")
        self.need(":")
        kind = self._type()
        value = self._initial_value(kind)
        tokens = self.tokens[start : self.at]
        head = tokens[
            : next((index + 1 for index, token in enumerate(tokens) if token.key in ("STRUCT", "UNION")), None)
        ]
        description = next((token.beside for token in head if token.beside), names[0].above)
        pragmas = [pragma for token in head for pragma in token.pragmas]
        return [MemberDeclaration(name, kind, description, pragmas, located, value) for name in names]

    def _initial_value(self, kind: Type) -> Expression | None:
        value = self._until(";") if self.take(":=") else None
        while isinstance(kind, Array):
            kind = kind.item
        if not self.take(";") and self.peek().key not in _ENDS and not isinstance(kind, Record):
            raise self.unexpected("';'")
        return value

    def _until(self, *keys: str) -> Expression:
        """Pass over an expression. A colon in it shows that it has run into the next member."""
        start, depth = self.at, 0
        while (token := self.peek()).key not in _ENDS and (depth or token.key not in keys):
            if token.kind == "end" or token.key in (":", ";") or (not depth and token.key in (")", "]")):
                raise self.unexpected("a closing bracket" if depth else f"'{keys[0]}'")
            depth += {"(": 1, "[": 1, ")": -1, "]": -1}.get(token.key, 0)
            self.next()
        return self.tokens[start : self.at + 1]

    def _type(self) -> Type:
        if opening := self.take("STRUCT", "UNION"):
            start, members = self.at, []
            while not self.take(f"END_{opening.key}"):
                members += self._members()
            for pragma in (pragma for token in self.tokens[start : self.at] for pragma in token.pragmas):
                if re.match(r"(?i)\{\s*(IF|ELSIF|ELSE)\b", pragma.text):
                    raise SpecError.at(
                        pragma.place, "these members depend on a compiler define; keep those that apply, without {IF}"
                    )
            return Record(members, opening.place, opening.key == "UNION")
        if self.take("ARRAY"):
            self.need("[")
            bounds = [self._bounds(",", "]")]
            while self.need(",", "]").key == ",":
                bounds.append(self._bounds(",", "]"))
            self.need("OF")
            return Array(bounds, self._type())
        if self.peek().key == "(":
            values = self._enum_values()
            return Enum(values, self._named() if self.peek().kind == "word" and self.peek().key not in _ENDS else None)
        if self.peek().key == "REF_TO" or (self.peek().key in ("POINTER", "REFERENCE") and self.peek(1).key == "TO"):
            pointer = self.next()
            self.take("TO")
            self._type()
            return Named(["POINTER"], pointer.place)
        return self._refined(self._named())

    def _named(self) -> Named:
        first = self.peek()
        if first.key in (*_ENDS, "BEGIN"):
            raise self.unexpected("a type")
        return Named(self._block_name(), first.place, first.kind == "quoted")

    def _refined(self, named: Named) -> Type:
        """Parse what may follow a type's name: a length, a subrange or the values of an enum."""
        if named.parts[-1].upper() in ("STRING", "WSTRING") and (opening := self.take("(", "[")):
            closing = ")" if opening.key == "(" else "]"
            named.length = self._until(closing)
            self.need(closing)
        elif self.peek().key == "(" and self.peek(2).key in (",", ":=", ")"):
            return Enum(self._enum_values(), named)
        elif self.take("("):
            named.limits = self._bounds(")")
            self.need(")")
        return named

    def _bounds(self, *ends: str) -> tuple[Expression, Expression]:
        if self.peek().key == "*":
            raise SpecError.at(self.peek().place, "this array has no fixed size; write its bounds, such as [1..10]")
        low = self._until("..")
        self.need("..")
        return low, self._until(*ends)

    def _enum_values(self) -> list[tuple[Token, Expression | None]]:
        self.need("(")
        values = []
        while not self.take(")"):
            values.append((self.name(), self._until(",", ")") if self.take(":=") else None))
            if self.peek().key != ")":
                self.need(",", ")")
        return values
