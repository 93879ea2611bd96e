import inspect
import sys

import pytest

import sensorio
from sensorio.base.errors import MissingExtraError


@pytest.mark.parametrize(
    ("extra", "needs", "name"), [("torch", "torch", "SampleDataset"), ("dask", "dask.dataframe", "read")]
)
def test_a_missing_extra_is_named_on_use_and_not_on_inspection(monkeypatch, extra, needs, name):
    monkeypatch.setitem(sys.modules, needs, None)
    monkeypatch.delitem(sys.modules, f"sensorio.{extra}", raising=False)
    monkeypatch.delitem(vars(sensorio), extra, raising=False)
    assert hasattr(sensorio, extra)
    package = getattr(sensorio, extra)
    assert inspect.unwrap(package) is package
    assert dict(inspect.getmembers(package))["__name__"] == f"sensorio.{extra}"
    with pytest.raises(MissingExtraError, match=f"the '{extra}' extra"):
        getattr(package, name)
