"""Count a dataset's epochs. Each pass over it, by any loader, is the next one."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import weakref
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
from torch.utils.data import get_worker_info
from torch.utils.data._utils.fetch import _MapDatasetFetcher

from sensorio.base.arrays import Array

_MOST_WORKERS = 1024


class Epochs:
    """The counts are in shared memory, since workers that outlive an epoch would never see an attribute change.

    Attributes:
        deal: Chooses which samples each rank gets. Only whole passes advance it, so ranks still agree after one of them
            has looked at a batch.
    """

    def __init__(self) -> None:
        self.deal = 0
        self._share([0] * (1 + _MOST_WORKERS))
        self._stock_passes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def _share(self, counts: list[int]) -> None:
        self._memory: Any = multiprocessing.RawArray("q", counts)
        self._owner = os.getpid()

    def claim(self) -> None:
        """In a new process that is no worker, such as a rank that inherited the dataset, start to count apart."""
        if os.getpid() != self._owner and get_worker_info() is None:
            self._share(self._memory[:])

    @property
    def _counts(self) -> Array:
        """The current epoch, and then for each worker that of its next pass."""
        self.claim()
        return np.frombuffer(self._memory, np.int64)

    @property
    def current(self) -> int:
        self.claim()
        return int(self._memory[0])

    @property
    def upcoming(self) -> int:
        """The epoch of the next pass."""
        return int(self._counts.max())

    def set(self, epoch: int) -> None:
        """Make `epoch` the current one, and that of the next pass."""
        self._counts[:] = self.deal = epoch

    def begin_pass(self) -> int:
        """Return the epoch of a pass that starts now. Workers need no lock, since they all come to the same number."""
        counts, worker = self._counts, get_worker_info()
        next_epochs = counts[1 + worker.id :: worker.num_workers] if worker else counts[1:]
        epoch = int(max(counts[0], next_epochs.max()))
        counts[0] = epoch
        next_epochs[:] = epoch + 1
        return epoch

    def of_caller(self) -> int:
        """Return the epoch of the stock DataLoader's pass that is asking for a sample, or else the current one.

        A DataLoader tells its dataset nothing of passes, but makes a new fetcher for each, which is on the call stack.
        """
        frame = inspect.currentframe()
        while frame and frame.f_code is not _MapDatasetFetcher.fetch.__code__:
            frame = frame.f_back
        if frame is None:
            return self.current
        fetcher = frame.f_locals["self"]
        if fetcher not in self._stock_passes:
            self._stock_passes[fetcher] = self.begin_pass()
        return self._stock_passes[fetcher]

    def __getstate__(self) -> dict[str, Any]:
        self.claim()
        memory = self._memory if get_spawning_popen() else self._memory[:]
        return {"deal": self.deal, "_memory": memory, "_owner": self._owner}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _stock_passes=weakref.WeakKeyDictionary())
        if isinstance(self._memory, list):
            self._share(self._memory)
