"""Turn a declaration, and the types that it uses, into the keys of a spec. No offset is computed here."""

from __future__ import annotations

import re

from sensorio.base.errors import SpecError, UsageError, suggest
from sensorio.config.convert import AlreadyReportedError, ConfigReader
from sensorio.importers.draft import Keys, non_empty, shorthand
from sensorio.importers.iec.constants import Constants
from sensorio.importers.iec.declarations import Array, Declaration, Enum, MemberDeclaration, Named, Record, Type
from sensorio.importers.iec.library import Library
from sensorio.spec import iec
from sensorio.spec.scalars import Layout, scalars
from sensorio.spec.structs import PADDING, integer_limits

_POINTERS = re.compile(r"POINTER|PVOID|ANY|VARIANT|(__)?(U?XINT|XWORD)")
_SYSTEM_TYPES = {
    "s7": dict.fromkeys(("HW_ANY", "HW_IO", "HW_DEVICE", "HW_INTERFACE", "HW_SUBMODULE", "DB_ANY", "PORT"), "UINT")
    | dict.fromkeys(("CONN_ANY", "CONN_OUC"), "WORD"),
    "codesys": {"T_AMSNETID": "STRING[23]", "T_AMSPORT": "UINT", "T_IPV4ADDR": "STRING[15]", "HRESULT": "DINT"},
}


