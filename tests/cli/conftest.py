import io
import logging
import signal
import sys
import warnings
from typing import NamedTuple

import pytest

from sensorio.cli.app import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture
def run(monkeypatch, capfd, tmp_path):
    """Run the command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(logging.getLogger("sensorio.kernel"), "disabled", True)

    def call(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["sensorio", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(stdin)))
        with warnings.catch_warnings(action="always"), pytest.raises(SystemExit) as ended:
            main()
        sys.stdout.flush()
        return Result(ended.value.code or 0, *capfd.readouterr())

    return call
