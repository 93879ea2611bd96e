"""Read a stream's `times` entry, which says when its files were taken."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

from sensorio.base.dates import DATE_LIKE, parse_date
from sensorio.base.errors import SpecError, suggest
from sensorio.base.times import SECOND, tick
from sensorio.config import convert as read
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import Node, Text, to_python
from sensorio.recording.config.table import date_format

_number = read.between(0, 2**62)


@dataclass(frozen=True)
class ListedTimes:
    """Times from a text file. `column` is a heading or counts from 1; `first` is the file number of the first line."""

    path: Path
    unit: str | None = None
    column: str | None = None
    first: int | None = None
    format: str | None = None


@dataclass(frozen=True)
class NamedTimes:
    """Times from file names. `unit` is a unit of time, or "date"."""

    unit: str
    pattern: str | None = None
    format: str | None = None


@dataclass(frozen=True)
class SteadyTimes:
    """Times at a fixed rate, in nanoseconds. `first` is the number of the file that was taken at `start`."""

    step: Fraction
    start: int = 0
    clock: str | None = None
    first: int | None = None


Times: TypeAlias = ListedTimes | NamedTimes | SteadyTimes


def load_times(reader: ConfigReader, node: Node, what: str, folder: Path) -> Times:
    if isinstance(node, Text):
        if node.text == "filename":
            raise SpecError.at(node.place, "say what the names count, as in times: {from: filename, unit: ns}")
        return ListedTimes(folder / read.path(node, what))
    given = read.mapping(node, what).values
    if "from" in given:
        section = reader.section(node, what, ("from", "unit", "pattern", "format"))
        if (word := section.need("from", read.text, "filename")) != "filename":
            raise SpecError.at(given["from"].place, f"write from: filename, or for a list of times, path: {word}")
        dated = to_python(given["unit"]) == "date" if "unit" in given else "format" in given
        if not dated:
            section.refuse(["format"], "a format is for dates; write unit: date")
        unit = "date" if dated else section.need("unit", read.time_unit, "ns (or us, ms, s or date)")
        return NamedTimes(unit, section.get("pattern", _pattern, None), section.get("format", date_format, None))
    if "path" in given:
        section = reader.section(node, what, ("path", "unit", "column", "first", "format"))
        return ListedTimes(
            folder / section.need("path", read.path, "times.txt"),
            section.get("unit", read.time_unit, None),
            section.get("column", read.text, None),
            section.get("first", _number, None),
            section.get("format", date_format, None),
        )
    if not given.keys() & {"rate", "every"}:
        advice = suggest(next(iter(given), ""), ("from", "path", "rate", "every"))
        raise SpecError.at(node.place, f"{what} does not say where the times come from; {advice}")
    section = reader.section(node, what, ("rate", "every", "start", "first"))
    if "rate" in section:
        section.refuse(["every"], "'rate' says the same; keep one")
        step = section.need("rate", _period, "10Hz")
    else:
        step = Fraction(tick(section.need("every", read.time_unit, "100ms")) or 0)
    start, clock = section.get("start", _start, (0, None))
    return SteadyTimes(step, start, clock, section.get("first", _number, None))


def _pattern(node: Node, what: str) -> str:
    word = read.text(node, what)
    try:
        groups = re.compile(word).groups
    except re.error as error:
        raise SpecError.at(
            node.place, rf"{what} is no regular expression ({error}); write it like '_(\d+)\.'"
        ) from None
    if groups > 2:
        raise SpecError.at(node.place, f"{what} has {groups} groups; mark the time, or its whole part and its fraction")
    return word


def _period(node: Node, what: str) -> Fraction:
    word = read.text(node, what)
    found = re.fullmatch(r"(.*?)\s*(k?)(?:hz|fps)", word, re.IGNORECASE)
    rate = read.parse_number(found[1]) if found else None
    if not found or rate is None or not 1e-6 <= rate <= 1e6:
        raise SpecError.at(node.place, f"{what} is '{word}'; write a rate with its unit, such as 10Hz or 30000/1001 Hz")
    return SECOND / rate / (1000 if found[2] else 1)


def _start(node: Node, what: str) -> tuple[int, str | None]:
    word = read.text(node, what)
    if tick(word) or not re.fullmatch(DATE_LIKE, word):
        return read.duration(node, what), None
    date = parse_date(word)
    if date is None or abs(date.nanoseconds) >= 2**63:
        raise SpecError.at(node.place, f"{what} is '{word}'; write a date such as 2026-03-01T08:00:00Z, or a duration")
    return date
