import json
from pathlib import Path

import pytest

GOOD = "20 10 60 10 60 50 20 50 van 0\n20 10 60 10 60 50 20 50 car 0\n"
BAD = GOOD + "20 10 260 10 260 50 20 50 car 0\n"


@pytest.mark.parametrize(
    ("text", "status", "said"), [(GOOD, 0, "No problems"), (BAD, 1, "a.txt:3: ")], ids=["good", "bad"]
)
def test_check(run, text, status, said):
    Path("a.txt").write_text(text)
    result = run("labels", "a.txt", "--size", "200x100")
    assert result.status == status
    assert said in result.out
    assert "dota, 1 image" in result.out


def test_convert_prints_and_writes_the_class_map(run):
    Path("a.txt").write_text(BAD)
    arguments = ["labels", "a.txt", "--size", "200x100", "--to", "coco", "-o", "out.json", "--classes", "bus,van=car"]
    assert run(*arguments, "--strict").status == 1
    assert not Path("out.json").exists()
    result = run(*arguments)
    assert result.status == 0
    assert "1 car car, van 3" in " ".join(result.out.split())
    assert "clipped" in result.err
    written = json.loads(Path("out.class_map.json").read_text())
    assert written == {"version": 1, "names": ["bus", "car"], "source_ids": [None, ["car", "van"]]}
    assert "--force" in run(*arguments).err
    assert run(*arguments, "--force").status == 0


def test_a_format_needs_an_output(run):
    assert run("labels", "a.txt", "--to", "coco").status == 2
