"""Import one struct of a C or C++ header."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sensorio.base.errors import Place, Problem, SpecError, UsageError, listing, suggest
from sensorio.importers.c import kinds as k
from sensorio.importers.c.attributes import description_of
from sensorio.importers.c.parsing import TARGETS, Options, Unit, kind_of, parse
from sensorio.importers.c.translation import Translation
from sensorio.importers.c.warnings import declarations, dependencies, open_conditions, problems_of
from sensorio.importers.draft import Draft
from sensorio.spec.scalars import LAYOUTS

C_SUFFIXES = (".h", ".c")
CPP_SUFFIXES = (".hpp", ".hh", ".hxx", ".h++", ".cpp", ".cc", ".cxx", ".ino")


def import_header(
    path: Path,
    *,
    struct: str | None = None,
    layout: str | None = None,
    endian: str | None = None,
    include: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    define: str | Sequence[str] | Mapping[str, Any] = (),
    undefine: str | Sequence[str] = (),
    counts: Mapping[str, str] | None = None,
) -> Draft:
    """See `sensorio.import_spec`."""
    if layout not in TARGETS:
        advice = suggest(layout, TARGETS) if layout else f"pass --layout with one of {listing(TARGETS)}"
        raise UsageError(f"a struct's bytes depend on the compiler's target; {advice}")
    if endian not in (None, "little", "big"):
        raise UsageError(f"endian is {endian!r}; use 'little' or 'big'")
    defines = (
        [name if value is None else f"{name}={value}" for name, value in define.items()]
        if isinstance(define, Mapping)
        else _several(define)
    )
    for folder in _several(include):
        if not Path(folder).is_dir():
            raise UsageError(f"the include folder {folder} does not exist; check the path")
    options = Options(path, layout, _several(include), defines, _several(undefine), path.suffix.lower() in CPP_SUFFIXES)
    unit = parse(options)
    if not options.cplusplus and (
        unit.errors() or unit.missing or unit.unknown
    ):  # Arduino and mbed put C++ in .h files.
        unit = min(
            unit, parse(replace(options, cplusplus=True)), key=lambda parsed: len(parsed.errors()) + len(parsed.unknown)
        )
    name, declaration = _choose(unit, struct)
    keys, warnings = _translate(unit, declaration, counts or {})

    def changes(other: Unit) -> bool:
        found = _structs(other).get(name)
        try:
            return found is not None and _essence(_translate(other, found, counts or {})[0]) != _essence(keys)
        except (SpecError, UsageError):
            return True

    problems, assumptions = open_conditions(unit, changes)
    if problems:
        raise SpecError(problems)
    head = {"sensorio": 1, "name": name.rpartition("::")[2]}
    if description := description_of(declaration) or description_of(declaration.type.get_canonical().get_declaration()):
        head["description"] = description
    order = endian or ("big" if LAYOUTS[layout].big else "little")
    absent = f", without {listing(unit.missing, 6)} (not found, and taken not to change the packing)" * bool(
        unit.missing
    )
    return Draft(
        path.name + absent,
        {**head, "endian": order, "layout": layout, **keys},
        list(dict.fromkeys(warnings + assumptions)),
    )


def _several(values: Any) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def _translate(unit: Unit, declaration: Any, counts: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    problems, warnings = problems_of(unit, declaration)
    if problems:
        raise SpecError(list({problem.place.line: problem for problem in reversed(problems)}.values())[::-1])
    translation = Translation(unit, counts)
    keys = translation.record(declaration.type.get_canonical())
    for name in counts.keys() - translation.counted:
        raise UsageError(f"a count is given for '{name}', but the struct has no such array; check the name")
    return ({"types": translation.types} if translation.types else {}) | keys, warnings + translation.warnings


def _essence(keys: Any) -> Any:
    if isinstance(keys, dict):
        return {key: _essence(value) for key, value in keys.items() if key != "description" or isinstance(value, dict)}
    return [_essence(item) for item in keys] if isinstance(keys, list) else keys


def _structs(unit: Unit) -> dict[str, Any]:
    """Give the user's structs and unions by tag, by typedef name, and in C++ by qualified name too."""
    found = {}
    for cursor in declarations(unit.parsed.cursor):
        if kind_of(cursor) not in (*k.RECORDS, k.TYPEDEF, k.ALIAS) or not cursor.spelling.isidentifier():
            continue
        record = cursor.type.get_canonical()
        if (
            kind_of(record) == k.RECORD_TYPE
            and record.get_declaration().is_definition()
            and cursor.location.file.name in unit.sources
        ):
            scope, name = cursor.semantic_parent, cursor.spelling
            while unit.options.cplusplus and scope is not None and scope != unit.parsed.cursor:
                scope, name = (
                    scope.semantic_parent,
                    f"{scope.spelling}::{name}" if scope.spelling.isidentifier() else name,
                )
            found[name] = cursor
    return found


def _choose(unit: Unit, wanted: str | None) -> tuple[str, Any]:
    structs = _structs(unit)
    if wanted is not None:
        wanted = wanted.removeprefix("struct ").removeprefix("union ").strip()
        names = [wanted] if wanted in structs else [name for name in structs if name.endswith(f"::{wanted}")]
    else:  # The only struct of this file that is no part of another.
        own = {
            c.type.get_canonical().get_declaration().hash: name
            for name, c in structs.items()
            if Path(c.location.file.name) == unit.options.header.absolute()
        }
        inner = {part.hash for key, name in own.items() for part in dependencies(structs[name]) if part.hash != key}
        names = [name for key, name in own.items() if key not in inner]
    if len(names) == 1:
        return names[0], structs[names[0]]
    if names or (wanted is None and structs):
        message = f"choose a struct with --struct: {listing(names or structs)}"
    else:
        message = f"there is no struct '{wanted}'; {suggest(wanted, structs)}" if wanted else "there is no struct here"
    # A macro that is not defined can keep a struct from being recognised at all.
    errors = [] if names else problems_of(unit, None)[0][:5]
    raise SpecError([Problem(Place(str(unit.options.header)), message), *errors])
