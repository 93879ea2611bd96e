"""Convert YAML nodes by what their key means, and collect every mistake instead of stopping at the first."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterator
from fractions import Fraction
from typing import TypeVar

from sensorio.base.errors import Place, Problem, SpecError, UsageError, suggest
from sensorio.base.times import UNIT_NAMES, exact_duration, tick
from sensorio.config.nodes import Items, Node, Pairs, Text

Value = TypeVar("Value")
Default = TypeVar("Default")

_INTEGER = re.compile(r"[-+]?(?:0[xX][0-9a-fA-F_]{1,40}|0[bB][01_]{1,80}|0o[0-7_]{1,40}|([0-9][0-9_]{0,40}))")
_DECIMAL = re.compile(r"[-+]?(?:[0-9][0-9_]{0,60}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:[eE][-+]?[0-9]{1,3})?")
_POWER = re.compile(r"(2|10)\s*(?:\^|\*\*)\s*([-+]?[0-9]{1,2})")
_SYNONYMS = {
    "offset": "use 'at' for a byte position, or 'bias' for a number added after scaling",
    "byte_order": "did you mean 'endian'?",
    "byteorder": "did you mean 'endian'?",
    "factor": "did you mean 'scale'?",
    "doc": "did you mean 'description'?",
    "comment": "did you mean 'description'?",
}


class AlreadyReportedError(Exception):
    """Abandons a part of the spec whose cause is among the problems already."""


class ConfigReader:
    """Holds the problems found so far."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def report(self, place: Place, message: str) -> None:
        self.problems.append(Problem(place, message))

    @contextlib.contextmanager
    def collecting(self) -> Iterator[None]:
        """Keep the problems of a `SpecError` raised in the block, and carry on after the block."""
        try:
            yield
        except SpecError as error:
            self.problems.extend(error.problems)
        except AlreadyReportedError:
            assert self.problems

    def finish(self) -> None:
        """Raise all problems, in the order in which they stand in their files."""
        if self.problems:
            unique = dict.fromkeys(self.problems)
            raise SpecError(sorted(unique, key=lambda p: (p.place.file, p.place.line, p.place.column)))

    def section(self, node: Node, what: str, keys: Collection[str]) -> Section:
        """Open a mapping that may hold `keys`, and report any others."""
        pairs = mapping(node, what)
        misspelt = set()
        for key in pairs.values:
            if key not in keys:
                advice = _SYNONYMS.get(key) or suggest(key, keys)
                if re.match(r"\w+:\S", key):
                    advice = f"put a space after the colon: {key.replace(':', ': ', 1)}"
                misspelt.update(re.findall(r"did you mean '(\w+)'", advice))
                self.report(pairs.places[key], f"{what} has unknown key '{key}'; {advice}")
        return Section(self, pairs, what, misspelt)


class Section:
    """A mapping of the spec, with typed access to its values."""

    def __init__(self, reader: ConfigReader, pairs: Pairs, what: str, misspelt: Collection[str] = ()) -> None:
        self.reader, self.pairs, self.what, self._misspelt = reader, pairs, what, misspelt

    def __contains__(self, key: str) -> bool:
        return key in self.pairs.values

    def __getitem__(self, key: str) -> Node:
        return self.pairs.values[key]

    def get(self, key: str, convert: Callable[[Node, str], Value], default: Default) -> Value | Default:
        """Convert a value. A bad one is reported, and returns `default` like an absent one."""
        if key in self.pairs.values:
            with self.reader.collecting():
                return convert(self[key], f"'{key}' of {self.what}")
        return default

    def need(self, key: str, convert: Callable[[Node, str], Value], example: str) -> Value:
        """Convert a value that must be there, or raise."""
        if key in self:
            return convert(self[key], f"'{key}' of {self.what}")
        if key in self._misspelt:
            raise AlreadyReportedError
        raise SpecError.at(self.pairs.place, f"{self.what} needs '{key}'; add {key}: {example}")

    def error(self, key: str, message: str) -> SpecError:
        """Make an error at the value of `key`."""
        return SpecError.at(self[key].place, message)

    def refuse(self, keys: Collection[str], why: str) -> None:
        """Report each of `keys` that is present."""
        for key in keys:
            if key in self.pairs.values:
                self.reader.report(self.pairs.places[key], f"{self.what} cannot have '{key}': {why}")


def node(value: Node, what: str) -> Node:
    return value


def mapping(value: Node, what: str) -> Pairs:
    if not isinstance(value, Pairs):
        raise SpecError.at(value.place, f"{what} must be keys with values; write it as {{key: value, ...}}")
    return value


def items(value: Node, what: str) -> tuple[Node, ...]:
    """Return the items of a list. A lone value counts as a list of one."""
    return value.items if isinstance(value, Items) else (value,)


def text(value: Node, what: str) -> str:
    if not isinstance(value, Text):
        raise SpecError.at(value.place, f"{what} must be a single value; if it is text, put it in quotes")
    if not value.text.strip():
        raise SpecError.at(value.place, f"{what} is empty; give it a value, or remove it")
    return value.text.strip()


