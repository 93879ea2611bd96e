"""A file that shrinks during a read is an error. The mapped reads run in a child, which a SIGBUS would end."""

import os
import subprocess
import sys

import pytest

import sensorio

SPEC = "{sensorio: 1, name: s, endian: little, layout: packed, fields: [a: u32, b: u32]}"
CHILD = """
import ctypes, faulthandler, os, signal, sys
import sensorio
from sensorio.files import input as sources

def handler():
    action = ctypes.create_string_buffer(512)
    ctypes.CDLL(None).sigaction(signal.SIGBUS, None, action)
    return action.raw[:8]

def map_then_cut(descriptor, name, map_input=sources.map_input):
    data = map_input(descriptor, name)
    os.truncate(name, int(sys.argv[2]))
    return data

faulthandler.enable()
before, sources.map_input = handler(), map_then_cut
try:
    {call}
except sensorio.FileError as error:
    print(error)
assert handler() == before
"""


@pytest.mark.parametrize(
    ("call", "size"),
    [
        pytest.param(f"sensorio.read(sys.argv[1], sensorio.parse_spec({SPEC!r}))", 0, id="log"),
        pytest.param(f"sensorio.read(sys.argv[1], sensorio.parse_spec({SPEC!r}))", 15_999_992, id="in-the-last-page"),
        pytest.param("sensorio.read_cloud(sys.argv[1], 'kitti-lidar')", 4096, id="cloud"),
    ],
)
def test_a_mapped_file_that_shrinks_is_an_error(tmp_path, call, size):
    (path := tmp_path / "a.bin").write_bytes(b"\1" * 16_000_000)
    command = [sys.executable, "-c", CHILD.format(call=call), path, str(size)]
    child = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (child.returncode, child.stderr) == (0, "")
    assert "a.bin shrank while it was read" in child.stdout


@pytest.mark.parametrize("size", [0, 3_000_000])
@pytest.mark.parametrize("as_object", [False, True])
def test_a_streamed_file_that_shrinks_is_an_error(tmp_path, size, as_object):
    (path := tmp_path / "a.bin").write_bytes(b"\1" * 4_000_000)
    with path.open("rb") as file:
        parts = sensorio.iter_read(file if as_object else path, sensorio.parse_spec(SPEC), chunk_size=100_000)
        next(parts)
        os.truncate(path, size)
        with pytest.raises(sensorio.FileError, match="shrank while it was read"):
            list(parts)
