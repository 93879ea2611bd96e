"""UBX-style frames with payloads of 28 and 92 bytes, in turn, from a file to a DataFrame for each message."""

import binascii
import io
import struct

import numpy as np
import pandas as pd
import pyubx2

import sensorio
from tests.benchmarks.harness import MB, SIZE, best_times, compare, row, speed

# The layouts of NAV-POSLLH and NAV-PVT, with their flags left as whole bytes.
FORMATS = {0x02: "<IiiiiII", 0x07: "<IHBBBBBBIiBBBBiiiiIIiiiiiIIHHIihH"}
TYPES = {"B": "u8", "H": "u16", "h": "i16", "I": "u32", "i": "i32"}
PAIR = sum(struct.calcsize(codes) + 8 for codes in FORMATS.values())


def spec_text(algorithm):
    messages = "".join(
        f"  m{key}: {{key: [1, {key}], fields: [{', '.join(f'v{i}: {TYPES[c]}' for i, c in enumerate(codes[1:]))}]}}\n"
        for key, codes in FORMATS.items()
    )
    return f"""sensorio: 1
name: frames
endian: little
layout: packed
framing:
  sync: b5 62
  header: [class: u8, id: u8, length: u16]
  length: {{field: length, of: payload}}
  checksum: {{algorithm: {algorithm}, from: class}}
  key: [class, id]
time: {{field: v0, unit: ms, wrap: 604800000, clock: gps-week}}
messages:
{messages}"""


def make(size, algorithm="fletcher8"):
    """Give a (pairs, bytes) array of frames with random payloads, and checksums that owe nothing to sensorio."""
    random, blocks = np.random.default_rng(0), []
    for key, codes in FORMATS.items():
        length = struct.calcsize(codes)
        block = random.integers(0, 256, (-(-size // PAIR), length + 8), np.uint8)
        block[:, :6] = list(b"\xb5\x62" + struct.pack("<BBH", 1, key, length))
        block[:, 6:10] = (np.arange(len(block), dtype="<u4") * 100)[:, None].view(np.uint8)
        if algorithm == "fletcher8":
            sums = np.cumsum(block[:, 2:-2], axis=1, dtype=np.uint8)
            block[:, -2], block[:, -1] = sums[:, -1], sums.sum(axis=1, dtype=np.uint8)
        else:
            block[:, -2:] = np.array([binascii.crc_hqx(frame, 0) for frame in block[:, 2:-2]], "<u2")[:, None].view(
                np.uint8
            )
        blocks.append(block)
    return np.hstack(blocks)


def damaged(pairs):
    """Change one byte, anywhere, in 1% of the frames."""
    random, copy = np.random.default_rng(1), pairs.copy()
    for first, last in ((0, 36), (36, PAIR)):
        rows = random.choice(len(copy), len(copy) // 100, replace=False)
        copy[rows, random.integers(first, last, len(rows))] ^= random.integers(1, 256, len(rows), np.uint8)
    return copy


def struct_loop(data):
    """What people write by hand. It trusts every length and skips the checksums."""
    header, layouts = struct.Struct("<2sBBH"), {key: struct.Struct(codes) for key, codes in FORMATS.items()}
    rows, at = {key: [] for key in FORMATS}, 0
    while at + 8 <= len(data):
        _, _, key, length = header.unpack_from(data, at)
        rows[key].append(layouts[key].unpack_from(data, at + 6))
        at += length + 8
    return rows


def construct_loop(spec, data):
    stream = io.BytesIO(data)
    return [spec.construct.parse_stream(stream) for _ in range(2 * len(data) // PAIR)]


def reader(path, spec):
    return lambda: {name: table.to_pandas() for name, table in sensorio.read(path, spec, on_damage="ignore").items()}


def run(folder):
    fletcher, crc = (sensorio.parse_spec(spec_text(name)) for name in ("fletcher8", "crc-16/xmodem"))
    clean = make(SIZE)
    for name, pairs in (("clean", clean), ("crc", make(SIZE, "crc-16/xmodem")), ("damaged", damaged(clean))):
        pairs.tofile(folder / name)
    works = reader(folder / "clean", fletcher), reader(folder / "crc", crc), reader(folder / "damaged", fletcher)
    part, sliver = clean[:20_000].tobytes(), clean[:3000].tobytes()
    for work in works[:2]:
        assert work()["m7"].to_numpy()[:20_000, 1:].tolist() == list(map(list, struct_loop(part)[7]))
    assert abs(len(works[2]()["m7"]) - 0.99 * len(clean)) < 5

    # The loop is timed without the DataFrames that it would still need, which counts against us.
    *ours, real, copy, loop = best_times(*works, reader(folder / "clean", "ubx"), clean.copy, lambda: struct_loop(part))
    plain, checked, hurt = (clean.size / MB / seconds for seconds in ours)
    loop = len(part) / MB / loop
    compare("frames, Fletcher checksums", plain, "struct loop, no checksums or DataFrames", loop, 20)
    compare(
        "",
        plain,
        "struct loop and DataFrames",
        speed(len(part), lambda: list(map(pd.DataFrame, struct_loop(part).values())), 2),
    )
    compare("", plain, "construct", speed(len(sliver), lambda: construct_loop(fletcher, sliver), 2))
    compare("", plain, "memory copy", clean.size / MB / copy, 0.5)
    compare("frames, CRC-16", checked, "struct loop, no checksums or DataFrames", loop, 15)
    compare("frames, 1% damaged", hurt, "clean frames", plain, 0.8)
    theirs = speed(len(sliver), lambda: list(pyubx2.UBXReader(io.BytesIO(sliver))), 2)
    compare("frames with specs/ubx.yaml (scales, flags)", clean.size / MB / real, "pyubx2", theirs)

    (folder / "flood").write_bytes(b"\xb5\x62" * (SIZE // 2))
    for name, spec in (("Fletcher", fletcher), ("CRC-16", crc)):
        flood = speed(SIZE, reader(folder / "flood", spec), 2)
        row(f"only sync bytes, long lengths, {name}", f"{flood:,.0f} MB/s", target=">= 20 MB/s", met=flood >= 20)
