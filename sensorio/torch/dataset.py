"""Aligned streams as a torch Dataset that fetches a whole batch at a time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Sampler

from sensorio.alignment.aligned import Aligned
from sensorio.alignment.inputs import Input
from sensorio.base.errors import AlignError, UsageError, listing, plural
from sensorio.decode.arrays import Array

Sample = dict[str, Any]


class SampleDataset(Dataset[Sample]):
    """Samples of an aligned result.

    A sample has `time` (int64 ns), a tensor for each input, and `valid` and `age` for each input. An input is
    (channel,), or with a window (step, channel) with the oldest step first. `dataset[indices]` gives a whole batch.

    Args:
        source: The result of `sensorio.align`.
        inputs: For each name, a list of columns of the stream of that name, or a mapping with any of `stream`,
            `columns`, `window`, `match`, `within` and `dtype`. The default is every stream with all its numbers.
        window: For inputs that state none: a number of rows, ending at the matched one, or a grid around the sample's
            time such as `{"from": "-490ms", "to": "0ms", "step": "10ms"}`, with both ends included.
        incomplete: "drop" a sample that lacks a value, or "mask" it: NaN, with `valid` False.
        dtype: For inputs that state none: "float32", "float64", "float16" or "int64".

    Attributes:
        channels: For each input, the name of each channel.
        dropped: How many samples were left out as incomplete.
    """

    def __init__(
        self,
        source: Aligned,
        *,
        inputs: Mapping[str, Any] | None = None,
        window: int | Mapping[str, Any] | None = None,
        incomplete: str = "drop",
        dtype: Any = "float32",
    ) -> None:
        if not isinstance(source, Aligned):
            raise UsageError(f"a dataset takes the result of sensorio.align, not a {type(source).__name__}")
        if incomplete not in ("drop", "mask"):
            raise UsageError(f"incomplete is {incomplete!r}; use 'drop' or 'mask'")
        self._time, self._inputs = source.time, []
        for name, given in (inputs or dict.fromkeys(source)).items():
            options = given if isinstance(given, Mapping) else {"columns": given}
            self._inputs.append(Input(name, source, {"window": window, "dtype": dtype, **options}))
        self._samples = np.arange(len(source))
        for item in self._inputs if incomplete == "drop" and len(source) else ():
            blocks = np.array_split(self._samples, 1 + len(self._samples) * item.steps // 2**20)
            self._samples = self._samples[np.concatenate([item.complete(block) for block in blocks])]
            if not len(self._samples):
                raise AlignError(
                    f"all {len(source):,} samples are incomplete in input '{item.name}': {item.why_incomplete()}. "
                    "Change its columns, window or within, or pass incomplete='mask'"
                )
        self.channels = {item.name: item.channels for item in self._inputs}
        self.dropped = len(source) - len(self._samples)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: Any) -> Sample:
        samples = self._samples[np.asarray(index) if isinstance(index, torch.Tensor | tuple) else index]
        batch = self._fetch(np.atleast_1d(samples))
        return batch if np.ndim(samples) else _split(batch)[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """Let a stock DataLoader fetch a batch in one go. Its collation needs a list of samples."""
        return _split(self._fetch(self._samples[np.asarray(indices, np.int64)]))

    def loader(
        self,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        seed: int | None = None,
        **options: Any,
    ) -> DataLoader[Sample]:
        """Give a DataLoader that makes each batch with one `dataset[indices]`. Other options go to the DataLoader.

        With a `seed`, the orders of successive epochs are the same in every run. Without, they follow torch's own seed.
        """
        if batch_size < 1:
            raise UsageError(f"batch_size is {batch_size}; give a number from 1")
        generator = options.get("generator") if seed is None else torch.Generator().manual_seed(seed)
        batches = _Batches(len(self), batch_size, shuffle, drop_last, generator)
        return DataLoader(self, batch_size=None, sampler=batches, **{"collate_fn": _unchanged, **options})

    def _fetch(self, samples: Array) -> Sample:
        batch: Sample = {"time": torch.from_numpy(self._time[samples])}
        valid, age = {}, {}
        for item in self._inputs:
            batch[item.name], valid[item.name], age[item.name] = map(torch.from_numpy, item.fetch(samples))
        return batch | {"valid": valid, "age": age}

    def __repr__(self) -> str:
        shapes = listing(f"{item.name} {tuple(item.fetch(self._samples[:0])[0].shape[1:])}" for item in self._inputs)
        return f"<SampleDataset: {plural(len(self), 'sample')} of {shapes}; {self.dropped:,} incomplete ones dropped>"


def _split(batch: Sample) -> list[Sample]:
    parts = [_split(value) if isinstance(value, dict) else value.unbind() for value in batch.values()]
    return [dict(zip(batch, values, strict=True)) for values in zip(*parts, strict=True)]


def _unchanged(batch: Sample) -> Sample:
    return batch


class _Batches(Sampler[Array]):
    """Arrays of indices. torch's BatchSampler builds lists one index at a time, which costs more than the fetch."""

    def __init__(
        self, count: int, size: int, shuffle: bool, drop_last: bool, generator: torch.Generator | None
    ) -> None:
        self._count, self._size, self._shuffle, self._generator = count, size, shuffle, generator
        self._firsts = range(0, count - size + 1 if drop_last else count, size)

    def __len__(self) -> int:
        return len(self._firsts)

    def __iter__(self) -> Iterator[Array]:
        order = (
            torch.randperm(self._count, generator=self._generator).numpy() if self._shuffle else np.arange(self._count)
        )
        for first in self._firsts:
            yield order[first : first + self._size]
