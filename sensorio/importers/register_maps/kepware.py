"""Recognise Kepware's tag lists, whose addresses and type names have one meaning."""

from __future__ import annotations

import re

from sensorio.importers.register_maps.datatypes import KEPWARE_CODES
from sensorio.importers.register_maps.numbers import whole
from sensorio.importers.register_maps.tables import MapTable
from sensorio.importers.register_maps.vocabulary import normal

_NAMES = {"char": "SINT", "short": "i16", "long": "DINT", "float": "REAL", "default": ""}


def is_export(table: MapTable) -> bool:
    """Tell a file of the configuration tool, or one with the property names of the API."""
    titles = " ".join(map(normal, table.titles))
    return bool(
        re.search(r"respect data type|servermain tag address|tag name address data type.* client access", titles)
    )


def is_api_list(table: MapTable) -> bool:
    """Tell a list for the API by its titles, its type codes and its references together."""
    titles = [table.title(role).replace(" ", "") for role in ("name", "address", "type")]
    if titles != ["tagname", "address", "datatype"]:
        return False
    codes, addresses = (table.values(table.columns(role)[0]) for role in ("type", "address"))
    references = (re.match(r"[0134]\d{4,5}\b", re.sub(r"^(\d+)[,. ](?=\d{3}$)", r"\1", cell)) for cell in addresses)
    return all(whole(code) in KEPWARE_CODES for code in codes) and sum(map(bool, references)) > 0.8 * len(addresses)


def type_name(cell: str) -> str:
    """Return a Kepware type by a name that is not vague, or "" for the driver's default."""
    code = whole(cell)
    name = re.sub(r"(?i) ?array$", "", cell if code is None else KEPWARE_CODES.get(code, cell))
    return _NAMES.get(name.lower(), name)
