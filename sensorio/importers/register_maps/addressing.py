"""Decide what the addresses of a Modbus map mean: their base, their area and their unit."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace

from sensorio.importers.register_maps.columns import is_hex
from sensorio.importers.register_maps.findings import Findings, UnsupportedRowError
from sensorio.importers.register_maps.locations import WrittenAddress, location
from sensorio.importers.register_maps.numbers import whole
from sensorio.importers.register_maps.options import MapOptions
from sensorio.importers.register_maps.tables import MapEntry, MapTable
from sensorio.importers.register_maps.vocabulary import MODBUS_AREAS, area_named, function_areas, normal, unit_bits

_BY_DIGIT = {digit: area for area, digit in MODBUS_AREAS.items()}
_BASES = {
    "zero-based": r"\b(0|zero|null) ?(based|basiert|indexed)|\bbase ?0\b|\bpdu\b|\bwire\b",
    "one-based": r"\b(1|one|eins) ?(based|basiert|indexed)|\bbase ?1\b",
    "modicon": r"modicon|\b[34]x+\b",
}
_UNIT_ID = re.compile(r"(?i)\b(unit|slave)[ _-]?(id|address)\b\W{0,4}(?:is )?\d+|(从站|从机)地址\W{0,3}\d+")


@dataclass(eq=False)
class ModbusPoint:
    """An entry with its place. `area_assumed` says that the area came from --area, or is still open."""

    entry: MapEntry
    at: WrittenAddress
    area: str = "holding"
    area_assumed: bool = False
    wire: int = 0
    unit: int = 1


def locate(table: MapTable, entries: list[MapEntry], findings: Findings) -> tuple[list[ModbusPoint], str | None]:
    """Read the addresses of one table. Also return their addressing, if a title or a second column shows it."""
    columns = table.columns("address")
    radix = {column: is_hex(table, column) for column in columns}
    read = {column: [location(entry.row[column], radix[column]) for entry in entries] for column in columns}
    main = columns[0]
    addressing = None
    disagreeing: set[int] = set()
    for other in columns[1:]:
        pairs = {i: (a, b) for i, (a, b) in enumerate(zip(read[main], read[other], strict=True)) if a and b}
        relations = {index: _relation(*pair) for index, pair in pairs.items()}
        usual, count = next(iter(Counter(relations.values()).most_common(1)), (None, 0))
        if usual is None or count < 0.7 * len(pairs):
            choices = " or ".join(table.option("address", column) for column in (main, other))
            findings.ask(
                "address column", table.where(), f"two columns have addresses, and they differ. Pass {choices}"
            )
            continue
        disagreeing |= {index for index, relation in relations.items() if relation != usual}
        uses_other, proven = usual
        main = other if uses_other else main
        addressing = proven or addressing
    title = normal(table.titles[main])
    addressing = next((name for name, words in _BASES.items() if re.search(words, title)), addressing)
    _check_radix(table, main, [at for at in read[main] if at], findings)
    points = []
    for index, (entry, at) in enumerate(zip(entries, read[main], strict=True)):
        if at is None:
            findings.leave_out(entry.where, f"'{entry.row[main]}' is no Modbus address")
        elif index in disagreeing:
            findings.leave_out(entry.where, "its two addresses disagree")
        else:
            end = location(entry["end"], radix[main])
            ends_range = end and 0 <= end.number - at.number < 2000
            points.append(ModbusPoint(entry, replace(at, last=end.number) if end and ends_range else at))
    if addressing == "one-based" and points and all(_area_of(point.at) for point in points):
        addressing = None  # "40001, 1-based" is said of references too.
    return points, addressing


def _relation(first: WrittenAddress, second: WrittenAddress) -> tuple[bool, str | None] | None:
    """Tell whether to use the second of a row's two addresses, and the addressing that they prove."""
    if first.number == second.number:
        return not first.digits, None
    for is_second, one, other in [(False, first, second), (True, second, first)]:
        if _area_of(one) and int(one.digits[1:]) - other.number in (0, 1):
            # 40001 beside 1 is either wire 0 or wire 1.
            return is_second, "modicon" if int(one.digits[1:]) > other.number else None
        if other.number == one.number + 1:
            return is_second, "zero-based"
    return None


