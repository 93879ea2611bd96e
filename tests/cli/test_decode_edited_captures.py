"""`decode` on a capture whose spec was edited."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from tests.formats.sio.test_edits import A, B, one_poll


@pytest.fixture
def long_run(tmp_path):
    """A folder whose edit comes after the first part that `decode` reads."""
    (tmp_path / "run").mkdir()
    first = one_poll([A], 7, *[0] * 119)
    poll = first[-(15 + 13 + 240) :]
    (tmp_path / "run/1.sio").write_bytes(first + poll * 39_999)
    (tmp_path / "run/2.sio").write_bytes(one_poll([A, B], 8, 9, second=2))
    return tmp_path / "run"


@pytest.mark.parametrize("kind", ["parquet", "csv", "jsonl", "npz"])
def test_decode_writes_one_table(run, long_run, tmp_path, kind):
    output = tmp_path / f"out.{kind}"
    assert run("decode", long_run, "-o", output, "--strict").status == 0
    readers = {
        "parquet": pd.read_parquet,
        "csv": pd.read_csv,
        "jsonl": lambda path: pd.DataFrame(map(json.loads, path.read_text().splitlines())),
        "npz": lambda path: dict(np.load(io.BytesIO(path.read_bytes()))),
    }
    column = pd.Series(readers[kind](output)["b"])
    assert (len(column), column.count(), column.iloc[-1]) == (40_001, 1, 9)
