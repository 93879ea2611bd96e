"""The command line as a whole process: memory, start-up and the first run's compilation."""

import os
import subprocess
import sys
import time

from tests.benchmarks import frames, records
from tests.benchmarks.harness import MB, SIZE, best_times, row

COMMAND = [sys.executable, "-m", "sensorio"]
# A child's peak starts at its parent's size, so a small process in between does the measuring.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == 'darwin' else 1024))"
)


def call(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True, text=True, **options)


def run(folder):
    small, large, spec = folder / "small.ubx", folder / "large.bin", folder / "records.yaml"
    frames.make(40_000).tofile(small)
    spec.write_text(records.SPEC)
    start = time.perf_counter()
    first = call(*COMMAND, "info", small, env=os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")})
    seconds = time.perf_counter() - start
    row(
        "sensorio info, first run",
        f"{seconds:.1f} s",
        target="<= 15 s",
        met=seconds <= 15 and "Compiling" in first.stderr,
    )

    ours, theirs = best_times(
        lambda: call(*COMMAND, "info", small), lambda: call(sys.executable, "-c", "import pandas, numba")
    )
    row(
        "sensorio info, small file",
        f"{ours:.2f} s",
        f"import pandas, numba {theirs:.2f} s",
        f"{ours / theirs:.2f}x",
        "<= 2x",
        ours <= 2 * theirs,
    )

    for name, make, used in (("records", records.make, spec), ("UBX", frames.make, "ubx")):
        with large.open("wb") as stream:
            stream.writelines([make(SIZE).tobytes()] * 10)
        start = time.perf_counter()
        peak = (
            int(call(sys.executable, "-c", MEASURE, *COMMAND, "decode", large, "-s", used, "-o", folder / name).stdout)
            / MB
        )
        rate = f"({10 * SIZE / MB / (time.perf_counter() - start):,.0f} MB/s to Parquet)"
        row(f"sensorio decode, 2 GB of {name}", f"{peak:,.0f} MB peak", rate, target="< 600 MB", met=peak < 600)