def _check_radix(table: MapTable, column: int, found: list[WrittenAddress], findings: Findings) -> None:
    padded = all(len(at.digits) == 4 for at in found) and any(at.digits[0] == "0" for at in found)
    numbers = {at.number for at in found}
    has_decimal_title = re.search(r"\bde[cz]", normal(table.titles[column]))
    decimal = has_decimal_title or any(number % 10 == 9 and number + 1 in numbers for number in numbers)
    if padded and max(numbers) > 9 and not decimal and column not in table.stated:
        choices = " or ".join(table.option(role, column) for role in ("address", "hex"))
        findings.ask(
            "radix", table.where(), f"addresses such as '{max(numbers):04}' may be decimal or hex. Pass {choices}"
        )


def _area_of(at: WrittenAddress) -> str | None:
    return _BY_DIGIT.get(at.digits[0]) if len(at.digits) in (5, 6) else None


def choose_addressing(
    points: list[ModbusPoint], stated: set[str | None], options: MapOptions, findings: Findings
) -> str | None:
    if options.addressing:
        return options.addressing
    if len(stated) == 1 and None not in stated:
        return stated.pop()
    references = [point for point in points if _area_of(point.at)]
    if len(references) == len(points):
        areas = {_area_of(point.at) for point in points}
        padded_coils = "coil" in areas and len(areas) > 1 and all(int(point.at.digits[1:]) for point in points)
        if padded_coils or any(point.at.reference for point in points):
            return "modicon"
    elif any(point.at.number == 0 for point in points) and 2 * len(references) < len(points):
        return "zero-based"
    mostly_references = 2 * len(references) >= len(points)
    point = references[0] if mostly_references else points[0]
    at = point.at
    choices = []
    if mostly_references and int(at.digits[1:]):
        choices.append(f"modicon ({_area_of(at)}, wire address {int(at.digits[1:]) - 1})")
    choices.append(f"zero-based (wire address {at.number})")
    if at.number:
        choices.append(f"one-based ({at.number - 1})")
    hint = "" if at.digits else "; hex is usually zero-based"
    question = f"what is sent for the address '{point.entry['address']}'?"
    findings.ask("addressing", point.entry.where, f"{question} Pass --addressing {' or '.join(choices)}{hint}")
    return None


def place(point: ModbusPoint, addressing: str | None, is_flag: bool, options: MapOptions, findings: Findings) -> None:
    """Fill in the area and the wire address. While the addressing is open, they only serve to find more questions."""
    entry, at = point.entry, point.at
    stated = _stated_areas(entry, options, findings)
    if addressing == "modicon" or (addressing is None and _area_of(at) and not stated):
        _place_reference(point, stated, is_flag, findings if addressing else None)
        return
    point.wire = at.number - 1 if addressing == "one-based" else at.number
    if point.wire < 0:
        question = "there is an address 0, so the map is not one-based. Pass --addressing zero-based"
        findings.ask("addressing", entry.where, question)
    elif point.wire > 65535 and addressing:
        raise UnsupportedRowError("its address is above 65535; check --addressing")
    is_coil = is_flag and at.bit is None and not entry["bit"]
    given = sorted(options.areas, key=lambda area: (unit_bits(area) == 1) != is_coil)
    point.area_assumed = not stated
    if stated:  # A device that answers two function codes has the same value at both.
        point.area = next((area for area in given if area in stated), min(stated))
    elif given:
        point.area = given[0]
    else:
        point.area = "coil" if is_flag and not at.bit and not entry["bit"] else "holding"
        advice = "Pass --area holding (function 3), input (4), coil (1) or discrete (2)"
        findings.ask("area", entry.where, f"which area has '{entry['address']}'? {advice}")
        if point.area == "coil":
            advice = "If so, pass --area once for each: --area holding --area coil"
            findings.ask("flags", entry.where, f"are BOOLs such as this in another area than the numbers? {advice}")


