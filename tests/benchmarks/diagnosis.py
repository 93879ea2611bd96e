"""How often `diagnose` puts the right fix first, and how often it doubts a correct spec.

Each case is a random struct filled with sensor-like signals. ctypes lays it out and numpy writes it, so sensorio has no
part in the bytes. It is diagnosed once with its true spec, and once with one planted mistake. A fix is right if its
spec gives back exactly the values that were written.

`python -m tests.benchmarks.diagnosis SEED COUNT` lists the misses of another set.
"""

import binascii
import ctypes
import struct
import sys
from collections import Counter
from dataclasses import dataclass

import numpy as np
import yaml

import sensorio
from tests.benchmarks.harness import row

DEVELOPMENT_SEED, PUBLISHED_SEED, COUNT = 1, 2, 300
MISTAKES = (
    "byte order", "layout", "nested packing", "skipped header", "header of whole records", "wrong or absent header",
    "record size", "bit order", "framing", "payload order or layout",
)  # fmt: skip
TYPES = ["u1"] * 3 + ["i1"] + ["i2"] * 4 + ["u2"] * 3 + ["i4", "u4"] * 2 + ["f4"] * 3 + ["f8", "i8"]
LAYOUTS = {1: {"layout": "packed"}, 2: {"layout": "arm", "pack": 2}, 4: {"layout": "i386"}, 8: {"layout": "arm"}}


@dataclass
class Case:
    mistake: str
    data: bytes
    right: dict
    wrong: dict
    values: dict


def pick(rng, options):
    return options[rng.integers(len(options))]


def signal(rng, code, count):
    """A sensor, a counter, a state, a constant or plain noise."""
    dtype = np.dtype(code)
    kind = pick(rng, ["wave", "wave", "walk", "walk", "noisy", "noisy", "steps", "constant", "counter", "random"])
    top = 10 ** rng.uniform(-1, 4) if dtype.kind == "f" else 2 ** rng.uniform(4, min(8 * dtype.itemsize - 1, 40))
    level, index = top * rng.uniform(0.3 if dtype.kind == "u" else -0.5, 0.6), np.arange(count)
    if kind == "random" and dtype.kind != "f":
        return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)
    if kind == "counter":
        return (index + int(abs(level))).astype(dtype)
    noise = rng.normal(size=count)
    values = level + top * {
        "wave": 0.3 * np.sin(index / rng.uniform(3, 200) + rng.uniform(0, 6)) + noise * 10 ** rng.uniform(-4, -1.5),
        "walk": noise.cumsum() * 10 ** rng.uniform(-4, -2),
        "noisy": noise * 10 ** rng.uniform(-2.5, -0.7),
        "steps": rng.uniform(-0.3, 0.3, count)[(rng.random(count) < 0.02).cumsum() % count],
        "constant": 0 * noise,
    }.get(kind, noise)
    if dtype.kind == "f":
        return (values.round(2) if rng.random() < 0.2 else values).astype(dtype)
    values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
    return values & ~dtype.type(15) if dtype.itemsize == 2 and rng.random() < 0.1 else values  # Left-justified.


def type_name(code):
    return f"{code[0]}{8 * int(code[1])}"


def member(rng, count, declared):
    """Give a field's keys and its values."""
    chance = rng.random()
    if chance < 0.12:
        states = rng.integers(0, 4, count)[(rng.random(count) < 0.05).cumsum() % count].astype("u1")
        return {"type": "u8"} | ({"enum": {n: f"s{n}" for n in range(4)}} if declared else {}), states
    if chance < 0.17:
        flags = np.bitwise_or.reduce([(rng.random(count) < 0.1) << rng.integers(16) for _ in range(3)])
        return {"type": "u16"}, flags.astype("u2")
    if chance < 0.2:
        return {"type": "char", "count": 6}, np.tile(np.frombuffer(b"node7\0", "u1"), (count, 1))
    code, length = pick(rng, TYPES), pick(rng, [0, 0, 0, 0, 2, 3, 3])
    values = np.stack([signal(rng, code, count) for _ in range(length)], 1) if length else signal(rng, code, count)
    keys = {"type": type_name(code)} | ({"count": length} if length else {})
    if declared and rng.random() < 0.4:
        reach = 2 * float(np.abs(values.astype(float)).max()) + 1
        keys["range"] = [-round(reach), round(reach)]
    return keys, values


