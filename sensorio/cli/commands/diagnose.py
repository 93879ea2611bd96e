"""`sensorio diagnose`."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from sensorio.cli.options import input_of
from sensorio.cli.terminal import show


def diagnose(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A log of bare frames or records, or - for standard input.")
    ],
    spec: Annotated[str, typer.Option("--spec", "-s", metavar="SPEC", help="A YAML file or a built-in name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with more candidates.")] = False,
) -> None:
    """Try the usual mistakes in a spec, such as byte order and packing, and show the change that fits the data."""
    from sensorio.analysis.diagnose.api import diagnose_source
    from sensorio.formats.registry import open_file
    from sensorio.spec.load.api import load_spec

    loaded = load_spec(spec)
    with open_file(input_of(file)) as source:
        diagnosis = diagnose_source(source, loaded)
    if not as_json:
        show(str(diagnosis))
        return
    candidates = [{"changes": c.changes, "score": c.score, "evidence": c.evidence} for c in diagnosis.candidates]
    facts = {"file": source.name, "spec": loaded.name, "verdict": diagnosis.verdict, "summary": diagnosis.summary}
    typer.echo(json.dumps(facts | {"candidates": candidates}, indent=2))
