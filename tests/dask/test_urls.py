"""URLs of loopback web servers, archives and files, against the same bytes read here."""

import gzip
import http.server
import re
import shutil
import socket
import tarfile
import threading
import zipfile
from functools import partial
from pathlib import Path

import dask
import pandas as pd
import pytest

import sensorio
import sensorio.dask
from sensorio.files.locations import locate
from sensorio.formats.registry import open_file

ROOT = Path(__file__).parents[2]
IMU, SPEC = (ROOT / "samples/imu.bin").read_bytes(), ROOT / "samples/imu.yaml"
CAPTURE = ROOT / "tests/fixtures/capture-v1.sio"


class Handler(http.server.SimpleHTTPRequestHandler):
    """Python's own server, which gives no ranges. A query asks for another kind."""

    def do_HEAD(self):
        if "locked" in self.path and "Authorization" not in self.headers:
            return self.send_error(401)
        return super().do_HEAD()

    def do_GET(self):
        kind, wanted = self.path.partition("?")[2], re.findall(r"\d+", self.headers.get("Range", ""))
        if kind == "locked" and "Authorization" not in self.headers:
            return self.send_error(401)
        if kind not in ("cut", "cut-unsized") and not (kind == "ranges" and wanted):
            return super().do_GET()
        data = IMU[int(wanted[0]) : int(wanted[1]) + 1] if kind == "ranges" else IMU[:1600]
        self.send_response(206 if kind == "ranges" else 200)
        if kind != "cut-unsized":
            self.send_header("Content-Length", str(len(IMU if kind == "cut" else data)))
        self.end_headers()
        return self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "day/run").mkdir(parents=True)
    (folder / "day/a b.bin").write_bytes(IMU)
    (folder / "imu.bin").write_bytes(IMU)
    (folder / "imu.gz").write_bytes(gzip.compress(IMU))
    (folder / "login.bin").write_text("<!DOCTYPE html><title>Sign in</title>")
    shutil.copy(CAPTURE, folder / "day/run")
    for name in ("x.zip", "y.zip"):
        with zipfile.ZipFile(folder / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("imu.bin", IMU)
    (folder / "z.zip").write_bytes(b"no archive")
    with tarfile.open(folder / "x.tar", "w") as archive:
        archive.add(folder / "imu.bin", "imu.bin")
    return folder


@pytest.fixture(scope="module")
def web(folder):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.handle_error = lambda *_: None  # A client may hang up once it has seen enough.
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(autouse=True)
def _here(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize(
    ("url", "options", "partitions"),
    [
        pytest.param("http://{web}/imu.bin?ranges", None, 2, id="ranges"),
        pytest.param("http://{web}/imu.bin", {"block_size": 1000}, 1, id="no-ranges-and-many-blocks"),
        pytest.param("http://{web}/imu.gz?locked", {"headers": {"Authorization": "Bearer a"}}, 1, id="options"),
        pytest.param("zip://imu.bin::x.zip", None, 1, id="zip"),
        pytest.param("tar://imu.bin::x.tar", None, 1, id="tar"),
        pytest.param("{here}/day/a%20b.bin", None, 2, id="escaped-file"),
    ],
)
def test_a_url_gives_the_rows_of_its_file(web, folder, url, options, partitions):
    url = url.format(web=web, here=folder.as_uri())
    lazy = sensorio.dask.read(url, SPEC, blocksize=9001, storage_options=options)
    assert lazy.npartitions == partitions
    pd.testing.assert_frame_equal(lazy.compute(), sensorio.read_table(IMU, SPEC).to_pandas())


@pytest.mark.parametrize(
    ("url", "text"),
    [
        pytest.param("http://{web}/none.bin", "it is not there", id="404"),
        pytest.param("http://{web}/imu.bin?locked", "answers 401 .* credentials", id="401"),
        pytest.param("http://{deaf}/imu.bin", "Cannot connect", id="refused"),
        pytest.param("http://{web}/imu.bin?cut", "broke off", id="cut"),
        pytest.param("http://{web}/imu.bin?cut-unsized", "14,400 bytes before its stated size", id="cut-quietly"),
        pytest.param("http://{web}/login.bin", "is a web page", id="page"),
        pytest.param("http://{web}/", "is a folder with no", id="listing"),
        pytest.param("zip://imu.bin::z.zip", "not a zip file", id="bad-archive"),
    ],
)
def test_a_bad_url_says_what_is_wrong(web, url, text):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(sensorio.FileError, match=text):
            sensorio.dask.read(url.format(web=web, deaf=f"127.0.0.1:{deaf.getsockname()[1]}"), SPEC)


@pytest.mark.parametrize(
    ("given", "names"),
    [
        pytest.param("http://me:secret@{web}/i*.bin", ["http://{web}/imu.bin"], id="password"),
        pytest.param("http://{web}/a?id=*&X-Sig=secret", ["http://{web}/a?id=*&X-Sig=..."], id="signature"),
        pytest.param("zip://*.bin::?.zip", ["zip://imu.bin::x.zip", "zip://imu.bin::y.zip", "zip://*.bin::z.zip"], id="archives"),
        pytest.param("day/**", ["day/a b.bin", "day/run/capture-v1.sio"], id="no-file-twice"),
        pytest.param("day/r*", ["day/run"], id="folder"),
    ],
)  # fmt: skip
def test_inputs_have_names_of_their_own_with_no_secret(web, given, names):
    assert [own.name for own in locate(given.format(web=web))] == [name.format(web=web) for name in names]


def test_an_archive_is_found_from_another_working_directory(tmp_path, monkeypatch):
    [member] = locate("zip://imu.bin::x.zip")
    monkeypatch.chdir(tmp_path)
    make, arguments = member.system.__reduce__()
    assert make(*arguments).cat_file(member.path) == IMU


def test_folders_on_the_web_are_copied(web):
    with open_file(f"http://{web}/day/run") as source:
        assert source.everything().tobytes() == CAPTURE.read_bytes()
    with locate(f"http://{web}/day/a%20b.bin")[0].local() as path:
        assert path.read_bytes() == IMU
        assert (path.parent / "run" / CAPTURE.name).read_bytes() == CAPTURE.read_bytes()


def test_read_takes_urls_and_remote_folders(web):
    expected = sensorio.read_table(IMU, SPEC).raw("t").tolist()
    for url in (f"http://{web}/imu.gz", f"http://{web}/day"):
        assert sensorio.read_table(url, SPEC).raw("t").tolist() == expected
    assert list(sensorio.read(f"http://{web}/day/run")) == list(sensorio.read(CAPTURE))
