"""Which figures an input is normalised by, and when they are refused."""

import json

import numpy as np
import pytest

import sensorio
from tests.recording.signal_support import dataset_of, write_csv

SAMPLE = "on: log, inputs: {log: {normalize: standard}}"


def test_data_with_no_training_split_is_measured_but_gives_no_sample(tmp_path):
    write_csv(tmp_path / "log.csv", [0, 1], x=[1, 3])
    dataset = dataset_of(tmp_path, SAMPLE)
    assert "2 samples" in repr(dataset)
    with pytest.raises(sensorio.UsageError, match=r"add split: train .* statistics="):
        dataset[0]
    with pytest.raises(sensorio.UsageError, match="add split: train"):
        dataset.loader()
    for options in ({"rest": "split: train"}, {"statistics": dataset.statistics}):
        assert dataset_of(tmp_path, SAMPLE, **options)[:]["log"].ravel().tolist() == [-1, 1]


@pytest.mark.parametrize(("heading", "words"), [("x [km/h]", "is in km/h"), ("x", "has no unit")])
def test_saved_statistics_check_units(tmp_path, heading, words):
    write_csv(tmp_path / "log.csv", [0, 1], **{"x [m/s]": [1, 3]})
    dataset_of(tmp_path, SAMPLE).statistics.save(saved := tmp_path / "saved.json")
    write_csv(tmp_path / "log.csv", [0, 1], **{heading: [1, 3]})
    with pytest.raises(sensorio.UsageError, match=f"{words}, but its statistics are in m/s"):
        dataset_of(tmp_path, SAMPLE, statistics=saved)

    stored = json.loads(saved.read_text())
    assert (stored["version"], stored["inputs"]["log"].pop("units")) == (2, ["m/s"])
    saved.write_text(json.dumps(stored | {"version": 1}))
    assert dataset_of(tmp_path, SAMPLE, statistics=saved)[:]["log"].ravel().tolist() == [-1, 1]


@pytest.mark.parametrize("method", ["standard", "minmax"])
@pytest.mark.parametrize(
    ("least", "most", "constant"),
    [
        pytest.param(0.3, 0.1 + 0.2, True, id="float64"),
        pytest.param(0.30000001192092896, 0.30000004172325134, True, id="float32"),
        pytest.param(0.3, 0.30000004, True, id="float32-as-text"),
        pytest.param(0, 0.1 + 0.2 - 0.3, True, id="zero"),
        pytest.param(47.3769001, 47.3769003, False, id="centimetres-of-latitude"),
        pytest.param(1e9, 1e9 + 2, False, id="large-counter"),
        pytest.param(1e-15, 3e-15, False, id="femtoamperes"),
    ],
)
def test_a_channel_that_differs_only_by_rounding_is_only_shifted(tmp_path, method, least, most, constant):
    figures = {"mean": [(least + most) / 2], "std": [(most - least) / 2], "min": [least], "max": [most]}
    inputs = {"log": {"channels": ["x"], "method": method} | figures}
    (tmp_path / "old.json").write_text(json.dumps({"format": "sensorio statistics", "version": 1, "inputs": inputs}))
    low, high = sensorio.Statistics.load(tmp_path / "old.json").restore("log", [0, 1])
    spread = (most - least) / (2 if method == "standard" else 1)
    assert high - low == pytest.approx(1 if constant else spread, rel=1e-6, abs=0)


def test_float32_rounding_is_known_after_scaling(tmp_path):
    (tmp_path / "log.yaml").write_text(
        "sensorio: 1\nname: log\nlayout: packed\nendian: little\nfields:\n  - x: {type: f32, scale: 0.7}\n"
    )
    np.array([0.3, 0.30000004, 1.3, 1.3], "<f4").tofile(tmp_path / "log.bin")
    (tmp_path / "run.yaml").write_text(
        f"sensorio: 1\nstreams: {{log: {{path: log.bin, spec: log.yaml}}}}\nsample: {{{SAMPLE}}}\n"
        "split: {by: time, train: 0.5, val: 0.5}"
    )
    val = sensorio.torch.SampleDataset(tmp_path / "run.yaml", split="val")
    assert val[0]["log"].item() == pytest.approx(0.7)
