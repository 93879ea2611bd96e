"""Ways to spoil a valid input. Each takes a `random.Random` and bytes, and gives bytes."""

import json
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

import yaml

EDGES = sorted({0, 1, 2, 3, *(2**bits + step for bits in (7, 8, 15, 16, 24, 31, 32, 62, 63, 64) for step in (-1, 0))})
NUMBERS = [*EDGES, -1, -(2**63), 9, 65, 10**5, 10**9, 10**30, 10**400, 0.5, -0.0, 1e-320, 1e39, 1e308]
VALUES = [
    *NUMBERS,
    float("nan"),
    float("inf"),
    None,
    True,
    "",
    "x",
    "1s",
    "a\0b",
    "\ud800",
    "²",
    [],
    {},
    [[]],
    [0],
    {"": 0},
]
WORDS = [
    *(str(number).encode() for number in NUMBERS),
    *b"nan inf -inf .nan .inf 1e999 0x 0x1g 08 1_0 null true ~ * &a *a << !!binary .. / - , ; : = # % \\ ' \" ( ) [ ] { } [] {}".split(),
    *(word.encode() for word in ("", " ", "\0", "\n", "\r", "\t", "²", "٣", "é", "\u2028", "\ufeff", "9999-99-99")),
    *(b"\xff", b"9" * 5000, b"x" * 5000, b"[" * 2000, b"(" * 2000, b"-" * 2000),
]  # fmt: skip
_TOKEN = re.compile(rb"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\w+|\S")


def binary(rng, data):
    # Headers decide the most, and they come first.
    at = rng.randrange(min(len(data), rng.choice([32, 256, len(data), len(data)])) + 1)
    size, order = rng.choice([1, 1, 2, 2, 4, 4, 8]), rng.choice(["little", "little", "big"])
    match rng.randrange(12):
        case 0 | 1 | 2:
            new = (rng.choice(EDGES) * rng.choice([1, 1, -1]) % 256**size).to_bytes(size, order)
        case 3 | 4:
            near = int.from_bytes(data[at : at + size], order) + rng.choice([-8, -4, -2, -1, 1, 2, 4, 8])
            new = (near % 256**size).to_bytes(size, order)
        case 5:
            size, new = 1, bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1])
        case 6:
            new = rng.randbytes(size)
        case 7:
            new = struct.pack(f"<{rng.choice('fd')}", rng.choice([float("nan"), float("inf"), -3e38, 1e-45]))
            size = len(new)
        case 8:
            size, new = rng.choice([size, 64, len(data)]), b""
        case 9:
            start = rng.randrange(len(data) + 1)
            size, new = 0, data[start : start + rng.choice([4, 16, 200])] * rng.choice([1, 1, 40])
        case 10:
            new = bytes([rng.choice([0, 255])]) * (size := 8 * size)
        case _:
            return word(rng, data)
    return data[:at] + new + data[at + size :]


def word(rng, data):
    """Put an awkward word, or another of the input's own, in the place of one or before it."""
    tokens = list(_TOKEN.finditer(data[:20_000]))
    if not tokens:
        return rng.choice(WORDS)
    numbers = [token for token in tokens if token[0][-1:].isdigit()]
    if numbers and rng.random() < 0.4:
        token, new = rng.choice(numbers), str(rng.choice([*NUMBERS, "nan", "inf"])).encode()
    else:
        token, new = rng.choice(tokens), rng.choice([rng.choice(WORDS), rng.choice(tokens)[0]])
    return data[: token.start()] + new + data[token.start() if rng.random() < 0.15 else token.end() :]


def shuffle(rng, items):
    """Drop, repeat or move one of a list's items."""
    items = list(items)
    if items:
        item = items.pop(at := rng.randrange(len(items)))
        to = rng.choice([at, rng.randint(0, len(items))])
        items[to:to] = [item] * rng.choice([0, 0, 1, 2, 2, 30])
    return items


def text(rng, data):
    chance = rng.random()
    if chance < 0.2:
        return b"".join(shuffle(rng, data.splitlines(keepends=True)))
    return (binary if chance < 0.3 else word)(rng, data)


def tree(rng, data):
    """Change one value or key of a YAML or JSON document, so that it still parses."""
    try:
        root = [json.loads(data) if data.startswith((b"{", b"[")) else yaml.load(data, yaml.CSafeLoader)]
        root = json.loads(json.dumps(root, default=str))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError):
        return text(rng, data)
    places, waiting = [], [root]
    for node in waiting:
        keys = list(node) if isinstance(node, dict) else range(len(node))
        places += [(node, key) for key in keys]
        waiting += [node[key] for key in keys if isinstance(node[key], dict | list)]
    (node, key), (other, other_key) = rng.choice(places), rng.choice(places)
    borrowed = json.loads(json.dumps(other[other_key]))
    match rng.randrange(7):
        case 0 if node is not root:
            del node[key]
        case 1:
            node[key] = borrowed
        case 2 if isinstance(node, dict):
            node[other_key] = borrowed
        case 3 if isinstance(node[key], list):
            node[key] = shuffle(rng, node[key])
        case 4 if isinstance(node[key], str):
            node[key] = word(rng, node[key].encode(errors="replace")).decode(errors="replace")
        case _:
            node[key] = rng.choice(NUMBERS if isinstance(node[key], int | float) and rng.random() < 0.7 else VALUES)
    return json.dumps(root[0]).encode()


def document(rng, data):
    return rng.choice([text, tree, tree])(rng, data)


@dataclass
class Input:
    """A file to spoil, as parts. `join` adds lengths and checksums afterwards, so that a mutant gets past them."""

    parts: list
    change: Callable = binary
    join: Callable = b"".join

    def valid(self):
        return self.join(self.parts)

    def mutant(self, rng):
        """A part is bytes, or a tuple that ends in bytes."""
        parts = list(self.parts)
        if self.join != b"".join and rng.random() < 0.3:
            return binary(rng, self.valid())
        for _ in range(rng.choice([1, 1, 1, 2, 3, 6])):
            if len(parts) > 1 and rng.random() < 0.15:
                parts = shuffle(rng, parts)
            elif isinstance(part := parts[at := rng.randrange(len(parts))], tuple):
                parts[at] = (*part[:-1], self._changed(rng, part[-1]))
            else:
                parts[at] = self._changed(rng, part)
        return self.join(parts)

    def _changed(self, rng, data):
        return (document if self.change is binary and data.startswith(b'{"') else self.change)(rng, data)
