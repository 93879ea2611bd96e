"""Errors carry their place through a pickle, and say what to do."""

import pickle

import pytest

from sensorio.base import errors, threads
from sensorio.base.optional import require

PLAIN = [errors.UsageError, errors.UnknownNameError, errors.FileError, errors.EncodeError, errors.MissingExtraError]


@pytest.mark.parametrize(
    ("error", "text"),
    [
        *(pytest.param(kind("what"), "what", id=kind.__name__) for kind in PLAIN),
        pytest.param(errors.DecodeError("what", 4096, "a.bin"), "a.bin: byte 4096 (0x1000): what", id="DecodeError"),
        pytest.param(errors.SpecError.at(errors.Place("a.yaml", 7, 11), "what"), "a.yaml:7:11: what", id="SpecError"),
    ],
)
def test_an_error_survives_pickling(error, text):
    copy = pickle.loads(pickle.dumps(error))
    assert isinstance(copy, errors.SensorioError)
    assert (type(copy), str(copy), vars(copy)) == (type(error), text, vars(error))


@pytest.mark.parametrize(
    ("word", "known", "expected"),
    [
        pytest.param("f23", ["f16", "u32", "f32"], "did you mean 'f32'?", id="swapped"),
        pytest.param("nav-pvt", ["NAV-SAT", "NAV-PVT"], "did you mean 'NAV-PVT'?", id="case"),
        pytest.param("zzz", ["a", "b"], "choose from a, b", id="far"),
        pytest.param("a", [], "there are none to choose from", id="none"),
    ],
)
def test_a_suggestion(word, known, expected):
    assert errors.suggest(word, known) == expected


def test_a_missing_package_names_its_extra():
    with pytest.raises(errors.MissingExtraError, match=r"pip install .*\[plot\]"):
        require("sensorio.no_such_module", "plot")


@pytest.mark.parametrize("value", ["0", "-1", "many"])
def test_a_bad_thread_count_is_explained(value, monkeypatch):
    monkeypatch.setenv("SENSORIO_THREADS", value)
    with pytest.raises(errors.UsageError, match="whole number from 1"):
        threads.thread_count()
