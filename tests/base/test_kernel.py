"""What a fresh process imports and compiles."""

import os
import subprocess
import sys

COUNT_WRAPS = """
import logging, sys
import numpy as np
from sensorio.decode.kernels.wraps import count_wraps

logging.basicConfig(stream=sys.stdout, format="%(message).9s")
logging.getLogger("sensorio.kernel").setLevel("INFO")
out = np.empty(2, np.int64)
count_wraps(np.array([9, 1]), 5, np.array([0, 0]), out)
print(*out)
"""


def run(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_sensorio_and_loading_a_spec_load_nothing_heavy():
    loaded = run("import sys, sensorio; sensorio.load_spec('ubx'); print(*sys.modules)")
    assert not {"numba", "pandas", "pyarrow", "torch"} & set(loaded)


def test_the_cache_is_used_and_survives_a_damaged_file(tmp_path):
    assert run(COUNT_WRAPS, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", "0", "1"]
    [file] = tmp_path.rglob("*.kernel")
    file.write_bytes(file.read_bytes()[:-100])
    assert run(COUNT_WRAPS, NUMBA_CACHE_DIR=str(tmp_path)) == ["compiling", "0", "1"]
    assert run(COUNT_WRAPS, NUMBA_CACHE_DIR=str(tmp_path)) == ["0", "1"]


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert run(COUNT_WRAPS, NUMBA_CACHE_DIR=str(tmp_path / "file")) == ["compiling", "0", "1"]
