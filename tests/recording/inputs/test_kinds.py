"""A kind of input needs only its class and a line in the table of kinds."""

import numpy as np

from sensorio.recording.inputs.base import DenseInput
from sensorio.recording.inputs.kinds import INPUT_KINDS, InputKind
from tests.recording.signal_support import dataset_of, write_csv


class Letters(DenseInput):
    """The bytes of the three-letter word in each row."""

    def __init__(self, plan, context):
        super().__init__(plan)
        self.channels, self.steps = ["first", "second", "third"], 1
        self.matcher = context.matcher(plan, plan.streams[0])
        self.words = np.array(self.matcher.stream.table["word"], "S3").view(np.uint8).reshape(-1, 3)

    def fetch(self, query):
        rows, ages = self.matcher.find(query)
        return self.words[rows], self.words[rows].all(axis=1), ages

    def survey(self, query):
        return self.fetch(query)[1], query.time, query.time

    def why_incomplete(self):
        return "its word is too short"


def test_a_new_kind_is_selected_batched_described_and_augmented(tmp_path, monkeypatch):
    monkeypatch.setitem(INPUT_KINDS, "table", InputKind((), Letters))
    write_csv(tmp_path / "chat.csv", [0, 10, 20], word=["abc", "go", "xyz"])
    sample = "on: chat, inputs: {chat: }"
    dataset = dataset_of(tmp_path, sample)
    assert next(iter(dataset.loader(2)))["chat"].tolist() == [[97, 98, 99], [120, 121, 122]]
    assert dataset.counts["dropped"] == {"incomplete in chat": 1}
    assert "2 samples of chat (3,)" in repr(dataset)
    dropped = dataset_of(tmp_path, sample, augment=[{"sensor_dropout": {"p": 1}}])[:]
    assert dropped["valid"]["chat"].tolist() == [False, False]
