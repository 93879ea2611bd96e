"""Labels by interval of time. Samples are at each second from 0 to 19."""

import numpy as np
import pytest

from sensorio.base.errors import SensorioError, SensorioWarning
from sensorio.recording.recording import Recording
from sensorio.recording.samples.samples import Samples

FAULTS = "start [s],end [s],kind,line\n3,5,jam,A\n5,7,heat,A\n12,12,jam,B\n"
CROSSING = "start [s],end [s],kind\n3,6,heat\n5,8,jam\n"
KINDS = "label: kind, classes: [jam, heat]"


def samples_of(folder, target="", stream=KINDS, faults=FAULTS, sample="on: imu", rest="", role="targets", **options):
    (folder / "imu.csv").write_text("time [s],x\n" + "".join(f"{second},{second}\n" for second in range(20)))
    (folder / "faults.csv").write_text(faults, "utf-8")
    imu, label = "imu: {within: 1s}", f"faults: {{{target}}}"
    inputs = f"inputs: {{{imu}, {label}}}" if role == "inputs" else f"inputs: {{{imu}}}, targets: {{{label}}}"
    (folder / "run.yaml").write_text(
        f"sensorio: 1\nstreams:\n  imu: imu.csv\n  faults: {{path: faults.csv, format: intervals, {stream}}}\n"
        f"sample: {{{sample}, {inputs}}}\n{rest}",
        "utf-8",
    )
    return Samples.of([Recording(folder / "run.yaml", cache=options.pop("cache", None))], **options)


def everything(samples):
    return samples.batch(np.arange(len(samples)))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        pytest.param({}, "00011222000010000000", id="both-ends-and-the-later-takes-a-shared-one"),
        pytest.param({"cache": True}, "00011222000010000000", id="with-a-cache"),
        pytest.param({"sample": "every: 2s"}, "0012001000", id="on-a-grid"),
        pytest.param({"stream": f"{KINDS}, ends: start"}, "00011220000000000000", id="half-open"),
        pytest.param({"target": "at: 2s"}, "011222000010000000", id="ahead-and-not-past-the-end"),
        pytest.param(
            {"stream": "label: kind", "rest": "split: train"}, "00022111000020000000", id="classes-in-order-of-name"
        ),
        pytest.param(
            {"stream": "label: kind, where: {line: B}", "rest": "split: train"},
            "00000000000020000000",
            id="ids-of-a-shared-table",
        ),
        pytest.param(
            {"stream": "label: kind, where: {kind: jam}", "rest": "split: train"},
            "00011100000010000000",
            id="a-class-left-out",
        ),
        pytest.param({"stream": ""}, "00011111000010000000", id="one-class"),
        pytest.param({"stream": f"{KINDS}, where: {{line: B}}"}, "00000000000010000000", id="where"),
        pytest.param(
            {"stream": "label: kind, classes: [jam, heat, ok], none: ok"}, "22200111222202222222", id="stated-none"
        ),
        pytest.param({"stream": f"{KINDS}, unlabelled: incomplete"}, "001110", id="gaps-are-incomplete"),
        pytest.param(
            {"faults": "start [s],end [s],kind\n1,2,O\u0308l\n", "stream": "label: kind, classes: [\u00d6l]"},
            "011" + "0" * 17,
            id="accents",
        ),
        pytest.param({"faults": "start [s],end [s],kind\n"}, "0" * 20, id="no-faults"),
        pytest.param({"faults": CROSSING, "target": "overlap: priority"}, "00022111100000000000", id="priority"),
        pytest.param(
            {"faults": "from;duration;code\n3000;1000;7\n", "stream": "unit: ms, label: code, classes: [7]"},
            "00011000000000000000",
            id="durations-and-codes",
        ),
        pytest.param(
            {"target": "aggregate: any, window: {from: 0s, to: 3s}"}, "11111220011100000", id="next-fault-within-3s"
        ),
    ],
)
def test_the_class_of_each_sample(tmp_path, keys, expected):
    labels = everything(samples_of(tmp_path, **keys))["faults"]
    assert labels.dtype == np.int64
    assert "".join(map(str, labels)) == expected


def test_a_window_has_a_class_for_each_step(tmp_path):
    samples = samples_of(tmp_path, "window: {from: -2s, to: 0s, step: 1s}", sample="on: imu, incomplete: mask")
    batch = everything(samples)
    assert batch["faults"][[0, 5]].tolist() == [[-1, -1, 0], [1, 1, 2]]
    assert batch["valid"]["faults"][0].tolist() == [False, False, True]
    assert (samples.classes, samples.masked) == ({"faults": ["none", "jam", "heat"]}, {"incomplete in faults": 2})


def test_multi_hot_gives_all_that_overlap(tmp_path):
    samples = samples_of(tmp_path, "multi_hot: true", faults=CROSSING)
    assert everything(samples)["faults"][[2, 4, 5, 8]].tolist() == [[0, 0], [0, 1], [1, 1], [1, 0]]
    assert samples.classes == {"faults": ["jam", "heat"]}


def test_no_training_label_looks_into_the_validation_time(tmp_path):
    target, split = "aggregate: any, window: {from: 0s, to: 4s}", "split: {by: time, train: 0.5, val: 0.5}"
    train, val = (everything(samples_of(tmp_path, target, rest=split, split=name))["time"] for name in ("train", "val"))
    assert (train.max(), val.min()) == (3 * 10**9, 8 * 10**9)


def test_intervals_that_miss_the_recording_are_pointed_out(tmp_path):
    with pytest.warns(SensorioWarning, match="no interval of 'faults'"):
        samples_of(tmp_path, faults="start [s],end [s],kind\n3000,5000,jam\n")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        pytest.param({"faults": CROSSING}, r"faults.csv:2.*'heat' overlaps a 'jam'", id="overlap"),
        pytest.param({"faults": FAULTS + "15,16,jma,A\n"}, r"faults.csv:5.*did you mean 'jam'", id="unknown-class"),
        pytest.param({"faults": FAULTS + "15,16,,A\n"}, r"faults.csv:5.*no 'kind'", id="no-class"),
        pytest.param({"stream": "label: knid"}, "did you mean 'kind'", id="unknown-column"),
        pytest.param({"stream": "label: kind"}, "as in classes: .none, heat, jam.", id="ids-with-no-training-split"),
        pytest.param({"stream": "label: kind", "rest": "split: val"}, "happen to occur", id="ids-of-a-validation-run"),
        pytest.param({"stream": "classes: [jam, heat]"}, "which column", id="no-column"),
        pytest.param({"stream": "spec: x"}, "'spec' has no meaning", id="key-of-a-log"),
        pytest.param({"stream": "clock: {shift: 1s}"}, "corrected clock", id="clock"),
        pytest.param({"target": "match: nearest"}, "cannot have 'match'", id="match"),
        pytest.param({"target": "window: 3"}, "window in time", id="rows"),
        pytest.param({"sample": "on: faults"}, "cannot be on the intervals", id="on"),
        pytest.param(
            {"target": "aggregate: any, window: {from: 0s, to: 3s}", "role": "inputs", "rest": "causal: true"},
            "reaches into the future",
            id="causal",
        ),
        pytest.param({"rest": "split: {by: random, train: 0.5, val: 0.5}"}, "'imu' has times", id="random-split"),
    ],
)
def test_mistakes_are_named(tmp_path, keys, message):
    with pytest.raises(SensorioError, match=message):
        samples_of(tmp_path, **keys)