def names(value: Node, what: str) -> list[str]:
    """Read at least one name, and none twice."""
    result = [text(item, what) for item in items(value, what)]
    if not result or len(set(result)) < len(result):
        raise SpecError.at(value.place, f"{what} must list at least one name, and each only once")
    return result


def path(value: Node, what: str) -> str:
    """Read a path or a pattern, with either kind of slash, and `~` for the home folder."""
    return os.path.expanduser(text(value, what).replace("\\", "/"))  # noqa: PTH111 - Path's raises on a name like ~a.csv.


def choice(*options: str) -> Callable[[Node, str], str]:
    def convert(value: Node, what: str) -> str:
        word = text(value, what)
        if word.lower() not in options:
            raise SpecError.at(value.place, f"{what} is '{word}'; {suggest(word, options)}")
        return word.lower()

    return convert


def flag(value: Node, what: str) -> bool:
    return choice("true", "false", "yes", "no", "on", "off")(value, what) in ("true", "yes", "on")


def parse_integer(word: str) -> int | None:
    """Read decimal, `0x`, `0o` or `0b` digits. Leading zeros are decimal."""
    match = _INTEGER.fullmatch(word)
    with contextlib.suppress(ValueError):
        return int(word, 10 if match[1] else 0) if match else None
    return None


def integer(value: Node, what: str) -> int:
    word = text(value, what)
    result = parse_integer(word)
    if result is None:
        raise SpecError.at(value.place, f"{what} is '{word}'; write a whole number, such as 12 or 0x0c")
    return result


def between(low: int, high: int) -> Callable[[Node, str], int]:
    def convert(value: Node, what: str) -> int:
        result = integer(value, what)
        if not low <= result <= high:
            raise SpecError.at(value.place, f"{what} is {result}; write a number from {low} to {high}")
        return result

    return convert


def parse_number(word: str) -> Fraction | None:
    """Read an integer, a decimal, a power such as `2^-8` or a ratio such as `1/16`, exactly."""
    top, slash, bottom = (part.strip() for part in word.partition("/"))
    if slash:
        above = parse_number(top)
        below = None if "/" in bottom else parse_number(bottom)
        result = above / below if above is not None and below else None
    elif power := _POWER.fullmatch(top):
        result = Fraction(power[1]) ** int(power[2])
    elif _DECIMAL.fullmatch(top):
        result = Fraction(top.replace("_", ""))
    else:
        whole = parse_integer(top)
        result = None if whole is None else Fraction(whole)
    return result if result is not None and abs(result) < 2**1024 - 2**970 else None


def number(value: Node, what: str) -> Fraction:
    word = text(value, what)
    result = parse_number(word)
    if result is None:
        pointed = word.replace(",", ".").replace("−", "-")
        advice = pointed if parse_number(pointed) is not None else "a number, such as 0.5, 1e-7, 1/16 or 2^-8"
        raise SpecError.at(value.place, f"{what} is '{word}'; write {advice}")
    return result


def duration(value: Node, what: str) -> int:
    """Read a time with its unit, such as `-50ms`, to the nearest nanosecond."""
    return round(unrounded_duration(value, what))


def unrounded_duration(value: Node, what: str) -> Fraction:
    """Read a time such as `1/30 s` in nanoseconds."""
    try:
        return exact_duration(text(value, what), what)
    except UsageError as error:
        raise SpecError.at(value.place, str(error)) from None


def time_span(value: Node, what: str) -> int:
    """Read a duration that is not negative, to the nearest nanosecond."""
    return round(unrounded_span(value, what))


def unrounded_span(value: Node, what: str) -> Fraction:
    if (result := unrounded_duration(value, what)) < 0:
        raise SpecError.at(value.place, f"{what} is a length of time and cannot be negative; leave out the sign")
    return result


def time_unit(value: Node, what: str) -> str:
    word = text(value, what)
    if (tick(word) or 0) <= 0:
        raise SpecError.at(value.place, f"{what} is '{word}', which is no unit of time; use {UNIT_NAMES}, or 1/32768 s")
    return word


def hex_bytes(value: Node, what: str) -> bytes:
    """Read bytes in wire order: `b5 62`, `b562` or `[0xb5, 0x62]`."""
    if isinstance(value, Items):
        words = [text(item, what) for item in value.items]
        valid = all(re.fullmatch(r"0[xX][0-9a-fA-F]{2}", word) for word in words)
    else:
        words = text(value, what).replace(",", " ").split()
        if words and re.fullmatch(r"0[xX](?:[0-9a-fA-F]{2}){2,}", words[0]):
            data = bytes.fromhex(words[0][2:])
            advice = f"write the bytes as they are sent: {data.hex(' ')} or {data[::-1].hex(' ')}"
            raise SpecError.at(value.place, f"{what} is a number, which leaves its byte order open; {advice}")
        valid = all(re.fullmatch(r"0[xX][0-9a-fA-F]{2}|(?:[0-9a-fA-F]{2})+", word) for word in words)
    if not valid or not words:
        raise SpecError.at(value.place, f"{what} must be bytes in hex; write them like: b5 62")
    return bytes.fromhex("".join(word.lower().removeprefix("0x") for word in words))
