"""What a dataset's arguments say of its samples. They are read as the keys of a recording are."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sensorio.base.errors import Place, UsageError
from sensorio.config.convert import ConfigReader
from sensorio.config.nodes import Node, Pairs, from_keys, from_python
from sensorio.recording.config.file import RecordingPlan
from sensorio.recording.config.python_values import plain
from sensorio.recording.config.sample import SamplePlan, load_sample
from sensorio.recording.config.splits import SplitPlan, load_split

PLACE = Place("SampleDataset")


@dataclass(frozen=True)
class SampleArguments:
    """The arguments of `SampleDataset` of the same names. None leaves the recording's key as it is."""

    inputs: Mapping[str, Any] | None = None
    targets: Mapping[str, Any] | None = None
    window: Any = None
    dtype: Any = None
    incomplete: str | None = None
    shares: Mapping[str, Any] | None = None

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def applied_to(self, plan: RecordingPlan, tables: Collection[str]) -> RecordingPlan:
        """Return a recording's plan with these in place of its keys. `tables` names its streams that hold signals."""
        sample = plan.sample and self.sample(plan.sample.node, list(plan.sources), tables, plan)
        if sample and plan.sample:
            sample = replace(sample, on=plan.sample.on)
        return replace(plan, sample=sample, split=self.split(plan.split))

    def sample(
        self, stated: Pairs, streams: list[str], tables: Collection[str], plan: RecordingPlan | None = None
    ) -> SamplePlan:
        """Read the `stated` sample with these arguments in it."""
        changes = {
            "inputs": _entries(self.inputs or None),
            "targets": _entries(self.targets),
            "incomplete": self.incomplete,
        }
        node = stated | from_keys(plain(changes), PLACE)
        sample = _load(node, streams, plan)
        inputs = {name: item for name, item in sample.inputs.items() if not item.target}
        entries = {}
        for name, item in inputs.items():
            is_signal = item.streams[0] in tables and "classes" not in item.section
            given = (_entries(self.inputs) or {}).get(name, {})  # A None there turns the default off.
            defaults = from_keys(plain({"window": self.window, "dtype": self.dtype} | dict(given)), PLACE)
            entries[name] = defaults | item.section.pairs if is_signal else item.section.pairs
        return _load(node | _pairs({"inputs": _pairs(entries)}), streams, plan)

    def split(self, stated: SplitPlan | None) -> SplitPlan | None:
        """Return the split that `shares` asks for, by time unless it or the `stated` one says otherwise."""
        if self.shares is None:
            return stated
        if not isinstance(self.shares, Mapping):
            raise UsageError(f"shares is {self.shares!r}; give a mapping such as {{'train': 0.8, 'val': 0.2}}")
        by = stated.by if stated and stated.by in ("recording", "random") else "time"
        reader = ConfigReader()
        with reader.collecting():
            split = load_split(reader, from_python(plain({"by": by, **self.shares}), PLACE))
        reader.finish()
        return split


def _entries(given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise UsageError(f"inputs and targets go by name, as in {{'imu': ['accel']}}, not as {given!r}")
    return {name: entry if isinstance(entry, Mapping) else {"columns": entry} for name, entry in given.items()}


def _load(node: Pairs, streams: list[str], plan: RecordingPlan | None) -> SamplePlan:
    reader = ConfigReader()
    with reader.collecting():
        sample = load_sample(reader, node, streams, plan.folder if plan else Path(), bool(plan and plan.causal))
    reader.finish()
    return sample


def _pairs(values: Mapping[str, Node]) -> Pairs:
    return Pairs(PLACE, dict(values), {key: node.place for key, node in values.items()})