def _place_reference(point: ModbusPoint, stated: set[str], is_flag: bool, findings: Findings | None) -> None:
    """Place a Modicon reference. There are no `findings` while it is only a guess that it is one."""
    entry, at = point.entry, point.at
    area = _area_of(at)
    number = int(at.digits[1:] or 0)
    is_coil = stated == {"coil"} or (is_flag and not stated and at.bit is None)
    if not area and is_coil and at.digits and at.number < 10_000:  # A spreadsheet strips the zeros of 00001.
        area = "coil"
        number = at.number
    if not area:
        raise UnsupportedRowError("its address is no Modicon reference, which has 5 or 6 digits; check --addressing")
    if findings and not 0 < number <= 65536:
        problem = f"'{entry['address']}' is no Modicon reference, as those count from 1"
        findings.ask("addressing", entry.where, f"{problem}. Pass another --addressing")
    elif findings and stated and area not in stated:
        problem = f"'{entry['address']}' is a Modicon reference of the area {area}, but the row says {min(stated)}"
        findings.ask("addressing", entry.where, f"{problem}. Pass --addressing zero-based or one-based")
    point.area = area
    point.wire = number - 1


def _stated_areas(entry: MapEntry, options: MapOptions, findings: Findings) -> set[str]:
    table = entry.table
    found = [function_areas(entry.row[column]) for column in table.columns("function")]
    found += [{area} for cell in (entry["area"], entry["type"]) if (area := area_named(cell))]
    if known := [areas for areas in found if areas]:
        areas = set.intersection(*known) or (set.union(*known) if not entry["area"] else set())
        if len(set(map(unit_bits, areas))) != 1:
            raise UnsupportedRowError("its area and its function codes disagree")
        return areas
    role = "area" if entry["area"] else "function"
    if not entry[role]:
        return {entry.heading} if entry.heading else set()
    column = table.columns(role)[0]
    if role == "function" or not entry[role].isdecimal():
        if options.addressing == "modicon" or _area_of(location(entry["address"]) or WrittenAddress(0)):
            return set()
        advice = f"{table.option('ignore', column)} leaves that to --area"
        raise UnsupportedRowError(f"'{entry[role]}' in '{table.label(column)}' names no Modbus area ({advice})")
    if column not in table.stated:
        problem = f"the area '{entry[role]}' is ambiguous: function 3 reads 4xxxx, and function 4 reads 3xxxx"
        choices = (
            f"{table.option('function', column)} for function codes, or {table.option('area', column)} for prefixes"
        )
        findings.ask("area code", entry.where, f"{problem}. Pass {choices}")
    return {_BY_DIGIT.get(entry[role][-1], "discrete")}


def unit_of(entry: MapEntry, options: MapOptions, findings: Findings) -> int:
    """A map that never speaks of unit ids describes a kind of device, and leaves its id to the installation."""
    if cell := entry["unit_id"]:
        unit = whole(cell)
        if unit is None or not 0 <= unit <= 255:
            raise UnsupportedRowError(f"its unit id '{cell}' is no number from 0 to 255")
        return unit
    if options.unit_id is not None:
        return options.unit_id
    if entry.table.columns("unit_id"):
        findings.ask("unit", entry.where, "this row has no unit id, though others do. Pass --unit-id N for such rows")
    for row in entry.table.above:
        if found := _UNIT_ID.search(" ".join(row.filled)):
            question = f"the text says '{found[0]}', but the rows have no unit id. Pass --unit-id N"
            findings.ask("unit", entry.table.where(row), question)
    return 1