class IecTranslator:
    """Translates one root. All problems are raised together.

    Attributes:
        derived: The types met so far that extend another.
        nested_base: The one of those whose base keeps its own packing and end padding.
        inherited_pack: The one of those that takes its base's `pack_mode`.
    """

    def __init__(self, library: Library, layout: Layout, pack: int) -> None:
        self.library = library
        self.layout = layout
        self.default_pack = pack
        self.derived: list[Declaration] = []
        self.nested_base: Declaration | None = None
        self.inherited_pack: Declaration | None = None
        self._constants = Constants(library)
        self._reader = ConfigReader()
        self._types: Keys = {}
        self._names: dict[Declaration, str | None] = {}
        self._open: list[Declaration] = []
        self._top_pack = 0

    def root(self, declaration: Declaration) -> Keys:
        """Return `pack`, `types`, and `fields` or `union`."""
        keys: Keys = {}
        with self._reader.collecting():
            named = declaration
            while isinstance(declaration.body, Named) and (target := self._declared(declaration.body)):
                self._open.append(declaration)
                declaration = target
            if isinstance(declaration.body, Record):
                self._top_pack = self._pack(declaration)
            keys = self._definition(declaration)
            if "type" in keys or "count" in keys:
                keys = {"fields": [{_field_name(named.name): shorthand(keys)}]}
        self._reader.finish()
        # A spec's own `pack` is the default for all its types, so each type that differs has stated its own.
        pack = 0 if self._top_pack == self.layout.pack else self._top_pack
        if self.layout.plc == "codesys" and not (self._top_pack or self.layout.pack):
            pack = self.default_pack or 1
        return non_empty(pack=pack, types=self._types) | keys

    def _pack(self, declaration: Declaration) -> int:
        for pragma in declaration.pragmas:
            if re.match(r"(?i)\{\s*attribute\s*['\"]pack_mode", pragma.text):
                mode = re.search(r":=\s*['\"]?\s*([01248])\s*['\"]?\s*;?\s*\}", pragma.text)
                if not mode or self.layout.plc == "s7":
                    advice = "S7 has none; use the layout of its runtime" if mode else "write '0', '1', '2', '4' or '8'"
                    raise SpecError.at(pragma.place, f"this pack_mode cannot apply: {advice}")
                return int(mode[1]) or 1
        if declaration is self.inherited_pack and declaration.base and (base := self._declared(declaration.base)):
            return self._pack(base)
        if self.layout.plc == "codesys" and not self.default_pack:
            raise UsageError(
                f"{declaration.place}: how CODESYS packs '{declaration.name}' depends on the controller; "
                "pass --pack with 1, 2, 4 or 8, as its device description says"
            )
        return self.default_pack

    def _definition(self, declaration: Declaration) -> Keys:
        if isinstance(declaration.body, SpecError):
            raise declaration.body
        self._open.append(declaration)
        try:
            keys = self._type(declaration.body, declaration)
            return self._extended(declaration, declaration.base, keys) if declaration.base else keys
        finally:
            self._open.pop()

    def _extended(self, declaration: Declaration, named: Named, keys: Keys) -> Keys:
        base = self._declared(named)
        if base is None:
            raise self._unknown(named)
        inherited = self._definition(base)
        if "fields" not in inherited or "fields" not in keys or "count" in inherited | keys:
            raise SpecError.at(named.place, "only a STRUCT can extend a STRUCT; list the members here")
        if declaration not in self.derived:
            self.derived.append(declaration)
        nested = declaration is self.nested_base and inherited["fields"]
        return keys | {"fields": ([{PADDING: inherited}] if nested else inherited["fields"]) + keys["fields"]}

    def _type(self, kind: Type, owner: Declaration) -> Keys:
        if isinstance(kind, Record):
            return self._record(kind, owner)
        if isinstance(kind, Enum):
            return self._enum(kind, owner)
        if isinstance(kind, Named):
            return non_empty(type=self._type_name(kind), range=list(map(self._constants.evaluate, kind.limits or ())))
        axes: list[int | str] = []
        while isinstance(kind, Array):
            for bounds in kind.bounds:
                low, high = map(self._constants.evaluate, bounds)
                if high < low:
                    raise SpecError.at(bounds[0][0].place, f"the bounds {low}..{high} hold nothing; check them")
                axes.append(f"{low}..{high}")
            kind = kind.item
        item = self._type(kind, owner)
        count = {"count": axes if len(axes) > 1 else axes[0]}
        return item | count if "type" in item else count | item

    def _record(self, record: Record, owner: Declaration) -> Keys:
        if record.union and self.layout.plc == "s7":
            raise SpecError.at(record.place, "S7 has no UNION; use the layout of this type's runtime")
        pack = self._pack(owner)
        fields, seen = [], set()
        taken = {member.name.text for member in record.members}
        for member in record.members:
            with self._reader.collecting():
                if member.name.text.upper() in seen:
                    raise SpecError.at(member.name.place, f"there is already a member '{member.name.text}'; rename one")
                seen.add(member.name.text.upper())
                name = _field_name(member.name.text)
                while name != member.name.text and name in taken:
                    name += "_"
                taken.add(name)
                fields.append({name: self._member(member, owner)})
        if len(fields) < len(record.members):
            raise AlreadyReportedError
        if not fields and not owner.base and not (len(self._open) > 1 and self._open[-2].base):
            raise SpecError.at(record.place, f"this part of '{owner.name}' has no members; add one, or remove it")
        keys: Keys = {"union" if record.union else "fields": fields}
        return keys if pack == self._top_pack else {"pack": pack, **keys}

    def _member(self, member: MemberDeclaration, owner: Declaration) -> Keys | str:
        if member.located and self.layout.name != "twincat3":
            raise SpecError.at(
                member.located.place,
                f"'{member.name.text}' is stored elsewhere; remove it, or declare what takes up its place here",
            )
        keys = self._type(member.type, owner)
        for pragma in member.pragmas:
            if moved := re.match(r"(?i)\{\s*attribute\s*'(pack_mode|relative_offset)'", pragma.text):
                advice = "remove it, import, and give the field its byte position with 'at'"
                raise SpecError.at(pragma.place, f"{moved[1]} on a member is not supported; {advice}")
            if re.search(r"(?i)'TcEncoding'\s*:=\s*'UTF-8'", pragma.text) and self._is_string(keys):
                keys["encoding"] = "utf-8"
        return shorthand(_described(keys, member.description))

    def _is_string(self, keys: Keys | str) -> bool:
        name = keys if isinstance(keys, str) else keys.get("type", "")
        return self._is_string(self._types[name]) if name in self._types else name.startswith("STRING[")

    def _enum(self, enum: Enum, owner: Declaration) -> Keys:
        base = self._type_name(enum.base) if enum.base else "INT"
        scalar = scalars(self.layout).get(base)
        if scalar is None or scalar.kind not in ("u", "i"):
            raise SpecError.at((enum.base or owner).place, f"an enum cannot be a {base}; name an integer type")
        low, high = integer_limits(scalar, 8 * scalar.size)
        codes: dict[int, str] = {}
        code = -1
        for name, value in enum.values:
            code = self._constants.evaluate(value, owner.name) if value else code + 1
            if not low <= code <= high - low:  # 16#FFFF in an INT is its bits.
                raise SpecError.at(name.place, f"'{name.text}' is {code}, which is no {base}; state the enum's type")
            codes.setdefault((code - low) % (high - low + 1) + low, name.text)
        return non_empty(type=base, enum=codes)

    def _declared(self, named: Named) -> Declaration | None:
        if not named.quoted and named.parts[-1].upper() in iec.NAMES:
            return None
        found = self.library.find(named)
        if found and found.kind == "FUNCTION_BLOCK":
            raise SpecError.at(
                named.place,
                f"'{found.name}' is a function block, whose instances hold more than its source shows; "
                "copy the values to a plain struct or global data block",
            )
        if found in self._open:
            raise SpecError.at(named.place, f"'{named.parts[-1]}' contains itself; remove this member")
        return found

    def _type_name(self, named: Named) -> str:
        if declaration := self._declared(named):
            return self._defined(declaration)
        name = named.parts[-1].upper()
        if _POINTERS.fullmatch(name):
            advice = "UDINT for a 32-bit runtime or ULINT for a 64-bit one"
            advice = "an array of as many bytes as it takes" if self.layout.plc == "s7" else advice
            raise SpecError.at(named.place, f"the size of a pointer depends on the target; in its place write {advice}")
        name = _SYSTEM_TYPES[self.layout.plc].get(name, name)
        if named.length:
            name = f"{name}[{self._constants.evaluate(named.length)}]"
        scalar = iec.plc_scalar(name, self.layout, self.layout.big)
        if scalar is None and named.length:
            raise SpecError.at(named.place, f"there is no {name} on {self.layout.name}; check the length")
        if scalar is None:
            raise self._unknown(named)
        return scalar.title if "STRING" in name else name

    def _unknown(self, named: Named) -> SpecError:
        name = ".".join(named.parts)
        near = suggest(name, [*self.library.type_names, *iec.NAMES])
        hint = f", or {near}" if near.endswith("?") else ""
        return SpecError.at(named.place, f"the type '{name}' is unknown; {self.library.advice}{hint}")

    def _defined(self, declaration: Declaration) -> str:
        if declaration not in self._names:
            self._names[declaration] = None
            keys = self._definition(declaration)
            name = re.sub(r"[^\w.-]+", "_", declaration.name)
            while name in (*self._types, *scalars(self.layout), "enum") or name.upper() in iec.NAMES:
                name += "_"
            self._types[name] = shorthand(keys if "type" in keys else _described(keys, declaration.description))
            if "count" in keys and "type" not in keys:  # A spec's array type names its element.
                element = {key: value for key, value in keys.items() if key != "count"}
                self._types |= {f"{name} item": element, name: {"type": f"{name} item", "count": keys["count"]}}
            self._names[declaration] = name
        if (known := self._names[declaration]) is None:
            raise AlreadyReportedError
        return known


def _field_name(name: str) -> str:
    """Columns are named `a.b[1]`, and `_` is padding."""
    clean = "".join(c if c.isprintable() and c not in ".[]" else "_" for c in name)
    return f"{clean}_" if re.fullmatch(r"_|<<|_bits\d+", clean) else clean


def _described(keys: Keys, description: str) -> Keys:
    members = {key: keys[key] for key in ("fields", "union") if key in keys}
    rest = {key: value for key, value in keys.items() if key not in members}
    return rest | non_empty(description=description) | members
