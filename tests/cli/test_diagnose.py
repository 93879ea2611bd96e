import json
import struct
from pathlib import Path

import pytest

from tests.support import spec_text

SPEC = spec_text("fields: [t: u32, x: i16]\n")


@pytest.fixture
def diagnose(run):
    Path("s.yaml").write_text(SPEC)
    Path("log.bin").write_bytes(b"LOG1" + b"".join(struct.pack(">Ih", 100 * n, 3 * n - 400) for n in range(300)))
    return lambda file, *options, **more: run("diagnose", file, "--spec", "s.yaml", *options, **more)


def test_the_lines_to_alter_are_shown_and_not_applied(diagnose):
    status, out, err = diagnose("log.bin")
    assert (status, err) == (0, "")
    assert "    endian: big  # replaces little, at s.yaml:3\n    header: 4    # add this line\n" in out
    assert Path("s.yaml").read_text() == SPEC


def test_json(diagnose):
    facts = json.loads(diagnose("log.bin", "--json").out)
    assert (facts["verdict"], facts["candidates"][0]["changes"]) == ("change", {"endian": "big", "header": 4})


def test_no_answer_is_no_failure(diagnose):
    status, out, _ = diagnose("-", stdin=bytes(600))
    assert status == 0
    assert out.startswith("The evidence does not separate the candidates: every sampled byte is 0x00.")


def test_bad_input_and_bad_usage(diagnose, run):
    assert diagnose("absent.bin").status == 1
    assert run("diagnose", "log.bin").status == 2