def members(rng, count, bit_fields):
    """Give the fields, their values and the spec's time. Half of the specs declare no range or enum."""
    declared, fields, values, top = rng.random() < 0.5, [], {}, {}
    if rng.random() < 0.6:
        code, step = pick(rng, ["u4", "u4", "u8"]), pick(rng, [1, 10, 20, 1000, 2500, 10000])
        steps = step * (1 + pick(rng, [0, 0, 0.01, 0.1]) * rng.normal(size=count)) * (1 + (rng.random(count) < 0.01))
        values["t"] = (rng.integers(10 ** rng.integers(1, 10)) + steps.cumsum()).astype(code)
        fields.append({"t": {"type": type_name(code), "unit": "us"}})
        top = {"time": "t"}
    for number in range(rng.integers(2, 9)):
        keys, values[f"f{number}"] = member(rng, count, declared)
        fields.insert(len(fields) if rng.random() < 0.9 else 0, {f"f{number}": keys})
    if bit_fields:
        widths = pick(rng, [(1, 3), (2, 3, 3), (1, 1, 4), (3, 5), (4, 2)])
        for number, width in enumerate(widths):
            rate, most = pick(rng, [0.02, 0.1, 1]), rng.integers(2, (1 << width) + 1)
            values[f"b{number}"] = ((rng.random(count) < rate).cumsum() % most).astype("u1")
            enum = {"enum": {n: f"s{n}" for n in range(most)}} if declared else {}
            fields.append({f"b{number}": {"type": "u8", "bits": width} | enum})
    return fields, values, top


def c_struct(arrays, pack, inner=None):
    listed = [
        (name, inner if array is None else np.ctypeslib.as_ctypes_type(array.dtype) * array[0].size)
        for name, array in arrays.items()
    ]
    return type("Record", (ctypes.Structure,), {"_pack_": pack, "_layout_": "ms", "_fields_": listed})


def write(rng, fields, values, big, pack, msb, inner_pack=None):
    """Give a row of bytes for each record. The padding is zeros, a fill pattern, stale bytes or noise."""
    arrays = {name: array for name, array in values.items() if name[0] not in "bn"}
    nested = {name: array for name, array in values.items() if name[0] == "n"}
    used = 0
    for name, keys in (next(iter(field.items())) for field in fields):
        if "bits" in keys:
            shift = 8 - used - keys["bits"] if msb else used
            arrays["bits"], used = arrays.get("bits", 0) | values[name] << shift, used + keys["bits"]
    order = dict.fromkeys("bits" if name[0] == "b" else name for field in fields for name in field)
    inner = c_struct(nested, inner_pack) if nested else None
    record = c_struct({name: arrays.get(name) for name in order}, pack, inner)
    shape = (len(values["f0"]), ctypes.sizeof(record))
    noise = rng.integers(0, 256, shape, "u1")
    table = pick(rng, [0 * noise, 0 * noise, 0 * noise + 0xCC, 0 * noise + noise[0], noise])
    for name, array in (arrays | nested).items():
        offset = record.n.offset + getattr(inner, name).offset if name in nested else getattr(record, name).offset
        stored = array.astype(array.dtype.newbyteorder(">" if big else "<")).reshape(len(array), -1).view("u1")
        table[:, offset : offset + stored.shape[1]] = stored
    return table


