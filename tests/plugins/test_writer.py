"""A writer from another package works wherever a built-in one does."""

from pathlib import Path

import pytest

import sensorio
from tests.plugins.conftest import PACKAGE

pytestmark = pytest.mark.usefixtures("plugin")

MARKDOWN = "| n | word |\n| --- | --- |\n| 1 | a |\n| 2 | b\\|c |\n"


def test_the_docs_show_this_writer():
    module = (PACKAGE / "sensorio_example" / "markdown.py").read_text()
    assert module in (Path(__file__).parents[2] / "docs" / "development" / "plugins.md").read_text()


def test_write(tmp_path):
    table = sensorio.Table.from_columns({"n": [1, 2], "word": ["a", "b|c"]})
    sensorio.write([table[:1], table[1:]], tmp_path / "out.md")
    assert (tmp_path / "out.md").read_text() == MARKDOWN


@pytest.mark.parametrize(("output", "file"), [("out.md", "out.md"), ("out/ --format md", "out/words.md")])
def test_decode(run, tmp_path, monkeypatch, output, file):
    monkeypatch.chdir(tmp_path)
    Path("words.csv").write_text("n,word\n1,a\n2,b|c\n")
    result = run("decode", "words.csv", "-o", *output.split())
    assert result.status == 0, result.err
    assert Path(file).read_text() == MARKDOWN
