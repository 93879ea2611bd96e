"""The package as a user gets it: installed from a wheel, without extras, and with no kernel compiled yet."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SCRIPT = """
import sys
extras = "torch can cantools clang python_calamine snap7 serial open3d laspy rosbags mcap PIL cv2 matplotlib dask fsspec"
sys.modules.update(dict.fromkeys(extras.split()))
import sensorio.cli.app
from sensorio import *
from sensorio.spec.load.api import builtin_specs
print(builtin_specs()["ubx"], load_spec("ubx").name)
assert not hasattr(sensorio, "torch") and not hasattr(sensorio, "dask")
sensorio.cli.app.main()
"""


def files(folder):
    return {
        path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    }


def test_a_wheel_works_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--no-compile",
        "--target",
        site,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install, ROOT], check=True, capture_output=True)
    assert files(site / "sensorio") == files(ROOT / "sensorio") | {"specs" / name for name in files(ROOT / "specs")}
    assert list(site.glob("*/sensorio")) or list(site.glob("*/sensorio.exe"))

    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, "decode", "samples/imu.bin", "--spec", "samples/imu.yaml", "-o", "-"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    spec, _, *rows = done.stdout.splitlines()
    assert spec == f"{site / 'sensorio' / 'specs' / 'ubx.yaml'} ubx"
    assert (len(rows), rows[2].split(",")[1]) == (1000, "345600020")
    assert "Compiling kernels" in done.stderr
