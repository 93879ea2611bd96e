"""Random packed specs, with values and the bytes that hold them. The bytes owe nothing to sensorio.

A part of a struct is its entries in the spec, and a function that draws one row: it adds values to a dict and returns
their bytes.
"""

import itertools
import math
import struct

INTEGERS = [f"{sign}{bits}" for sign in "ui" for bits in (8, 16, 24, 32, 48, 64)]
SCALARS = [*INTEGERS, "f16", "f32", "f64", "bool"]
ENDIANS = ["little", "big"]


class Repeat(list):
    """The elements of a counted repeat, which become a child table."""


class Generator:
    def __init__(self, rng):
        self.rng, self.types = rng, {}
        self._numbers = itertools.count()

    def name(self):
        return f"n{next(self._numbers)}"

    def integer(self, bits, signed):
        low = -(1 << bits - 1) if signed else 0
        return low + self.rng.choice([0, (1 << bits) - 1, *(self.rng.getrandbits(bits) for _ in range(4))])

    def scalar(self, kind, endian):
        if kind == "bool":
            value = self.rng.getrandbits(1)
            return value, bytes([value])
        bits = int(kind[1:])
        if kind[0] != "f":
            value = self.integer(bits, kind[0] == "i")
            return value, value.to_bytes(bits // 8, endian, signed=kind[0] == "i")
        code = {"little": "<", "big": ">"}[endian] + {16: "e", 32: "f", 64: "d"}[bits]
        [value] = struct.unpack(code, self.rng.randbytes(bits // 8))
        value = -math.inf if math.isnan(value) else value
        return value, struct.pack(code, value)

    def text(self, size):
        data = bytes(self.rng.choices(b"abcXYZ 09", k=self.rng.randint(0, size))).ljust(size, b"\0")
        return data, data

    def element(self, endian, depth, repeats=False):
        """Give the keys of a field without its count, and a function that draws one element and its bytes."""
        keys = {}
        if self.rng.random() < 0.3:
            endian = keys["endian"] = self.rng.choice(ENDIANS)
        if depth and self.rng.random() < (0.6 if repeats else 0.25):
            fields, draw = self.struct(endian, depth - 1, repeats=repeats)
            if self.rng.random() < 0.5:
                return keys | {"fields": fields}, draw
            self.types[name := self.name()] = {"fields": fields}
            return keys | {"type": name}, draw
        kind = self.rng.choice(SCALARS)
        return keys | {"type": kind}, lambda: self.scalar(kind, endian)

    def plain(self, endian, depth):
        name, shape = self.name(), self.rng.choice([[], [], [], [1], [3], [2, 3], [17]][: 5 + depth])
        keys, draw = self.element(endian, depth)
        count = shape
        if self.rng.random() < 0.15:
            size = self.rng.randint(1, 9)
            keys, draw, count = {"type": "char"}, lambda: self.text(size), [*shape, size]

        def write(row):
            row[name], data = _array(draw, shape)
            return data

        return [{name: keys | ({"count": count} if count else {})}], write

    def padding(self, endian, depth):
        size = self.rng.randint(1, 5)
        return [{"_": {"type": "u8", "count": size}}], lambda row: bytes(size)

    def bit_run(self, endian, depth):
        """Bits that run on from byte to byte, in the order that goes with the byte order."""
        widths = [self.rng.choice([1, 3, 64, self.rng.randint(1, 64)]) for _ in range(self.rng.randint(1, 4))]
        sizes = [self.rng.choice([size for size in (8, 16, 32, 64) if size >= width]) for width in widths]
        return self._bits(widths, sizes, sum(widths) + -sum(widths) % 8, endian, endian == "big")

    def bit_word(self, endian, depth):
        """Bits that fill one word, from either end."""
        size = self.rng.choice([8, 16, 32, 64])
        cuts = [0, *sorted(self.rng.sample(range(1, size + 1), 3))]
        widths = [after - before for before, after in itertools.pairwise(cuts)]
        return self._bits(widths, [size] * 3, size, self.rng.choice(ENDIANS), self.rng.random() < 0.5)

    def _bits(self, widths, sizes, total, endian, msb):
        order = {"endian": endian, "bit_order": "msb" if msb else "lsb"}
        members = [(self.name(), width, self.rng.random() < 0.5) for width in widths]
        entries = [
            {name: {"type": f"{'i' if signed else 'u'}{size}", "bits": width, **order}}
            for (name, width, signed), size in zip(members, sizes, strict=True)
        ]
        if total > sum(widths):
            entries.append({"_": {"type": f"u{sizes[-1]}", "bits": total - sum(widths), **order}})

        def write(row):
            word = used = 0
            for name, width, signed in members:
                row[name] = self.integer(width, signed)
                word |= row[name] % (1 << width) << (total - used - width if msb else used)
                used += width
            return word.to_bytes(total // 8, endian)

        return entries, write

    def repeat(self, endian, depth, rest=False):
        """Give the parts of a counter and of its repeat; for the `rest`, only the latter."""
        counter, name, kind = self.name(), self.name(), self.rng.choice(INTEGERS)
        is_text = self.rng.random() < 0.2
        keys, draw = ({"type": "char"}, None) if is_text else self.element(endian, depth, repeats=True)
        shape = [2] if keys.get("type") in SCALARS and self.rng.random() < 0.2 else []

        def write_counter(row):
            row[counter] = self.rng.randint(0, 3)
            return row[counter].to_bytes(int(kind[1:]) // 8, endian)

        def write(row):
            count = self.rng.randint(0, 3) if rest else row[counter]
            values, data = self.text(count) if is_text else _array(draw, [count, *shape])
            row[name] = values if is_text else Repeat(values)
            return data

        parts = [([{name: keys | {"count": ["rest" if rest else counter, *shape]}}], write)]
        return parts if rest else [([{counter: kind}], write_counter), *parts]

    def struct(self, endian, depth, repeats=False, rest=False):
        """Give a list of fields, and a function that draws a row and its bytes."""
        kinds = [self.plain] * 4 + [self.padding, self.bit_run, self.bit_word]
        parts = [
            kind(endian, depth) for kind in [self.plain, *self.rng.choices(kinds, k=self.rng.randint(0, 2 + depth))]
        ]
        self.rng.shuffle(parts)
        for _ in range(self.rng.randint(0, 2) if repeats else 0):
            first, second = sorted(self.rng.choices(range(len(parts) + 1), k=2))
            counter, repeat = self.repeat(endian, depth)
            parts = [*parts[:first], counter, *parts[first:second], repeat, *parts[second:]]
        parts += self.repeat(endian, depth, rest=True) if rest else []

        def draw():
            row = {}
            return row, b"".join([write(row) for _, write in parts])

        return [entry for entries, _ in parts for entry in entries], draw


def _array(draw, shape):
    if not shape:
        return draw()
    items = [_array(draw, shape[1:]) for _ in range(shape[0])]
    return [value for value, _ in items], b"".join(data for _, data in items)


def _columns(value, name):
    if isinstance(value, dict):
        return {
            column: values
            for key, member in value.items()
            if not isinstance(member, Repeat)
            for column, values in _columns(member, f"{name}.{key}".lstrip(".")).items()
        }
    if isinstance(value, list):
        items = [_columns(item, name) for item in value]
        return {column: [item[column] for item in items] for column in items[0]}
    return {name: value}


def tables_of(name, rows):
    """Turn nested rows into the columns of a table and of its child tables. Empty tables are left out."""
    if not rows:
        return {}
    tables = {name: _columns(rows, "")}
    for key in (key for key, value in rows[0].items() if isinstance(value, Repeat)):
        children = [
            {"parent": number} | (item if isinstance(item, dict) else {key: item})
            for number, row in enumerate(rows)
            for item in row[key]
        ]
        tables |= tables_of(f"{name}.{key}", children)
    return tables
