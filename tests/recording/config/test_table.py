import pytest

from sensorio.base.errors import SpecError
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import parse_yaml
from sensorio.formats.tabular.options import OPTIONS, TextOptions, TimeColumn
from sensorio.recording.config.values import load_text_options


def load(text):
    reader = ConfigReader()
    options = load_text_options(reader.section(parse_yaml(text, "r.yaml", reader.problems), "the stream", OPTIONS))
    reader.finish()
    return options


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("time: t", TextOptions(TimeColumn(("t",))), id="name"),
        pytest.param("time: none", TextOptions(None), id="none"),
        pytest.param(
            "time: {field: t, unit: ms, clock: UTC}", TextOptions(TimeColumn(("t",), "ms", None, "utc")), id="field"
        ),
        pytest.param(
            'time: {columns: [d, t], format: "%F %T"}', TextOptions(TimeColumn(("d", "t"), None, "%F %T")), id="two"
        ),
        pytest.param(
            '{delimiter: tab, decimal: ",", missing: -999}',
            TextOptions(delimiter="\t", decimal=",", missing=("-999",)),
            id="layout",
        ),
    ],
)
def test_keys(text, expected):
    assert load(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("time: {column: t, wrap: 65536}", r"clock: \{wrap", id="wrap"),
        pytest.param("time: {colum: t}", "did you mean 'column'", id="misspelt"),
        pytest.param("time: {unit: ticks}", "no unit of time", id="unit"),
        pytest.param('time: {format: "%Y-%M-%d"}', "%m is the month", id="minute-for-month"),
        pytest.param("delimiter: ab", "one sign", id="delimiter"),
        pytest.param("encoding: hex", "cp1250", id="encoding"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(SpecError, match=message):
        load(text)
