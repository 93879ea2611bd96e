"""Real ULog, DataFlash and tlog files with their data repeated, from a file to a DataFrame for each message."""

import os
import struct
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pyulog
from pymavlink import mavutil

import sensorio
from sensorio.importers.api import import_spec
from tests.benchmarks.harness import SIZE, best_times, compare, row, speed

LOGS = Path(os.environ.get("SENSORIO_TEST_DATA") or Path(__file__).parents[3] / "shared" / "data") / "logs"


def split_ulog(data):
    """Give the definitions, and the data messages."""
    head, body, at = [data[:16]], [], 16
    while at < len(data):
        end = at + 3 + struct.unpack_from("<H", data, at)[0]
        (body if data[at + 2] == ord("D") else head).append(data[at:end])
        at = end
    return b"".join(head), b"".join(body)


def split_dataflash(data):
    """Give the records that a log has only once, and the others."""
    head, body, at, kinds = [], [], 0, {128: (89, b"FMT\0")}
    while at < len(data):
        size, name = kinds[data[at + 2]]
        if data[at + 2] == 128:
            kinds[data[at + 3]] = data[at + 4], data[at + 5 : at + 9]
        (head if name in (b"FMT\0", b"FMTU", b"UNIT", b"MULT", b"PARM", b"FILE") else body).append(data[at : at + size])
        at += size
    return b"".join(head), b"".join(body)


def repeated(path, head, body, size):
    with path.open("wb") as file:
        file.writelines([head, *[body] * -(-size // len(body))])
    return path


def with_sensorio(path, spec=None):
    return {name: table.to_pandas() for name, table in sensorio.read(path, spec, on_damage="ignore").items()}


def with_pyulog(path):
    return {f"{topic.name}/{topic.multi_id}": pd.DataFrame(topic.data) for topic in pyulog.ULog(str(path)).data_list}


def with_pymavlink(path):
    rows, log = defaultdict(list), mavutil.mavlink_connection(str(path), dialect="ardupilotmega")
    for message in iter(log.recv_msg, None):
        rows[message.get_type()].append(message.to_dict())
    log.close()
    return {name: pd.DataFrame(own) for name, own in rows.items()}


def measure(work, path, parts, peer, part_size, target, spec=None):
    """The peer reads a shorter log of the same kind."""
    part = repeated(path, *parts, part_size)
    ours, theirs = with_sensorio(part, spec), peer(part)
    busiest = max(theirs, key=lambda name: len(theirs[name]))
    assert len(ours[busiest]) == len(theirs[busiest])
    slow = speed(part.stat().st_size, lambda: peer(part), 2)
    whole = repeated(path, *parts, SIZE)
    fast = speed(whole.stat().st_size, lambda: with_sensorio(whole, spec), 4)
    compare(work, fast, f"{peer.__name__.removeprefix('with_')} and DataFrames", slow, target)
    whole.unlink()


def run(folder):
    if not LOGS.is_dir():
        print(f"formats: skipped, since the real logs are not in {LOGS}; set SENSORIO_TEST_DATA to their folder")
        return
    ulog, dialect = LOGS / "ulog" / "sample_log_small.ulg", LOGS / "mavlink" / "dialect" / "ardupilotmega.xml"
    measure("ULog", folder / "log.ulg", split_ulog(ulog.read_bytes()), with_pyulog, SIZE // 8, 15)
    parts = split_dataflash((LOGS / "dataflash" / "ardusub_small.bin").read_bytes())
    measure("DataFlash", folder / "log.bin", parts, with_pymavlink, SIZE // 200, 100)
    parts = b"", (LOGS / "mavlink" / "ardusub_small.tlog").read_bytes()
    measure("tlog, dialect already loaded", folder / "log.tlog", parts, with_pymavlink, 1, 100, import_spec(dialect))
    small, load = best_times(lambda: with_sensorio(ulog), lambda: import_spec(dialect), rounds=2)
    row("a ULog of 1 MB with 70 topics", f"{small:.2f} s")
    row("loading the ardupilotmega dialect", f"{load:.2f} s")
