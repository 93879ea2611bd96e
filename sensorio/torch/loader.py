"""The DataLoader that `SampleDataset.loader` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch.utils.data import DataLoader

from sensorio.base.errors import UsageError
from sensorio.torch.batches import Batches


class Loader(DataLoader[Any]):
    """A DataLoader that can be resumed. Its state is in its sampler, since Lightning builds loaders anew from their parts."""

    @property
    def _batches(self) -> Batches:
        if not isinstance(self.sampler, Batches):
            raise UsageError(
                "this loader's sampler, which makes its batches, was replaced, as by Lightning's overfit_batches; "
                "use a stock DataLoader for that"
            )
        return self.sampler

    def __iter__(self) -> Any:
        return _EpochIterator(self._start, self._batches)

    def _start(self) -> Iterator[Any]:
        """With no workers and no pinning, skip the stock iterator, which costs as much as a batch."""
        if self.num_workers or self.pin_memory:
            return super().__iter__()
        # The stock iterator draws a seed for its workers. Without this, torch's later numbers would depend on having any.
        torch.empty((), dtype=torch.int64).random_(generator=self.generator)
        return map(self.collate_fn, map(self.dataset.__getitem__, self._batches))

    def state_dict(self) -> dict[str, Any]:
        """Return the `epoch`, and how many of its batches are `done`, in a form that `torch.save` takes."""
        return self._batches.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on with the batch after the last one that had been handed out."""
        self._batches.load_state_dict(state)


class _EpochIterator:
    """Starts only when the first batch is asked for, since Lightning sets the epoch after it calls `iter`."""

    def __init__(self, start: Callable[[], Iterator[Any]], batches: Batches) -> None:
        self._start, self._batches = start, batches
        self._loaded: Iterator[Any] | None = None

    def __iter__(self) -> _EpochIterator:
        return self

    def __next__(self) -> Any:
        if self._loaded is None:
            self._loaded = self._start()
        batch = next(self._loaded)
        self._batches.count_batch()
        return batch

    def __len__(self) -> int:
        return len(self._batches)
