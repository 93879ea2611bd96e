import contextlib
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

import sensorio
from tests.capture.rig import PATIENCE, Rig, table_text, wait_for
from tests.formats.sio.test_capture import FIXTURE

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and terminals")


@pytest.fixture
def url(tmp_path):
    (tmp_path / "press.yaml").write_text(table_text("speed 5 INT unit: rpm", "wave 10 INT count: 50"))
    with Rig() as rig:
        yield rig.modbus().url


@pytest.fixture
def launch(url, tmp_path):
    with contextlib.ExitStack() as stack:

        def call(prelude="", stderr=subprocess.PIPE):
            code = f"{prelude}\nfrom sensorio.cli.app import main\nmain()"
            command = [sys.executable, "-B", "-c", code, "capture", "press.yaml", url, "-o", "run.sio"]
            environment = os.environ | {"TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
            process = subprocess.Popen(command, cwd=tmp_path, stderr=stderr, text=True, env=environment)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield call


def rows_in(folder):
    return sensorio.read_table(folder / "run.sio", on_damage="ignore")


def wait_for_rows(folder):
    wait_for(lambda: (folder / "run.sio").exists() and (folder / "run.sio").stat().st_size > 2000)
    return len(rows_in(folder))


def test_capture_says_what_it_wrote_and_what_was_rejected(run, url, tmp_path):
    (tmp_path / "press.yaml").write_text(table_text("speed 5 INT", "typo 900 INT", every="1h"))
    status, out, err = run("capture", "press.yaml", url, "-o", "run.sio", "--duration", "1s")
    assert (status, out) == (0, "")
    assert "rejects 'typo'" in err
    assert "press: 1 row (1 exception 2: bad address)" in err
    status, _, err = run("capture", "press.yaml", url, "-o", "run.sio")
    assert (status, "--append" in err) == (1, True)


def test_a_bad_url_leaves_no_file(run, url, tmp_path):
    status, _, err = run("capture", "press.yaml", "127.0.0.1", "-o", "run.sio")
    assert (status, "modbus://HOST" in err, (tmp_path / "run.sio").exists()) == (1, True, False)


def test_info_and_decode_open_a_capture(run, tmp_path):
    facts = json.loads(run("info", FIXTURE, "--json").out)
    assert {name: own["rows"] for name, own in facts["tables"].items()} == {"press": 3, "press@400ms": 2}
    assert "rejects 'typo'" in run("info", FIXTURE).out
    (tmp_path / "new.yaml").write_text(table_text("spare 7 INT", "oil 9 INT area: input"))
    assert run("decode", FIXTURE, "--spec", "new.yaml", "--message", "press", "-o", "out.csv").status == 0
    lines = [line.replace('"', "").split(",")[1:3] for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert lines == [["spare", "quality"], ["77", "good"], ["77", "good"], ["", "no connection"]]


@posix
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_capture_cleanly(launch, tmp_path, number):
    process = launch()
    wait_for_rows(tmp_path)
    process.send_signal(number)
    err = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 0
    assert f"press: {len(sensorio.read_table(tmp_path / 'run.sio')):,} rows" in err


@posix
def test_a_killed_capture_keeps_its_rows_and_frees_its_lock(launch, run, url, tmp_path):
    process, again = launch(), ("capture", "press.yaml", url, "-o", "run.sio", "--append", "--duration", "100ms")
    seen = wait_for_rows(tmp_path)
    assert "another capture" in run(*again).err
    process.kill()
    process.wait()
    kept = len(rows_in(tmp_path))
    assert run(*again).status == 0
    assert len(rows_in(tmp_path)) == kept + 5 >= seen + 5


@posix
def test_a_full_disk_ends_the_capture_and_append_resumes(launch, run, url, tmp_path):
    process = launch("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))")
    err = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == 1
    assert err.startswith("error: cannot write run.sio: File too large")
    kept = sensorio.read(tmp_path / "run.sio", on_damage="ignore")
    assert kept.report.decoded_bytes > 3000 - 140
    assert run("capture", "press.yaml", url, "-o", "run.sio", "--append", "--duration", "100ms").status == 0
    assert len(rows_in(tmp_path)) == len(kept["press"]) + 5


@posix
def test_a_terminal_shows_values_quality_and_rate(launch):
    master, slave = os.openpty()
    process, screen = launch(stderr=slave), []
    os.close(slave)

    def watch():
        with os.fdopen(master, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            screen.extend(iter(lambda: terminal.read(4096), b""))

    threading.Thread(target=watch, daemon=True).start()
    words = (b"speed", b"1005", b"rpm", b"1010 1011 1012 ...", b"good", b" Hz")
    wait_for(lambda: all(word in b"".join(screen) for word in words))
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE) == 0
