"""A candump log of 40 messages with 8 signals each, from a file to a DataFrame for each message."""

import can
import cantools
import numpy as np
import pandas as pd

import sensorio
from tests.benchmarks.harness import compare, speed

SIZE = 110_000_000
MESSAGES = 40
SIGNALS = (
    "0|12@1+ (0.25,0)",
    "12|12@1- (0.1,-40)",
    "31|16@0+ (0.01,0)",
    "40|8@1+ (1,0)",
    "48|3@1+ (1,0)",
    "51|1@1+ (1,0)",
    "52|4@1+ (1,0)",
    "63|8@0- (1,0)",
)
LINE = b"(1700000000.000000) can0 100#0000000000000000\n"


def dbc_text():
    signals = "".join(f' SG_ s{index} : {signal} [0|0] "" E\n' for index, signal in enumerate(SIGNALS))
    return 'VERSION ""\n' + "".join(f"BO_ {256 + key} M{key}: 8 E\n{signals}" for key in range(MESSAGES))


def make(size):
    """Give a (lines, bytes) array, with ids in random order and random payloads."""
    random, digits = np.random.default_rng(0), np.frombuffer(b"0123456789ABCDEF", np.uint8)
    lines = np.tile(np.frombuffer(LINE, np.uint8), (size // len(LINE), 1))
    microseconds, keys = np.arange(len(lines)) * 250, random.integers(0, MESSAGES, len(lines))
    for power, place in enumerate((17, 16, 15, 14, 13, 12, 10, 9, 8, 7)):
        lines[:, place] = digits[microseconds // 10**power % 10]
    lines[:, 26], lines[:, 27] = digits[keys >> 4], digits[keys & 15]
    lines[:, 29:45] = digits[random.integers(0, 16, (len(lines), 16), np.uint8)]
    return lines


def peer(path, database):
    rows = {}
    with can.CanutilsLogReader(path) as frames:
        for frame in frames:
            message = database.get_message_by_frame_id(frame.arbitration_id)
            values = message.decode(frame.data, decode_choices=False)
            values["time"] = frame.timestamp
            rows.setdefault(message.name, []).append(values)
    return {name: pd.DataFrame(own) for name, own in rows.items()}


def run(folder):
    lines, dbc = make(SIZE), folder / "bus.dbc"
    part = lines[:40_000]
    lines.tofile(folder / "candump.log")
    part.tofile(folder / "part.log")
    dbc.write_text(dbc_text())
    database = cantools.database.load_file(dbc)

    def ours():
        return {name: table.to_pandas() for name, table in sensorio.read(folder / "candump.log", dbc).items()}

    expected = peer(folder / "part.log", database)["M7"].drop(columns="time")
    assert np.allclose(ours()["M7"][expected.columns][: len(expected)], expected, rtol=1e-12)
    theirs = speed(part.size, lambda: peer(folder / "part.log", database), 3)
    compare("candump with a DBC", speed(lines.size, ours, 5), "python-can, cantools and DataFrames", theirs, 50)