def file_header(rng, size):
    text = b"LOG1 device=unit-7 firmware=2.4.1 rate=100 operator=none site=north-yard\n" * (size // 64 + 1)
    binary = b"SLOG" + struct.pack("<HHI", 2, size, 1_700_000_000 + int(rng.integers(10**7)))
    return pick(rng, [text, binary + bytes(size), binary + bytes(size), rng.bytes(size)])[:size]


def framed(rng, case, table, big):
    """Wrap each record in a frame, and plant a mistake in the framing if the case asks for one."""
    order = ">" if big else "<"
    bodies = [struct.pack(f"{order}BH", 1, table.shape[1]) + bytes(payload) for payload in table]
    case.data = b"".join(b"\xaa\x55" + body + struct.pack(f"{order}H", binascii.crc_hqx(body, 0)) for body in bodies)
    length, checksum = {"field": "len", "of": "payload"}, {"algorithm": "crc-16/xmodem", "from": "id"}
    framing = {
        "sync": "aa 55",
        "header": [{"id": "u8"}, {"len": "u16"}],
        "length": length,
        "checksum": checksum,
        "key": "id",
    }
    framing |= {"endian": "big" if big else "little"} if rng.random() < 0.5 else {}
    slips = [
        {"sync": "55 aa"},
        {"length": length | {"of": "frame"}},
        {"length": length | {"add": -2}},
        {"checksum": checksum | {"from": pick(rng, ["sync", "payload"])}},
        {"checksum": checksum | {"algorithm": pick(rng, ["crc-16/modbus", "crc-16/kermit"])}},
        {"checksum": checksum | {"endian": "little" if big else "big"}},
    ]
    for keys, slip in ((case.right, {}), (case.wrong, pick(rng, slips) if case.mistake == "framing" else {})):
        message = {key: keys.pop(key) for key in ("fields", "time", "pack") if key in keys}
        keys |= {"framing": framing | slip, "messages": {"log": {"key": 1} | message}}


def draw(rng, mistake):
    count, big, pack = int(10 ** rng.uniform(1.5, 3.7)), rng.random() < 0.3, pick(rng, [1, 1, 2, 4, 8, 8, 8])
    fields, values, top = members(rng, count, mistake == "bit order" or rng.random() < 0.15)
    msb, inner_pack, types = rng.random() < 0.3, None, {}
    if mistake == "nested packing":
        pack, (inner_pack, assumed) = 8, rng.permutation([1, 2, 8])[:2].tolist()
        inner = [member(rng, count, False) for _ in range(3)]
        values |= {f"n.m{number}": array for number, (_, array) in enumerate(inner)}
        fields.insert(1, {"n": {"type": "part"}})
        listed = {"fields": [{f"m{number}": keys} for number, (keys, _) in enumerate(inner)]}
        packings = {1: {"packed": True}, 2: {"pack": 2}, 8: {}}
        types, wrong_types = ({"types": {"part": listed | packings[n]}} for n in (inner_pack, assumed))
    table = write(rng, fields, values, big, pack, msb, inner_pack)
    common = {"sensorio": 1, "name": "log", "endian": "big" if big else "little", "fields": fields} | top
    common |= {"bit_order": "msb" if msb else "lsb"} if "b0" in values else {}
    is_framed = mistake in ("framing", "payload order or layout")
    header = pick(rng, [4, 6, 8, 10, 12, 16, 20, 32, 50, 64, 100, 128, 256, 512])
    if mistake == "header of whole records":
        header = table.shape[1] * pick(rng, [1, 1, 2, 4])
    elif is_framed or (mistake != "skipped header" and rng.random() < (0.5 if "header" in mistake else 0.8)):
        header = 0
    common |= {"header": header} if header else {}
    right = common | LAYOUTS[pack] | types
    wrong = dict(right)
    if mistake == "byte order" or (mistake == "payload order or layout" and rng.random() < 0.5):
        wrong["endian"] = "little" if big else "big"
    elif mistake in ("layout", "payload order or layout"):
        wrong = common | LAYOUTS[pick(rng, [other for other in LAYOUTS if other != pack])]
    elif mistake == "nested packing":
        wrong |= wrong_types
    elif mistake == "wrong or absent header":
        wrong["header"] = pick(rng, [4, 8, 16, 24, 32, 64, 2 * table.shape[1]])
    elif "header" in mistake:
        del wrong["header"]
    elif mistake == "bit order":
        wrong["bit_order"] = "lsb" if msb else "msb"
    elif mistake == "record size":
        extra = [signal(rng, pick(rng, ["u1", "i2", "u4", "f4"]), count) for _ in range(rng.integers(1, 4))]
        table = np.hstack([table, *(array.reshape(count, 1).view("u1") for array in extra)])
        right["size"] = table.shape[1]
    case = Case(mistake, file_header(rng, header) + table.tobytes(), right, wrong, values)
    if is_framed:
        framed(rng, case, table, big)
    if rng.random() < 0.25:  # The recording stopped in the middle of a record.
        case.data = case.data[: -int(rng.integers(1, table.shape[1]))]
        case.values = {name: array[:-1] for name, array in values.items()}
    return case


def spec_of(keys):
    return sensorio.parse_spec(yaml.safe_dump(keys, sort_keys=False))


def reads_rightly(case, spec):
    table = sensorio.read(case.data, spec, on_damage="ignore").get("log")
    return table is not None and all(
        table.raw(name).tobytes() == array.tobytes() for name, array in case.values.items()
    )


def cases(seed, count):
    """A planted mistake that changes no value, such as the byte order of single bytes, is drawn again."""
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        while reads_rightly(case := draw(rng, MISTAKES[number % len(MISTAKES)]), spec_of(case.wrong)):
            pass
        assert reads_rightly(case, spec_of(case.right)), number
        yield case


def measure(seed, count, verbose=False):
    """Count what `diagnose` says about each case, with its mistake and without."""
    tally = Counter()
    for number, case in enumerate(cases(seed, count)):
        planted, correct = (sensorio.diagnose(case.data, spec_of(keys)) for keys in (case.wrong, case.right))
        first = reads_rightly(case, planted.candidates[0].spec)
        alarm = correct.verdict in ("change", "no-fit") or "probably wrong" in correct.summary
        tally.update({"first": first, case.mistake: first, "alarm": alarm, f"correct {correct.verdict}": 1})
        tally[f"planted {planted.verdict}, {'right' if first else 'wrong'}"] += 1
        for label, result in (("miss", planted),) * (not first) + (("alarm", correct),) * alarm if verbose else ():
            ranking = [(candidate.changes, candidate.score) for candidate in result.candidates[:3]]
            truth = {key: value for key, value in case.right.items() if case.wrong.get(key) != value}
            print(number, label, case.mistake, str(truth)[:60], len(case.values["f0"]), result.verdict, ranking)
    return tally


def run(folder):
    tally = measure(PUBLISHED_SEED, COUNT)
    for work, key, target, met in (
        ("diagnose: the right fix comes first", "first", ">= 90%", tally["first"] >= 0.9 * COUNT),
        ("diagnose: false alarms on correct specs", "alarm", "<= 2%", tally["alarm"] <= 0.02 * COUNT),
    ):
        row(work, f"{tally[key]} of {COUNT}", "", f"{tally[key] / COUNT:.1%}", target, met)
    for mistake in MISTAKES:
        row(f"  {mistake}", f"{tally[mistake]} of {COUNT // len(MISTAKES)}")
    for key in sorted(key for key in tally if key.startswith(("planted", "correct"))):
        row(f"  {key}", f"{tally[key]} of {COUNT}")


if __name__ == "__main__":
    print(dict(sorted(measure(int(sys.argv[1]), int(sys.argv[2]), verbose=True).items())))
