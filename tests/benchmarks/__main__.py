"""`make bench`, or `make bench ONLY="records frames"`."""

import importlib
import os
import platform
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import row

SUITES = (
    "records",
    "frames",
    "formats",
    "can",
    "clouds",
    "velodyne",
    "ros",
    "training",
    "images",
    "memory",
    "scaling",
    "commands",
    "capture",
    "soak",
    "diagnosis",
)

print(f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}")
row("work", "sensorio", "peer", "ratio", "target")
for name in sys.argv[1:] or SUITES:
    with tempfile.TemporaryDirectory() as folder:
        importlib.import_module(f"tests.benchmarks.{name}").run(Path(folder))
