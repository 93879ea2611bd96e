import gc
import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Real files with expected values. They are other people's, so they are kept outside the repository."""
    folder = Path(os.environ.get("SENSORIO_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"the real files are not in {folder}; set SENSORIO_TEST_DATA to their folder")
    return folder


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("CI") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("a skipped test fails CI")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_finish():
    """With torch, Dask and thousands of tests loaded, each full collection takes long, and finds nothing among them."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
