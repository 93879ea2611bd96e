"""Cloud files made by hand."""

import struct

import numpy as np


def pcd(body, data="ascii", fields="x y z", size="4 4 4", kind="F F F", count=None, points=1):
    counts = f"COUNT {count}\n" if count else ""
    header = (
        f"VERSION 0.7\nFIELDS {fields}\nSIZE {size}\nTYPE {kind}\n{counts}WIDTH {points}\nHEIGHT 1\nPOINTS {points}\n"
    )
    return f"{header}DATA {data}\n".encode() + body


def ply(body, lines, form="ascii"):
    return "\n".join(["ply", f"format {form} 1.0", *lines.split("; "), "end_header\n"]).encode() + body


def packed(data, size):
    return struct.pack("<II", len(data), size) + data


def literals(data):
    runs = [data[start : start + 32] for start in range(0, len(data), 32)]
    return packed(b"".join(bytes([len(run) - 1]) + run for run in runs), len(data))


def listed(columns):
    return {name: [np.asarray(row).tolist() for row in columns[name]] for name in columns}
