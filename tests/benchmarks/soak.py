"""Memory over a million polls, each a real request. This takes several minutes, and needs Linux."""

import os
from pathlib import Path

import sensorio
from sensorio.capture.api import run_capture
from tests.benchmarks.capture import MILLION, servers, table
from tests.benchmarks.harness import MB, row


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / MB


def run(folder):
    sizes = {}

    def watch(_, counts):
        tenths = 10 * counts["plc"]["good"] // MILLION
        sizes.setdefault(tenths, resident())
        return tenths < 10

    with servers(1) as [port]:
        spec = sensorio.parse_spec(table(4, "0.25ms"))
        run_capture(spec, f"modbus://127.0.0.1:{port}", folder / "soak.sio", None, False, False, None, 0, watch)
    growth = sizes[10] - sizes[1]
    row(
        "memory from poll 100,000 to 1,000,000",
        f"{growth:+.1f} MB",
        f"of {sizes[1]:.0f} MB",
        target="flat",
        met=growth < 5,
    )
