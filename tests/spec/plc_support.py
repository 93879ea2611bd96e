"""Short ways to write PLC specs, and to see where their values are."""

import numpy as np

import sensorio
from tests.support import make_spec


def table_text(tags, plc="protocol: modbus, addressing: modicon, order: ABCD", more=""):
    """The first tag is on line 5."""
    return f"sensorio: 1\nname: rec\nplc: {{{plc}}}\ntags:\n" + "".join(f"  - {tag}\n" for tag in tags) + more


def modbus(*tags, settings="addressing: modicon, order: ABCD", more=""):
    return sensorio.parse_spec(table_text(tags, f"protocol: modbus, {settings}", more))


def s7(*tags, more=""):
    return sensorio.parse_spec(table_text(tags, "protocol: s7", more))


def record(layout, *types, more=""):
    """A record whose fields are named a, b, c..."""
    fields = "".join(f'  - {chr(97 + index)}: "{name}"\n' for index, name in enumerate(types))
    more += "\npack: 4" * (layout == "codesys" and "pack" not in more)
    return make_spec(f"fields:\n{fields}{more}", "big" if layout == "s7" else "little", layout)


def offsets(spec):
    """Give the byte of each flat column, or "byte.bit" for a bit."""
    [message] = spec.messages.values()
    names = iter(sensorio.read_table(bytes(spec.size), spec).to_pandas().columns)
    found = {}
    for leaf in message.struct.leaves.values():
        each = leaf.shape[-1] if leaf.field.is_text and leaf.field.shape else 1
        for position in leaf.positions()[::each].tolist():
            found[next(names)] = f"{position // 8}.{position % 8}" if leaf.field.bits else position // 8
    return found


def row(spec, wire):
    """Decode one record, having checked that its values encode to the same bytes and that construct agrees."""
    data = bytes.fromhex(wire) if isinstance(wire, str) else wire
    table = sensorio.read_table(data * 3, spec)
    assert len(table) == 3
    assert sensorio.encode(spec, {name: table[name] for name in table.columns}) == data * 3
    parsed = spec.construct.parse(data)
    assert spec.construct.build(parsed) == data
    assert spec.dtype.itemsize == len(data)
    for name in table.columns:
        if name in parsed:
            assert _plain(parsed[name]) == table.raw(name)[2].ravel().tolist()
    return {name: np.asarray(table[name][2]).tolist() for name in table.columns}


def _plain(value):
    return [part for item in value for part in _plain(item)] if isinstance(value, list | bytes) else [value]
