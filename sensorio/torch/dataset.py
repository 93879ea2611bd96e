"""Recordings or aligned streams as a torch Dataset that fetches a whole batch at a time."""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Iterable, Mapping, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from sensorio.alignment.aligned import Aligned
from sensorio.base import markup
from sensorio.base.errors import UsageError, listing
from sensorio.base.mapped import allocate, blocks, keep_freed_memory, share, unshare
from sensorio.decode.arrays import Array
from sensorio.recording.augment.draws import whole
from sensorio.recording.augment.training import AugmentLike, chosen_steps
from sensorio.recording.collating import Sample, mapped, stack
from sensorio.recording.normalizing import StatisticsLike
from sensorio.recording.recording import Cache, Recording
from sensorio.recording.sampler import Sampler
from sensorio.recording.samples import Samples
from sensorio.recording.selection import BETWEEN, EXCLUDED
from sensorio.torch.batches import Batches, Loader, process_group

RecordingLike = Recording | str | os.PathLike[str]


class SampleDataset(Dataset[Sample]):
    """The samples of one or more recordings, or of an aligned result.

    A sample has `time` (int64 ns), a tensor for each input and target, and `valid` and `age` for each. A signal is
    (channel,), or with a window (step, channel) with the oldest step first. `dataset[indices]` gives a whole batch.

    Args:
        source: A recording file, a `Recording`, several of those, or the result of `sensorio.align`.
        split: One that the recordings declare, such as "train". The default is all samples.
        statistics: For `normalize`: a `Statistics`, or the file that one was saved to. By default they are measured on the
            training split.
        cache: For recording files, as in `Recording`.
        seed: What all randomness of the samples follows, with the epoch and the index. The default is the recording's, or 0.
        augment: Steps in place of the recording's, such as `["hsv", {"flip": {"p": 0.5}}]`, or False for none. They apply
            to the split "train", or to all samples if no split is declared.
        inputs: For an aligned result: for each name, a list of columns of the stream of that name, or a mapping with any
            of `stream`, `columns`, `window`, `match`, `within` and `dtype`. The default is every stream with all its numbers.
        window: For its inputs that state none: a number of rows, ending at the matched one, or a grid around the sample's
            time such as `{"from": "-490ms", "to": "0ms", "step": "10ms"}`, with both ends included.
        incomplete: For it, "drop" a sample that lacks a value, or "mask" it: NaN, with `valid` False.
        dtype: For its inputs that state none: "float32", "float64", "float16" or "int64".

    Attributes:
        channels: For each input, the name of each channel.
        classes: For each input that gives class ids, the name of each id.
        dropped: How many samples were left out as incomplete.
        counts: How many samples were "dropped" and "masked" for each reason, in all splits of this split's recordings.
        statistics: Those that the inputs are normalised by.
    """

    def __init__(
        self,
        source: Aligned | RecordingLike | Iterable[RecordingLike],
        *,
        split: str | None = None,
        statistics: StatisticsLike = None,
        cache: Cache = None,
        seed: int | None = None,
        augment: AugmentLike = None,
        inputs: Mapping[str, Any] | None = None,
        window: int | Mapping[str, Any] | None = None,
        incomplete: str = "drop",
        dtype: Any = "float32",
    ) -> None:
        if incomplete not in ("drop", "mask"):
            raise UsageError(f"incomplete is {incomplete!r}; use 'drop' or 'mask'")
        self._shards = not isinstance(source, Aligned)
        if isinstance(source, Aligned):
            _refuse("an aligned result; write a recording for that", split=split, statistics=statistics, cache=cache)
            self.seed = whole(0 if seed is None else seed, "seed")
            sampler = Sampler.of_aligned(source, inputs, incomplete, window=window, dtype=dtype)
            self._samples = Samples([sampler], [None], augment=chosen_steps([], augment), seed=self.seed)
        else:
            changed = {"incomplete": incomplete != "drop" or None, "dtype": dtype != "float32" or None}
            _refuse("a recording, whose 'sample' states that", inputs=inputs, window=window, **changed)
            recordings = _recordings(source, cache)
            self.seed = whole(recordings[0].plan.seed if seed is None else seed, "seed")
            self._samples = Samples.of(recordings, split, statistics, augment, self.seed)
        if augment and split is None and not self._samples.training:
            raise UsageError("augment is for training, and this dataset holds other splits too; pass split='train'")
        self.channels, self.statistics = self._samples.channels, self._samples.statistics
        self.classes = self._samples.classes
        self.counts = {"dropped": self._samples.dropped, "masked": self._samples.masked}
        self.dropped = sum(count for why, count in self._samples.dropped.items() if why not in (BETWEEN, EXCLUDED))
        # Workers that outlive an epoch would never see an ordinary attribute change.
        self._epoch: Any = multiprocessing.RawValue("q", 0)
        self._chosen = self._settings = 0

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: Any) -> Sample:
        indices, samples, epoch = self._indices(index), self._samples, self.epoch
        return mapped(
            _tensor, samples.batch(indices, epoch) if indices.ndim else samples.items(indices[None], epoch)[0]
        )

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """Let a stock DataLoader fetch a batch in one go. Its collation needs a list of samples."""
        return [mapped(_tensor, sample) for sample in self._samples.items(self._indices(indices), self.epoch)]

    def _indices(self, index: Any) -> Array:
        count = len(self)
        indices = np.arange(*index.indices(count)) if isinstance(index, slice) else np.asarray(index)
        if indices.dtype == bool and indices.shape == (count,):
            return np.flatnonzero(indices)
        if indices.size and (indices.dtype.kind not in "iu" or indices.ndim > 1):
            raise IndexError("index a dataset by a number, a slice, a bool mask or a list of numbers")
        indices = indices.astype(np.int64, copy=False)
        if indices.view(np.uint64).max(initial=0) < count or not indices.size:  # As unsigned, a negative one is huge.
            return indices
        if indices.min() < -count or indices.max() >= count:
            raise IndexError(f"the dataset has {count:,} samples, and an index is outside them")
        return np.asarray(indices % count)

    @property
    def epoch(self) -> int:
        """The epoch that samples are made for. Each pass over a `loader()` sets it."""
        return int(self._epoch.value)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch, from which a `loader()` counts on. Call it on resuming, and for a stock DataLoader."""
        self._epoch.value = self._chosen = whole(epoch, "epoch")
        self._settings += 1

    def loader(
        self,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        seed: int | None = None,
        distributed: bool | None = None,
        **options: Any,
    ) -> DataLoader[Sample]:
        """Give a DataLoader that makes each batch with one `dataset[indices]`. Other options go to the DataLoader.

        Args:
            batch_size: Samples in a batch, for each process.
            shuffle: Take the samples in another order in each epoch.
            drop_last: Give only full batches.
            seed: The order then follows from it and the epoch. Without one it follows torch's own seed, or across
                several processes, the dataset's.
            distributed: Give each process of torch.distributed its own share. That is the default for recordings.
            options: Such as `num_workers`.
        """
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise UsageError(f"batch_size is {batch_size}; give a number from 1")
        _refuse(
            "loader(), which has its own; use a stock DataLoader",
            **{key: options.pop(key, None) for key in ("sampler", "batch_sampler")},
        )
        if options.get("collate_fn") is collate:  # Batches come stacked already.
            del options["collate_fn"]
        rank, ranks = process_group() if (self._shards if distributed is None else distributed) else (0, 1)
        seed = self.seed if seed is None and ranks > 1 else seed
        order = _Order(self, shuffle, seed, options.get("generator"))
        batches = Batches(len(self), batch_size, drop_last, order, rank, ranks)
        keep_freed_memory()
        return Loader(self, batch_size=None, sampler=batches, **{"collate_fn": _unchanged, **options})

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is None:
            return self.__dict__ | {"_epoch": self.epoch}
        return self.__dict__ | {"_samples": share(self._samples)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if isinstance(state["_samples"], bytes):
            self._samples = unshare(state["_samples"])
        else:
            self._epoch = multiprocessing.RawValue("q", state["_epoch"])

    def __repr__(self) -> str:
        others = "".join(
            f", {self.counts['dropped'][why]:,} {why}" for why in (EXCLUDED, BETWEEN) if why in self.counts["dropped"]
        )
        return f"<{type(self).__name__}: {self._samples.describe()}; {self.dropped:,} incomplete ones dropped{others}>"

    def _repr_html_(self) -> str:
        inputs = ((name, shape, listing(self.channels[name], 12)) for name, shape in self._samples.shapes().items())
        counts = [(f"{what}: {why}", f"{count:,}") for what, own in self.counts.items() for why, count in own.items()]
        losses = markup.table(("samples", ">count"), counts, 100) if counts else ""
        return markup.card(self, markup.table(("input", "shape", "channels"), inputs, 100), losses)


class _Order:
    """Counts a loader's epochs, and gives the order of each."""

    def __init__(
        self, dataset: SampleDataset, shuffle: bool, seed: int | None, generator: torch.Generator | None
    ) -> None:
        self._dataset, self._shuffle, self._seed, self._generator = dataset, shuffle, seed, generator
        self._next, self._settings, self._drawn = 0, 0, 0

    def __call__(self) -> Array | None:
        dataset = self._dataset
        epoch = self._next if self._settings == dataset._settings else dataset._chosen
        self._next, self._settings, dataset._epoch.value = epoch + 1, dataset._settings, epoch
        if not self._shuffle:
            return None
        order = allocate(len(dataset), np.int64)
        if self._seed is None:
            torch.randperm(len(order), generator=self._generator, out=torch.from_numpy(order))
            return order
        if not dataset._shards:
            return self._drawn_in_turn(order, self._seed, epoch)
        for part in blocks(len(order)):
            order[part] = np.arange(part.start, part.stop)
        np.random.default_rng([self._seed % 2**64, epoch]).shuffle(order)
        return order

    def _drawn_in_turn(self, order: Array, seed: int, epoch: int) -> Array:
        """A dataset from `align` draws its epochs from one torch generator, so that seeded runs stay reproducible."""
        if not 0 < self._drawn <= epoch:
            self._generator, self._drawn = torch.Generator().manual_seed(seed), 0
        while self._drawn <= epoch:
            torch.randperm(len(order), generator=self._generator, out=torch.from_numpy(order))
            self._drawn += 1
        return order


