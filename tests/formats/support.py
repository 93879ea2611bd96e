"""Checks that hold for every log format."""

import json
import signal
import sys
import warnings

import numpy as np
import pytest

import sensorio
from sensorio.cli.app import main
from sensorio.formats.tabular.options import TextOptions
from sensorio.formats.tabular.reader import iter_text_table
from tests.support import summary


def read(source, spec=None, **options):
    return sensorio.read(source, spec, on_damage="ignore", **options)


def in_every_way(data, spec=None, sizes=(1, 13, 200), **options):
    """Give the log, having checked that it accounts for every byte and that `iter_read` agrees."""
    log = read(data, spec, **options)
    whole = summary(log)
    assert whole["total"] == len(data)
    for size in sizes:
        np.testing.assert_equal(
            summary(*sensorio.iter_read(data, spec, on_damage="ignore", chunk_size=size, **options)), whole
        )
    return log


def expected_streams(path):
    return json.loads(path.with_name(f"{path.name}.expected.json").read_text())["streams"]


def check_stream(table, expected, values_of=lambda table, name: table[name]):
    assert len(table) == expected["count"], table.name
    for name, facts in expected.get("columns", {}).items():
        values = values_of(table, name).tolist()
        if not isinstance(values[0], str):
            total = sum(value for value in values if value - value == 0)
            assert total == (facts["sum"] if isinstance(total, int) else pytest.approx(facts["sum"])), name
        for value, fact in ((values[0], facts["first"]), (values[-1], facts["last"])):
            if fact is None:
                assert not np.isfinite(value), name
            else:
                assert value == (pytest.approx(fact, rel=1e-12) if isinstance(fact, float) else fact), name


def check_damage(data, spec, table, column, start, lost):
    """Cut `data`, and take bytes out, after `start`. `column` counts from 0, and at most `lost` rows may go."""
    count = len(read(data, spec)[table])
    for at in range(start, len(data) - 9, max(1, (len(data) - start) // 12) | 1):
        cut = in_every_way(data[:at], spec, (97,))
        kept = cut[table][column].tolist() if table in cut else []
        assert kept == list(range(len(kept)))
        assert len(kept) >= (at - start) * count // (len(data) - start) - 1
        values = in_every_way(data[:at] + data[at + 5 :], spec, (97,))[table][column].tolist()
        assert values == sorted(set(values) & set(range(count))), at
        assert len(values) >= count - lost, at


def check_commands(monkeypatch, capfd, folder, data, table, *options):
    """Describe, decode and check a log, from the command line."""
    (path := folder / "log").write_bytes(data)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    for command, *more in (["info"], ["decode", "-o", f"{folder}/tables/"], ["check"]):
        monkeypatch.setattr(sys, "argv", ["sensorio", command, str(path), *map(str, options), *more])
        with warnings.catch_warnings(action="always"), pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        assert not ended.value.code, (command, err)
        assert command != "info" or table in out
    assert list((folder / "tables").iterdir())


def read_text_table(path, options=None):
    """Read a table with no front door, so that errors and warnings are those of the tabular reader."""
    (table,) = iter_text_table(path, options or TextOptions(), whole=True)
    return table
