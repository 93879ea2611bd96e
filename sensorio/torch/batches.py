"""The indices of each batch of an epoch, for this process."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from sensorio.base.errors import warn
from sensorio.decode.arrays import Array


class Batches(Sampler[Array]):
    """Arrays of indices. torch's BatchSampler builds lists one index at a time, which costs more than the fetch.

    Every rank gets the same number of batches, or DDP would hang. Where an uneven share would leave a rank one short, its
    last samples are spread over one more, so that no sample is repeated.

    Args:
        count: The number of samples.
        size: The most in one batch.
        drop_last: Give only full batches.
        order: Starts an epoch, and gives its order of the samples, or None for their own.
        rank: This process.
        ranks: The number of processes.
    """

    def __init__(
        self, count: int, size: int, drop_last: bool, order: Callable[[], Array | None], rank: int = 0, ranks: int = 1
    ) -> None:
        self._count, self._size, self._order, self._rank, self._ranks = count, size, order, rank, ranks
        least, most = count // ranks, -(-count // ranks)
        self._length = least // size if drop_last else -(-most // size)
        self._share = self._length * size if drop_last else len(range(rank, count, ranks))
        if self._length > least:
            warn(
                f"{count:,} samples do not give {ranks} ranks equally many batches of {size}, so some come twice in an epoch"
            )

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Array]:
        order, share = self._order(), max(self._share, self._length)
        # Each batch leaves at least one sample for each later batch.
        edges = (min(number * self._size, share - (self._length - number)) for number in range(self._length + 1))
        for first, stop in itertools.pairwise(edges):
            places = np.arange(self._rank + first * self._ranks, self._rank + stop * self._ranks, self._ranks)
            places = places % self._count if share > self._share else places
            yield places if order is None else order[places]


class Loader(DataLoader[Any]):
    """A DataLoader that, with no workers and no pinning, skips the stock iterator, which costs as much as a batch."""

    def __iter__(self) -> Any:
        if self.num_workers or self.pin_memory:
            return super().__iter__()
        return _Pass(self)


class _Pass:
    def __init__(self, loader: Loader) -> None:
        # The stock iterator draws a seed for its workers. Without this, torch's later numbers would depend on having any.
        torch.empty((), dtype=torch.int64).random_(generator=loader.generator)
        self._loader, self._indices = loader, iter(loader.sampler)

    def __iter__(self) -> _Pass:
        return self

    def __next__(self) -> Any:
        return self._loader.collate_fn(self._loader.dataset[next(self._indices)])

    def __len__(self) -> int:
        return len(self._loader)


def process_group() -> tuple[int, int]:
    """Give this process's rank, and the number of ranks."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
