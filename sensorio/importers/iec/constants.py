"""Work out the whole numbers in a declaration: bounds, lengths and enum codes."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from fractions import Fraction

from sensorio.base.errors import Place, SpecError
from sensorio.importers.iec.declarations import Constant, Expression
from sensorio.importers.iec.library import Library
from sensorio.importers.iec.tokens import Cursor, Token
from sensorio.spec.scalars import IEC_NAMES, LAYOUTS, scalars
from sensorio.spec.structs import integer_limits

_INTEGERS = {
    name: integer_limits(scalar, 8 * scalar.size)
    for name, scalar in scalars(LAYOUTS["packed"]).items()
    if name in IEC_NAMES and scalar.kind in ("u", "i")
}
_LITERAL = re.compile(r"(?:[A-Z]+#)?([-+]?)(?:(2|8|10|16)#)?([0-9A-F]{1,64})")
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    "OR": operator.or_,
    "XOR": operator.xor,
    "AND": operator.and_,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: int(Fraction(left, right)),  # Rounds towards zero.
    "MOD": lambda left, right: left - int(Fraction(left, right)) * right,
}
_LEVELS = (("OR",), ("XOR",), ("AND",), ("+", "-"), ("*", "/", "MOD"))


class Constants:
    """Evaluates expressions over the global constants and enum values of a library."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._named: dict[str, list[Constant]] = {}
        self._values: dict[Constant, int | None] = {}
        for source in library.sources:
            for constant in source.constants:
                self._named.setdefault(constant.name.text.upper(), []).append(constant)

    def evaluate(self, expression: Expression, scope: str = "") -> int:
        """Return the value. A name without a qualifier is first looked for in `scope`."""
        last = expression[-1]
        cursor = Cursor([*expression[:-1], Token("end", repr(last.text), "", last.place)])
        value = self._binary(cursor, scope, 0)
        if cursor.peek().kind != "end":
            raise _not_a_number(cursor.peek())
        return value

    def _binary(self, cursor: Cursor, scope: str, level: int) -> int:
        if level == len(_LEVELS):
            return self._operand(cursor, scope)
        value = self._binary(cursor, scope, level + 1)
        while sign := cursor.take(*_LEVELS[level]):
            other = self._binary(cursor, scope, level + 1)
            if sign.key in ("/", "MOD") and not other:
                raise SpecError.at(sign.place, "this divides by zero; check the constants")
            value = _OPERATORS[sign.key](value, other)
            if abs(value) >> 64:
                raise SpecError.at(sign.place, "this comes to more than 64 bits; check the constants")
        return value

    def _operand(self, cursor: Cursor, scope: str) -> int:
        token = cursor.peek()
        if cursor.take("-", "+"):
            return self._operand(cursor, scope) * (-1 if token.key == "-" else 1)
        if cursor.take("("):
            value = self._binary(cursor, scope, 0)
            cursor.need(")")
            return value
        if token.kind == "literal":
            return self._literal(cursor.next(), scope)
        if cursor.peek(1).key == "(" and (conversion := re.fullmatch(r"(?:\w+_)?TO_(\w+)", token.key)):
            cursor.next()
            return _within(self._operand(cursor, scope), conversion[1], token.place)
        if token.kind not in ("word", "quoted") or cursor.peek(1).key == "(":
            raise _not_a_number(token)
        return self._look_up(cursor.dotted_name(), scope, token.place)

    def _literal(self, token: Token, scope: str) -> int:
        prefix = token.text.upper().partition("#")[0]
        found = _LITERAL.fullmatch(token.text.upper().replace("_", ""))
        if found and (prefix[0].isdecimal() or prefix in (*_INTEGERS, "B", "W", "DW", "L")):
            base = int(found[2] or 10)
            if all(int(digit, 16) < base for digit in found[3]):
                return int(found[1] + found[3], base)
        if re.fullmatch(r"[^\W\d]\w*#[^\W\d]\w*", token.text):
            return self._look_up(token.text.split("#"), scope, token.place)
        raise _not_a_number(token)

    def _look_up(self, parts: list[str], scope: str, where: Place) -> int:
        name, found = ".".join(parts), self._named.get(parts[-1].upper(), [])
        wanted = parts[-2] if len(parts) > 1 else scope
        if scoped := [each for each in found if each.scope.upper() == wanted.upper()]:
            found = scoped
        elif len(parts) > 1:
            found = [each for each in found if not each.certain]
            self._library.warnings += [f"{name} is taken to be the constant at {each.name.place}." for each in found]
        else:
            found = [each for each in found if each.type_name] or found
        if not found:
            raise SpecError.at(where, f"the constant '{name}' is unknown; {self._library.advice}, or write its value")
        values = {self._value(each): each.name.place for each in found}
        if len(values) > 1:
            places = " and ".join(f"{value} at {place}" for value, place in values.items())
            raise SpecError.at(where, f"the constant '{name}' is {places}; include only the one that applies")
        return next(iter(values))

    def _value(self, constant: Constant) -> int:
        steps = 0
        while not constant.expression and constant.previous:
            constant, steps = constant.previous, steps + 1
        if constant not in self._values:
            self._values[constant] = None
            try:
                value = self.evaluate(constant.expression, constant.scope) if constant.expression else 0
            finally:
                del self._values[constant]
            is_integer = constant.type_name in _INTEGERS
            self._values[constant] = _within(value, constant.type_name, constant.name.place) if is_integer else value
        if (known := self._values[constant]) is None:
            raise SpecError.at(constant.name.place, f"'{constant.name.text}' is defined by itself; write its value")
        return known + steps


def _within(value: int, type_name: str, where: Place) -> int:
    low, high = _INTEGERS.get(type_name, (1, 0))
    if not low <= value <= high:
        raise SpecError.at(where, f"this is {value}, which is no {type_name}; write the number that the PLC has")
    return value


def _not_a_number(token: Token) -> SpecError:
    return SpecError.at(token.place, f"cannot work out a whole number from {token.shown}; write the number itself")
