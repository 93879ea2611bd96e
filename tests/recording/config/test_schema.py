"""The JSON Schema for editors agrees with the loader."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import sensorio
from sensorio.recording.config.file import load_recording
from sensorio.recording.config.schema import json_schema

ROOT = Path(__file__).parents[3]
VALIDATOR = jsonschema.Draft7Validator(json_schema())


def as_editors_load(text):
    """YAML 1.2 reads the key `on` as text."""
    return yaml.safe_load(re.sub(r"\bon:", '"on":', text))


def written_recordings():
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))):
        for number, block in enumerate(re.findall(r"(?ms)^```yaml[^\n]*\n(.*?)^```", page.read_text(encoding="utf-8"))):
            if re.search(r"(?m)^streams:", block):
                yield pytest.param(block, id=f"{page.stem}-{number}")
    for file in ("samples/drive.yaml", "tests/fixtures/release-0.1/cell.yaml", "tests/fixtures/release-0.1/drive.yaml"):
        yield pytest.param((ROOT / file).read_text(encoding="utf-8"), id=file)


def test_the_shipped_file_is_current_and_is_a_schema():
    shipped = ROOT / "specs/recording.schema.json"
    assert shipped.read_text(encoding="utf-8") == json.dumps(json_schema(), indent=1) + "\n", "run: make schema"
    VALIDATOR.check_schema(json_schema())


@pytest.mark.parametrize("text", list(written_recordings()))
def test_the_recordings_of_the_docs_and_samples_pass(text):
    VALIDATOR.validate({"sensorio": 1} | as_editors_load(text))


@pytest.mark.parametrize(
    "mistake",
    [
        "stream: {}",
        "streams: {a: {path: a.csv, delimeter: ';'}}",
        "streams: {a: {path: a.csv, header: 0}}",
        "streams: {a: {path: a.csv, on_damage: skip}}",
        "streams: {a: {path: a.csv, clock: {offset: 1s}}}",
        "streams: {a: {spec: ubx}}",
        "sample: {on: a, inputs: {a: {colums: [v]}}}",
        "sample: {on: a, inputs: {a: {match: closest}}}",
        "split: {by: day, train: 1}",
        "cameras: {front: {intrinsics: [1, 1, 0, 0], lens: fisheye}}",
    ],
)
def test_both_refuse(mistake, tmp_path):
    (tmp_path / "a.csv").write_text("t [s],v\n1,2\n")
    valid = {"sensorio": 1, "streams": {"a": "a.csv"}}
    VALIDATOR.validate(valid)
    load_recording(valid, tmp_path)
    document = valid | as_editors_load(mistake)
    assert not VALIDATOR.is_valid(document)
    with pytest.raises(sensorio.SpecError):
        load_recording(document, tmp_path)
