"""The package as a user gets it: installed from a wheel, with a README and docs whose examples work."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sensorio
from sensorio.spec.nodes import Pairs, parse_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_a_wheel_works_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", site, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    script = (
        "import sensorio.cli.app, sensorio.spec.loader as l; print(l.builtin_specs()['ubx']); sensorio.cli.app.main()"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    done = subprocess.run(
        [sys.executable, "-c", script, "demo"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.startswith(str(site / "sensorio" / "specs" / "ubx.yaml")), done.stderr
    assert re.search(r"camera +\(32, 3, 48, 64\) +torch.float32", done.stdout), done.stderr
    mean, stamped, corrected = map(float, re.findall(r"(?:mean|correction) +([\d.]+) cm", done.stdout))
    assert 2 * corrected < stamped < mean
    assert "Compiling kernels" in done.stderr
    assert (site / "sensorio/specs/sensorio.schema.json").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_work(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        if re.search(
            r"^streams:", block, re.MULTILINE
        ):  # A recording needs its files; the tests of its page make them.
            assert isinstance(parse_yaml(block, page.name, []), Pairs)
        elif re.search(r"^sensorio: 1", block, re.MULTILINE):
            assert sensorio.parse_spec(block).name
    examples = doctest.DocTestParser().get_doctest(
        text.replace("```", "\n"), {"sensorio": sensorio}, page.name, str(page), 0
    )
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / link).exists()