def collate(samples: Sequence[Sample]) -> Sample:
    """Stack samples as `dataset[indices]` does. It is the `collate_fn` for a stock DataLoader when clouds differ in size."""
    if not len(samples) or not all(isinstance(sample, Mapping) for sample in samples):
        raise UsageError("collate takes a list of one or more samples, each a dict as dataset[i] gives it")
    return mapped(_tensor, stack([mapped(np.asarray, sample) for sample in samples]))


def _tensor(values: Any) -> torch.Tensor:
    array = np.asarray(values)
    return torch.from_numpy(array if array.flags.carray else array.copy())


def _unchanged(batch: Sample) -> Sample:
    return batch


def _refuse(source: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise UsageError(f"{listing(given)} cannot be passed with {source}")


def _recordings(source: Any, cache: Cache) -> list[Recording]:
    listed: list[Any] = (
        [source]
        if isinstance(source, str | os.PathLike | Mapping) or not isinstance(source, Iterable)
        else list(source)
    )
    if not listed or not all(isinstance(own, Recording | str | os.PathLike) for own in listed):
        found = type(source).__name__ if listed else "empty list"
        raise UsageError(
            f"a dataset takes recording files, Recordings or the result of sensorio.align, not this {found}"
        )
    if isinstance(source, Iterable) and not isinstance(source, Sequence | Mapping):
        listed.sort(
            key=lambda own: str(own.plan.folder if isinstance(own, Recording) else own)
        )  # A glob has no fixed order.
    return [own if isinstance(own, Recording) else Recording(own, cache=cache) for own in listed]
